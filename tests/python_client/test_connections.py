"""How the Python client finds, starts and loses a server."""

import gc
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

import tenon
from tenon import te
from tests.support.daemon import free_ports
from tests.support.farm import start_farm

ROOT = Path(__file__).parents[2]


def counting():
    counts = te.compute((3,), lambda i: i + 1, name="counts")
    return tenon.lower(te.create_schedule(counts.op), [counts])


def is_listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, programs, tmp_path):
    for name in ("TENON_SERVER", "TENON_TOKEN", "TENON_TLS_CA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TENON_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")


def test_a_private_farm_lasts_as_long_as_its_models():
    client = tenon.connect()
    address, model = client.address, client.compile(counting())
    del client
    gc.collect()
    assert model.run()["counts"].tolist() == [1, 2, 3]
    del model
    gc.collect()
    assert not is_listening(address)


def test_a_closed_client_says_so():
    with tenon.connect() as client:
        model = client.compile(counting())
    assert not is_listening(client.address)
    with pytest.raises(tenon.FarmError, match="closed"):
        model.run()


def test_the_farm_command_ends_with_its_input(programs):
    greeting = subprocess.check_output([programs / "tenon", "farm"], input="", text=True)
    assert greeting.startswith("listening on 127.0.0.1:")
    assert not is_listening(greeting.split()[-1])


def test_no_command_and_no_server(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(tenon.FarmError, match="no `tenon` on PATH"):
        tenon.connect()
    with pytest.raises(tenon.InputError, match="HOST:PORT"):
        tenon.connect("localhost")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TENON_SERVER", f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(tenon.FarmError, match="cannot reach"):
            tenon.connect()


def test_a_client_outlasts_a_restart_of_its_server(programs, tmp_path):
    [port] = free_ports(1)
    with start_farm(programs, tmp_path, address=f"127.0.0.1:{port}") as first:
        client = tenon.connect(first.address)
        model = client.compile(counting())
    with client, ThreadPoolExecutor() as pool:
        outputs = pool.submit(model.run)
        with start_farm(programs, tmp_path, address=first.address):
            assert outputs.result()["counts"].tolist() == [1, 2, 3]


def test_a_call_that_a_live_server_keeps_refusing_is_given_up(monkeypatch):
    monkeypatch.setattr("tenon._connection._PATIENCE_SECONDS", 0.3)
    tries = []

    def refuse(_, context):
        tries.append(None)
        code = grpc.StatusCode.UNAVAILABLE if len(tries) < 50 else grpc.StatusCode.INTERNAL
        context.abort(code, "the bucket is down")

    services = {
        "tenon.v1.Jobs": {"ListRunners": grpc.unary_unary_rpc_method_handler(lambda *_: b"")},
        "tenon.v1.Blobs": {"FindMissing": grpc.unary_unary_rpc_method_handler(refuse)},
    }
    handlers = [grpc.method_handlers_generic_handler(*each) for each in services.items()]
    server = grpc.server(ThreadPoolExecutor(1), handlers)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        with tenon.connect(address) as client, pytest.raises(tenon.FarmError, match="bucket"):
            client.compile(ROOT / "examples/tiny_resnet.onnx")
    finally:
        server.stop(None)
    assert 0 < len(tries) < 50


def test_a_token_travels_over_tls(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = Path(sys.executable).with_name("openssl")
    subprocess.run(
        [openssl, *request.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    seen = []

    def list_runners(_, context):
        seen.append(dict(context.invocation_metadata())["authorization"])
        return b""

    methods = {"ListRunners": grpc.unary_unary_rpc_method_handler(list_runners)}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("tenon.v1.Jobs", methods)]
    )
    credentials = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
    address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
    server.start()
    try:
        tenon.connect(address, token="secret", tls_ca=certificate).close()
    finally:
        server.stop(None)
    assert seen == ["Bearer secret"]
