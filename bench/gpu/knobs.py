"""Times a workload's kernels under each setting of each of their knobs.

A trial changes one knob, in every kernel that offers the value. The `tenon` command can neither
list knobs nor set them, so this sends the API's own messages through the Python client.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.gpu.outputs import Expectation, RawTensor, read_safetensors
from tenon._api import Message, v1
from tenon._blobs import Blobs
from tenon._connection import Connection
from tenon._errors import Error
from tenon._sources import read_source
from tests.gpu.kit.deadline import Deadline

_TRIALS_AT_ONCE = 4


def _variations(kernels: Sequence[Message]) -> dict[str, list[Message]]:
    """Returns the KernelSchedules of each trial, by a name such as "stages=3"."""
    trials = defaultdict(list)
    for kernel in kernels:
        for knob in kernel.knobs:
            for option in set(knob.options) - {knob.value}:
                # Its other knobs are left unset, so that the compiler suits them to this one.
                trials[knob.name, option].append(
                    v1.KernelSchedule(
                        symbol=kernel.schedule.symbol,
                        device=kernel.schedule.device,
                        settings={knob.name: option},
                    )
                )
    return {f"{name}={option}": trials[name, option] for name, option in sorted(trials)}


@dataclass(frozen=True)
class _Trial:
    setting: str
    compiled: Message = None  # A CompileResult, unless there is an error.
    error: str = ""


class Sweep:
    """As it is made, it compiles and checks every trial of the model in `folder`."""

    def __init__(
        self,
        address: str,
        folder: Path,
        device: str,
        *,
        precision: str,
        expectation: Expectation,
        deadline: Deadline,
    ) -> None:
        self._connection = Connection(address, token=None, tls_ca=None, owner=None)
        source = read_source(folder / "model.rly", folder / "meta.json", {})
        self._connection.within(deadline.left()).upload(source.blobs)
        kind = device.partition(":")[0]
        targets = {} if kind == "cpu" else {"targets": ["llvm", kind], "default_device": kind}
        self._spec = v1.CompileSpec(source=source.message, targets=targets, precision=precision)
        self._trials: list[_Trial] = []
        default = self._compile([], deadline)
        if not (variations := _variations(default.tunable)):
            return

        blobs = Blobs()
        self._inputs = [
            v1.NamedTensor(
                name=name,
                tensor={
                    "type": {"dtype": each.dtype, "shape": each.shape},
                    "blob": blobs.add(each.data),
                },
            )
            for name, each in read_safetensors(folder / "inputs.safetensors").items()
        ]
        self._connection.within(deadline.left()).upload(blobs)

        def prepare(setting: str) -> _Trial:
            try:
                compiled = self._compile(variations[setting], deadline)
                expectation.require(self._run(compiled, deadline))
            except (Error, RuntimeError) as error:
                return _Trial(setting, error=str(error))
            return _Trial(setting, compiled)

        with ThreadPoolExecutor(_TRIALS_AT_ONCE) as pool:
            self._trials = [_Trial("default", default), *pool.map(prepare, variations)]

    def time(self, seconds: float, deadline: Deadline) -> list[dict[str, Any]]:
        """Returns a row for each trial. One with wrong outputs has an error, and no times."""
        rows = []
        for trial in self._trials:
            row: dict[str, Any] = {"setting": trial.setting}
            try:
                row |= (
                    {"error": trial.error} if trial.error else self._time(trial, seconds, deadline)
                )
            except Error as error:
                row["error"] = str(error)
            rows.append(row)
        return rows

    def _compile(self, schedules: list[Message], deadline: Deadline) -> Message:
        spec = v1.JobSpec(kind="JOB_KIND_COMPILE", compile=self._spec)
        spec.compile.tuning.lists_knobs = True
        spec.compile.tuning.schedules.extend(schedules)
        return self._perform(spec, deadline).compile

    def _run(self, compiled: Message, deadline: Deadline) -> dict[str, RawTensor]:
        spec = v1.JobSpec(kind="JOB_KIND_RUN", artifact=compiled.artifact, inputs=self._inputs)
        outputs = {}
        for each in self._perform(spec, deadline).execution.outputs:
            tensor, connection = each.tensor, self._connection.within(deadline.left())
            data = connection.download(tensor.blob) if tensor.HasField("blob") else tensor.data
            outputs[each.name] = RawTensor(
                tensor.type.dtype, list(tensor.type.shape), memoryview(data)
            )
        return outputs

    def _time(self, trial: _Trial, seconds: float, deadline: Deadline) -> dict[str, Any]:
        spec = v1.JobSpec(
            kind="JOB_KIND_BENCH",
            artifact=trial.compiled.artifact,
            inputs=self._inputs,
            bench={"skips_check": True, "profile": True, "min_time_ms": round(1000 * seconds)},
        )
        execution = self._perform(spec, deadline).execution
        kernels = {
            each.schedule.symbol: {"settings": {k.name: k.value for k in each.knobs}, "ms": 0.0}
            for each in trial.compiled.tunable
        }
        for launch in execution.bench.profile:
            kernels.setdefault(launch.symbol, {"ms": 0.0})["ms"] += launch.median_ms
        return {"median_ms": execution.bench.median_ms, "kernels": kernels}

    def _perform(self, spec: Message, deadline: Deadline) -> Message:
        if not (seconds := deadline.left()):
            raise Error("no time was left for it")
        spec.timeout_ms = max(round(1000 * seconds), 1)
        event = self._connection.within(seconds).submit_and_wait(spec)
        if event.HasField("error"):
            raise Error(event.error.message)
        return event.result
