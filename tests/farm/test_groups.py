"""What one group of a farm can have of another's. runner/runner_test.cc tests executors."""

import base64
import hashlib
import os
import re
import struct
import sys
import urllib.error
import urllib.request

import grpc
import numpy as np
import pytest

import tenon
from tenon._api import v1
from tests.farm.site import FOREVER, call, digest_of, inputs, open_channel, result_of
from tests.farm.tokens import Tokens
from tests.support.daemon import eventually
from tests.support.farm import GREETING, Client
from tests.support.models.builder import GraphBuilder

X = np.arange(300_000, dtype=np.float32)  # It and its double travel as blobs.


def reference_to(array):
    return v1.BlobRef(digest=digest_of(array), size=array.nbytes)


class Member:
    """The holder of a token, at one server."""

    def __init__(self, site, server, secret):
        self.secret = secret
        self.python = site.connect(server.address, token=secret)
        self.tenon = Client(site.program, server.tenon.variables | {"TENON_TOKEN": secret})
        self._channel = site.enter_context(open_channel(server.address))

    def call(self, method, request):
        return list(call(self._channel, method, request, self.secret))

    def code_of(self, method, request):
        try:
            self.call(method, request)
        except grpc.RpcError as error:
            return error.code()
        return grpc.StatusCode.OK

    def jobs(self):
        return [job["job"] for job in self.tenon.json("jobs")["jobs"]]

    def has(self, blob):
        [answer] = self.call("Blobs.FindMissing", v1.FindMissingRequest(blobs=[blob]))
        code = self.code_of("Blobs.Download", v1.DownloadRequest(blob=blob))
        assert code == (grpc.StatusCode.NOT_FOUND if answer.missing else grpc.StatusCode.OK)
        return not answer.missing


class Teams:
    """ada and ann are in the group red, bob in his own, and root is an admin."""

    def __init__(self, site, *flags, variables=None):
        self.site = site
        tokens = Tokens(site)
        self.secrets = {
            "ada": tokens.secret("ada", "client", "--group=red"),
            "ann": tokens.secret("ann", "client", "--group=red"),
            "bob": tokens.secret("bob", "client"),
            "root": tokens.secret("root", "admin"),
        }
        self.start_server = lambda: site.server(
            "--tokens", tokens.path, *flags, variables=variables
        )
        self.server = self.start_server()
        self.runner = site.runner(self.server.address, "--token-file", tokens.create("r", "runner"))
        self.ada, self.ann, self.bob, self.root = map(self.member, self.secrets)

    def member(self, name, server=None):
        return Member(self.site, server or self.server, self.secrets[name])


@pytest.fixture
def teams(site):
    return Teams(site, "--http=127.0.0.1:0")


@pytest.fixture
def product(save):
    graph = GraphBuilder()
    operands = graph.input("x", [96, 128]), graph.weight(128, 128, spread=0.2)
    return save(graph.model(graph.node("MatMul", *operands)))


def test_a_job_is_its_groups_and_the_admins(site, teams):
    job = teams.ada.python.submit("run", site.scale(), inputs(n=FOREVER))
    eventually(lambda: teams.ann.tenon.json("jobs", job.id)["state"] == "running")
    assert teams.ann.jobs() == teams.root.jobs() == [job.id]
    assert teams.root.tenon.json("jobs", job.id)["group"] == "red"

    bob = teams.bob
    assert bob.jobs() == []
    for method, request in [
        ("Jobs.Get", v1.GetRequest(job=job.id)),
        ("Jobs.Watch", v1.WatchRequest(job=job.id)),
        ("Jobs.Cancel", v1.CancelRequest(job=job.id)),
        ("Jobs.List", v1.ListRequest(before=job.id)),
    ]:
        assert bob.code_of(method, request) == grpc.StatusCode.NOT_FOUND, method
    assert bob.tenon.json("runners")["runners"][0]["jobs"] == [""]
    assert teams.ann.tenon.json("runners")["runners"][0]["jobs"] == [job.id]

    site_url = teams.server.await_line(r"status page is at (\S+/) ")

    def page(member, path):
        password = base64.b64encode(f":{member.secret}".encode()).decode()
        request = urllib.request.Request(
            site_url + path, None, {"Authorization": f"Basic {password}"}
        )
        try:
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(request)
                .read()
                .decode()
            )
        except urllib.error.HTTPError as error:
            return str(error.code)

    name = teams.ann.tenon.json("jobs", job.id)["name"]
    for path in ("", "jobs"):
        assert job.id in page(teams.ann, path)
        assert job.id not in page(bob, path)
    for path in (f"job?id={job.id}", f"placement.svg?id={job.id}", f"model?name={name}"):
        assert page(teams.root, path) != "404"
        assert page(bob, path) == "404"
    assert teams.root.tenon.json("cancel", job.id)["state"] == "cancelled"


