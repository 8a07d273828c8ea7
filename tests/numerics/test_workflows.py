"""The search for a divergence is one job, for any client, and outlasts its server."""

import hashlib
import re
import subprocess
import urllib.request
from contextlib import closing

import pytest

import tenon
from tenon import _connection
from tenon._api import v1
from tests.farm.site import call, open_channel
from tests.support.daemon import Daemon, eventually, free_ports
from tests.support.farm import GREETING, Client, client_variables
from tests.support.models.builder import GraphBuilder


@pytest.fixture
def network(save):
    """Its second convolution is the kind that the planted fault spoils."""
    graph = GraphBuilder()
    value = graph.input("x", [1, 16, 8, 8])
    for before, after in (16, 128), (128, 128), (128, 16):
        weight = graph.weight(after, before, 3, 3, spread=0.05)
        value = graph.node("Relu", graph.node("Conv", value, weight, pads=[1] * 4))
    return save(graph.model(value))


@pytest.fixture
def server(programs, tmp_path):
    """One whose compiler packs some weights wrongly, and its runner."""
    address, pages = (f"127.0.0.1:{port}" for port in free_ports(2))
    serve = [programs.parent / "tests/numerics/faulty-server", "--listen", address, "--http", pages]
    variables = client_variables(TENON_PLANTED_FAULT="weights")
    with Daemon(
        [*serve, "--data", tmp_path / "data"], tmp_path / "server.log", variables
    ) as daemon:
        daemon.await_line(GREETING)
        daemon.address, daemon.pages = address, pages
        daemon.variables = client_variables(TENON_SERVER=address, PATH=f"{programs}:/usr/bin:/bin")
        join = [programs / "tenon", "runner", "--device=cpu", "--data", tmp_path / "runner"]
        with Daemon(join, tmp_path / "runner.log", daemon.variables) as daemon.runner:
            daemon.runner.await_line("(is attached)")
            yield daemon


TARGET = "llvm -winograd=0"


