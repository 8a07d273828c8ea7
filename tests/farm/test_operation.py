"""What the owner of a farm sees."""

import http.client

from tests.farm.site import FOREVER, inputs, result_of
from tests.support.daemon import eventually, frozen


def get(server, path):
    connection = http.client.HTTPConnection(server.await_line(r"http://(\S+)/metrics"))
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def metrics_of(server):
    lines = get(server, "/metrics")[1].splitlines()
    return {name: int(value) for name, value in (s.split() for s in lines if s[0] != "#")}


def test_metrics_health_and_logs(site):
    server, runner, client = site.farm("--http=127.0.0.1:0")
    assert get(server, "/healthz") == (200, "ok\n")
    assert get(server, "/absent")[0] == 404
    done = client.submit("run", site.scale(), inputs())
    done.wait()
    server.await_state(client.submit("run", site.scale(), inputs(n=FOREVER)).id, "running")
    server.await_waiting(client.submit("run", site.scale(), inputs(n=FOREVER)).id, "busy")
    assert (
        metrics_of(server).items()
        >= {
            'tenon_jobs{state="queued"}': 1,
            'tenon_jobs{state="running"}': 1,
            'tenon_jobs_ended_total{state="done"}': 1,
            "tenon_jobs_accepted_total": 3,
            'tenon_devices{state="busy"}': 1,
            "tenon_runners": 1,
        }.items()
    )
    for daemon in (server, runner):
        assert f"job {done.id}: done" in daemon.log.read_text()

    server.process.terminate()
    eventually(lambda: get(server, "/healthz") == (503, "the server is stopping\n"))


def test_a_runner_that_freezes_loses_its_job_and_comes_back(site):
    # On a busy host, it may lose so short a lease again.
    server, runner, client = site.farm("--lease=1s", "--max-attempts=100")
    model = client.compile(site.scale())
    with frozen(runner.process.pid):
        job = client.submit("run", model, inputs())
        eventually(lambda: not server.tenon.json("runners")["runners"])
    assert result_of(job) == [2, 4, 6, 8]
    assert "runner runner1 did not renew a lease within 1s" in server.log.read_text()


def test_a_priority_goes_first(site):
    server = site.server()
    client = site.connect(server.address)
    artifact = site.folder / "scale.tenon"
    client.compile(site.scale(), target="llvm -mcpu=x86-64").save(artifact)
    plain = client.submit("run", artifact, inputs())
    given = ["--input", site.save(inputs()), "--detach"]
    last = server.tenon.json("run", artifact, *given, "--priority", "-1")["job"]
    first = client.submit("run", artifact, inputs(), priority=5)
    server.await_waiting(last, "no runner is attached")
    runner = site.runner(server.address)
    server.await_state(last, "done")
    assert sorted([plain.id, last, first.id], key=runner.log.read_text().index) == [
        first.id,
        plain.id,
        last,
    ]


def test_an_executor_finds_the_opencl_driver_that_its_loader_knows(site, monkeypatch):
    monkeypatch.delenv("OCL_ICD_VENDORS")  # The loader then looks in its own prefix.
    server = site.server()
    site.runner(server.address, "--device=opencl:0")
    model = site.folder / "negate.rly"
    model.write_text("def @main(%x: Tensor[(4), float32]) { negative(%x) }")
    result = server.tenon.call("check", model, "--target=opencl")
    assert result.returncode == 0, result.stderr
