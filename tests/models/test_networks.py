"""Seeded networks with the layers of the real ones, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from tests.support.models.agreement import (
    require_agreement,
    run_onnxruntime,
    run_tenon,
    save_tensors,
)
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal, tokens
from tests.support.models.seeded_bert import VOCABULARY, seeded_bert
from tests.support.models.seeded_resnet import seeded_resnet

each_target = pytest.mark.parametrize("target", ["llvm", "llvm -mcpu=x86-64"])
each_block = pytest.mark.parametrize("bottleneck", [False, True], ids=["basic", "bottleneck"])
each_spelling = pytest.mark.parametrize("opset", [11, 20], ids=["decomposed", "fused"])


@each_target
@each_block
@pytest.mark.parametrize(
    ("width", "image"), [(32, (112, 112)), (7, (53, 37))], ids=["round_sizes", "odd_sizes"]
)
def test_resnet(assert_agrees, save, target, bottleneck, width, image):
    model = save(seeded_resnet(bottleneck=bottleneck, width=width, image=image))
    assert_agrees(model, {"image": normal(1, 3, *image)}, "--target", target)


@each_target
@each_spelling
@pytest.mark.parametrize(
    ("heads", "head_size", "batch", "sequence"),
    [(2, 32, 1, 48), (3, 7, 3, 19)],
    ids=["round_sizes", "odd_sizes"],
)
def test_bert(assert_agrees, save, target, opset, heads, head_size, batch, sequence):
    model = save(seeded_bert(opset=opset, heads=heads, head_size=head_size))
    assert_agrees(model, tokens(batch, sequence, vocabulary=VOCABULARY), "--target", target)


@each_spelling
def test_a_wholly_masked_row_stays_finite(assert_agrees, save, opset):
    inputs = tokens(2, 16, vocabulary=VOCABULARY)
    inputs["attention_mask"][1] = 0
    assert_agrees(save(seeded_bert(opset=opset, heads=2, head_size=8)), inputs)


@each_block
def test_resnet_agrees_with_its_float64_reference(farm, save, bottleneck):
    model = save(seeded_resnet(bottleneck=bottleneck, width=16, image=(56, 56)))
    assert farm.json("check", model)["passed"] == 1


@each_spelling
def test_bert_agrees_with_its_float64_reference_on_generated_inputs(farm, save, opset):
    model = save(seeded_bert(opset=opset, heads=2, head_size=8))
    assert farm.json("check", model, "--dim", "batch=2", "--dim", "sequence=9")["passed"] == 1


def test_the_thread_count_does_not_change_the_outputs(farm, save):
    model = save(seeded_resnet(bottleneck=True, width=32, image=(112, 112)))
    inputs = {"image": normal(1, 3, 112, 112)}
    alone, *others = (run_tenon(farm, model, inputs, "--threads", count) for count in (1, 2, 3))
    for outputs in others:
        require_agreement(outputs, alone, tolerance=0)


def test_inputs_bind_an_open_dimension(assert_agrees, save):
    model = save(seeded_resnet(bottleneck=False, width=8, image=(32, 32), batch="batch"))
    for batch in (1, 3):
        assert_agrees(model, {"image": normal(batch, 3, 32, 32)})


@pytest.mark.parametrize("binding", [("--dim", "batch=2"), ("--shape", "image=2x3x32x32")])
def test_flags_bind_an_open_dimension(farm, save, tmp_path, binding):
    model = save(seeded_resnet(bottleneck=False, width=8, image=(32, 32), batch="batch"))
    farm.json("compile", model, *binding, "-o", tmp_path / "model.tenon")
    inputs = {"image": normal(2, 3, 32, 32)}
    found = run_tenon(farm, tmp_path / "model.tenon", inputs)
    require_agreement(found, run_onnxruntime(model, inputs), 1e-4)


@pytest.mark.parametrize("one_file", [True, False], ids=["one_file", "a_file_each"])
def test_external_weights(assert_agrees, save, one_file):
    network = seeded_resnet(bottleneck=False, width=8, image=(32, 32))
    model = save(network, save_as_external_data=True, all_tensors_to_one_file=one_file)
    assert any(
        t.external_data for t in onnx.load(model, load_external_data=False).graph.initializer
    )
    assert_agrees(model, {"image": normal(1, 3, 32, 32)})


def test_an_initializer_that_is_an_input_is_a_default(farm, save):
    graph = GraphBuilder()
    w = graph.input(graph.constant([1.0, 2.0]), [2])
    model = save(graph.model(graph.node("Add", graph.input("x", [2]), w, output="y")))
    x = np.float32([10, 10])
    assert run_tenon(farm, model, {"x": x})["y"].tolist() == [11, 12]
    assert run_tenon(farm, model, {"x": x, w: np.float32([5, 5])})["y"].tolist() == [15, 15]


def test_one_weight_under_many_names(assert_agrees, save):
    graph = GraphBuilder()
    x, weight = graph.input("x", [5, 24]), graph.weight(24, 24, spread=0.3)
    for _ in range(12):
        weight = graph.node("Identity", weight)
        x = graph.node("MatMul", x, weight)
    assert_agrees(save(graph.model(x)), {"x": normal(5, 24)})


def test_any_name_is_a_name(assert_agrees, save):
    graph = GraphBuilder()
    names = ["/encoder/layer.0/Add:0", "input.1", "größe"]
    a, b, c = (graph.input(name, [3]) for name in names)
    outputs = graph.node("Sub", a, b, output='a"<b>'), graph.node("Mul", b, c, output="../x")
    inputs = {name: normal(3, seed=seed) for seed, name in enumerate(names)}
    assert_agrees(save(graph.model(*outputs), "MODEL.ONNX"), inputs)


def test_tensors_larger_than_a_message_arrive_unchanged(assert_agrees, save):
    graph = GraphBuilder()
    x = graph.input("x", [3, 640, 640])
    model = save(graph.model(graph.node("Concat", x, graph.node("Relu", x), x, axis=0)))
    assert_agrees(model, {"x": normal(3, 640, 640)}, tolerance=0)


def test_check_says_no_to_wrong_expectations(farm, save, tmp_path):
    model = save(seeded_resnet(bottleneck=False, width=8, image=(32, 32)))
    inputs = {"image": normal(1, 3, 32, 32)}
    expected = run_onnxruntime(model, inputs)
    check = ["check", model, "--input", save_tensors(tmp_path / "in.npz", inputs), "--expect"]
    assert farm.call(*check, save_tensors(tmp_path / "right.npz", expected)).returncode == 0
    expected["logits"][0, 3] += 1
    assert farm.call(*check, save_tensors(tmp_path / "wrong.npz", expected)).returncode == 1


def test_bench_reports_consistent_figures(farm, save):
    model = save(seeded_resnet(bottleneck=False, width=8, image=(32, 32)))
    report = farm.json("bench", model, "--threads", 1)
    low, high = report["ci95_ms"]
    assert report["threads"] == 1
    assert report["samples"] > 1
    assert 0 < report["min_ms"] <= low <= report["median_ms"] <= high
    assert report["median_ms"] <= report["p95_ms"]
