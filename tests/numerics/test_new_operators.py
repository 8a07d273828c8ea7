"""The operators of opsets 27 and 28, and of the preview domain, beyond ONNX's node tests."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import tenon
from tests.support.models.agreement import require_agreement
from tests.support.models.inputs import normal


def parse(text, opset=27):
    return onnx.parser.parse_model(
        f'<ir_version: 11, opset_import: ["": {opset}, "ai.onnx.preview": 1]>\n{text}'
    )


@pytest.fixture(params=["llvm", "cuda"])
def compile_for(request, client):
    return lambda model: client.compile(
        model, target=request.param, emulate=request.param == "cuda"
    )


def assert_follows_onnx(compiled, model, *arrays):
    inputs = {port.name: x for port, x in zip(model.graph.input, arrays, strict=True)}
    values = ReferenceEvaluator(model).run(None, inputs)
    expected = {port.name: y for port, y in zip(model.graph.output, values, strict=True)}
    require_agreement(dict(compiled.run(inputs)), expected, 1e-5)


@pytest.mark.parametrize("taps", [1, 4, 11])
def test_a_causal_convolution_of_any_length(compile_for, taps):
    model = parse(f"""
        g (float[B, 6, T] x, float[6, 1, {taps}] w, float[6] b, float[B, 6, {taps - 1}] past) => (
            float[B, 6, T] y, float[B, 6, ?] present) {{
            y, present = CausalConvWithState<activation = "silu">(x, w, b, past)
        }}""")
    compiled = compile_for(model)
    for batch, length in [(1, 1), (3, 2), (2, 19)]:
        x, past = normal(batch, 6, length), normal(batch, 6, taps - 1, seed=1)
        assert_follows_onnx(compiled, model, x, normal(6, 1, taps, seed=2), normal(6), past)


@pytest.mark.parametrize(("gates", "rates"), [(2, 1), (8, 2)])
def test_linear_attention_of_any_length(compile_for, gates, rates):
    model = parse(f"""
        g (float[B, T, 16] q, float[B, T, 8] k, float[B, T, 6] v, float[B, 2, 4, 3] past,
           float[B, T, {gates}] decay, float[B, T, {rates}] beta) => (
            float[B, T, 12] y, float[B, 2, 4, 3] present) {{
            y, present = LinearAttention<q_num_heads = 4, kv_num_heads = 2>(
                q, k, v, past, decay, beta)
        }}""")
    compiled = compile_for(model)
    for batch, length in [(1, 1), (3, 9), (2, 0)]:
        q, k, v, decay, beta = (
            normal(batch, length, width, seed=seed) / 2
            for seed, width in enumerate([16, 8, 6, gates, rates])
        )
        past = normal(batch, 2, 4, 3)
        assert_follows_onnx(compiled, model, q, k, v, past, -np.abs(decay), np.abs(beta))


def test_flex_attention_of_any_length(compile_for):
    model = parse("""
        g (float[B, 4, L, 8] q, float[B, 2, S, 8] k, float[B, 2, S, 5] v, float[L, S] bias) => (
            float[B, 4, L, 5] y) {
            y = ai.onnx.preview.FlexAttention(q, k, v) <
                score_mod = a (float[B, 4, L, S] s) => (float[B, 4, L, S] t) { t = Add(s, bias) },
                prob_mod = b (float[B, 4, L, S] p) => (float[B, 4, L, S] r) { r = Mul(p, p) }>
        }""")
    compiled = compile_for(model)
    for batch, queries, keys in [(1, 1, 7), (2, 5, 3)]:
        q, bias = normal(batch, 4, queries, 8), normal(queries, keys)
        k, v = normal(batch, 2, keys, 8, seed=1), normal(batch, 2, keys, 5, seed=2)
        scores = np.exp(q @ k.repeat(2, 1).swapaxes(2, 3) / np.float32(8**0.5) + bias)
        y = (scores / scores.sum(-1, keepdims=True)) ** 2 @ v.repeat(2, 1)
        require_agreement(dict(compiled.run(q, k, v, bias)), {"y": y}, 1e-5)


def test_swiglu_and_both_modes_of_space_to_depth(client):
    model = parse(
        """g (float[N, 3, 4, 6] a, float[N, 3, 4, 6] b) => (
            float[N, 3, 4, 6] y, float[N, 3, 4, 6] dcr, float[N, 3, 4, 6] crd) {
            y = SwiGLU<alpha = 1.7>(a, b)
            p = SpaceToDepth<blocksize = 2>(a)
            dcr = DepthToSpace<blocksize = 2>(p)
            q = SpaceToDepth<blocksize = 2, mode = "CRD">(a)
            crd = DepthToSpace<blocksize = 2, mode = "CRD">(q)
        }""",
        opset=28,
    )
    a, b = normal(2, 3, 4, 6), normal(2, 3, 4, 6, seed=1)
    expected = {"y": a / (1 + np.exp(-1.7 * a)) * b, "dcr": a, "crd": a}
    require_agreement(dict(client.compile(model).run(a, b)), expected, 1e-6)


HEADS = "q_num_heads = 2, kv_num_heads = 2"


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("CausalConvWithState(x, x)", "its weight must have the shape"),
        ("CausalConvWithState(x, w, , x)", "its past_state must have the shape"),
        ("CausalConvWithState(z, w)", "its input must have rank 3"),
        ("LinearAttention(x, x, x)", "q_num_heads must be an integer"),
        ("LinearAttention<q_num_heads = 3, kv_num_heads = 2>(x, x, x)", "must divide"),
        (f"LinearAttention<{HEADS}>(x, x, x)", "gated_delta takes a decay and a beta"),
        (f'LinearAttention<{HEADS}, update_rule = "linear">(x, w, x)', "its key must have"),
        (f'LinearAttention<{HEADS}, update_rule = "delta">(x, x, x, , , x)', "its beta must have"),
        ("ai.onnx.preview.FlexAttention(x, x, x)", "four axes"),
        (
            "ai.onnx.preview.FlexAttention(z, z, z)"
            "<score_mod = a (float[] s) => (float[] t) { t = Flatten(s) }>",
            "its score_mod must give",
        ),
        ("SwiGLU(x, w)", "must have one shape"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(client, node, message):
    ports = "(float[1, 3, 4] x, float[3, 1, 2] w, float[1, 2, 3, 4] z) => (float[] y)"
    with pytest.raises(tenon.InputError, match=message):
        client.compile(parse(f"g {ports} {{ y = {node} }}", opset=28))
