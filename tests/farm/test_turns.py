"""Benchmarks beside other work, and a server that stops for a while."""

import fcntl
import time

from tests.farm.site import FOREVER, inputs
from tests.farm.test_durability import attempts_of, await_running
from tests.support.daemon import children_of, eventually, frozen, state_of


def test_a_benchmark_that_cannot_start_says_why_and_holds_up_no_check(site):
    server, runner, client = site.farm()
    model = client.compile(site.scale())
    with (runner.data / "cpu.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)  # As another daemon of that folder would.
        bench = client.submit("bench", model, inputs())
        server.await_waiting(bench.id, "other work is using")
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
    server.await_waiting(compiling.id, "a benchmark is using")
    eventually(lambda: state_of(worker) == "T")
    endless.cancel()
    eventually(lambda: "waiting" not in server.tenon.json("jobs", compiling.id))
    eventually(lambda: state_of(worker) != "T")
    compiling.cancel()


def test_a_server_that_was_stopped_blames_no_runner(site):
    lease = 9  # Two thirds of it are the runner's time to wake and send a heartbeat.
    server, runner, client = site.farm(f"--lease={lease}s")
    job = client.submit("run", site.scale(), inputs(n=FOREVER))
    await_running(server, job.id)
    # The server's timer is sure to wake before it hears a heartbeat, if the runner wakes later.
    with frozen(runner.process.pid):
        with frozen(server.process.pid):
            time.sleep(lease + 0.5)
        time.sleep(0.3)
    time.sleep(0.3)
    assert "unhealthy" not in server.tenon.json("runners")["runners"][0]
    job.cancel()
    assert attempts_of(server, job.id) == 1
