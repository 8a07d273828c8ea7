"""Past a limit there is a clear refusal, and the farm goes on."""

import os
import shutil
from contextlib import suppress

import numpy as np
import onnx
import pytest

import tenon
from tests.farm.site import FOREVER, digest_of, fill_disk, inputs, on_small_disk, result_of
from tests.support.daemon import eventually
from tests.support.models.agreement import run_tenon
from tests.support.models.builder import GraphBuilder

MEGABYTE = 250_000  # Of float32.


def assert_works(site, client):
    assert result_of(client.submit("run", site.scale(), inputs())) == [2, 4, 6, 8]


def test_the_size_of_a_module_and_of_a_blob(site):
    _, _, client = site.farm("--max-module-size=1kB", "--max-blob-size=1MB")
    long = site.scale(3)
    long.write_text(long.read_text() + "// padding\n" * 100)
    with pytest.raises(tenon.InputError, match=r"limit is 1000 \(--max-module-size"):
        client.compile(long)
    with pytest.raises(tenon.InputError, match=r"8000000 bytes .* 1000000 \(--max-blob-size"):
        client.submit("run", site.scale(2, 8 * MEGABYTE), inputs(np.ones(8 * MEGABYTE)))
    assert_works(site, client)


def test_the_length_of_the_queue(site):
    server = site.server("--max-queue=2")
    client = site.connect(server.address)
    jobs = [client.submit("run", site.scale(), inputs()) for _ in range(2)]
    with pytest.raises(tenon.FarmError, match=r"full, with 2 jobs \(--max-queue"):
        client.submit("run", site.scale(), inputs())
    site.runner(server.address)
    assert [result_of(job) for job in jobs] == [[2, 4, 6, 8]] * 2
    assert_works(site, client)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--worker-memory=20MB", "19 MiB of memory"), ("--compile-timeout=100ms", "100ms")],
)
def test_a_workers_memory_and_time(site, flag, cause):
    server = site.server(flag)
    steps = "".join(f"%{i + 1} = add(%{i}, 1f);\n" for i in range(200_000))
    chain = site.folder / "chain.rly"
    chain.write_text(f"def @main(%x: float32) {{ %0 = negative(%x);\n{steps} %200000 }}")
    result = server.tenon.call("plan", chain)
    assert (result.returncode, cause in result.stderr) == (3, True), result.stderr
    assert server.process.poll() is None


def test_an_executors_memory(site):
    server = site.server("--no-runner-timeout=100ms")
    site.runner(server.address, "--executor-memory=500MB")
    client = site.connect(server.address)
    # Where the need is known, the job is not started.
    spread = site.folder / "spread.rly"
    spread.write_text("def @main(%x: float32) { broadcast_to(%x, shape=[1000000000]) }")
    with pytest.raises(
        tenon.FarmError, match="needs at least 3584 MiB of memory, and its cpu has 476"
    ):
        client.submit("run", spread, [np.float32(1)]).result()
    hoard = site.folder / "hoard.rly"
    hoard.write_text("""
        type Pile { Add(Tensor[(1000000), float32], Pile), Empty }
        def @grow(%x: Tensor[(1000000), float32], %pile: Pile) -> float32 {
          @grow(add(%x, 1f), Add(%x, %pile))
        }
        def @main(%x: float32) { @grow(broadcast_to(%x, shape=[1000000]), Empty) }""")
    with pytest.raises(tenon.FarmError, match=r"476 MiB of memory \(--executor-memory"):
        client.submit("run", hoard, [np.float32(1)]).result()
    assert_works(site, client)


def test_a_deadline_names_the_stage_and_frees_the_device(site):
    _, _, client = site.farm()
    model = client.compile(site.scale())  # So that the job's first stage is to run.
    with pytest.raises(tenon.FarmError, match="timeout of 2s while running on runner1"):
        client.submit("run", model, inputs(n=FOREVER), timeout=2).result()
    assert_works(site, client)


