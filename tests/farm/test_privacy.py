"""What the other users of a machine can reach."""

import codecs
import ctypes
import os
import stat
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import tenon
from tests.farm.relay import Relay
from tests.farm.site import inputs, open_channel, result_of
from tests.farm.test_trust import METHODS, code_of
from tests.support.farm import GREETING, Client, client_variables

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")

codecs.lookup("idna")  # Connecting imports it, from where another user may not read.


class Tunnel(Relay):
    """As `ssh -L` is: its connections are those of the user who logged in."""

    def __init__(self, port, user):
        self._user = user
        super().__init__(port)

    def _serve(self, near, turn):
        ctypes.CDLL(None).setfsuid(self._user)  # For this thread alone, and the sockets it opens.
        super()._serve(near, turn)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def status_of(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).status
    except urllib.error.HTTPError as error:
        return error.code


def open_to_others(folder):
    return [path for path in [folder, *folder.rglob("*")] if path.stat().st_mode & 0o077]


@needs_root
def test_a_server_with_no_tokens_admits_its_owner_alone(site):
    server, _, _ = site.farm("--http=127.0.0.1:0")
    with Tunnel(server.port, NOBODY) as tunnel, open_channel(tunnel.address) as channel:
        for method in METHODS:
            assert code_of(channel, method, None) == grpc.StatusCode.UNAUTHENTICATED, method
        result = server.tenon.call("jobs", "--server", tunnel.address)
        assert (result.returncode, "only the user who started it" in result.stderr) == (3, True)
        assert server.tenon.call("doctor", "--server", tunnel.address).returncode != 0
    with Tunnel(server.port, 0) as tunnel:
        job = site.connect(tunnel.address).submit("run", site.scale(), inputs())
        assert result_of(job) == [2, 4, 6, 8]

    page = int(server.await_line(r"status page is at http://127.0.0.1:(\d+)"))
    for user, status in [(0, 200), (NOBODY, 403)]:
        with Tunnel(page, user) as tunnel:
            assert status_of(f"http://{tunnel.address}/jobs") == status
            assert status_of(f"http://{tunnel.address}/healthz") == 200


@needs_root
@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["serve", "--private", "--listen=localhost:0"], grpc.StatusCode.UNAUTHENTICATED),
        (["serve", "--insecure", "--listen=127.0.0.1:0"], grpc.StatusCode.OK),
    ],
)
def test_only_an_insecure_server_admits_another_user(site, command, code):
    address = site.start(*command, TENON_HOME=str(site.folder / "home")).await_line(GREETING)
    with open_channel(address) as channel:
        assert code_of(channel, "Jobs.List", None) == grpc.StatusCode.OK
    port = int(address.rpartition(":")[2])
    with Tunnel(port, NOBODY) as tunnel, open_channel(tunnel.address) as channel:
        assert code_of(channel, "Jobs.List", None) == code


@needs_root
def test_a_runner_with_no_token_takes_no_job_from_another_user(site):
    server = site.server()
    with ThreadPoolExecutor(1, initializer=ctypes.CDLL(None).setfsuid, initargs=[NOBODY]) as other:
        listener = other.submit(Tunnel, server.port, 0).result()
    with listener:
        runner = site.runner(listener.address, waits=False)
        runner.await_line("(it is another user's)")
    assert "is attached" not in runner.log.read_text()


def test_data_folders_are_closed_to_others(site):
    server, runner, client = site.farm()
    x = np.arange(300_000, dtype=np.float32)
    client.submit("run", site.scale(2, x.size), inputs(x)).result()
    home = site.folder / "home"
    private = Client(site.program, client_variables(TENON_HOME=str(home)))
    private.json("run", site.scale(), "--input", site.save(inputs()))
    for folder in (server.data, runner.data, home):
        assert list((folder / "blobs").iterdir())
        assert open_to_others(folder) == []


@pytest.mark.parametrize("name", ["y.npz", "y.safetensors", "m.tenon", "m.rly", "python.tenon"])
def test_an_output_keeps_its_permissions_and_its_link(site, farm, name):
    def write(path):
        if name == "python.tenon":
            with tenon.connect(farm.address) as client:
                client.compile(site.scale()).save(path)
        elif name.startswith("y"):
            farm.json("run", site.scale(), "--input", site.save(inputs()), "-o", path)
        else:
            farm.json("compile" if name == "m.tenon" else "plan", site.scale(), "-o", path)

    target, link = site.folder / name, site.folder / f"link-{name}"
    write(target)
    assert stat.S_IMODE(target.stat().st_mode) == 0o644
    link.symlink_to(name)
    for path, mode in [(target, 0o600), (link, 0o660)]:
        target.write_bytes(b"")
        target.chmod(mode)
        write(path)
        assert stat.S_IMODE(target.stat().st_mode) == mode
        assert target.stat().st_size > 0
