"""What jobs give."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from tenon._accuracy import Kept, Layer, cause_of, layer_table
from tenon._api import Message
from tenon._tables import Printable, duration, table

_PREVIEWED = 6
_EMULATED = "\n(on an emulated GPU)"
_EXPECTED = {
    "reference": "the float64 reference",
    "expected": "the expected values",
    "stateless": "the model without state",
    "model": "the other model",
    "pytorch": "PyTorch's own result",
}


def _verdict_of(message: Message) -> str:
    """Empty for none, or for one that is newer than this client."""
    values = message.DESCRIPTOR.fields_by_name["verdict"].enum_type.values_by_number
    value = values.get(message.verdict)
    return str(value.name).removeprefix("VERDICT_").lower() if value and value.number else ""


def _compared_with(execution: Message) -> str:
    if not execution.HasField("check"):
        return ""
    if execution.check.HasField("step"):
        return "stateless"
    if execution.check.against_model:
        return "model"
    return "reference" if execution.check.against_reference else "expected"


@dataclass(frozen=True)
class Port:
    """An input or an output of a model. An open extent is None."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]
    # For an open input of an ONNX model: the name of each axis, and the sizes that it may have.
    dims: tuple[str | None, ...] = ()
    ranges: tuple[tuple[int, int] | None, ...] = ()

    @classmethod
    def of(cls, port: Message) -> Self:
        shape = tuple(None if extent < 0 else extent for extent in port.type.shape)
        dims = tuple(axis.name or None for axis in port.dimensions)
        ranges = tuple(
            (axis.range.least, axis.range.most) if axis.HasField("range") else None
            for axis in port.dimensions
        )
        return cls(port.name, port.type.dtype, shape, dims, ranges)

    def __str__(self) -> str:
        extents = ["?" if extent is None else str(extent) for extent in self.shape]
        described = zip(self.shape, self.dims, self.ranges, strict=False)
        for axis, (extent, name, ends) in enumerate(described):
            if extent is None and name:
                extents[axis] = f"{name}={ends[0]}..{ends[1]}" if ends else name
        return f"{self.name}: {self.dtype}[{', '.join(extents)}]"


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
        return cls(*(getattr(launch, each.name) for each in fields(cls)))


class Outputs(Printable, dict[str, Any]):
    """The outputs of a run, by name. Each is an array, or a list of them for a sequence."""

    emulated: bool = False
    profile: tuple[KernelTraffic, ...] = ()

    @classmethod
    def of(cls, arrays: dict[str, Any], execution: Message) -> Self:
        outputs = cls(arrays)
        outputs.emulated = execution.emulated
        outputs.profile = tuple(map(KernelTraffic.of, execution.traffic))
        return outputs

    def __str__(self) -> str:
        rows = [("OUTPUT", "TYPE", "VALUES")]
        for name, array in self.items():
            if isinstance(array, list):
                rows.append((name, f"a sequence of {len(array)}", ""))
                continue
            values = [str(value) for value in array.flat[:_PREVIEWED]] + ["..."] * (
                array.size > _PREVIEWED
            )
            rows.append((name, f"{array.dtype.name}{list(array.shape)}", f"[{', '.join(values)}]"))
        return table(rows) + _EMULATED * self.emulated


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
    verdict: str = ""  # "rounding", "tie", "difference", "suspect_expected" or "inconclusive".
    gain: float = 0  # Where it is more than rounding gives, as a share of the signal.
    offset: float = 0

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
            _verdict_of(output),
            output.gain,
            output.offset,
        )


@dataclass(frozen=True)
class Reproducer:
    """A small module that shows a difference. Its folder has a replay.sh."""

    nodes: tuple[str, ...]
    folder: Path


