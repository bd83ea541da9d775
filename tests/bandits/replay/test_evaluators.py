import signal
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.bandits.reference import get_codes, make_frame
from toolkit.bandits.api import compare
from toolkit.bandits.logs import from_frame
from toolkit.bandits.policies import UCB1, EpsilonGreedy, Fixed, LinUCB, Random, Thompson
from toolkit.bandits.replay.evaluators import EVALUATORS
from toolkit.bandits.replay.horizons import find_common_horizon, list_round_horizons, round_down
from toolkit.common.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::toolkit.common.diagnostics.DiagnosticWarning")

SKEWED = from_frame(make_frame(A=(900, 1), B=(100, 0)), logging="context_free")
EVEN = from_frame(make_frame(A=(300, 0.6), B=(300, 0.3), C=(300, 0.1)), logging="context_free")
CONF = Path(__file__).parents[3] / "conf" / "evaluator"
EXACT = {"horizon": "all", "order": "file", "logging": "context_free"}


def make_personalized_frame(events=20_000):
    """Each of two kinds of user clicks one arm, and is mostly shown it. Any fixed arm earns 0.5."""
    rng = np.random.default_rng(0)
    user, suited = rng.integers(2, size=events), rng.random(events) < 0.9
    arm = np.where(suited, user, 1 - user)
    return pd.DataFrame({"arm": arm, "reward": suited, "propensity": np.where(suited, 0.9, 0.1)})


def estimate_policy(log, policy, **settings):
    return compare(log, [policy], **settings).summary.iloc[0]


@pytest.mark.parametrize(
    ("evaluator", "expected"),
    [("replay", 0.5), ("queue", 0.5), ("bootstrap", 0.5), ("model_based", 0.5), ("classic", 0.9)],
)
def test_skew_biases_only_classic(evaluator, expected):
    result = estimate_policy(SKEWED, Random(), evaluator=evaluator, replicates=100, batch_size=1)
    assert result["mean_reward"] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("evaluator", ["replay", "bootstrap", "model_based"])
def test_logged_propensities_undo_a_personalised_logger(evaluator):
    result = estimate_policy(make_personalized_frame(), Random(), evaluator=evaluator)
    assert result["mean_reward"] == pytest.approx(0.5, abs=0.02)
    assert result["lower"] < 0.5 < result["upper"]


def test_replay_is_classic_on_a_uniform_log():
    policies = [EpsilonGreedy(), Thompson()]
    both = [
        compare(EVEN, policies, evaluator=each, horizon="all") for each in ("replay", "classic")
    ]
    pd.testing.assert_frame_equal(both[0].history(), both[1].history())


def test_three_matches_of_six_events():
    frame = pd.DataFrame({"arm": list("ABABAB"), "reward": [1, 1, 0, 1, 1, 1]})
    result = estimate_policy(frame, Fixed(arms=["A"]), **EXACT)
    assert result[["mean_reward", "matches"]].tolist() == pytest.approx([2 / 3, 3])


