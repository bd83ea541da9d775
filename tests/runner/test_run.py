import errno
import hashlib
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from toolkit.runner import run_directory
from toolkit.runner.output.formats import write_csv, write_json

COMMAND = [sys.executable, "-c", "from toolkit.cli import main; main()"]


def get_values(run):
    return run.metrics | {"seconds": None, "diagnostics": None}


def test_run_directory_is_complete(run_toolkit, replay_overrides, log_file):
    run = run_toolkit(*replay_overrides, "horizon=40")
    assert (run.record["status"], run.record["format_version"]) == ("finished", 2)
    digest = hashlib.sha256(log_file.read_bytes()).hexdigest()
    assert run.record["inputs"] == {str(log_file): digest}
    assert run.record["packages"]["numpy"] == np.__version__
    assert list(run.metrics["seconds"]) == ["load", "compute", "report"]
    plots = list(run.dir.glob("plots/*.png"))
    assert all(plot.read_bytes().startswith(b"\x89PNG") for plot in plots)
    assert all(plot.with_suffix(".csv").exists() for plot in plots)
    assert run.page.count("data:image/png;base64") == len(plots) > 0
    assert run.stdout.endswith(f"{run.dir / 'report.html'}\n")
    assert "&lt;b&gt;x&lt;/b&gt;" in run.page
    assert "<b>x</b>" not in run.page
    positions = [run.page.index(tag) for tag in ("<table>", 'class="warning"', "<figure>")]
    assert positions == sorted(positions)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "@a", "-2+3", "-1", "Ca$h", None]
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=n": pd.Categorical(names), "x": -1.5}))
    table = pd.read_csv(tmp_path / "t.csv", keep_default_na=False)
    assert table["'=n"].tolist() == ["'=1+1", "'@a", "'-2+3", "-1", "Ca$h", ""]
    assert set(table["x"]) == {-1.5}


def test_undefined_value_is_null(tmp_path):
    write_json(tmp_path / "m.json", {"a": np.float32("nan"), "b": np.array([1.0, np.inf])})
    assert json.loads((tmp_path / "m.json").read_text()) == {"a": None, "b": [1, None]}


def test_runs_of_the_same_second_get_distinct_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({run_directory.create_output_directory("replay") for _ in range(5)}) == 5


@pytest.mark.usefixtures("skip_rendering")
def test_existing_files_are_never_overwritten(run_toolkit, off_policy_overrides, log_file):
    finished = run_toolkit(*off_policy_overrides)
    for directory in (finished.dir, log_file.parent):
        before = {path: path.read_bytes() for path in directory.glob("*.*")}
        for flags in ([], ["-m"]):
            run = run_toolkit(*off_policy_overrides, *flags, f"output_dir={directory}", check=False)
            assert "already contains" in run.stderr
        assert {path: path.read_bytes() for path in directory.glob("*.*")} == before


def test_locked_directory_is_rejected(run_toolkit, off_policy_overrides, tmp_path):
    with run_directory.lock_run_directory(tmp_path / "run", run_directory.RUN_RECORD):
        run = run_toolkit(*off_policy_overrides, f"output_dir={tmp_path / 'run'}", check=False)
    assert "Another run is writing" in run.stderr


@pytest.mark.usefixtures("skip_rendering")
def test_failed_run_logs_its_traceback_and_can_be_retried(run_toolkit, off_policy_overrides):
    failed = run_toolkit(*off_policy_overrides, "data.propensity=null", check=False)
    assert (failed.code, failed.record["status"]) == (1, "failed")
    assert failed.stderr == f"Error: {failed.record['cause']}\n"
    assert "data.logging=context_free" in failed.stderr
    assert "Traceback" in (failed.dir / "run.log").read_text()

    (failed.dir / "plots").mkdir()
    for name in (".partial-0-estimates.csv", "plots/.partial-1-other.png"):
        (failed.dir / name).touch()
    retried = run_toolkit(*off_policy_overrides, f"output_dir={failed.dir}")
    assert retried.record["status"] == "finished"
    assert not list(retried.dir.rglob(".partial-*"))


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [
        (OSError(errno.ENOSPC, "No space"), "failed", "disk is full"),
        (OSError(errno.EFBIG, "File too large"), "failed", "ulimit -f"),
        (KeyboardInterrupt(), "interrupted", "Ctrl-C"),
    ],
)
@pytest.mark.usefixtures("skip_rendering")
def test_run_stopped_while_writing_never_looks_finished(
    run_toolkit, off_policy_overrides, monkeypatch, error, status, cause
):
    def write_partially(path, _):
        path.write_text("half")
        raise error

    monkeypatch.setattr("pathlib.Path.write_bytes", write_partially)
    run = run_toolkit(*off_policy_overrides, check=False)
    assert run.code != 0
    assert run.record["status"] == status
    assert cause in run.record["cause"]
    assert not [*run.dir.rglob("*.png"), *run.dir.glob("metrics.json")]


@pytest.mark.usefixtures("skip_rendering")
def test_rerun_gives_the_same_values_or_reports_changes(run_toolkit, replay_overrides, log_file):
    first = run_toolkit(*replay_overrides, "seed=3")
    second = run_toolkit("rerun", first.dir)
    assert get_values(second) == get_values(first)
    assert second.diagnostic_codes == ["rerun_unchanged", *first.diagnostic_codes]

    log_file.write_text(log_file.read_text().replace("plain,0", "plain,1"))
    write_json(first.dir / "run.json", first.record | {"packages": {"numpy": "0.1"}})
    changed = run_toolkit("rerun", first.dir)
    assert get_values(changed) != get_values(first)
    assert changed.diagnostic_codes[:2] == ["input_changed", "packages_changed"]
    assert str(log_file) in changed.stdout


def test_newer_format_is_rejected(run_toolkit, tmp_path):
    write_json(tmp_path / "run.json", {"format_version": 3, "status": "finished"})
    assert "newer toolkit" in run_toolkit("rerun", tmp_path, check=False).stderr


def test_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*COMMAND, "--help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_compiled_code_that_would_run_for_hours():
    script = (
        "import hashlib, signal; from toolkit.runner import interrupt;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "interrupt.GRACE_PERIOD_SECONDS = 0.1; interrupt.install_interrupt_watchdog();"
        "print(flush=True); hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1, 640)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(timeout=60) == 130
        finally:
            process.kill()
