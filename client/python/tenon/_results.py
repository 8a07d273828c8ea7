"""What jobs give."""

from dataclasses import dataclass, fields
from typing import Self

from tenon._api import Message
from tenon._tensors import Array


@dataclass(frozen=True)
class Port:
    """An input or an output of a model. An open extent is None."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]

    @classmethod
    def of(cls, port: Message) -> Self:
        shape = tuple(None if extent < 0 else extent for extent in port.type.shape)
        return cls(port.name, port.type.dtype, shape)


@dataclass(frozen=True)
class KernelTraffic:
    """What one launch asked of an emulated GPU's memories. job.proto defines the counts."""

    symbol: str
    origin: str
    transactions: int
    least_transactions: int
    shared_requests: int
    bank_conflicts: int

    @classmethod
    def of(cls, launch: Message) -> Self:
        return cls(*(getattr(launch, field.name) for field in fields(cls)))


class Outputs(dict[str, Array]):
    """The outputs of a run, by name."""

    emulated: bool = False
    profile: tuple[KernelTraffic, ...] = ()

    @classmethod
    def of(cls, arrays: dict[str, Array], execution: Message) -> Self:
        outputs = cls(arrays)
        outputs.emulated = execution.emulated
        outputs.profile = tuple(map(KernelTraffic.of, execution.traffic))
        return outputs


_VERDICTS = {1: "rounding", 2: "tie", 3: "difference", 4: "suspect_expected"}


@dataclass(frozen=True)
class OutputCheck:
    """The comparison of one output. `worst` is the index, the found and the expected value."""

    name: str
    passed: bool
    mismatches: int
    max_abs_error: float
    rtol: float
    atol: float
    worst: tuple[tuple[int, ...], float, float] | None
    type_mismatch: str
    verdict: str = ""

    @classmethod
    def of(cls, output: Message) -> Self:
        worst = output.worst
        return cls(
            output.name,
            output.passed,
            output.mismatches,
            output.max_abs_error,
            output.rtol,
            output.atol,
            (tuple(worst.index), worst.found, worst.expected) if output.HasField("worst") else None,
            output.type_mismatch,
            _VERDICTS.get(output.verdict, ""),
        )


@dataclass(frozen=True)
class CheckReport:
    """The outcome of a check. It is true if the check passed."""

    job: str
    runner: str
    passed: bool
    outputs: tuple[OutputCheck, ...]
    emulated: bool = False

    @classmethod
    def of(cls, job: str, execution: Message) -> Self:
        outputs = tuple(map(OutputCheck.of, execution.check.outputs))
        return cls(job, execution.runner, execution.check.passed, outputs, execution.emulated)

    @property
    def max_abs_error(self) -> float:
        return max((output.max_abs_error for output in self.outputs), default=0.0)

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True)
class KernelTime:
    """The time of one kernel within a call."""

    symbol: str
    origin: str
    median_ms: float
    device: str = ""
    flops: float = 0
    bytes: float = 0
    peak_flops_per_second: float = 0
    peak_bytes_per_second: float = 0

    @classmethod
    def of(cls, launch: Message) -> Self:
        return cls(*(getattr(launch, field.name) for field in fields(cls)))


@dataclass(frozen=True)
class Comparison:
    """A model beside another. `ratio` is its time over the other's."""

    verdict: str  # "faster", "slower" or "no difference".
    ratio: float
    ci95: tuple[float, float]
    against_ms: float
    outputs_differ: bool

    @classmethod
    def of(cls, found: Message) -> Self:
        verdict = {2: "faster", 3: "slower"}.get(found.verdict, "no difference")
        interval = found.ci95_low, found.ci95_high
        return cls(verdict, found.ratio, interval, found.against.median_ms, found.outputs_differ)


@dataclass(frozen=True)
class Timing:
    """The outcome of a benchmark. A sample is one whole call on the runner."""

    job: str
    runner: str
    threads: int
    samples: int
    median_ms: float
    min_ms: float
    p95_ms: float
    ci95_ms: tuple[float, float]
    profile: tuple[KernelTime, ...]
    checked: bool = False
    warnings: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    comparison: Comparison | None = None

    @classmethod
    def of(cls, job: str, execution: Message) -> Self:
        bench = execution.bench
        return cls(
            job,
            execution.runner,
            execution.threads,
            bench.samples,
            bench.median_ms,
            bench.min_ms,
            bench.p95_ms,
            (bench.ci95_low_ms, bench.ci95_high_ms),
            tuple(map(KernelTime.of, bench.profile)),
            execution.HasField("check"),
            tuple(bench.warnings),
            tuple((field.name, value) for field, value in bench.environment.ListFields()),
            Comparison.of(bench.comparison) if bench.HasField("comparison") else None,
        )
