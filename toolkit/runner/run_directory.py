"""Run and sweep directories: creating, locking and reading them, in any released format."""

import importlib.metadata
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError
from toolkit.common.files import remove_partial_files
from toolkit.common.results import Scores
from toolkit.common.statistics import Pairing
from toolkit.runner import migration
from toolkit.runner.output.formats import read_mapping, write_json

FORMAT_VERSION = 2

RUN_RECORD = "run.json"
SWEEP_RECORD = "sweep.json"
CONFIG_FILE = "config.yaml"
METRICS_FILE = "metrics.json"
SCORES_FILE = "scores.json"
REPORT_FILE = "report.html"
LOG_FILE = "run.log"
PLOT_DIRECTORY = "plots"

NOT_STARTED = "not started"
COMPLETE_STATUSES = ("finished", "unreliable")


def create_output_directory(name: str) -> Path:
    """Create a directory under outputs/ that no other run has, even one of the same second."""
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{name}"
    for attempt in count(1):
        directory = Path("outputs", stem if attempt == 1 else f"{stem}-{attempt}").absolute()
        try:
            directory.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return directory


@contextmanager
def lock_run_directory(directory: Path, record_name: str | None) -> Iterator[None]:
    """Lock a directory that is new, is empty or contains `record_name`, and remove stale writes."""
    has_record = record_name and (directory / record_name).exists()
    if not has_record and (directory.is_file() or any(directory.glob("[!.]*"))):
        raise UserError(f"{directory} already contains other files. Choose a new output_dir.")
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / ".lock").acquire(blocking=False)
    except Timeout as error:
        message = f"Another run is writing to {directory}. Choose a new output_dir."
        raise UserError(message) from error
    with lock:
        remove_partial_files(directory)
        remove_partial_files(directory / PLOT_DIRECTORY)
        yield


def read_record(directory: Path, record_name: str = RUN_RECORD) -> dict[str, Any]:
    """Read a run's or a sweep's record. A directory without one has the status `not started`."""
    if not (directory / record_name).exists():
        return {"status": NOT_STARTED, "format_version": FORMAT_VERSION}
    record = read_mapping(directory / record_name)
    if "format_version" not in record:
        raise UserError(f"{directory} contains another program's {record_name}. Choose another.")
    if record["format_version"] > FORMAT_VERSION:
        raise UserError(f"{directory} was written by a newer toolkit. Upgrade to open it.")
    return record


def write_record(directory: Path, record: dict[str, Any], record_name: str = RUN_RECORD) -> None:
    """Write a run's or a sweep's record, in the current format."""
    write_json(directory / record_name, {"format_version": FORMAT_VERSION} | record)


def read_status(directory: Path) -> str:
    """Return the `status` of a run."""
    return read_record(directory)["status"]


def is_format_1(directory: Path) -> bool:
    """Return whether a run's files need the migrations of `migration`."""
    return read_record(directory)["format_version"] == 1


def read_config(directory: Path) -> dict[str, Any]:
    """Return the config that repeats a run with the current schemas."""
    config = read_mapping(directory / CONFIG_FILE)
    return migration.migrate_config(config) if is_format_1(directory) else config


def write_scores(directory: Path, scores: Scores) -> None:
    """Write what a sweep compares."""
    fields = vars(scores) | {"pairing": scores.pairing and vars(scores.pairing)}
    for name, value in vars(scores).items():
        if isinstance(value, pd.DataFrame):
            fields[name] = {key: column.to_numpy() for key, column in value.items()}
    write_json(directory / SCORES_FILE, fields)


def read_scores(directory: Path) -> Scores:
    """Read the scores of a complete run."""
    fields = read_mapping(directory / SCORES_FILE)
    if is_format_1(directory):
        metrics = read_mapping(directory / METRICS_FILE)
        fields = migration.migrate_scores(fields, read_config(directory), metrics)
    fields |= {name: pd.DataFrame(fields[name]) for name in ("table", "by_horizon") if fields[name]}
    fields["pairing"] = fields["pairing"] and Pairing(**fields["pairing"])
    return Scores(**fields)


def read_diagnostics(directory: Path) -> list[Diagnostic]:
    """Read the diagnostics of a complete run."""
    if not is_format_1(directory):
        entries = read_mapping(directory / METRICS_FILE)["diagnostics"]
        return [Diagnostic(**entry) for entry in entries]
    report_path = directory / REPORT_FILE
    return migration.extract_warnings(
        report_path.read_text("utf-8") if report_path.exists() else ""
    )


@cache
def get_package_versions() -> dict[str, str]:
    """Return the versions of Python, this package and its requirements."""
    required = [line for line in importlib.metadata.requires("toolkit") or [] if ";" not in line]
    names = ["toolkit", *(re.split(r"[^\w.-]", line)[0] for line in required)]
    versions = {name: importlib.metadata.version(name) for name in names}
    return {"python": platform.python_version(), **versions}