def page(server, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with closing(opener.open(f"http://{server.pages}/{path}")) as response:
        return response.read().decode()


class Brake:
    """Endless jobs that occupy the device, so that a search goes only as far as a test lets it."""

    NAME = "brake.rly"

    def __init__(self, client, folder):
        path = folder / self.NAME
        path.write_text("def @spin(%i: int32) -> int32 { @spin(%i) }\ndef @main() { @spin(0) }")
        self._client = client
        self._model = client.compile(path)
        self._endless = None
        self._hand_over()

    def await_children(self, job, count):
        """Returns the job's children, once it has that many."""
        while len(children := self._client.jobs(parent=job)) < count:
            eventually(lambda: "busy" in record_of(self._client).waiting)
            self._hand_over()
        return children

    def release(self):
        self._endless.cancel()

    def _hand_over(self):
        """A task that is waiting gets the device between one endless job and the next."""
        successor = self._client.submit("run", self._model, name=self.NAME, priority=-1)
        if self._endless is not None:
            self.release()
        self._endless = successor
        eventually(lambda: self._client.jobs(name=self.NAME)[0].state == "running")


def record_of(client):
    """That of the only job that is not a brake's."""
    [record] = [each for each in client.jobs() if each.name != Brake.NAME]
    return record


def kill_halfway(server, client, brake, job):
    """Restarts the server once the job has two children. Returns their ids."""
    children = brake.await_children(job, 2)
    server.runner.kill()  # So that the job cannot end before the server does.
    brake.release()
    assert record_of(client).finished is None
    server.restart()
    server.await_line(GREETING)
    server.runner.restart()
    return {child.id for child in children}


@pytest.mark.parametrize("is_killed", [False, True])
def test_python_gets_the_kernel_and_the_module_from_one_job(server, network, tmp_path, is_killed):
    with tenon.connect(server.address) as client:
        brake = Brake(client, tmp_path) if is_killed else None
        job = client.submit("check", network, target=TARGET, shrink=tmp_path / "small")
        earlier = kill_halfway(server, client, brake, job.id) if is_killed else set()
        report = job.result()
        record = record_of(client)
        children = client.jobs(parent=job.id)

    found = report.first_divergence
    assert (report.passed, found.optimization) == (False, "choose_layouts")
    assert "conv2d_" in found.kernel
    assert found.kernel in str(report)
    assert found.shrunk.nodes == (found.nodes[0],)
    replay = subprocess.run(
        found.shrunk.folder / "replay.sh", env=server.variables, capture_output=True, check=False
    )
    assert replay.returncode == 1, replay.stderr

    assert (record.id, record.kind, record.state, record.differs) == (job.id, "check", "done", True)
    assert {(child.state, child.parent) for child in children} == {("done", job.id)}
    assert earlier <= {child.id for child in children}
    # Two each to locate, isolate, shrink and confirm; four optimisations; and the export.
    assert len(children) == 13

    listed = set(re.findall(r"job\?id=(\w+)", page(server, "jobs") + page(server, "")))
    assert job.id in listed
    assert not listed & {child.id for child in children}
    own = page(server, f"job?id={job.id}")
    assert all(text in own for text in [found.kernel, *(child.id for child in children)])


@pytest.mark.parametrize("is_killed", [False, True])
def test_plain_grpc_gets_them_too(server, network, tmp_path, is_killed):
    with tenon.connect(server.address) as client, open_channel(server.address) as channel:
        data = network.read_bytes()
        model = v1.BlobRef(digest=hashlib.sha256(data).hexdigest(), size=len(data))
        list(call(channel, "Blobs.Upload", v1.UploadRequest(blob=model, data=data)))
        spec = {
            "kind": "JOB_KIND_CHECK",
            "compile": {"source": {"onnx": {"model": model}}, "targets": {"targets": [TARGET]}},
            "check": {"shrinks": True},
        }
        brake = Brake(client, tmp_path) if is_killed else None
        [job] = call(channel, "Jobs.Submit", v1.SubmitRequest(spec=spec))
        if is_killed:
            kill_halfway(server, client, brake, job.id)
    with open_channel(server.address) as channel:
        *_, last = call(channel, "Jobs.Watch", v1.WatchRequest(job=job.id))
        found = last.result.first_divergence
        chunks = call(channel, "Blobs.Download", v1.DownloadRequest(blob=found.shrunk.module))
        text = b"".join(chunk.data for chunk in chunks).decode()
    assert (found.optimization, len(found.shrunk.nodes)) == ("choose_layouts", 1)
    assert text.count("nn.conv2d(") == 1
    assert [list(each.tensor.type.shape) for each in found.shrunk.inputs] == [[1, 128, 8, 8]]


def test_a_cancelled_search_takes_its_child_along(server, network, tmp_path):
    with tenon.connect(server.address) as client:
        brake = Brake(client, tmp_path)
        job = client.submit("check", network, target=TARGET, timeout=600)
        brake.await_children(job.id, 1)
        server.runner.kill()
        eventually(lambda: "no runner" in record_of(client).waiting)
        job.cancel()
        eventually(lambda: client.jobs(parent=job.id)[0].state == "cancelled")


def test_a_check_may_skip_the_search(server, network):
    with tenon.connect(server.address) as client:
        report = client.submit("check", network, target=TARGET, no_divergence=True).result()
        assert (report.passed, report.first_divergence) == (False, None)
        assert client.jobs(parent=report.job) == []


def test_a_difference_stands_if_its_module_cannot_be_saved(server, network, programs, tmp_path):
    folder = tmp_path / "taken"
    folder.write_text("A file is in the folder's place.")
    command = Client(programs / "tenon", server.variables)
    result = command.call("check", network, "--target", TARGET, "--shrink", folder)
    assert (result.returncode, "first divergence" in result.stdout) == (1, True)
    assert "cannot save the shrunk module" in result.stderr
    with tenon.connect(server.address) as client:
        job = client.submit("check", network, target=TARGET, shrink=folder)
        with pytest.warns(UserWarning, match="cannot save the shrunk module"):
            assert job.result().first_divergence.shrunk is None


def test_a_difference_stands_if_the_server_is_lost_in_the_search(server, network, monkeypatch):
    monkeypatch.setattr(_connection, "_PATIENCE_SECONDS", 0)
    watch = _connection.Connection._watch

    def watch_until_the_search(self, job, after):
        for event in watch(self, job, after):
            if event.HasField("interim"):
                server.kill()
            yield event

    monkeypatch.setattr(_connection.Connection, "_watch", watch_until_the_search)
    with tenon.connect(server.address) as client:
        report = client.submit("check", network, target=TARGET).result()
    assert (report.passed, report.first_divergence) == (False, None)
    assert "lost the server" in report.no_divergence
