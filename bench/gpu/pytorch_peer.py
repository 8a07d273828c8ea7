"""PyTorch's side of one workload, in a process of its own.

Its argument is the descriptor of a `multiprocessing` connection. Over that it gets a request,
writes the model and answers, prepares its engines and answers, and then answers each further
message with one round of timings.
"""

import fcntl
import gc
import signal
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.gpu import graph_text, workloads
from bench.gpu.catalog import Workload

# As in runner/bench/sampling.cc.
_BATCH_SECONDS = 100e-6
_WARM_UP_SECONDS = 0.04
_FEWEST_SAMPLES = 6

_CALLS_BEFORE_CAPTURE = 3

Call = Callable[[], Any]


class _OutOfTime(BaseException):
    """It is no Exception, which PyTorch's compiler may catch and go on from."""


def _raise_out_of_time(*_: object) -> NoReturn:
    raise _OutOfTime("torch.compile did not end in time")


def _median_ms(call: Call, wait: Call, seconds: float) -> float:
    """As for `tenon bench`, a sample is a call and the wait for its end, on the host's clock."""

    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
            wait()
        return time.perf_counter() - start

    batch, end = 1, time.perf_counter() + _WARM_UP_SECONDS
    while time.perf_counter() < end:
        if sample(batch) < _BATCH_SECONDS:
            batch *= 2
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < _FEWEST_SAMPLES or time.perf_counter() < end:
        samples.append(sample(batch) / batch)
    return 1e3 * statistics.median(samples)


def _as_cuda_graph(call: Call) -> Call:
    # Libraries allocate their workspaces in the first calls on a stream, which no graph may hold.
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for _ in range(_CALLS_BEFORE_CAPTURE):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        outputs = call()

    def replay() -> Any:
        graph.replay()
        return outputs

    return replay


class _Peer:
    def __init__(self, workload: Workload, device: str, folder: Path) -> None:
        self._workload = workload
        self._is_on_gpu = device != "cpu"
        self._turn = (folder.parent / "turn.lock").open("w")
        self._engines: dict[str, Call] = {}
        self._errors: dict[str, str] = {}
        self._wait: Call = lambda: None
        if self._is_on_gpu:
            torch.cuda.set_device(device)
            self._wait = torch.cuda.current_stream().synchronize
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        self._model = workloads.make(workload, device)
        self._expected = graph_text.write(self._model, workload.dtype, folder)

    def describe(self) -> dict[str, Any]:
        squares = sum(float(each.square().sum()) for each in self._expected)
        rms = (squares / sum(each.numel() for each in self._expected)) ** 0.5
        return {"torch": str(torch.__version__), "rms": rms}

    def prepare(self, engines: Sequence[str], compile_deadline: float) -> dict[str, Any]:
        """An engine that fails is left out. Each of the others has its largest error reported."""
        workload = self._workload
        torch.backends.cuda.matmul.allow_tf32 = workload.allows_tf32
        torch.backends.cudnn.allow_tf32 = workload.allows_tf32
        torch.backends.cudnn.benchmark = True
        module, inputs = workloads.convert(self._model, getattr(torch, workload.dtype))
        if convolves := workload.model == "resnet":
            module.to(memory_format=torch.channels_last)
            inputs = [each.contiguous(memory_format=torch.channels_last) for each in inputs]

        def eager() -> Any:
            return module(*inputs)

        def with_cudnn() -> Any:
            with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
                return eager()

        makers: dict[str, Callable[[], Call]] = {}
        if "eager" in engines:
            makers["eager"] = lambda: self._in_turn(eager) if convolves else eager
            makers["eager_graph"] = lambda: self._replayed(eager)
            if workload.model == "attention" and self._is_on_gpu:
                makers["cudnn_graph"] = lambda: self._replayed(with_cudnn)
        if "compiled" in engines:
            makers["compiled_graph"] = lambda: self._compile(module, inputs, compile_deadline)
        errors = {name: self._add(name, make) for name, make in makers.items()}
        if workload.is_bound_by_memory:
            copy = torch.empty_like(inputs[0])
            self._engines["copy"] = lambda: copy.copy_(inputs[0])
        self._kept = module, inputs  # A CUDA graph holds their addresses, and no reference.
        self._wait()
        gc.freeze()  # A collection of the compiler's objects would stall a sample.
        return {
            "engine_errors": self._errors,
            "max_abs_error": {name: each for name, each in errors.items() if each is not None},
            "copy_bytes": 2 * inputs[0].nbytes,
            "bytes": sum(each.nbytes for each in (*inputs, *self._expected)),
        }

    def time_round(self, seconds: float) -> dict[str, float]:
        return {name: _median_ms(call, self._wait, seconds) for name, call in self._engines.items()}

    def _add(self, name: str, make: Callable[[], Call]) -> float | None:
        try:
            call = make()
            pairs = zip(graph_text.as_tuple(call()), self._expected, strict=True)
            error = max(float((found - expected).abs().max()) for found, expected in pairs)
        except (Exception, _OutOfTime):
            self._errors[name] = traceback.format_exc(limit=-3)[-2000:]
            return None
        finally:
            fcntl.flock(self._turn, fcntl.LOCK_UN)
        self._engines[name] = call
        return error

    def _in_turn(self, call: Call) -> Call:
        """Waits until no other workload is making its first calls. `_add` ends the turn.

        cuDNN and Triton choose kernels by timing them then, and would choose badly on a busy GPU.
        """
        fcntl.flock(self._turn, fcntl.LOCK_EX)
        return call

    def _replayed(self, call: Call) -> Call:
        return _as_cuda_graph(call) if self._is_on_gpu else call

    def _compile(self, module: torch.nn.Module, inputs: list[Tensor], deadline: float) -> Call:
        def backend(graph: Any, examples: Any) -> Any:
            compiled = torch._dynamo.lookup_backend("inductor")(graph, examples)
            signal.setitimer(signal.ITIMER_REAL, 0)
            return self._in_turn(compiled)

        signal.signal(signal.SIGALRM, _raise_out_of_time)
        signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-3))
        try:
            compiled = torch.compile(module, backend=backend, fullgraph=True, dynamic=False)
            compiled(*inputs)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        self._compiled = compiled  # It owns the frozen weights that the graph reads.
        return self._replayed(lambda: compiled(*inputs))


def _serve(connection: Connection) -> None:
    request = connection.recv()
    peer = _Peer(request["workload"], request["device"], Path(request["folder"]))
    connection.send(peer.describe())
    if request["engines"]:
        connection.send(peer.prepare(request["engines"], request["compile_deadline"]))
        while True:
            connection.send(peer.time_round(connection.recv()))


if __name__ == "__main__":
    with torch.no_grad():
        _serve(Connection(int(sys.argv[1])))
