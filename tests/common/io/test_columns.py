import numpy as np
import pandas as pd
import pytest

from toolkit.common.errors import UserError
from toolkit.common.io.columns import (
    find_cluster_column,
    find_time_column,
    find_user_column,
    require_distinct_columns,
)


@pytest.mark.parametrize("name", ["user_id", "userId", "card_no", "Household Key", "CUSTOMER"])
def test_usual_user_names_are_recognised(name):
    assert find_user_column(["user_age", "item_id", name, "cardigan"]) == name


def test_the_most_precise_time_column_is_preferred():
    assert find_time_column(["week", "Event Time", "time_on_page"]) == "Event Time"
    assert find_time_column(["time_on_page", "weekday", "weekend"]) is None
    for name in ("Week Commencing", "week_start_date", "year_week", "Wk #"):
        assert find_time_column([name]) == name


@pytest.mark.parametrize(("first", "second"), [("is_click", "isClick"), ("green_tea", "green tea")])
def test_two_spellings_of_one_column_cannot_have_two_roles(first, second):
    require_distinct_columns({"reward": first, "context": ["age"], "time": None})
    with pytest.raises(UserError, match="one column"):
        require_distinct_columns({"reward": first, "context": ["age", second]})


@pytest.mark.parametrize(
    ("name", "template"), [("panelist_key", "{}"), ("who", "{}"), ("viewer", "v-{}")]
)
def test_an_id_column_is_found_only_if_outcomes_correlate_within_it(name, template):
    rng = np.random.default_rng(0)
    users = rng.integers(150, size=4000)
    frame = pd.DataFrame(
        {name: [template.format(user) for user in users], "noise": rng.random(4000)}
    )
    assert find_cluster_column(frame, rng.random(4000) < 0.3) is None
    assert find_cluster_column(frame, rng.random(4000) < rng.beta(2, 4, 150)[users]) == name


def test_quantities_categories_and_times_are_not_ids():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, 20_000)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(age, "D")
    frame = pd.DataFrame({"age": age, "price": age / 7, "old": age > 50, "sent": dates})
    assert find_cluster_column(frame, rng.random(20_000) < np.sin(age / 30) ** 2) is None


@pytest.mark.parametrize("threshold", [0, 1, 3, 30])
def test_a_count_from_which_the_outcome_was_derived_is_not_an_id(threshold):
    seconds = np.random.default_rng(0).negative_binomial(0.5, 0.03, 5000)
    assert find_cluster_column(pd.DataFrame({"dwell": seconds}), seconds > threshold) is None
