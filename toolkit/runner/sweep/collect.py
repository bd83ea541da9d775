"""Reading many run directories, and the settings that distinguish them."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError
from toolkit.common.results import Scores
from toolkit.runner import run_directory
from toolkit.runner.config.keys import flatten_config
from toolkit.runner.output.formats import read_mapping

IGNORED_KEY_PREFIXES = ("output_dir", "threads", "plot.", "data.default_", "evaluator.default_")


@dataclass(frozen=True)
class CollectedRun:
    """A run or job. Only a complete one has the fields from `scores` on.

    Attributes:
        swept: The values of the settings that differ between the collected runs.
        cause: Why its status is not `finished`.
        seconds: The duration of each phase.
    """

    directory: Path
    swept: dict[str, Any]
    status: str
    cause: str = ""
    scores: Scores | None = None
    diagnostics: Sequence[Diagnostic] = ()
    seconds: dict[str, float] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    format_version: int = run_directory.FORMAT_VERSION

    @property
    def label(self) -> str:
        """What messages call the run."""
        return format_label(self.swept) or self.directory.name


def collect_runs(directories: list[Path]) -> list[CollectedRun]:
    """Read the jobs of one sweep by their swept values, or any runs by the settings that differ."""
    swept = {path: values for parent in directories for path, values in _list_runs(parent).items()}
    if not is_single_sweep(directories):
        swept = _find_differences(
            [path for path in swept if (path / run_directory.CONFIG_FILE).is_file()]
        )
    if not swept:
        raise UserError(f"There are no runs in {directories[0]}. Name run or sweep directories.")
    return [_read_run(directory, values) for directory, values in swept.items()]


def is_single_sweep(directories: list[Path]) -> bool:
    """Return whether `directories` is exactly one sweep's directory."""
    return len(directories) == 1 and (directories[0] / run_directory.SWEEP_RECORD).is_file()


def format_label(swept: Mapping[str, Any]) -> str:
    """Return swept values as overrides."""
    return " ".join(f"{key}={value}" for key, value in swept.items())


def to_cell(value: object) -> object:
    """Return a setting's value as a scalar for a table."""
    return value if isinstance(value, int | float | str) else json.dumps(value, ensure_ascii=False)


def _list_runs(directory: Path) -> dict[Path, dict[str, Any]]:
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory. Name run or sweep directories.")
    if (directory / run_directory.SWEEP_RECORD).is_file():
        jobs = run_directory.read_record(directory, run_directory.SWEEP_RECORD)["jobs"]
        return {directory / name: values for name, values in jobs.items()}
    name = run_directory.RUN_RECORD
    return {
        path.parent: {} for path in sorted([*directory.glob(name), *directory.glob(f"*/{name}")])
    }


def _find_differences(directories: list[Path]) -> dict[Path, dict[str, Any]]:
    configs = {directory: _read_settings_and_inputs(directory) for directory in directories}
    distinct_values = defaultdict(set)
    for config in configs.values():
        for key, value in config.items():
            if not key.startswith(IGNORED_KEY_PREFIXES):
                distinct_values[key].add(json.dumps(value))
    return {
        directory: {
            key.removesuffix(".kind"): to_cell(value)
            for key, value in config.items()
            if len(distinct_values[key]) > 1
        }
        for directory, config in configs.items()
    }


def _read_settings_and_inputs(directory: Path) -> dict[str, Any]:
    """A file that was edited between two runs distinguishes them, as a setting would."""
    digests = run_directory.read_record(directory).get("inputs", {})
    versions = {f"{path} (version)": f"#{digest[:8]}" for path, digest in digests.items()}
    return flatten_config(run_directory.read_config(directory)) | versions


def _read_run(directory: Path, swept: dict[str, Any]) -> CollectedRun:
    record = run_directory.read_record(directory)
    status, cause = record["status"], record.get("cause", "")
    if status == "running":
        status, cause = "unfinished", "It is still running, or it was killed."
    if status not in run_directory.COMPLETE_STATUSES:
        return CollectedRun(directory, swept, status, cause)
    return CollectedRun(
        directory,
        swept,
        status,
        cause,
        run_directory.read_scores(directory),
        run_directory.read_diagnostics(directory),
        read_mapping(directory / run_directory.METRICS_FILE)["seconds"],
        record["packages"],
        record["format_version"],
    )
