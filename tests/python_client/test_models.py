"""The Python client's jobs, on whole models."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import tenon
from tests.support.models import agreement
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal

EXAMPLES = Path(__file__).parents[2] / "examples"


def dense(rows, width=8):
    graph = GraphBuilder()
    operands = graph.input("x", [rows, width]), graph.weight(width, 5, spread=1)
    return graph.model(graph.node("MatMul", *operands, output="y"))


def assert_runs(model, path, x):
    agreement.require_agreement(model.run(x=x), agreement.run_onnxruntime(path, {"x": x}), 1e-5)


def test_compile_run_check_and_bench(client, save):
    path = save(dense("batch"))
    model = client.compile(path, target="llvm", shapes={"x": (3, 8)})
    assert (model.inputs, model.outputs) == (
        (tenon.Port("x", "float32", (3, 8)),),
        (tenon.Port("y", "float32", (3, 5)),),
    )
    assert_runs(model, path, normal(3, 8))
    assert model.check().passed
    timing = model.bench(threads=2, profile=True)
    assert 0 < timing.min_ms <= timing.median_ms <= timing.p95_ms
    assert (timing.threads, len(timing.profile)) == (2, 1)
    assert "define" in model.emit("llvm")


def test_inputs_in_any_form(client, save):
    model, x = client.compile(save(dense(2))), normal(2, 8)
    expected = model.run(x)["y"]
    for found in (
        model.run(x=x),
        model.run({"x": x}),
        model.run(x.tolist()),
        model.run(np.asfortranarray(x)),
        model.run(x.astype(">f4")),
    ):
        np.testing.assert_array_equal(found["y"], expected)
    assert expected.flags.writeable


def test_large_tensors_and_external_data(client, save):
    path = save(dense(70_000), save_as_external_data=True, size_threshold=0, location="weights")
    assert_runs(client.compile(path), path, normal(70_000, 8))


def test_a_failed_check_is_a_report(client, save):
    model, x = client.compile(save(dense(2))), normal(2, 8)
    wrong = model.run(x)["y"]
    wrong[1, 3] += 1
    report = model.check([x], expected={"y": wrong})
    assert not report
    assert (report.outputs[0].mismatches, report.outputs[0].worst[0]) == (1, (1, 3))
    assert model.check([x], expected=[wrong], atol=2)


def test_the_client_and_the_command_share_artifacts(client, farm, save, tmp_path):
    path, x = save(dense(2)), normal(2, 8)
    client.compile(path).save(tmp_path / "ours.tenon")
    farm.json("compile", path, "-o", tmp_path / "theirs.tenon")
    assert_runs(client.compile(tmp_path / "theirs.tenon"), path, x)
    found = agreement.run_tenon(farm, tmp_path / "ours.tenon", {"x": x})
    agreement.require_agreement(found, agreement.run_onnxruntime(path, {"x": x}), 1e-5)


@pytest.mark.parametrize("name", ["dense_relu.txtpb", "two_devices.rly", "tiny_resnet.onnx"])
def test_every_format(client, name):
    assert client.submit("check", EXAMPLES / name).result()


def test_jobs_are_collected_as_they_end(client, farm, save, tmp_path):
    (tmp_path / "bad.rly").write_text("def @main() { nothing(1) }")
    paths = [tmp_path / "bad.rly"] + [save(dense(n), f"{n}.onnx") for n in (1, 2, 3)]
    jobs = [client.submit("check", path, tags={"batch": tmp_path.name}) for path in paths]
    assert set(tenon.as_completed(jobs)) == set(jobs)
    assert all(job.done() for job in jobs)
    assert all(job.result().passed for job in jobs[1:])
    with pytest.raises(tenon.InputError, match=r"bad\.rly:1:15"):
        jobs[0].result()
    listed = farm.json("jobs", "--tag", f"batch={tmp_path.name}")["jobs"]
    assert {job["job"] for job in listed} == {job.id for job in jobs}


def test_a_job_can_be_cancelled_or_time_out(client, tmp_path):
    path = tmp_path / "forever.rly"
    path.write_text("def @spin(%i: int32) -> int32 { @spin(%i) }\ndef @main() { @spin(0) }")
    job = client.submit("run", path)
    job.cancel()
    with pytest.raises(tenon.FarmError, match="cancel"):
        job.result()
    with pytest.raises(tenon.FarmError, match="time"):
        client.submit("run", path, timeout=0.3).result()


@pytest.mark.parametrize(
    ("misuse", "reason"),
    [
        (lambda client, model: client.compile("missing.onnx"), "missing.onnx: No such file"),
        (lambda client, model: client.compile("model.pt"), "must end in .onnx"),
        (lambda client, model: client.compile(3), "not a int"),
        (lambda client, model: client.submit("train", model), 'no job "train"'),
        (lambda client, model: model.bench(thread=2), "did you mean threads"),
        (lambda client, model: model.bench(threads="two"), "threads must be a whole number"),
        (lambda client, model: model.bench(target="cuda"), "target cannot change"),
        (lambda client, model: model.run(), '"x"'),
        (lambda client, model: model.run(z=normal(2, 8)), '"z"'),
        (lambda client, model: model.run(normal(3, 8)), r"\[2, 8\]"),
        (lambda client, model: model.run(np.zeros((2, 8))), "float64"),
        (lambda client, model: model.run("text"), "holds numbers"),
        (lambda client, model: model.emit("nonsense"), "nonsense"),
        (lambda client, model: model.save("/no/such/folder/a.tenon"), "cannot write"),
    ],
)
def test_a_misuse_is_an_input_error(client, save, misuse, reason):
    model = client.compile(save(dense(2)))
    with pytest.raises(tenon.InputError, match=reason):
        misuse(client, model)


def test_a_damaged_or_newer_artifact(client, save, tmp_path):
    path = tmp_path / "model.tenon"
    client.compile(save(dense(2))).save(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(tenon.InputError, match="corrupt"):
        client.compile(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("tenon", "tenon artifact 99\nabc\n")
    with pytest.raises(tenon.InputError, match="version 99"):
        client.compile(path)


def test_external_data_must_be_in_the_models_folder(client, save, tmp_path):
    (tmp_path / "inner").mkdir()
    save(
        dense(2),
        "inner/model.onnx",
        save_as_external_data=True,
        size_threshold=0,
        location="abcdefg",
    )
    path = tmp_path / "inner/model.onnx"
    (tmp_path / "inner/abcdefg").rename(tmp_path / "data")
    path.write_bytes(path.read_bytes().replace(b"abcdefg", b"../data"))
    with pytest.raises(tenon.InputError, match="outside its folder"):
        client.compile(path)
