"""One artifact of a loop or a branch, for every size and count, beside ONNX Runtime."""

import numpy as np
import pytest

import tenon
from tests.support.models.inputs import normal
from tests.support.models.onnx_text import parse, require_agreement_on

# Each takes x, float[rows, 3], and a count.
MODELS = {
    "outputs of an open shape": """(float[?, 3] last, float[?, ?, 3] all) {
        last, all = Loop(count, "", x) <body = b (int64 i, bool was, float[?, 3] v)
            => (bool on, float[?, 3] next, float[?, 3] out) {
          on = Identity(was)
          next = Add(v, x)
          out = Sin(next)
        }>
      }""",
    "shapes that follow the turn": """(float[?] sums) {
        sums = Loop(count, "") <body = b (int64 i, bool was) => (bool on, float sum) {
          on = Identity(was)
          end = Unsqueeze(i, zeros)
          head = Slice(x, zeros, end)
          sum = ReduceSum<keepdims = 0>(head)
        }>
      }""",
    "two states that grow together, and one that is handed on": """(float[?, 3] y) {
        a, c, w = Loop(count, yes, x, x, x) <body = b (int64 i, bool was, float[?, 3] p,
            float[?, 3] q, float[?, 3] r)
            => (bool on, float[?, 3] s, float[?, 3] t, float[?, 3] u) {
          on = Identity(was)
          both = Mul(p, q)
          small = Sin(both)
          s = Concat<axis = 0>(small, r)
          t = Concat<axis = 0>(r, q)
          u = Identity(r)
        }>
        y = Add(a, c)
      }""",
    "two states that part in their second turn": """(float[?, 3] a, float[?, 3] c) {
        a, c = Loop(count, yes, x, x) <body = b (int64 i, bool was, float[?, 3] p, float[?, 3] q)
            => (bool on, float[?, 3] s, float[?, 3] t) {
          on = Identity(was)
          s = Concat<axis = 0>(p, x)
          shape = Shape(p)
          t = ConstantOfShape(shape)
        }>
      }""",
    "a state that shrinks until it is empty": """(float[?] left, int64[?] sizes) {
        flat = Reshape(x, minus_ones)
        left, sizes = Loop("", yes, flat) <body = b (int64 i, bool was, float[?] v)
            => (bool on, float[?] next, int64 size) {
          top = ReduceMax(v)
          keeps = Less(v, top)
          next = Compress(v, keeps)
          size = Size(next)
          on = Greater(size, count)
        }>
      }""",
    "a loop in a loop": """(float[?, 3] y, float[?] totals) {
        y, totals = Loop(count, "", x) <body = b (int64 i, bool was, float[?, 3] v)
            => (bool on, float[?, 3] next, float total) {
          on = Identity(was)
          next, all = Loop(i, "", v) <body = c (int64 j, bool had, float[?, 3] w)
              => (bool goes, float[?, 3] inner, float[?, 3] out) {
            goes = Identity(had)
            sum = Add(w, x)
            inner = Cos(sum)
            out = Neg(inner)
          }>
          total = ReduceSum<keepdims = 0>(all)
        }>
      }""",
    "an index that only a branch keeps in range": """(float[3] y) {
        size = Shape<end = 1>(x)
        rows = Squeeze(size)
        first = ReduceSum<keepdims = 0>(x, zeros)
        y = Loop(count, "", first) <body = b (int64 i, bool was, float[3] v)
            => (bool on, float[3] next) {
          on = Identity(was)
          fits = Less(count, rows)
          late = Greater(i, zero)
          takes = And(fits, late)
          next = If(takes) <
            then_branch = t () => (float[3] r) { row = Gather(x, count) r = Add(v, row) },
            else_branch = e () => (float[3] r) { r = Neg(v) }>
        }>
      }""",
    "a scan of open length": """(float[3] last, float[3, ?] all) {
        first = ReduceSum<keepdims = 0>(x, zeros)
        last, all = Scan(first, x, x) <num_scan_inputs = 2, scan_input_directions = [1, 0],
            scan_output_axes = [1], body = b (float[3] s, float[3] p, float[3] q)
            => (float[3] next, float[3] out) {
          sum = Add(s, p)
          next = Tanh(sum)
          out = Mul(next, q)
        }>
      }""",
    "a branch whose extent the data decides": """(int64[?] y) {
        long = Greater(count, one)
        places = If(long) <
          then_branch = t () => (int64[2, ?] r) { up = Relu(x) r = NonZero(up) },
          else_branch = e () => (int64[2, ?] r) { r = NonZero(x) }>
        y = Reshape(places, minus_ones)
      }""",
}


def model_of(text):
    return parse("main (float[rows, 3] x, int64 count) => " + text)


def given(rows, count):
    return {"x": normal(rows, 3), "count": np.array(count)}


@pytest.mark.parametrize("target", ["llvm", "cuda"])
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_onnxruntime(client, save, name, target):
    path = save(model_of(MODELS[name]))
    model = client.compile(path, target=target, emulate=True)
    require_agreement_on(model, path, [given(4, 1), given(1, 5), given(7, 3)])
    assert model.check(given(5, 4))


