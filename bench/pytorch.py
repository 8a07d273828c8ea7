"""`torch.compile(backend="tenon")` beside eager PyTorch and Inductor.

It runs in the environment that has PyTorch. The weights are random, which changes no time.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import transformers

import tenon
from tests.support.entry_points import publish_entry_points
from tests.support.farm import start_farm

_VISION = (
    *("resnet18", "resnet50", "mobilenetv3_large_100", "efficientnet_b0", "convnext_atto"),
    "vit_tiny_patch16_224",
)
_TEXT = {
    "BERT, as MiniLM-L6": transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    ),
    "DistilBERT": transformers.DistilBertConfig(),
    "GPT-2, 4 layers": transformers.GPT2Config(n_layer=4, use_cache=False),
    "Llama, 4 layers of 512": transformers.LlamaConfig(
        hidden_size=512,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=4,
        intermediate_size=1376,
        use_cache=False,
    ),
}
_ROUNDS = 7
_ROUND_SECONDS = 0.15
_SETTLING_SECONDS = 0.05  # For the last engine's threads to stop spinning.

_Example = Callable[[int], torch.Tensor]  # From a batch size.


def _build(name: str) -> tuple[torch.nn.Module, _Example]:
    torch.manual_seed(0)
    if name in _TEXT:
        model = transformers.AutoModel.from_config(_TEXT[name])
        return model.eval(), lambda batch: torch.randint(1000, (batch, 128))
    # A new batch norm scales by nothing, so that some networks' signals would vanish.
    model = timm.create_model(name)
    for part in model.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.momentum = None
            torch.nn.init.uniform_(part.weight, 0.2, 0.6)
    model(torch.randn(4, 3, 224, 224))
    return model.eval(), lambda batch: torch.randn(batch, 3, 224, 224)


def _error(engine: Any, model: Any, x: torch.Tensor) -> float:
    """As a share of the largest output."""
    found, expected = (y if torch.is_tensor(y) else y[0] for y in (engine(x), model(x)))
    return float((found - expected).abs().max() / expected.abs().max())


def _medians(calls: list[Callable[[], object]]) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for call, own in zip(calls, times, strict=True):
            time.sleep(_SETTLING_SECONDS)
            call()
            end = time.perf_counter() + _ROUND_SECONDS
            while (start := time.perf_counter()) < end:
                call()
                own.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(own) for own in times]


def _measure(name: str) -> None:
    client = tenon.connect()

    def compiles() -> int:
        return sum(job.kind == "compile" for job in client.jobs(limit=1000))

    model, example = _build(name)
    x = example(1)
    ours, inductor = torch.compile(model, backend="tenon"), torch.compile(model)
    inductor(x)
    start = time.perf_counter()
    errors = [_error(ours, model, x)]
    first = time.perf_counter() - start
    times = _medians([partial(engine, x) for engine in (ours, model, inductor)])
    before = compiles()
    errors += [_error(ours, model, example(batch)) for batch in (2, 5, 3)]
    cells = [f"{ms:.1f}" for ms in times] + [f"{min(times[1:]) / times[0]:.2f}", f"{first:.0f}"]
    print(
        f"| {name} | {' | '.join(cells)} | {max(errors):.0e} | {compiles() - before} |", flush=True
    )


def _measure_call() -> None:
    layer, x = torch.nn.Linear(4, 4).eval(), torch.ones(1, 4)
    engines = torch.compile(layer, backend="tenon"), layer, torch.compile(layer)
    times = _medians([partial(engine, x) for engine in engines])
    print(f"| A call of one small layer | {' | '.join(f'{ms:.3f}' for ms in times)} | | | | |")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        if len(sys.argv) > 1:
            publish_entry_points(Path(scratch))
            _measure(sys.argv[1]) if sys.argv[1] else _measure_call()
            return
        columns = ["Median, ms", "Tenon", "Eager", "Inductor", "Speed-up", "First call, s"]
        columns += ["Largest error", "Compiles for three more batch sizes"]
        print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}", flush=True)
        with start_farm(Path(os.environ["TENON_BIN"]), Path(scratch)) as farm:
            # A process for each, since Dynamo limits how often one function is compiled.
            variables = os.environ | {"TENON_SERVER": farm.address}
            for name in *_VISION, *_TEXT, "":
                subprocess.run(
                    [sys.executable, "-m", __spec__.name, name], env=variables, check=True
                )


if __name__ == "__main__":
    main()
