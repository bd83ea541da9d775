"""Running a sweep's pending jobs with a Hydra launcher, despite workers that crash."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from itertools import batched
from pathlib import Path

from omegaconf import DictConfig, open_dict

from toolkit.common.cores import resolve_thread_count
from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError
from toolkit.runner import run_directory
from toolkit.runner.config.composer import Composition
from toolkit.runner.config.hydra_adapter import create_launcher
from toolkit.runner.config.overrides import escape_interpolations
from toolkit.runner.config.schema import validate_config
from toolkit.runner.interrupt import install_parent_watchdog
from toolkit.runner.messages import format_error
from toolkit.runner.output.formats import write_yaml
from toolkit.runner.run import record_attempt, run_task
from toolkit.runner.run_directory import COMPLETE_STATUSES, NOT_STARTED, read_status
from toolkit.runner.sweep.collect import format_label
from toolkit.runner.sweep.plan import Job

CRASH_CAUSE = "Its process died, possibly for lack of memory. Reduce the size of the job."


def launch_jobs(
    base: Composition, jobs: dict[Path, Job], sweep_directory: Path, command: str
) -> list[Diagnostic]:
    """Run each job whose directory is not complete, and return the launcher's problems."""
    pending = [directory for directory in jobs if read_status(directory) not in COMPLETE_STATUSES]
    # A job that killed the whole sweep must not block the others on every attempt.
    pending.sort(key=lambda directory: read_status(directory) != NOT_STARTED)
    done_count = len(jobs) - len(pending)
    print(f"{len(pending)} jobs to run, {done_count} done, in {sweep_directory}", file=sys.stderr)
    for number, directory in enumerate(pending, 1):
        title = f"[{number}/{len(pending)}] {format_label(jobs[directory].swept) or 'job'}"
        _enqueue_job(directory, jobs[directory], title, command)
    runnable = [directory for directory in pending if not jobs[directory].error]

    master = _build_master_config(base, sweep_directory, len(runnable))
    launcher = create_launcher(master, partial(_run_job, sweep_directory))

    def launch_batches(directories: list[Path]) -> None:
        batch_size = master.hydra.sweeper.max_batch_size or len(directories)
        for batch in batched(directories, max(batch_size, 1), strict=False):
            launcher.launch([[f"job={directory.name}"] for directory in batch], 0)

    try:
        with _wait_for_slurm_jobs(master.hydra.launcher):
            return _retry_after_worker_crash(launch_batches, runnable)
    except Exception as error:  # the scheduler rejected the jobs, or killed one
        message = f"The launcher failed: {format_error(error)}"
        hint = f"Run the sweep again with output_dir={sweep_directory} to resume it."
        return [Diagnostic("launcher_failed", "failure", message, hint)]


def _build_master_config(base: Composition, sweep_directory: Path, job_count: int) -> DictConfig:
    master = deepcopy(base.config)
    with open_dict(master):
        master.hydra = base.hydra_config
    master.hydra.sweep.dir = escape_interpolations(str(sweep_directory))
    if master.hydra.launcher.get("n_jobs") == -1:
        # Idle workers would take a share of the threads, and joblib runs one worker in-process.
        master.hydra.launcher.n_jobs = min(resolve_thread_count(), max(job_count, 2))
    return master


def _enqueue_job(directory: Path, job: Job, title: str, command: str) -> None:
    """Write all that a worker needs into the job's directory. An invalid job fails at once."""
    if job.error:
        with suppress(UserError), record_attempt(directory, job.config, command):
            raise UserError(job.error)
        _print_outcome(title, f"failed. {job.error}")
        return
    with run_directory.lock_run_directory(directory, run_directory.RUN_RECORD):
        record = {"status": NOT_STARTED, "title": title, "command": command}
        run_directory.write_record(directory, record)
        write_yaml(directory / run_directory.CONFIG_FILE, job.config)


def _run_job(sweep_directory: Path, config: DictConfig) -> None:
    """The launcher's task function, possibly on another machine. The record has the outcome."""
    install_parent_watchdog()
    directory = sweep_directory / config.job
    record = run_directory.read_record(directory)
    try:
        settings = validate_config(run_directory.read_config(directory) | {"output_dir": directory})
        run_task(settings, directory, record["command"])
        outcome = read_status(directory)
    except (UserError, OSError) as error:
        outcome = f"failed. {format_error(error)}"
    _print_outcome(record.get("title", directory.name), outcome)


def _print_outcome(title: str, outcome: str) -> None:
    sys.stderr.write(f"{title}: {outcome}\n")  # in one write, because workers share the terminal


def _retry_after_worker_crash(
    launch: Callable[[list[Path]], None], pending: list[Path]
) -> list[Diagnostic]:
    """A worker that crashes ends joblib's other workers, so their jobs are retried in isolation."""
    aborted: list[Path] = []
    while pending:
        try:
            launch(pending)
            break
        except BrokenExecutor:
            remaining = [
                directory for directory in pending if read_status(directory) == NOT_STARTED
            ]
            if remaining == pending:
                raise
            aborted += [directory for directory in pending if read_status(directory) == "running"]
            pending = remaining
    for directory in aborted:
        try:
            launch([directory])
        except BrokenExecutor:
            record = run_directory.read_record(directory) | {
                "status": "failed",
                "cause": CRASH_CAUSE,
            }
            run_directory.write_record(directory, record)
            _print_outcome(directory.name, f"failed. {CRASH_CAUSE}")
    names = ", ".join(directory.name for directory in aborted)
    message = f"A worker died, so these jobs were run again, one at a time: {names}."
    return [Diagnostic("worker_crashed", "warning", message)] if aborted else []


@contextmanager
def _wait_for_slurm_jobs(launcher: DictConfig) -> Iterator[None]:
    """Hydra stops waiting at the first job that Slurm kills. Wait for the others too."""
    if not launcher._target_.endswith("SlurmLauncher"):
        yield
        return
    from submitit import SlurmJob

    directory_pattern = launcher.submitit_folder

    def list_submitted_ids() -> set[str]:
        paths = Path(directory_pattern.partition("%")[0]).rglob("*_submitted.pkl")
        return {path.name.removesuffix("_submitted.pkl") for path in paths}

    earlier_ids = list_submitted_ids()
    try:
        yield
    except Exception:
        for job_id in list_submitted_ids() - earlier_ids:
            SlurmJob(directory_pattern, job_id).wait()
        raise
