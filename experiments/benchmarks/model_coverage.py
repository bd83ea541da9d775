"""How often 95% intervals cover the true slopes, on simulated panels of each structure.

Each panel has 150 customers, 30 weeks and 5 items. Its features are constant within a customer,
constant within a week, and free; its prices change weekly. Every fit has customer, taste and
period effects, as by default, whether or not the panel does.
"""

from typing import Any

import numpy as np
from harness import create_parser, print_table
from joblib import Parallel, delayed

from toolkit.bayes.diagnostics import ess_bulk
from toolkit.bayes.model.choice import ModelSpec
from toolkit.bayes.model.simulate import simulate
from toolkit.bayes.model.sites import AMOUNT, ITEM, VISIT, get_site_name
from toolkit.bayes.samplers import sample

CUSTOMERS, WEEKS, ITEMS = 150, 30, 5
PANEL = {
    "visit_rate": 0.6,
    "item_rate": 0.25,
    "slope_sd": 0.4,
    "covariates": 1,
    "groups": CUSTOMERS,
    "group_features": 1,
    "periods": WEEKS,
    "period_sd": 0.0,
    "period_features": 1,
    "period_prices": True,
}
ALL_STRUCTURES = {"period_sd": 0.4, "taste_sd": 1.0, "basket_sd": 1.0, "substitutes": ((0, 1, 2),)}
STRUCTURES: dict[str, dict[str, Any]] = {
    "customer effects only": {},
    "weekly shocks, sd 0.4": {"period_sd": 0.4},
    "shocks and prices with autocorrelation 0.8": {"period_sd": 0.4, "period_autocorrelation": 0.8},
    "tastes, sd 1": {"taste_sd": 1.0},
    "basket factor, sd 1": {"basket_sd": 1.0},
    "all, with substitutes and units": ALL_STRUCTURES | {"amount_family": "count"},
    "all, with heavy-tailed spend": ALL_STRUCTURES | {"amount_family": "continuous"},
}
COLUMNS = ["visit", "customer-level", "weekly", "free", "price", "cross price", "amounts"]


def measure_coverage(structure: dict[str, Any], seed: int, draws: int) -> list[float]:
    """The share of covered slopes for each of `COLUMNS`, then the smallest ESS and divergences."""
    data, truth = simulate(CUSTOMERS * WEEKS, 3, ITEMS, seed=seed, **PANEL | structure)
    if structure.get("amount_family") == "continuous":  # log-normal noise of mean 1 on top of gamma
        noise = np.random.default_rng([seed, 1]).lognormal(-0.5, 1, data.amounts.shape)
        data = data._replace(amounts=data.amounts * noise)
    spec = ModelSpec(
        ITEMS,
        intercept_sd=5.0,
        num_groups=CUSTOMERS,
        num_periods=WEEKS,
        taste_effects=True,
        basket_factor="basket_sd" in structure,
        amount_family=structure.get("amount_family"),
        substitutes=structure.get("substitutes", ()),
    )
    posterior = sample(data, spec, chains=2, draws=draws, warmup=100, seed=seed, threads=1)

    def is_covered(stage: str, role: str) -> np.ndarray:
        name = get_site_name(stage, role)
        lower, upper = np.quantile(posterior.draws[name], [0.025, 0.975], axis=(0, 1))
        return (lower < truth[name]) & (truth[name] < upper)

    shares = [is_covered(VISIT, "beta").mean(), *is_covered(ITEM, "beta").mean(axis=0)]
    shares.append(is_covered(ITEM, "covariate").mean())
    has_rival = spec.substitute_indices >= 0
    shares.append(is_covered(ITEM, "cross_price")[has_rival].mean() if has_rival.any() else np.nan)
    amount_roles = ("beta", "covariate") if spec.amount_family else ()
    amounts = [is_covered(AMOUNT, role) for role in amount_roles]
    shares.append(np.hstack(amounts).mean() if amounts else np.nan)
    min_ess = min(ess_bulk(values).min() for values in posterior.draws.values() if values.ndim < 4)
    return [*shares, min_ess, posterior.divergences]


def build_row(name: str, panel_count: int, draws: int) -> list[str]:
    jobs = (delayed(measure_coverage)(STRUCTURES[name], seed, draws) for seed in range(panel_count))
    *shares, min_ess, divergences = np.array(Parallel(n_jobs=-1)(jobs)).T
    cells = ["" if np.isnan(each).all() else f"{each.mean():.1%}" for each in shares]
    return [name, *cells, f"{np.median(min_ess):.0f}", f"{np.count_nonzero(divergences)}"]


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--panels", type=int, default=96, help="per structure")
    options = parser.parse_args()
    panel_count, draws = (2, 50) if options.quick else (options.panels, 250)
    names = list(STRUCTURES)[-1:] if options.quick else STRUCTURES
    print(f"{panel_count} simulated panels per row, each fitted with 2 chains of {draws} draws.")
    header = ["structure", *COLUMNS, "median smallest ESS", "fits with divergences"]
    print_table(header, (build_row(name, panel_count, draws) for name in names))
