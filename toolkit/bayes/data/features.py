"""Parsing feature columns as numbers or levels, and rejecting those that hold ids."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from toolkit.bayes.data.labels import diagnose_similar_labels, read_labels
from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError, suggest_name
from toolkit.common.io.parsing import MISSING, is_numeric, parse_numbers, raise_on_invalid_rows

MAX_LEVELS = 100
MIN_ROWS_FOR_ID_TEST = 30
# Narrower than the names that `group=auto` accepts: a feature `card` or `visit_no` is a number.
CODE_NAME = re.compile(
    r"(^|[ _.-])(?i:id|key|code)$|[a-z](Id|ID)$"
    r"|^(?i:(customer|cust|household|user|shopper|member|client)(id|key)?)$"
)


def find_categorical_features(
    cells: pd.DataFrame, categorical: Sequence[str] = (), numeric: Sequence[str] = ()
) -> list[str]:
    """Return the columns of `cells` that hold levels: text, codes and those in `categorical`.

    Columns in `numeric` are quantities. Any other column that looks like an id raises an error.
    """
    for name in numeric:
        if name not in cells:
            hint = suggest_name(name, cells.columns)
            raise UserError(f"`numeric` names {name!r}, which is not a feature. {hint}")
    names = []
    for name in (name for name in cells if name not in numeric):
        if name in categorical or CODE_NAME.search(name) or not is_numeric(cells[name]):
            _reject_many_levels(cells[name])
            names.append(name)
        else:
            _reject_serial_numbers(cells[name])
    return names


def parse_features(cells: pd.DataFrame, categorical: Sequence[str]) -> pd.DataFrame:
    """Convert `cells` to categorical columns and float columns, with NaN for missing values."""
    columns = {
        name: read_labels(cells[name]) if name in categorical else _parse_numeric(cells[name])
        for name in cells
    }
    return pd.DataFrame(columns, index=cells.index)


def diagnose_levels(features: pd.DataFrame) -> list[Diagnostic]:
    """Warn of near-duplicate levels in the categorical columns of `features`."""
    return [
        diagnostic
        for name, column in features.select_dtypes("category").items()
        for diagnostic in diagnose_similar_labels(column.cat.categories, str(name))
    ]


def _parse_numeric(column: pd.Series) -> np.ndarray:
    """An empty cell or a word such as NA is missing; anything else must be a number."""
    numbers = parse_numbers(column, required=False)
    unparsed = column[np.isnan(numbers)].dropna()
    is_invalid = ~unparsed.astype("str").str.strip().str.lower().isin(MISSING)
    raise_on_invalid_rows(
        unparsed, is_invalid, "a number is needed. Correct it, or list the column in `categorical`."
    )
    return numbers


def _reject_many_levels(column: pd.Series) -> None:
    level_count = len(read_labels(column).categories)
    if level_count > MAX_LEVELS or level_count == len(column) >= MIN_ROWS_FOR_ID_TEST:
        raise UserError(
            f"Feature {column.name!r} has {level_count:,} distinct values in {len(column):,} rows, "
            f"like an id (the limit is {MAX_LEVELS} levels). Remove it, merge its levels, give "
            "a customer or store as `group`, or list a quantity in `numeric`."
        )


def _reject_serial_numbers(column: pd.Series) -> None:
    """Unique integers with few gaps are row numbers."""
    if len(column) < MIN_ROWS_FOR_ID_TEST or not column.head(1_000).is_unique:
        return
    steps = np.diff(np.sort(parse_numbers(column, required=False)))
    if np.all((steps >= 1) & (steps % 1 == 0)) and steps.mean() < 2:
        raise UserError(
            f"Feature {column.name!r} numbers the rows, like an id. Remove it, or list it in "
            "`numeric` if it is a quantity."
        )
