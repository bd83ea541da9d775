"""The directory of each job of a sweep, found again by its config when the sweep resumes."""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from toolkit.common import inputs
from toolkit.common.errors import UserError
from toolkit.runner import migration, run_directory
from toolkit.runner.config.schema import serialize_settings, validate_config
from toolkit.runner.sweep.plan import Job

DIGEST_SUFFIX = re.compile(r"_([0-9a-f]{10})(-\d+)?$")
SUMMARY_FILES = ("results.csv", run_directory.REPORT_FILE)


def assign_job_directories(jobs: list[Job], sweep_directory: Path, command: str) -> dict[Path, Job]:
    """Give each distinct job a directory, and list them in the sweep's record.

    A job gets the existing directory with its config and unchanged inputs, if there is one. That
    includes a format-1 job that differs only in defaults that have changed since.
    """
    existing: dict[str, Path] = {}
    existing_in_format_1: dict[str, Path] = {}
    for directory in sorted(sweep_directory.iterdir()):
        if (suffix := DIGEST_SUFFIX.search(directory.name)) and not _has_changed_inputs(directory):
            digest = _read_digest(directory) or suffix[1]
            is_old = run_directory.is_format_1(directory)
            (existing_in_format_1 if is_old else existing)[digest] = directory

    assigned: dict[Path, Job] = {}
    digests = [_compute_digest(job.config) for job in jobs]
    planned_digests = set(digests)
    for job, digest in zip(jobs, digests, strict=True):
        if digest not in existing:
            old_digest = _compute_digest(migration.restore_format_1_defaults(job.config))
            if old_digest in planned_digests:  # a job that sets the old values has priority
                old_digest = digest
            old_directory = existing_in_format_1.pop(old_digest, None)
            existing[digest] = old_directory or _choose_directory(sweep_directory, job, digest)
        assigned.setdefault(existing[digest], job)
    _write_sweep_record(sweep_directory, assigned, command)
    return assigned


def _compute_digest(config: dict[str, Any]) -> str:
    """A hash of the settings that determine the outputs."""
    relevant = config | {"output_dir": None, "threads": None}
    return hashlib.sha256(json.dumps(relevant, sort_keys=True).encode()).hexdigest()[:10]


def _read_digest(directory: Path) -> str | None:
    with suppress(UserError):  # the config is missing or not valid
        return _compute_digest(
            serialize_settings(validate_config(run_directory.read_config(directory)))
        )
    return None


def _has_changed_inputs(directory: Path) -> bool:
    record = run_directory.read_record(directory)
    is_complete = record["status"] in run_directory.COMPLETE_STATUSES
    return is_complete and bool(inputs.find_changed_inputs(record["inputs"]))


def _choose_directory(sweep_directory: Path, job: Job, digest: str) -> Path:
    words = [f"{key.split('.')[-1]}-{Path(str(value)).name}" for key, value in job.swept.items()]
    slug = re.sub(r"[^\w.-]+", "-", "_".join(words), flags=re.ASCII)[:60] or "job"
    names = (f"{slug}_{digest}" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(sweep_directory / name for name in names if not (sweep_directory / name).exists())


def _write_sweep_record(directory: Path, assigned: dict[Path, Job], command: str) -> None:
    """An earlier comparison of jobs that this sweep lacks is kept under numbered names."""
    jobs = {job_directory.name: job.swept for job_directory, job in assigned.items()}
    earlier_jobs = run_directory.read_record(directory, run_directory.SWEEP_RECORD).get("jobs", {})
    if not earlier_jobs.keys() <= jobs.keys():
        number = next(n for n in count(1) if not (directory / f"sweep.{n}.json").exists())
        for name in (*SUMMARY_FILES, run_directory.SWEEP_RECORD):
            if (path := directory / name).exists():
                shutil.copy(path, path.with_stem(f"{path.stem}.{number}"))
    record = {"command": command, "jobs": jobs}
    run_directory.write_record(directory, record, run_directory.SWEEP_RECORD)
    stale_paths = [directory / name for name in (*SUMMARY_FILES, "differences.csv", "metrics.json")]
    for path in (*stale_paths, *directory.glob("plots/comparison*")):
        path.unlink(missing_ok=True)
