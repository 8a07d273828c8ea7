"""A little of S3, in memory and on loopback, that fails as a test tells it to."""

import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.farm.services import ObjectStore


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def key_id(self):
        return self._scope[0]

    @property
    def region(self):
        return self._scope[2]

    @property
    def completes_upload(self):
        return self.method == "POST" and "uploadId" in self.query

    @property
    def _scope(self):
        return re.search("Credential=([^,]*)", self.headers["Authorization"])[1].split("/")


@dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict | None = None
    cut_after: int | None = None  # The connection breaks after this many bytes of the body.


def error(status, code):
    return Response(status, f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode())


class FaultyBucket(ThreadingHTTPServer):
    """`fault` answers each request, and may call `serve` for the right answer.

    With `tls`, it is also a proxy that answers in the place of whatever host it is asked for.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.variables = ObjectStore(self.server_port).variables()
        self.fault = self.serve
        self.tls = None
        self.requests = []
        self.objects = {}
        self._uploads = {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)

    def serve(self, request):
        if "uploads" in request.query or "uploadId" in request.query:
            return self._serve_upload(request)
        if request.method == "PUT":
            self.objects[request.path] = request.body
        elif request.method == "DELETE":
            self.objects.pop(request.path, None)
        elif re.search("/[0-9a-f]{64}$", request.path):
            return self._serve_object(request)
        return Response()

    def _serve_object(self, request):
        if (whole := self.objects.get(request.path)) is None:
            return error(404, "NoSuchKey")
        if "Range" not in request.headers:
            return Response(body=whole)
        first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        if not (part := whole[first : last + 1]):
            return error(416, "InvalidRange")
        extent = f"bytes {first}-{first + len(part) - 1}/{len(whole)}"
        return Response(206, part, {"Content-Range": extent})

    def _serve_upload(self, request):
        if "uploads" in request.query:
            self._uploads[request.path] = []
            result = "InitiateMultipartUploadResult"
            return Response(body=f"<{result}><UploadId>1</UploadId></{result}>".encode())
        if request.path not in self._uploads:
            return error(404, "NoSuchUpload")
        if request.method == "PUT":
            self._uploads[request.path].append(request.body)
            return Response(headers={"ETag": '"part"'})
        parts = self._uploads.pop(request.path)
        if request.method == "POST":
            self.objects[request.path] = b"".join(parts)
        return Response(body=b"<CompleteMultipartUploadResult></CompleteMultipartUploadResult>")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection.dup(), server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = parse_qs(url.query, keep_blank_values=True)
        request = Request(self.command, unquote(url.path), query, self.headers, body)
        self.server.requests.append(request)
        response = self.server.fault(request)
        self.send_response(response.status)
        for name, value in {
            "Content-Length": len(response.body),
            **(response.headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body[: response.cut_after])
        if response.cut_after is not None:
            self.connection.shutdown(socket.SHUT_RDWR)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET  # noqa: N815
