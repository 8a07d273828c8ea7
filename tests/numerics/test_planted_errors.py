"""Whatever an output looks like, its right values pass, and none with an error of 5% does."""

from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from tests.support.models.agreement import run_onnxruntime
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal
from tests.support.models.quantized import write_quantized
from tests.support.models.seeded_resnet import seeded_resnet

ROWS, DEPTH, COLUMNS = 16, 64, 128


@dataclass
class Output:
    """Where it is `live`, the right value is `base` plus a signal whose size is `unit`."""

    model: object
    inputs: dict
    right: np.ndarray
    base: object = 0.0
    unit: object = 1.0
    live: object = True
    resolves_one_element: bool = True


def layers(save, seed, *, dtype=np.float32, depth=1, base=0.0, unit=1.0, live=True, fill=None):
    """Products whose result is about normal, times `unit`, plus `base`; or else `fill`."""
    graph, random = GraphBuilder(), np.random.default_rng(seed)
    inputs = {"x": normal(ROWS, DEPTH, seed=seed).astype(dtype)}
    y, right = graph.input("x", [ROWS, DEPTH], dtype), inputs["x"].astype(np.float64)
    for width in [DEPTH] * (depth - 1) + [COLUMNS]:
        weight = random.normal(0, DEPTH**-0.5, (DEPTH, width)).astype(dtype)
        y, right = graph.node("MatMul", y, graph.constant(weight)), right @ weight.astype(float)
    unit, base = np.asarray(unit, dtype), np.asarray(base, dtype)
    y = graph.node("Add", graph.node("Mul", y, graph.constant(unit)), graph.constant(base))
    unit, base = unit.astype(float), base.astype(float)
    right = right * unit + base
    if fill is not None:
        y = graph.node("Where", graph.constant(live), y, graph.constant(np.asarray(fill, dtype)))
        right = np.where(live, right, fill)
    exact = dtype == np.float32
    return Output(save(graph.model(y)), inputs, right.astype(dtype), base, unit, live, exact)


def kept(share, seed):
    return np.random.default_rng(seed).random((ROWS, COLUMNS)) < share


def masked(save, seed, *, fill, share, dtype=np.float32):
    return layers(save, seed, dtype=dtype, live=kept(1 - share, seed), fill=fill)


def masked_by_adding(save, seed, *, dtype=np.float32):
    live = kept(0.1, seed)
    return layers(save, seed, dtype=dtype, base=np.where(live, 0, -1e4), live=live)


def outliers(save, seed):
    live = kept(0.99, seed)
    return layers(save, seed, unit=np.where(live, 1, 1e9), live=live)


def small_rows(save, seed, *, dtype=np.float32, least=-6):
    unit = np.logspace(least, -least, ROWS)[:, None]
    return layers(save, seed, dtype=dtype, unit=unit, live=unit < 0.1)


def int8(save, seed):
    path = save(seeded_resnet(bottleneck=False, width=8, image=(32, 32), batch=32, seed=seed))
    inputs = {"image": normal(32, 3, 32, 32, seed=seed)}
    path = write_quantized(path, [inputs], path.with_name("int8.onnx"))
    right = run_onnxruntime(path, inputs)["logits"]
    return Output(path, inputs, right, unit=right.std(), resolves_one_element=False)


OUTPUTS = {
    "a_few_masked": partial(masked, fill=-1e9, share=0.02),
    "half_masked": partial(masked, fill=-3.4e38, share=0.5),
    "nearly_all_masked": partial(masked, fill=-1e4, share=0.99),
    "masked_by_infinity": partial(masked, fill=-np.inf, share=0.9),
    "masked_in_float16": partial(masked, fill=-65504, share=0.9, dtype=np.float16),
    "masked_by_adding": masked_by_adding,
    "masked_by_adding_in_float16": partial(masked_by_adding, dtype=np.float16),
    "sparse": partial(masked, fill=0, share=0.98),
    "outliers": outliers,
    "offset": partial(layers, base=1e4),
    "offset_of_each_row": partial(layers, base=300 * np.arange(1, ROWS + 1)[:, None]),
    "offset_in_float16": partial(layers, base=30, dtype=np.float16),
    "small_rows": small_rows,
    "small_rows_in_float16": partial(small_rows, dtype=np.float16, least=-2),
    "float16": partial(layers, dtype=np.float16, depth=6),
    "bfloat16": partial(layers, dtype=ml_dtypes.bfloat16, depth=3),
    "int8": int8,
}


def errors_of(output, seed):
    """Each is 5% of the signal."""
    random = np.random.default_rng(seed)
    signal = output.right.astype(float) - output.base
    yield "gain", 0.05 * signal
    yield "loss", -0.05 * signal
    yield "offset", np.broadcast_to(0.05 * output.unit, signal.shape)
    yield "noise", 0.05 * output.unit * random.choice([-1, 1], signal.shape)
    if output.resolves_one_element:
        one = np.zeros(signal.size)
        one[random.choice(np.flatnonzero(output.live & (abs(signal) > output.unit)))] = 0.05
        yield "one element", one.reshape(signal.shape) * np.where(output.live, signal, 0)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", OUTPUTS)
def test_no_error_of_five_percent_passes(client, save, kind, seed):
    output = OUTPUTS[kind](save, seed)
    model = client.compile(output.model)
    assert model.check(output.inputs)
    assert model.check(output.inputs, expected=[output.right])
    passed = [
        name
        for name, error in errors_of(output, seed)
        for wrong in [output.right.astype(float) + np.where(output.live, error, 0)]
        if model.check(output.inputs, expected=[wrong.astype(output.right.dtype)])
    ]
    assert passed == []


@pytest.mark.parametrize("size", [1, 2, 3, 10])
def test_one_value_among_masks_is_still_compared(client, save, size):
    graph = GraphBuilder()
    mask = graph.constant(np.float32([0] + [-1e9] * (size - 1)))
    model = client.compile(save(graph.model(graph.node("Add", graph.input("x", [size]), mask))))
    x = normal(size)
    right = np.float32([x[0]] + [-1e9] * (size - 1))
    assert model.check([x], expected=[right])
    right[0] *= 1.05
    assert not model.check([x], expected=[right])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_small_probabilities_are_compared(client, save, dtype):
    graph = GraphBuilder()
    weight = (normal(DEPTH, 1000, seed=1) / 4).astype(dtype)
    logits = graph.node("MatMul", graph.input("x", [4, DEPTH], dtype), graph.constant(weight))
    model = client.compile(save(graph.model(graph.node("Softmax", logits))))
    x = normal(4, DEPTH).astype(dtype)
    right = np.exp(x.astype(float) @ weight.astype(float))
    right /= right.sum(axis=1, keepdims=True)
    assert model.check([x])
    assert model.check([x], expected=[right.astype(dtype)])
    wrong = np.where(right < 1e-3, 1.05 * right, right)
    assert not model.check([x], expected=[wrong.astype(dtype)])
