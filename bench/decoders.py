"""Decoders with state: a prompt and a step, and what a session costs in time and in memory."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

import tenon
from bench.interval import median_with_interval
from bench.suite import Setting, Table
from tests.support.daemon import children_of, status_bytes
from tests.support.farm import Farm
from tests.support.models.agreement import require_agreement
from tests.support.models.catalog import SMOLLM2
from tests.support.models.inputs import Tensors, normal

_T = TypeVar("_T")

_IN_FOUR_BITS = "SmolLM2, int4"
_IN_FLOAT32 = {"SmolLM2, float32": "smollm2-cached", "DistilGPT-2, float32": "distilgpt2-cached"}
_PEER = "ONNX Runtime GenAI"
_TINY = "def @main(%x: Tensor[(4), float32]) { negative(%x) }"

_ROUNDS = 7
_SECONDS = 0.2  # Of each turn.
_PROMPT, _STEPS = np.split(np.random.default_rng(0).integers(1000, size=128 + 16), [128])
_SHORT, _LONG = 200, 2000
# Both engines round activations to bytes, and a value near a tie moves the layers after it.
_TOLERANCE = 0.1


def measure_decoders(setting: Setting) -> Table:
    table = Table(["Measure", "Threads", "Tenon", "Compared with", "That", "Ratio (95% interval)"])
    with setting.cold_farm() as farm, tenon.connect(farm.address) as client:
        narrow = _compile(client, SMOLLM2)
        for threads in (1, 2):
            _add_race(narrow, threads, setting.scratch, table)
        for title, name in _IN_FLOAT32.items():
            model = _compile(client, name)
            for threads in (1, 2):
                _add_reads(title, model, threads, table)
        for threads in (1, 2):
            _add_long_cache(narrow, threads, table)
        (setting.scratch / "tiny.rly").write_text(_TINY)
        _add_empty_call(client.compile(setting.scratch / "tiny.rly"), table)
    with setting.cold_farm("memory") as farm, tenon.connect(farm.address) as client:
        _add_memory(farm, _compile(client, SMOLLM2), table)
    return table


def _folder_of(name: str) -> Path:
    return Path(os.environ["TENON_MODELS"], name)


def _compile(client: tenon.Client, name: str) -> tenon.Model:
    state = {"present.*": "past_key_values.*"}
    return client.compile(_folder_of(name) / "model.onnx", state=state, dims={"batch_size": 1})


def _inputs(tokens: Sequence[int], past: int) -> Tensors:
    mask = np.ones((1, past + len(tokens)), np.int64)
    return {"input_ids": np.array([tokens], np.int64), "attention_mask": mask}


def _in_turns(*measures: Callable[[], _T]) -> list[list[_T]]:
    """Gives the results of each, by round. Every other round goes backward."""
    results: list[list[_T]] = [[] for _ in measures]
    order = list(zip(measures, results, strict=True))
    for _ in range(_ROUNDS):
        for measure, own in order:
            own.append(measure())
        order.reverse()
    return results


def _add_row(
    table: Table,
    title: str,
    threads: object,
    ours: Sequence[float],
    other: str,
    theirs: Sequence[float],
) -> None:
    """Each side has a figure for each round."""
    ratio = median_with_interval((a / b for a, b in zip(ours, theirs, strict=True)), ".2f")
    medians = [f"{statistics.median(side):#.3g}".rstrip(".") for side in (ours, theirs)]
    table.add(title, threads, medians[0], other, medians[1], ratio)


def _ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def _add_race(model: tenon.Model, threads: int, scratch: Path, table: Table) -> None:
    prompt = _inputs(_PROMPT.tolist(), 0)
    steps = [_inputs([token], past) for past, token in enumerate(_STEPS, len(_PROMPT))]
    with (
        model.session(threads=threads) as session,
        _peer(threads, scratch) as (version, expected, time_peer),
    ):
        *_, found = map(session.run, [prompt, *steps])
        require_agreement(dict(found), expected, _TOLERANCE)

        def time_steps() -> list[float]:
            session.reset()
            session.run(prompt)
            return [_ms(partial(session.run, step)) for step in steps]

        def time_tenon() -> list[float]:
            step_ms = statistics.median(ms for _ in range(3) for ms in time_steps())
            return [_bench(model, prompt, threads)[1].prompt_ms, step_ms]

        ours, theirs = (np.transpose(side).tolist() for side in _in_turns(time_tenon, time_peer))
    for i, what in enumerate(["a prompt of 128", "a token after 128"]):
        _add_row(table, f"{_IN_FOUR_BITS}: {what}, ms", threads, ours[i], _PEER, theirs[i])
    table.notes.add(f"{_PEER} {version}")


@contextmanager
def _peer(threads: int, scratch: Path) -> Iterator[tuple[str, Tensors, Callable[[], list[float]]]]:
    """Gives its version, its last outputs and a timer. It is stopped between turns, as in race."""
    tokens, logits = scratch / "tokens.npz", scratch / "logits.npy"
    np.savez(tokens, prompt=_PROMPT, steps=_STEPS)
    arguments = map(str, [_folder_of(SMOLLM2), tokens, threads, logits])
    command = [os.environ["TENON_GENAI"], "-m", "bench.peers.onnx_runtime_genai", *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def answer() -> str:
            if not (line := peer.stdout.readline().strip() if peer.stdout else ""):
                raise RuntimeError(f"{_PEER} exited with {peer.wait()}")
            peer.send_signal(signal.SIGSTOP)
            return line

        def timer() -> list[float]:
            peer.send_signal(signal.SIGCONT)
            print(3 * _SECONDS, file=peer.stdin, flush=True)
            return [float(word) for word in answer().split()]

        try:
            yield answer(), {"logits": np.load(logits)}, timer
        finally:
            peer.kill()


def _bench(model: tenon.Model, inputs: Tensors, threads: int) -> tuple[float, tenon.StepTiming]:
    """Gives the milliseconds of a step, and the rest."""
    timing = model.bench(inputs, threads=threads, no_check=True, min_time=_SECONDS)
    if timing.steps is None:
        raise RuntimeError("the model has no state")
    return timing.median_ms, timing.steps


def _seeded_cache(model: tenon.Model, positions: int) -> Tensors:
    """It stands for a prompt, whose time and logits would dwarf the steps'."""
    return {
        port.name: normal(*(positions if extent is None else extent for extent in port.shape))
        for port in model.inputs
        if port.name in model.state.values()
    }


