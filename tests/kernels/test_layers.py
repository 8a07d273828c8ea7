"""Layers that have loops of their own on a processor, beside ONNX Runtime. Each also gives the same
bits on any number of threads."""

import re

import numpy as np
import pytest

from tests.support.models.agreement import require_agreement, run_onnxruntime
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal

TARGETS = ["llvm", "llvm -mcpu=x86-64-v2"]


@pytest.fixture
def check(client, save):
    """Returns the names of the kernels that a call launches, without their hashes."""

    def run(graph, outputs, *cases, target="llvm"):
        path = save(graph.model(*outputs))
        model = client.compile(path, target=target)
        for inputs in cases:
            found = client.submit("run", model, inputs, threads=1).result()
            require_agreement(dict(found), run_onnxruntime(path, inputs), 2e-5)
            for threads in (3, 64):
                again = client.submit("run", model, inputs, threads=threads).result()
                for name, values in again.items():
                    assert values.tobytes() == found[name].tobytes(), (name, threads)
        main = model.emit("bytecode").partition("\nmain")[2]
        return re.findall(r"launch (\w+)_[0-9a-f]{12}", main)

    return run


def conv(graph, x, inputs, outputs, *size, group=1, **attributes):
    spread = (3 * group / (inputs * np.prod(size))) ** 0.5
    weight = graph.weight(outputs, inputs // group, *size, spread=spread)
    y = graph.node("Conv", x, weight, graph.weight(outputs, spread=0.2), group=group, **attributes)
    return graph.node("Relu", y)


def reshaped(graph, x, *shape):
    return graph.node("Reshape", x, graph.constant(list(shape)))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("width", [19, "width"])
def test_groups_of_any_width(check, target, width):
    graph = GraphBuilder()
    x = graph.input("x", [2, 48, 7, width])
    settings = [(2, 1, 1), (4, 2, 1), (8, 1, 2), (16, 2, 1), (3, 1, 1), (24, 1, 1)]
    outputs = [
        conv(
            graph,
            x,
            48,
            48,
            3,
            3,
            group=48 // size,
            strides=[s] * 2,
            dilations=[d] * 2,
            pads=[d] * 4,
        )
        for size, s, d in settings
    ]
    sizes = [3, 19, 40] if width == "width" else [width]
    kernels = check(graph, outputs, *({"x": normal(2, 48, 7, n)} for n in sizes), target=target)
    assert all("relu" in name for name in kernels if "conv2d" in name) or width == "width"


def test_an_infinity_stays_in_its_group(client):
    graph, x = GraphBuilder(), normal(1, 32, 6, 6)
    y = conv(graph, graph.input("x", x.shape), 32, 32, 3, 3, group=8, pads=[1] * 4)
    model = client.compile(graph.model(y))
    before = model.run({"x": x})[y]
    x[0, 5, 3, 3] = np.inf
    others = [*range(4), *range(8, 32)]
    np.testing.assert_array_equal(model.run({"x": x})[y][:, others], before[:, others])


@pytest.mark.parametrize("target", TARGETS)
def test_wide_windows_wide_dilations_and_few_columns(check, target):
    graph = GraphBuilder()
    x = graph.input("x", [1, 20, 13, 45])
    outputs = [
        conv(graph, x, 20, 20, 13, 31, group=20, pads=[6, 15] * 2),
        conv(graph, x, 20, 20, 3, 5, group=20, dilations=[2, 20], pads=[2, 40] * 2),
        conv(graph, x, 20, 70, 3, 3, dilations=[9, 30], pads=[9, 30] * 2),
        conv(graph, x, 20, 33, 3, 3, dilations=[12, 1], pads=[12, 1, 11, 0]),
        *(conv(graph, x, 20, count, 1, 1) for count in (1, 16, 17, 48, 80)),
    ]
    check(graph, outputs, {"x": normal(1, 20, 13, 45)}, target=target)


@pytest.mark.parametrize("shape", [(1, 136, 7, 7), (1, 72, 11, 9), (2, 32, 45, 37)])
def test_winograd_for_few_tiles_and_many(check, shape):
    graph = GraphBuilder()
    y = conv(graph, graph.input("x", shape), shape[1], 104, 3, 3, pads=[1] * 4)
    check(graph, [y], {"x": normal(*shape)})


def test_a_chain_in_any_number_of_bands(check):
    graph = GraphBuilder()
    y = conv(graph, graph.input("x", [2, 8, 57, 61]), 8, 96, 1, 1)
    y = conv(graph, conv(graph, y, 96, 96, 3, 3, group=96, pads=[1] * 4), 96, 24, 1, 1)
    assert any("link" in name for name in check(graph, [y], {"x": normal(2, 8, 57, 61)}))


@pytest.mark.parametrize("axis", [1, 2])
def test_a_concatenation_and_a_pad_are_written_in_place(check, axis):
    graph = GraphBuilder()
    x = conv(graph, graph.input("x", [2, 5, 11, 9]), 5, 21, 1, 1)
    pooled = graph.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    parts = conv(graph, x, 21, 21, 1, 1), x, conv(graph, x, 21, 21, 3, 3, pads=[1] * 4), pooled
    y = conv(graph, graph.node("Concat", *parts, axis=axis), 84 if axis == 1 else 21, 10, 1, 1)
    y = conv(graph, y, 10, 7, 2, 4, strides=[2, 1], pads=[1, 0, 2, 3])
    kernels = check(graph, [y], {"x": normal(2, 5, 11, 9)})
    assert "concatenate" not in kernels
    assert kernels[-3:-1] == ["conv2d_add_relu_pad", "conv2d_add_relu"]


@pytest.mark.parametrize("groups", [2, 3])
def test_a_channel_shuffle_stays_channels_last(check, groups):
    graph = GraphBuilder()
    x = conv(graph, graph.input("x", [1, 18, 5, 7]), 18, 18, 1, 1)
    y = graph.node("Concat", *(conv(graph, x, 18, 18, 1, 1) for _ in range(groups)), axis=1)
    y = graph.node("Transpose", reshaped(graph, y, 1, groups, 18, 5, 7), perm=[0, 2, 1, 3, 4])
    y = conv(graph, reshaped(graph, y, 1, 18 * groups, 5, 7), 18 * groups, 20, 1, 1)
    kernels = check(graph, [y], {"x": normal(1, 18, 5, 7)})
    assert sum("transpose" in name for name in kernels) == 3  # The input, the shuffle, the output.


def test_tokens_become_an_image_and_back_without_moving(check):
    graph = GraphBuilder()
    y = graph.node("MatMul", graph.input("x", [2, 35, 8]), graph.weight(8, 24, spread=0.5))
    y = reshaped(graph, graph.node("Transpose", y, perm=[0, 2, 1]), 2, 24, 5, 7)
    y = graph.node("Transpose", conv(graph, y, 24, 24, 1, 1), perm=[0, 2, 3, 1])
    y = graph.node("Tanh", reshaped(graph, y, 70, 24))
    assert check(graph, [y], {"x": normal(2, 35, 8)}) == ["matmul", "conv2d_add_relu_tanh"]


def test_a_sequence_is_not_transposed_after_its_convolutions(check):
    graph = GraphBuilder()
    y = graph.node("Transpose", conv(graph, graph.input("x", [1, 6, 30]), 6, 24, 3), perm=[0, 2, 1])
    for _ in range(2):
        y = graph.node("Add", y, graph.node("MatMul", y, graph.weight(24, 24, spread=0.3)))
    assert not any("transpose" in name for name in check(graph, [y], {"x": normal(1, 6, 30)})[1:])


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize("frames", [5, "frames"])
def test_volumes(check, group, frames):
    graph = GraphBuilder()
    x = conv(graph, graph.input("x", [2, 3, frames, 6, 7]), 3, 16, 3, 1, 2, strides=[2, 1, 1])
    y = graph.node("Add", x, conv(graph, x, 16, 16, 3, 3, 3, group=group, pads=[1] * 6))
    check(graph, [y, graph.node("GlobalAveragePool", y)], {"x": normal(2, 3, 5, 6, 7)})


def attention(graph, x, keys_from, mask, heads, size):
    def project(source, perm, *, has_bias=True):
        y = graph.node("MatMul", source, graph.weight(24, heads * size, spread=0.4))
        y = graph.node("Add", y, graph.weight(heads * size, spread=0.1)) if has_bias else y
        return graph.node("Transpose", reshaped(graph, y, 0, 0, heads, size), perm=perm)

    keys = project(keys_from, [0, 2, 3, 1], has_bias=False)
    scores = graph.node("MatMul", project(x, [0, 2, 1, 3]), keys)
    scores = graph.node("Add", graph.node("Div", scores, graph.constant(size**0.5)), mask)
    y = graph.node("MatMul", graph.node("Softmax", scores), project(keys_from, [0, 2, 1, 3]))
    return graph.node("Transpose", y, perm=[0, 2, 1, 3])


def causal(queries, keys):
    return np.triu(np.full((queries, keys), -np.inf, np.float32), 1)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("tokens", "size"), [(9, 6), (49, 32), (131, 72)])
