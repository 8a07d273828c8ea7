"""Servers that share PostgreSQL and S3."""

import os
import subprocess

import numpy as np
import pytest

import tenon
from tests.farm.site import FOREVER, inputs, result_of
from tests.support.daemon import eventually


@pytest.fixture
def start_server(site, postgres, object_store):
    name = postgres.create_database()
    flags = ["--database", postgres.url(name), "--blobs", f"s3://farm/{name}/a b"]
    return lambda *more: site.server(*flags, *more, variables=object_store.variables())


def test_the_store_suite_passes_on_postgres(programs, postgres):
    variables = os.environ | {"TENON_TEST_DATABASE": postgres.url(postgres.create_database())}
    suite = programs.parent / "server/store/store_test"
    result = subprocess.run([suite], env=variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "OK ] SharedStoreTest." in result.stdout  # Those skip without a database.


def test_a_job_finds_the_runner_of_another_server(site, start_server):
    near, far = start_server(), start_server()
    site.runner(far.address)
    eventually(lambda: near.tenon.json("runners")["runners"])
    x = np.arange(10_000_000, dtype=np.float32)  # It takes three parts.
    job = site.connect(near.address).submit("run", site.scale(2, x.size), inputs(x))
    np.testing.assert_array_equal(job.result()["output0"], 2 * x)


def test_any_server_cancels_a_job(site, start_server):
    near, far = start_server(), start_server()
    site.runner(near.address)
    client = site.connect(near.address)
    job = client.submit("run", site.scale(), inputs(n=FOREVER))
    far.await_state(job.id, "running")
    assert far.tenon.json("cancel", job.id)["state"] == "cancelled"
    with pytest.raises(tenon.FarmError, match="cancelled"):
        job.result()
    assert result_of(client.submit("run", site.scale(), inputs())) == [2, 4, 6, 8]


def test_the_jobs_of_a_server_that_never_returns_pass_on(site, start_server):
    lost = start_server("--lease=2s")
    given = ["--input", site.save(inputs())]
    job = lost.tenon.json("run", site.scale(), *given, "--detach")["job"]
    lost.kill()
    heir = start_server()
    site.runner(heir.address)
    heir.tenon.json("watch", job, "-o", site.folder / "out.npz")
    assert np.load(site.folder / "out.npz")["output0"].tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("url", "change", "cause"),
    [
        ("s3://absent", {}, "cannot open the bucket absent"),
        ("s3://farm", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "403"),
        ("s3://farm", {"AWS_ACCESS_KEY_ID": ""}, "needs AWS_ACCESS_KEY_ID"),
        ("farm", {}, "takes s3://BUCKET"),
    ],
)
def test_a_bucket_that_cannot_be_used(site, object_store, url, change, cause):
    with pytest.raises(RuntimeError, match=cause):
        site.server("--blobs", url, variables=object_store.variables() | change)


def test_a_database_that_cannot_be_used(site, postgres):
    with pytest.raises(RuntimeError, match='database "absent" does not exist'):
        site.server("--database", postgres.url("absent"))
