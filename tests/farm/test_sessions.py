"""Sessions among other work, and what becomes of them when processes end."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import tenon
from tenon._api import v1
from tests.farm.site import FOREVER, call, digest_of, inputs, open_channel, result_of
from tests.farm.test_durability import is_alive
from tests.farm.test_groups import Teams, reference_to
from tests.farm.tokens import Tokens
from tests.support import stateful
from tests.support.daemon import Daemon, children_of, eventually
from tests.support.farm import GREETING, client_variables
from tests.support.models.builder import GraphBuilder
from tests.support.stateful import STATE

ROW = np.float32([[1, 2, 3, 4]])


@pytest.fixture
def pool():
    """For calls that wait. It does not join them, so that a test which fails still ends."""
    threads = ThreadPoolExecutor(20)
    yield threads
    threads.shutdown(wait=False, cancel_futures=True)


def compile_history(client):
    return client.compile(stateful.history().proto, state=STATE)


def compile_doubler(site, client):
    """Each call doubles its state x, after counting down from n."""
    return client.compile(site.scale(), state={"output0": "x"})


def rows_of(session):
    return session.state()["past.rows"].tolist()


def executors_of(runner):
    return set(filter(is_alive, children_of(runner.process.pid)))


def open_with_executor(runner, model, **options):
    """Returns a session, and the process that was started for it."""
    before = executors_of(runner)
    session = model.session(**options)
    [executor] = executors_of(runner) - before
    return session, executor


def await_end_of(process):
    eventually(lambda: not is_alive(process))


def await_device_held_by(server, job):
    eventually(lambda: server.tenon.json("runners")["runners"][0]["jobs"] == [job])


def assert_has_ended(session, reason):
    for use in (lambda: session.run(x=ROW), session.state, session.reset):
        with pytest.raises(tenon.FarmError, match=reason):
            use()
    session.close()


def test_a_session_is_its_groups_and_the_admins(site):
    teams = Teams(site)
    ada, ann, bob = teams.ada, teams.ann, teams.bob
    model = compile_history(ada.python)
    before = executors_of(teams.runner)
    session, executor = open_with_executor(teams.runner, model)
    secret = np.arange(1_000_000, dtype=np.float32).reshape(-1, 4)  # It travels as a blob.
    session.run(x=secret)
    assert digest_of(session.state()["past.rows"]) == digest_of(secret)
    assert session.job in ann.jobs()
    assert session.job in teams.root.jobs()

    assert bob.jobs() == []
    assert not bob.has(reference_to(secret))
    for method, request in [
        ("Jobs.Get", v1.GetRequest(job=session.job)),
        ("Jobs.Watch", v1.WatchRequest(job=session.job)),
        ("Jobs.Cancel", v1.CancelRequest(job=session.job)),
    ]:
        assert bob.code_of(method, request) == grpc.StatusCode.NOT_FOUND, method
    compiled = ada.call("Jobs.Watch", v1.WatchRequest(job=ada.jobs()[-1]))[-1].result.compile
    spec = v1.JobSpec(kind="JOB_KIND_SESSION", artifact=compiled.artifact)
    refusal = bob.code_of("Sessions.Open", v1.SessionRequest(open=spec))
    assert refusal == grpc.StatusCode.FAILED_PRECONDITION

    # The same model shares an executor within a group, and never across two.
    with compile_history(ann.python).session() as anns:
        bobs_model = compile_history(bob.python)
        assert bobs_model.digest == model.digest
        bobs, other = open_with_executor(teams.runner, bobs_model)
        assert executors_of(teams.runner) - before == {executor, other}
        assert anns.state() == bobs.state() == {}
    assert digest_of(session.state()["past.rows"]) == digest_of(secret)


def test_a_session_needs_a_token_for_every_call(site):
    tokens = Tokens(site)
    secret = tokens.secret("ada", "client")
    server = site.server("--tokens", tokens.path)
    site.runner(server.address, "--token-file", tokens.create("rack", "runner"))
    with open_channel(server.address) as channel, pytest.raises(grpc.RpcError) as refusal:
        list(call(channel, "Sessions.Open", v1.SessionRequest(open={})))
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED

    session = compile_history(site.connect(server.address, token=secret)).session()
    tokens.revoke("ada")
    with pytest.raises(tenon.FarmError, match="token"):
        eventually(session.state)  # It is empty until the server has read the file again.


def test_calls_wait_for_their_device_by_priority(site, pool):
    server, _, client = site.farm()
    model, scale = compile_history(client), client.compile(site.scale())
    meek, urgent = model.session(priority=1), model.session(priority=9)
    holder = client.submit("run", scale, inputs(n=FOREVER), priority=5)
    await_device_held_by(server, holder.id)
    meek_call, urgent_call = (pool.submit(each.run, x=ROW) for each in (meek, urgent))

    def pass_on_device():
        """A job of priority 5 is waiting whenever the device is freed."""
        nonlocal holder
        last, holder = holder, client.submit("run", scale, inputs(n=FOREVER), priority=5)
        last.cancel()
        await_device_held_by(server, holder.id)
        return urgent_call.done()

    eventually(pass_on_device)
    pass_on_device()
    assert not meek_call.done()
    holder.cancel()
    assert meek_call.result()["y"].tolist() == urgent_call.result()["y"].tolist() == [1, 2, 3, 4]


def test_an_idle_session_lets_other_jobs_have_its_device(site):
    _, _, client = site.farm()
    with compile_history(client).session() as session:
        session.run(x=ROW)
        assert result_of(client.submit("run", site.scale(), inputs())) == [2, 4, 6, 8]
        assert client.submit("bench", site.scale(), inputs(), min_time=0.001).result().samples
        # This one's executor is killed.
        with pytest.raises(tenon.FarmError, match="timeout"):
            client.submit("run", site.scale(), inputs(n=FOREVER), timeout=0.3).result()
        session.run(x=-ROW)
        assert rows_of(session) == [*ROW.tolist(), *(-ROW).tolist()]


def test_an_idle_session_ends_after_its_timeout(site):
    server, _, client = site.farm()
    model = compile_history(client)
    patient, hasty = model.session(), model.session(idle_timeout=0.2)
    server.await_state(hasty.job, "failed")
    assert_has_ended(hasty, "idle for 200ms")
    assert patient.run(x=ROW)["y"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("options", [{}, {"idle_timeout": 3600}], ids=["unstated", "longer"])
def test_no_session_idles_past_the_servers_limit(site, options):
    server, _, client = site.farm("--session-idle=200ms")
    session = compile_history(client).session(**options)
    server.await_state(session.job, "failed")
    assert_has_ended(session, "idle for 200ms")


def test_a_state_that_outgrows_its_memory_costs_no_other_session(site):
    server = site.server()
    site.runner(server.address, "--executor-memory=300MB")
    g = GraphBuilder()
    more = g.node("Expand", g.input("x", [1]), g.input("count", [1], np.int64))
    rows = g.node("Concat", g.input("past.rows", ["past"]), more, output="present.rows", axis=0)
    proto = g.model(g.node("Shape", rows, output="y"), rows)
    model = site.connect(server.address).compile(proto, state=STATE)
    with model.session() as modest, model.session() as greedy:
        modest.run(x=[7], count=[2])
        with pytest.raises(tenon.FarmError, match="memory"):
            [greedy.run(x=[1], count=[4_000_000]) for _ in range(30)]  # 16 MB each.
        modest.run(x=[8], count=[1])
        assert rows_of(modest) == [7, 7, 8]
        greedy.reset()
        assert greedy.run(x=[1], count=[4_000_000])["y"] == [4_000_000]


def test_twenty_sessions_at_once_do_not_mix_and_share_an_executor(site, pool):
    _, runner, client = site.farm()
    model = compile_history(client)
    before = executors_of(runner)
    sessions = list(pool.map(lambda _: model.session(), range(20)))

    def converse(index):
        rows = np.zeros((0, 4), np.float32)
        for step in range(25):
            x = np.full((1 + (index + step) % 3, 4), 25 * index + step, np.float32)
            rows = np.concatenate([rows, x])
            y = sessions[index].run(x=x)["y"]
            np.testing.assert_array_equal(y, np.arange(1, len(rows) + 1) @ rows)
        return rows.tolist()

    expected = list(pool.map(converse, range(20)))
    assert len(executors_of(runner) - before) == 1
    for session, rows in zip(sessions, expected, strict=True):
        assert rows_of(session) == rows
        session.close()


def test_a_killed_runner_ends_its_sessions_and_another_goes_on_from_their_state(site, pool):
    server, runner, client = site.farm()
    model = compile_history(client)
    idle, executor = open_with_executor(runner, model)
    idle.run(x=ROW)
    fetched = idle.state()
    busy, other = open_with_executor(runner, compile_doubler(site, client))
    endless = pool.submit(busy.run, inputs(n=FOREVER))
    await_device_held_by(server, busy.job)
    site.runner(server.address)

    runner.kill()
    lost = f"the session has lost its state: .*{idle.runner}"
    with pytest.raises(tenon.FarmError, match=lost):
        endless.result()
    for session in (idle, busy):
        server.await_state(session.job, "failed")
        assert_has_ended(session, lost)
    await_end_of(executor)
    await_end_of(other)

    with model.session() as moved:
        assert moved.runner != idle.runner
        assert moved.run(fetched, x=ROW)["y"].tolist() == [3, 6, 9, 12]


def test_a_killed_executor_ends_its_sessions(site):
    server, runner, client = site.farm()
    model = compile_history(client)
    session, executor = open_with_executor(runner, model)
    session.run(x=ROW)
    os.kill(executor, signal.SIGKILL)
    await_end_of(executor)
    with model.session() as later:
        assert_has_ended(session, "the session has lost its state")
        assert later.run(x=ROW)["y"].tolist() == [1, 2, 3, 4]
    server.await_state(session.job, "failed")


def test_a_killed_server_ends_its_sessions(site, pool):
    server, runner, client = site.farm()
    model = compile_history(client)
    idle, executor = open_with_executor(runner, model)
    idle.run(x=ROW)
    busy, other = open_with_executor(runner, compile_doubler(site, client))
    endless = pool.submit(busy.run, inputs(n=FOREVER))
    await_device_held_by(server, busy.job)

    server.kill()
    lost = "lost the server at .*, and the session with it"
    with pytest.raises(tenon.FarmError, match=lost):
        endless.result()
    await_end_of(executor)
    await_end_of(other)

    server.restart()
    server.await_line(GREETING)
    for session in (idle, busy):
        server.await_state(session.job, "failed")
        assert_has_ended(session, lost)
    with model.session() as later:
        assert later.run(x=ROW)["y"].tolist() == [1, 2, 3, 4]


CLIENT_SCRIPT = f"""
import sys, tenon
model = tenon.connect(sys.argv[1]).compile(sys.argv[2], state={{"output0": "x"}})
idle, busy = model.session(), model.session()
print("opened", idle.job, busy.job, flush=True)
busy.run(n={FOREVER})
"""


def test_a_client_that_vanishes_frees_its_sessions(site):
    server, runner, client = site.farm("--lease=9s")  # Spare executors end at a heartbeat.
    assert result_of(client.submit("run", site.scale(), inputs())) == [2, 4, 6, 8]
    before = executors_of(runner)
    command = [sys.executable, "-c", CLIENT_SCRIPT, server.address, site.scale()]
    variables = client_variables(PYTHONPATH=os.pathsep.join(sys.path))
    with Daemon(command, site.folder / "client.log", variables) as vanishing:
        idle, busy = vanishing.await_line(r"opened (.+)\n").split()
        await_device_held_by(server, busy)
        [executor] = executors_of(runner) - before
        vanishing.kill()
    for job in (idle, busy):
        server.await_state(job, "cancelled")
    assert result_of(client.submit("run", site.scale(), inputs())) == [2, 4, 6, 8]
    await_end_of(executor)


def test_a_cancelled_session_ends_and_its_neighbour_goes_on(site, pool):
    server, _, client = site.farm()
    model = compile_doubler(site, client)
    idle, busy, neighbour = (model.session() for _ in range(3))
    neighbour.run(inputs())
    endless = pool.submit(busy.run, inputs(n=FOREVER))
    await_device_held_by(server, busy.job)
    for session in (idle, busy):
        server.tenon.json("cancel", session.job)
        server.await_state(session.job, "cancelled")
    with pytest.raises(tenon.FarmError, match="cancelled"):
        endless.result()
    assert_has_ended(idle, "cancelled")
    neighbour.run(n=0)
    assert neighbour.state()["x"].tolist() == [4, 8, 12, 16]


def test_a_call_past_its_timeout_ends_its_session_and_frees_the_device(site):
    server, _, client = site.farm()
    model = compile_doubler(site, client)
    with model.session() as neighbour:  # It loads the model, so that the other opens at once.
        neighbour.run(inputs())
        session = model.session(timeout=2)
        with pytest.raises(tenon.FarmError, match="timeout of 2s"):
            session.run(inputs(n=FOREVER))
        server.await_state(session.job, "failed")
        assert neighbour.state()["x"].tolist() == [2, 4, 6, 8]
