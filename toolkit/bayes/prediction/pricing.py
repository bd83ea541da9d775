"""Price elasticities, and revenue as a function of price.

An item's demand depends only on the prices within its set of substitutes. So one pass over the
rows changes one price in every set, and the largest set decides the number of passes.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from toolkit.bayes.data.dataset import Dataset
from toolkit.bayes.prediction.demand import format_outcome, get_revenue_measure, sum_demand
from toolkit.bayes.prediction.fitted import FittedModel
from toolkit.bayes.prediction.intervals import summarize_draws

LOG_PRICE_STEP = 0.002  # of the finite difference; single precision rules out a far smaller one
PRICE_QUANTILES = (0.01, 0.99)
CURVE_POINT_COUNT = 7


def find_priced_items(fit: FittedModel) -> np.ndarray:
    """Return the (I,) mask of the items whose fitted prices varied and were never negative."""
    encoding, index = fit.encoding, fit.encoding.price_index
    if index is None or not encoding.covariate_ranges:
        return np.zeros(fit.spec.num_items, bool)
    low, high = np.array(encoding.covariate_ranges)[:, index].T
    return (np.array(encoding.covariate_weights)[:, index] != 0) & (low >= 0) & (high > low)


def estimate_elasticities(fit: FittedModel, data: Dataset, draw_count: int) -> pd.DataFrame:
    """Return d log(expected total) / d log(price) at the rows' own prices.

    The table has a line per `price_of` item and `outcome` that the model lets respond to it.
    """
    fit, items = fit.widened, np.array(data.columns.items)
    baseline = sum_demand(fit, data, draw_count)
    tables = {}
    for substitutes in _iterate_passes(fit, data):
        factors = np.exp(LOG_PRICE_STEP * np.isin(range(len(items)), [*substitutes]))
        totals = sum_demand(fit, _scale_prices(fit, data, factors), draw_count)
        for measure in (name for name in ("purchases", "amount") if name in totals):
            for item, members in substitutes.items():
                members = members[baseline[measure][members].all(axis=1)]
                ratios = totals[measure][members] / baseline[measure][members]
                columns = {
                    "outcome": [format_outcome(name, measure) for name in items[members]],
                    "price_of": items[item],
                    **summarize_draws(np.log(ratios) / LOG_PRICE_STEP, "elasticity"),
                    "item": items[members],
                    "measure": measure,
                }
                tables[measure != "purchases", item] = pd.DataFrame(columns)
    return pd.concat([tables[key] for key in sorted(tables)], ignore_index=True)


def estimate_revenue_curves(fit: FittedModel, data: Dataset, draw_count: int) -> pd.DataFrame:
    """Return the relative change in revenue when every row pays one price for an item.

    The table has a line per `item`, `scope` and `price`. The scope is the `item` alone, or the
    item `with substitutes`. The change is relative to the revenue at the rows' own prices.
    """
    fit, items, measure = fit.widened, data.columns.items, str(get_revenue_measure(fit))
    baseline = sum_demand(fit, data, draw_count)[measure]
    tables = {}
    for substitutes in _iterate_passes(fit, data):
        grids = {item: _create_price_grid(fit, data, item) for item in substitutes}
        revenues = []
        for point in range(CURVE_POINT_COUNT):
            prices = {item: grid[point] for item, grid in grids.items()}
            revenues.append(sum_demand(fit, _set_prices(fit, data, prices), draw_count)[measure])
        for item, members in substitutes.items():
            scopes = {"item": [item]} | ({"with substitutes": members} if len(members) > 1 else {})
            for scope, summed in scopes.items():
                ratios = np.array(revenues)[:, summed].sum(axis=1) / baseline[summed].sum(axis=0)
                columns = {"item": items[item], "scope": scope, "price": grids[item]}
                columns |= summarize_draws(ratios - 1, "relative_change")
                columns["revenue_share"] = baseline[summed].sum() / baseline.sum()
                tables[item, scope] = pd.DataFrame(columns)
    return pd.concat([tables[key] for key in sorted(tables)], ignore_index=True)


def _iterate_passes(fit: FittedModel, data: Dataset) -> Iterator[dict[int, np.ndarray]]:
    """For each pass, the items whose price it changes, each with the indices of its set."""
    sets = {item: np.array(members) for members in fit.spec.substitutes for item in members}
    is_offered = True if data.available is None else data.available.any(axis=0)
    remaining = np.flatnonzero(find_priced_items(fit) & is_offered).tolist()
    while remaining:
        representatives = {min(sets.get(item, [item])): item for item in remaining}.values()
        yield {item: sets.get(item, np.array([item])) for item in representatives}
        remaining = [item for item in remaining if item not in representatives]


def _create_price_grid(fit: FittedModel, data: Dataset, item: int) -> np.ndarray:
    assert data.prices is not None
    prices = data.prices[slice(None) if data.available is None else data.available[:, item], item]
    fitted_range = fit.encoding.covariate_ranges[item][fit.spec.price_index]
    low, high = np.nanquantile(prices, PRICE_QUANTILES).clip(*fitted_range)
    if np.isclose(low, high):  # as in the rows of one period
        low, high = fitted_range
    return np.linspace(low, high, CURVE_POINT_COUNT)


def _scale_prices(fit: FittedModel, data: Dataset, factors: np.ndarray) -> Dataset:
    covariates = np.array(fit.encoding.impute_covariates(data).covariates)
    covariates[..., data.columns.price_index] *= factors
    return replace(data, covariates=covariates)


def _set_prices(fit: FittedModel, data: Dataset, prices: dict[int, float]) -> Dataset:
    covariates = np.array(data.covariates)
    covariates[:, list(prices), fit.spec.price_index] = list(prices.values())
    return replace(data, covariates=covariates)
