"""Sequences whose length is known only at run time, also as inputs and outputs."""

import numpy as np
import onnx
import pytest

import tenon
from tests.support.models.inputs import normal
from tests.support.models.onnx_text import parse, require_agreement_on

# Each takes a sequence of float[?, 3], x of float[rows, 3], and a position.
MODELS = {
    "at and length": """(float[?, 3] y, int64 n) {
        y = SequenceAt(s, at)
        n = SequenceLength(s)
      }""",
    "insert": """(seq(float[?, 3]) y, seq(float[?, 3]) z) {
        y = SequenceInsert(s, x, at)
        z = SequenceInsert(y, x)
      }""",
    "erase": """(seq(float[?, 3]) y, seq(float[?, 3]) z) {
        y = SequenceErase(s, at)
        z = SequenceErase(y)
      }""",
    "two appends to one sequence": """(seq(float[?, 3]) y, seq(float[?, 3]) z) {
        once = SequenceInsert(s, x)
        other = Neg(x)
        y = SequenceInsert(once, x)
        z = SequenceInsert(once, other)
      }""",
    "a position in a list": """(float[?, 3] y, seq(float[?, 3]) z) {
        first = SequenceAt(s, zero)
        other = Neg(x)
        list = SequenceConstruct(x, first, other)
        y = SequenceAt(list, at)
        z = SequenceErase(list, at)
      }""",
    "map and concatenate": """(float[3, ?] y, float[3, ?] z) {
        turned, sums = SequenceMap(s, s, x) <body = b (float[?, 3] p, float[?, 3] q, float[?, 3] w)
            => (float[3, ?] t, float[3] sum) {
          both = Mul(p, q)
          t = Transpose(both)
          all = Concat<axis = 0>(p, w)
          sum = ReduceSum<keepdims = 0>(all, zeros)
        }>
        y = ConcatFromSequence<axis = -1>(turned)
        z = ConcatFromSequence<axis = 1, new_axis = 1>(sums)
      }""",
    "split": """(seq(float[3]) a, seq(float[1, 3]) b, seq(float[?, 3]) c, seq(float[?]) d) {
        a = SplitToSequence<keepdims = 0>(x)
        b = SplitToSequence(x)
        two = Add(one, one)
        c = SplitToSequence(x, two)
        d = SplitToSequence<axis = 1, keepdims = 0>(x)
      }""",
    "split by sizes from data": """(seq(float[?, 3]) y) {
        sizes = SequenceMap(s) <body = b (float[?, 3] p) => (int64[1] n) { n = Shape<end = 1>(p) }>
        vector = ConcatFromSequence<axis = 0>(sizes)
        all = ConcatFromSequence<axis = 0>(s)
        turned = Neg(all)
        y = SplitToSequence(turned, vector)
      }""",
    "through a loop and a branch": """(seq(float[?, 3]) y) {
        n = SequenceLength(s)
        none = SequenceEmpty()
        y = Loop(n, yes, none) <body = b (int64 i, bool was, seq(float[?, 3]) kept)
            => (bool on, seq(float[?, 3]) next) {
          on = Identity(was)
          each = SequenceAt(s, i)
          late = Greater(i, zero)
          next = If(late) <
            then_branch = t () => (seq(float[?, 3]) r) {
              last = SequenceAt(kept, minus_one)
              longer = Concat<axis = 0>(last, each)
              r = SequenceInsert(kept, longer)
            },
            else_branch = e () => (seq(float[?, 3]) r) { r = SequenceInsert(kept, each) }>
        }>
      }""",
    "a branch that may give none": """(seq(float[?, 3]) y) {
        is_late = Greater(at, zero)
        y = If(is_late) <
          then_branch = t () => (seq(float[?, 3]) r) { r = SequenceEmpty() },
          else_branch = e () => (seq(float[?, 3]) r) {
            each = SequenceAt(s, at)
            r = SequenceConstruct(each, each)
          }>
      }""",
}


def model_of(name):
    return parse("main (seq(float[?, 3]) s, float[rows, 3] x, int64 at) => " + MODELS[name])


def given(lengths, rows, at):
    return {"s": [normal(n, 3) + n for n in lengths], "x": normal(rows, 3), "at": np.array(at)}


ON_A_GPU = ["insert", "two appends to one sequence", "through a loop and a branch"]


