"""One run, from its settings to a complete directory."""

import logging
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from toolkit.common import inputs
from toolkit.common.config import RunSettings
from toolkit.common.cores import limit_native_threads
from toolkit.common.diagnostics import Diagnostic, DiagnosticWarning
from toolkit.common.errors import UserError
from toolkit.common.files import write_atomically
from toolkit.common.results import Result
from toolkit.runner import run_directory
from toolkit.runner.config.schema import find_task, serialize_settings
from toolkit.runner.messages import expand_keywords, format_error, translate_diagnostic
from toolkit.runner.output.formats import write_json, write_yaml
from toolkit.runner.output.report import Report, write_report

logger = logging.getLogger(__name__)


def run_task(
    settings: RunSettings, directory: Path, command: str, diagnostics: Sequence[Diagnostic] = ()
) -> Report:
    """Run the task of `settings` into `directory`, with `diagnostics` before its own."""
    config = serialize_settings(settings)
    with (
        record_attempt(directory, config, command) as record,
        limit_native_threads(settings.threads),
    ):
        task = find_task(settings.task)
        seconds: dict[str, float] = {}
        with _measure_phase(seconds, "load"):
            data = task.load(settings)
        with _measure_phase(seconds, "compute"):
            outcome = task.compute(settings, data)
        with _measure_phase(seconds, "report"):
            result = task.report(settings, data, outcome)
            translated = [translate_diagnostic(each, config) for each in result.diagnostics]
            result = replace(result, diagnostics=[*diagnostics, *translated])
            report = _write_result(directory, result, config, command)
        entries = [asdict(diagnostic) for diagnostic in report.diagnostics]
        metrics = result.metrics | {"diagnostics": entries, "seconds": seconds}
        write_json(directory / run_directory.METRICS_FILE, metrics)
        if report.failures:
            record.update(status="unreliable", cause=report.failures[0].text)
    return report


def _write_result(directory: Path, result: Result, config: dict[str, Any], command: str) -> Report:
    for name, write_file in result.files.items():
        with write_atomically(directory / name) as temporary_path:
            write_file(temporary_path)
    run_directory.write_scores(directory, result.scores)
    plots = [replace(plot, caption=expand_keywords(plot.caption, config)) for plot in result.plots]
    report = Report(
        result.title, command, [result.headline], result.diagnostics, plots, result.tables, config
    )
    return write_report(directory, report, config["plot"]["dpi"])


@contextmanager
def record_attempt(
    directory: Path, config: dict[str, Any], command: str
) -> Iterator[dict[str, Any]]:
    """Maintain a run's record and log, and yield the record. The final status is written last.

    An incomplete attempt may be repeated in the same directory; a complete run is never replaced.
    """
    log_path = directory / run_directory.LOG_FILE
    with (
        run_directory.lock_run_directory(directory, run_directory.RUN_RECORD),
        inputs.record_inputs() as input_digests,
    ):
        if run_directory.read_status(directory) in run_directory.COMPLETE_STATUSES:
            raise UserError(
                f"{directory} already contains a finished run. Choose a new output_dir."
            )
        record: dict[str, Any] = {
            "status": "running",
            "task": config.get("task"),
            "command": command,
            "started": _format_current_time(),
            "packages": run_directory.get_package_versions(),
            "inputs": input_digests,
        }
        run_directory.write_record(directory, record)
        with _log_to_file(log_path):
            try:
                logger.info("Started: %s", command)
                write_yaml(directory / run_directory.CONFIG_FILE, config)
                yield record
            except BaseException as error:
                status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
                logger.exception("The run stopped")
                cause = expand_keywords(format_error(error, log_path), config)
                with suppress(OSError):  # on a full disk the status remains `running`
                    run_directory.write_record(
                        directory, record | {"status": status, "cause": cause}
                    )
                if isinstance(error, Exception):
                    raise UserError(cause) from error
                raise
        status = "finished" if record["status"] == "running" else record["status"]
        record.update(status=status, ended=_format_current_time())
        run_directory.write_record(directory, record)


def _format_current_time() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


@contextmanager
def _measure_phase(seconds: dict[str, float], phase: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[phase] = round(time.perf_counter() - start, 3)
    logger.info("%s took %.2f s", phase, seconds[phase])


@contextmanager
def _log_to_file(path: Path) -> Iterator[None]:
    """Send log messages and libraries' warnings to `path` instead of the terminal."""
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger("toolkit").setLevel(logging.INFO)
    logging.getLogger().addHandler(handler)
    logging.captureWarnings(True)
    logging.raiseExceptions = False
    try:
        with warnings.catch_warnings(action="ignore", category=DiagnosticWarning):
            yield
    finally:
        logging.captureWarnings(False)
        logging.getLogger().removeHandler(handler)
        with suppress(OSError):
            handler.close()
