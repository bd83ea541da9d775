"""Run directories that release 0.1.0 wrote, on simulated data, still open with the same values.

They were written under `/fixtures`, which each test session replaces with its own directory.
`expected/` holds that release's predictions and what-ifs from the two fits.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from toolkit import bayes

FITS = ["table_fit", "transactions_fit"]
PREDICTION_TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released") / "format_1"
    shutil.copytree(Path(__file__).with_name("format_1"), directory)
    for path in [*directory.rglob("*.yaml"), *directory.rglob("*.json")]:
        path.write_text(path.read_text().replace("/fixtures", directory.as_posix()))
    return directory


def assert_same_values(actual, path, keys, **tolerance):
    """Every row and column that the release wrote is there, with the same value."""
    expected = pd.read_csv(path).set_index(keys)
    actual = actual.set_index(keys).loc[expected.index, expected.columns]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, **tolerance)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_predicts_the_same_values(name, released, run_toolkit):
    rows = [f"data.path={released / 'new_rows.csv'}"] if name == "table_fit" else []
    what_if = ["what_if.feature=price", "what_if.multiply=1.1"]
    run = run_toolkit("task=predict", f"fit={released / name}", *rows, *what_if, "plot.dpi=30")
    for table, keys in [("predictions", ["row", "outcome"]), ("what_if", ["outcome"])]:
        actual, path = run.read_table(table), released / "expected" / f"{name}_{table}.csv"
        assert_same_values(actual, path, keys, atol=PREDICTION_TOLERANCE)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_loads_with_the_same_summary(name, released):
    summary = bayes.load_fit(released / name).summary
    assert_same_values(summary, released / name / "summary.csv", ["site", "outcome", "feature"])


@pytest.mark.parametrize("name", FITS)
def test_a_fit_reruns_to_the_same_posterior(name, released, run_toolkit):
    rerun = run_toolkit("rerun", released / name).read_table("summary")
    original = pd.read_csv(released / name / "summary.csv")
    both = original.merge(rerun, "left", ["site", "outcome", "feature"], suffixes=("", "_rerun"))
    error = both["sd"] * np.sqrt(1 / both["ess_bulk"] + 1 / both["ess_bulk_rerun"])
    assert len(rerun) == len(original)
    assert ((both["mean"] - both["mean_rerun"]).abs() < 4 * error).all()


def test_a_replay_job_reruns_to_the_same_value(released, run_toolkit):
    job = min((released / "replay_sweep").glob("epsilon-*"))
    rerun = run_toolkit("rerun", job).read_table("summary")
    original = pd.read_csv(job / "summary.csv")
    assert rerun["mean_reward"].tolist() == pytest.approx(original["mean_reward"].tolist())


def test_an_off_policy_run_reruns_to_the_same_values(released, run_toolkit):
    rerun = run_toolkit("rerun", released / "off_policy").metrics["estimators"]
    original = json.loads((released / "off_policy" / "metrics.json").read_text())["estimators"]
    for name in ("ips", "snips"):
        assert rerun[name]["value"] == pytest.approx(original[name]["value"])


def test_a_sweep_reports_the_same_results(released, run_toolkit):
    sweep = released / "replay_sweep"
    original = shutil.copy(sweep / "results.csv", released / "original_results.csv")
    report = run_toolkit("report", sweep, f"output_dir={sweep}")
    assert_same_values(report.read_table("results"), original, ["job"])


def test_fits_report_their_recorded_losses(released, run_toolkit):
    results = run_toolkit("report", *(released / name for name in FITS)).read_table("results")
    metrics = [json.loads((released / name / "metrics.json").read_text()) for name in FITS]
    expected = [each["held_out"]["log_loss"] for each in metrics]
    assert results["log_loss"].tolist() == pytest.approx(expected)
