from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

from tests.bandits.reference import get_codes
from toolkit.bandits.api import compare
from toolkit.bandits.audit.world import AuditWorld
from toolkit.bandits.policies import Fixed, LinUCB, PythonPolicy, Random, Thompson
from toolkit.bandits.replay.config import ReplayConfig
from toolkit.bandits.replay.online import run_online

pytestmark = pytest.mark.filterwarnings("ignore::toolkit.common.diagnostics.DiagnosticWarning")

PERSONALIZED = AuditWorld(
    "personalized", feature_count=5, logger_sharpness=2.5, min_propensity=1e-4
)
SETTINGS = {"evaluator": "model_based", "horizon": 1000, "replicates": 10, "threads": 1}


def draw_log(world=PERSONALIZED, **changes):
    return replace(world, **changes).draw_log(np.random.default_rng(0))


def get_failures(result):
    return {
        diagnostic.code for diagnostic in result.diagnostics if diagnostic.severity == "failure"
    }


def test_it_tunes_lin_ucb_on_a_log_that_starves_replay():
    log, policies = draw_log(), {str(alpha): LinUCB(alpha=alpha) for alpha in (0.5, 3, 30)}
    online = run_online(PERSONALIZED, policies, ReplayConfig(horizon=1000, replicates=40))
    result = compare(log, policies, **SETTINGS)
    assert result.summary.index.tolist() == list(policies)
    assert result.summary["mean_reward"].tolist() == pytest.approx(
        online["mean_reward"].tolist(), abs=0.03
    )
    assert online["mean_reward"].between(result.summary["lower"], result.summary["upper"]).all()
    assert not get_failures(result)
    assert "reward_model_fit" in get_codes(result)
    assert "too_few_matches" in get_codes(compare(log, policies))


def test_a_fixed_arm_gets_the_doubly_robust_estimate():
    rng = np.random.default_rng(0)
    is_a = rng.random(1000) < 0.2
    frame = pd.DataFrame({"arm": np.where(is_a, "A", "B"), "reward": rng.normal(3 * is_a)})
    frame["propensity"] = np.where(is_a, 0.2, 0.8)
    model = DummyRegressor(strategy="constant", constant=1.0)
    result = compare(frame, [Fixed(arms=["A"])], reward_model=model, **SETTINGS)
    expected = 1 + np.mean(is_a * (frame["reward"] - 1) / 0.2)
    assert result.summary["mean_reward"].item() == pytest.approx(expected)
    assert result.by_horizon()["mean_reward"].iloc[-1] == pytest.approx(expected)


@pytest.mark.parametrize("mean_amount", [0, 80])
def test_a_users_policy_receives_rewards_like_the_logs(mean_amount):
    rewards = []

    class FirstArm(PythonPolicy):
        def pick(self, context):
            return 0

        def learn(self, arm, reward, context):
            rewards.append(reward)

    log = draw_log(AuditWorld("uniform", event_count=5000), mean_amount=mean_amount)
    compare(log, [FirstArm()], **SETTINGS)
    assert np.isin(rewards, log.reward).all()
    assert np.mean(rewards) == pytest.approx(log.reward[log.arm == 0].mean(), rel=0.06)


@pytest.mark.parametrize(
    ("changes", "settings", "code"),
    [
        ({"hidden_count": 3}, {}, "reward_model_biased"),
        ({"logger_sharpness": 40, "min_propensity": 1e-6}, {}, "reward_model_extrapolates"),
        ({"event_count": 900}, {}, "horizon_exceeds_log"),
        ({"logger_sharpness": 0}, {"reward_model": DummyRegressor()}, "reward_model_underfits"),
        ({"logger_sharpness": 0, "phase_count": 6}, {}, "reward_model_underfits"),
    ],
)
def test_a_model_that_cannot_be_trusted_fails_the_run(changes, settings, code):
    settings = {"reward_model": "linear"} | SETTINGS | settings
    result = compare(draw_log(**changes), [Random(), Thompson()], **settings)
    assert code in get_failures(result)
