"""Each fault gives a message that names its cause and the right exit status, and harms nothing."""

import socket

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.support.models.agreement import run_tenon, save_tensors
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal
from tests.support.models.seeded_resnet import seeded_resnet

INPUT_FAULT = 2
FARM_FAULT = 3


@pytest.fixture
def lookup(save):
    """A model that gives the rows of a table of five, which is the identity matrix."""
    graph = GraphBuilder()
    table, rows = graph.constant(np.eye(5, dtype=np.float32)), graph.input("rows", [2], np.int64)
    return save(graph.model(graph.node("Gather", table, rows, output="y")), "lookup.onnx")


@pytest.fixture
def assert_fails(farm, lookup):
    """Asserts that a command fails with these words, and that the farm then still works."""

    def check(status, arguments, *words):
        result = farm.call(*arguments)
        assert result.returncode == status, result.stderr
        for word in words:
            assert word in result.stderr
        found = run_tenon(farm, lookup, {"rows": np.array([4, -5])})
        np.testing.assert_array_equal(found["y"], np.eye(5)[[4, 0]])

    return check


def small_network(**options):
    return seeded_resnet(bottleneck=False, width=8, image=(16, 16), **options)


def test_a_missing_model(assert_fails, tmp_path):
    assert_fails(INPUT_FAULT, ["compile", tmp_path / "absent.onnx"], "absent.onnx", "No such file")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (small_network().SerializeToString()[:20_000], "cut off"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>\n", "HTML"),
    ],
    ids=["cut_off", "empty", "lfs_pointer", "html"],
)
def test_a_file_that_is_no_model(assert_fails, tmp_path, contents, cause):
    (tmp_path / "bad.onnx").write_bytes(contents)
    assert_fails(INPUT_FAULT, ["compile", tmp_path / "bad.onnx"], "bad.onnx", cause)


def test_cut_off_and_missing_external_weights(assert_fails, save, tmp_path):
    model = save(small_network(), save_as_external_data=True, location="weights.bin")
    weights = tmp_path / "weights.bin"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert_fails(INPUT_FAULT, ["compile", model], "weights.bin", "cut off", '"constant')
    weights.unlink()
    assert_fails(INPUT_FAULT, ["compile", model], "weights.bin", '"constant')


def test_a_cut_off_artifact(assert_fails, farm, lookup, tmp_path):
    artifact = tmp_path / "lookup.tenon"
    farm.json("compile", lookup, "-o", artifact)
    artifact.write_bytes(artifact.read_bytes()[:-100])
    assert_fails(INPUT_FAULT, ["bench", artifact], "lookup.tenon", "cut off")


def test_unsupported_operators_are_listed_together(assert_fails, save):
    graph = GraphBuilder()
    words = graph.node("StringNormalizer", graph.input("x", [3]))
    model = save(graph.model(graph.node("TfIdfVectorizer", graph.node("Relu", words))))
    assert_fails(INPUT_FAULT, ["compile", model], "/StringNormalizer_0", "/TfIdfVectorizer_2")


def test_an_attribute_that_nothing_reads(assert_fails, save):
    graph = GraphBuilder()
    model = graph.model(graph.node("Relu", graph.input("x", [3])))
    model.graph.node[0].attribute.append(helper.make_attribute("ceiling", 6.0))
    assert_fails(INPUT_FAULT, ["compile", save(model)], "/Relu_0", "ceiling")


def test_an_unsupported_dtype(assert_fails, save):
    graph = GraphBuilder(opset=20)
    model = graph.model(graph.node("Cast", graph.input("x", [3]), to=TensorProto.COMPLEX64))
    assert_fails(INPUT_FAULT, ["compile", save(model)], "/Cast_0", "COMPLEX64")


def test_an_operator_of_an_old_opset(assert_fails, save):
    graph = GraphBuilder(opset=5)
    model = graph.model(graph.node("Relu", graph.input("x", [3])))
    assert_fails(INPUT_FAULT, ["compile", save(model)], "Relu of opset 5")


def test_shapes_that_do_not_fit(assert_fails, save):
    graph = GraphBuilder()
    model = save(
        graph.model(graph.node("MatMul", graph.input("a", [2, 3]), graph.input("b", [4, 5])))
    )
    assert_fails(INPUT_FAULT, ["compile", model], "/MatMul_0", "[2, 3]", "[4, 5]")


def test_an_open_dimension_that_nothing_binds(assert_fails, save):
    assert_fails(INPUT_FAULT, ["bench", save(small_network(batch="batch"))], "--dim batch=")


def test_an_unknown_processor(assert_fails, lookup):
    assert_fails(INPUT_FAULT, ["compile", lookup, "--target", "llvm -mcpu=abacus"], "abacus")


@pytest.mark.parametrize("compiled", [False, True], ids=["onnx", "artifact"])
@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"image": np.zeros((1, 3, 16, 16))}, ["image", "float64", "float32"]),
        ({"image": normal(1, 3, 16, 17)}, ["image", "[1, 3, 16, 17]", "[1, 3, 16, 16]"]),
        ({"imgae": normal(1, 3, 16, 16)}, ["imgae", "image"]),
        ({}, ["image", "--input"]),
    ],
    ids=["dtype", "shape", "name", "absent"],
)
def test_a_wrong_input(assert_fails, farm, save, tmp_path, compiled, inputs, words):
    model = save(small_network())
    if compiled:
        farm.json("compile", model, "-o", tmp_path / "model.tenon")
        model = tmp_path / "model.tenon"
    given = ["--input", save_tensors(tmp_path / "in.npz", inputs)] if inputs else []
    assert_fails(INPUT_FAULT, ["run", model, *given], *words)


@pytest.mark.parametrize("index", [5, -6, 2**40])
def test_an_index_out_of_range(assert_fails, lookup, tmp_path, index):
    rows = save_tensors(tmp_path / "rows.npz", {"rows": np.array([0, index])})
    assert_fails(INPUT_FAULT, ["run", lookup, "--input", rows], "/Gather_0", str(index), "range")


def test_no_server(assert_fails, lookup):
    # A port that is ours, and on which nothing listens.
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*reserved.getsockname())
        assert_fails(FARM_FAULT, ["compile", lookup, "--server", address], "cannot reach", address)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--runner", "nobody"], "nobody"),
        (["--label", "rack=7"], "rack=7"),
        (["--target", "llvm -mtriple=aarch64-linux-gnu"], "aarch64"),
    ],
    ids=["name", "label", "architecture"],
)
def test_no_matching_runner(assert_fails, lookup, flags, cause):
    assert_fails(FARM_FAULT, ["bench", lookup, *flags], "runner", cause)