def test_knowing_a_digest_grants_nothing_and_the_bytes_do(site, teams):
    ada, bob = teams.ada, teams.bob
    job = ada.python.submit("run", site.scale(2, X.size), inputs(X))
    np.testing.assert_array_equal(job.result()["output0"], 2 * X)
    artifact = ada.call("Jobs.Get", v1.GetRequest(job=job.id))[0].result.compile.artifact
    for blob in (reference_to(X), reference_to(2 * X), artifact):
        assert teams.ann.has(blob)
        assert not bob.has(blob)
        assert teams.root.call("Blobs.Download", v1.DownloadRequest(blob=blob))

    # Neither can a job name one, in a field that it uses or not, or by way of a manifest.
    text = {"source": {"text": {"text": site.scale(2, X.size).read_bytes()}}}
    tensor = {"tensor": {"type": {"dtype": "float32", "shape": [X.size]}, "blob": reference_to(X)}}
    manifest = b"".join(
        each.data for each in ada.call("Blobs.Download", v1.DownloadRequest(blob=artifact))
    )
    bob.call("Blobs.Upload", v1.UploadRequest(blob=artifact, data=manifest))
    for spec in (
        {"compile": text, "inputs": [tensor]},
        {"compile": text, "check": {"expected": [tensor]}},
        {"artifact": artifact},
    ):
        request = v1.SubmitRequest(spec={"kind": "JOB_KIND_RUN", **spec})
        assert bob.code_of("Jobs.Submit", request) == grpc.StatusCode.FAILED_PRECONDITION
    forged = v1.UploadRequest(blob=reference_to(X), data=bytes(X.nbytes))
    assert bob.code_of("Blobs.Upload", forged) == grpc.StatusCode.DATA_LOSS
    assert not bob.has(reference_to(X))

    found = bob.python.submit("run", site.scale(2, X.size), inputs(X)).result()
    np.testing.assert_array_equal(found["output0"], 2 * X)
    assert bob.has(reference_to(X))
    for daemon in (teams.server, teams.runner):
        copies = list(daemon.data.rglob(digest_of(X)))
        assert (len(copies), len({path.stat().st_ino for path in copies})) == (3, 1)


def test_a_file_that_a_worker_plants_grants_nothing(site, teams):
    teams.ada.python.submit("run", site.scale(2, X.size), inputs(X)).result()
    assert not teams.bob.has(reference_to(X))
    folder = teams.server.data / "groups" / hashlib.sha256(b"bob").hexdigest()[:32] / "blobs"
    (folder / digest_of(X)).write_bytes(bytes(X.nbytes))
    assert not teams.bob.has(reference_to(X))


@pytest.mark.parametrize("damage", ["removed", "corrupt"])
def test_a_groups_artifact_outlasts_damage_to_the_servers_blobs(teams, product, damage):
    teams.ada.tenon.json("check", product)
    for daemon in (teams.server, teams.runner):
        for path in (daemon.data / "blobs").iterdir():
            if damage == "removed":
                path.unlink()
            elif path.stat().st_size == 128 * 128 * 4:  # The weights.
                path.chmod(0o600)
                path.write_bytes(bytes(path.stat().st_size))
    teams.ada.tenon.json("check", product)


def test_each_group_has_its_own_caches_and_schedules(teams, product):
    def compiled(member):
        return member.tenon.json("compile", product)

    assert compiled(teams.ada)["kernels_compiled"] > 0
    assert compiled(teams.ann)["kernels_compiled"] == 0
    assert compiled(teams.bob)["kernels_compiled"] > 0

    model = {
        "digest": hashlib.sha256(product.read_bytes()).hexdigest(),
        "size": product.stat().st_size,
    }
    spec = {"source": {"onnx": {"model": model}}, "tuning": {"lists_knobs": True}}
    request = v1.SubmitRequest(spec={"kind": "JOB_KIND_COMPILE", "compile": spec})
    tunable = teams.ada.call("Jobs.SubmitAndWatch", request)[-1].result.compile.tunable
    [schedule] = [each.schedule for each in tunable if each.schedule.symbol.startswith("matmul")]
    schedule.settings["depth"] = 32
    teams.ada.call("Jobs.KeepSchedules", v1.TuningRecords(format_version=1, schedules=[schedule]))
    assert "depth=32" in str(compiled(teams.ann)["tuned"])
    assert not compiled(teams.bob).get("tuned")


