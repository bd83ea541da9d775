"""Format-1 directories, as the release wrote them into tests/released."""

import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from toolkit.runner import migration, run_directory
from toolkit.runner.config.composer import Composer
from toolkit.runner.config.keys import flatten_config
from toolkit.runner.config.overrides import quote_override
from toolkit.runner.config.schema import resolve_config, serialize_settings, validate_config

pytestmark = pytest.mark.usefixtures("skip_rendering")

SCOPE_OVERRIDES = {
    "log": ["data=log", "data.path=a"],
    "open_bandit": ["data=open_bandit", "data.path=a"],
    "movielens": ["data=movielens"],
    "movielens_sample": ["data=movielens_sample"],
    "table": ["task=choice", "data=table", "data.path=a", "data.items=[a]"],
    "transactions": ["task=choice", "data=transactions", "data.path=a"],
}


@pytest.fixture
def released(tmp_path, monkeypatch):
    directory = tmp_path / "format_1"
    shutil.copytree(Path(__file__).parents[1] / "released" / "format_1", directory)
    for path in [*directory.rglob("*.yaml"), *directory.rglob("*.json")]:
        path.write_text(path.read_text().replace("/fixtures", directory.as_posix()))
    monkeypatch.chdir(directory)
    return directory


def compose_settings(lines):
    composer = Composer()
    overrides = composer.parse_overrides([quote_override(line, False) for line in lines])
    config = resolve_config(composer.compose_config(overrides).config)
    return serialize_settings(validate_config(config))


def read_arguments(record_path):
    return shlex.split(json.loads(record_path.read_text())["command"])[1:]


@pytest.mark.parametrize("change", migration.CHANGED_DEFAULTS, ids=lambda change: change.key)
def test_changed_default_matches_the_current_config(change):
    for scope in change.scopes or ["replay"]:
        config = compose_settings(SCOPE_OVERRIDES.get(scope, [f"task={scope}"]))
        assert flatten_config(config, include_mappings=True)[change.key] == change.default
        restored = serialize_settings(validate_config(migration.restore_format_1_defaults(config)))
        assert flatten_config(restored, include_mappings=True)[change.key] == change.format_1_value


@pytest.mark.parametrize("name", ["off_policy", "table_fit", "transactions_fit"])
def test_migrated_config_is_its_command_with_the_old_defaults(released, name):
    migrated = serialize_settings(validate_config(run_directory.read_config(released / name)))
    current = compose_settings(read_arguments(released / name / "run.json"))
    assert current != migrated
    assert migration.restore_format_1_defaults(current) == migrated


def test_sweep_resumes_without_redoing_finished_jobs(released, run_toolkit):
    sweep = released / "replay_sweep"
    arguments = read_arguments(sweep / "sweep.json")
    before = {path: path.read_bytes() for path in sweep.glob("*/*.json")}
    values = pd.read_csv(sweep / "results.csv")["mean_reward"].tolist()

    assert "0 jobs to run, 2 done" in run_toolkit(*arguments).stderr
    wider = run_toolkit(*arguments, "policy.epsilon_greedy.epsilon=0.05,0.5,0.9")
    assert "1 jobs to run, 2 done" in wider.stderr
    assert {path: path.read_bytes() for path in before} == before
    assert wider.read_table("results")["mean_reward"][:2].tolist() == values
    assert len(wider.read_table("differences")) == 2
    assert "earlier_release" in wider.diagnostic_codes
    assert "2 jobs to run" in run_toolkit(*arguments, "plot.window=7").stderr


def test_off_policy_scores_compare_only_the_preferred_estimator(released, run_toolkit):
    new = run_toolkit("task=off_policy", "data=log", "data.path=log.csv", "seed=1")
    report = run_toolkit("report", released / "off_policy", new.dir)
    metrics = json.loads((released / "off_policy" / "metrics.json").read_text())
    compared = report.read_table("plots/comparison")
    assert set(compared["target"]) == {"uniform"}
    assert compared["value"][0] == metrics["estimators"][metrics["preferred"]]["value"]
    assert not (report.dir / "differences.csv").exists()


@pytest.mark.parametrize(("level", "expected"), [(1.0, "1"), (2.5, "2.5"), ("1.0", "1.0")])
def test_numeric_what_if_level_becomes_text(level, expected):
    config = migration.migrate_config({"task": "predict", "what_if": {"set": level}})
    assert config["what_if"]["set"] == expected


def test_replay_rows_with_too_few_matches_are_unusable():
    fields = {"table": {"policy": ["a", "b"], "matches": [4, 50]}}
    assert migration.migrate_scores(fields, {"task": "replay"}, {})["unusable_names"] == ["a"]


def test_warnings_are_recovered_from_the_report():
    page = (
        '<p class="verdict"><b></b>Answer.</p>\n'
        '<p class="warning"><b>Warning: </b>Arm &lt;b&gt; is rare.</p>'
    )
    assert [each.message for each in migration.extract_warnings(page)] == ["Arm <b> is rare."]
