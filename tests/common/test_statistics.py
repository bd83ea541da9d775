import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from toolkit.common.statistics import (
    compute_critical_values,
    estimate_cluster_covariance,
    measure_cluster_correlation,
    sum_by_block,
)


def compute_influence(values):
    return (values - values.mean(axis=0)) / len(values)


@given(st.integers(2, 20), st.integers(1, 5), st.integers(0, 100))
def test_equal_clusters_give_the_t_test_of_their_means(cluster_count, size, seed):
    values = np.random.default_rng(seed).normal(size=(cluster_count, size, 2))
    clusters = np.repeat(np.arange(cluster_count), size)
    result = estimate_cluster_covariance(compute_influence(values.reshape(-1, 2)), clusters)
    np.testing.assert_allclose(result.covariance, np.cov(values.mean(axis=1).T) / cluster_count)
    assert result.degrees_of_freedom == pytest.approx(cluster_count - 1)


def test_many_unequal_clusters_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    clusters = rng.integers(2000, size=10_000)
    values = rng.normal(size=2000)[clusters] + rng.normal(size=10_000)
    peer = sm.OLS(values, np.ones(10_000)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    covariance, _ = estimate_cluster_covariance(compute_influence(values), clusters)
    assert covariance[0, 0] == pytest.approx(peer.bse[0] ** 2, rel=0.005)


@pytest.mark.parametrize("cluster_sd", [0, 0.3, 1])
def test_intervals_cover_with_few_and_very_unequal_clusters(cluster_sd):
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(12), 300 // np.arange(1, 13))
    covered = []
    for _ in range(600):
        values = cluster_sd * rng.normal(size=12)[clusters] + rng.normal(size=len(clusters))
        covariance, degrees = estimate_cluster_covariance(compute_influence(values), clusters)
        covered.append(abs(values.mean()) < stats.t.ppf(0.975, degrees) * covariance[0, 0] ** 0.5)
    assert 0.92 <= np.mean(covered) <= 0.99


def test_one_cluster_has_no_variance_estimate():
    result = estimate_cluster_covariance(np.array([-1.0, 1.0]), np.array([3, 3]))
    assert np.isnan(result.covariance).all()


@pytest.mark.parametrize("count", [3, 15])
def test_independent_estimates_get_tukeys_critical_value(count):
    pairs = np.column_stack(np.triu_indices(count, 1))
    expected = stats.studentized_range.ppf(0.95, count, 10_000) / np.sqrt(2)
    np.testing.assert_allclose(compute_critical_values(np.eye(count), pairs), expected, rtol=0.01)


def test_copies_of_one_estimate_cost_no_power():
    covariance = np.array([[1, 0, 0], [0, 1, 1], [0, 1, 1.0]])
    values = compute_critical_values(covariance, np.array([[0, 1], [0, 2], [1, 2]]))
    np.testing.assert_allclose(values, 1.96, rtol=0.01)


def test_duplicated_rows_double_the_design_effect():
    residuals = np.repeat(np.random.default_rng(0).normal(size=500), 2)
    effect, z_score = measure_cluster_correlation(residuals, np.arange(1000) // 2)
    assert effect == pytest.approx(2)
    assert z_score > 5


def test_block_sums_keep_clusters_whole():
    sums = sum_by_block(np.array([1.0, 2.0, 4.0]), np.array([1, 0, 1]))
    assert sums[:3] == [2, 5, 0]


@pytest.mark.parametrize("replicates", [10, 20])
def test_differences_stay_simultaneous_when_few_replicates_estimate_the_covariance(replicates):
    values = np.random.default_rng(0).normal(size=(4000, 12, replicates))
    pairs = np.transpose(np.triu_indices(12, 1))
    differences = values[:, pairs[:, 0]] - values[:, pairs[:, 1]]
    statistics = abs(differences.mean(axis=2)) / stats.sem(differences, axis=2)
    degrees_of_freedom = np.full(len(pairs), replicates - 1)
    quantiles = [
        compute_critical_values(np.cov(run), pairs, degrees_of_freedom)[0] for run in values[:6]
    ]
    assert np.mean(statistics.max(axis=1)[:, None] > quantiles) == pytest.approx(0.048, abs=0.01)
