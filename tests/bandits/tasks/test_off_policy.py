import numpy as np
import pandas as pd
import pytest

from tests.bandits.logs.releases import write_release
from tests.bandits.off_policy.environments import (
    CONTEXT,
    draw_launch,
    draw_personalized,
    draw_users,
    get_codes,
)
from toolkit.bandits import evaluate_off_policy
from toolkit.bandits.logs.sources import SimulatedSource


@pytest.fixture
def run_task(run_toolkit, monkeypatch):
    monkeypatch.setattr("toolkit.runner.output.report.render_png", lambda *_: b"")
    return lambda *words, **options: run_toolkit("task=off_policy", "data=log", *words, **options)


@pytest.fixture
def log_override(tmp_path):
    """The override that reads a log where 007 always pays, 7 never does, and c is rare."""
    rows = [("007", 1, 0.7, 0.25)] * 700 + [("7", 0, 0.25, 0.25)] * 250 + [("c", 1, 0.05, 0)] * 50
    table = pd.DataFrame(rows, columns=["arm", "reward", "propensity", "half"])
    table.assign(hour=table.index % 24).to_csv(tmp_path / "log.csv", index=False)
    return f"data.path={tmp_path / 'log.csv'}"


@pytest.fixture
def production_log(tmp_path):
    """A personalised log with a good and a bad policy, in each form."""
    events = draw_personalized(np.random.default_rng(0), 4000, 0.3)
    frame = events.frame.join(pd.DataFrame(events.rates).add_prefix("pred_"))
    for name, action in {"good": events.rates.argmax(1), "bad": events.rates.argmin(1)}.items():
        matrix = 0.05 + 0.7 * np.eye(6)[action]
        frame = frame.join(pd.DataFrame(matrix).add_prefix(f"{name}_"))
        frame = frame.assign(**{name: action, f"p{name}": matrix[frame.index, frame["arm"]]})
    frame.to_csv(tmp_path / "production.csv", index=False)
    return tmp_path / "production.csv"


def get_values(run):
    return {name: each["value"] for name, each in run.metrics["estimators"].items()}


def assert_same_results(run, result):
    columns = ["value", "lower", "upper"]
    np.testing.assert_allclose(run.read_table("estimates")[columns], result.estimates, atol=1e-6)
    pd.testing.assert_frame_equal(
        run.read_table("differences"), result.differences, check_dtype=False, atol=1e-6
    )
    assert run.diagnostic_codes == get_codes(result)


@pytest.mark.parametrize(
    ("overrides", "keywords"),
    [
        (["target=action", "target.name=[good,bad]"], {"target_action": ["good", "bad"]}),
        (["target=column", "target.name=[pgood,pbad]"], {"target_column": ["pgood", "pbad"]}),
        (
            [
                "target=distribution",
                "target.name=['good_*','bad_*']",
                "reward_predictions='pred_*'",
            ],
            {"target": ["good_*", "bad_*"], "reward_predictions": "pred_*"},
        ),
    ],
    ids=["action", "column", "distribution"],
)
def test_several_targets_as_in_python(run_task, production_log, overrides, keywords):
    run = run_task(f"data.path={production_log}", "data.context=[x0,x1,x2]", *overrides)
    result = evaluate_off_policy(pd.read_csv(production_log), context=CONTEXT, **keywords)
    assert_same_results(run, result)
    assert run.diagnostic_codes[0] == "target_best"
    assert [name.removeprefix("p") for name in result.summary.index] == ["good", "logger", "bad"]
    assert result.differences["settled"].all()


@pytest.mark.parametrize(
    ("draw", "code"),
    [
        (lambda rng: draw_users(rng, [50] * 40), "clustered_by_user"),
        (lambda rng: draw_launch(rng, 3000), "availability_windows"),
    ],
)
def test_users_and_windows_as_in_python(run_task, tmp_path, draw, code):
    frame = draw(np.random.default_rng(0)).frame
    frame.to_csv(path := tmp_path / "log.csv", index=False)
    run = run_task(f"data.path={path}")
    assert_same_results(run, evaluate_off_policy(frame))
    assert code in run.diagnostic_codes


