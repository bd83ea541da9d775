"""Repeating a run from its directory."""

from pathlib import Path

from toolkit.common import inputs
from toolkit.common.config import RunSettings
from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError
from toolkit.runner import run_directory
from toolkit.runner.config.schema import validate_config


def read_settings(directory: Path, output_directory: Path | None) -> RunSettings:
    """Return the settings of the run in `directory`, redirected to `output_directory`."""
    if run_directory.read_status(directory) == run_directory.NOT_STARTED:
        raise UserError(f"{directory} contains no run. Name a run directory, or a job of a sweep.")
    return validate_config(run_directory.read_config(directory) | {"output_dir": output_directory})


def find_changes(directory: Path) -> list[Diagnostic]:
    """Return a warning for each input or package that has changed since the run, or a verdict."""
    record = run_directory.read_record(directory)
    versions = run_directory.get_package_versions()
    changes = [
        Diagnostic("input_changed", "warning", f"{path} has changed since that run.")
        for path in inputs.find_changed_inputs(record["inputs"])
    ]
    packages = [
        f"{name} was {version} and is {versions.get(name, 'not required')}"
        for name, version in record["packages"].items()
        if versions.get(name) != version
    ]
    if packages:
        message = f"Packages have changed since that run: {'; '.join(packages)}."
        changes.append(Diagnostic("packages_changed", "warning", message))
    message = f"Repeats {directory}, with the same inputs and package versions."
    return changes or [Diagnostic("rerun_unchanged", "verdict", message)]
