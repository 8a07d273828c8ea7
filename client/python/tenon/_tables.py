"""Results as tables, for `print` and for notebooks."""

from collections.abc import Iterable, Sequence
from typing import Any


def table(rows: Iterable[Sequence[object]]) -> str:
    """Every row has the same number of cells."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def duration(ms: float) -> str:
    """As the command writes it."""
    scale, unit = next(
        each
        for each in ((1e3, "s"), (1, "ms"), (1e-3, "us"), (1e-6, "ns"))
        if ms >= each[0] or each[1] == "ns"
    )
    value = ms / scale
    return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f} {unit}"


class Printable:
    """IPython shows its `str`, and not its `repr`."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
