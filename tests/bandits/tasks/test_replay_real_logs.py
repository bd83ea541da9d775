"""Logs with users, drift, changing candidates and any reward scale, under default settings.

Each case runs through the command and through Python, which must agree.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.bandits.reference import get_codes, make_frame
from toolkit.bandits.api import compare
from toolkit.bandits.policies import BUILT_IN, Fixed, Random
from toolkit.common.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::toolkit.common.diagnostics.DiagnosticWarning")

DEFAULT_KINDS = ["random", "epsilon_greedy", "ucb1", "bayes_ucb", "thompson"]


@pytest.fixture
def compare_both_ways(run_toolkit, tmp_path, monkeypatch):
    """Return the Python result. `fixed_arms` adds a fixed policy for each of those arms."""
    monkeypatch.setattr("toolkit.bandits.replay.result.ReplayResult.draw_plots", lambda *_: [])

    def run_both(frame, kinds, fixed_arms=(), context=(), **settings):
        path = tmp_path / "log.parquet"
        frame.to_parquet(path)
        overrides = [f"policy=[{','.join(kinds)}]", f"data.context=[{','.join(context)}]"]
        overrides += [f"{name}={value}" for name, value in settings.items()]
        policies = {kind: BUILT_IN[kind]() for kind in kinds}
        for arm in fixed_arms:
            overrides += [f"+policy.only_{arm}.kind=fixed", f"+policy.only_{arm}.arms=[{arm}]"]
            policies[f"only_{arm}"] = Fixed(arms=[arm])
        run = run_toolkit("data=log", f"data.path={path}", *overrides)
        result = compare(frame, policies, context=context, **settings)
        pd.testing.assert_frame_equal(
            run.read_table("summary").set_index("policy"), result.summary, check_dtype=False
        )
        assert run.metrics["differences"] == result.differences.to_dict("records")
        assert run.diagnostic_codes == get_codes(result)
        return result

    return run_both


def draw_frame(rates, rng, is_candidate=True):
    """A uniform logger's events, from (N, K) click rates and the mask of the arms on offer."""
    is_candidate = np.broadcast_to(is_candidate, rates.shape)
    arm = np.argmax(rng.random(rates.shape) * is_candidate, axis=1)
    columns = {
        "arm": np.array(list("ABCDEFGHIJKLMNOP"))[arm],
        "reward": 1.0 * (rng.random(len(arm)) < rates[np.arange(len(arm)), arm]),
        "propensity": 1 / is_candidate.sum(axis=1),
        "timestamp": pd.date_range("2026-01-01", periods=len(arm), freq="min"),
    }
    return pd.DataFrame(columns)