@dataclass(frozen=True)
class Divergence:
    """The first kernel whose `output` is wrong for its own inputs."""

    kernel: str
    nodes: tuple[str, ...]
    optimization: str  # The first with which it is wrong.
    output: OutputCheck
    shrunk: Reproducer | None = None

    @classmethod
    def of(cls, found: Message, shrunk: Reproducer | None) -> Self:
        output = OutputCheck.of(found.output)
        return cls(found.kernel, tuple(found.nodes), found.optimization, output, shrunk)

    def __str__(self) -> str:
        text = f"the kernel {self.kernel}, of {', '.join(self.nodes)}"
        text += f"\n  the error comes with: {self.optimization}"
        if self.shrunk is None:
            return text
        script = self.shrunk.folder / "replay.sh"
        return f"{text}\n  shrunk to {', '.join(self.shrunk.nodes)}: run {script}"


@dataclass(frozen=True)
class CheckReport(Printable):
    """The outcome of a check. It is true if the check passed."""

    job: str
    runner: str
    passed: bool
    outputs: tuple[OutputCheck, ...]
    emulated: bool = False
    compared_with: str = "expected"  # Or "reference", "stateless", "model" or "pytorch".
    unchecked: tuple[str, ...] = ()  # The outputs of which nothing was expected.
    first_divergence: Divergence | None = None
    no_divergence: str = ""  # Why there is none, if one was looked for.
    # For a model with state: the call whose `outputs` these are. The prompt is 0. It is the first
    # that differs, or else the last.
    step: int | None = None
    layers: tuple[Layer, ...] = ()
    worst_layer: str | None = None  # The node that adds most error.
    worst_cause: str = ""  # As a Layer's.
    no_layers: str = ""  # Why there are none, if they were asked for.
    top1: dict[str, float] = field(default_factory=dict)  # By output: the share of rows that agree.
    keep: Kept | None = None

    @classmethod
    def of(cls, job: str, result: Message, shrunk: Reproducer | None) -> Self:
        execution = result.execution
        has_divergence = result.HasField("first_divergence")
        layers = tuple(map(Layer.of, result.layers.layers))
        has_worst = result.layers.HasField("worst")
        return cls(
            job,
            execution.runner,
            execution.check.passed,
            tuple(map(OutputCheck.of, execution.check.outputs)),
            execution.emulated,
            _compared_with(execution),
            tuple(execution.check.unchecked),
            Divergence.of(result.first_divergence, shrunk) if has_divergence else None,
            result.no_divergence,
            execution.check.step if execution.check.HasField("step") else None,
            layers,
            result.layers.worst_node if has_worst else None,
            (cause_of(result.layers.worst_added) or layers[result.layers.worst].cause)
            if has_worst
            else "",
            result.no_layers,
            {top.output: top.agreed / top.rows for top in execution.check.top1 if top.rows},
            Kept.of(result.keep) if result.HasField("keep") else None,
        )

    @property
    def max_abs_error(self) -> float:
        return max((output.max_abs_error for output in self.outputs), default=0.0)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        headings = "OUTPUT", "STATUS", "MISMATCHES", "MAX ERROR", "RTOL", "ATOL", "VERDICT"
        rows = [
            (
                each.name,
                "passed" if each.passed else "failed",
                each.mismatches,
                f"{each.max_abs_error:.3g}",
                f"{each.rtol:.3g}",
                f"{each.atol:.3g}",
                each.type_mismatch or each.verdict,
            )
            for each in self.outputs
        ]
        rows += [(name, "not compared", 0, "", "", "", "") for name in self.unchecked]
        against = f"\n(against {_EXPECTED[self.compared_with]})" * (
            self.compared_with != "expected"
        )
        if self.step is not None:
            call = f"step {self.step}" if self.step else "the prompt"
            which = "the last" if self.passed else "the first that differs"
            against = f"\n(against {_EXPECTED['stateless']}, at {call}, which is {which})"
        text = table([headings, *rows]) + against + _EMULATED * self.emulated + self._inquiry()
        if self.first_divergence is not None:
            return f"{text}\nfirst divergence: {self.first_divergence}"
        return f"{text}\nno first divergence: {self.no_divergence}" if self.no_divergence else text

    def _inquiry(self) -> str:
        lines = [layer_table(self.layers)] if self.layers else []
        if self.worst_layer is not None:
            lines.append(f"worst layer: {self.worst_layer} {self.worst_cause}".rstrip())
        lines += [f"no layers: {self.no_layers}"] * bool(self.no_layers)
        lines += [f"top-1 agrees in {name}: {share:.1%}" for name, share in self.top1.items()]
        lines += [f"kept in float32: {self.keep}"] * (self.keep is not None)
        return "".join(f"\n{line}" for line in lines)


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
        return cls(*(getattr(launch, each.name) for each in fields(cls)))


