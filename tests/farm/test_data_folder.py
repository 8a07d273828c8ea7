"""A data folder that is shared, full or removed. base/home tests what is evicted from one."""

import os
import shutil

import numpy as np
import pytest

from tenon._api import v1
from tests.farm.site import (
    call,
    digest_of,
    fill_disk,
    holding_jobs,
    inputs,
    on_small_disk,
    open_channel,
    result_of,
)
from tests.farm.test_durability import await_running
from tests.support.daemon import eventually, frozen
from tests.support.farm import GREETING

X = np.arange(300_000, dtype=np.float32)  # It and its double travel as blobs.
IN_PLACE = np.arange(150_000, dtype=np.float32)


def assert_doubles(site, client, x, factor=2):
    found = client.submit("run", site.scale(factor, x.size), inputs(x)).result()
    np.testing.assert_array_equal(found["output0"], factor * x)


def test_a_home_that_is_a_users_project_loses_nothing(site):
    home = site.folder / "project"
    names = [
        "executors/src/main.py",
        "workers/pool/a.py",
        "blobs/.gitignore",
        "kernels/.clang-format",
    ]
    for name in [*names, f"blobs/{digest_of(X)}"]:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(X.tobytes())
        os.utime(home / name, (0, 0))
    before = set(home.rglob("*"))
    small = ("--store-size=100kB", "--store-grace=300ms")
    address = site.start("serve", "--listen=127.0.0.1:0", "--data", home, *small).await_line(
        GREETING
    )
    site.runner(address, *small, data=home)
    client = site.connect(address)
    assert result_of(client.submit("run", site.scale(), inputs())) == [2, 4, 6, 8]
    large = home / "blobs" / ("0" * 64)
    large.touch(0o600)  # As Tenon would have made it.
    large.write_bytes(X.tobytes())
    eventually(lambda: not large.exists())
    assert before <= set(home.rglob("*"))


def test_no_other_daemon_evicts_what_a_server_would_keep(site):
    server, _, client = site.farm("--store-grace=100ms")
    assert_doubles(site, client, X)
    server.stop()
    result = server.data / "blobs" / digest_of(2 * X)
    os.utime(result, (0, 0))
    # A sweep is seen by its removing what a crashed writer left.
    litter = server.data / "blobs/.pending-0123456789abcdef"
    small = ("--store-size=1kB", "--store-grace=100ms", "--data", server.data)
    for command in (
        ["serve", "--private", "--listen=127.0.0.1:0"],
        ["runner", "--device=cpu", "--server", server.address],
    ):
        litter.touch()
        os.utime(litter, (0, 0))
        daemon = site.start(*command, *small)
        daemon.await_ready(lambda: not litter.exists())
        daemon.stop()
        assert result.exists()


def test_daemons_go_on_when_their_folders_are_removed(site):
    server, runner, client = site.farm()
    assert_doubles(site, client, X)
    for factor, name in [(3, "blobs"), (4, "kernels"), (5, "executors"), (6, "")]:
        for daemon in (server, runner):
            with frozen(daemon.process.pid):  # Or what it writes again might be removed too.
                shutil.rmtree(daemon.data / name, ignore_errors=True)
        assert_doubles(site, client, X, factor)


def test_a_deleted_database_is_written_again(site):
    server, _, client = site.farm()
    job = client.submit("run", site.scale(), inputs())
    job.wait()
    with frozen(server.process.pid):  # Or what it writes again might be deleted too.
        for path in server.data.glob("jobs.db*"):
            path.unlink()
    server.await_line("(was deleted)")
    later = client.submit("run", site.scale(), inputs())
    server.restart()
    server.await_line(GREETING)
    assert [each["job"] for each in server.tenon.json("jobs")["jobs"]] == [later.id, job.id]


