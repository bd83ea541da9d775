import numpy as np
import pytest

from tests.bandits.off_policy.environments import CONTEXT, draw_personalized, get_codes
from toolkit.bandits import learn_policy


@pytest.mark.parametrize("learner", ["flexible", "tree"])
def test_the_command_agrees_with_python(run_toolkit, tmp_path, learner):
    frame = draw_personalized(np.random.default_rng(0), 4_000, 0.3).frame
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame[CONTEXT].head(7).to_csv(tmp_path / "new.csv", index=False)
    data = "data=log", f"data.path={tmp_path / 'log.csv'}", "data.context=[x0,x1,x2]"
    run = run_toolkit(
        "task=learn_policy", *data, f"learner={learner}", f"apply_to={tmp_path / 'new.csv'}"
    )
    result = learn_policy(frame, context=CONTEXT, learner=learner)
    assert run.metrics["policy_value"] == pytest.approx(result.policy_value._asdict())
    assert run.metrics["gain_over_logger"] == pytest.approx(result.gain_over_logger._asdict())
    assert run.diagnostic_codes == get_codes(result)
    actions = run.read_table("actions")
    assert actions["row"].tolist() == list(range(1, 8))
    assert actions["arm"].astype(str).tolist() == result.actions["arm"].head(7).tolist()


def test_the_default_log_gives_the_true_value(run_toolkit):
    run = run_toolkit("task=learn_policy", "data.events=10000", "reward_model=linear")
    value = run.metrics["policy_value"]
    assert value["lower"] < run.metrics["true_value"] < value["upper"]
    assert len(run.read_table("actions")) == 10_000


def test_a_sweep_compares_the_learned_policies(run_toolkit):
    settings = "task=learn_policy", "data.events=10000", "reward_model=linear", "max_depth=1"
    differences = run_toolkit("-m", *settings, "learner=flexible,tree").read_table("differences")
    assert len(differences) == 1
    assert "flexible" in differences["better"][0]
