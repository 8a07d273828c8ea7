"""A farm with tokens, as an earlier Tenon left it.

In tests/stored/N/farm, ada has run the model of tests/stored/test_stored.py, and bob's run of it
is waiting for a runner. Its jobs are in both data/jobs.db and postgres.sql.
"""

import shutil
import subprocess

import numpy as np
import pytest

from tenon._api import v1
from tests.farm.test_groups import Member
from tests.stored.test_stored import EXPECTED, each_stored
from tests.support.models.agreement import require_agreement


@each_stored("farm")
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_each_token_keeps_its_own_jobs_and_their_blobs(site, request, stored, database):
    shutil.copytree(stored / "data", site.folder / "server0")
    flags = ["--tokens", stored / "tokens"]
    if database == "postgres":
        postgres = request.getfixturevalue("postgres")
        url = postgres.url(postgres.create_database())
        psql = [postgres.prefix / "bin/psql", url, "-Xq", "--set=ON_ERROR_STOP=1"]
        subprocess.run([*psql, "--file", stored / "postgres.sql"], check=True)
        flags += ["--database", url]
    server = site.server(*flags)
    site.runner(server.address, "--token-file", stored / "rack.token")

    for name in ("ada", "bob"):
        member = Member(site, server, (stored / f"{name}.token").read_text().strip())
        [job] = member.jobs()
        member.tenon.json("watch", job, "-o", site.folder / "outputs.npz")
        require_agreement(dict(np.load(site.folder / "outputs.npz")), EXPECTED, 1e-6)
        [record] = member.call("Jobs.Get", v1.GetRequest(job=job))
        assert record.submitter == name
        # The server admits this only if the group has every part of the artifact.
        spec = {"kind": "JOB_KIND_BENCH", "artifact": record.result.compile.artifact}
        assert member.call("Jobs.Submit", v1.SubmitRequest(spec=spec))
