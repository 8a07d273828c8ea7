"""Calls to a server. Each outlasts a dropped connection, and each ends."""

import copy
import hashlib
import ipaddress
import itertools
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self, TypeVar

import grpc

from tenon._api import Message, pool, v1
from tenon._blobs import Blobs, Bytes, is_cut_short
from tenon._errors import Error, FarmError, InputError, MissingBlobError, NoAnswerError, error_of

_T = TypeVar("_T")

_FIRST_ANSWER_SECONDS = 5
_ANSWER_SECONDS = 60
# A blob's transfer has as long as it would take at this speed, besides the time for an answer.
_SLOWEST_BYTES_PER_SECOND = 32 << 10
# A job may be silent for hours, and so may a server that hangs. After this long, we ask which.
_WATCH_SECONDS = 45
# The server enforces a job's timeout, and its error says more than ours. This lets that arrive.
_GRACE_SECONDS = 4
_CANCEL_SECONDS = 1
_PATIENCE_SECONDS = 30
_RETRY_SECONDS = 0.1
_CHUNK_BYTES = 1 << 20

# A server that shuts down cancels its calls.
_DROPPED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_UNANSWERED = (*_DROPPED, grpc.StatusCode.DEADLINE_EXCEEDED)
_REFUSED = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)

_CHANGED = "a model's file or an array has changed since it was read, and the server needs it"

