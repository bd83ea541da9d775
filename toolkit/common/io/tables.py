"""Reading named columns from a user's table, in any supported format."""

import csv
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Protocol

import pandas as pd
import pyarrow as pa

from toolkit.common.errors import UserError
from toolkit.common.io.columns import locate_columns, normalize_name
from toolkit.common.io.grids import CsvReader, WorkbookReader
from toolkit.common.io.options import ReadOptions
from toolkit.common.io.records import JsonReader, ParquetReader
from toolkit.common.io.sources import Part, iterate_parts

type TableSource = pd.DataFrame | str | PathLike[str]

DEFAULT_OPTIONS = ReadOptions()


class Reader(Protocol):
    """One file's header, the decimal mark of its text, and its columns by index."""

    names: list[str]
    decimal_mark: str | None

    def __init__(self, part: Part, options: ReadOptions, requested: Sequence[str]) -> None: ...

    def read_columns(self, indices: Sequence[int], max_rows: int | None) -> pd.DataFrame: ...


READERS: dict[str, type[Reader]] = {
    "csv": CsvReader,
    "workbook": WorkbookReader,
    "parquet": ParquetReader,
    "json": JsonReader,
}


def read_column_names(source: TableSource, options: ReadOptions = DEFAULT_OPTIONS) -> list[str]:
    """The names in the header of a table, or of its first part."""
    if isinstance(source, pd.DataFrame):
        return [str(name) for name in [*source.columns, *_list_index_names(source)]]
    with _translate_read_errors(source):
        part = next(iterate_parts(_convert_to_path(source)))
        names = READERS[part.format](part, options, ()).names
    return [name.strip() for name in _add_partition_names(names, part) if name.strip()]


def read_table(
    source: TableSource,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    options: ReadOptions = DEFAULT_OPTIONS,
    max_rows: int | None = None,
) -> pd.DataFrame:
    """The named columns of a table, for the functions of `parsing` to convert.

    Args:
        source: A DataFrame, or the path of a file, of a directory of parts, or a glob of parts.
        columns: Required names. They match in any case, with any spaces and underscores.
        optional: Names to read if they are present.
        options: What resolves an ambiguous file.
        max_rows: How many rows to read, from the first. By default all.

    Returns:
        The columns under the requested names. A DataFrame keeps its index. A file's rows are
        indexed from 1 below the header, through all parts, and wholly empty rows are dropped.
    """
    if isinstance(source, pd.DataFrame):
        indices = locate_columns(read_column_names(source), columns, optional, "The table")
        frame = source.iloc[:max_rows].rename_axis(index=[None] * source.index.nlevels)
        for name in _list_index_names(source):
            frame[name] = source.index.get_level_values(name)[:max_rows]
        frame = frame.iloc[:, list(indices.values())].set_axis(list(indices), axis="columns")
    else:
        frame = _read_parts(_convert_to_path(source), columns, optional, options, max_rows)
    if options.decimal_mark:
        frame.attrs["stated_decimal_mark"] = options.decimal_mark
    return frame


def _list_index_names(frame: pd.DataFrame) -> list[str]:
    """The named index levels, which count as columns unless a column has their name."""
    keys = set(map(normalize_name, frame.columns))
    names = [name for name in frame.index.names if isinstance(name, str)]
    return [name for name in names if normalize_name(name) not in keys]


def _convert_to_path(source: object) -> Path:
    if not isinstance(source, str | PathLike):
        raise UserError(f"A table is a pandas DataFrame or a path, not {type(source).__name__}.")
    return Path(source).expanduser()


def _read_parts(
    path: Path,
    columns: Sequence[str],
    optional: Sequence[str],
    options: ReadOptions,
    max_rows: int | None,
) -> pd.DataFrame:
    frames, marks, first_row = [], set(), 1
    with _translate_read_errors(path):
        for part in iterate_parts(path):
            reader = READERS[part.format](part, options, [*columns, *optional])
            frame = _read_part(part, reader, columns, optional, max_rows)
            if len(frame):
                frames.append(frame.set_axis(frame.index + first_row))
                marks.add(reader.decimal_mark)
                first_row += frame.index[-1] + 1
            if max_rows and sum(map(len, frames)) >= max_rows:
                break
    if not frames:
        raise UserError(f"{path} has no rows below its header. Export it again.")
    if {".", ","} <= marks:
        raise UserError(f"The parts of {path} differ in their decimal mark. Export them alike.")
    frame = _concatenate_parts(frames).iloc[:max_rows]
    mark = max(marks, key=lambda each: (each in (".", ","), each is not None))
    frame.attrs = {"file": path.name, "decimal_mark": mark}
    return frame


def _read_part(
    part: Part,
    reader: Reader,
    columns: Sequence[str],
    optional: Sequence[str],
    max_rows: int | None,
) -> pd.DataFrame:
    names = _add_partition_names(reader.names, part)
    indices = locate_columns(names, columns, optional, part.path)
    stored_indices = sorted(set(indices.values()) & set(range(len(reader.names))))
    stored = reader.read_columns(stored_indices, max_rows)
    values = {
        name: stored[index] if index < len(reader.names) else part.partitions[names[index]]
        for name, index in indices.items()
    }
    return pd.DataFrame(values, index=stored.index, copy=False)


def _add_partition_names(names: list[str], part: Part) -> list[str]:
    return [*names, *(name for name in part.partitions if name not in names)]


def _concatenate_parts(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Integers become nullable first, or a part without their column would make them floats."""
    if len(frames) == 1:
        return frames[0]
    integer_types = [dict.fromkeys(frame.select_dtypes("int64"), "Int64") for frame in frames]
    return pd.concat(
        [frame.astype(each) for frame, each in zip(frames, integer_types, strict=True)]
    )


@contextmanager
def _translate_read_errors(path: object) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, csv.Error, pa.ArrowException, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise UserError(f"{path} cannot be read as a table: {cause}. Export it again.") from error
