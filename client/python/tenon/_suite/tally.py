"""What the reports of checks and of benchmarks both say of their cases."""

from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, Protocol

from tenon._tables import Printable


class _Case(Protocol):
    @property
    def status(self) -> str: ...

    @property
    def fails_suite(self) -> bool: ...


class Tally(Printable):
    _STATUSES: ClassVar[tuple[str, ...]]
    cases: Sequence[_Case]

    @property
    def passed(self) -> bool:
        return not any(case.fails_suite for case in self.cases)

    @property
    def counts(self) -> dict[str, int]:
        """The number of cases of each status."""
        counts = Counter(case.status for case in self.cases)
        return {status: counts[status] for status in self._STATUSES}

    def __bool__(self) -> bool:
        return self.passed

    def _totals(self) -> str:
        return ", ".join(f"{count} {status}" for status, count in self.counts.items())