@dataclass(frozen=True)
class Comparison:
    """A model beside another. `ratio` is its time over the other's."""

    verdict: str  # "faster", "slower" or "no difference".
    ratio: float
    ci95: tuple[float, float]
    against_ms: float
    outputs_differ: bool
    outputs_inconclusive: bool = False  # Both are NaN or infinite, which shows nothing.

    @classmethod
    def of(cls, found: Message) -> Self:
        verdict = _verdict_of(found).replace("_", " ")
        interval = found.ci95_low, found.ci95_high
        outputs = found.outputs_differ, found.outputs_inconclusive
        return cls(verdict, found.ratio, interval, found.against.median_ms, *outputs)

    def __str__(self) -> str:
        low, high = self.ci95
        interval = f"95% interval: {low:.3f} to {high:.3f}"
        remark = ", with other outputs" * self.outputs_differ
        remark += "; whether the outputs agree is inconclusive" * self.outputs_inconclusive
        return f"{self.verdict}: {self.ratio:.3f} times as long ({interval}){remark}"


@dataclass(frozen=True)
class KernelChange:
    """The time of some launches in one call, beside the baseline's for the same nodes."""

    symbol: str
    origin: str
    ms: float
    baseline_ms: float


@dataclass(frozen=True)
class BaselineComparison:
    """A model beside its baseline. `kernels` account for a slowdown."""

    verdict: str  # As a Comparison's.
    ratio: float
    unpaired: str  # If the two were not timed in turns: why.
    kernels: tuple[KernelChange, ...]

    @classmethod
    def of(cls, found: Message) -> Self:
        causes = (KernelChange(k.symbol, k.origin, k.ms, k.baseline_ms) for k in found.causes)
        return cls(_verdict_of(found).replace("_", " "), found.ratio, found.unpaired, tuple(causes))

    def __str__(self) -> str:
        text = f"{self.verdict}: {self.ratio:.3f} times as long"
        text += f"; the verdict is unpaired, since {self.unpaired}" * bool(self.unpaired)
        return text + "".join(f"; {each.symbol} takes {duration(each.ms)}" for each in self.kernels)


@dataclass(frozen=True)
class StepTiming:
    """What the benchmark of a model with state adds to the figures of one step."""

    prompt_ms: float
    prompt_ci95_ms: tuple[float, float]
    prompt_positions: int
    prompt_profile: tuple[KernelTime, ...]
    bytes: float  # That a step reads.
    bytes_per_second: float
    peak_bytes_per_second: float  # Measured.

    @classmethod
    def of(cls, bench: Message) -> Self:
        steps, prompt = bench.steps, bench.steps.prompt
        return cls(
            prompt.median_ms,
            (prompt.ci95_low_ms, prompt.ci95_high_ms),
            steps.prompt_positions,
            tuple(map(KernelTime.of, prompt.profile)),
            steps.bytes,
            steps.bytes / bench.median_ms * 1e3,
            steps.peak_bytes_per_second,
        )


