"""Calls to a server, each of which outlasts a dropped connection."""

import hashlib
import ipaddress
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import grpc

from tenon._api import Message, pool, v1
from tenon._blobs import Blobs, Bytes
from tenon._errors import FarmError, InputError, error_of

_T = TypeVar("_T")

_FIRST_ANSWER_SECONDS = 5
_ANSWER_SECONDS = 60
_PATIENCE_SECONDS = 30
_RETRY_SECONDS = 0.1
_CHUNK_BYTES = 1 << 20

# A server that shuts down cancels its calls.
_DROPPED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_REFUSED = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)

_CHANNEL_OPTIONS = [
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2_000),
    ("grpc.max_receive_message_length", 16 << 20),
    # Otherwise every event of a job is handed from one thread to another.
    ("SingleThreadedUnaryStream", 1),
]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class Connection:
    """Thread-safe. `owner` is kept for as long as this is."""

    def __init__(
        self, address: str, token: str | None, tls_ca: bytes | None, owner: object
    ) -> None:
        host, _, port = address.rpartition(":")
        if not host or "/" in address or not port.isdecimal() or not 0 < int(port) < 1 << 16:
            raise InputError(f'the server\'s address "{address}" is not of the form HOST:PORT')
        if token and tls_ca is None and not _is_loopback(host):
            raise InputError("a token would cross the network unencrypted; give tls_ca too")
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("a token must be printable ASCII")
        # A proxy from the environment would reach its own loopback, not ours.
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not _is_loopback(host)))]
        self._channel = (
            grpc.insecure_channel(address, options)
            if tls_ca is None
            else grpc.secure_channel(address, grpc.ssl_channel_credentials(tls_ca), options)
        )
        self._metadata = [("authorization", f"Bearer {token}")] if token else None
        self._methods = self._stubs("Jobs") | self._stubs("Blobs")
        self._owner = owner
        self._is_closed = False
        self.address = address
        try:
            self._call("ListRunners", v1.ListRunnersRequest(), _FIRST_ANSWER_SECONDS)
        except grpc.RpcError as error:
            self.close()
            if error.code() in _REFUSED:
                raise FarmError(f"{address}: {error.details()}") from None
            raise FarmError(
                f"cannot reach a Tenon server at {address}: {error.details()}"
            ) from None

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()

    def submit(self, spec: Message) -> str:
        """Returns the new job's id."""
        request = v1.SubmitRequest(spec=spec, idempotency_key=uuid.uuid4().hex)
        return str(self._persist(lambda: self._call("Submit", request)).id)

    def wait(self, job: str) -> Message:
        """Returns the job's last event."""
        return self._follow("Watch", v1.WatchRequest(job=job), cancels=False)

    def submit_and_wait(self, spec: Message) -> Message:
        """Both at once. An interrupt cancels the job."""
        request = v1.SubmitRequest(spec=spec, idempotency_key=uuid.uuid4().hex)
        return self._follow("SubmitAndWatch", request, cancels=True)

    def get(self, job: str) -> Message:
        return self._persist(lambda: self._call("Get", v1.GetRequest(job=job)))

    def runners(self) -> list[Message]:
        return list(
            self._persist(lambda: self._call("ListRunners", v1.ListRunnersRequest())).runners
        )

    def cancel(self, job: str) -> None:
        self._persist(lambda: self._call("Cancel", v1.CancelRequest(job=job)))

    def upload(self, blobs: Blobs) -> None:
        """Sends those that the server lacks."""
        if not blobs:
            return
        request = v1.FindMissingRequest(
            blobs=[{"digest": digest, "size": len(data)} for digest, data in blobs.items()]
        )
        for blob in self._persist(lambda: self._call("FindMissing", request)).missing:
            self._upload(blob, blobs[blob.digest])

    def chunks(self, blob: Message) -> Iterator[bytes]:
        """Gives a blob's bytes as they arrive, and then checks them."""
        digest = hashlib.sha256()
        received = 0
        deadline = None
        while received < blob.size:
            try:
                position = 0
                for chunk in self._call("Download", v1.DownloadRequest(blob=blob), None):
                    fresh = chunk.data[max(received - position, 0) :]
                    position += len(chunk.data)
                    received += len(fresh)
                    digest.update(fresh)
                    deadline = None if fresh else deadline
                    yield fresh
                break
            except grpc.RpcError as error:
                deadline = self._recover(error, deadline)
        if digest.hexdigest() != blob.digest:
            raise FarmError(f"the server sent other bytes than those of the blob {blob.digest}")

    def download(self, blob: Message) -> bytearray:
        data = bytearray()
        for chunk in self.chunks(blob):
            data += chunk
        return data

    def _stubs(self, service: str) -> dict[str, Any]:
        stubs = {}
        for method in pool.FindServiceByName(f"tenon.v1.{service}").methods:
            sides = (
                "stream" if s else "unary"
                for s in (method.client_streaming, method.server_streaming)
            )
            stubs[method.name] = getattr(self._channel, "_".join(sides))(
                f"/tenon.v1.{service}/{method.name}",
                request_serializer=getattr(v1, method.input_type.name).SerializeToString,
                response_deserializer=getattr(v1, method.output_type.name).FromString,
            )
        return stubs

    def _call(self, method: str, request: object, seconds: float | None = _ANSWER_SECONDS) -> Any:
        if self._is_closed:
            raise FarmError("the client is closed")
        return self._methods[method](request, timeout=seconds, metadata=self._metadata)

    def _upload(self, blob: Message, data: Bytes) -> None:
        def requests() -> Iterator[Message]:
            for start in range(0, max(len(data), 1), _CHUNK_BYTES):
                yield v1.UploadRequest(blob=blob, data=bytes(data[start : start + _CHUNK_BYTES]))

        self._persist(lambda: self._call("Upload", requests(), None))

    def _follow(self, method: str, request: Message, *, cancels: bool) -> Message:
        event = None
        while True:
            try:
                for event in self._call(method, request, None):
                    if event.WhichOneof("detail") in ("result", "error"):
                        return event
                raise FarmError("the server ended a job's events before its result")
            except grpc.RpcError as error:
                self._recover(error)
            except KeyboardInterrupt:
                if cancels and event is not None:
                    self.cancel(event.job)
                raise
            if event is not None:
                method, request = "Watch", v1.WatchRequest(job=event.job, after=event.number)

    def _persist(self, call: Callable[[], _T]) -> _T:
        """Makes a call that is safe to repeat, until the server answers it."""
        deadline = None
        while True:
            try:
                return call()
            except grpc.RpcError as error:
                deadline = self._recover(error, deadline)

    def _recover(self, error: grpc.RpcError, deadline: float | None = None) -> float:
        """Returns once the server answers again, if a dropped connection was all that was wrong.

        Gives the deadline to pass on the next failure, unless there is progress first: a server
        that answers may still refuse one call for ever, as when its store of blobs is down.
        """
        if deadline is None:
            deadline = time.monotonic() + _PATIENCE_SECONDS
        while error.code() in _DROPPED and time.monotonic() < deadline:
            time.sleep(_RETRY_SECONDS)
            try:
                self._call("ListRunners", v1.ListRunnersRequest())
                return deadline
            except grpc.RpcError as again:
                error = again
        if error.code() in _DROPPED:
            raise FarmError(f"lost the server at {self.address}: {error.details()}") from None
        raise error_of(error.code().value[0], error.details()) from None
