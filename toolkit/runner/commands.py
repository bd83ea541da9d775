"""The forms of the command. Each function returns the exit status."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Override
from hydra.types import RunMode

from toolkit.common.cache import release_reused_results
from toolkit.common.config import RunSettings
from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError
from toolkit.runner import rerun, run_directory
from toolkit.runner.config.composer import Composer, Composition
from toolkit.runner.config.schema import resolve_config, validate_config
from toolkit.runner.output.report import print_report
from toolkit.runner.run import run_task
from toolkit.runner.sweep.collect import collect_runs, is_single_sweep
from toolkit.runner.sweep.launch import launch_jobs
from toolkit.runner.sweep.layout import assign_job_directories
from toolkit.runner.sweep.plan import plan_jobs
from toolkit.runner.sweep.summary import summarize_runs

HYDRA_DIRECTORY_KEYS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")


def run_overrides(composer: Composer, lines: list[str], is_multirun: bool, command: str) -> int:
    """Run quoted override lines as one run, or as a sweep under `-m` or a sweep preset."""
    overrides = composer.parse_overrides(lines)
    if any(override.key_or_group in HYDRA_DIRECTORY_KEYS for override in overrides):
        raise UserError("The runner creates its own directories. Use output_dir=DIR instead.")
    swept = [override for override in overrides if override.is_sweep_override()]
    base = composer.compose_config([override for override in overrides if override not in swept])
    try:
        if is_multirun or base.hydra_config.mode == RunMode.MULTIRUN:
            return _run_sweep(composer, base, overrides, command)
        composer.raise_on_unknown_keys(base.unknown_keys)
        if swept:
            raise UserError(
                f"{swept[0].input_line} has several values. Add -m to sweep over them, "
                "or put a list in [brackets]."
            )
        return _run_once(validate_config(resolve_config(base.config)), command)
    finally:
        release_reused_results()


def repeat_run(directories: list[Path], output_directory: Path | None, command: str) -> int:
    """`toolkit rerun`: run the config of the one run in `directories` again."""
    if len(directories) != 1:
        raise UserError("rerun takes one run directory: toolkit rerun DIR.")
    settings = rerun.read_settings(directories[0], output_directory)
    return _run_once(settings, command, rerun.find_changes(directories[0]))


def report_runs(directories: list[Path], output_directory: Path | None, command: str) -> int:
    """`toolkit report`: rebuild one sweep's comparison in place, or write a new comparison."""
    if not directories:
        raise UserError("report takes run or sweep directories: toolkit report DIR ...")
    runs = collect_runs(directories)
    if is_single_sweep(directories) and output_directory in (None, directories[0]):
        record = run_directory.read_record(directories[0], run_directory.SWEEP_RECORD)
        return print_report(summarize_runs(runs, directories[0], record["command"]), directories[0])
    directory = output_directory or run_directory.create_output_directory("report")
    with run_directory.lock_run_directory(directory, record_name=None):
        return print_report(summarize_runs(runs, directory, command), directory)


def _run_once(settings: RunSettings, command: str, diagnostics: Sequence[Diagnostic] = ()) -> int:
    directory = settings.output_dir or run_directory.create_output_directory(settings.task)
    return print_report(run_task(settings, directory, command, diagnostics), directory)


def _run_sweep(
    composer: Composer, base: Composition, overrides: list[Override], command: str
) -> int:
    jobs = plan_jobs(composer, base.hydra_config.sweeper, overrides)
    requested = {job.config["output_dir"] for job in jobs if not job.error}
    if len(requested) > 1:
        raise UserError("A sweep has one output_dir, and creates a directory in it for each job.")
    directory = Path(requested.pop() or run_directory.create_output_directory("sweep"))
    with run_directory.lock_run_directory(directory, run_directory.SWEEP_RECORD):
        assigned_jobs = assign_job_directories(jobs, directory, command)
        diagnostics = launch_jobs(base, assigned_jobs, directory, command)
        report = summarize_runs(collect_runs([directory]), directory, command, diagnostics)
    return print_report(report, directory)
