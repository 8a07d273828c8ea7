"""Tuned schedules: how they are found, kept and used."""

import signal
import zipfile

import grpc
import pytest
from google.protobuf import text_format

from tenon._api import v1
from tests.farm.site import call, open_channel
from tests.support.daemon import eventually
from tests.support.farm import GREETING
from tests.support.models.builder import GraphBuilder


@pytest.fixture
def product(save):
    graph = GraphBuilder()
    operands = graph.input("x", [96, 128]), graph.weight(128, 128, spread=0.2)
    return save(graph.model(graph.node("MatMul", *operands)))


def schedules_in(server, model, *flags):
    """The tuned schedule of each kernel of a model's artifact."""
    path = model.with_suffix(".tenon")
    digest = server.tenon.json("compile", model, "-o", path, *flags)["artifact"]
    with zipfile.ZipFile(path) as archive:
        manifest = v1.Manifest.FromString(archive.read(f"blobs/{digest}"))
    return [kernel.schedule for kernel in manifest.kernels if kernel.schedule]


def keep(server, model, settings, version=1, kind="matmul", **hardware):
    """Stores settings for a model's one kernel or layer of a kind."""
    with open_channel(server.address) as channel:
        path = model.with_suffix(".txtpb")
        server.tenon.json("plan", model, "-o", path)
        source = {"module": text_format.Parse(path.read_text(), v1.Module())}
        spec = {"source": source, "tuning": {"lists_knobs": True}}
        request = v1.SubmitRequest(spec={"kind": "JOB_KIND_COMPILE", "compile": spec})
        *_, last = call(channel, "Jobs.SubmitAndWatch", request)
        kernels = [each.schedule for each in last.result.compile.tunable]
        [schedule] = [each for each in kernels if each.symbol.startswith(kind)]
        schedule.settings.clear()
        schedule.settings.update(settings)
        schedule.product, schedule.threads = hardware.get("product", ""), hardware.get("threads", 0)
        records = v1.TuningRecords(format_version=version, schedules=[schedule])
        list(call(channel, "Jobs.KeepSchedules", records))


@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_a_search_leaves_a_right_model(farm, product, target):
    report = farm.json("tune", product, "--budget=5s", "--threads=1", "--target", target)
    assert (report["kernels"], report["rejected"]) == (1, 0)
    assert report["ratio"] <= 1
    assert farm.call("check", product, "--target", target).returncode == 0


def test_an_interrupted_search_leaves_no_job(site, product):
    server, _, _ = site.farm()
    search = site.start("tune", product, "--budget=10m", TENON_SERVER=server.address)
    [job] = eventually(lambda: server.tenon.json("jobs")["jobs"])

    def children():
        return server.tenon.json("jobs", "--parent", job["job"])["jobs"]

    eventually(lambda: len(children()) > 1)
    search.process.send_signal(signal.SIGINT)
    assert search.process.wait() != 0
    server.await_state(job["job"], "cancelled")
    eventually(lambda: {child["state"] for child in children()} <= {"done", "cancelled"})
    assert server.tenon.call("check", product).returncode == 0


def test_a_search_from_python_is_one_job_that_outlasts_its_server(site, product):
    server, _, client = site.farm()
    # On a noisy host the first timing takes over 5 s, and a trial must start within the budget.
    job = client.submit("tune", product, budget=12, threads=1, tags={"night": "1"})
    first = eventually(lambda: client.jobs(parent=job.id)[1:])[-1]
    server.restart()
    server.await_line(GREETING)
    found = job.result()
    assert (found.kernels, found.rejected, found.threads) == (1, 0, 1)
    assert found.after_ms <= found.before_ms
    [record] = client.jobs(tags={"night": "1"})
    assert (record.id, record.kind, record.state) == (job.id, "tune", "done")
    children = client.jobs(parent=job.id)
    assert (children[-1].id, len(children)) == (first.id, found.trials + 1)
    assert server.tenon.json("watch", job.id)["trials"] == found.trials


def test_a_model_tunes_itself(client, product):
    model = client.compile(product)
    assert "schedules" in str(model.tune(budget=0.5, threads=1))
    assert model.check()


def test_later_compiles_use_what_is_kept(site, product):
    server, _, _ = site.farm()
    assert schedules_in(server, product) == []
    keep(server, product, {"depth": 32, "tiles": 12345, "unheard_of": 1})
    server.restart()
    server.await_line(GREETING)
    site.runner(server.address)
    assert schedules_in(server, product) == ["depth=32"]
    assert schedules_in(server, product, "--no-tuning") == []
    assert server.tenon.call("check", product).returncode == 0
    keep(server, product, {})
    assert schedules_in(server, product) == []


def test_servers_on_one_database_share_their_schedules(site, product, postgres, object_store):
    name = postgres.create_database()
    flags = ["--database", postgres.url(name), "--blobs", f"s3://farm/{name}"]
    near, far = (site.server(*flags, variables=object_store.variables()) for _ in range(2))
    keep(near, product, {"depth": 32})
    eventually(lambda: schedules_in(far, product) == ["depth=32"])


def test_records_that_cannot_be_used(site, product):
    server = site.server()
    with pytest.raises(grpc.RpcError, match="version 3"):
        keep(server, product, {"depth": 32}, version=3)
    (server.data / "tuning.pb").write_bytes(b"\xff\xff")
    assert "tuning.pb: it is corrupt" in server.tenon.call("compile", product).stderr
    assert schedules_in(server, product, "--no-tuning") == []


def test_a_schedule_is_for_its_product_and_its_threads(site, product):
    server, _, _ = site.farm()
    processor = server.tenon.json("bench", product, "--min-time=1ms")["environment"]["processor"]
    keep(server, product, {"depth": 32})
    keep(server, product, {"depth": 16}, version=2, product="another processor", threads=2)
    keep(server, product, {"depth": 64}, version=2, product=processor, threads=1)

    def used(threads):
        job = server.tenon.json("bench", product, "--min-time=1ms", "--threads", threads)["job"]
        with open_channel(server.address) as channel:
            *_, last = call(channel, "Jobs.Watch", v1.WatchRequest(job=job))
        return last.result.compile.artifact.digest

    for_one = server.tenon.json("compile", product)
    assert list(for_one["tuned"].values()) == ["depth=64"]
    assert used(1) == for_one["artifact"] != used(2)
    keep(server, product, {}, version=2, product=processor, threads=1)
    assert used(1) == used(2)
    assert schedules_in(server, product) == ["depth=32"]


def test_a_schedule_may_choose_a_convolutions_algorithm(site, save):
    graph = GraphBuilder()
    x, weight = graph.input("x", [1, 32, 24, 24]), graph.weight(32, 32, 3, 3, spread=0.1)
    model = save(graph.model(graph.node("Conv", x, weight)))
    server, _, _ = site.farm()
    for algorithm, mark in [(0, "packed.conv2d"), (2, "side=2"), (4, "side=4")]:
        keep(server, model, {"algorithm": algorithm}, kind="algorithm")
        assert mark in server.tenon.call("compile", model, "--emit", "fused").stdout
        assert server.tenon.call("check", model).returncode == 0
