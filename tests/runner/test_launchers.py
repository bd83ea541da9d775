import os
import subprocess
import sys
import time

import pandas as pd
import pytest
from submitit import SlurmJob

pytestmark = pytest.mark.usefixtures("skip_rendering")

COMMAND = [sys.executable, "-c", "from toolkit.cli import main; main()"]
JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]

CRASHING_POLICY = """
import os
from toolkit.bandits.policies import Random

class Crashing(Random):
    crashes: bool

    def model_post_init(self, _):
        if self.crashes:
            os._exit(9)
"""

# Stand-ins for Slurm's commands. Array tasks run in the background, one after another, and the
# task numbered KILLED_TASK is reported as killed instead.
SLURM_SCRIPTS = {
    "sbatch": r"""
        cp "$1" "$STATE/script"
        job_id=$$
        last=$(sed -n 's/^#SBATCH --array=0-\([0-9]*\).*/\1/p' "$1")
        (
            export SLURM_JOB_ID=$job_id SLURM_CPUS_ON_NODE=1
            for task in $(seq 0 "${last:-0}"); do
                [ -n "$last" ] && export SLURM_ARRAY_JOB_ID=$job_id SLURM_ARRAY_TASK_ID=$task
                state=OUT_OF_MEMORY
                [ "$task" != "$KILLED_TASK" ] && bash "$STATE/script" && state=COMPLETED
                echo "$job_id${last:+_$task}|$state|node" >> "$STATE/accounting"
            done
        ) >> "$STATE/output" 2>&1 &
        echo "Submitted batch job $job_id"
    """,
    "srun": 'shift 5; exec "$@"',  # after --unbuffered --output PATH --error PATH
    "sacct": 'echo "JobID|State|NodeList"; cat "$STATE/accounting"',
}


def read_results(directory):
    table = pd.read_csv(directory / "results.csv")
    return table.drop(columns=table.filter(like="seconds_").columns)


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.01)


@pytest.fixture
def slurm_state(tmp_path, monkeypatch):
    directory = tmp_path / "slurm"
    directory.mkdir()
    (directory / "accounting").touch()
    for name, script in SLURM_SCRIPTS.items():
        (directory / name).write_text(f"#!/bin/bash\n{script}\n")
        (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)
    monkeypatch.setenv("STATE", str(directory))
    monkeypatch.setattr(SlurmJob, "_results_timeout_s", 0)
    return directory


def test_sequence_joblib_and_a_resumed_kill_agree(run_toolkit, replay_overrides, tmp_path):
    arguments = ["-m", *replay_overrides, "policy.epsilon_greedy.epsilon=0.1,0.3,0.5"]
    expected = read_results(run_toolkit(*arguments).dir)

    subprocess.run([*COMMAND, *arguments, *JOBLIB, "output_dir=parallel"], cwd=tmp_path, check=True)
    pd.testing.assert_frame_equal(read_results(tmp_path / "parallel"), expected, check_exact=True)

    killed = tmp_path / "killed"
    with subprocess.Popen([*COMMAND, *arguments, f"output_dir={killed}"]) as process:
        wait_until(lambda: len(list(killed.glob("*/run.log"))) >= 2, process)
        process.kill()
    assert run_toolkit("report", killed, f"output_dir={killed}", check=False).code == 1
    assert read_results(killed)["status"].tolist() == ["finished", "unfinished", "not started"]
    run_toolkit(*arguments, f"output_dir={killed}")
    pd.testing.assert_frame_equal(read_results(killed), expected, check_exact=True)


def test_job_that_kills_its_worker_does_not_stop_the_others(replay_overrides, tmp_path):
    (tmp_path / "policy").mkdir()
    (tmp_path / "crashing.py").write_text(CRASHING_POLICY)
    option = "crashing:\n  kind: file\n  path: ${here:crashing.py}"
    (tmp_path / "policy" / "crashing.yaml").write_text(option)
    arguments = [*replay_overrides[:2], "policy=crashing", "+policy.crashing.crashes=true,false"]
    arguments += [*JOBLIB, "--config-dir", ".", "output_dir=sweep", "plot.dpi=30"]
    assert subprocess.run([*COMMAND, "-m", *arguments], cwd=tmp_path).returncode == 1
    table = read_results(tmp_path / "sweep")
    assert table["status"].tolist() == ["failed", "finished"]
    assert "process died" in table["cause"][0]


@pytest.mark.skipif(os.name != "posix", reason="the stand-ins are shell scripts")
def test_slurm_sweep_survives_a_killed_job_and_resumes(
    run_toolkit, off_policy_overrides, slurm_state, monkeypatch
):
    arguments = ["-m", *off_policy_overrides, "data.min_events=1,2", "plot.dpi=30"]
    expected = read_results(run_toolkit(*arguments).dir)
    arguments += ["hydra/launcher=submitit_slurm", "hydra.launcher.partition=main"]

    monkeypatch.setenv("KILLED_TASK", "0")
    sweep = run_toolkit(*arguments, check=False)
    assert "#SBATCH --partition=main" in (slurm_state / "script").read_text()
    assert read_results(sweep.dir)["status"].unique().tolist() == ["not started", "finished"]
    assert sweep.code == 1
    assert "launcher_failed" in sweep.diagnostic_codes

    monkeypatch.delenv("KILLED_TASK")
    run_toolkit(*arguments, f"output_dir={sweep.dir}")
    assert "--array" not in (slurm_state / "script").read_text()  # one job was left
    pd.testing.assert_frame_equal(read_results(sweep.dir), expected, check_exact=True)
