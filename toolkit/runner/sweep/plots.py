"""A comparison drawn as intervals by name, lines over one number, or heat maps over two."""

import math
import textwrap
from collections import Counter

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from toolkit.common.plotting import assign_colors, create_figure, truncate_label, use_plot_style
from toolkit.common.results import Plot
from toolkit.runner.sweep.comparison import ABSENT, SweepComparison, describe_row, shorten_key

MAX_INTERVALS = 80
MAX_LINES = 16
MAX_HEAT_MAPS = 12
MAX_TICKS = 12
MAX_LABELED_CELLS = 80
LINE_FORMATS = ("o-", "s--", "^:", "D-.", "v-", "P--", "X:", "*-.")


@use_plot_style
def plot_comparison(comparison: SweepComparison, name: str) -> Plot:
    """Plot the metric against the numeric settings with the most values, or else by row."""
    table, axis_keys = comparison.table, _choose_axis_keys(comparison)
    series = _label_series(comparison, axis_keys)
    if len(axis_keys) == 2:
        figure, caption = _draw_heat_maps(comparison, series, axis_keys)
    elif axis_keys and series.nunique() <= MAX_LINES:
        figure, caption = _draw_lines(comparison, series, axis_keys[0]), ""
    else:
        figure, caption = _draw_intervals(comparison, _label_series(comparison, []))
    if comparison.scores.pairing:
        caption += " Jobs that share data can differ clearly although their intervals overlap."
    return Plot(name, figure, table, caption.strip())


def _choose_axis_keys(comparison: SweepComparison) -> list[str]:
    """Up to two numeric settings of every job, or else the only numeric setting of some jobs."""
    table = comparison.table
    numeric = {}
    for key in comparison.settings:
        values = table[key][table[key] != ABSENT].infer_objects()
        if values.dtype.kind in "if" and values.nunique() > 1:
            numeric[key] = values
    complete = [key for key, values in numeric.items() if len(values) == len(table)]
    if not complete and len(numeric) == 1:
        return list(numeric)
    return sorted(complete, key=lambda key: -numeric[key].nunique())[:2]


def _label_series(comparison: SweepComparison, axis_keys: list[str]) -> pd.Series:
    """Each row's name, and its settings that no axis shows."""
    keys = [key for key in comparison.settings if key not in axis_keys]
    return pd.Series(
        ", ".join(
            filter(None, [truncate_label(row[comparison.name_column]), describe_row(row, keys)])
        )
        for row in comparison.table.to_dict("records")
    )


def _format_question(comparison: SweepComparison) -> str:
    metric, keys = comparison.scores.metric.replace("_", " "), comparison.settings
    if not keys:
        return f"How does the {metric} differ by {comparison.name_column}?"
    return (
        f"How does the {metric} change with {' and '.join(shorten_key(key, keys) for key in keys)}?"
    )