def test_a_sweep_ranks_targets_and_not_estimators(run_task, production_log):
    sweep = run_task("-m", f"data.path={production_log}", "target=action", "target.name=good,bad")
    differences = sweep.read_table("differences")
    assert len(differences) == 1
    assert "good" in differences["better"][0]


def test_one_row(run_task, tmp_path):
    (path := tmp_path / "one.csv").write_text("arm,reward,propensity,ours\na,1,0.5,0.975\n")
    run = run_task(f"data.path={path}", "target=column", "target.name=ours")
    ips = run.metrics["estimators"]["ips"]
    assert ips == {"value": pytest.approx(1.95), "lower": None, "upper": None}


def test_uniform_over_common_arms_with_context(run_task, log_override):
    run = run_task(log_override, "data.min_events=100", "data.context=[hour]")
    assert list(get_values(run).values()) == pytest.approx([0.5] * 5, 0.01)
    assert run.metrics["data"] == {"events": 1000, "arms": 3, "mean_reward": 0.75}
    assert run.metrics["preferred"] == "dr"
    assert run.read_table("plots/weights")["share_of_weight"].sum() == pytest.approx(1)
    assert list(run.read_table("arms")["share_of_weight"]) == pytest.approx([0.5, 0.5, 0])


def test_a_table_target(run_task, log_override, tmp_path):
    (path := tmp_path / "policy.csv").write_text("Arm;Probability\n7;0,9\n007;0,1\n")
    run = run_task(log_override, "target=table", f"target.path={path}", "regression=false")
    assert get_values(run) == pytest.approx({"ips": 0.1, "snips": 0.1})

    path.write_text("arm,probability\n7,0.5\n07,0.5\n")
    run = run_task(log_override, "target=table", f"target.path={path}", check=False)
    assert run.code != 0
    assert "Row 2, column 'arm', holds '07'" in run.stderr


def test_a_column_that_plays_unseen_arms_fails_the_run(run_task, log_override):
    run = run_task(log_override, "target=column", "target.name=half", check=False)
    assert run.code != 0
    assert "unsupported_target" in run.diagnostic_codes


def test_movielens_under_its_shares(run_task, tmp_path):
    data = "data=movielens", f"data.path={write_release(tmp_path / 'ml')}", "data.min_ratings=2"
    run = run_task(*data)
    assert get_values(run)["ips"] == pytest.approx((1 / 3 + 0 + 2 / 3) / 3)
    assert "few_clusters" in run.diagnostic_codes
    assert "no column 'x'" in run_task(*data, "target=column", "target.name=x", check=False).stderr


def test_the_open_bandit_figures(run_task, shared_data):
    run = run_task("data=open_bandit", f"data.path={shared_data}/open-bandit", "data.logger=bts")
    assert get_values(run)["ips"] == pytest.approx(0.0023596, abs=5e-8)
    assert get_values(run)["snips"] == pytest.approx(0.0023337, abs=5e-8)
    assert round(run.metrics["effective_sample_size"]) == 340
    estimates = run.read_table("estimates").dropna()
    assert ((estimates["lower"] < 0.0038) & (estimates["upper"] > 0.0038)).all()  # random's rate


@pytest.mark.parametrize(
    ("data", "preferred"), [("simulated", "snips"), ("simulated_contextual", "dr")]
)
def test_a_simulated_log_gives_the_true_value(run_task, data, preferred):
    metrics = run_task(f"data={data}", "data.events=20000").metrics
    assert metrics["preferred"] == preferred
    estimate = metrics["estimators"][preferred]
    assert estimate["lower"] < metrics["true_value"] < estimate["upper"] < estimate["lower"] + 0.02


def test_the_jobs_of_a_sweep_share_one_loaded_log(run_toolkit, monkeypatch):
    calls, load = [], SimulatedSource.load
    monkeypatch.setattr(SimulatedSource, "load", lambda *args: calls.append(args) or load(*args))
    run_toolkit("-m", "task=off_policy", "data.events=2000", "regression=true,false")
    assert len(calls) == 1
