"""How the benchmarks of a suite or a sweep ended."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenon._api import Message, v1
from tenon._blobs import FilePath, read_file, replacing
from tenon._errors import Error, InputError, UnsupportedError
from tenon._options import Options
from tenon._results import BaselineComparison, Comparison, Timing
from tenon._suite.junit import JunitCase
from tenon._suite.sweep import name_with
from tenon._suite.tally import Tally
from tenon._tables import duration, table

_Key = tuple[str, str, str]


@dataclass(frozen=True)
class TimedCase:
    """One case, with one combination of a sweep's values."""

    name: str
    target: str
    settings: str  # The other values that are swept, such as "threads=2, batch=8".
    options: Options
    timing: Timing | None = None
    error: Error | None = None  # Why there is none.
    known_failure: str = ""
    is_new: bool = False  # Whether there is a baseline, and it has no time for this case.
    seconds: float = 0

    @property
    def key(self) -> _Key:
        return self.name, self.target, self.settings

    @property
    def comparison(self) -> BaselineComparison | Comparison | None:
        return (self.timing.baseline or self.timing.comparison) if self.timing else None

    @property
    def status(self) -> str:
        """One of "passed", "slower", "failed" for wrong outputs, "unsupported" and "error"."""
        if self.error is None:
            return "slower" if self.comparison and self.comparison.verdict == "slower" else "passed"
        if isinstance(self.error, UnsupportedError):
            return "unsupported"
        return "failed" if type(self.error) is Error else "error"

    @property
    def fails_suite(self) -> bool:
        """A known failure excuses neither a slowdown nor a fault of the farm."""
        may_be_known = self.status == "failed" or isinstance(self.error, InputError)
        return self.status != "passed" and not (may_be_known and self.known_failure)

    @property
    def remark(self) -> str:
        return str(self.error or self.comparison or "new" * self.is_new).partition("\n")[0]

    def row(self) -> dict[str, Any]:
        """With the names of the command's JSON."""
        row: dict[str, Any] = {
            "name": self.name,
            "target": self.target,
            "settings": self.settings,
            "status": self.status,
            "precision": self.options.get("precision") or "float32",
        }
        if self.timing is None or self.timing.artifact is None:
            return row | {"message": str(self.error)}
        for name in "threads", "median_ms", "min_ms", "p95_ms", "samples", "runner", "job":
            row[name] = getattr(self.timing, name)
        row["artifact"], row["artifact_bytes"] = self.timing.artifact
        if self.comparison is not None:
            row |= {"verdict": self.comparison.verdict, "ratio": self.comparison.ratio}
        if self.timing.baseline is not None:
            row["paired"] = not self.timing.baseline.unpaired
        return row

    def junit_case(self) -> JunitCase:
        element = "failure" if self.status in ("slower", "failed") else "error"
        if not self.fails_suite:
            element = "skipped" * (self.status != "passed")
        name = name_with(self.name, self.settings)
        details = str(self.error or self.remark)
        return JunitCase(self.target, name, self.seconds, element, self.remark, details)


@dataclass(frozen=True)
class TimingReport(Tally):
    """It is true where `tenon bench` would exit with 0."""

    _STATUSES = ("passed", "slower", "failed", "unsupported", "error")

    cases: tuple[TimedCase, ...]

    def save(self, path: FilePath) -> None:
        """Writes CSV if the name ends so. Otherwise JSON, which serves as a baseline."""
        rows = [case.row() for case in self.cases]
        if Path(path).suffix.lower() == ".csv":
            for row, case in zip(rows, self.cases, strict=True):
                row |= {f"dim:{k}": size for k, size in case.options.get("dims", {}).items()}
            text = _csv(rows)
        else:
            text = json.dumps({**self.counts, "cases": rows})
        with replacing(Path(path)) as file:
            file.write(text.encode(errors="replace"))

    def __str__(self) -> str:
        rows = [
            (case.status, *case.key, case.timing and duration(case.timing.median_ms), case.remark)
            for case in self.cases
        ]
        headings = "STATUS", "CASE", "TARGET", "SETTINGS", "MEDIAN", "REMARK"
        cells = [[cell or "" for cell in row] for row in rows]
        return f"{table([headings, *cells])}\n{self._totals()}"


def _csv(rows: list[dict[str, Any]]) -> str:
    """A text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def cell(value: object) -> object:
        is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: None for row in rows for name in row}))
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def read_timings(earlier: FilePath | TimingReport) -> dict[_Key, Message]:
    """A Baseline for each case that has a time."""
    data = b"" if isinstance(earlier, TimingReport) else bytes(read_file(Path(earlier)))
    try:
        if isinstance(earlier, TimingReport):
            rows = [case.row() for case in earlier.cases]
        else:
            report = json.loads(data)
            rows = report["results" if "results" in report else "cases"]
        by_key = {(row["name"], row["target"], row["settings"]): row for row in rows}
        return {
            key: v1.Baseline(
                digest=row["artifact"], size=row["artifact_bytes"], median_ms=row["median_ms"]
            )
            for key, row in by_key.items()
            if "median_ms" in row
        }
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{earlier} is no report of `tenon bench FOLDER --json`: {error}"
        ) from error
