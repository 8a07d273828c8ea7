"""Every call of a client ends, whatever its server does.

TENON_SLOW_TESTS=1 adds those that wait out the real bounds for a call with no timeout.
"""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
import pytest

import tenon
from tenon._api import v1
from tenon._blobs import Blobs
from tests.farm.site import FOREVER, inputs
from tests.support.daemon import eventually, freeze

# Far above a short timeout and its grace, and below any bound for a call that has none.
SOON = 25
LARGE = 400_000  # Its input and its output travel as blobs.

slow = pytest.mark.skipif(not os.environ.get("TENON_SLOW_TESTS"), reason="it takes over a minute")


def failures_of(calls, seconds):
    """Makes the calls together, and gives what each raises within that time."""
    raised = {}

    def attempt(name):
        with pytest.raises(tenon.FarmError) as error:
            calls[name]()
        raised[name] = str(error.value)

    threads = [threading.Thread(target=attempt, args=[name], daemon=True) for name in calls]
    end = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(end - time.monotonic(), 0))
    assert raised.keys() == calls.keys()
    return raised


def stop_server_amid_calls(site, server, timeout):
    """Gives a command that is waiting for its job, and calls of every kind to make."""
    site.runner(server.address)
    client = site.connect(server.address)
    options = {"timeout": timeout} if timeout else {}
    path, x = site.scale(2, LARGE), np.ones(LARGE, np.float32)

    def prepare():
        with suppress(tenon.FarmError):  # On a busy machine, these may pass their timeout.
            model = client.compile(path, **options)
            ended = client.submit("run", model, inputs(x))
            return ended.result() and (model, ended)

    client.submit("run", path, inputs(x)).wait()  # The rest compile nothing.
    model, ended = eventually(prepare)
    endless = client.submit("run", model, inputs(x, FOREVER))
    given = ["--input", site.save(inputs(x, FOREVER)), "--tag=by=command"]
    flags = [f"--timeout={timeout}s"] if timeout else []
    command = site.start("run", path, *given, *flags, TENON_SERVER=server.address)
    eventually(lambda: server.tenon.json("jobs", "--tag=by=command")["jobs"])
    freeze(server.process.pid)
    return command, {
        "compile": lambda: client.compile(path, **options),
        "run": lambda: model.run(inputs(2 * x)),
        "save": lambda: model.save(site.folder / "model.tenon"),
        "download": ended.result,
        "watch": endless.result,
        "done": endless.done,
        "cancel": endless.cancel,
    }


def test_a_timeout_bounds_every_call_to_a_stopped_server(site):
    command, calls = stop_server_amid_calls(site, site.server(), timeout=2)
    for message in failures_of(calls, SOON).values():
        assert "the timeout of 2s passed while waiting for the server" in message
    assert command.process.wait(timeout=SOON) == 3
    assert "timeout of 2s" in command.log.read_text()


@slow
def test_a_stopped_server_is_given_up_in_a_minute(site):
    server = site.server()
    command, calls = stop_server_amid_calls(site, server, timeout=None)
    calls["devices"] = lambda: tenon.connect(server.address).devices()
    failures_of(calls, 75)
    assert command.process.wait(timeout=15) == 3


@slow
def test_the_command_waits_for_a_job_that_is_long_silent(site):
    server = site.server()
    given = ["--input", site.save(inputs()), "--timeout=10m"]
    command = site.start("run", site.scale(), *given, TENON_SERVER=server.address)
    job = site.connect(server.address).submit("run", site.scale(), inputs(), timeout=600)
    threading.Timer(130, site.runner, [server.address]).start()
    assert job.result()["output0"].tolist() == [2, 4, 6, 8]
    assert command.process.wait(timeout=60) == 0
    assert "lost the server" not in command.log.read_text()


@pytest.fixture
def _impatient(monkeypatch):
    monkeypatch.setattr("tenon._connection._PATIENCE_SECONDS", 0.5)


@pytest.fixture
def serve():
    """Starts a server that answers a greeting, and calls `handle` for every other method."""
    servers = []

    def start(handle):
        class Everything(grpc.GenericRpcHandler):
            def service(self, details):
                method = details.method.rpartition("/")[2]
                return grpc.stream_stream_rpc_method_handler(
                    lambda _, call: iter([b""] if method == "ListRunners" else handle(method, call))
                )

        servers.append(grpc.server(ThreadPoolExecutor(16), [Everything()]))
        port = servers[-1].add_insecure_port("127.0.0.1:0")
        servers[-1].start()
        return f"127.0.0.1:{port}"

    yield start
    for server in servers:
        server.stop(None)


def refuse(call):
    call.abort(grpc.StatusCode.UNAVAILABLE, "the database is away")


def hang(call):
    ended = threading.Event()
    if call.add_callback(ended.set):
        ended.wait()
    return []


@pytest.mark.usefixtures("_impatient")
@pytest.mark.parametrize("fault", [refuse, hang])
@pytest.mark.parametrize(
    "from_method", ["FindMissing", "Upload", "SubmitAndWatch", "Watch", "Download"]
)
def test_a_server_that_greets_and_then_fails_is_given_up(
    site, serve, monkeypatch, fault, from_method
):
    if fault is hang:  # Otherwise an answer that is merely slow would pass for this fault.
        for name in ("ANSWER", "WATCH"):
            monkeypatch.setattr(f"tenon._connection._{name}_SECONDS", 0.5)
    path = site.scale()
    blob = Blobs().add(path.read_bytes())
    compiled = v1.JobEvent(job="job", number=2, result={"compile": {"artifact": blob}})
    answers = {
        "FindMissing": v1.FindMissingResponse(missing=[blob]),
        "Upload": v1.UploadResponse(),
        "SubmitAndWatch": v1.JobEvent(job="job", number=1),
        "Get": v1.Job(id="job"),
        "Watch": compiled,
    }
    failing = {from_method, "Get"} if from_method == "Watch" else {from_method}

    def handle(method, call):
        return fault(call) if method in failing else [answers[method].SerializeToString()]

    client = site.connect(serve(handle))
    [message] = failures_of({"compile": lambda: client.compile(path)}, SOON).values()
    assert ("the database is away" if fault is refuse else "does not answer") in message


@pytest.mark.usefixtures("_impatient")
def test_a_server_is_given_up_once_for_all_of_many_jobs(site, serve):
    watches = []

    def handle(method, call):
        watches.append(method == "Watch")
        return [b""] if method in ("FindMissing", "Submit") else refuse(call)

    client = site.connect(serve(handle))
    jobs = [client.submit("run", site.scale()) for _ in range(200)]
    assert len(list(tenon.as_completed(jobs))) == len(jobs)
    assert 0 < sum(watches) < len(jobs)


def test_a_silent_job_is_waited_for_while_its_server_answers(site, monkeypatch):
    monkeypatch.setattr("tenon._connection._WATCH_SECONDS", 0.1)
    monkeypatch.setattr("tenon._connection._PATIENCE_SECONDS", 0.1)
    server = site.server()
    job = site.connect(server.address).submit("run", site.scale(), inputs())
    starter = threading.Timer(1, site.runner, [server.address])
    starter.start()
    assert job.result()["output0"].tolist() == [2, 4, 6, 8]
    starter.join()
