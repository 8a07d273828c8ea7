"""The lists in `threads`, `dims`, `precision` and `each_target`, and cases side by side."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeVar, cast

from tenon._connection import Connection
from tenon._errors import InputError
from tenon._options import Kind, Options, check_options, patterns_of

_T = TypeVar("_T")
_R = TypeVar("_R")

_MOST_VARIANTS = 1000
_MOST_AT_ONCE = 64
_BEYOND_DEVICES = 2  # They compile while the others run.


@dataclass(frozen=True)
class Variant:
    """One combination of a sweep's values."""

    options: Options
    settings: str  # Those that are swept, but for the target, as the command writes them.

    @property
    def target(self) -> str:
        return ", ".join(patterns_of(self.options.get("target"))) or "llvm"


def name_with(name: str, settings: str) -> str:
    return f"{name} ({settings})" if settings else name


def variants_of(kind: Kind, each_target: Sequence[str], options: Options) -> list[Variant]:
    if isinstance(each_target, str) or (each_target and "target" in options):
        raise InputError("each_target is a list of targets, which takes the place of target")
    given = cast(dict[str, Any], options)
    # Each has an option, the name of a dimension or none, and the values.
    axes: list[tuple[str, str, Sequence[Any]]] = [("target", "", each_target)] * bool(each_target)
    if isinstance(given.get("threads"), list | tuple):
        axes.append(("threads", "", given["threads"]))
    if isinstance(dims := given.get("dims"), dict):
        axes += [
            ("dims", name, dims[name]) for name in sorted(dims) if isinstance(dims[name], list)
        ]
    if isinstance(given.get("precision"), list | tuple):
        axes.append(("precision", "", given["precision"]))
    if not 0 < math.prod(len(values) for *_, values in axes) <= _MOST_VARIANTS:
        raise InputError(f"a sweep has from 1 to {_MOST_VARIANTS} combinations")

    variants = []
    for chosen in product(*(values for *_, values in axes)):
        own = given.copy()
        words = []
        for (option, name, values), value in zip(axes, chosen, strict=True):
            own[option] = {**own[option], name: value} if name else value
            if option != "target" and len(values) > 1:
                words.append(value if option == "precision" else f"{name or option}={value}")
        check_options(kind, cast(Options, own))
        variants.append(Variant(cast(Options, own), ", ".join(words)))
    return variants


def fan_out(
    connection: Connection, perform: Callable[[_T], _R], trials: Sequence[_T], *, has_timeout: bool
) -> tuple[_R, ...]:
    """Performs enough at once to keep the farm's devices busy."""
    runners = connection.runners()
    devices = sum(len(runner.devices) for runner in runners)
    # A deadline must not run out behind the suite's own cases.
    at_once = len(runners) if has_timeout else devices + _BEYOND_DEVICES
    pool = ThreadPoolExecutor(min(max(at_once, 1), _MOST_AT_ONCE))
    try:
        return tuple(pool.map(perform, trials))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