@dataclass(frozen=True)
class Timing(Printable):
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
    compared_with: str = ""  # If it is `checked`: as in a CheckReport.
    steps: StepTiming | None = None  # For a model with state, of which a sample is one step.
    baseline: BaselineComparison | None = None
    artifact: tuple[str, int] | None = None  # Its digest and its size, if the job compiled it.

    @classmethod
    def of(cls, job: str, result: Message) -> Self:
        execution, bench, artifact = (
            result.execution,
            result.execution.bench,
            result.compile.artifact,
        )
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
            tuple((each.name, value) for each, value in bench.environment.ListFields()),
            Comparison.of(bench.comparison) if bench.HasField("comparison") else None,
            _compared_with(execution),
            StepTiming.of(bench) if bench.HasField("steps") else None,
            BaselineComparison.of(result.baseline) if result.HasField("baseline") else None,
            (artifact.digest, artifact.size) if artifact.digest else None,
        )

    def __str__(self) -> str:
        low, high = map(duration, self.ci95_ms)
        expected = _EXPECTED.get(self.compared_with)
        rows: list[tuple[str, object]] = [
            ("median", f"{duration(self.median_ms)} (95% interval: {low} to {high})"),
            ("min", duration(self.min_ms)),
            ("p95", duration(self.p95_ms)),
            ("samples", self.samples),
            ("outputs", f"checked against {expected}" if expected else "not checked"),
            ("runner", self.runner),
            ("threads", self.threads),
        ]
        if self.comparison is not None:
            rows += [
                ("against", duration(self.comparison.against_ms)),
                ("verdict", self.comparison),
            ]
        if (steps := self.steps) is not None:
            rate, peak = steps.bytes_per_second / 1e9, steps.peak_bytes_per_second / 1e9
            rows[0] = "step", rows[0][1]
            rows.insert(0, ("prompt", f"{duration(steps.prompt_ms)}, for {steps.prompt_positions}"))
            rows.append(("reads", f"{rate:.1f} GB/s, of a measured {peak:.1f}"))
        rows += [("warning", warning) for warning in self.warnings]
        return table(rows) + (f"\n\n{self._profile_table()}" if self.profile else "")

    def _profile_table(self) -> str:
        total = sum(kernel.median_ms for kernel in self.profile) or 1
        kernels: dict[tuple[str, str], list[KernelTime]] = {}
        for launch in self.profile:
            kernels.setdefault((launch.device, launch.symbol), []).append(launch)
        times = {key: sum(each.median_ms for each in own) for key, own in kernels.items()}
        rows = []
        for key in sorted(kernels, key=lambda key: -times[key]):
            named, rest = kernels[key][:2], kernels[key][2:]
            computes = [each.origin for each in named] + [f"and {len(rest)} more"] * bool(rest)
            share = f"{times[key] / total:5.1%}"
            rows.append(
                (duration(times[key]), share, len(kernels[key]), key[1], "; ".join(computes))
            )
        return table([("TIME", "SHARE", "LAUNCHES", "KERNEL", "COMPUTES"), *rows])


@dataclass(frozen=True)
class Tuning(Printable):
    """The outcome of a search for schedules. `improved` has the new settings of each kernel."""

    job: str
    runner: str
    threads: int
    before_ms: float
    ratio: float
    kernels: int
    trials: int
    candidates: int
    rejected: int
    improved: dict[str, dict[str, int]]

    @classmethod
    def of(cls, job: str, result: Message) -> Self:
        first, found = result.execution, result.tune
        return cls(
            job,
            first.runner,
            first.threads,
            first.bench.median_ms,
            found.ratio,
            found.kernels,
            found.trials,
            found.candidates,
            found.rejected,
            {each.symbol: dict(each.settings) for each in found.improved},
        )

    @property
    def after_ms(self) -> float:
        return self.before_ms * self.ratio

    def __str__(self) -> str:
        return table(
            [
                ("time", f"{duration(self.after_ms)}, from {duration(self.before_ms)}"),
                ("improved kernels", f"{len(self.improved)} of {self.kernels}"),
                ("schedules", f"{self.candidates} tried, {self.rejected} rejected"),
                ("trials", self.trials),
                ("runner", self.runner),
                ("threads", self.threads),
            ]
        )
