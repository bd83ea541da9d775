import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from toolkit.cli import execute
from toolkit.runner.config.catalog import list_options
from toolkit.runner.config.composer import Composer
from toolkit.runner.config.hydra_adapter import expand_sweep
from toolkit.runner.config.overrides import quote_override
from toolkit.runner.sweep.plan import plan_jobs

pytestmark = pytest.mark.usefixtures("skip_rendering")

USER_LOG = ["data=log", "data.path=log.csv"]


def get_error(run_toolkit, *arguments):
    run = run_toolkit(*arguments, check=False)
    assert run.code == 1
    assert len(run.stderr.splitlines()) == 1
    return run.stderr


def plan_sweep(*lines, config_directory=None):
    composer = Composer(config_directory)
    overrides = composer.parse_overrides([quote_override(line, is_sweep=True) for line in lines])
    return plan_jobs(composer, composer.compose_config([]).hydra_config.sweeper, overrides)


def write_config(directory, name, text):
    path = directory / f"{name}.yaml"
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["slate_sise=3"], "Did you mean slate_size?"),
        (["slate_sise=3", "--cfg", "job"], "Did you mean slate_size?"),
        (["+slate_sise=3"], "Did you mean slate_size?"),
        (["+plot.windw=3"], "Did you mean plot.window?"),
        (["-m", "slate_sise=3,4"], "Did you mean slate_size?"),
        (["-m", "policy=random,ucb1", "policy.softmax.temperature=1"], "It needs policy=softmax"),
        (["polcy=ucb1"], "Did you mean policy?"),
        (["policy=thomson"], "Did you mean thompson?"),
        (["task=choise"], "Did you mean choice?"),
        (["sampler=nuts"], "task=choice"),
        (["data.path=a.csv"], "or data=log or"),
        (["model.masked=false"], "It needs model=default"),
        (["data=log"], "needs data.path=..."),
        (["data=table"], "not compatible with task=replay"),
        (["seed=-1"], "seed=-1 is not valid"),
        (["threads=many"], "threads=many is not valid"),
        (["seed=1,2"], "Add -m"),
        (["-m", "seed=range(99999999999)"], "1 to 10,000 jobs"),
        (["-m", "seed=range(1,5,0)"], "step"),
        (["-m", "seed=interval(0,1)"], "not a list of values"),
        (["-m", "hydra/launcher=basic,joblib"], "cannot be swept"),
        (["-m", "experiment=exploration,masking"], "is a sweep itself"),
        (["hydra.run.dir=here"], "Use output_dir=DIR"),
        (["thompson"], "SETTING=VALUE"),
        (["--seed"], "not a flag"),
        (["--config-dir", "nowhere"], "not a directory"),
    ],
)
def test_invalid_command_prints_one_line(run_toolkit, arguments, message):
    assert message in get_error(run_toolkit, *arguments)


def test_typo_in_a_preset_is_reported(run_toolkit, tmp_path):
    write_config(tmp_path, "experiment/mine", "# @package _global_\nslate_sise: 3")
    message = get_error(run_toolkit, "--config-dir", tmp_path, "experiment=mine")
    assert "Did you mean slate_size?" in message


def test_other_sweeper_is_rejected(run_toolkit, tmp_path):
    write_config(tmp_path, "hydra/sweeper/search", "_target_: hydra_plugins.search.Sweeper")
    arguments = ["-m", "seed=0,1", "--config-dir", tmp_path, "hydra/sweeper=search"]
    assert "hydra/sweeper" in get_error(run_toolkit, *arguments)


def test_user_files_replace_built_in_ones(tmp_path, capsys):
    preset = "# @package _global_\nseed: 7\nfound: ${here:log.csv}"
    write_config(tmp_path, "experiment/masking", preset)
    write_config(tmp_path, "plot/default", "dpi: 55\nwindow: 9\n")
    execute(["experiment=masking", "--config-dir", str(tmp_path), "--cfg", "job", "--resolve"])
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["task"], config["seed"], config["plot"]["dpi"]) == ("replay", 7, 55)
    assert config["found"] == str(tmp_path / "log.csv")


