"""Products of floats by weights that stay in their own bits."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal

DEPTH, COLUMNS = 1100, 250  # Neither fills its last block or panel.


def with_integers(graph, dtype, scales_shape, **attributes):
    random, limits = np.random.default_rng(0), ml_dtypes.iinfo(dtype)
    codes, zeros = (
        random.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)
        for shape in ((DEPTH, COLUMNS), scales_shape)
    )
    scales = np.float32(random.uniform(0.01, 0.02, scales_shape))
    name = graph.node(
        "DequantizeLinear", *map(graph.constant, (codes, scales, zeros)), **attributes
    )
    if size := attributes.get("block_size"):
        scales, zeros = (np.repeat(each, size, 0)[:DEPTH] for each in (scales, zeros))
    return graph.node("MatMul", "x", name), (codes.astype(float) - zeros.astype(float)) * scales


def with_fields(graph, bits, block_size, *, has_zeros):
    random, blocks = np.random.default_rng(0), -(-DEPTH // block_size)

    def packed(fields):
        fields = np.pad(fields, [(0, 0), (0, -fields.shape[1] % (8 // bits))])
        return np.uint8((fields.reshape(COLUMNS, -1, 8 // bits) << np.arange(0, 8, bits)).sum(2))

    codes = random.integers(2**bits, size=(COLUMNS, blocks * block_size))
    zeros = random.integers(2**bits, size=(COLUMNS, blocks)) if has_zeros else 2 ** (bits - 1)
    scales = np.float32(random.uniform(0.01, 0.02, (COLUMNS, blocks)))
    given = [packed(codes).reshape(COLUMNS, blocks, -1), scales]
    given += [packed(zeros)] if has_zeros else []
    settings = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": block_size}
    output = graph.node(
        "MatMulNBits", "x", *map(graph.constant, given), domain="com.microsoft", **settings
    )
    by_block = codes.reshape(COLUMNS, blocks, -1) - np.expand_dims(zeros, -1)
    return output, (by_block * np.float64(scales)[..., None]).reshape(COLUMNS, -1)[:, :DEPTH].T


def with_halves(graph, dtype):
    weights = normal(DEPTH, COLUMNS).astype(dtype)
    weights[-1, :3] = [6e-8, -0.0, 6e4]
    widened = graph.node("Cast", graph.constant(weights), to=onnx.TensorProto.FLOAT)
    return graph.node("MatMul", "x", widened), np.float64(weights)


FORMS = {
    "int8": lambda graph: with_integers(graph, np.int8, ()),
    "uint8 by column": lambda graph: with_integers(graph, np.uint8, (COLUMNS,)),
    "int8 by block": lambda graph: with_integers(
        graph, np.int8, (23, COLUMNS), axis=0, block_size=48
    ),
    "int4 by block": lambda graph: with_integers(
        graph, ml_dtypes.int4, (18, COLUMNS), axis=0, block_size=64
    ),
    "2 bits": lambda graph: with_fields(graph, 2, 64, has_zeros=True),
    "4 bits": lambda graph: with_fields(graph, 4, 32, has_zeros=False),
    "4 bits with zero points": lambda graph: with_fields(graph, 4, 32, has_zeros=True),
    "8 bits": lambda graph: with_fields(graph, 8, 128, has_zeros=True),
    "float16": lambda graph: with_halves(graph, np.float16),
    "bfloat16": lambda graph: with_halves(graph, ml_dtypes.bfloat16),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("rows", "target"),
    [(1, "llvm"), ("rows", "llvm"), (50, "llvm -mcpu=x86-64-v3 -vector-width=512")],
)
def test_weights_keep_their_size_and_their_values(farm, client, save, form, rows, target):
    graph = GraphBuilder(opset=21)
    graph.input("x", [rows, DEPTH])
    output, weights = FORMS[form](graph)
    model = graph.model("x")
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [rows, COLUMNS])
    )
    path = save(model)
    assert (
        farm.json("compile", path, "--target", target)["prepared_bytes"] < 1.25 * model.ByteSize()
    )
    compiled = client.compile(path, target=target)
    for count in [1, 7, 100] if rows == "rows" else [rows]:
        x = normal(count, DEPTH)
        rounding = 2e-6 * (abs(x) @ abs(weights))
        assert np.all(abs(compiled.run(x)[output] - x @ weights) <= rounding)
