"""A server whose object store throttles, stalls, breaks off and changes its keys.

TENON_SLOW_TESTS=1 makes the delays as long as real ones.
"""

import hashlib
import json
import os
import ssl
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import grpc
import numpy as np
import pytest

from tenon._api import v1
from tenon._blobs import Blobs
from tests.farm.faulty_bucket import FaultyBucket, error
from tests.farm.site import call, inputs, open_channel, result_of
from tests.support.daemon import status_bytes

IS_SLOW = bool(os.environ.get("TENON_SLOW_TESTS"))
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
THREE_PARTS = 35_000_000


@pytest.fixture
def bucket():
    with FaultyBucket() as started:
        yield started


@pytest.fixture
def start_server(site, bucket):
    def start(url="s3://farm/blobs", **variables):
        return site.server("--blobs", url, variables=bucket.variables | variables)

    return start


def upload(server, data):
    """In one try, so that no client's patience hides a failure."""
    blob = Blobs().add(data)
    chunks = (
        v1.UploadRequest(blob=blob, data=data[start : start + (1 << 20)]).SerializeToString()
        for start in range(0, max(len(data), 1), 1 << 20)
    )
    with open_channel(server.address) as channel:
        channel.stream_unary("/tenon.v1.Blobs/Upload")(chunks, timeout=300)
    return blob


def download_from_bucket(server, blob):
    [cached] = server.data.rglob(f"blobs/**/{blob.digest}")
    cached.unlink()
    with open_channel(server.address) as channel:
        chunks = call(channel, "Blobs.Download", v1.DownloadRequest(blob=blob))
        return b"".join(chunk.data for chunk in chunks)


def stored(bucket):
    return [hashlib.sha256(each).hexdigest() for each in bucket.objects.values()]


def test_a_job_outlasts_throttling(site, bucket, start_server):
    server = start_server()
    site.runner(server.address)
    throttled = []

    def throttle(request):
        # From the first thing that the compile makes: the model is what comes before.
        if request.method == "PUT" and bucket.objects:
            throttled.append(time.monotonic())
            if throttled[-1] - throttled[0] < (40 if IS_SLOW else 2.5):
                return error(503, "SlowDown")
        return bucket.serve(request)

    bucket.fault = throttle
    assert result_of(site.connect(server.address).submit("run", site.scale(), inputs())) == [
        2,
        4,
        6,
        8,
    ]
    assert 2 < len(throttled) < 50
    assert "trying again" not in server.log.read_text()


def test_a_slow_completion_is_waited_for(site, bucket, start_server):
    def stall(request):
        time.sleep((50 if IS_SLOW else 0.2) * request.completes_upload)
        return bucket.serve(request)

    bucket.fault = stall
    blobs = Blobs()
    blob = blobs.add(np.random.default_rng(0).bytes(THREE_PARTS))
    site.connect(start_server().address)._connection.upload(blobs)
    assert stored(bucket) == [blob.digest]
    assert sum(request.completes_upload for request in bucket.requests) == 1


@pytest.mark.parametrize("fault", ["an error after 200", "a lost answer"])
def test_a_completion_is_tried_again(bucket, start_server, fault):
    def fail_once(request):
        if not request.completes_upload:
            return bucket.serve(request)
        bucket.fault = bucket.serve
        if fault == "a lost answer":
            return replace(bucket.serve(request), cut_after=0)
        return error(200, "InternalError")

    bucket.fault = fail_once
    blob = upload(start_server(), np.random.default_rng(0).bytes(THREE_PARTS))
    assert stored(bucket) == [blob.digest]
    assert sum("partNumber" in request.query for request in bucket.requests) == 3


def test_an_upload_that_is_refused_leaves_no_parts(bucket, start_server):
    bucket.fault = lambda request: (
        error(403, "AccessDenied")
        if request.query.get("partNumber") == ["2"]
        else bucket.serve(request)
    )
    with pytest.raises(grpc.RpcError, match="403 AccessDenied"):
        upload(start_server(), bytes(THREE_PARTS))
    assert bucket.requests[-1].method == "DELETE"


