"""ONNX's own objects, other libraries' arrays, and results as text."""

import ctypes
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import tenon
from tests.python_client.test_models import assert_runs, dense
from tests.support.manual import blocks_of
from tests.support.models.inputs import normal


class OnlyDLPack:
    """An array of some other library, with today's protocol or the one before it."""

    def __init__(self, array, *, is_old=False, device=1):
        self.array, self.is_old, self.device = array, is_old, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, stream=None, **options):
        if self.is_old and options:
            raise TypeError("unexpected keyword")
        if self.device != 1 and options.get("dl_device") != (1, 0):
            raise BufferError("it is on a GPU")
        code = {"bfloat16": 4, "float8_e5m2": 12}.get(self.array.dtype.name)
        if code is None:
            return self.array.__dlpack__(**options)
        capsule = self.array.view(f"u{self.array.itemsize}").__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        ctypes.memset(
            pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor") + 20,
            code,
            1,
        )
        return capsule


class OnlyArray:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def doubler(client, folder, dtype):
    (folder / "net.rly").write_text(f"def @main(%x: Tensor[(3, 2), {dtype}]) {{ add(%x, %x) }}")
    return client.compile(folder / "net.rly")


def test_a_model_proto(client, farm, save):
    proto = dense("batch")
    proto.graph.name = "in memory"
    model = client.compile(proto, dims={"batch": 3})
    assert_runs(model, save(proto), normal(3, 8))
    assert [job["kind"] for job in farm.json("jobs", "--name", "in memory")["jobs"]] == [
        "run",
        "compile",
    ]

    path = save(proto, save_as_external_data=True, size_threshold=0, location="weights")
    with pytest.raises(tenon.InputError, match="'weights' is not loaded; give the model's path"):
        client.compile(onnx.load(path, load_external_data=False))
    with pytest.raises(tenon.InputError, match="not a GraphProto"):
        client.compile(proto.graph)


def test_both_clients_name_a_model_alike(client, farm, save, tmp_path):
    for file, name in ("net.onnx", "net.onnx"), ("model.onnx", f"{tmp_path.name}/model.onnx"):
        path = save(dense(2), file)
        for job in client.submit("compile", path).id, farm.json("compile", path)["job"]:
            assert farm.json("jobs", job)["name"] == name
    with pytest.raises(tenon.InputError, match="513 bytes, and the limit is 512"):
        client.submit("compile", path, name="n" * 513)


@pytest.mark.parametrize("dtype", ["float32", "int64", "bfloat16"])
@pytest.mark.parametrize("options", [{}, {"is_old": True}, {"device": 2}], ids=str)
def test_a_dlpack_array(client, tmp_path, dtype, options):
    x = np.arange(6).reshape(2, 3).T.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    model = doubler(client, tmp_path, dtype)
    np.testing.assert_array_equal(
        model.run(OnlyDLPack(x, **options))["output0"], x + x, strict=True
    )
    assert model.check(OnlyDLPack(x, **options), expected=OnlyDLPack(x + x, **options))


def test_a_dlpack_array_of_8_bit_floats(client):
    source = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float8e5m2[3] x) => (float[3] y) { y = Cast<to = 1>(x) }""")
    model, values = client.compile(source), [0.75, -np.inf, 3]
    assert model.run(OnlyDLPack(np.array(values, ml_dtypes.float8_e5m2)))["y"].tolist() == values
    assert model.run(x=values)["y"].tolist() == values


def test_other_arrays(client, tmp_path):
    x = normal(3, 2)
    model = doubler(client, tmp_path, "float32")
    for value in OnlyArray(x), memoryview(x):
        np.testing.assert_array_equal(model.run(x=value)["output0"], x + x)
    assert model.check(OnlyArray(x), expected=OnlyArray(x + x))
    with pytest.raises(tenon.InputError, match="OnlyDLPack is no tensor: it is on a GPU"):
        model.run(OnlyDLPack(x, is_old=True, device=2))


def test_results_print_as_tables(client, tmp_path):
    model = doubler(client, tmp_path, "float32")
    x = np.float32([[1, 2], [3, 4], [5, 6]])
    assert str(model).splitlines()[1:] == [
        "input   x: float32[3, 2]",
        "output  output0: float32[3, 2]",
    ]
    assert str(model.run(x)).splitlines() == [
        "OUTPUT   TYPE           VALUES",
        "output0  float32[3, 2]  [2.0, 4.0, 6.0, 8.0, 10.0, 12.0]",
    ]
    assert str(model.check([x], expected=[x], rtol=0, atol=0.5)).splitlines() == [
        "OUTPUT   STATUS  MISMATCHES  MAX ERROR  RTOL  ATOL  VERDICT",
        "output0  failed  6           6          0     0.5   suspect_expected",
    ]
    timing = str(model.bench(profile=True, min_time=0.01))
    assert re.match(r"median +[\d.]+ [mun]s \(95% interval", timing)
    assert re.search(r"\n\nTIME +SHARE +LAUNCHES +KERNEL +COMPUTES\n.* 100.0% +1 +add_", timing)


def test_onnxs_own_runner_takes_the_backend(farm, tmp_path):
    (tmp_path / "test_onnx.py").write_text(blocks_of("docs/python.md", "python")[-1][1])
    chosen = (
        "cpu and (test_gemm or test_reshape or test_unique or test_if_cpu or test_string_concat)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-m", "pytest", "-q", "-k", chosen],
        cwd=tmp_path,
        env=farm.variables,
        text=True,
    )
    passed, skipped = map(int, re.search(r"(\d+) passed, (\d+) skipped", printed).groups())
    assert passed >= 25
    assert skipped == 5


def test_the_backend_runs_a_model_or_a_node(farm, monkeypatch):
    monkeypatch.setenv("TENON_SERVER", farm.address)
    x = normal(2, 8)
    prepared = tenon.backend.prepare(dense("batch"))
    np.testing.assert_allclose(prepared.run([x[:1]])["y"], prepared.run({"x": x})[0][:1], atol=1e-5)
    [clipped] = tenon.backend.run_node(
        helper.make_node("Clip", ["x", "", "high"], ["y"]), [x, np.float32(0)]
    )
    np.testing.assert_array_equal(clipped, np.minimum(x, 0))
    for op, domain in [("TfIdfVectorizer", ""), ("CastMap", "ai.onnx.ml"), ("Unheard", "")]:
        with pytest.raises(tenon.UnsupportedError, match=op):
            tenon.backend.run_node(helper.make_node(op, ["x"], ["y"], domain=domain), [x])
    assert [tenon.backend.supports_device(each) for each in ("CPU", "TPU")] == [True, False]


@pytest.mark.parametrize(
    ("node", "is_compatible"),
    [("Identity(x)", True), ("ReduceSum<keepdims=0>(x, axes)", True), ("Unheard(x)", False)],
)
def test_a_model_that_only_lacks_inputs_is_compatible(farm, monkeypatch, node, is_compatible):
    monkeypatch.setenv("TENON_SERVER", farm.address)
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]>'
        f"g (float[2, 3] x, int64[1] axes) => (float[] y) {{ y = {node} }}"
    )
    assert tenon.backend.is_compatible(model) == is_compatible
