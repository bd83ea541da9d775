"""Seconds by size and by interface, on simulated data.

Each cell is: a command / a job of a two-seed sweep / a Python call. The first two read a CSV file
and write the whole report; the call gets a DataFrame and draws nothing. Each case is run once at
the small size beforehand, to compile it.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from harness import print_table, time_call
from harness.commands import Workspace, create_workspace

SCALES = {"small": 0.1, "usual": 1, "ten times": 10}


class Case(NamedTuple):
    name: str
    overrides: list[str]
    call: Callable[[], object] | None = None


def format_list(names: list[str]) -> str:
    return f"[{','.join(names)}]"


def measure_case(workspace: Workspace, case: Case, compile_first: bool) -> str:
    if compile_first:
        (case.call or partial(workspace.run, *case.overrides))()
    seconds = [workspace.run(*case.overrides).seconds]
    seconds += [workspace.run("-m", *case.overrides, "seed=1,2").seconds / 2]
    seconds += [time_call(case.call)[1]] if case.call else []
    return " / ".join(f"{each:.2g}" if each < 10 else f"{each:.0f}" for each in seconds)


def run_survey(cases: Callable[[Workspace, float], Iterator[Case]], quick: bool) -> None:
    scales = dict(list(SCALES.items())[: 1 if quick else None])
    table: dict[str, list[str]] = {}
    with (
        create_workspace() as workspace,
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        os.environ["TOOLKIT_CACHE"] = str(workspace.directory / "cache")
        for size, scale in scales.items():
            for case in cases(workspace, scale):
                cell = measure_case(workspace, case, compile_first=size == "small")
                table.setdefault(case.name, []).append(cell)
                print(f"{case.name}, {size}: {cell}", file=sys.stderr)
    print_table(["seconds", *scales], ([name, *cells] for name, cells in table.items()))