def draw_user_frame(rng):
    """50 users with 100 events each. By symmetry, every arm's rate over all users is 0.5."""
    user = rng.permutation(np.arange(5000) // 100)
    return draw_frame(expit(rng.normal(0, 1.2, (50, 2)))[user], rng).assign(user_id=user)


def draw_late_arm_frame(rng):
    """Equal arms under a rising base rate. D is launched halfway."""
    time = np.linspace(0, 1, 8000)[:, None]
    return draw_frame(np.tile(0.1 + 0.4 * time, 4), rng, time >= [0, 0, 0, 0.5])


def test_intervals_cluster_by_user(compare_both_ways):
    rng = np.random.default_rng(0)
    result = compare_both_ways(draw_user_frame(rng), ["random"], fixed_arms="AB")
    assert "clustered_by_user" in get_codes(result)
    covered = {"auto": [], None: []}
    for _ in range(60):
        frame = draw_user_frame(rng).drop(columns="timestamp")
        for user, hits in covered.items():
            row = compare(frame, [Fixed()], user=user, replicates=3, threads=1).summary.iloc[0]
            hits.append(row["lower"] < 0.5 < row["upper"])
    assert np.mean(covered["auto"]) > 0.88
    assert np.mean(covered[None]) < 0.65


def test_a_drifting_log_is_replayed_in_time_order(compare_both_ways):
    """Each arm is best for a quarter of the log, so only a policy that forgets can profit."""
    rng = np.random.default_rng(0)
    frame = draw_frame(0.1 + 0.6 * np.eye(4).repeat(10_000, axis=0), rng).sample(
        frac=1, random_state=0
    )
    result = compare_both_ways(frame, ["random", "bayes_ucb", "discounted_thompson"], replicates=5)
    assert "order_time" in get_codes(result)
    assert result.summary.index[0] == "discounted_thompson"
    assert result.summary.loc["discounted_thompson", "lower"] > 0.5


def test_an_arm_launched_late_does_not_win(compare_both_ways):
    frame = draw_late_arm_frame(np.random.default_rng(0))
    fixed = compare_both_ways(frame, ["random"], fixed_arms="AD")
    assert not fixed.differences["settled"].any()
    assert fixed.summary["mean_reward"].tolist() == pytest.approx([0.4] * 3, abs=0.04)
    assert "restricted_to_common_events" in get_codes(fixed)
    learners = compare_both_ways(frame, DEFAULT_KINDS)
    assert not learners.differences["settled"].any()
    assert learners.summary["mean_reward"].tolist() == pytest.approx([0.28] * 5, abs=0.02)
    assert "warning" not in [diagnostic.severity for diagnostic in learners.diagnostics]


def test_a_sweep_does_not_compare_fixed_arms_over_different_events(run_toolkit, tmp_path):
    draw_late_arm_frame(np.random.default_rng(0)).to_parquet(path := tmp_path / "log.parquet")
    overrides = ("policy=fixed", "policy.fixed.arms=[A],[B],[D]", "replicates=2", "plot.dpi=30")
    run = run_toolkit("-m", "data=log", f"data.path={path}", *overrides)
    assert not run.read_table("differences")["settled"].any()


def test_shares_follow_the_inferred_windows():
    frame = draw_late_arm_frame(np.random.default_rng(1)).drop(columns="propensity")
    result = compare(frame, [Random()], logging="context_free", horizon="all")
    assert result.summary["mean_reward"].item() == pytest.approx(0.3, abs=0.015)
    assert result.plays().set_index("id").loc["D", "share"] == pytest.approx(1 / 8, abs=0.015)


def test_every_event_has_the_same_weight_whatever_its_candidate_count():
    """Events with two candidates always pay, and those with eight never do."""
    is_small = np.arange(8000) % 2 == 0
    is_candidate = np.arange(8) < np.where(is_small, 2, 8)[:, None]
    frame = draw_frame(np.tile(1.0 * is_small[:, None], 8), np.random.default_rng(0), is_candidate)
    frame["offered"] = np.where(is_small, "A|B", "A|B|C|D|E|F|G|H")
    for evaluator in ("replay", "model_based"):
        result = compare(frame, [Random()], evaluator=evaluator, candidates="offered")
        assert result.summary["mean_reward"].item() == pytest.approx(0.5, abs=0.025)
    with pytest.raises(UserError, match="cannot follow the changing candidates"):
        compare(frame, [Random()], evaluator="queue", candidates="offered")


def test_fixed_arms_that_were_never_on_offer_together_are_rejected():
    frame = make_frame(A=(50, 0.5), B=(100, 0.5), C=(50, 0.5)).assign(propensity=0.5)
    frame["offered"] = ["A|B"] * 100 + ["B|C"] * 100
    with pytest.raises(UserError, match="A, C were not all shown"):
        compare(frame, {arm: Fixed(arms=[arm]) for arm in "AC"}, candidates="offered")
    result = compare(frame, [Fixed(arms=["C"])], horizon="all", candidates="offered")
    assert result.summary["matches"].item() == 50


def test_equal_policies_rarely_get_a_verdict(compare_both_ways):
    rng, rates, arms = np.random.default_rng(0), np.full((3000, 12), 0.3), "ABCDEFGHIJKL"
    assert len(compare_both_ways(draw_frame(rates, rng), ["random"], arms).differences) == 78
    policies, settings = (
        {arm: Fixed(arms=[arm]) for arm in arms},
        {"replicates": 2, "horizon": "all"},
    )
    results = [compare(draw_frame(rates, rng), policies, threads=1, **settings) for _ in range(40)]
    assert np.mean([result.differences["settled"].any() for result in results]) <= 0.125


def test_a_change_of_units_changes_only_the_units(compare_both_ways):
    rng = np.random.default_rng(0)
    frame = draw_frame(np.tile([0.5, 0.3, 0.2], (6000, 1)), rng)
    frame["reward"] *= rng.uniform(0, 500, len(frame))
    revenue = compare_both_ways(frame, DEFAULT_KINDS)
    rescaled = compare_both_ways(frame.eval("reward = reward / 500 - 3"), DEFAULT_KINDS)
    columns = ["mean_reward", "lower", "upper"]
    pd.testing.assert_frame_equal(revenue.summary[columns] / 500 - 3, rescaled.summary[columns])
    assert revenue.differences["settled"].equals(rescaled.differences["settled"])


def test_four_losses_in_a_hundred_are_not_a_significant_difference(compare_both_ways):
    frame = make_frame(A=(100, 0), B=(100, 0.04)).eval("reward = -reward").assign(propensity=0.5)
    result = compare_both_ways(frame, ["fixed"], fixed_arms="B", horizon="all")
    assert result.summary.loc["fixed", ["lower", "upper"]].tolist() == pytest.approx(
        [-0.038, 0], abs=1e-3
    )
    assert not result.differences["settled"].item()


def test_a_contextual_learner_does_not_profit_from_repeated_rows(compare_both_ways):
    rng, context = np.random.default_rng(0), [f"x{index}" for index in range(10)]
    frame = draw_frame(np.full((4000, 16), 0.2), rng)
    frame[context] = rng.normal(size=(4000, 10))
    settings = {"evaluator": "model_based", "horizon": 4000, "reward_model": "linear"}
    result = compare_both_ways(frame, ["lin_ucb", "thompson"], context=context, **settings)
    assert result.summary["mean_reward"].tolist() == pytest.approx([0.2, 0.2], abs=0.03)
    assert not result.differences["settled"].item()
