"""Fits with synthetic draws, and slow references for what is computed from them."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from toolkit.bayes.config import ModelSettings
from toolkit.bayes.fitting import resolve_model
from toolkit.bayes.model.sites import SITES
from toolkit.bayes.prediction.fitted import get_coordinates
from toolkit.bayes.results import Fit, Provenance
from toolkit.common.diagnostics import Diagnostic


def create_synthetic_fit(study, draw_count=200, effect_sd=1.0, **settings):
    """Return a fit whose draws scatter around arbitrary values. `settings` are those of `model`."""
    model = ModelSettings(**{"taste_effects": False, "basket_factor": False} | settings)
    encoding, spec = resolve_model(study, study.data, model)
    spec = replace(spec, amount_limits=())  # arbitrary draws would reach them
    coordinates, rng = get_coordinates(encoding, spec), np.random.default_rng(1)
    counts = {
        "beta": 1,
        "intercept": 1,
        "covariate": len(encoding.columns.covariates),
        "cross_price": len(spec.substitutes),
        "group": spec.num_groups,
        "taste": spec.taste_effects,
        "period": spec.num_periods,
        "item_period": spec.num_periods * (spec.num_items > 1),
    }
    scales = {f"{role}_sd": counts[role] for role in ("group", "taste", "period", "item_period")}
    scales |= dict.fromkeys(["basket_sd", "loading"], spec.basket_factor)
    scales |= {"dispersion": 1, "period_autocorrelation": spec.num_periods}
    draws = {}
    for name, site in SITES.items():
        shape = [len(coordinates[dimension]) for dimension in site.dimensions]
        size = (2, draw_count // 2, *shape)
        if name.startswith("Y2") and not spec.amount_family:
            continue
        if counts.get(site.role):
            draws[name] = rng.normal(rng.normal(0, 0.5, shape), 0.15, size)
        elif scales.get(site.role):
            draws[name] = np.full(size, effect_sd if site.role.endswith("_sd") else 0.5)
    return Fit(
        encoding,
        spec,
        draws,
        origin=study.origin,
        provenance=Provenance(study, study.data, model, {}, None),
        saved_verdict=Diagnostic("converged", "verdict", "Synthetic draws."),
    )


def compute_reference_predictors(fit, table, stage):
    """(draws, rows, outcomes) for a fit to the shop table, from its draws in the user's units."""
    draws = {site: each.reshape(-1, *each.shape[2:]) for site, each in fit.posterior.items()}
    design = np.column_stack([table["age"], table["region"] == "south", table["region"] == "west"])
    prices = table[["price_milk", "price_tea"]].to_numpy()
    predictors = np.einsum("sid,nd->sni", draws[f"{stage}_beta"], design)
    predictors += draws[f"{stage}_intercept"][:, None]
    for role, values in (("covariate", prices), ("cross_price", prices[:, ::-1])):
        if f"{stage}_{role}" in draws:
            predictors += draws[f"{stage}_{role}"][:, None, :, 0] * values
    return predictors


def compute_reference_probabilities(fit, table):
    """(draws, rows) for a visit, and (draws, rows, 2) for the items given one."""
    visits, items = (
        compute_reference_predictors(fit, table, each) for each in ("Y0", "Y1_given_Y0")
    )
    return expit(visits[..., 0]), expit(items)


def compute_reference_log_likelihood(fit, table):
    """(draws, rows)."""
    visit, items = compute_reference_probabilities(fit, table)
    came, bought = table["came"].to_numpy(), table[["milk", "tea"]].to_numpy()
    baskets = np.log(np.where(bought, items, 1 - items)).sum(axis=-1)
    return np.log(np.where(came, visit, 1 - visit)) + came * baskets


def list_codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]
