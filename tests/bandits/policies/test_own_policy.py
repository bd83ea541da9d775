from pathlib import Path

import numpy as np
import pytest

from tests.bandits.reference import (
    find_matched_rows,
    get_codes,
    make_frame,
    make_problem,
    make_stream,
)
from toolkit.bandits.api import compare
from toolkit.bandits.policies import UCB1, Policy, PythonPolicy, top
from toolkit.bandits.policies.from_file import PolicyFile
from toolkit.common.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::toolkit.common.diagnostics.DiagnosticWarning")

DOCS = Path(__file__).parents[3] / "docs"
FAVOURITE = """
from toolkit.bandits.policies import Policy

class Favourite(Policy):
    @staticmethod
    def score(state, arm):
        return 1.0 * (arm == {arm})
"""


def run_policy(policy):
    return find_matched_rows(
        policy, make_problem(4, 2), make_stream(np.arange(40) % 4, np.ones(40))
    )


def test_the_examples_of_the_docs_run_and_learn(run_toolkit):
    names = ["optimist", "explore_first", "river_ucb"]
    run = run_toolkit(
        *("--config-dir", DOCS / "examples", f"policy=[random,{','.join(names)}]"),
        *("data.arms=12", "data.events=6000", "replicates=2", "policy.explore_first.responses=200"),
    )
    scores = run.metrics["policies"]
    assert all(scores[name]["mean_reward"] > scores["random"]["mean_reward"] for name in names)
    assert str(DOCS / "examples/policy/optimist.py") in run.record["inputs"]
    page = (DOCS / "policies.md").read_text()
    assert all((DOCS / f"examples/policy/{name}.py").read_text() in page for name in names)


def test_an_edit_takes_effect_at_once(tmp_path):
    path, frame = tmp_path / "mine.py", make_frame(A=(100, 0), B=(100, 1))
    for arm in (0, 1):
        path.write_text(FAVOURITE.format(arm=arm))
        policy = PolicyFile(kind="file", path=path).load("mine")
        assert compare(frame, [policy], logging="context_free").summary["mean_reward"].item() == arm


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("x = 1", {}, "defines no policy"),
        ("x = 1\ny = 1 / 0", {}, r"mine.py, line 2\): ZeroDivisionError"),
        ("def (", {}, "SyntaxError"),
        ((DOCS / "examples/policy/optimist.py").read_text(), {"bonos": 1}, "Did you mean bonus"),
    ],
    ids=["empty", "raises", "syntax", "typo"],
)
def test_a_bad_file_is_one_line(tmp_path, source, settings, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(UserError, match=message):
        PolicyFile(kind="file", path=tmp_path / "mine.py", **settings).load("mine")


class NotANumber(Policy):
    @staticmethod
    def score(state, arm):
        return state.arms[arm, 1] / state.arms[arm, 0]


class PastTheEnd(Policy):
    @staticmethod
    def score(state, arm):
        return state.arms[arm + 10**9, 0]


class FalseIndex(UCB1):
    @staticmethod
    def score(state, arm):
        return -1.0 * state.responses


class Uncompilable(Policy):
    @staticmethod
    def score(state, arm):
        return Path(arm)


class Chooser(Policy):
    arms: list[int]

    def start(self, problem):
        return np.zeros((problem.arms, 2)), self.arms

    @staticmethod
    def choose(state, slate):
        for slot in range(len(state.shared)):
            slate[slot] = int(state.shared[slot])


class Misshapen(Chooser):
    def start(self, problem):
        return np.zeros(problem.arms), []


class Picker(PythonPolicy):
    arms: object

    def pick(self, context):
        return self.arms() if callable(self.arms) else self.arms


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (NotANumber(), "a score is NaN"),
        (PastTheEnd(), "IndexError"),
        (FalseIndex(), "indexed = False"),
        (Uncompilable(), "Numba cannot compile score.*Path"),
        (Policy(), "exactly one of score and choose"),
        (Misshapen(arms=[]), "a row per arm"),
        *[(Chooser(arms=arms), "distinct arms") for arms in ([0, 4], [-1, 0], [1, 1], [0])],
        (Picker(arms=[0, 10**12]), "distinct arms"),
        *[(Picker(arms=arms), "must return 2 arm") for arms in ([0], [0, np.nan], None, "ab")],
        (Picker(arms=lambda: top([np.nan] * 4, 2, None)), "a score is NaN"),
        (Picker(arms=lambda: {}["key"]), r"test_own_policy.py, line \d+\): KeyError"),
    ],
)
def test_a_broken_policy_gets_one_clear_line(policy, message):
    with pytest.raises(UserError, match=message) as caught:
        run_policy(policy)
    assert "tested" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_ctrl_c_passes_through_the_compiled_loop():
    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_policy(Picker(arms=raise_interrupt))


def test_a_python_policy_sees_each_context_and_is_asked_every_round():
    calls = []

    class Recorder(PythonPolicy):
        contextual = True

        def pick(self, context):
            calls.append(("pick", context[0]))
            return 0

        def learn(self, arm, reward, context):
            calls.append(("learn", context[0], reward))

    stream = make_stream(
        [0, 1, 1, 0], [5, 6, 7, 8], np.arange(8.0).reshape(4, 2), is_exchangeable=True
    )
    find_matched_rows(Recorder(), make_problem(2, 1), stream, batch_size=2)
    assert calls == [("pick", 0), ("pick", 2), ("learn", 0, 5), ("pick", 4), ("pick", 6)]


def test_a_users_policy_gets_raw_rewards_unless_it_asks_for_scaled_ones():
    received = {}

    class Recorder(PythonPolicy):
        def pick(self, context):
            return 0

        def learn(self, arm, reward, context):
            received.setdefault(type(self).__name__, set()).add(reward)

    class Scaled(Recorder):
        scaled_rewards = True

    class Unit(Recorder):
        unit_rewards = True

    frame = make_frame(A=(100, 0.5), B=(100, 0.5)).eval("reward = 500 * reward - 20")
    compare(frame, [Recorder(), Scaled()], logging="context_free", replicates=2)
    assert received == {"Recorder": {-20, 480}, "Scaled": {0, 1}}
    with pytest.raises(UserError, match="Row 0 has reward 480"):
        compare(frame, [Unit()], logging="context_free")


def test_a_python_policy_that_ignores_the_candidates_is_reported():
    class LastCandidate(PythonPolicy):
        def select_slate(self, context, candidates):
            return candidates[-1]

    frame = make_frame(A=(100, 0), B=(200, 0), C=(100, 1)).assign(propensity=0.5)
    frame["offered"] = ["A|B"] * 200 + ["B|C"] * 200
    settings = {"candidates": "offered", "horizon": "all", "replicates": 2}
    aware, unaware = (
        compare(frame, [each], **settings) for each in (LastCandidate(), Picker(arms=2))
    )
    assert aware.summary["mean_reward"].item() == 0.5
    assert "unavailable_arms_replaced" not in get_codes(aware)
    assert "unavailable_arms_replaced" in get_codes(unaware)