def test_help_describes_every_option(capsys):
    assert execute(["--help"]) == 0
    described = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line[24:]]
    assert {name for files in list_options().values() for name in files} <= set(described)


SPELLINGS = ["1_1", "2.10", "1e3", "007", "+5", "-0", "1.", "inf", "NaN", "true", "FALSE", "11"]


def test_text_settings_keep_their_spelling():
    values = ",".join(SPELLINGS)
    arms = f"policy.fixed.arms=[{values}]"
    jobs = plan_sweep(
        *USER_LOG, "policy=fixed", arms, f"data.arm={values}", "data.sheet=${data.arm}"
    )
    assert jobs[0].config["policy"]["fixed"]["arms"] == SPELLINGS
    assert [job.config["data"]["sheet"] for job in jobs] == SPELLINGS
    assert [str(job.swept["data.arm"]) for job in jobs] == SPELLINGS


def test_what_if_level_keeps_its_spelling():
    jobs = plan_sweep("task=choice", "what_if.feature=age", "what_if.set=18_24,2.10,3")
    assert [job.config["what_if"]["set"] for job in jobs] == ["18_24", "2.10", "3"]


def test_column_names_keep_their_spelling():
    lines = ["task=off_policy", "target=column", "target.name=2.10", "data.context=[1_1,11]"]
    [job] = plan_sweep(*USER_LOG, *lines)
    assert job.config["target"]["name"] == ["2.10"]
    assert job.config["data"]["context"] == ["1_1", "11"]


def test_text_in_a_choice_function_keeps_its_spelling():
    jobs = plan_sweep(*USER_LOG, "data.arm=choice(1_1,'2.10',3.0)")
    assert [job.config["data"]["arm"] for job in jobs] == ["1_1", "2.10", "3.0"]


@pytest.mark.parametrize("lines", [[], ["policy=[ucb1,mine]"]])
def test_text_in_the_users_yaml_keeps_its_spelling(tmp_path, lines):
    write_config(tmp_path, "policy/mine", "mine: {kind: fixed, arms: [1_1, 010, 2.10, no, a]}")
    preset = """# @package _global_
defaults: [{override /data: log}, {override /policy: [ucb1, mine]}]
data: {path: log.csv, arm: 1.50, reward: 1_0, min_events: 1_0}
"""
    write_config(tmp_path, "experiment/weekly", preset)
    [job] = plan_sweep("experiment=weekly", "data.reward=10", *lines, config_directory=tmp_path)
    assert job.config["policy"]["mine"]["arms"] == ["1_1", "010", "2.10", "no", "a"]
    assert [job.config["data"][key] for key in ("arm", "reward", "min_events")] == [
        "1.50",
        "10",
        10,
    ]


def test_numeric_and_boolean_settings_accept_any_spelling():
    [job] = plan_sweep("task=off_policy", "data.events=1e4", "seed=1_000", "regression=FALSE")
    values = job.config["data"]["events"], job.config["seed"], job.config["regression"]
    assert list(map(repr, values)) == ["10000", "1000", "False"]
    jobs = plan_sweep("policy=softmax", "policy.softmax.temperature=0.10,2e-1")
    assert [job.swept for job in jobs] == [{"policy.softmax.temperature": x} for x in (0.1, 0.2)]