def test_a_store_evicts_what_no_live_job_needs(site):
    # A sweep that is late by the grace loses what jobs need, so we backdate blobs past a long one.
    small = ("--store-size=7MB", "--store-grace=9s")
    server = site.server(*small)
    runner = site.runner(server.address, *small)
    client = site.connect(server.address)
    model = site.scale(2, 2 * MEGABYTE)
    needed, *others = (np.full(2 * MEGABYTE, value, np.float32) for value in (1, 3, 5, 7, 9, 11))
    waiting = client.submit("run", model, inputs(needed), labels={"comes": "late"}, timeout=600)
    kept = server.data / "blobs" / digest_of(needed)
    os.utime(kept, (0, 0))
    eventually(lambda: kept.stat().st_atime > 0)

    def has_room_for(x):
        try:
            return client.submit("check", model, inputs(x)).result().passed
        except tenon.FarmError as error:
            if "--store-size" not in str(error):
                raise
            return False

    def copies_of(x):
        paths = (daemon.data / "blobs" / digest_of(x) for daemon in (server, runner))
        return [path for path in paths if path.exists()]

    for count, x in enumerate(others, 1):
        eventually(lambda x=x: has_room_for(x))
        for time, used in enumerate(others[:count], 1):
            for path in copies_of(used):
                with suppress(FileNotFoundError):
                    os.utime(path, (time, time))
    eventually(lambda: not copies_of(others[0]))
    assert kept.exists()
    assert not waiting.done()
    # A result outlives its blobs.
    assert [job["state"] for job in server.tenon.json("jobs")["jobs"]].count("done") >= len(others)


def test_old_jobs_are_deleted(site):
    server, _, client = site.farm("--keep-jobs=100ms", "--store-grace=3s")
    waiting = client.submit("run", site.scale(), inputs(), runner="absent", timeout=600)
    client.submit("run", site.scale(), inputs())
    eventually(lambda: [job["job"] for job in server.tenon.json("jobs")["jobs"]] == [waiting.id])


def test_a_full_disk_fails_a_job_cleanly(site):
    server = site.server(wrapper=on_small_disk(site.folder / "server0"))
    site.runner(server.address)
    client = site.connect(server.address)
    with pytest.raises(tenon.FarmError, match="No space left"):
        client.submit("run", site.scale(2, 20 * MEGABYTE), inputs(np.ones(20 * MEGABYTE)))
    assert_works(site, client)

    filler = fill_disk(server)
    with pytest.raises(tenon.FarmError, match=r"disk is full|No space left"):
        client.submit("run", site.scale(3), inputs()).result()
    filler.unlink()
    assert_works(site, client)


def test_large_tensors_and_then_a_small_one(client, save):
    graph = GraphBuilder()
    corner = graph.node(
        "Slice", graph.input("x", [3, 640, 640]), *map(graph.constant, ([0, 0], [256, 256], [1, 2]))
    )
    steps = np.arange(43, dtype=np.float32).reshape(43, 1, 1, 1)
    x = np.random.default_rng(0).random((3, 640, 640), np.float32)
    model = client.compile(
        save(graph.model(graph.node("Add", corner, graph.constant(steps), output="y")))
    )
    np.testing.assert_array_equal(model.run(x=x)["y"], x[:, :256, :256] + steps, strict=True)

    graph = GraphBuilder()
    negate = save(graph.model(graph.node("Neg", graph.input("x", ["n"]), output="y")))
    for size in (14 * MEGABYTE, 3):
        x = np.arange(size, dtype=np.float32)
        np.testing.assert_array_equal(client.submit("run", negate, {"x": x}).result()["y"], -x)


def test_weights_of_more_than_two_gibibytes(site):
    shape, marked = (540_000, 1024), [0, 270_000, 539_999]
    table = np.memmap(site.folder / "table.bin", np.float32, "w+", shape=shape)
    table[marked] = np.arange(3 * 1024).reshape(3, 1024)
    table.flush()
    graph = GraphBuilder()
    rows = graph.input("rows", [3], np.int64)
    model = graph.model(
        graph.node("Gather", graph.constant(np.zeros((1, 1024), np.float32)), rows, output="y")
    )
    [weights] = model.graph.initializer
    weights.dims[0] = shape[0]
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="table.bin")
    (site.folder / "model.onnx").write_bytes(model.SerializeToString())

    server, runner, _ = site.farm()
    try:
        found = run_tenon(server.tenon, site.folder / "model.onnx", {"rows": np.array(marked)})
    finally:
        for daemon in (server, runner):
            shutil.rmtree(daemon.data / "blobs")
    np.testing.assert_array_equal(found["y"], table[marked])