@pytest.mark.parametrize("size", [0, 1000, 8 << 20, 20_000_000])
def test_a_download_that_breaks_off_gives_each_byte_once(bucket, start_server, size):
    server = start_server()
    data = np.random.default_rng(0).bytes(size)
    blob = upload(server, data)
    tries = []

    def break_twice_in_three(request):
        response = bucket.serve(request)
        if request.method == "GET":
            tries.append(request)
            cut = replace(response, cut_after=len(response.body) // 2)
            return [response, cut, error(503, "SlowDown")][len(tries) % 3]
        return response

    bucket.fault = break_twice_in_three
    assert download_from_bucket(server, blob) == data
    assert len(tries) >= 3


def test_a_large_object_takes_little_memory(start_server):
    server = start_server()
    before = status_bytes(server.process.pid, "VmHWM")
    data = bytes(range(256)) * 750_000
    assert download_from_bucket(server, upload(server, data)) == data
    if "ASAN_OPTIONS" not in os.environ:  # A sanitizer holds on to what is freed.
        assert status_bytes(server.process.pid, "VmHWM") - before < len(data) / 2


def admit_only(bucket, key_id):
    bucket.fault = lambda request: (
        bucket.serve(request) if request.key_id == key_id else error(400, "ExpiredToken")
    )


def test_a_profile_is_read_again_when_its_keys_expire(tmp_path, bucket, start_server):
    def rotate(key_id):
        keys = f"aws_access_key_id = {key_id}\naws_secret_access_key = secret"
        (tmp_path / "credentials").write_text(f"[farm]\n{keys}\naws_session_token = of {key_id}\n")
        admit_only(bucket, key_id)

    rotate("first")
    profile = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"), "AWS_PROFILE": "farm"}
    server = start_server(**NO_KEYS, **profile)
    rotate("second")
    assert [upload(server, b"bytes").digest] == stored(bucket)
    assert bucket.requests[-1].headers["X-Amz-Security-Token"] == "of second"


def keys_for(key_id, lifetime):
    end = (datetime.now(UTC) + lifetime).strftime("%Y-%m-%dT%H:%M:%SZ")
    keys = {"Version": 1, "AccessKeyId": key_id, "SecretAccessKey": "secret", "Expiration": end}
    return json.dumps(keys | {"SessionToken": "token", "Token": "token"})


def test_a_credential_process_is_run_again_before_its_keys_expire(tmp_path, bucket, start_server):
    keys, config = tmp_path / "keys.json", tmp_path / "config"
    config.write_text(f"[default]\ncredential_process = cat {keys}\n")
    keys.write_text(keys_for("first", timedelta(seconds=2)))
    server = start_server(**NO_KEYS, AWS_CONFIG_FILE=str(config))
    keys.write_text(keys_for("second", timedelta(hours=1)))
    time.sleep(2)
    bucket.requests.clear()
    upload(server, b"bytes")
    assert {request.key_id for request in bucket.requests} == {"second"}


def test_a_container_gives_new_keys(bucket, start_server):
    key_ids = ["first"]

    class Agent(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(keys_for(key_ids[-1], timedelta(hours=1)).encode())

    with HTTPServer(("127.0.0.1", 0), Agent) as agent:
        Thread(target=agent.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{agent.server_port}/"
        server = start_server(**NO_KEYS, AWS_CONTAINER_CREDENTIALS_FULL_URI=url)
        key_ids.append("second")
        admit_only(bucket, "second")
        assert [upload(server, b"bytes").digest] == stored(bucket)
        agent.shutdown()


@pytest.mark.parametrize(
    ("variables", "region"),
    [
        ({}, "us-east-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-1"}, "eu-west-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-1", "AWS_REGION": "ap-south-1"}, "ap-south-1"),
    ],
)
def test_the_region_and_the_endpoint_for_s3_alone(bucket, start_server, variables, region):
    endpoints = {"AWS_ENDPOINT_URL": f"{bucket.url}/wrong", "AWS_ENDPOINT_URL_S3": bucket.url}
    server = start_server("s3://my.farm/a b", AWS_SESSION_TOKEN="token", **endpoints, **variables)
    blob = upload(server, b"bytes")
    assert list(bucket.objects) == [f"/my.farm/a b/{blob.digest}"]
    assert {(each.region, each.headers["X-Amz-Security-Token"]) for each in bucket.requests} == {
        (region, "token")
    }
    server.stop()
    assert server.process.returncode == 0


@pytest.mark.parametrize(("name", "prefix"), [("farm", "farm.{}/"), ("my.farm", "{}/my.farm/")])
def test_a_bucket_is_named_as_amazons_certificate_allows(
    tmp_path, bucket, start_server, name, prefix
):
    host = "s3.eu-west-1.amazonaws.com"
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = (
        f"req -x509 -newkey rsa -nodes -subj /CN=s3 -addext subjectAltName=DNS:{host},DNS:*.{host}"
    )
    openssl = [Path(sys.executable).with_name("openssl"), *request.split()]
    subprocess.run([*openssl, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    bucket.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    bucket.tls.load_cert_chain(certificate, key)
    # The proxy answers for that host, so nothing leaves this machine.
    proxy = {"https_proxy": bucket.url, "no_proxy": "127.0.0.1", "AWS_ENDPOINT_URL": ""}
    server = start_server(
        f"s3://{name}", AWS_REGION="eu-west-1", AWS_CA_BUNDLE=str(certificate), **proxy
    )
    blob = upload(server, b"bytes")
    last = bucket.requests[-1]
    assert last.headers["Host"] + last.path == prefix.format(host) + blob.digest