def test_fixed_policy_scores_the_arm_as_typed(run_toolkit, tmp_path):
    log = pd.DataFrame({"arm": ["1_1", "11"] * 200, "reward": [1, 0] * 200, "propensity": 0.5})
    log.to_csv(tmp_path / "log.csv", index=False)
    arguments = ["policy=fixed", "policy.fixed.arms=[1_1]", "replicates=2"]
    run = run_toolkit("data=log", f"data.path={tmp_path / 'log.csv'}", *arguments)
    assert run.metrics["policies"]["fixed"]["mean_reward"] == 1


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        ("sort(range(50,0,-20))", [10, 30, 50]),
        ("sort(range(1,6,2),reverse=true)", [5, 3, 1]),
        ("range(0.3,0.9,0.3)", [0.3, 0.6]),
        ("range(0.1,0.45,0.1)", [0.1, 0.2, 0.3, 0.4]),
    ],
)
def test_range_has_exactly_the_requested_values(sweep, expected):
    jobs = plan_sweep("policy=softmax", f"policy.softmax.temperature={sweep}")
    assert [job.config["policy"]["softmax"]["temperature"] for job in jobs] == expected


@given(st.integers(0, 30), st.integers(0, 30), st.integers(-9, 9).filter(bool))
def test_sorted_range_matches_python(start, stop, step):
    [override] = Composer().parse_overrides([f"seed=sort(range({start},{stop},{step}))"])
    assert [each.value() for each in expand_sweep(override)] == sorted(range(start, stop, step))


def test_setting_applies_to_the_jobs_that_have_it():
    softmax, ucb1 = plan_sweep("policy=softmax,ucb1", "policy.softmax.temperature=0.05")
    assert softmax.config["policy"]["softmax"]["temperature"] == 0.05
    assert (list(ucb1.config["policy"]), ucb1.error) == (["ucb1"], None)

    simulated, log = plan_sweep("data=simulated,log", "data.path=/logs/a.csv", "data.arms=7")
    assert simulated.config["data"]["arms"] == 7
    assert Path(log.config["data"]["path"]).name == "a.csv"

    replay, off_policy = plan_sweep("task=replay,off_policy", "policy=ucb1")
    assert (list(replay.config["policy"]), off_policy.error) == (["ucb1"], None)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("f=a * b + bs(c, df=4)", ["a * b + bs(c, df=4)"]),
        ("f=log(a) + b,a + bs(c, df=4)", ["log(a) + b", "a + bs(c, df=4)"]),
        ("f=[[thé,a],[b]]", [[["thé", "a"], ["b"]]]),
    ],
)
def test_commas_inside_brackets_do_not_sweep(line, expected):
    [override] = Composer().parse_overrides([quote_override(line, is_sweep=True)])
    assert [each.value() for each in expand_sweep(override)] == expected


@pytest.mark.parametrize(
    "name", ["~/a b=(é)[1].csv", "a,b.csv", "it's.csv", "${x}.csv", 'a\\${"}\\', "2.10"]
)
def test_unusual_path_opens(run_toolkit, log_file, monkeypatch, name):
    monkeypatch.setenv("HOME", str(log_file.parent))
    monkeypatch.chdir(log_file.parent)
    shutil.copy(log_file, name.removeprefix("~/"))
    run = run_toolkit("task=off_policy", "data=log", f"data.path={name}", "regression=false")
    assert list(run.record["inputs"]) == [str(log_file.parent / name.removeprefix("~/"))]


@pytest.mark.parametrize("name", ["2024_01", "a,b"])
def test_output_dir_is_taken_as_typed(
    run_toolkit, off_policy_overrides, tmp_path, monkeypatch, name
):
    working_directory = tmp_path / "${nothing} 'a\\"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    run_toolkit("-m", *off_policy_overrides, f"output_dir={name}")
    assert [path.parent for path in tmp_path.rglob("results.csv")] == [working_directory / name]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_options_and_settings():
    script = """
        eval "$(toolkit -sc install=bash)"
        for word in experiment=movielens_c slate_s; do
            COMP_LINE="toolkit $word" COMP_CWORD=1 hydra_bash_completion
            echo "${COMPREPLY[@]}"
        done
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    output = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert {b"experiment=movielens_classic", b"slate_size="} <= set(output.split())
