import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def log_file(tmp_path):
    """A simulated uniform log of four arms, three of whose names need escaping."""
    rng = np.random.default_rng(0)
    arm = rng.integers(4, size=4000)
    names = np.array(["Ca$h $ale", "<b>x</b>", "=1+1", "plain"])
    reward = rng.binomial(1, np.array([0.8, 0.4, 0.3, 0.2])[arm])
    path = tmp_path / "log.csv"
    log = pd.DataFrame({"arm": names[arm], "reward": reward, "propensity": 0.25})
    log.to_csv(path, index=False)
    return path


@pytest.fixture
def replay_overrides(log_file):
    return ["data=log", f"data.path={log_file}", "policy=epsilon_greedy", "plot.dpi=30"]


@pytest.fixture
def off_policy_overrides(log_file):
    return ["task=off_policy", "data=log", f"data.path={log_file}", "regression=false"]


@pytest.fixture
def skip_rendering(monkeypatch):
    """Figures are built but not rasterized, which is most of a small run's time."""
    monkeypatch.setattr("toolkit.runner.output.report.render_png", lambda *_: b"")
