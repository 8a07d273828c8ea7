"""A Python model outlasts the server's copy of everything that it was made from."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tenon

LARGE = 2_500_000  # The client maps a file of this many floats, and copies a small one.


@pytest.fixture
def evict(site):
    """What empties the store of a server, with a `client` of that server."""
    server = site.server()
    site.runner(server.address)

    def evict_all():
        for path in server.data.glob("blobs/**/*"):
            if path.is_file() and len(path.name) == 64:
                path.unlink()

    evict_all.client = site.connect(server.address)
    return evict_all


def adding(size, batch=1):
    """It adds 0, 1, 2 and so on."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, size]) for name in "xy")
    weight = numpy_helper.from_array(np.arange(size, dtype=np.float32), "w")
    graph = helper.make_graph(
        [helper.make_node("Add", ["x", "w"], ["y"])], "add", [x], [y], [weight]
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def assert_adds(outputs, size):
    np.testing.assert_array_equal(outputs["y"][0], np.arange(size) + 1)


def ones(size):
    return np.ones((1, size), np.float32)


@pytest.mark.parametrize(
    "form", ["proto", "bound", "overwritten", "artifact", "large artifact", "large"]
)
def test_a_model_of_any_form_runs_again(evict, tmp_path, form):
    size = LARGE if "large" in form else 1000
    source = adding(size, "batch" if form == "bound" else 1)
    if "artifact" in form:
        evict.client.compile(source).save(tmp_path / "model.tenon")
        source = tmp_path / "model.tenon"
    elif form in ("overwritten", "large"):
        onnx.save(source, tmp_path / "model.onnx")
        source = tmp_path / "model.onnx"
    model = evict.client.compile(source, [ones(size)] if form == "bound" else [])
    if form == "overwritten":
        source.write_bytes(b"")
    elif form not in ("proto", "bound"):
        source.unlink()
    for _ in range(2):
        evict()
        assert_adds(model.run(ones(size)), size)


def test_every_use_of_a_model_recovers(evict, tmp_path):
    client = evict.client
    model, rival = (
        client.compile(adding(1000)),
        client.compile(adding(1000), target="llvm -mcpu=x86-64"),
    )
    compiling = client.submit("compile", adding(2000))
    compiling.wait()
    evict()
    assert_adds(compiling.result().run(ones(2000)), 2000)
    evict()
    assert_adds(client.submit("run", model, ones(1000)).result(), 1000)
    evict()
    assert model.check().passed
    for checks in (False, True):
        evict()
        assert model.bench(against=rival, min_time=0.01, no_check=not checks).comparison.ratio > 0
    evict()
    assert "add" in model.emit("loops")
    evict()
    model.save(tmp_path / "model.tenon")
    assert_adds(client.compile(tmp_path / "model.tenon").run(ones(1000)), 1000)


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_large_file_that_was_rewritten_is_named_as_the_cause(evict, tmp_path, share):
    path = tmp_path / "model.onnx"
    onnx.save(adding(LARGE), path)
    model = evict.client.compile(path)
    path.write_bytes(bytes(int(path.stat().st_size * share)))
    assert_adds(model.run(ones(LARGE)), LARGE)
    evict()
    with pytest.raises(tenon.InputError, match="has changed since it was read"):
        model.run(ones(LARGE))
