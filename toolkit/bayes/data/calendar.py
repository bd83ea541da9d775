"""A user's values by period, such as holidays, promotions and planned prices."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from toolkit.bayes.data.dataset import PRICE, Columns
from toolkit.bayes.data.features import parse_features
from toolkit.bayes.data.periods import PeriodGrid
from toolkit.common.errors import UserError, suggest_name
from toolkit.common.io.columns import find_time_column, normalize_name
from toolkit.common.io.options import ReadOptions
from toolkit.common.io.parsing import raise_on_invalid_rows
from toolkit.common.io.tables import TableSource, read_column_names, read_table

PERIOD_COLUMN = "period"


def find_period_column(header: Sequence[str], time: str) -> str | None:
    """Return the column named `period`, or `time`, or else one with a usual name for a time."""
    by_key = {normalize_name(name): name for name in header}
    return by_key.get(PERIOD_COLUMN) or by_key.get(normalize_name(time)) or find_time_column(header)


def parse_period_values(
    cells: pd.DataFrame, indices: np.ndarray, categorical: Sequence[str]
) -> pd.DataFrame:
    """Return the columns of `cells` with a row for each of the (N,) period `indices`.

    Several rows in one period, such as the days of a week, are averaged. Their levels must agree.
    """
    values = parse_features(cells, categorical).set_axis(indices)
    by_period = values.groupby(level=0)
    for name in categorical:
        is_mixed = by_period[name].transform("nunique") > 1
        raise_on_invalid_rows(cells[name], is_mixed, "its period has another level too. Keep one.")
    return by_period.agg({name: "first" if name in categorical else "mean" for name in values})


def select_periods(
    values: pd.DataFrame, indices: range, grid: PeriodGrid, setting: str
) -> pd.DataFrame:
    """Return the rows of `values` for these period `indices`, all of whose cells must be filled."""
    selected = values.reindex(indices)
    for name, column in selected.items():
        if column.hasnans:
            [label] = grid.format_labels([column.isna().idxmax()])
            raise UserError(
                f"{name!r} has no value for the period {label}. Give it one in the table "
                f"`{setting}`, which needs a row for every period."
            )
    return selected


def read_future_values(
    table: TableSource | None,
    period_values: pd.DataFrame,
    period_count: int,
    grid: PeriodGrid,
    columns: Columns,
    options: ReadOptions,
) -> pd.DataFrame:
    """Return the prices and calendar columns of the `period_count` periods after `grid`.

    Args:
        table: The user's plans, which override the calendar. Without a period column, its rows
            are the next periods in order.
        period_values: The prices and the calendar that the fit was made with.
        columns: Those of the fit.

    Returns:
        A row per period index. Only a price can be NaN, which means that it is not known.
    """
    indices = range(grid.count, grid.count + period_count)
    values = period_values.filter(columns.predictors).reindex(indices)
    if table is not None:
        header = read_column_names(table, options)
        names = {normalize_name(name): name for name in values}
        others = [name for name in header if normalize_name(name) not in names]
        key = find_period_column(others, PERIOD_COLUMN)
        for name in (name for name in others if name != key):
            hint = suggest_name(name, values) if names else "It has none by period."
            raise UserError(f"The fit has no column {name!r}, which `future` holds. {hint}")
        cells = read_table(table, [key] if key else [], list(values), options)
        rows = grid.count + np.arange(len(cells))
        if key:
            rows = grid.find_indices(cells.pop(key), columns.time_format)
        if cells.empty or not np.isin(rows, indices).any():
            first, last = grid.format_labels([indices[0], indices[-1]])
            raise UserError(f"`future` has no value for the periods from {first} to {last}.")
        categorical = [name for name in cells if name in columns.categorical]
        for name, planned in parse_period_values(cells, rows, categorical).reindex(indices).items():
            dtype = object if name in categorical else float
            values[name] = planned.astype(dtype).fillna(values[name].astype(dtype))
    select_periods(values.drop(columns=columns.covariates.get(PRICE, [])), indices, grid, "future")
    return values
