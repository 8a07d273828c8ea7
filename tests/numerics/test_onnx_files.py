"""ONNX files as exporters and converters write them, and those that must be refused."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.external_data_helper import set_external_data
from onnxruntime.transformers.float16 import convert_float_to_float16

import tenon
import tenon.backend
from tests.support.models import agreement
from tests.support.models.inputs import normal


def parse(text, opset=18, ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "own": 1]>\n'
    return onnx.parser.parse_model(header + text)


def run(client, model, *inputs, **options):
    return client.submit("run", model, inputs, **options).result()


def reverse_nodes(owner):
    owner.node.reverse()
    for node in owner.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                reverse_nodes(attribute.g)


def test_nodes_in_any_order_in_graphs_subgraphs_and_functions(save, client):
    model = parse("""
        g (float[3] x, bool flag) => (float[3] y) {
            a = Neg(x)
            b = Exp(x)
            c = If(flag) <
                then_branch = yes () => (float[3] t) { s = Abs(a)  t = own.Twice(s) },
                else_branch = no () => (float[3] u) {
                    not_flag = Not(flag)
                    u = If(not_flag) <
                        then_branch = deep () => (float[3] v) { w = Sin(b)  v = Mul(w, w) },
                        else_branch = never () => (float[3] z) { z = Identity(x) }>
                }>
            y = Add(c, x)
        }
        <domain: "own", opset_import: ["": 18]>
        Twice (p) => (r) { q = Cos(p)  r = Add(q, q) }""")
    cases = [{"x": normal(3), "flag": np.array(flag)} for flag in (True, False)]
    expected = [agreement.run_onnxruntime(save(model), inputs) for inputs in cases]
    for owner in (model.graph, *model.functions):
        reverse_nodes(owner)
    compiled = client.compile(model)
    for inputs, outputs in zip(cases, expected, strict=True):
        agreement.require_agreement(dict(compiled.run(inputs)), outputs, 1e-6)


@pytest.mark.parametrize("kept", [[], ["Softmax"]])
def test_the_output_of_onnx_runtimes_float16_converter(assert_agrees, save, kept):
    model = parse("""
        g (float[4, 8] x, float[8, 8] w) => (float[4, 8] y) {
            [product] a = MatMul(x, w)
            [softmax] b = Softmax(a)
            [sum] y = Add(a, b)
        }""")
    model = convert_float_to_float16(model, keep_io_types=True, op_block_list=kept)
    with pytest.raises(onnx.checker.ValidationError, match="topologically sorted"):
        onnx.checker.check_model(model)
    assert_agrees(save(model), {"x": normal(4, 8), "w": normal(8, 8, seed=1)}, tolerance=2e-3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Add(x, y)  y = Neg(a) }", 'cycle: "a" reads "y" reads "a"'),
        ("y = Add(x, y) }", 'cycle: "y" reads "y"'),
        (
            """y = If(x) <then_branch = t () => (float[3] a) { a = Neg(y) },
                          else_branch = e () => (float[3] b) { b = Neg(x) }> }""",
            'cycle: "y" reads "y"',
        ),
        (
            """y = own.F(x) }
               <domain: "own", opset_import: ["": 18]> F (p) => (r) { q = Neg(r)  r = Neg(q) }""",
            'function "F": .* cycle: "q" reads "r" reads "q"',
        ),
        ("y = Neg(a)  a = Abs(x)  a = Exp(x) }", 'defines "a" twice'),
    ],
)
def test_nodes_that_have_no_order_are_refused(client, body, message):
    with pytest.raises(tenon.InputError, match=message):
        client.compile(parse("g (float[3] x) => (float[3] y) {" + body))


OUTER = """g (float[n, n] a, float[n] b) => (float[n, n, n] y) {
    axes = Constant<value_ints = [2]>()  c = Unsqueeze(a, axes)  y = Mul(c, b) }"""


def test_one_name_for_unequal_sizes(farm, client, assert_agrees, save):
    path, inputs = save(parse(OUTER)), {"a": normal(2, 3), "b": normal(5)}
    assert_agrees(path, inputs)
    np.testing.assert_array_equal(
        run(client, path, *inputs.values())["y"], inputs["a"][..., None] * inputs["b"]
    )
    for flags in (["--shape", "b=5"], ["--dim", "n=5"]):
        report = farm.json("compile", path, "--shape", "a=2x3", *flags)
        assert report["outputs"][0]["shape"] == [2, 3, 5]
    assert client.compile(path, shapes={"a": (2, 3), "b": (5,)}).outputs[0].shape == (2, 3, 5)


def test_a_name_gives_a_size_only_where_it_has_one(client):
    assert client.compile(parse(OUTER), shapes={"b": (4,)}).inputs[0].shape == (4, 4)
    assert client.compile(parse(OUTER), shapes={"a": (2, 3)}).inputs[1].shape == (None,)
    with pytest.raises(tenon.InputError, match="n is stated as 7, but the inputs make it 2 and 3"):
        client.compile(parse(OUTER), shapes={"a": (2, 3), "b": (3,)}, dims={"n": 7})


def test_sizes_that_had_to_be_equal_are_named(client):
    model = parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }")
    with pytest.raises(tenon.InputError, match="the dimension n the sizes 2 and 3"):
        run(client, model, normal(2), normal(3))


TWICE = "g (float[3] x) => (float[3] y, float[3] z, float[3] y) { y = Neg(x)  z = Abs(x) }"


def test_an_output_that_is_listed_twice(assert_agrees, save, client, monkeypatch):
    x = normal(3)
    assert_agrees(save(parse(TWICE)), {"x": x})
    monkeypatch.setattr(tenon.backend, "_client", lambda: client)
    np.testing.assert_array_equal(tenon.backend.run_model(parse(TWICE), [x]), [-x, abs(x), -x])


@pytest.mark.parametrize("are_named", [True, False])
def test_a_case_has_a_file_for_each_place_of_such_an_output(farm, save, tmp_path, are_named):
    save(parse(TWICE))
    farm.json("check", tmp_path, "--record")
    files = sorted(tmp_path.glob("test_data_set_0/output_*.pb"))
    y, z, again = (numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
    for last, status in [(again, 0), (again + 1, 2)]:
        for file, name, values in zip(files, "yzy", (y, z, last), strict=True):
            onnx.save_tensor(numpy_helper.from_array(values, name if are_named else ""), file)
        assert farm.call("check", tmp_path).returncode == status


def sparse(indices, dims=(2, 3), values=(5, -7)):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32(values), "w"),
        numpy_helper.from_array(np.int64(indices), "indices"),
        dims,
    )


def with_weight(weight, place="graph"):
    """A model that adds w to x."""
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    graph = model.graph
    if place == "constant":
        graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=weight))
        return model
    if place == "subgraph":
        model = parse("""g (float[2, 3] x) => (float[2, 3] y) {
            flag = Constant<value = bool {1}>()
            y = If(flag) <then_branch = t () => (float[2, 3] a) { a = Add(x, w) },
                          else_branch = e () => (float[2, 3] b) { b = Neg(x) }> }""")
        graph = model.graph.node[1].attribute[0].g
    if place == "default":
        graph.input.insert(0, helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [2, 3]))
    graph.sparse_initializer.append(weight)
    return model


DENSE = np.float32([[0, 5, 0], [0, 0, -7]])


@pytest.mark.parametrize("place", ["graph", "default", "subgraph", "constant"])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
def test_a_sparse_weight(client, place, indices):
    x = normal(2, 3)
    found = run(client, with_weight(sparse(indices), place), x)["y"]
    np.testing.assert_array_equal(found, x + DENSE)


def test_a_sparse_weight_with_no_values(client):
    x = normal(2, 3)
    np.testing.assert_array_equal(run(client, with_weight(sparse([], values=[])), x)["y"], x)


@pytest.mark.parametrize("place", ["graph", "constant"])
def test_a_sparse_weight_in_an_external_file(farm, client, tmp_path, place):
    weight, x = sparse([1, 5]), normal(2, 3)
    (tmp_path / "values.bin").write_bytes(weight.values.raw_data)
    set_external_data(weight.values, "values.bin")
    weight.values.ClearField("raw_data")
    path = tmp_path / "model.onnx"
    path.write_bytes(with_weight(weight, place).SerializeToString())
    for outputs in (run(client, path, x), agreement.run_tenon(farm, path, {"x": x})):
        np.testing.assert_array_equal(outputs["y"], x + DENSE)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (sparse([1, 6]), "the index of its value 1 is outside"),
        (sparse([-1, 2]), "the index of its value 0 is outside"),
        (sparse([[0, 3], [1, 2]]), "the index of its value 0 is outside"),
        (sparse([4, 4]), "its value 1 repeats an earlier index"),
        (sparse([1, 2, 3]), "do not fit 2 values"),
        (sparse([1, 5], dims=[2, -3]), "negative"),
        (sparse([1, 5], dims=[2**20, 2**20]), "over the limit of 4 GiB"),
    ],
    ids=range(7),
)
def test_a_malformed_sparse_weight(client, weight, message):
    with pytest.raises(tenon.InputError, match=f'sparse tensor "w": .*{message}'):
        client.compile(with_weight(weight))


RELU = "g (float[3] x) => (float[3] y) { y = Relu(x) }"


def test_the_newest_opset_and_ir_version(client):
    x = normal(3)
    np.testing.assert_array_equal(run(client, parse(RELU, 29, 14), x)["y"], np.maximum(x, 0))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (parse(RELU, opset=30), "Relu of opset 30, which may have changed since opset 29"),
        (parse(RELU, ir_version=15), "IR version 15, and the newest that Tenon knows is 14"),
        (
            parse("""g (float[3] x) => (float[3] y) { y = own.F(x) }
                <domain: "own", opset_import: ["": 1000]> F (p) => (r) { r = Neg(p) }"""),
            "Neg of opset 1000",
        ),
        (
            parse("g () => (float[8] y) <int64 n = {8}> { y = HammingWindow(n) }", opset=29),
            "HammingWindow of opset 29; the newest supported is that of opset 28",
        ),
    ],
    ids=["opset", "ir_version", "function", "changed"],
)
def test_a_version_whose_meaning_is_not_known(client, model, message):
    with pytest.raises(tenon.UnsupportedError, match=message):
        client.compile(model)
