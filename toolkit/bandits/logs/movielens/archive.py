"""The files of a MovieLens release, in a zip or in a directory."""

import errno
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import Context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.common.errors import UserError
from toolkit.common.inputs import fingerprint
from toolkit.common.io.parsing import parse_numbers, raise_on_invalid_rows
from toolkit.common.io.tables import read_table

Member = Path | zipfile.Path

MAX_ID = 10_000_000
MOVIE_FILE_NAMES = {"ratings.csv": "movies.csv", "ratings.dat": "movies.dat", "u.data": "u.item"}


class ReleaseFiles(NamedTuple):
    release: str
    ratings: Member
    movies: Member


@contextmanager
def open_release(path: Path) -> Iterator[ReleaseFiles]:
    """The files of ratings and of movies, given a zip, a directory or the file of ratings."""
    if path.is_dir() or (path.name in MOVIE_FILE_NAMES and path.exists()):
        yield _find_release(path if path.is_dir() else path.parent, path)
        return
    fingerprint(path)
    try:
        with zipfile.ZipFile(path) as archive:
            yield _find_release(zipfile.Path(archive), path)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # a seek before the start
            raise
        raise UserError(
            f"{path} is not a valid zip archive: it is truncated, damaged or another kind of "
            "file. Download it again, or set `path` to the unpacked directory."
        ) from error


def _find_release(root: Member, path: Path) -> ReleaseFiles:
    releases = _list_releases(root) or [
        files
        for directory in root.iterdir()
        if directory.is_dir()
        for files in _list_releases(directory)
    ]
    if len(releases) != 1:
        problem = "several releases" if releases else f"none of {', '.join(MOVIE_FILE_NAMES)}"
        raise UserError(f"{path} holds {problem}. Set `path` to one MovieLens release.")
    _, ratings, movies = releases[0]
    if not movies.exists():
        raise UserError(f"{path} has no {movies.name}. Put it beside {ratings.name}.")
    return releases[0]


def _list_releases(directory: Member) -> list[ReleaseFiles]:
    return [
        ReleaseFiles(directory.name.removesuffix(".zip"), directory / ratings, directory / movies)
        for ratings, movies in MOVIE_FILE_NAMES.items()
        if (directory / ratings).exists()
    ][:1]


def get_member_fingerprint(member: Member) -> tuple[str, str]:
    """What identifies a file's contents. The file, or its zip, is recorded as an input."""
    on_disk = member if isinstance(member, Path) else Path(str(member.root.filename))
    return fingerprint(on_disk), member.name


def get_member_size(member: Member) -> int:
    """The uncompressed size in bytes."""
    if isinstance(member, Path):
        return member.stat().st_size
    return member.root.getinfo(member.at).file_size


def read_member(member: Member, columns: Sequence[str]) -> pd.DataFrame:
    """A CSV file of the release, however it was saved."""
    if isinstance(member, Path):
        return read_table(member, columns)
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, member.name)
        with member.open("rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        return Context().run(read_table, copy, columns)  # so that the run records no such input


def parse_ids(cells: pd.Series) -> np.ndarray:
    """User or movie ids, as int32."""
    ids = parse_numbers(cells)
    invalid = (ids < 0) | (ids > MAX_ID) | (ids % 1 != 0)
    raise_on_invalid_rows(cells, invalid, f"a MovieLens id is an integer from 0 to {MAX_ID:,}.")
    return ids.astype(np.int32)