def test_attention_is_two_kernels(check, target, tokens, size):
    graph = GraphBuilder()
    x = graph.input("x", [2, tokens, 24])
    y = attention(graph, x, x, graph.input("mask", [tokens, tokens]), 3, size)
    inputs = {"x": normal(2, tokens, 24), "mask": causal(tokens, tokens)}
    assert len(check(graph, [y], inputs, target=target)) == 2


def test_attention_of_any_lengths(check):
    graph = GraphBuilder()
    x, other = graph.input("x", [1, "queries", 24]), graph.input("other", [1, "keys", 24])
    y = attention(graph, x, other, graph.input("mask", ["queries", "keys"]), 2, 16)
    cases = [
        {"x": normal(1, q, 24), "other": normal(1, k, 24, seed=1), "mask": causal(q, k)}
        for q, k in [(1, 70), (24, 5), (25, 1), (100, 64), (61, 300)]
    ]
    assert not any("panels" in name for name in check(graph, [y], *cases))


def test_a_query_whose_keys_are_all_masked_spoils_no_other(client):
    graph, mask = GraphBuilder(), causal(40, 40)
    x = graph.input("x", [1, 40, 24])
    y = attention(graph, x, x, graph.input("mask", mask.shape), 2, 16)
    mask[7] = -np.inf
    found = client.compile(graph.model(y)).run({"x": normal(1, 40, 24), "mask": mask})[y]
    assert np.flatnonzero(np.isnan(found).any(axis=(0, 2, 3))).tolist() == [7]
