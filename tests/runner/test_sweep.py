import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

pytestmark = pytest.mark.usefixtures("skip_rendering")

EPSILON = "policy.epsilon_greedy.epsilon"


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.glob("*/metrics.json")}


def test_failed_job_does_not_stop_the_others(run_toolkit, replay_overrides):
    sweep = run_toolkit(*replay_overrides, f"{EPSILON}=0.1,7,0.9", "-m", check=False)
    table = sweep.read_table("results")
    assert sweep.code == 1
    assert table["status"].tolist() == ["finished", "failed", "finished"]
    assert table[EPSILON].tolist() == [0.1, 7, 0.9]
    assert "epsilon=7 is not valid" in table["cause"][1]
    assert "epsilon=7 is not valid" in (sweep.dir / table["job"][1] / "run.log").read_text()
    assert "epsilon=7 is not valid" in sweep.page
    assert f'href="{table["job"][0]}/report.html"' in sweep.page
    assert {"jobs_excluded", "best_settled"} <= set(sweep.diagnostic_codes)
    differences = sweep.read_table("differences")
    assert differences[["better", "paired"]].to_numpy().tolist() == [["epsilon=0.1", True]]


def test_swept_horizon_is_plotted_and_the_common_one_tabulated(run_toolkit, replay_overrides):
    sweep = run_toolkit("-m", *replay_overrides, "horizon=100,400")
    table = sweep.read_table("results")
    assert sweep.read_table("plots/comparison")["value"].equals(table["mean_reward"])
    assert table["horizon_compared"].tolist() == [100, 100]
    assert table["mean_reward_compared"][0] == pytest.approx(table["mean_reward"][0])
    assert table["mean_reward_compared"][1] < table["mean_reward"][1]


def test_jobs_with_too_few_matches_warn_and_are_not_plotted(run_toolkit, replay_overrides):
    sweep = run_toolkit("-m", *replay_overrides, f"{EPSILON}=0.1,0.5", "horizon=4", check=False)
    table = sweep.read_table("results")
    assert sweep.code == 1
    assert not table["usable"].any()
    assert not list(sweep.dir.glob("plots/*"))
    job_codes = table["warnings"][0].split()
    assert sweep.diagnostic_codes == ["no_usable_value", *job_codes]
    assert sweep.stdout.count("Warning: ") == sweep.page.count('class="warning"') > 0


def test_jobs_that_lack_the_swept_setting_run_once(run_toolkit, replay_overrides):
    arguments = ["policy=softmax,ucb1", "policy.softmax.temperature=0.05,0.5", "replicates=2"]
    batches = "hydra.sweeper.max_batch_size=2"
    table = run_toolkit("-m", *replay_overrides[:2], *arguments, batches).read_table("results")
    assert table["policy"].tolist() == ["softmax", "softmax", "ucb1"]
    assert table["policy.softmax.temperature"].fillna(0).tolist() == [0.05, 0.5, 0]


def test_off_policy_sweep_pairs_targets_and_ranks_no_estimator(run_toolkit, log_file):
    log = pd.read_csv(log_file)
    log["old"] = 0.25
    log["new"] = log["arm"].map({"Ca$h $ale": 0.26, "plain": 0.24}).fillna(0.25)
    log.to_csv(log_file, index=False)
    overrides = ["task=off_policy", "data=log", f"data.path={log_file}", "target=column"]
    sweep = run_toolkit("-m", *overrides, "target.name=old,new")

    new, old = sweep.read_table("plots/comparison").sort_values("value")[::-1].to_dict("records")
    assert new["lower"] < old["value"]  # unpaired, the difference would be within noise
    [difference] = sweep.read_table("differences").to_dict("records")
    assert "new" in difference["better"]
    assert difference["settled"]
    terms = (log["new"] / 0.25 - 1) * (log["reward"] - log["reward"].mean())
    margin = (difference["upper"] - difference["lower"]) / 2
    assert margin == pytest.approx(1.96 * stats.sem(terms), rel=0.3)


def test_resume_runs_only_new_or_changed_jobs(
    run_toolkit, off_policy_overrides, log_file, tmp_path
):
    directory = tmp_path / "sweep"

    def run_sweep(seeds):
        return run_toolkit("-m", *off_policy_overrides, f"seed={seeds}", f"output_dir={directory}")

    run_sweep("1")
    first_times = get_modification_times(directory)
    [record] = directory.glob("*/run.json")
    record.write_text(record.read_text().replace(f'"numpy": "{np.__version__}"', '"numpy": "0.1"'))
    wider = run_sweep("0,1")
    wider_times, before = get_modification_times(directory), wider.read_table("results")
    assert "mixed_versions" in wider.diagnostic_codes
    assert len(wider_times) == 2
    assert first_times.items() < wider_times.items()

    log_file.write_text(log_file.read_text().replace("plain,0", "plain,1"))
    edited = run_sweep("0,1")
    assert len(get_modification_times(directory)) == 4
    assert wider_times.items() < get_modification_times(directory).items()
    assert (edited.read_table("results")["value"] > before["value"]).all()
    assert edited.read_table("results.1")["value"].equals(before["value"])


@pytest.mark.parametrize("path", ["parts", "parts/*.csv"])
def test_added_part_is_noticed_by_resume_and_rerun(run_toolkit, log_file, tmp_path, path):
    (tmp_path / "parts").mkdir()
    shutil.copy(log_file, tmp_path / "parts" / "0.csv")
    arguments = ["-m", "task=off_policy", "data=log", f"data.path={tmp_path / path}"]
    arguments += ["regression=false", f"output_dir={tmp_path / 'sweep'}"]
    [job] = set(run_toolkit(*arguments).read_table("results")["job"])
    assert set(run_toolkit(*arguments).read_table("results")["job"]) == {job}

    shutil.copy(log_file, tmp_path / "parts" / "1.csv")
    assert job not in set(run_toolkit(*arguments).read_table("results")["job"])
    rerun = run_toolkit("rerun", tmp_path / "sweep" / job)
    assert (rerun.diagnostic_codes[0], rerun.metrics["data"]["events"]) == ("input_changed", 8000)


def test_separate_runs_are_compared_by_what_differs(run_toolkit, replay_overrides):
    runs = [run_toolkit(*replay_overrides, f"{EPSILON}={epsilon}") for epsilon in (0.1, 0.5)]
    table = run_toolkit("report", *(run.dir for run in runs)).read_table("results")
    assert table[EPSILON].tolist() == [0.1, 0.5]
    values = [run.metrics["policies"]["epsilon_greedy"]["mean_reward"] for run in runs]
    assert table["mean_reward"].tolist() == pytest.approx(values)


def test_runs_on_an_edited_file_are_not_pooled(run_toolkit, off_policy_overrides, log_file):
    first = run_toolkit(*off_policy_overrides)
    log_file.write_text(log_file.read_text().replace("plain,0", "plain,1"))
    report = run_toolkit("report", first.dir, run_toolkit(*off_policy_overrides).dir)
    assert report.read_table("plots/comparison")[f"{log_file} (version)"].nunique() == 2
