import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

from toolkit.bayes.model.simulate import simulate, simulate_reference
from toolkit.common.errors import UserError


def test_reference_data_match_the_published_figures():
    data, truth = simulate_reference()
    assert (data.visits.sum(), *data.baskets.sum(axis=0)) == (7737, 4178, 5008)
    np.testing.assert_allclose(truth["Y0_beta"], [[0.371, 0.305, 0.504]], atol=5e-4)
    np.testing.assert_allclose(truth["Y1_given_Y0_intercept"], [0.449, 0.887], atol=5e-4)


@given(st.integers(1, 30), st.integers(0, 4), st.integers(1, 5), st.integers(0, 40))
def test_only_visitors_buy(rows, features, items, groups):
    data, _ = simulate(rows, features, items, seed=rows, groups=groups, covariates=1)
    assert (data.features.shape, data.baskets.shape) == ((rows, features), (rows, items))
    assert not data.baskets[data.visits == 0].any()


def test_rates_and_correlation_are_as_asked():
    options = {"correlation": 0.7, "visit_rate": 0.3, "item_rate": 0.05, "slope_sd": 0}
    data, _ = simulate(40_000, 2, 3, seed=0, **options)
    assert np.corrcoef(data.features.T)[0, 1] == pytest.approx(0.7, abs=0.01)
    assert data.visits.mean() == pytest.approx(0.3, abs=0.01)
    assert data.baskets[data.visits == 1].mean() == pytest.approx(0.05, abs=0.005)


def test_a_customer_keeps_their_own_features():
    data, _ = simulate(50, 2, 1, seed=0, groups=5, group_features=1)
    assert [len(set(column)) for column in data.features[data.groups == 3].T] == [1, 10]


def test_a_huge_simulation_is_refused():
    with pytest.raises(UserError, match="fewer rows"):
        simulate(10**10, 3, 2, seed=0)


def test_periods_share_their_features_prices_and_shocks():
    options = {"periods": 200, "period_features": 1, "period_prices": True, "period_sd": 0.5}
    data, truth = simulate(
        80_000,
        1,
        2,
        seed=0,
        covariates=1,
        slope_sd=0,
        visit_rate=0.5,
        period_autocorrelation=0.8,
        **options,
    )
    rows = data.periods == 7
    assert np.ptp(data.features[rows]) == np.ptp(data.covariates[rows, 1]) == 0
    shocks = logit(data.visits.reshape(200, -1).mean(axis=1))
    np.testing.assert_allclose(shocks, truth["Y0_period"], atol=0.4)
    assert np.corrcoef(shocks[1:], shocks[:-1])[0, 1] == pytest.approx(0.77, abs=0.12)


@pytest.mark.parametrize("structure", [{}, {"basket_sd": 1.0}])
def test_only_a_basket_factor_correlates_the_items(structure):
    data, _ = simulate(20_000, 1, 2, seed=0, slope_sd=0, item_rate=0.5, **structure)
    correlation = np.corrcoef(data.baskets[data.visits == 1].T)[0, 1]
    assert correlation == pytest.approx(0.17 if structure else 0, abs=0.04)


@pytest.mark.parametrize("family", ["count", "continuous"])
def test_amounts_are_positive_exactly_for_purchases(family):
    data, _ = simulate(500, 1, 3, seed=0, amount_family=family)
    np.testing.assert_array_equal(data.amounts > 0, data.baskets == 1)
