"""Model.session: calls whose state stays on the runner."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenon
from tenon._stream import Stream
from tests.support import stateful
from tests.support.daemon import eventually
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal
from tests.support.stateful import STATE, Replay, require_same_calls

X = np.float32([1, 2, 3, 4])


@pytest.fixture
def accumulator(client):
    return client.compile(stateful.accumulator().proto, state=STATE)


@pytest.fixture
def history(client):
    return client.compile(stateful.history().proto, state=STATE)


def assert_state(session, expected):
    [found] = session.state().values()
    np.testing.assert_array_equal(found, expected, strict=True)


def state_of_job(client, job):
    return next(each.state for each in client.jobs() if each.id == job)


def has_ended(client, job):
    return state_of_job(client, job) in ("done", "cancelled")


def test_a_session_keeps_its_state_from_call_to_call(client, accumulator):
    assert accumulator.state == {"present.sum": "past.sum"}
    with accumulator.session() as session:
        assert isinstance(session, tenon.Session)
        assert session.job in repr(session)
        assert session.state() == {}
        outputs = [
            session.run(X),
            session.run(x=X),
            session.run({"x": X}),
            session.run([1, 2, 3, 4]),
        ]
        assert [list(each) for each in outputs] == [["y"]] * 4
        np.testing.assert_array_equal([each["y"] for each in outputs], np.outer([1, 3, 5, 7], X))
        assert list(session.state()) == ["past.sum"]
        assert_state(session, 4 * X)
        eventually(lambda: state_of_job(client, session.job) == "running")
    eventually(lambda: state_of_job(client, session.job) == "done")


def test_a_reset_empties_the_state(history):
    with history.session() as session:
        session.reset()
        first = session.run(x=normal(3, 4))["y"]
        session.run(x=normal(9, 4))
        session.reset()
        assert session.state() == {}
        np.testing.assert_array_equal(session.run(x=normal(3, 4))["y"], first)
        assert_state(session, normal(3, 4))


def test_a_state_that_is_given_replaces_the_sessions(history):
    with history.session() as session:
        session.run(x=normal(6, 4))
        session.run({"x": normal(1, 4), "past.rows": normal(2, 4, seed=1)})
        assert_state(session, np.concatenate([normal(2, 4, seed=1), normal(1, 4)]))


@pytest.mark.parametrize(
    "case", [stateful.attention(), stateful.recurrent("LSTM")], ids=["cache", "LSTM"]
)
def test_a_new_session_goes_on_from_a_fetched_state(client, save, case):
    model = client.compile(path := save(case.proto), state=STATE)
    replay, calls = Replay(path, model.state, case.empty), list(case.calls([4, 1, 1, 2, 1]))
    with model.session() as first:
        require_same_calls(first, replay, calls[:2])
        fetched = first.state()
    with model.session() as second:
        require_same_calls(second, replay, [calls[2] | fetched, *calls[3:]])


def test_a_saved_model_keeps_its_state(client, history, tmp_path):
    history.save(tmp_path / "history.tenon")
    with client.compile(tmp_path / "history.tenon").session() as session:
        session.run(x=X[None])
        np.testing.assert_array_equal(session.run(x=X[None])["y"], 3 * X)


def test_a_model_without_state_has_sessions_too(client):
    with client.compile(stateful.accumulator().proto).session() as session:
        assert list(session.run(X, X)) == ["y", "present.sum"]
        assert session.state() == {}


def test_tensors_too_large_for_a_message(client):
    size = 1_300_000  # 5 MiB, past the 3 MiB that a reply holds in place and gRPC's own 4 MiB.
    model, x = client.compile(stateful.accumulator(size).proto, state=STATE), normal(size)
    with model.session() as session:
        np.testing.assert_array_equal(session.run(x=x)["y"], x)
        np.testing.assert_array_equal(session.run(x=x)["y"], x + (x + x))
        assert_state(session, x + x)
        session.run({"x": x, "past.sum": -x})
        assert_state(session, np.zeros_like(x))


def test_small_tensors_that_are_too_large_together(client):
    g, size = GraphBuilder(), 200_000
    total = g.node("Add", g.input("x", [size]), g.input("past.sum", [size]), output="present.sum")
    multiples = [g.node("Mul", total, g.constant(float(factor))) for factor in range(8)]
    with client.compile(g.model(*multiples, total), state=STATE).session() as session:
        outputs = session.run(x=normal(size))
    for factor, name in enumerate(multiples):
        np.testing.assert_array_equal(outputs[name], factor * normal(size))


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ({}, 'no value was given for input "x"'),
        ({"x": normal(1, 5)}, 'input "x" must be'),
        ({"x": np.ones((1, 4))}, "convert it to float32"),
        ({"x": normal(1, 4), "z": X}, '"z"'),
        ({"x": normal(1, 4), "past.rows": normal(2, 5)}, r'input "past\.rows" must be'),
    ],
)
def test_a_call_that_is_refused_keeps_the_state(history, inputs, reason):
    with history.session() as session:
        session.run(x=X[None])
        with pytest.raises(tenon.InputError, match=reason):
            session.run(inputs)
        assert_state(session, X[None])
        np.testing.assert_array_equal(session.run(x=X[None])["y"], 3 * X)


def test_a_call_that_fails_after_it_has_appended_keeps_the_state(client):
    g = GraphBuilder()
    operands = g.input("past.rows", ["past", 4]), g.input("x", ["length", 4])
    rows = g.node("Concat", *operands, output="present.rows", axis=0)
    y = g.node("Gather", rows, g.input("index", [], np.int64), output="y")
    with client.compile(g.model(y, rows), state=STATE).session() as session:
        session.run(x=X[None], index=0)
        for length in (1, 1, 500):
            with pytest.raises(tenon.InputError, match="out of range"):
                session.run(x=normal(length, 4), index=1000)
            assert_state(session, X[None])
        np.testing.assert_array_equal(session.run(x=-X[None], index=1)["y"], -X)
        assert_state(session, np.stack([X, -X]))


def test_a_call_that_fails_never_leaves_a_state_that_is_half_written(client, save):
    case = stateful.scattered(capacity=8)
    model = client.compile(path := save(case.proto), state=STATE)
    replay, (first, second) = Replay(path, model.state, case.empty), case.calls([3, 1])
    with model.session() as session:
        require_same_calls(session, replay, [first])
        fetched = session.state()
        with pytest.raises(tenon.InputError, match="out of range"):
            session.run(second | {"starts": np.array([3, 8])})
        for use in (session.state, lambda: session.run(second)):
            with pytest.raises(tenon.InputError, match="reset the session, or give it its state"):
                use()
        require_same_calls(session, replay, [second | fetched])


def test_a_cache_stops_at_the_range_that_it_was_compiled_for(client):
    model = client.compile(stateful.history().proto, state=STATE, dims={"past": (0, 4)})
    with model.session() as session:
        session.run(x=normal(5, 4))
        with pytest.raises(tenon.InputError, match=r"compiled for past=0\.\.4"):
            session.run(x=normal(1, 4))
        assert_state(session, normal(5, 4))


def test_calls_from_several_threads_take_turns(accumulator):
    with accumulator.session() as session, ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: session.run(x=X)["y"][0], range(40))
        assert sorted(found) == list(range(1, 80, 2))


def test_a_closed_session_refuses_every_use(accumulator):
    session = accumulator.session()
    session.close()
    session.close()
    for use in (lambda: session.run(x=X), session.state, session.reset):
        with pytest.raises(tenon.FarmError, match="the session is closed"):
            use()


def test_closing_the_client_ends_its_sessions(farm, client):
    with tenon.connect(farm.address) as own:
        model = own.compile(stateful.accumulator().proto, state=STATE)
        session = model.session()
        session.run(x=X)
    eventually(lambda: has_ended(client, session.job))
    for use in (lambda: session.run(x=X), model.session):
        with pytest.raises(tenon.FarmError, match="the client is closed"):
            use()
    session.close()


def test_a_session_that_is_dropped_ends(client, accumulator):
    session = accumulator.session()
    session.run(x=X)
    job, reference = session.job, weakref.ref(session)
    del session
    gc.collect()
    assert reference() is None
    eventually(lambda: has_ended(client, job))


def test_one_compile_serves_every_length_and_no_state_travels(client, history, monkeypatch):
    exchanges, ask = [], Stream.ask

    def watch(stream, request):
        exchanges.append((request, ask(stream, request)))
        return exchanges[-1][1]

    monkeypatch.setattr(Stream, "ask", watch)
    before = {job.id for job in client.jobs()}
    with history.session() as session:
        for length in (1, 7, 300, 2, 1):
            session.run(x=normal(length, 4))
    assert [job.kind for job in client.jobs() if job.id not in before] == ["session"]

    (opening, _), *calls = exchanges
    assert opening.open.artifact.digest == history.digest
    for request, reply in calls:
        assert [each.name for each in (*request.call.inputs, *reply.tensors)] == ["x", "y"]
    assert [each.ByteSize() for each in calls[0]] == [each.ByteSize() for each in calls[-1]]


@pytest.mark.parametrize(
    ("misuse", "reason"),
    [
        (lambda _, model: model.session(dims={"length": 2}), "takes its sizes from each call"),
        (lambda _, model: model.session(idle_timeout=0), "idle_timeout must be a positive"),
        (lambda _, model: model.session(steps=3), "steps"),
        (lambda client, model: client.submit("session", model), r"opened with Model\.session"),
        (lambda client, _: client.compile(stateful.history().proto, state="a=b"), "a mapping"),
        (
            lambda client, _: client.compile(stateful.history().proto, state={"a": "b"}),
            "matches no output",
        ),
    ],
)
def test_a_misuse_is_an_input_error(client, history, misuse, reason):
    with pytest.raises(tenon.InputError, match=reason):
        misuse(client, history)