def test_a_compile_reads_no_model_that_went_bad_with_its_time_unchanged(site):
    server, _, _ = site.farm()
    model = site.scale()
    model.write_text(model.read_text() + "// padding\n" * 200_000)
    server.tenon.json("plan", model)
    [copy] = [
        path
        for path in (server.data / "blobs").iterdir()
        if path.read_bytes() == model.read_bytes()
    ]
    before = copy.stat()
    with copy.open("r+b") as file:
        file.seek(model.read_bytes().index(b"2f)"))
        file.write(b"3")
    os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    run = ["run", model, "--input", site.save(inputs()), "-o", site.folder / "y.npz"]
    assert server.tenon.call(*run).returncode == 3
    server.tenon.json(*run)
    assert np.load(site.folder / "y.npz")["output0"].tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize("needs", ["inputs", "outputs"])
def test_jobs_leave_a_runner_whose_disk_is_full(site, needs):
    server = site.server()
    full = site.runner(server.address, wrapper=on_small_disk(site.folder / "runner1"))
    client = site.connect(server.address)
    spread = site.folder / "spread.rly"
    spread.write_text("def @main(%x: float32) { broadcast_to(%x, shape=[300000]) }")
    model, given = (
        (site.scale(2, X.size), inputs(X)) if needs == "inputs" else (spread, [np.float32(1)])
    )
    client.submit("run", spread, [np.float32(1)]).result()
    filler = fill_disk(full)
    healthy = site.runner(server.address)
    for job in [client.submit("run", model, given) for _ in range(12)]:
        assert job.result()["output0"].size == X.size
    assert "No space left" in server.tenon.json("runners")["runners"][0]["unhealthy"]
    filler.unlink()
    healthy.stop()
    assert_doubles(site, client, X)


def test_a_result_is_stored_once_a_full_disk_has_room(site):
    server = site.server(wrapper=on_small_disk(site.folder / "server0"))
    runner = site.runner(server.address)
    with holding_jobs(runner):
        job = site.connect(server.address).submit("run", site.scale(), inputs())
        await_running(server, job.id)
        filler = fill_disk(server)
    server.await_line(r"(done\n(.*\n)*.*cannot store an event)")
    filler.unlink()
    assert result_of(job) == [2, 4, 6, 8]


def test_the_tensors_of_ended_jobs_level_off_and_no_unread_result_is_lost(site):
    server, _, client = site.farm("--store-size=8MB")
    model = client.compile(site.scale(2, IN_PLACE.size))
    unread = client.submit("run", model, inputs(-IN_PLACE))
    eventually(unread.done)
    tensor = {
        "tensor": {
            "type": {"dtype": "float32", "shape": [IN_PLACE.size]},
            "data": IN_PLACE.tobytes(),
        }
    }
    text = {"source": {"text": {"text": site.scale(2, IN_PLACE.size).read_bytes()}}}
    spec = {
        "kind": "JOB_KIND_CHECK",
        "compile": text,
        "inputs": [tensor, {"tensor": {"type": {"dtype": "int64"}, "data": bytes(8)}}],
    }
    with open_channel(server.address) as channel:

        def is_shortened(job):
            [record] = call(channel, "Jobs.Get", v1.GetRequest(job=job))
            return record.result.execution.outputs[0].tensor.HasField("blob")

        [keyed] = call(channel, "Jobs.Submit", v1.SubmitRequest(spec=spec, idempotency_key="k"))
        for _ in range(12):
            jobs = [client.submit("run", model, inputs(IN_PLACE)) for _ in range(5)]
            for job in jobs:
                job.result()
            eventually(lambda first=jobs[0].id: is_shortened(first))
        [again] = call(channel, "Jobs.Submit", v1.SubmitRequest(spec=spec, idempotency_key="k"))
    assert again.id == keyed.id
    assert (server.data / "jobs.db").stat().st_size < 16e6  # All their tensors have 72 MB.
    np.testing.assert_array_equal(unread.result()["output0"], -2 * IN_PLACE)
