"""Price elasticities, and revenue against price."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.ticker import PercentFormatter

from toolkit.bayes.plots.intervals import (
    MAX_LABELED_ROWS,
    compute_height,
    create_panel_grid,
    draw_intervals,
    draw_zero_line,
    label_rows,
)
from toolkit.common.plotting import GRAY, PALETTE, create_figure, truncate_label, use_plot_style
from toolkit.common.results import Plot

MAX_MATRIX_ITEMS = 20
MAX_CURVE_PANELS = 6
ASSOCIATION_CAVEAT = "An association unless prices were randomised."
UNMODELLED_COLOR = "#D9D9D9"


def plot_elasticities(elasticities: pd.DataFrame, amount_kind: str | None, scope: str) -> Plot:
    """Plot the last measure's elasticities: as a heat map if any are cross-price ones."""
    measure = elasticities["measure"].iloc[-1]
    rows = elasticities[elasticities["measure"] == measure]
    unit = amount_kind if measure == "amount" else measure
    question = f"What is the % change in {unit} when a price rises by 1%?"
    has_cross_prices = (rows["item"] != rows["price_of"]).any()
    return (_plot_matrix if has_cross_prices else _plot_own_elasticities)(rows, question, scope)


@use_plot_style
def _plot_own_elasticities(rows: pd.DataFrame, question: str, scope: str) -> Plot:
    rows = rows.sort_values("elasticity")
    figure = create_figure(question, height=compute_height(len(rows)))
    axes, is_labeled = figure.subplots(), len(rows) <= MAX_LABELED_ROWS
    estimates = rows["elasticity"], rows["lower"], rows["upper"]
    draw_intervals(axes, np.arange(len(rows)), *estimates, PALETTE[0], 4 if is_labeled else 1.5)
    draw_zero_line(axes)
    if is_labeled:
        label_rows(axes, rows["item"])
    else:
        axes.set(yticks=[], ylabel=f"{len(rows):,} items, sorted")
    axes.set_xlabel("Own-price elasticity (mean and 95% interval)")
    caption = f"On {scope}. Cross-price effects are not modelled. {ASSOCIATION_CAVEAT}"
    return Plot("elasticities", figure, rows, caption)


@use_plot_style
def _plot_matrix(rows: pd.DataFrame, question: str, scope: str) -> Plot:
    set_sizes = rows.groupby("price_of")["item"].transform("size")
    names = rows.loc[set_sizes.sort_values(ascending=False, kind="stable").index, "item"].unique()
    items = pd.Index(names[:MAX_MATRIX_ITEMS])
    rows = rows[rows["item"].isin(items) & rows["price_of"].isin(items)]
    cells = items.get_indexer(rows["item"]), items.get_indexer(rows["price_of"])
    matrix = np.full((len(items), len(items)), np.nan)
    matrix[cells] = rows["elasticity"]
    limit, side = rows["elasticity"].abs().max(), max(3, 0.45 * len(items))
    margin = 0.07 * max(len(truncate_label(item)) for item in items)
    figure = create_figure(question, 3 + side + margin, 1.5 + side + 0.7 * margin)
    axes, colormap = figure.subplots(), colormaps["RdBu"].with_extremes(bad=UNMODELLED_COLOR)
    image = axes.imshow(matrix, colormap, vmin=-limit, vmax=limit, aspect="auto")
    for y, x, row in zip(*cells, rows.itertuples(), strict=True):
        text = f"{row.elasticity:.2f}"
        text = f"({text})" if row.lower < 0 < row.upper else text
        color = "white" if abs(row.elasticity) > 0.6 * limit else "black"
        axes.text(x, y, text, color=color, ha="center", va="center", fontsize=8)
    label_rows(axes, items)
    labels = [truncate_label(item) for item in items]
    axes.set_xticks(range(len(items)), labels, rotation=40, ha="right", fontsize=9)
    axes.set(xlabel="Item whose price rises", ylabel="Item whose demand changes")
    axes.set_title("Gray: not modelled. In brackets: the 95% interval includes 0", fontsize=9)
    axes.grid(visible=False)
    figure.colorbar(image, label="Elasticity")
    omitted = f" The first {len(items)} of {len(names):,} items." if len(items) < len(names) else ""
    return Plot("elasticities", figure, rows, f"On {scope}.{omitted} {ASSOCIATION_CAVEAT}")


@use_plot_style
def plot_revenue_curves(curves: pd.DataFrame, scope: str) -> Plot:
    """Plot the result of `estimate_revenue_curves` for the items with the most revenue."""
    shares = curves[curves["scope"] == "item"].groupby("item")["revenue_share"].first()
    items = shares.nlargest(MAX_CURVE_PANELS).index
    size = 3 + 2.7 * min(len(items), 3), 6.5 if len(items) > 3 else 4
    figure = create_figure("How does revenue change with price?", *size)
    handles: dict[str, Any] = {}
    for axes, item in zip(create_panel_grid(figure, len(items), 3), items, strict=True):
        scopes = curves[curves["item"] == item].groupby("scope")
        for (name, rows), color in zip(scopes, PALETTE, strict=False):
            band = axes.fill_between(
                rows["price"], rows["lower"], rows["upper"], color=color, alpha=0.2, linewidth=0
            )
            line = axes.plot(rows["price"], rows["relative_change"], color=color)[0]
            handles[f"{name}, with 95% interval"] = band, line
        axes.axhline(0, color=GRAY, linewidth=0.8)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_title(truncate_label(item), fontsize=9)
        axes.set_xlabel("Price in every row", fontsize=9)
    figure.supylabel("Revenue, relative to that at observed prices", fontsize=10)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=2)
    caption = f"Within the observed range of each price, on {scope}. {ASSOCIATION_CAVEAT}"
    if len(items) < len(shares):
        caption += f" The {len(items)} of {len(shares):,} items with the most revenue."
    return Plot("revenue_curves", figure, curves[curves["item"].isin(items)], caption)