def _after(cache: Tensors) -> Tensors:
    return cache | _inputs([1], next(iter(cache.values())).shape[2])


def _add_reads(title: str, model: tenon.Model, threads: int, table: Table) -> None:
    inputs = _after(_seeded_cache(model, len(_PROMPT)))
    rounds = [_bench(model, inputs, threads) for _ in range(_ROUNDS)]
    rates = [steps.bytes_per_second / 1e9 for _, steps in rounds]
    peaks = [steps.peak_bytes_per_second / 1e9 for _, steps in rounds]
    _add_row(table, f"{title}: a step's reads, GB/s", threads, rates, "The read rate", peaks)


def _add_long_cache(model: tenon.Model, threads: int, table: Table) -> None:
    caches = [_seeded_cache(model, positions) for positions in (_SHORT, _LONG)]
    short_bytes, long_bytes = (sum(each.nbytes for each in cache.values()) for cache in caches)
    short, long = _in_turns(*(partial(_bench, model, _after(cache), threads) for cache in caches))
    short_ms, long_ms = ([ms for ms, _ in rounds] for rounds in (short, long))
    reading_ms = [1e3 * (long_bytes - short_bytes) / each.peak_bytes_per_second for _, each in long]
    extra_ms = np.subtract(long_ms, short_ms).tolist()
    title = f"{_IN_FOUR_BITS}: a step after {_LONG:,}, ms"
    _add_row(table, title, threads, long_ms, f"A step after {_SHORT}", short_ms)
    _add_row(
        table, "Their difference, ms", threads, extra_ms, "Reading the extra cache", reading_ms
    )


def _add_empty_call(model: tenon.Model, table: Table) -> None:
    x = np.ones(4, np.float32)

    def median_ms(run: Callable[..., object]) -> float:
        return statistics.median(_ms(partial(run, x)) for _ in range(300))

    with model.session() as session:
        calls, jobs = _in_turns(partial(median_ms, session.run), partial(median_ms, model.run))
    _add_row(table, "A session's empty call, ms", "", calls, "A job's round trip", jobs)


def _add_memory(farm: Farm, model: tenon.Model, table: Table) -> None:
    """For a farm whose runner has run nothing yet."""

    def use(session: tenon.Session) -> None:
        session.run(_inputs([1, 2, 3], 0))
        session.run(_inputs([4], 3))

    def sizes_with(count: int) -> list[float]:
        with ExitStack() as sessions:
            for _ in range(count):
                use(sessions.enter_context(model.session()))
            groups = [farm.server.pid], [farm.runner.pid], children_of(farm.runner.pid)
            return [sum(status_bytes(each, "VmRSS") for each in group) / 1e6 for group in groups]

    def add(title: str, later: list[float], other: str, earlier: list[float]) -> None:
        texts = [", ".join(f"{size:.1f}" for size in sizes) for sizes in (later, earlier)]
        ratio = f"{sum(later) / sum(earlier):.2f}"
        table.add(f"Server, runner and executors {title}, MB", "", texts[0], other, texts[1], ratio)

    history = [sizes_with(1) for _ in range(1000)]
    add("in session 1,000", history[-1], "In session 100", history[99])
    add("with 20 sessions open", sizes_with(20), "With one", history[-1])
