import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from tests.bayes.samplers.references import (
    assert_moments,
    assert_same_posterior,
    integrate_posterior,
)
from toolkit.bayes.model.choice import ModelSpec
from toolkit.bayes.model.observations import Observations
from toolkit.bayes.model.simulate import simulate, simulate_reference
from toolkit.bayes.model.spec import CoefficientPrior
from toolkit.bayes.samplers import independence, sample
from toolkit.bayes.samplers.problem import split_problems
from toolkit.bayes.samplers.proposal import Proposal, approximate_posterior, find_mode
from toolkit.bayes.samplers.regression import build_regression_factory
from toolkit.bayes.samplers.runtime import Runtime, find_device

WIDE_SPEC = ModelSpec(1, intercept_sd=5.0)
STEPS = np.array([-3.0, -2, -1, 1, 2, 3])
SKEWED_CASES = {
    "separated": (STEPS, STEPS > 0),
    "never bought": (STEPS.repeat(20), np.zeros(120)),
    "bought twice": (STEPS.repeat(20), np.arange(120) % 70 == 30),
    "one row": (np.ones(1), np.ones(1)),
}

# Visit slopes and intercept, then each item's slopes, then the items' intercepts.
PUBLISHED = {
    True: (
        [0.355, 0.290, 0.476, 1.345, -2.559, -1.450, 1.283, 2.290, -0.650, 0.456, 0.517, 0.953],
        [0.025, 0.026, 0.026, 0.026, 0.061, 0.047, 0.043, 0.054, 0.037, 0.036, 0.039, 0.035],
    ),
    False: (
        [0.355, 0.290, 0.476, 1.345, -1.030, -0.526, 0.879, 1.466, -0.205, 0.512, -0.461, 0.016],
        [0.025, 0.026, 0.028, 0.027, 0.029, 0.026, 0.027, 0.033, 0.026, 0.025, 0.025, 0.024],
    ),
}


def build_visitors(feature, purchases):
    return Observations(feature[:, None], np.ones(len(feature)), purchases[:, None])


def assert_matches_quadrature(posterior, feature, purchases):
    slope, intercept = integrate_posterior(feature, purchases, WIDE_SPEC.intercept_sd)
    assert_moments(posterior.draws["Y1_given_Y0_beta"], *slope)
    assert_moments(posterior.draws["Y1_given_Y0_intercept"], *intercept)


@pytest.mark.parametrize("masked", [True, False])
def test_reference_fit_reproduces_the_published_posterior(masked):
    posterior = sample(simulate_reference()[0], ModelSpec(2, masked))
    draws = np.hstack([values.reshape(4000, -1) for values in posterior.draws.values()])
    np.testing.assert_allclose(draws.mean(axis=0), PUBLISHED[masked][0], atol=0.01)
    np.testing.assert_allclose(draws.std(axis=0), PUBLISHED[masked][1], rtol=0.15)
    assert posterior.blocks["outcome"].tolist() == [0, 1, 2]
    assert (posterior.blocks["acceptance"] > 0.9).all()


@pytest.mark.parametrize("case", SKEWED_CASES)
def test_skewed_posteriors_match_quadrature(case):
    assert_matches_quadrature(
        sample(build_visitors(*SKEWED_CASES[case]), WIDE_SPEC, draws=4000), *SKEWED_CASES[case]
    )


def test_a_block_with_a_bad_proposal_notices_and_moves_to_nuts(monkeypatch):
    far_and_narrow = Proposal(np.array([1.0, 0.0]), np.eye(2) / 5, degrees_of_freedom=100)
    monkeypatch.setattr(
        independence,
        "approximate_posterior",
        lambda *arguments: (far_and_narrow, approximate_posterior(*arguments)[1]),
    )
    monkeypatch.setattr(independence, "THINNINGS", [1])
    feature, purchases = SKEWED_CASES["bought twice"]
    posterior = sample(build_visitors(feature, purchases), WIDE_SPEC, chains=2, draws=1500)
    assert posterior.blocks["method"][1] == "preconditioned NUTS"
    assert_matches_quadrature(posterior, feature, purchases)


def test_fast_sampler_and_nuts_agree_with_rare_items_prices_and_availability():
    data, _ = simulate(200, 2, 3, seed=2, item_rate=0.005, covariates=1, slope_sd=0.5)
    available = np.random.default_rng(0).random((200, 3)) < 0.8
    data = data._replace(available=available, baskets=data.baskets * available)
    assert data.baskets.sum(axis=0).max() <= 3
    spec = ModelSpec(3, intercept_sd=5.0)
    nuts = sample(data, spec, sampler="nuts", chains=2, warmup=300)
    fast = sample(data, spec)
    assert_same_posterior(fast, nuts)
    for name in ("lp", "energy"):  # both are up to a constant
        assert fast.sample_stats[name].std() == pytest.approx(
            nuts.sample_stats[name].std(), rel=0.15
        )