@pytest.mark.parametrize(
    ("name", "target"), [(name, "llvm") for name in MODELS] + [(name, "cuda") for name in ON_A_GPU]
)
def test_agrees_with_onnxruntime(client, save, name, target):
    path = save(model_of(name))
    model = client.compile(path, target=target, emulate=True)
    inputs = [given([2, 1], 1, 0), given([1, 4, 2, 3], 5, -3), given([3, 3, 1], 4, 2)]
    require_agreement_on(model, path, inputs)
    assert model.check(inputs[1])


@pytest.mark.parametrize("name", ["at and length", "insert", "erase"])
@pytest.mark.parametrize("at", [3, -3])
def test_a_position_must_be_in_the_sequence(client, name, at):
    with pytest.raises(tenon.InputError, match=r"y: .*(out of range|no such position)"):
        client.compile(model_of(name)).run(given([2, 1], 1, at))


def test_an_empty_list_is_a_sequence(client):
    inputs = given([], 2, 0)
    model = model_of("insert")
    for outputs in (
        client.compile(model).run(inputs),
        client.submit("run", model, inputs).result(),
    ):
        np.testing.assert_array_equal(outputs["z"], [inputs["x"]] * 2)
    assert client.compile(model_of("through a loop and a branch")).run(inputs) == {"y": []}
    with pytest.raises(tenon.InputError, match="its sequence is empty"):
        client.compile(model_of("map and concatenate")).run(inputs)


@pytest.mark.parametrize(
    "shapes", [[[2, 3], [1, 3]], [[3, 2]], [[-1, 3], [3, 3]], [[2**62, 3], [2**62 + 2, 3]]]
)
def test_the_two_tensors_of_a_sequence_must_agree(client, shapes):
    inputs = {"s:elements": normal(6), "s:shapes": np.array(shapes), "x": normal(1, 3), "at": 0}
    with pytest.raises(tenon.InputError, match='input "s" must be a sequence'):
        client.compile(model_of("at and length")).run(inputs)


def test_appending_takes_linear_time(client):
    """Copying the sequence in each turn would move a terabyte."""
    text = """main (float[64] x, int64 count) => (float[?, 64] y) {
        none = SequenceEmpty()
        all = Loop(count, yes, none) <body = b (int64 i, bool was, seq(float[64]) kept)
            => (bool on, seq(float[64]) next) {
          on = Identity(was)
          step = Cast<to = 1>(i)
          row = Add(x, step)
          next = SequenceInsert(kept, row)
        }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
      }"""
    x, count = normal(64), 100_000
    steps = np.arange(count, dtype=np.float32)[:, None]
    np.testing.assert_array_equal(client.compile(parse(text)).run(x, count)["y"], x + steps)


def test_the_command_takes_and_gives_sequences(farm, save, tmp_path):
    inputs = given([2, 1], 4, 1)
    np.savez(tmp_path / "s.npz", *inputs["s"])
    np.savez(tmp_path / "rest.npz", x=inputs["x"], at=inputs["at"])
    path = save(model_of("insert"))
    farm.json("compile", path, "-o", tmp_path / "model.tenon")
    for model in (path, tmp_path / "model.tenon"):
        flags = ("--input", f"s={tmp_path / 's.npz'}", "--input", tmp_path / "rest.npz")
        farm.json("run", model, *flags, "-o", tmp_path / "out.npz")
        with np.load(tmp_path / "out.npz") as outputs:
            assert outputs["y:shapes"].tolist() == [[2, 3], [4, 3], [1, 3]]
            parts = [inputs["s"][0], inputs["x"], inputs["s"][1]]
            np.testing.assert_array_equal(outputs["y:elements"], np.concatenate(parts).ravel())


def test_a_folder_records_and_checks_sequences(client, farm, save, tmp_path):
    inputs = given([2, 1], 4, 1)
    save(model_of("erase"))
    data = tmp_path / "test_data_set_0"
    data.mkdir()
    convert = onnx.numpy_helper
    protos = [convert.from_list(inputs["s"]), *map(convert.from_array, (inputs["x"], inputs["at"]))]
    for number, proto in enumerate(protos):
        (data / f"input_{number}.pb").write_bytes(proto.SerializeToString())
    farm.json("check", tmp_path, "--record")
    recorded = onnx.SequenceProto.FromString((data / "output_0.pb").read_bytes())
    np.testing.assert_array_equal(convert.to_list(recorded), inputs["s"][:1])
    assert farm.json("check", tmp_path)["passed"] == 1
    assert client.check(tmp_path)

    wrong = convert.from_list([inputs["s"][0] + 1])
    (data / "output_0.pb").write_bytes(wrong.SerializeToString())
    assert farm.call("check", tmp_path).returncode == 1
    assert not client.check(tmp_path)