def _draw_intervals(comparison: SweepComparison, series: pd.Series) -> tuple[Figure, str]:
    name = comparison.name_column
    rows = comparison.table.sort_values(name, kind="stable").head(MAX_INTERVALS)
    labels = [textwrap.fill(label, 50) for label in series[rows.index]]
    line_count = 1 + max(label.count("\n") for label in labels)
    height = 1.6 + (0.12 + 0.18 * line_count) * len(rows)
    figure = create_figure(_format_question(comparison), height=height)
    axes = figure.subplots()
    colors = rows[name].map(assign_colors(rows[name], comparison.colors)).tolist()
    positions = np.arange(len(rows))
    axes.hlines(positions, rows["lower"], rows["upper"], colors, linewidth=2)
    axes.scatter(rows["value"], positions, color=colors, zorder=3)
    for position in positions[rows["value"].isna()]:
        axes.text(
            0.01, position, "no usable value", va="center", transform=axes.get_yaxis_transform()
        )
    axes.set_yticks(positions, labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(f"{comparison.axis_label}\nlines: {comparison.interval_label}")
    is_truncated = len(series) > MAX_INTERVALS
    return figure, f"The first {MAX_INTERVALS} of {len(series)} rows." if is_truncated else ""


def _draw_lines(comparison: SweepComparison, series: pd.Series, key: str) -> Figure:
    """A line per series, or a horizontal one for a series that lacks the setting `key`."""
    figure = create_figure(_format_question(comparison), width=9)
    axes, table = figure.subplots(), comparison.table
    x = pd.to_numeric(table[key], errors="coerce")
    values = np.unique(x.dropna())
    # The color shows the name, unless there is only one name for several series.
    is_colored_by_name = table[comparison.name_column].nunique() > 1 or series.nunique() == 1
    color_keys = table[comparison.name_column] if is_colored_by_name else series
    colors, uses = assign_colors(color_keys, comparison.colors), Counter[str]()
    lines, labels = [], []
    for label, rows in table.assign(x=x).sort_values("x").groupby(series):
        color = colors[color_keys[rows.index[0]]]
        line_format = LINE_FORMATS[uses[color] % len(LINE_FORMATS)]
        uses[color] += 1
        if rows["x"].isna().all():
            rows, line_format = rows.iloc[[0, 0]].assign(x=values[[0, -1]]), line_format[1:]
        lines += axes.plot(rows["x"], rows["value"], line_format, color=color)
        axes.fill_between(rows["x"], rows["lower"], rows["upper"], color=color, alpha=0.15, lw=0)
        axes.vlines(rows["x"], rows["lower"], rows["upper"], color=color, alpha=0.3, lw=1)
        suffix = " (no usable value)" if rows["value"].isna().all() else ""
        labels.append(textwrap.fill(f"{label}{suffix}", 40))
    if values[0] > 0 and values[-1] >= 20 * values[0]:
        axes.set_xscale("log")
        axes.minorticks_off()
    ticks = values[:: math.ceil(len(values) / MAX_TICKS)]
    axes.set_xticks(ticks, [f"{value:,.10g}" for value in ticks])
    axes.set(xlabel=key, ylabel=textwrap.fill(comparison.axis_label, 45))
    title = textwrap.fill(f"bands: {comparison.interval_label}", 24)
    axes.legend(
        lines, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1), alignment="left"
    )
    return figure


def _draw_heat_maps(
    comparison: SweepComparison, series: pd.Series, keys: list[str]
) -> tuple[Figure, str]:
    groups = list(comparison.table.groupby(series, sort=False))[:MAX_HEAT_MAPS]
    column_count = min(len(groups), 2)
    row_count = math.ceil(len(groups) / column_count)
    figure = create_figure(
        _format_question(comparison), 2.5 + 5 * column_count, 1 + 3.2 * row_count
    )
    scale = Normalize(comparison.table["value"].min(), comparison.table["value"].max())
    panels = [
        figure.add_subplot(row_count, column_count, index + 1) for index in range(len(groups))
    ]
    for axes, (label, rows) in zip(panels, groups, strict=True):
        _draw_heat_map(axes, rows, keys, scale)
        axes.set_title(textwrap.fill(str(label), 55))
    label = textwrap.fill(f"{comparison.axis_label} (±: {comparison.interval_label})", 45)
    figure.colorbar(panels[0].images[0], ax=panels, label=label, shrink=1 / row_count)
    is_truncated = series.nunique() > MAX_HEAT_MAPS
    return figure, f"The first {MAX_HEAT_MAPS} of {series.nunique()} maps." if is_truncated else ""


def _draw_heat_map(axes: Axes, rows: pd.DataFrame, keys: list[str], scale: Normalize) -> None:
    x_key, y_key = keys
    cells = rows.assign(margin=(rows["upper"] - rows["lower"]) / 2).set_index([y_key, x_key])
    values, margins = cells["value"].unstack(), cells["margin"].unstack()
    axes.imshow(values, norm=scale, cmap="viridis", aspect="auto", origin="lower")
    axes.set_xticks(range(values.shape[1]), [f"{value:,.10g}" for value in values.columns])
    axes.set_yticks(range(values.shape[0]), [f"{value:,.10g}" for value in values.index])
    axes.set(xlabel=x_key, ylabel=y_key)
    axes.grid(False)
    if values.size > MAX_LABELED_CELLS:
        return
    for (row, column), value in np.ndenumerate(values.to_numpy()):
        margin = margins.iloc[row, column]
        text = "none" if np.isnan(value) else f"{value:#.3g}"
        text += "" if np.isnan(margin) else f"\n±{margin:.2g}"
        text_color = "white" if scale(value) < 0.55 else "black"
        axes.text(column, row, text, ha="center", va="center", color=text_color, fontsize=8)