@pytest.mark.parametrize("has_gpu_tiles", [False, True])
def test_wide_prior_agrees_with_statsmodels(has_gpu_tiles, monkeypatch):
    monkeypatch.setattr(Runtime, "is_on_cpu", not has_gpu_tiles)
    data, _ = simulate(20_000, 3, 1, seed=0, correlation=0.8)
    draws = sample(data, ModelSpec(1, slope_sd=100, intercept_sd=100)).draws["Y1_given_Y0_beta"]
    rows = data.visits == 1
    fit = sm.Logit(data.baskets[rows], sm.add_constant(data.features[rows])).fit(disp=False)
    assert np.all(np.abs(draws.mean(axis=(0, 1, 2)) - fit.params[1:]) < 0.15 * fit.bse[1:])
    np.testing.assert_allclose(draws.std(axis=(0, 1, 2)), fit.bse[1:], rtol=0.05)


def test_when_nobody_visits_the_items_keep_their_prior():
    data = Observations(STEPS[:, None], np.zeros(6), np.zeros((6, 1)))
    draws = sample(data, WIDE_SPEC).draws
    assert_moments(draws["Y1_given_Y0_beta"], 0, 1)
    assert_moments(draws["Y1_given_Y0_intercept"], 0, 5)


def test_intervals_cover_the_rate_of_a_rare_item():
    covered = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        data = build_visitors(rng.normal(size=1000), rng.random(1000) < 0.002)
        draws = sample(data, WIDE_SPEC, chains=2, draws=500, seed=seed).draws
        logits = draws["Y1_given_Y0_beta"][..., 0] * data.features[:100, 0]
        rates = expit(logits + draws["Y1_given_Y0_intercept"]).mean(axis=2)
        covered.append(np.quantile(rates, 0.025) < 0.002 < np.quantile(rates, 0.975))
    assert np.mean(covered) >= 0.85


def test_a_coefficient_without_data_keeps_its_own_prior():
    data = Observations(np.zeros((6, 2)), np.ones(6), np.zeros((6, 2)))
    prior = CoefficientPrior("Y1_given_Y0_beta", index=1, mean=3.0, sd=0.2, outcome=0)
    draws = sample(data, ModelSpec(2, priors=(prior,))).draws["Y1_given_Y0_beta"]
    assert_moments(draws, np.array([[0, 3], [0, 0]]), np.array([[1, 0.2], [1, 1]]))


@pytest.mark.parametrize(("row_count", "rate"), [(200_000, 0.5), (5_000, 0.03), (200, 0.3)])
def test_scores_are_accurate_and_within_the_taylor_bound(row_count, rate):
    data, _ = simulate(row_count, 3, 1, seed=0, visit_rate=rate)
    runtime = Runtime(1, 10, 10, find_device("cpu"), threads=1)
    with runtime.activate():
        regression = build_regression_factory(split_problems(data, ModelSpec(1))[0], runtime)(0)
        mode = find_mode(regression)
        proposal, expansion = approximate_posterior(regression, mode)
        points, _ = proposal.draw_points(40, np.random.default_rng(0))
        scores = regression.compute_log_likelihoods(points, mode.point)
    all_points = np.vstack([mode.point, points])
    logits = data.features @ all_points[:, :3].T + all_points[:, 3]
    exact = data.visits @ logits - np.logaddexp(0, logits).sum(axis=0)
    estimates, bounds = expansion.estimate_log_likelihoods(points)
    assert np.abs(scores - (exact[1:] - exact[0])).max() < 2e-3 < 1 < np.ptp(exact)
    np.testing.assert_array_less(np.abs(estimates - (exact[1:] - exact[0])), bounds + 1e-5)
    assert np.median(bounds) < 20 / (row_count * rate)


def test_metropolis_turns_uniform_proposals_into_the_target():
    rng = np.random.default_rng(0)
    target, proposals = np.array([0.1, 0.2, 0.7]), rng.integers(3, size=100_000)
    path, _ = independence.run_metropolis(
        np.log(target[proposals]), np.zeros(100_000), None, 4, rng
    )
    np.testing.assert_allclose(np.bincount(proposals[path].ravel()) / 100_000, target, atol=0.01)


@given(st.integers(0, 1000), st.floats(0.001, 0.2))
def test_bounded_estimates_give_the_same_chain_as_exact_weights(seed, max_bound):
    rng, evaluated = np.random.default_rng(seed), []
    exact, bounds = rng.normal(0, 0.5, 600), rng.uniform(0, max_bound, 600)

    def evaluate_weights(indices):
        evaluated.extend(indices)
        return exact[indices]

    paths = [
        independence.run_metropolis(*weights, evaluate_weights, 3, np.random.default_rng(seed))[0]
        for weights in (
            (exact, 0 * bounds),
            (exact + bounds * rng.choice([-0.99, 0.99], 600), bounds),
        )
    ]
    np.testing.assert_array_equal(*paths)
    assert len(evaluated) <= 20 + 4000 * max_bound
