"""One Model for every size."""

import numpy as np
import onnx
import pytest

import tenon
import tenon.backend
from tenon._connection import Connection
from tests.support.models.agreement import require_agreement, run_onnxruntime
from tests.support.models.inputs import normal
from tests.support.models.open_models import scorer, scorer_inputs

SIZES = [(1, 1), (3, 17), (2, 64)]


@pytest.fixture
def compiled(monkeypatch):
    """The artifact of each job that had a compile, even one that a cache answered."""
    artifacts = []
    submit_and_wait = Connection.submit_and_wait

    def watch(connection, spec):
        event = submit_and_wait(connection, spec)
        if event.result.HasField("compile"):
            artifacts.append(event.result.compile.artifact.digest)
        return event

    monkeypatch.setattr(Connection, "submit_and_wait", watch)
    return artifacts


def test_a_new_size_compiles_nothing(client, save, compiled):
    path = save(scorer())
    model = client.compile(path)
    for sizes in SIZES:
        inputs = scorer_inputs(*sizes)
        require_agreement(model.run(inputs), run_onnxruntime(path, inputs), 1e-5)
    assert compiled == [model.digest]


def test_checks_and_benchmarks_are_of_the_open_code(client, compiled):
    model = client.compile(scorer(), dims={"tokens": (1, 64)})
    assert model.check(scorer_inputs(3, 17))
    assert model.check(dims={"batch": 2, "tokens": 5})
    assert model.check({"x": normal(4, 3, 8)})
    assert model.bench(shapes={"x": (2, 9, 8)}, min_time=0.001).checked
    assert model.bench(dims={"batch": 2, "tokens": 5}, no_check=True, min_time=0.001).samples
    assert set(compiled) == {model.digest}


def test_a_tuning_is_of_the_open_code(client):
    model = client.compile(scorer())
    assert model.tune(dims={"batch": 2, "tokens": 5}, budget=0.2).before_ms > 0


def test_some_dimensions_may_be_bound(client, compiled):
    model = client.compile(scorer(), dims={"batch": 2, "tokens": (1, 64)})
    x = model.inputs[0]
    assert (x.shape, x.dims) == ((2, None, 8), ("batch", "tokens", None))
    assert x.ranges == (None, (1, 64), None)
    assert str(x) == "x: float32[2, tokens=1..64, 8]"
    assert model.check(dims={"tokens": 7})
    assert set(compiled) == {model.digest}


def test_a_saved_model_takes_sizes_too(client, tmp_path):
    path = tmp_path / "open.tenon"
    client.compile(scorer()).save(path)
    options = {"dims": {"batch": 2, "tokens": 5}, "min_time": 0.001}
    assert client.compile(path).bench(**options).samples
    assert client.submit("bench", path, **options).result().samples
    with pytest.raises(tenon.InputError, match="takes no dims"):
        client.compile(path, dims={"batch": 2})


def test_a_static_model_is_timed_against_an_open_one(client):
    fixed = client.compile(scorer(), dims={"batch": 2, "tokens": 5})
    timing = fixed.bench(against=client.compile(scorer()), min_time=0.001)
    assert not timing.comparison.outputs_differ


def test_an_input_may_still_replace_its_default(client):
    proto = scorer()
    weight = proto.graph.initializer[0].name
    proto.graph.input.append(
        onnx.helper.make_tensor_value_info(weight, onnx.TensorProto.FLOAT, [8])
    )
    inputs = scorer_inputs(2, 4) | {"bias": np.zeros((2, 4), np.float32)}
    y = client.compile(proto).run(inputs | {weight: np.zeros(8, np.float32)})["y"]
    np.testing.assert_allclose(y, 0.25)


@pytest.mark.parametrize(
    ("misuse", "reason"),
    [
        (lambda model: model.run(scorer_inputs(1, 65)), r'"x" is \[batch=1, tokens=65, 8\]'),
        (lambda model: model.run(x=normal(2, 5, 8), bias=normal(3, 5)), r'"bias" is \[batch=3'),
        (lambda model: model.bench(dims={"batch": 2}), 'dims={"tokens": N}'),
        (lambda model: model.bench(dims={"length": 2}), 'no open dimension "length"'),
        (lambda model: model.bench(dims={"batch": (1, 2)}), "one size, and no range"),
        (lambda model: model.bench(dims={"batch": "two"}), "dims must be .*'two'"),
        (lambda model: model.bench(dims={"batch": -1}), "cannot be negative"),
    ],
)
def test_a_size_that_will_not_do_is_an_input_error(client, misuse, reason):
    with pytest.raises(tenon.InputError, match=reason):
        misuse(client.compile(scorer(), dims={"tokens": (1, 64)}))


@pytest.mark.parametrize(
    ("dims", "reason"),
    [
        ({"tokens": (1, 2, 3)}, r"dims must be .*\(1, 2, 3\)"),
        ({"tokens": (9, 2)}, "is empty"),
        ({"tokens": (1, None)}, r"dims must be .*\(1, None\)"),
        (["tokens"], "must be a mapping"),
    ],
)
def test_a_bad_range_is_an_input_error(client, dims, reason):
    with pytest.raises(tenon.InputError, match=reason):
        client.compile(scorer(), dims=dims)


def test_the_onnx_backend_compiles_once(client, save, monkeypatch):
    sent, submit = [], Connection.submit
    monkeypatch.setattr(
        Connection, "submit", lambda own, spec: sent.append(spec) or submit(own, spec)
    )
    monkeypatch.setattr(tenon.backend, "_client", lambda: client)
    prepared, path = tenon.backend.prepare(scorer()), save(scorer())
    for sizes in SIZES:
        inputs = scorer_inputs(*sizes)
        found = prepared.run(list(inputs.values()))
        require_agreement({"y": found["y"]}, run_onnxruntime(path, inputs), 1e-5)
    assert [spec.WhichOneof("model") for spec in sent] == ["compile"] + ["artifact"] * len(SIZES)
