"""Branches, loops and functions that the data steers, beside ONNX Runtime."""

import numpy as np
import onnx.parser
import pytest

from tests.support.models.inputs import normal

HEADER = '<ir_version: 10, opset_import: ["": 18, "own": 1]>\n'

MODELS = {
    "a loop that ends by its data": """
        main (float[5] x) => (float[5] last, float[?, 5] all) {
          go = Constant<value = bool {1}>()
          step = Abs(x)
          last, all = Loop("", go, x) <
              body = body (int64 i, bool was, float[5] v)
                  => (bool on, float[5] next, float[5] out) {
            next = Add(v, step)
            limit = Constant<value = float {40}>()
            top = ReduceMax<keepdims = 0>(next)
            on = Less(top, limit)
            out = Sin(next)
          }>
        }""",
    "a state that grows": """
        main (float[5] x) => (float[?] y) {
          ten = Constant<value = float {10}>()
          size = ReduceL1<keepdims = 0>(x)
          real = Mul(size, ten)
          count = Cast<to = 7>(real)
          y = Loop(count, "", x) <
              body = body (int64 i, bool was, float[?] v) => (bool on, float[?] next) {
            on = Identity(was)
            top = ReduceMean(v)
            next = Concat<axis = 0>(top, v, x)
          }>
        }""",
    "branches of two shapes": """
        main (float[4, 5] x) => (float[?, 5] y) {
          zero = Constant<value = float {0}>()
          total = ReduceSum<keepdims = 0>(x)
          which = Less(total, zero)
          z = If(which) <
            then_branch = a () => (float[8, 5] r) { r = Concat<axis = 0>(x, x) },
            else_branch = b () => (float[4, 5] r) { r = Neg(x) }>
          y = Softmax(z)
        }""",
    "work after an extent that the data decides": """
        main (float[4, 5] x) => (float[?, 1] y, int64[2] shape) {
          rectified = Relu(x)
          found = NonZero(rectified)
          places = Transpose(found)
          shape = Shape(places)
          picked = GatherND(x, places)
          axes = Constant<value = int64[1] {1}>()
          column = Unsqueeze(picked, axes)
          y = Log(column)
        }""",
    "a scan of thousands of steps": """
        main (float[2500, 2] x) => (float[2] last, float[2500, 2] all) {
          zeros = Constant<value = float[2] {0, 0}>()
          last, all = Scan(zeros, x) <num_scan_inputs = 1,
              body = body (float[2] s, float[2] row) => (float[2] next, float[2] out) {
            sum = Add(s, row)
            next = Tanh(sum)
            out = Neg(next)
          }>
        }""",
    "local functions": """
        main (float[5] x) => (float[5] y) {
          once = own.Twice<slope = 0.5>(x)
          y = own.Leak(once)
        }
        <domain: "own", opset_import: ["": 18, "own": 1]>
        Twice <slope> (a) => (c) {
          b = own.Leak<by: float = @slope>(a)
          c = own.Leak<by: float = @slope>(b)
        }
        <domain: "own", opset_import: ["": 18]>
        Leak <by> (a) => (b) { b = LeakyRelu<alpha: float = @by>(a) }""",
}


@pytest.mark.parametrize("target", ["llvm", "cuda"])
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_onnxruntime(assert_agrees, save, name, target):
    model = onnx.parser.parse_model(HEADER + MODELS[name])
    x = normal(*(axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim))
    for sign in np.float32([1, -1]):
        assert_agrees(save(model), {"x": sign * x}, "--target", target, "--emulate")


def test_the_graph_of_a_loop_is_a_module_again(farm, save, tmp_path):
    model = save(onnx.parser.parse_model(HEADER + MODELS["a loop that ends by its data"]))
    farm.json("plan", model, "-o", tmp_path / "loop.rly")
    assert farm.json("check", tmp_path / "loop.rly")["passed"] == 1


def test_a_function_that_calls_itself_is_refused(farm, save):
    text = """main (float[5] x) => (float[5] y) { y = own.Again(x) }
        <domain: "own", opset_import: ["own": 1]> Again (a) => (b) { b = own.Again(a) }"""
    result = farm.call("compile", save(onnx.parser.parse_model(HEADER + text)))
    assert (result.returncode, "nest deeper than" in result.stderr) == (2, True)


def test_a_loop_whose_ranks_follow_its_turn_needs_its_count(assert_agrees, farm, save):
    text = """main (float[5] x, int64 count) => (float[?] y) {
          deep = Loop(count, "", x) <body = body (int64 i, bool was, v) => (bool on, next) {
            on = Identity(was)
            first = Constant<value = int64[1] {0}>()
            next = Unsqueeze(v, first)
          }>
          all = Constant<value = int64[1] {-1}>()
          y = Reshape(deep, all)
        }"""
    model = save(onnx.parser.parse_model(HEADER + text))
    assert_agrees(model, {"x": normal(5), "count": np.array(4)})
    result = farm.call("compile", model)
    assert (result.returncode, "of one kind, dtype and rank" in result.stderr) == (2, True)
