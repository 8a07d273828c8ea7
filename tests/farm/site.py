"""Any number of servers and runners for one test, and the models that it gives them."""

import hashlib
import subprocess
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np
import pytest

import tenon
from tenon._api import pool, v1
from tests.support.daemon import Daemon, children_of, eventually, free_ports, frozen
from tests.support.farm import GREETING, Client, client_variables

# It gives x * FACTOR, after counting down from n. So n says how long it takes.
_SCALE = """
def @count(%n: int64) -> int64 {
  if (equal(%n, 0i64)) { %n } else { @count(subtract(%n, 1i64)) }
}
def @main(%x: Tensor[(SIZE), float32], %n: int64) {
  add(multiply(%x, FACTORf), cast(@count(%n), dtype="float32"))
}
"""
FOREVER = 1 << 60


def inputs(x=(1, 2, 3, 4), n=0):
    return {"x": np.asarray(x, np.float32), "n": np.int64(n)}


def result_of(job):
    return job.result()["output0"].tolist()


def digest_of(array):
    return hashlib.sha256(array.tobytes()).hexdigest()


def call(channel, method, request, token=None):
    """Calls "Service.Method" with no client library in between, and returns all that it sends."""
    service, name = method.split(".")
    output = pool.FindMethodByName(f"tenon.v1.{method}").output_type.name
    stub = channel.stream_stream(
        f"/tenon.v1.{service}/{name}",
        lambda message: message.SerializeToString(),
        getattr(v1, output).FromString,
    )
    metadata = [("authorization", f"Bearer {token}")] if token else None
    return stub(iter([request]), metadata=metadata, timeout=120)


def on_small_disk(folder):
    """A wrapper that gives a daemon 16 MiB at `folder`, where this machine allows that."""
    mount = 'mkdir -p "$0" && mount -t tmpfs -o size=16m none "$0" && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
    if subprocess.run([*wrapper, "true"], check=False).returncode != 0:
        pytest.skip("this machine lets no process mount a file system of its own")
    return wrapper


def fill_disk(daemon):
    """Of one that is `on_small_disk`. Returns the file that takes the room."""
    filler = Path(f"/proc/{daemon.process.pid}/root{daemon.data}/filler")
    with pytest.raises(OSError, match="No space left"):
        filler.write_bytes(bytes(17 << 20))
    return filler


def holding_jobs(runner):
    """Within this, the job that an idle runner gets next is sent to its executor and cannot end."""
    [executor] = children_of(runner.process.pid)
    return frozen(executor)


def open_channel(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


class Server(Daemon):
    """It keeps its port and its folder from one start to the next."""

    def __init__(self, program, data, flags, variables, wrapper):
        self.data = data
        [self.port] = free_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        self.tenon = Client(program, client_variables(TENON_SERVER=self.address))
        command = [*wrapper, program, "serve", "--listen", self.address, "--data", data, *flags]
        super().__init__(command, data.with_suffix(".log"), client_variables(**variables))

    def await_state(self, job, state):
        eventually(lambda: self.tenon.json("jobs", job)["state"] == state)

    def await_waiting(self, job, reason):
        eventually(lambda: reason in self.tenon.json("jobs", job).get("waiting", ""))


class Site(ExitStack):
    def __init__(self, programs, folder):
        super().__init__()
        self.program = programs / "tenon"
        self.folder = folder
        self.daemons = []

    def server(self, *flags, variables=None, wrapper=()):
        data = self.folder / f"server{len(self.daemons)}"
        server = self._keep(Server(self.program, data, flags, variables or {}, wrapper))
        server.await_line(GREETING)
        return server

    def runner(self, address, *flags, waits=True, wrapper=(), data=None, variables=None):
        name = f"runner{len(self.daemons)}"
        data = data or self.folder / name
        command = [self.program, "runner", "--server", address, "--device=cpu", "--name", name]
        runner = Daemon(
            [*wrapper, *command, "--data", data, *flags],
            self.folder / f"{name}.log",
            client_variables(**(variables or {})),
        )
        runner.data = data
        self._keep(runner)
        if waits:
            runner.await_line("(is attached)")
        return runner

    def farm(self, *flags):
        """A server, a runner and a client."""
        server = self.server(*flags)
        return server, self.runner(server.address), self.connect(server.address)

    def connect(self, address, **credentials):
        return self.enter_context(tenon.connect(address, **credentials))

    def start(self, *arguments, **variables):
        """Starts the command, and does not wait for it."""
        log = self.folder / f"command{len(self.daemons)}.log"
        return self._keep(Daemon([self.program, *arguments], log, client_variables(**variables)))

    def scale(self, factor=2, size=4):
        path = self.folder / f"scale{factor}_{size}.rly"
        path.write_text(_SCALE.replace("FACTOR", str(factor)).replace("SIZE", str(size)))
        return path

    def save(self, tensors):
        np.savez(self.folder / "inputs.npz", **tensors)
        return self.folder / "inputs.npz"

    def _keep(self, daemon):
        self.daemons.append(daemon)
        self.callback(daemon.kill)
        return daemon
