import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import softmax

from tests.bayes.samplers.references import assert_moments, compute_moments
from toolkit.bayes.model.choice import ModelSpec
from toolkit.bayes.model.families.base import MIN_DISPERSION
from toolkit.bayes.model.observations import Observations
from toolkit.bayes.model.simulate import simulate
from toolkit.bayes.samplers import sample


def fit_amounts(feature, amounts, family, **options):
    """The amount stage's slope, intercept and dispersion, and the posterior."""
    ones = np.ones((len(amounts), 1))
    data = Observations(feature[:, None], ones, ones, amounts=amounts[:, None])
    posterior = sample(data, ModelSpec(1, intercept_sd=5.0, amount_family=family), **options)
    draws = [posterior.draws[f"Y2_given_Y1_{role}"] for role in ("beta", "intercept", "dispersion")]
    return *(values.reshape(values.shape[:2]) for values in draws), posterior


@pytest.mark.parametrize("family", ["count", "continuous"])
def test_a_few_amounts_match_quadrature(family):
    amounts = np.array([1, 1, 2, 1, 5, 3, 1, 8.0])
    _, intercepts, dispersions, _ = fit_amounts(np.zeros(8), amounts, family, draws=4000)
    intercept, log_dispersion = np.meshgrid(np.linspace(-5, 8, 261), np.linspace(-9, 5, 141))
    mean, shape = np.exp(intercept), 1 / (np.exp(log_dispersion) + MIN_DISPERSION)
    if family == "count":
        terms = stats.nbinom.logpmf(amounts[:, None, None] - 1, shape, shape / (shape + mean))
    else:
        terms = stats.gamma.logpdf(amounts[:, None, None], shape, scale=mean / shape)
    log_prior = stats.norm.logpdf(intercept, 0, 5) + stats.norm.logpdf(log_dispersion, -1, 1.5)
    weights = softmax(terms.sum(axis=0) + log_prior)
    assert_moments(intercepts, *compute_moments(intercept, weights))
    assert_moments(np.log(dispersions), *compute_moments(log_dispersion, weights))


def test_counts_agree_with_statsmodels():
    data, _ = simulate(4_000, 1, 1, seed=0, visit_rate=0.9, item_rate=0.9, amount_family="count")
    rows = data.baskets[:, 0] == 1
    feature, amounts = data.features[rows, 0], data.amounts[rows, 0]
    *draws, posterior = fit_amounts(feature, amounts, "count")
    expected = sm.NegativeBinomial(amounts - 1, sm.add_constant(feature, prepend=False)).fit(disp=0)
    assert np.all(np.abs(np.mean(draws, axis=(1, 2)) - expected.params) < 0.15 * expected.bse)
    np.testing.assert_allclose(np.std(draws, axis=(1, 2)), expected.bse, rtol=0.06)
    assert posterior.blocks["method"].eq("independence").all()
    assert posterior.blocks["likelihood_weight"].eq(1).all()


def test_heavy_tailed_spend_keeps_its_total_and_the_quasi_likelihood_errors():
    rng = np.random.default_rng(0)
    feature = rng.normal(size=4_000)
    amounts = rng.lognormal(2 + 0.3 * feature, 1.3)
    slopes, intercepts, dispersions, posterior = fit_amounts(feature, amounts, "continuous")
    family = sm.families.Gamma(sm.families.links.Log())
    expected = sm.GLM(amounts, sm.add_constant(feature), family).fit()
    assert posterior.blocks["likelihood_weight"].iloc[-1] < 0.5
    assert np.exp(intercepts.mean() + slopes.mean() * feature).sum() == pytest.approx(
        amounts.sum(), 0.02
    )
    np.testing.assert_allclose([intercepts.std(), slopes.std()], expected.bse, rtol=0.08)
    assert dispersions.mean() == pytest.approx(expected.scale, rel=0.05)


@pytest.mark.parametrize(("family", "amount"), [("count", 1), ("count", 3), ("continuous", 2.5)])
def test_a_constant_amount_is_predicted(family, amount):
    feature = np.linspace(-1, 1, 100)
    _, intercepts, _, posterior = fit_amounts(feature, np.full(100, amount), family)
    assert np.exp(intercepts).mean() + (family == "count") == pytest.approx(amount, rel=0.02)
    assert posterior.divergences == 0
