import contextlib
import io
import json
import os
import signal
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

from toolkit.cli import execute

ROOT = Path(__file__).parents[1]

# Compiled code is kept between test runs, away from the user's own cache.
os.environ["TOOLKIT_CACHE"] = str(ROOT / ".test_cache")
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
# The test workers, which inherit these, already use every core.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

# A background job inherits an ignored SIGINT, which the tests of Ctrl-C need.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@dataclass
class CommandResult:
    dir: Path
    code: int
    stdout: str
    stderr: str

    @property
    def metrics(self):
        return json.loads((self.dir / "metrics.json").read_text(encoding="utf-8"))

    @property
    def record(self):
        return json.loads((self.dir / "run.json").read_text(encoding="utf-8"))

    @property
    def page(self):
        return (self.dir / "report.html").read_text(encoding="utf-8")

    @property
    def diagnostic_codes(self):
        return [diagnostic["code"] for diagnostic in self.metrics["diagnostics"]]

    def read_table(self, name):
        return pd.read_csv(self.dir / f"{name}.csv")


@pytest.fixture(scope="session")
def run_toolkit(tmp_path_factory):
    """Run the command in this process, into a new directory unless `output_dir=` is given."""
    root, run_indices = tmp_path_factory.mktemp("runs"), count()

    def run_command(*arguments, check=True):
        words = [str(argument) for argument in arguments]
        if not any(word.startswith("output_dir=") for word in words):
            words.append(f"output_dir={root / str(next(run_indices))}")
        directory = next(word for word in words if word.startswith("output_dir=")).partition("=")[2]
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = execute(words)
        log = Path(directory, "run.log")
        assert code == 0 or not check, err.getvalue() + (log.read_text() if log.exists() else "")
        return CommandResult(Path(directory), code, out.getvalue(), err.getvalue())

    return run_command


@pytest.fixture(scope="session")
def shared_data():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data sets are not beside the checkout")
    return directory