_CHANNEL_OPTIONS = [
    # These notice within 30 s that a server has stopped.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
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


def _seconds_to_move(size: int) -> float:
    return _ANSWER_SECONDS + size / _SLOWEST_BYTES_PER_SECOND


def _refusal(error: grpc.RpcError) -> Error:
    if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
        return MissingBlobError(error.details())
    return error_of(error.code().value[0], error.details())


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
        self._methods = self._stubs("Jobs") | self._stubs("Blobs") | self._stubs("Sessions")
        self._owner = owner
        self._closed = threading.Event()
        self._deadline = math.inf
        self._timeout = math.inf  # That the deadline came from.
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
        self._closed.set()
        self._channel.close()

    def within(self, timeout: float | None) -> Self:
        """The same connection, all of whose calls end soon after `timeout` from now."""
        if timeout is None:
            return self
        bounded = copy.copy(self)
        bounded._deadline, bounded._timeout = min(
            (time.monotonic() + timeout + _GRACE_SECONDS, timeout), (self._deadline, self._timeout)
        )
        return bounded

    def submit(self, spec: Message) -> str:
        """Returns the new job's id."""
        request = v1.SubmitRequest(spec=spec, idempotency_key=uuid.uuid4().hex)
        return str(self._ask("Submit", request).id)

    def wait(self, job: str) -> Message:
        """Returns the job's last event."""
        return self._follow(job, self._watch(job, after=0))

    def submit_and_wait(self, spec: Message) -> Message:
        """Both at once. An interrupt cancels the job."""
        request = v1.SubmitRequest(spec=spec, idempotency_key=uuid.uuid4().hex)

        def start() -> tuple[Message, Iterator[Message]]:
            events = self._call("SubmitAndWatch", request, _ANSWER_SECONDS)
            return next(events, None), events

        first, rest = self._persist(start)
        if first is None:
            raise FarmError("the server accepted a job, and told nothing of it")
        try:
            return self._follow(first.job, itertools.chain([first], rest))
        except KeyboardInterrupt:
            with suppress(Error):
                self.within(_CANCEL_SECONDS).cancel(first.job)
            raise

    def get(self, job: str) -> Message:
        return self._ask("Get", v1.GetRequest(job=job))

    def jobs(self, request: Message) -> list[Message]:
        return list(self._ask("List", request).jobs)

    def runners(self) -> list[Message]:
        return list(self._ask("ListRunners", v1.ListRunnersRequest()).runners)

    def cancel(self, job: str) -> None:
        self._ask("Cancel", v1.CancelRequest(job=job))

    def open_session(self, requests: Iterator[Message]) -> Any:
        """Returns the stream of replies. It has no deadline, and is never tried again."""
        self.check_open()
        return self._methods["Open"](requests, metadata=self._metadata)

    def check_open(self) -> None:
        if self._closed.is_set():
            raise FarmError("the client is closed")

    def explain(self, error: grpc.RpcError) -> Error:
        """Why a session's stream has ended."""
        if error.code() not in _DROPPED:
            return _refusal(error)
        return FarmError(
            f"lost the server at {self.address}, and the session with it: {error.details()}"
        )

    def upload(self, blobs: Blobs) -> None:
        """Sends those that the server lacks."""
        if not blobs:
            return
        request = v1.FindMissingRequest(
            blobs=[{"digest": digest, "size": len(data)} for digest, data in blobs.items()]
        )
        # To answer, a server may copy any of them to its bucket.
        seconds = _seconds_to_move(sum(map(len, blobs.values())))
        for blob in self._persist(lambda: self._call("FindMissing", request, seconds)).missing:
            self._upload(blob, blobs[blob.digest])

    def chunks(self, blob: Message) -> Iterator[bytes]:
        """Gives a blob's bytes as they arrive, and then checks them."""
        request = v1.DownloadRequest(blob=blob)
        digest = hashlib.sha256()
        received = 0
        lost_at = None
        while received < blob.size:
            try:
                position = 0
                for chunk in self._call("Download", request, _seconds_to_move(blob.size)):
                    fresh = chunk.data[max(received - position, 0) :]
                    position += len(chunk.data)
                    received += len(fresh)
                    digest.update(fresh)
                    lost_at = None if fresh else lost_at
                    yield fresh
                break
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.NOT_FOUND:
                    raise MissingBlobError(error.details()) from None
                lost_at = lost_at or time.monotonic()
                self._pause_or_raise(error, lost_at)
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

    def _call(self, method: str, request: object, seconds: float) -> Any:
        self.check_open()
        seconds = max(min(seconds, self._deadline - time.monotonic()), 0)
        return self._methods[method](request, timeout=seconds, metadata=self._metadata)

    def _ask(self, method: str, request: Message, lost_at: float | None = None) -> Message:
        return self._persist(lambda: self._call(method, request, _ANSWER_SECONDS), lost_at)

    def _upload(self, blob: Message, data: Bytes) -> None:
        def requests() -> Iterator[Message]:
            for start in range(0, max(len(data), 1), _CHUNK_BYTES):
                yield v1.UploadRequest(blob=blob, data=bytes(data[start : start + _CHUNK_BYTES]))

        def send() -> None:
            if is_cut_short(data):
                raise InputError(_CHANGED)
            try:
                self._call("Upload", requests(), _seconds_to_move(len(data)))
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.DATA_LOSS:
                    raise InputError(_CHANGED) from None
                raise

        self._persist(send)

    def _watch(self, job: str, after: int) -> Iterator[Message]:
        yield from self._call("Watch", v1.WatchRequest(job=job, after=after), _WATCH_SECONDS)

    def _follow(self, job: str, events: Iterator[Message]) -> Message:
        """Returns the last of the job's events, with as many more streams as that takes."""
        number = 0
        interim = None
        while True:
            lost_at = None
            try:
                for event in events:
                    if event.WhichOneof("detail") in ("result", "error"):
                        return event
                    number = event.number
                    interim = event.interim if event.HasField("interim") else interim
            except grpc.RpcError as error:
                if error.code() not in _UNANSWERED:
                    raise _refusal(error) from None
                lost_at = time.monotonic() if error.code() in _DROPPED else None
            # A stream may be silent for long, so it takes a unary call to show that the server is
            # there. That also gives an outcome whose event the stream would never bring, since a
            # database that loses some events in a crash gives their numbers to later ones.
            time.sleep(_RETRY_SECONDS)
            try:
                record = self._ask("Get", v1.GetRequest(job=job), lost_at)
            except NoAnswerError as error:
                if interim is None or interim.execution.HasField("bench"):
                    raise
                interim.no_divergence = str(error)  # The check's comparison stands.
                return v1.JobEvent(job=job, result=interim)
            if outcome := record.WhichOneof("outcome"):
                return v1.JobEvent(job=job, **{outcome: getattr(record, outcome)})
            events = self._watch(job, after=number)

    def _persist(self, call: Callable[[], _T], lost_at: float | None = None) -> _T:
        """Makes a call that is safe to repeat, until the server answers it or patience runs out."""
        while True:
            try:
                return call()
            except grpc.RpcError as error:
                lost_at = lost_at or time.monotonic()
                self._pause_or_raise(error, lost_at)

    def _pause_or_raise(self, error: grpc.RpcError, lost_at: float) -> None:
        """Returns if a call is worth making again, which has been failing since `lost_at`."""
        if error.code() not in _UNANSWERED:
            raise _refusal(error) from None
        is_dropped = error.code() in _DROPPED
        if time.monotonic() + _RETRY_SECONDS >= self._deadline:
            raise NoAnswerError(
                f"the timeout of {self._timeout:g}s passed while waiting for the server at "
                + (f"{self.address}: {error.details()}" if is_dropped else self.address)
            ) from None
        if not is_dropped or time.monotonic() >= lost_at + _PATIENCE_SECONDS:
            cause = error.details() if is_dropped else "it does not answer"
            raise NoAnswerError(f"lost the server at {self.address}: {cause}") from None
        time.sleep(_RETRY_SECONDS)
