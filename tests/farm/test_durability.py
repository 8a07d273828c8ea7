"""What becomes of jobs when processes end and files go bad. test_chaos.py mixes all of it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenon
from tenon._api import v1
from tests.farm.site import FOREVER, call, holding_jobs, inputs, open_channel, result_of
from tests.support.daemon import children_of, eventually, state_of
from tests.support.farm import GREETING, Client, client_variables


def events_of(server, job):
    with open_channel(server.address) as channel:
        yield from call(channel, "Jobs.Watch", v1.WatchRequest(job=job))


def attempts_of(server, job):
    return sum(bool(event.assigned) for event in events_of(server, job))


def await_running(server, job):
    """Until its runner reports progress. When the server assigns a job, the runner has none yet."""
    events = events_of(server, job)
    next(event for event in events if event.assigned)
    next(event for event in events if event.HasField("progress"))


def is_alive(process):
    try:
        return state_of(process) != "Z"
    except OSError:
        return False


def test_a_runner_restarts_during_the_fifth_of_sixteen_jobs(site):
    server, runner, client = site.farm()
    model = client.compile(site.scale())
    jobs = [client.submit("run", model, inputs([index] * 4)) for index in range(4)]
    jobs[-1].wait()
    with holding_jobs(runner):
        jobs += [client.submit("run", model, inputs([index] * 4)) for index in range(4, 16)]
        server.await_state(jobs[4].id, "running")
        runner.restart()
    assert [result_of(job) for job in jobs] == [[2 * index] * 4 for index in range(16)]
    assert [attempts_of(server, job.id) for job in jobs] == [1] * 4 + [2] + [1] * 11


@pytest.mark.parametrize("which", [0, 1], ids=["server", "runner"])
def test_sigterm_lets_a_running_job_end(site, which):
    patience = "--drain-timeout=10m"
    server = site.server(patience)
    daemons = [server, site.runner(server.address, patience)]
    with holding_jobs(daemons[1]):
        job = site.connect(server.address).submit("run", site.scale(), inputs())
        await_running(server, job.id)
        daemons[which].process.terminate()
        eventually(lambda: "unhealthy" in server.tenon.json("runners")["runners"][0])
    assert daemons[which].process.wait(300) == 0
    server.restart()
    server.await_line(GREETING)
    assert result_of(job) == [2, 4, 6, 8]
    assert attempts_of(server, job.id) == 1


def test_a_job_whose_executors_keep_dying_is_given_up(site):
    server, runner, client = site.farm()
    job = client.submit("run", site.scale(), inputs(n=FOREVER))
    for event in events_of(server, job.id):
        if event.progress.stage == "run":
            os.kill(*children_of(runner.process.pid), signal.SIGKILL)
    with pytest.raises(tenon.FarmError, match=r"gave up after 3 attempts: .* signal 9"):
        job.result()


@pytest.mark.parametrize(
    ("sent", "state"), [(signal.SIGINT, "cancelled"), (signal.SIGKILL, "running")]
)
def test_ctrl_c_cancels_a_job_and_a_killed_client_does_not(site, sent, state):
    server, _, _ = site.farm()
    given = ["--input", site.save(inputs(n=FOREVER))]
    command = site.start("run", site.scale(), *given, "--server", server.address)
    [job] = eventually(lambda: server.tenon.json("jobs")["jobs"])
    server.await_state(job["job"], "running")
    command.process.send_signal(sent)
    assert command.process.wait(60) == -sent
    assert server.tenon.json("jobs", job["job"])["state"] == state


def test_a_private_farm_never_outlives_its_client(site):
    home = site.folder / "home"
    given = ["--input", site.save(inputs(n=FOREVER))]
    command = site.start("run", site.scale(), *given, TENON_HOME=str(home))

    def whole_farm():
        daemons = children_of(command.process.pid)
        below = [child for daemon in daemons for child in children_of(daemon)]
        return daemons + below if len(below) >= 2 else None

    processes = command.await_ready(whole_farm)
    command.kill()
    eventually(lambda: not any(map(is_alive, processes)))
    # The next one clears up after it.
    private = Client(site.program, client_variables(TENON_HOME=str(home)))
    private.json("run", site.scale(), "--input", site.save(inputs()))
    assert not list((home / "executors").iterdir())


def test_private_farms_share_one_home_at_once(site):
    private = Client(site.program, client_variables(TENON_HOME=str(site.folder / "home")))
    models = [site.scale(2 + index % 2) for index in range(6)]
    given = ["--input", site.save(inputs())]

    def run(index):
        output = site.folder / f"{index}.npz"
        private.json("run", models[index], *given, "-o", output)
        return np.load(output)["output0"][0]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, range(6))) == [2, 3] * 3


@pytest.mark.parametrize("places", ["server", "runner", "server and runner"])
@pytest.mark.parametrize("folder", ["blobs", "*"])
def test_corrupt_files_are_fetched_or_built_again(site, places, folder):
    server, runner, client = site.farm()
    x = np.arange(300_000, dtype=np.float32)
    job = ("run", site.scale(2, x.size), inputs(x))
    client.submit(*job).result()
    for place in places.split(" and "):
        for path in {"server": server, "runner": runner}[place].data.glob(f"{folder}/*"):
            if path.is_file():
                with path.open("r+b") as file:
                    middle = file.seek(path.stat().st_size // 2)
                    byte = file.read(1)[0]
                    file.seek(middle)
                    file.write(bytes([byte ^ 1]))
    np.testing.assert_array_equal(client.submit(*job).result()["output0"], 2 * x)