@pytest.mark.parametrize("batch_size", [1, 10])
def test_the_last_short_batch_counts(batch_size):
    frame = pd.DataFrame({"arm": "A", "reward": [0] * 20 + [1] * 5})
    result = compare(frame, [Thompson()], batch_size=batch_size, **EXACT)
    assert result.summary.iloc[0][["mean_reward", "matches"]].tolist() == pytest.approx([0.2, 25])
    assert result.history()["scoring_round"].tolist() == [t // batch_size for t in range(25)]


def test_a_policy_that_never_matches_has_no_value():
    log = replace(SKEWED, propensity=np.where(SKEWED.arm == 0, 1.0, 1e-12))
    result = compare(log, {"only A": Fixed(arms=["A"]), "random": Random()}, horizon="all")
    assert result.summary.loc["only A", "matches"] == 0
    assert result.summary.loc["only A", ["mean_reward", "lower"]].isna().all()
    assert "no_matches" in get_codes(result)
    assert result.figures()


def test_a_horizon_too_long_is_reported_with_one_that_works():
    result = compare(SKEWED, [Random()], horizon=500)
    assert result.horizon == 500
    assert np.isnan(result.summary["mean_reward"].item())
    diagnostic = result.diagnostics[get_codes(result).index("horizon_not_reached")]
    shorter = int(diagnostic.remediation_hint.split("horizon=")[1].split("`")[0])
    assert estimate_policy(SKEWED, Random(), horizon=shorter)["matches"] == shorter


@pytest.mark.parametrize("evaluator", ["replay", "queue"])
def test_every_replicate_reaches_the_automatic_horizon(evaluator):
    result = compare(EVEN, [Random(), EpsilonGreedy(), UCB1()], evaluator=evaluator, replicates=200)
    assert (result.summary["matches"] == result.horizon).all()
    assert 200 < result.horizon <= 330


def test_the_automatic_horizon_allows_for_any_queue_of_a_slate_being_exhausted():
    frame = make_frame(**dict.fromkeys("ABCDEFGHIJKL", (400, 0.5)))
    settings = {"evaluator": "queue", "slate_size": 10, "replicates": 200}
    result = estimate_policy(frame, Fixed(), logging="context_free", **settings)
    assert 3000 < result["matches"] == round_down(int(result["matches"]))


def test_queue_goes_further_for_an_explorer_and_never_reuses_a_row():
    result = compare(EVEN, [Random()], evaluator="queue")
    assert result.horizon > 2 * compare(EVEN, [Random()]).horizon
    assert result.history()["row"].is_unique
    to_the_end = compare(SKEWED, [Random()], evaluator="queue", horizon="all").history()
    assert (to_the_end["arm"] == "B").sum() == 100


@pytest.mark.parametrize("evaluator", ["queue", "bootstrap", "model_based"])
def test_responses_per_round_are_binomial(evaluator):
    history = compare(EVEN, [Random()], evaluator=evaluator, batch_size=6, horizon=750).history()
    responses = np.bincount(history["scoring_round"])
    assert responses.mean() == pytest.approx(6 / 3, abs=0.2)
    assert responses.var() == pytest.approx(6 * 2 / 9, abs=0.3)


def test_a_delay_slows_learning():
    quick, slow = (
        estimate_policy(EVEN, Thompson(), delay=delay)["mean_reward"] for delay in (0, 10_000)
    )
    assert slow == pytest.approx(1 / 3, abs=0.03)
    assert quick > 0.5


@pytest.mark.parametrize("evaluator", EVALUATORS)
def test_each_evaluator_has_a_config_and_ignores_the_thread_count(evaluator):
    config = yaml.safe_load((CONF / f"{evaluator}.yaml").read_text())
    assert config == {"kind": evaluator, "default_horizon": EVALUATORS[evaluator].default_horizon}
    one, four = (
        compare(EVEN, [Thompson(), UCB1()], evaluator=evaluator, threads=n) for n in (1, 4)
    )
    pd.testing.assert_frame_equal(one.summary, four.summary, check_exact=True)


def test_a_learner_does_not_profit_from_the_rows_that_bootstrap_repeats():
    """All arms have rate 0.2. The best sample mean of 20 arms is about 0.27."""
    rng, estimates = np.random.default_rng(0), []
    for _ in range(12):
        frame = pd.DataFrame({"arm": np.arange(2000) % 20, "reward": rng.random(2000) < 0.2})
        settings = {"evaluator": "bootstrap", "horizon": 10_000, "replicates": 5}
        result = compare(frame, [Thompson()], logging="context_free", **settings)
        estimates.append(result.summary["mean_reward"].item())
    assert np.mean(estimates) == pytest.approx(0.2, abs=0.02)
    assert "horizon_exceeds_log" in get_codes(result)


def test_bootstrap_rejects_weights_that_leave_few_effective_events():
    frame = make_personalized_frame(2000)
    frame.loc[0, "propensity"] = 1e-4
    with pytest.raises(UserError, match=r"effective .*model_based"):
        compare(frame, [Random()], evaluator="bootstrap")


def test_an_interrupt_cancels_the_replicates_on_other_threads():
    """Without cancellation, these replicates would draw 80 billion events."""
    compare(EVEN, [Thompson()], evaluator="bootstrap", replicates=2)
    thread_count, log = (
        threading.active_count(),
        from_frame(make_frame(**{f"a{n}": (2, 0.5) for n in range(2000)}), logging="context_free"),
    )
    timer = threading.Timer(
        0.3, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()
        compare(log, [Thompson()], evaluator="bootstrap", horizon=10**7, replicates=4, threads=2)
    timer.join()
    assert threading.active_count() <= thread_count


def test_results_depend_on_the_seed_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    one = compare(EVEN, [Thompson(), UCB1()])
    assert (
        estimate_policy(EVEN, Thompson())["mean_reward"]
        == one.summary.loc["thompson", "mean_reward"]
    )
    assert (
        estimate_policy(EVEN, Thompson(), seed=1)["mean_reward"]
        != estimate_policy(EVEN, Thompson())["mean_reward"]
    )
    assert len({run.rows.tobytes() for run in one.comparison.trajectories["ucb1"]}) == 20
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize(
    ("log", "policies", "settings", "message"),
    [
        (make_frame(A=(9, 1), B=(9, 0)), [Random()], {}, "logging=context_free"),
        (make_personalized_frame(), [Random()], {"evaluator": "queue"}, "requires a logger"),
        (replace(EVEN, order="time"), [Random()], {"evaluator": "queue"}, "cannot keep the order"),
        (replace(EVEN, order="file"), [Random()], {"evaluator": "bootstrap"}, "cannot keep the"),
        (EVEN, [LinUCB()], {"evaluator": "queue"}, "cannot give lin_ucb .*model_based"),
        (EVEN, [LinUCB()], {}, "needs features of each event"),
        (EVEN, [Random(), UCB1()], {"slate_size": 3}, "slate_size=3` leaves policies no choice"),
        (EVEN, [Random()], {"slate_size": 4}, "slate_size=4"),
        (EVEN, [Random()], {"batch_size": 0}, "batch_size=0"),
        (EVEN, [Random()], {"evaluator": "qeue"}, "Did you mean queue"),
        (EVEN, [Random()], {"evaluator": "bootstrap", "horizon": "all"}, "never ends"),
        (EVEN, [Random()], {"evaluator": "bootstrap", "horizon": 10**12}, "exceed the limit"),
        (EVEN, [Fixed(arms=["Z"])], {}, "Z never occurs"),
        (EVEN, [Random(), Random()], {}, "Give a dict"),
        (EVEN, [Random], {}, "not a policy"),
        (EVEN, [], {}, "Choose 1 to"),
        (EVEN, Random(), {}, "must be a list"),
        (EVEN, [Random()], {"threads": 0}, "threads=0"),
        (EVEN, [Random()], {"arm": "item"}, "applies only to a table"),
        (EVEN, [LinUCB()], {"evaluator": "bootstrap"}, "cannot give lin_ucb .*model_based"),
        (
            make_frame(A=(9, 1), B=(1, 0)),
            [Random()],
            {"evaluator": "bootstrap", "logging": "context_free"},
            "only one",
        ),
    ],
)
def test_invalid_inputs_are_rejected(log, policies, settings, message):
    with pytest.raises(UserError, match=message):
        compare(log, policies, **settings)


def test_classic_needs_no_propensities():
    assert (
        estimate_policy(make_frame(A=(90, 1), B=(90, 1)), Random(), evaluator="classic")[
            "mean_reward"
        ]
        == 1
    )


@given(st.integers(1, 10**8))
def test_a_rounded_horizon_is_among_those_of_any_longer_run(horizon):
    assert 0.99 * horizon < round_down(horizon) <= horizon
    assert round_down(horizon) in list_round_horizons(horizon + 12_345)


def test_one_replicate_in_a_hundred_may_end_early():
    assert find_common_horizon(np.array([5] + [9] * 99)) == 9
    assert find_common_horizon(np.array([5] + [9] * 98)) == 5
