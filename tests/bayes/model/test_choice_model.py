from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import log_density, log_likelihood
from scipy import stats
from scipy.linalg import toeplitz
from scipy.special import expit

from toolkit.bayes.model.choice import ModelSpec, choice_model
from toolkit.bayes.model.families.base import MIN_DISPERSION
from toolkit.bayes.model.observations import Observations
from toolkit.bayes.model.priors import AutoRegressive
from toolkit.bayes.model.simulate import simulate
from toolkit.bayes.model.sites import select_stage_parameters
from toolkit.bayes.model.spec import CoefficientPrior
from toolkit.bayes.samplers import sample
from toolkit.common.errors import UserError

VISIT, ITEM, AMOUNT = "Y0", "Y1_given_Y0", "Y2_given_Y1"
SUBSTITUTES = {0: [2], 1: [], 2: [0]}


def compute_log_prior(stage, values):
    """With SciPy, for slope_sd=2, intercept_sd=5, pooled items and amount_center=1."""
    total = 0.0
    for role in {"beta", "intercept", "covariate", "cross_price"} & values.keys():
        sd = 5 if role == "intercept" else 2
        prior = stats.norm((stage, role) == (AMOUNT, "intercept"), sd)
        if stage != VISIT:
            total += np.sum(prior.logpdf(values[f"{role}_mean"]))
            total += np.sum(stats.halfnorm(0, sd).logpdf(values[f"{role}_sd"]))
            prior = stats.norm(values[f"{role}_mean"], values[f"{role}_sd"])
        total += prior.logpdf(values[role]).sum()
    correlation = values["period_autocorrelation"]
    total += stats.beta(1, 2, scale=0.9).logpdf(correlation)
    for role in {"group", "taste", "basket", "period", "item_period"} & values.keys():
        effects, sd = values[role], values[f"{role}_sd"]
        covariance = np.eye(len(effects))
        if "period" in role:
            covariance = toeplitz(correlation ** np.arange(len(effects)))
        total += np.sum(stats.multivariate_normal(cov=covariance).logpdf((effects / sd).T))
        total += np.sum(stats.halfnorm.logpdf(sd) - len(effects) * np.log(sd))
    if stage == ITEM:
        covariance = 0.5**2 * (np.eye(3) - 1 / 3)
        total += stats.multivariate_normal(np.ones(3), covariance, True).logpdf(values["loading"])
    if stage == AMOUNT:
        total += stats.lognorm(1.5, scale=np.exp(-1)).logpdf(values["dispersion"]).sum()
    return total


def compute_cell_predictor(values, data, row, item):
    group, period = data.groups[row], data.periods[row]
    total = data.features[row] @ values["beta"][item] + values["intercept"][item]
    total += values["group"][group] + values["period"][period]
    if "taste" in values:
        total += values["taste"][group, item] + values["item_period"][period, item]
        total += data.covariates[row, item] @ values["covariate"][item]
        for index, substitute in enumerate(SUBSTITUTES[item]):
            total += values["cross_price"][item, index] * data.covariates[row, substitute, 1]
    return total + (values["loading"][item] * values["basket"][row] if "basket" in values else 0)


