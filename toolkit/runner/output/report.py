"""The report of a run or a sweep: its tables, plots and HTML page, and its terminal summary."""

import base64
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from toolkit.common import display
from toolkit.common.diagnostics import Diagnostic
from toolkit.common.files import write_atomically
from toolkit.common.fonts import check_glyphs
from toolkit.common.plotting import render_png
from toolkit.common.results import Plot
from toolkit.runner.output.formats import format_yaml, write_csv, write_text
from toolkit.runner.run_directory import PLOT_DIRECTORY, REPORT_FILE

MAX_TERMINAL_ROWS = 30


class JobListing(NamedTuple):
    """A job in a sweep's report. `link` is relative to the report."""

    name: str
    link: str | None
    status: str
    cause: str


@dataclass(frozen=True)
class Report:
    """What a run or a sweep shows.

    Attributes:
        headlines: Short tables, for the terminal and the top of the page.
        tables: Each becomes `NAME.csv`, and the page shows its first rows.
        config: A run's settings.
        jobs: A sweep's jobs.
    """

    title: str
    command: str
    headlines: Sequence[pd.DataFrame]
    diagnostics: Sequence[Diagnostic]
    plots: Sequence[Plot]
    tables: Mapping[str, pd.DataFrame]
    config: dict[str, Any] | None = None
    jobs: Sequence[JobListing] = ()

    @property
    def failures(self) -> list[Diagnostic]:
        """The diagnostics that make the exit status 1."""
        return display.select_diagnostics(self.diagnostics, "failure")


def write_report(directory: Path, report: Report, dpi: int) -> Report:
    """Write the tables, the plots and the page. Return `report` with any warning about fonts."""
    for name, table in report.tables.items():
        write_csv(directory / f"{name}.csv", table)
    images = {}
    for plot in report.plots:
        write_csv(directory / PLOT_DIRECTORY / f"{plot.name}.csv", plot.numbers)
        png = render_png(plot.figure, dpi)
        with write_atomically(directory / PLOT_DIRECTORY / f"{plot.name}.png") as temporary_path:
            temporary_path.write_bytes(png)
        images[plot.name] = base64.b64encode(png).decode()
    font_warnings = check_glyphs(plot.figure for plot in report.plots)
    report = replace(report, diagnostics=[*report.diagnostics, *font_warnings])
    page = _TEMPLATES.get_template("report.html").render(
        report=report, images=images, display=display, format_yaml=format_yaml
    )
    write_text(directory / REPORT_FILE, page)
    return report


_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)


def print_report(report: Report, directory: Path) -> int:
    """Print the headlines, verdicts, warnings and failures, and return the exit status."""
    print(report.title, end="\n\n")
    for table in report.headlines:
        print(display.format_cells(table.head(MAX_TERMINAL_ROWS)).to_string(index=False))
        hidden_count = len(table) - MAX_TERMINAL_ROWS
        print(f"... and {hidden_count:,} more rows\n" if hidden_count > 0 else "")
    for diagnostic in display.select_diagnostics(report.diagnostics, "verdict", "warning"):
        print(display.format_diagnostic(diagnostic))
    sys.stdout.flush()
    for diagnostic in report.failures:
        print(display.format_diagnostic(diagnostic), file=sys.stderr)
    print(f"Report: {directory / REPORT_FILE}")
    return 1 if report.failures else 0
