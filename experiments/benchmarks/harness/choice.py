"""Fitting the choice model with the default sampler and with its peers, for the benchmarks.

Each peer is a script with its own model. All run 4 chains; peers use their usual 1,000 warm-up
and 1,000 kept draws. `seconds` includes warm-up and leaves out imports and compilation.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from harness import ONE_THREAD, PEERS, print_table, time_call
from toolkit.bayes.diagnostics import ess_bulk
from toolkit.bayes.model.choice import ModelSpec
from toolkit.bayes.model.observations import Observations
from toolkit.bayes.samplers import sample

ISOLATED_PYTHON = ["uv", "run", "-q", "--script"]
PEER_COMMANDS = {
    "NumPyro NUTS": [sys.executable, PEERS / "choice_numpyro.py"],
    "PyMC + nutpie": [*ISOLATED_PYTHON, PEERS / "choice_pymc.py"],
    "Bambi + nutpie": [*ISOLATED_PYTHON, PEERS / "choice_bambi.py"],
}
PEER_CHAIN_LENGTH, QUICK_CHAIN_LENGTH = 1000, 100


@dataclasses.dataclass
class TimedFit:
    """Draws by site, and the seconds of sampling. `total_seconds` includes compilation."""

    draws: dict[str, np.ndarray]
    seconds: float
    total_seconds: float

    @property
    def ess(self) -> float:
        return min(ess_bulk(values).min() for values in self.draws.values())

    @property
    def ess_per_second(self) -> float:
        return self.ess / self.seconds

    def measure_gap(self, other: Self) -> float:
        """The largest difference between two fits' means, in Monte Carlo standard errors."""
        gaps = []
        for site in self.draws.keys() & other.draws.keys():
            pair = self.draws[site], other.draws[site]
            error = np.sqrt(sum(each.var(axis=(0, 1)) / ess_bulk(each) for each in pair))
            gaps.append(
                np.max(np.abs(pair[0].mean(axis=(0, 1)) - pair[1].mean(axis=(0, 1))) / error)
            )
        return max(gaps)


class SamplingCase(NamedTuple):
    """`centered` is the form that the peers get: it suits effects with much data each."""

    name: str
    data: Observations
    spec: ModelSpec
    centered: bool = False


def fit_toolkit(data: Observations, spec: ModelSpec, **options: Any) -> TimedFit:
    """Fit twice: the first call traces and compiles, or loads compiled code from the cache."""
    _, total_seconds = time_call(lambda: sample(data, spec, **options))
    return TimedFit(*time_call(lambda: sample(data, spec, **options).draws), total_seconds)


def fit_peer(name: str, case: SamplingCase, length: int, device: str = "cpu") -> TimedFit:
    """Run a peer's script. Its `total_seconds` are those of the whole process."""
    options = {"chains": 4, "warmup": length, "draws": length, "centered": case.centered}
    options |= dataclasses.asdict(case.spec) | {"device": device}
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "data.npz"), Path(directory, "draws.npz")
        np.savez(input_path, **{key: x for key, x in case.data._asdict().items() if x is not None})
        command = [*PEER_COMMANDS[name], input_path, json.dumps(options), output_path]
        environment = os.environ | ONE_THREAD  # the chains fill the cores
        _, total_seconds = time_call(lambda: subprocess.run(command, check=True, env=environment))
        with np.load(output_path) as file:
            draws = dict(file)
    seconds = float(draws.pop("seconds"))
    return TimedFit(draws, seconds, total_seconds)


def compare_samplers(cases: Sequence[SamplingCase], peers: Sequence[str], is_quick: bool) -> None:
    """Print each sampler's smallest bulk ESS per second."""
    length = QUICK_CHAIN_LENGTH if is_quick else PEER_CHAIN_LENGTH

    def build_rows() -> Iterator[list[str]]:
        for case in cases:
            fits = [fit_toolkit(case.data, case.spec), *(fit_peer(x, case, length) for x in peers)]
            fastest = max(fits[1:], key=lambda fit: fit.ess_per_second)
            ratio = fits[0].ess_per_second / fastest.ess_per_second
            rates = [f"{fit.ess_per_second:,.1f}" for fit in fits]
            yield [case.name, *rates, f"{ratio:,.1f}x", f"{fits[0].measure_gap(fastest):.1f}"]

    print(f"Smallest bulk ESS per second. Peers: 4 chains of {length} + {length} draws.")
    print_table(["simulated data", "toolkit", *peers, "ratio to fastest", "gap"], build_rows())
    print("\ngap: the largest difference from the fastest peer's means, in standard errors.")
