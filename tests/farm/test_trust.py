"""Tokens and TLS. runner/runner_test.cc tests what a job's code can reach."""

import os
import re
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

import tenon
from tenon._api import v1
from tests.farm.site import FOREVER, call, inputs, open_channel, result_of
from tests.farm.tokens import Tokens
from tests.support.farm import Client, client_variables

METHODS = [
    f"{service}.{method}"
    for file in (Path(__file__).parents[2] / "proto").rglob("*.proto")
    for service, body in re.findall(r"^service (\w+) {(.*?)^}", file.read_text(), re.M | re.S)
    for method in re.findall(r"rpc (\w+)\(", body)
]
ROLES = {
    "Jobs": {"client", "admin"},
    "Sessions": {"client", "admin"},
    "Blobs": {"client", "admin", "runner"},
    "Runners": {"runner"},
}
REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


@pytest.fixture
def tokens(site):
    return Tokens(site)


def make_certificate(folder, name):
    """The recipe of docs/farm.md."""
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    request = "req -x509 -newkey rsa:3072 -nodes -days 825 -subj /CN=tenon -addext"
    command = [Path(sys.executable).with_name("openssl"), *request.split()]
    command += ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def code_of(channel, method, token):
    """The status of a call with an empty request."""
    stub = channel.stream_stream(f"/tenon.v1.{method.replace('.', '/')}")
    try:
        list(stub(iter([b""]), metadata=token and [("authorization", f"Bearer {token}")]))
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


def test_every_method_wants_a_live_token_of_its_role(site, tokens):
    secrets = {role: tokens.secret(role, role) for role in ("client", "admin", "runner")}
    revoked = [tokens.secret(f"former-{role}", role) for role in secrets]
    server = site.server("--tokens", tokens.path)
    site.connect(server.address, token=revoked[0])
    for role in secrets:
        tokens.revoke(f"former-{role}")
    stored_digest = tokens.path.read_text().split()[-1]

    assert {method.split(".")[0] for method in METHODS} == set(ROLES)
    with open_channel(server.address) as channel:
        for method in METHODS:
            for token in (None, "wrong", stored_digest, *revoked):
                assert code_of(channel, method, token) == grpc.StatusCode.UNAUTHENTICATED, method
            for role, token in secrets.items():
                code = code_of(channel, method, token)
                if role in ROLES[method.split(".")[0]]:
                    assert code not in REFUSALS, method
                else:
                    assert code == grpc.StatusCode.PERMISSION_DENIED, method


def test_a_farm_with_tokens_and_tls(site, tokens):
    certificate, key = make_certificate(site.folder, "server")
    ada, rack = tokens.create("ada", "client"), tokens.create("rack", "runner")
    server = site.server("--tokens", tokens.path, "--tls-cert", certificate, "--tls-key", key)
    site.runner(server.address, "--token-file", rack, "--tls-ca", certificate)

    client = site.connect(server.address, token=ada.read_text().strip(), tls_ca=certificate)
    assert result_of(client.submit("run", site.scale(), inputs())) == [2, 4, 6, 8]
    [job] = server.tenon.json("jobs", "--token-file", ada, "--tls-ca", certificate)["jobs"]
    assert job["submitter"] == "ada"
    settings = {"TENON_TOKEN": ada.read_text(), "TENON_TLS_CA": str(certificate)}
    assert Client(site.program, server.tenon.variables | settings).json("runners")["runners"]
    # Those settings are not for a private farm.
    private = client_variables(TENON_HOME=str(site.folder / "home"), **settings)
    Client(site.program, private).json("run", site.scale(), "--input", site.save(inputs()))

    stranger, _ = make_certificate(site.folder, "stranger")
    for flags, cause in [
        (["--tls-ca", certificate], "needs a token"),
        (["--tls-ca", certificate, "--token-file", rack], '"rack" is for a runner'),
        (["--token-file", ada], "--tls-ca"),
        (["--token-file", ada, "--tls-ca", stranger], "cannot reach"),
    ]:
        result = server.tenon.call("runners", *flags)
        assert (result.returncode, cause in result.stderr) == (3, True), result.stderr


def test_revoking_a_token_ends_its_open_streams(site, tokens):
    ada = tokens.secret("ada", "client")
    server = site.server("--tokens", tokens.path)
    runner = site.runner(server.address, "--token-file", tokens.create("rack", "runner"))
    job = site.connect(server.address, token=ada).submit("run", site.scale(), inputs(n=FOREVER))
    with open_channel(server.address) as channel:
        events = call(channel, "Jobs.Watch", v1.WatchRequest(job=job.id), ada)
        next(event for event in events if event.assigned)
        tokens.revoke("ada")
        tokens.revoke("rack")
        assert runner.process.wait(60) == 3
        assert "revoked" in runner.log.read_text()
        with pytest.raises(grpc.RpcError, match="revoked"):
            list(events)
    with pytest.raises(tenon.FarmError, match="revoked"):
        job.result()


def test_the_file_keeps_no_secret(tokens):
    secret = tokens.secret("ada", "client")
    assert secret not in tokens.path.read_text()
    assert tokens.path.stat().st_mode & 0o077 == 0
    listed = tokens.tenon.json("token", "list", "--tokens", tokens.path)
    assert listed == {"tokens": [{"name": "ada", "role": "client", "group": "ada"}]}
    for arguments, cause in [
        ("create ada --role client", "already"),
        ("create bob --role owner", "client, runner or admin"),
        ("create bob --role client --group größe", "group is up to 256"),
        ("revoke bob", 'no token "bob"'),
    ]:
        result = tokens.tenon.call("token", *arguments.split(), "--tokens", tokens.path)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_a_server_that_loses_its_tokens_admits_nobody(site, tokens):
    ada = tokens.create("ada", "client")
    server = site.server("--tokens", tokens.path)
    tokens.path.unlink()
    assert "cannot read its tokens" in server.tenon.call("runners", "--token-file", ada).stderr


def test_a_token_is_revoked_through_a_link_or_not_at_all(site, tokens):
    ada, bob = tokens.create("ada", "client"), tokens.create("bob", "client")
    server = site.server("--tokens", tokens.path)
    link = site.folder / "link"
    link.symlink_to("tokens")
    tokens.tenon.json("token", "revoke", "ada", "--tokens", link)
    assert link.is_symlink()
    assert "revoked" in server.tenon.call("runners", "--token-file", ada).stderr

    os.link(tokens.path, site.folder / "hard")
    result = tokens.tenon.call("token", "revoke", "bob", "--tokens", site.folder / "hard")
    assert (result.returncode, "hard links" in result.stderr) == (2, True)
    assert server.tenon.call("runners", "--token-file", bob).returncode == 0


def test_the_recipe_leaves_a_secret_to_its_owner(site):
    recipe = 'umask 022; "$0" token create ada --role client --tokens tokens > ada.token'
    subprocess.run(["sh", "-c", recipe, site.program], cwd=site.folder, check=True)
    assert (site.folder / "ada.token").stat().st_mode & 0o777 == 0o600
