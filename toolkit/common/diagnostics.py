"""Conclusions and problems as data, for the terminal, reports, sweeps and Python warnings."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Severity = Literal["verdict", "note", "warning", "failure"]

_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class Diagnostic:
    """One conclusion or problem of an analysis.

    Text names a setting by its Python keyword in backticks, as in `min_events=20`. The command
    expands that to the setting's key in the run's config, `data.min_events=20`.

    Attributes:
        code: A stable snake_case identifier.
        severity: `verdict` answers the question and `note` gives context. A `failure`, such as a
            fit that did not converge, keeps every output but marks the run `unreliable`.
        message: What was found, with its values.
        remediation_hint: What the user can do about it, if anything.
    """

    code: str
    severity: Severity
    message: str
    remediation_hint: str = ""

    @property
    def text(self) -> str:
        """The message followed by the hint."""
        return f"{self.message} {self.remediation_hint}".rstrip()


class DiagnosticWarning(UserWarning):
    """The Python warning for a diagnostic, which it holds as `diagnostic`."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    def __str__(self) -> str:
        return self.diagnostic.text


def emit_warnings(diagnostics: Iterable[Diagnostic]) -> None:
    """Issue a `DiagnosticWarning`, at the caller's line, for each warning and failure."""
    for diagnostic in diagnostics:
        if diagnostic.severity in ("warning", "failure"):
            warnings.warn(DiagnosticWarning(diagnostic), skip_file_prefixes=(_PACKAGE_DIRECTORY,))
