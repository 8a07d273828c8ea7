"""`check --layers` and `--against`, on models that ONNX Runtime's tools have quantised."""

import json
import math

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import tenon
from tests.support.models import agreement
from tests.support.models.builder import GraphBuilder
from tests.support.models.planted import anonymous, scaled, scales_of
from tests.support.models.quantized import write_quantized
from tests.support.models.seeded_bert import seeded_bert
from tests.support.models.seeded_resnet import seeded_resnet

IMAGE = {"image": np.random.default_rng(0).uniform(-1, 1, (1, 3, 32, 32)).astype(np.float32)}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A float ResNet with batch norms, and its quantised forms, in which those are folded."""
    folder = tmp_path_factory.mktemp("layers")
    onnx.save(seeded_resnet(bottleneck=False, width=16, image=(32, 32)), folder / "float.onnx")
    quantization.quant_pre_process(
        folder / "float.onnx", folder / "folded.onnx", skip_symbolic_shape=True
    )
    write_quantized(folder / "folded.onnx", [IMAGE], folder / "qdq.onnx", per_channel=True)
    write_quantized(
        folder / "folded.onnx",
        [IMAGE],
        folder / "operators.onnx",
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
    )
    np.save(folder / "image.npy", IMAGE["image"])
    return folder


def case_of(farm, *arguments):
    result = farm.call("check", *arguments, "--json")
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)["cases"][0]


def layers_of(farm, files, model, *flags):
    given = "--against", files / "float.onnx", "--input", files / "image.npy"
    return case_of(farm, model, *given, "--layers", *flags)


def test_layers_are_the_kernels(farm, files):
    case = case_of(farm, files / "float.onnx", "--layers")
    assert case["status"] == "passed"
    assert case["layers"][0]["nodes"] == ["/Conv_0", "/BatchNormalization_1", "/Relu_2"]
    assert case["layers"][0]["name"] == "/Conv_0"
    profile = farm.json("bench", files / "float.onnx", "--profile", "--min-time", "1ms")["profile"]
    assert {layer["kernel"] for layer in case["layers"]} <= {each["kernel"] for each in profile}
    named = {node for layer in case["layers"] for node in layer["nodes"]}
    assert named == {node.name for node in onnx.load(files / "float.onnx").graph.node}
    for layer in case["layers"]:
        assert (layer["added"]["snr_db"] or math.inf) > 100
        assert layer["built_up"]["cosine"] == pytest.approx(1)
    assert case["top1"] == [{"output": "logits", "rows": 1, "agreed": 1}]


def test_figures_are_those_of_onnx_runtime_s_tensors(farm, files):
    first = layers_of(farm, files, files / "qdq.onnx")["layers"][1]
    stem = first["tensor"].removesuffix("_QuantizeLinear_Output")

    def tensor(path, name):
        model = onnx.load(path)
        model.graph.output.append(onnx.ValueInfoProto(name=name))
        onnx.save(model, files / "opened.onnx")
        return agreement.run_onnxruntime(files / "opened.onnx", IMAGE)[name].astype(np.float64)

    found = tensor(files / "qdq.onnx", f"{stem}_DequantizeLinear_Output").ravel()
    expected = tensor(files / "float.onnx", stem).ravel()
    error = found - expected
    snr = 10 * np.log10(expected @ expected / (error @ error))
    cosine = found @ expected / np.linalg.norm(found) / np.linalg.norm(expected)
    assert first["built_up"]["snr_db"] == pytest.approx(snr, abs=0.05)
    assert first["built_up"]["cosine"] == pytest.approx(cosine, abs=1e-6)
    assert first["built_up"]["max_abs_error"] == pytest.approx(np.abs(error).max(), rel=0.02)


@pytest.mark.parametrize("place", range(0, 24, 3))
def test_a_spoiled_scale_is_the_worst_layer(farm, files, save, place):
    model = onnx.load(files / "qdq.onnx")
    scale, nodes = sorted(scales_of(model).items())[place]
    case = layers_of(farm, files, save(scaled(model, {scale: 1 / 8})))
    assert case["worst_layer"] in nodes
    assert (case["worst_cause"] == "clipping") == case["worst_layer"].endswith("QuantizeLinear")
    # The layers after it inherit the error, and add none of it.
    assert sum((each["added"]["snr_db"] or math.inf) < 20 for each in case["layers"]) == 1
    assert case["status"] == "failed"
    assert case["compared_with"] == "model"


def test_clipping_is_found_with_no_second_model(farm, files, save):
    model = onnx.load(files / "qdq.onnx")
    node = [each for each in model.graph.node if each.op_type == "QuantizeLinear"][4]
    spoiled = save(scaled(model, {node.input[1]: 1 / 8}))
    text = farm.call("check", spoiled, "--input", files / "image.npy", "--layers").stdout
    (line,) = [each for each in text.splitlines() if "worst layer" in each]
    assert node.name in line
    assert "clipping" in line


@pytest.mark.parametrize("form", ["qdq", "operators"])
def test_structure_matches_what_names_do(farm, files, save, form):
    named = layers_of(farm, files, files / f"{form}.onnx")["layers"]
    model = onnx.load(files / f"{form}.onnx")
    numbered = layers_of(farm, files, save(anonymous(model)))["layers"]
    assert len(named) >= 10
    assert min(layer["added"]["snr_db"] or math.inf for layer in named) > 25
    assert [each["added"] for each in numbered] == [each["added"] for each in named]


def test_structure_tells_queries_from_keys(farm, save, tmp_path):
    original = save(seeded_bert(opset=17, heads=2, head_size=16), "float.onnx")
    quantization.quantize_dynamic(original, tmp_path / "int8.onnx", op_types_to_quantize=["MatMul"])
    model = onnx.load(tmp_path / "int8.onnx")
    sizes = [
        f"--dim={name}=8"
        for name in {d.dim_param for d in model.graph.input[0].type.tensor_type.shape.dim}
    ]
    for scale, (node,) in list(scales_of(model).items())[:3]:
        position = [each.name for each in model.graph.node].index(node)
        spoiled = anonymous(scaled(model, {scale: 4}))
        spoiled.graph.node.reverse()  # So that their order tells nothing.
        case = case_of(farm, save(spoiled), "--against", original, "--layers", *sizes)
        assert case["worst_layer"] == f"n{position}"
        assert sum((each["added"]["snr_db"] or math.inf) < 20 for each in case["layers"]) == 1


def test_data_sets_add_up(farm, client, files, tmp_path):
    """Only the last is beyond the range that the model was calibrated for."""
    folder = tmp_path / "case"
    images = [IMAGE["image"] * gain for gain in (0.5, 1, 8)]
    for number, image in enumerate(images):
        (data := folder / f"test_data_set_{number}").mkdir(parents=True)
        onnx.save_tensor(onnx.numpy_helper.from_array(image), data / "input_0.pb")
    (folder / "model.onnx").symlink_to(files / "qdq.onnx")
    case = case_of(farm, folder, "--against", files / "float.onnx", "--layers")
    assert (case["worst_layer"], case["worst_cause"]) == ("image_QuantizeLinear", "clipping")
    assert case["layers"][0]["added"]["clipped"] == pytest.approx(7 / 8 / 3, abs=0.02)
    assert case["top1"][0]["rows"] == 3

    against = files / "float.onnx"
    report = client.compile(files / "qdq.onnx").check(
        images[0], against=against, layers=True, data_sets=images[1:]
    )
    (in_suite, *_) = client.check(folder, against=against, layers=True).cases[0].checks
    for each in report, in_suite:
        assert (each.worst_layer, each.worst_cause) == ("image_QuantizeLinear", "clipping")
        assert vars(each.layers[0].added) == pytest.approx(case["layers"][0]["added"])
    assert "worst layer: image_QuantizeLinear clipping" in str(report)


def test_against_takes_a_compiled_model_and_other_floats(farm, client, files, save, tmp_path):
    farm.json("compile", files / "float.onnx", "-o", tmp_path / "float.tenon")
    folded, compiled = files / "folded.onnx", tmp_path / "float.tenon"
    assert case_of(farm, folded, "--against", compiled)["status"] == "passed"
    assert case_of(farm, compiled, "--against", folded)["status"] == "passed"
    assert client.compile(folded).check(against=client.compile(compiled)).top1 == {"logits": 1}
    refused = farm.call("check", folded, "--against", compiled, "--layers")
    assert (refused.returncode, "has no graph" in refused.stderr) == (2, True)

    def squares(dtype):
        graph = GraphBuilder()
        x = graph.input("x", [4, 8], dtype)
        return save(graph.model(graph.node("Mul", x, x)), f"{np.dtype(dtype).name}.onnx")

    np.save(tmp_path / "x.npy", np.full((4, 8), 300, np.float16))
    given = "--against", squares(np.float32), "--input", tmp_path / "x.npy"
    case = case_of(farm, squares(np.float16), *given, "--layers")
    assert (case["status"], case["worst_cause"]) == ("failed", "overflow")


def test_layers_of_an_open_model_and_of_graph_text(client, save, tmp_path):
    open_model = client.compile(
        save(seeded_resnet(bottleneck=False, width=8, image=(16, 16), batch="batch"))
    )
    assert len(open_model.check(dims={"batch": 3}, layers=True).layers) >= 8
    assert len(open_model.check(np.ones((2, 3, 16, 16), np.float32), layers=True).layers) >= 8
    (tmp_path / "net.rly").write_text(
        '#[version = "0.0.5"]\n'
        "def @main(%x: Tensor[(4, 8), float32]) {\n"
        "  let %y = nn.dense(%x, %x);\n"
        "  (exp(nn.dense(%y, %y) * 9999f), %y)\n"
        "}\n"
    )
    report = client.compile(tmp_path / "net.rly").check(layers=True)
    assert [layer.name.rpartition("/")[2] for layer in report.layers] == [
        "net.rly:3:12",
        "net.rly:4:8",
    ]


def test_a_model_with_no_layer_says_so(client):
    graph = GraphBuilder()
    x = graph.input("x", [4], np.int32)
    model = client.compile(graph.model(graph.node("Add", x, x)))
    report = model.check(layers=True)
    assert report.passed
    assert "no layer of floats" in report.no_layers
    with pytest.raises(tenon.InputError, match="takes no others"):
        model.check(against=model, expected=np.zeros(4, np.int32))


def test_dump_gives_tensors_as_onnx_runtime_does(farm, client, files, tmp_path):
    given = "--input", files / "image.npy", "-o", tmp_path / "all.npz"
    farm.json("run", files / "float.onnx", *given, "--dump", "/Conv_*", "--dump", "/Relu_2:0")
    found = dict(np.load(tmp_path / "all.npz"))
    model = onnx.load(files / "float.onnx")
    names = [n.output[0] for n in model.graph.node if n.op_type == "Conv" or n.name == "/Relu_2"]
    assert list(found) == ["logits", *names]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(model, tmp_path / "opened.onnx")
    expected = agreement.run_onnxruntime(tmp_path / "opened.onnx", IMAGE)
    agreement.require_agreement(found, expected, 1e-4)

    compiled = client.compile(files / "float.onnx")
    dumped = compiled.run(IMAGE, dump="/Relu_2")
    np.testing.assert_allclose(dumped["/Relu_2:0"], expected["/Relu_2:0"], atol=1e-4)
    assert list(compiled.run(IMAGE)) == ["logits"]
    with pytest.raises(tenon.InputError, match=r'dump="relu" matches no operator; names look like'):
        compiled.run(IMAGE, dump="relu")
