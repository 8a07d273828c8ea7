"""How a suite's cases ended."""

import json
from dataclasses import dataclass
from pathlib import Path

from tenon._blobs import FilePath, read_file, replacing
from tenon._errors import Error, InputError, UnsupportedError
from tenon._results import CheckReport, Divergence
from tenon._suite.junit import JunitCase
from tenon._suite.tally import Tally
from tenon._tables import table

# The status of each case, by its name and its target.
Baseline = dict[tuple[str, str], str]


@dataclass(frozen=True)
class CaseResult:
    """One case on one target."""

    name: str
    target: str
    checks: tuple[CheckReport, ...]  # One for each data set that was compared.
    error: Error | None  # Why there are no more.
    seconds: float
    known_failure: str
    before: str | None  # With a baseline: its status there, or empty if it had none.

    @property
    def status(self) -> str:
        """One of "passed", "failed", "unsupported" and "error"."""
        if not all(self.checks):
            return "failed"
        if self.error is None:
            return "passed"
        return "unsupported" if isinstance(self.error, UnsupportedError) else "error"

    @property
    def first_divergence(self) -> Divergence | None:
        return next(filter(None, (check.first_divergence for check in self.checks)), None)

    @property
    def is_farm_fault(self) -> bool:
        """Such a fault says nothing of the case, so nothing excuses it."""
        return self.error is not None and not isinstance(self.error, InputError)

    @property
    def change(self) -> str:
        """Against the baseline: "new", "fixed" or "unchanged"; or empty if there is no news."""
        if self.before is None:
            return ""
        if self.status == "passed":
            return "" if self.before in ("", "passed") else "fixed"
        return "unchanged" if self.before == self.status and not self.is_farm_fault else "new"

    @property
    def fails_suite(self) -> bool:
        is_excused = self.change == "unchanged" or bool(self.known_failure)
        return self.is_farm_fault or (self.status != "passed" and not is_excused)

    def junit_case(self) -> JunitCase:
        """One that did not pass, and does not fail the suite, is skipped."""
        if self.status == "passed":
            return JunitCase(self.target, self.name, self.seconds)
        element = "failure" if self.status == "failed" and not self.is_farm_fault else "error"
        error = str(self.error or "")
        reason = error.partition("\n")[0] or "the outputs differ"
        if not self.fails_suite:
            element, reason = "skipped", self.known_failure or reason
        details = "\n".join([*(str(check) for check in self.checks if not check), error])
        return JunitCase(self.target, self.name, self.seconds, element, reason, details)


@dataclass(frozen=True)
class SuiteReport(Tally):
    """It is true where `tenon check` would exit with 0."""

    _STATUSES = ("passed", "failed", "unsupported", "error")

    cases: tuple[CaseResult, ...]

    def save(self, path: FilePath) -> None:
        """Writes JSON that serves as a baseline, for the command too."""
        cases = [{"name": c.name, "target": c.target, "status": c.status} for c in self.cases]
        with replacing(Path(path)) as file:
            file.write(json.dumps({**self.counts, "cases": cases}).encode())

    def __str__(self) -> str:
        rows = [
            (
                case.status,
                case.name,
                case.target,
                case.change,
                case.known_failure or str(case.error or "").partition("\n")[0],
            )
            for case in self.cases
        ]
        headings = "STATUS", "CASE", "TARGET", "CHANGE", "REMARK"
        return f"{table([headings, *rows])}\n{self._totals()}"


def read_baseline(earlier: FilePath | SuiteReport) -> Baseline:
    if isinstance(earlier, SuiteReport):
        return {(case.name, case.target): case.status for case in earlier.cases}
    data = bytes(read_file(Path(earlier)))
    try:
        return {(c["name"], c["target"]): c["status"] for c in json.loads(data)["cases"]}
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{earlier} is no report of `tenon check --json`: {error}") from error