def test_servers_on_one_database_and_bucket_agree_on_groups(site, postgres, object_store):
    name = postgres.create_database()
    flags = ["--database", postgres.url(name), "--blobs", f"s3://farm/{name}"]
    teams = Teams(site, *flags, variables=object_store.variables())
    far = teams.start_server()
    ann, bob = teams.member("ann", far), teams.member("bob", far)
    eventually(lambda: ann.tenon.json("runners")["runners"])
    job = ann.python.submit("run", site.scale(2, X.size), inputs(X))
    np.testing.assert_array_equal(job.result()["output0"], 2 * X)
    assert (teams.ada.jobs(), teams.bob.jobs(), bob.jobs()) == ([job.id], [], [])
    for blob in (reference_to(X), reference_to(2 * X)):
        assert [each.has(blob) for each in (ann, teams.ada, bob, teams.bob)] == [
            True,
            True,
            False,
            False,
        ]


def test_a_compile_worker_reaches_nothing_of_the_servers(site):
    """The program that it runs as ptxas has its rights, and tells what it could do with them."""
    tools = site.folder / "toolkit/bin"
    tools.mkdir(parents=True)
    variables = {"PATH": f"{tools}:{os.environ['PATH']}", "AWS_SECRET_ACCESS_KEY": "hunter2"}
    data = site.folder / "server0"
    (tools / "ptxas").write_text(f"""#!/bin/sh
        [ "$1" = --version ] && exit
        grep -q '\\.entry' "$5" || exec cp "$5" "$4"
        for file in {site.folder}/tokens {data}/jobs.db {data}/blobs/*; do
          head -c 1 "$file" >/dev/null 2>&1 && echo "read $file"
        done
        for file in $(cat {tools}/own); do
          head -c 1 "$file" >/dev/null && echo "read its own"
          (echo >>"$file") 2>/dev/null && echo "wrote $file"
        done
        echo "secret=$AWS_SECRET_ACCESS_KEY."
        exit 1""")
    (tools / "ptxas").chmod(0o755)
    teams = Teams(site, variables=variables)
    if "files" not in teams.bob.tenon.json("runners")["runners"][0]["isolation"]:
        pytest.skip("this kernel has no Landlock")
    teams.bob.python.submit("run", site.scale(2, X.size), inputs(X)).result()
    [own] = data.glob(f"groups/*/blobs/{digest_of(X)}")
    (tools / "own").write_text(str(own))
    model = site.folder / "negate.rly"
    model.write_text("def @main(%x: Tensor[(4), float32]) { negative(%x) }")
    said = teams.bob.tenon.call("compile", model, "--target=cuda").stderr
    assert re.findall(r"^ +(read .*|wrote .*|secret=.*)", said, re.M) == [
        "read its own",
        "secret=.",
    ]


def without_landlock(*command):
    """A command that runs this one as a kernel would that has no Landlock."""
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    create_ruleset, no_such_call, allow = 444, 0x5_0000 | 38, 0x7FFF_0000
    program = [
        (load, 0, 0, 0),
        (jump_if_equal, 0, 1, create_ruleset),
        (give, 0, 0, no_such_call),
        (give, 0, 0, allow),
    ]
    code = b"".join(struct.pack("HBBI", *step) for step in program)
    script = f"""if True:
        import ctypes, os, struct, sys
        program = ctypes.create_string_buffer({code!r})
        prctl = ctypes.CDLL(None).prctl
        assert prctl(38, 1, 0, 0, 0) == 0
        assert prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(program)), 0, 0) == 0
        os.execv(sys.argv[1], sys.argv[1:])"""
    return [sys.executable, "-c", script, *command]


def test_without_landlock_a_daemon_serves_several_groups_only_if_told_to(site):
    tokens = Tokens(site)
    ada, rack = tokens.secret("ada", "client"), tokens.create("rack", "runner")
    # A heartbeat brings the refusal. On a busy host, so short a lease may cost a job attempts.
    hasty = ["--lease=1s", "--max-attempts=100"]
    server = site.server("--tokens", tokens.path, *hasty, wrapper=without_landlock())
    runner = site.runner(server.address, "--token-file", rack, wrapper=without_landlock())
    job = site.connect(server.address, token=ada).submit("run", site.scale(), inputs())
    assert result_of(job) == [2, 4, 6, 8]

    tokens.create("bob", "client")
    assert runner.process.wait(60) == 3
    assert "without Landlock" in runner.log.read_text()
    with pytest.raises(tenon.FarmError, match="without Landlock"):
        site.connect(server.address, token=ada).compile(site.scale())
    site.runner(server.address, "--token-file", rack, "--no-isolation", wrapper=without_landlock())
    server.restart()
    with pytest.raises(RuntimeError, match="without Landlock"):
        server.await_line(GREETING)
    site.server("--tokens", tokens.path, "--no-isolation", wrapper=without_landlock())
