"""What a check says of the error along a model, and of the nodes to keep in float32."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tenon._api import Message
from tenon._tables import duration, table


@dataclass(frozen=True)
class LayerError:
    """A layer's tensor beside the expected one."""

    snr_db: float  # Infinite with no error, and NaN if every element overflowed.
    cosine: float
    max_abs_error: float
    overflowed: float  # These two are shares of the elements.
    clipped: float

    @classmethod
    def of(cls, sums: Message) -> Self:
        signal, noise = sums.expected_squares, sums.error_squares
        if noise == 0:
            snr = math.nan if sums.overflowed and signal == 0 else math.inf
        else:
            snr = 10 * math.log10(ratio) if (ratio := signal / noise) > 0 else -math.inf
        lengths = math.sqrt(signal) * math.sqrt(sums.found_squares)
        product = (signal + sums.found_squares - noise) / 2
        cosine = max(-1, min(product / lengths, 1)) if lengths else float(snr == math.inf)
        count = max(sums.count, 1)
        return cls(snr, cosine, sums.max_abs_error, sums.overflowed / count, sums.clipped / count)


@dataclass(frozen=True)
class Layer:
    """The nodes of one kernel, with the error that has `built_up` and the error that they add."""

    name: str
    tensor: str
    kernel: str
    nodes: tuple[str, ...]
    built_up: LayerError
    added: LayerError
    cause: str  # "overflow" or "clipping", if that accounts for what it adds.

    @classmethod
    def of(cls, layer: Message) -> Self:
        errors = LayerError.of(layer.built_up), LayerError.of(layer.added)
        names = layer.node, layer.tensor, layer.kernel, tuple(layer.nodes)
        return cls(*names, *errors, cause_of(layer.added))


def cause_of(added: Message) -> str:
    is_clipping = bool(added.clipped_squares > added.error_squares / 2)
    return "overflow" if added.overflowed else "clipping" * is_clipping


def layer_table(layers: Sequence[Layer]) -> str:
    def cells(layer: Layer, error: LayerError) -> tuple[str, ...]:
        if math.isnan(layer.built_up.snr_db):  # No finite element is left to compare.
            return "-", "-", "-"
        snr = "exact" if error.snr_db == math.inf else f"{error.snr_db:.1f} dB"
        return snr, f"{error.cosine:.6f}", f"{error.max_abs_error:.3g}"

    def percent(share: float) -> str:
        return f"{100 * share:.3g}%" if share else ""

    figures = "COSINE", "MAX ERROR"
    rows = [
        (
            *cells(layer, layer.built_up),
            *cells(layer, layer.added),
            percent(layer.built_up.overflowed),
            percent(layer.added.clipped),
            layer.name,
        )
        for layer in layers
    ]
    return table(
        [("BUILT UP", *figures, "ADDED", *figures, "INF OR NAN", "CLIPPED", "LAYER"), *rows]
    )


@dataclass(frozen=True)
class Kept:
    """What keep="auto" found. With no `nodes` and no `message`, the check needs none."""

    nodes: tuple[str, ...]
    trials: int
    message: str  # Why no set passes, or why the search was cut short.
    # A call with the nodes and without, timed in turns. None if that was not done.
    median_ms: float | None
    before_ms: float | None
    ratio: float | None

    @classmethod
    def of(cls, keep: Message) -> Self:
        found = tuple(keep.nodes), keep.trials, keep.failure
        if not keep.HasField("cost"):
            return cls(*found, None, None, None)
        cost = keep.cost.comparison
        return cls(*found, keep.cost.median_ms, cost.against.median_ms, cost.ratio)

    def __str__(self) -> str:
        parts = [f"keep={list(self.nodes)}", self.message]
        if self.median_ms is not None and self.before_ms is not None:
            parts.append(
                f"a call takes {duration(self.median_ms)}, from {duration(self.before_ms)}"
            )
        return "; ".join(filter(None, parts))
