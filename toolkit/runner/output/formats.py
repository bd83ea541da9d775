"""The runner's JSON, YAML and CSV files, each written atomically."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import yaml

from toolkit.common.errors import UserError
from toolkit.common.files import write_atomically

# The text that a spreadsheet would evaluate, and the signed numbers that are exempt.
FORMULA_PATTERN = r"^[\s\pZ]*[=+\-@]"
SIGNED_NUMBER_PATTERN = r"^[-+]\d+(\.\d+)?$"


def write_text(path: Path, text: str) -> None:
    """Write `text` as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    """Write `content`, which may contain NumPy values. NaN and infinity become `null`."""
    write_text(path, json.dumps(_to_json_types(content), indent=2, ensure_ascii=False) + "\n")


def format_yaml(content: object) -> str:
    """Return `content` as YAML, with its keys in order."""
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def write_yaml(path: Path, content: object) -> None:
    """Write `content` as YAML."""
    write_text(path, format_yaml(content))


def read_mapping(path: Path) -> dict[str, Any]:
    """Read a JSON or YAML file that the runner wrote."""
    parse = json.loads if path.suffix == ".json" else yaml.safe_load
    try:
        return dict(parse(path.read_text(encoding="utf-8")))
    except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
        message = f"{path} is missing or corrupt. Run the job into a new directory."
        raise UserError(message) from error


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write `table` without its index. Text that looks like a formula gets a leading apostrophe."""
    names = _escape_formula_cells(pd.Series(table.columns, dtype=object)).to_pylist()
    columns = [_escape_formula_cells(column) for _, column in table.items()]
    with write_atomically(path) as temporary_path:
        pyarrow.csv.write_csv(pa.table(columns, names=names), temporary_path)


def _to_json_types(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        return np.where(np.isfinite(value), value.astype(object), np.array(None)).tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _to_json_types(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_types(element) for element in value]
    is_undefined = value is pd.NA or (isinstance(value, float) and not math.isfinite(value))
    return None if is_undefined else value


def _escape_formula_cells(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        categories = _escape_formula_cells(pd.Series(column.cat.categories))
        return categories.take(pa.array(codes, mask=codes < 0))
    column = column.infer_objects()
    if column.dtype.kind != "O":
        return pa.array(column, from_pandas=True)
    text = pa.array(column.astype("str"), from_pandas=True)
    is_formula = pc.match_substring_regex(text, FORMULA_PATTERN)
    if not pc.any(is_formula).as_py():
        return text
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, SIGNED_NUMBER_PATTERN))
    return pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)
