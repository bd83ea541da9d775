import numpy as np
import pytest

from tests.bayes.shop import make_shop_table, make_study
from toolkit.bayes.data.simulated import load_reference, simulate_study
from toolkit.bayes.data.study import compute_decayed_rates
from toolkit.common.errors import UserError


def make_panel_table():
    table = make_shop_table(240).assign(customer=np.arange(240) % 20, week=np.arange(240) // 24)
    return table.sample(frac=0.8, random_state=0)


def test_decayed_rates_equal_weighted_means_of_earlier_rows():
    table = make_panel_table()
    rates = compute_decayed_rates(make_study(table).data, np.ones(len(table), bool))
    for actual, row in zip(rates, table.itertuples(), strict=True):
        earlier = table[table["week"] < row.week]
        visits = earlier[earlier["came"] == 1]
        cases = [(0, earlier, "came", 0.9, 0.5), (2, visits, "tea", 0.95, 2)]
        for index, rows, name, decay, prior_weight in cases:
            prior = prior_weight * (rows[name].sum() + 0.5) / (len(rows) + 1)
            weights = decay ** (row.week - rows["week"]) * (rows["customer"] == row.customer)
            expected = (weights @ rows[name] + prior) / (weights.sum() + prior_weight)
            assert actual[index] == pytest.approx(expected)


def test_the_baseline_of_a_table_uses_no_held_out_outcome():
    table = make_panel_table()
    study = make_study(table, holdout=0.3)
    table.loc[study.split.held_out, ["came", "milk", "tea"]] = 1
    altered = make_study(table, holdout=0.3)
    np.testing.assert_equal(altered.held_out_data.decayed_rates, study.held_out_data.decayed_rates)
    assert study.held_out_data.sample_rows(5, 0).decayed_rates.shape == (5, 3)
    assert make_study(table, holdout=0.3, time=None).held_out_data.decayed_rates is None


def test_simulated_studies_take_the_settings_of_the_command():
    study = simulate_study(rows=50, items=4, prices=True, groups=5, holdout=0.2)
    assert study.held_out_data.prices.shape == (10, 4)
    panel = simulate_study(rows=60, periods=12, holdout=0.25)
    assert set(panel.held_out_data.periods) == {"9", "10", "11"}
    assert len(load_reference().data) == 10_000
    with pytest.raises(UserError, match="`rows=0`"):
        simulate_study(rows=0)