@pytest.mark.parametrize("name", MODELS)
def test_its_graph_is_a_module_again(farm, save, tmp_path, name):
    farm.json("plan", save(model_of(MODELS[name])), "-o", tmp_path / "loop.rly")
    farm.json("compile", tmp_path / "loop.rly")


@pytest.mark.parametrize("count", [0, -3])
def test_no_turn_gives_the_first_state_and_no_rows(client, count):
    inputs = given(4, count)
    outputs = client.compile(model_of(MODELS["outputs of an open shape"])).run(inputs)
    np.testing.assert_array_equal(outputs["last"], inputs["x"])
    assert outputs["all"].shape == (0, 4, 3)


def test_no_turn_computes_nothing_of_the_body(client):
    text = """(float[?, 3] all) {
        all = Loop(count, "") <body = b (int64 i, bool was) => (bool on, float[3] row) {
          on = Identity(was)
          row = Gather(x, one)
        }>
      }"""
    model = client.compile(model_of(text))
    assert model.run(given(1, 0))["all"].shape == (0, 3)
    with pytest.raises(tenon.InputError, match="index 1 is out of range"):
        model.run(given(1, 1))


def test_outputs_are_collected_in_linear_time(client, save):
    """Copying them all in each turn would move a terabyte."""
    path = save(model_of(MODELS["outputs of an open shape"]))
    require_agreement_on(client.compile(path), path, [given(16, 100_000)])


def test_outputs_of_unequal_shapes_are_an_error(client):
    text = """(float[?, ?, 3] all) {
        all = Loop(count, "") <body = b (int64 i, bool was) => (bool on, float[?, 3] head) {
          on = Identity(was)
          end = Unsqueeze(i, zeros)
          head = Slice(x, zeros, end)
        }>
      }"""
    with pytest.raises(tenon.InputError, match=r"all: .* must agree in shape"):
        client.compile(model_of(text)).run(given(4, 3))


def test_scanned_inputs_of_unequal_lengths_are_an_error(client):
    text = """main (float[n, 3] x, float[m, 3] y) => (float[?, 3] all) {
        all = Scan(x, y) <num_scan_inputs = 2,
            body = b (float[3] p, float[3] q) => (float[3] out) { out = Add(p, q) }>
      }"""
    model = client.compile(parse(text))
    for rows in (0, 5):
        with pytest.raises(tenon.InputError, match="differ in length"):
            model.run(x=normal(rows, 3), y=normal(4, 3))


def test_an_output_keeps_the_rank_that_the_model_states(client):
    text = """main (float[rows, width] x) => (float[%s] y) {
        width = Shape<start = 1>(x)
        is_one = Equal(width, ones)
        y = If(is_one) <
          then_branch = t () => (float[?] r) { r = Squeeze(x, ones) },
          else_branch = e () => (float[?, ?] r) { r = Identity(x) }>
      }"""
    for stated, fits, other, shape in [("?", 1, 3, (2,)), ("?, ?", 3, 1, (2, 3))]:
        model = client.compile(parse(text % stated))
        assert model.run(normal(2, fits))["y"].shape == shape
        with pytest.raises(tenon.InputError, match=r'If node "y" takes a branch .* shapes='):
            model.run(normal(2, other))


def test_a_squeeze_of_an_extent_from_data_takes_the_rank_that_fits(client, save):
    text = """(float[3] y) {
        keeps = Greater(x, nought)
        column = Gather<axis = 1>(keeps, zero)
        rows = Compress<axis = 0>(x, column)
        size = Shape<end = 1>(rows)
        is_one = Equal(size, ones)
        y = If(is_one) <
          then_branch = t () => (float[3] r) { r = Squeeze(rows, zeros) },
          else_branch = e () => (float[?, 3] r) { r = Identity(rows) }>
      }"""
    model = client.compile(model_of(text))
    x = np.float32([[-1, 2, 3], [4, 5, 6]])
    np.testing.assert_array_equal(model.run(x, 0)["y"], x[1])
    with pytest.raises(tenon.InputError):
        model.run(np.abs(x), 0)


def test_every_blocking_node_is_listed_at_once(farm, save):
    text = """main (float[4, 3] x, bool which) => (float[?] a, float[?] b, float[?] c) {
        first = own.Unknown(x)
        a = Relu<hidden = 1>(first)
        second = Relu<odd = 1>(x)
        third = Relu<odd = 1>(x)
        b = Relu<hidden = 1>(second)
        c = If(which) <
          then_branch = t () => (float[?] r) { r = Neg<inner = 1>(x) },
          else_branch = e () => (float[?] r) { s = Relu<hidden = 1>(third) r = Abs<other = 1>(x) }>
      }"""
    result = farm.call("compile", save(parse(text)))
    assert result.returncode == 2
    for named in ("own.Unknown", '"odd"', "and 1 more like it", '"inner"', '"other"'):
        assert named in result.stderr
    assert "hidden" not in result.stderr