@pytest.mark.parametrize("masked", [True, False])
def test_density_with_every_option_equals_a_loop_over_cells(masked):
    rng, shared = (
        np.random.default_rng(0),
        {"amount_family": "continuous", "substitutes": ((0, 2),)},
    )
    effects = {"groups": 4, "taste_sd": 0.6, "periods": 3, "period_autocorrelation": 0.4}
    data, truth = simulate(12, 2, 3, seed=1, covariates=2, basket_sd=0.8, **effects, **shared)
    data = data._replace(available=rng.random((12, 3)) < 0.7)
    truth[f"{ITEM}_basket"] = rng.normal(size=12)
    for stage, role in product((ITEM, AMOUNT), ("beta", "intercept", "covariate", "cross_price")):
        values, axis = truth[f"{stage}_{role}"], None if role == "cross_price" else 0
        truth |= {f"{stage}_{role}_mean": values.mean(axis), f"{stage}_{role}_sd": values.std(axis)}

    stages = {stage: select_stage_parameters(truth, stage) for stage in (VISIT, ITEM, AMOUNT)}
    expected = sum(compute_log_prior(stage, values) for stage, values in stages.items())
    for row, visit in enumerate(data.visits):
        logit = compute_cell_predictor(stages[VISIT], data, row, 0)
        expected += stats.bernoulli(expit(logit)).logpmf(visit)
        for item in np.flatnonzero(data.available[row]) if visit or not masked else []:
            logit = compute_cell_predictor(stages[ITEM], data, row, item)
            expected += stats.bernoulli(expit(logit)).logpmf(data.baskets[row, item])
            if data.baskets[row, item]:
                mean = np.exp(compute_cell_predictor(stages[AMOUNT], data, row, item))
                dispersion = 0.5 + MIN_DISPERSION
                gamma = stats.gamma(1 / dispersion, scale=mean * dispersion)
                expected += gamma.logpdf(data.amounts[row, item])

    structure = {"num_groups": 4, "num_periods": 3, "taste_effects": True, "basket_factor": True}
    spec = ModelSpec(3, masked, 2, 5, True, amount_center=1, price_index=1, **structure, **shared)
    density = jax.jit(lambda: log_density(choice_model, (data, spec), {}, truth)[0])()
    assert density == pytest.approx(expected, rel=1e-5)


def test_prior_draws_of_period_effects_have_the_stated_autocorrelation():
    draws = jax.jit(lambda key: AutoRegressive(0.7, (3, 2)).sample(key, (20_000,)))(
        jax.random.key(0)
    )
    np.testing.assert_allclose(np.cov(draws[..., 1].T), toeplitz([1, 0.7, 0.49]), atol=0.04)


def test_a_prior_for_one_item_is_refused_when_items_are_pooled():
    prior = CoefficientPrior(f"{ITEM}_beta", 0, mean=1, sd=1, outcome=1)
    with pytest.raises(UserError, match="pool_items"):
        sample(simulate(5, 1, 2, seed=0)[0], ModelSpec(2, pool_items=True, priors=(prior,)))


@pytest.mark.parametrize(("rows", "items"), [(1, 1), (5, 1), (1, 3)])
def test_visits_may_be_a_column_and_never_broadcast(rows, items):
    data, truth = simulate(rows, 2, items, seed=0)
    cells = jax.jit(
        lambda data: log_likelihood(choice_model, truth, data, ModelSpec(items), batch_ndims=0)
    )
    flat, column = cells(data), cells(data._replace(visits=data.visits[:, None]))
    assert (flat["y0"].shape, flat["y1"].shape) == ((rows, 1), (rows, items))
    jax.tree.map(np.testing.assert_array_equal, flat, column)


def test_simulated_purchases_need_a_visit_and_an_offer():
    available = np.arange(4000).reshape(2000, 2) % 4 != 0
    inputs = Observations(np.zeros((2000, 1)), available=available)
    parameters = {
        "Y0_beta": jnp.zeros((1, 1, 1)),
        "Y0_intercept": jnp.zeros((1, 1)),
        "Y1_given_Y0_beta": jnp.zeros((1, 2, 1)),
        "Y1_given_Y0_intercept": jnp.ones((1, 2)),
    }
    predict = Predictive(choice_model, parameters)
    outcomes = jax.jit(lambda key: predict(key, inputs, ModelSpec(2)))(jax.random.key(0))
    visits, baskets = np.asarray(outcomes["y0"][0]), np.asarray(outcomes["y1"][0])
    possible = available & (visits == 1)
    assert not baskets[~possible].any()
    assert visits.mean() == pytest.approx(0.5, abs=0.04)
    assert baskets[possible].mean() == pytest.approx(expit(1), abs=0.04)
