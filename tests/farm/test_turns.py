"""Benchmarks beside other work, and a server that stops for a while."""

import fcntl
import signal
import time
from pathlib import Path

from tests.farm.site import FOREVER, inputs
from tests.farm.test_durability import attempts_of, await_running
from tests.support.daemon import children_of, eventually


def state_of(process):
    return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0]


def test_a_benchmark_that_cannot_start_says_why_and_holds_up_no_check(site):
    server, runner, client = site.farm()
    model = client.compile(site.scale())
    with (runner.data / "cpu.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)  # As another daemon of that folder would.
        bench = client.submit("bench", model, inputs())
        eventually(
            lambda: "other work is using" in server.tenon.json("jobs", bench.id).get("waiting", "")
        )
        assert client.submit("check", site.scale(3), inputs(), priority=9).result().passed
        assert not bench.done()
    assert bench.result().median_ms > 0


def test_a_long_compile_gives_way_to_a_benchmark_and_says_so(site):
    server = site.server()
    site.runner(server.address, data=server.data)
    client = site.connect(server.address)
    model = client.compile(site.scale())
    [worker] = children_of(server.process.pid)
    steps = "".join(f"%{i + 1} = nn.softmax(concatenate((%{i}, %x)));\n" for i in range(3000))
    long = site.folder / "long.rly"
    long.write_text(f"def @main(%x: Tensor[(1), float32]) {{ %0 = negative(%x);\n{steps} %3000 }}")
    compiling = client.submit("compile", long)
    server.await_state(compiling.id, "compiling")

    endless = client.submit("bench", model, inputs(n=FOREVER))
    eventually(
        lambda: "a benchmark is using" in server.tenon.json("jobs", compiling.id).get("waiting", "")
    )
    eventually(lambda: state_of(worker) == "T")
    endless.cancel()
    eventually(lambda: "waiting" not in server.tenon.json("jobs", compiling.id))
    assert state_of(worker) != "T"
    compiling.cancel()


def test_a_server_that_was_stopped_blames_no_runner(site):
    server, runner, client = site.farm("--lease=4s")
    job = client.submit("run", site.scale(), inputs(n=FOREVER))
    await_running(server, job.id)
    # The server's timer is sure to wake before it hears a heartbeat, if the runner wakes later.
    for daemon, sent, seconds in [
        (server, signal.SIGSTOP, 0),
        (runner, signal.SIGSTOP, 4.5),
        (server, signal.SIGCONT, 0.3),
        (runner, signal.SIGCONT, 0.3),
    ]:
        daemon.process.send_signal(sent)
        time.sleep(seconds)
    assert "unhealthy" not in server.tenon.json("runners")["runners"][0]
    job.cancel()
    assert attempts_of(server, job.id) == 1
