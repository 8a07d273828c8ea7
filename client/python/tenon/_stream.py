"""The gRPC stream of one session."""

import queue
import threading
import weakref
from contextlib import suppress

import grpc

from tenon._api import Message, v1
from tenon._connection import Connection
from tenon._errors import Error, FarmError, error_of


class Stream:
    """Thread-safe: requests take turns. It ends with `close`, or when it is dropped."""

    def __init__(self, connection: Connection, spec: Message) -> None:
        self._connection = connection
        self._requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._replies = connection.open_session(iter(self._requests.get, None))
        self._end_requests = weakref.finalize(self, self._requests.put, None)
        self._lock = threading.Lock()
        self._end: Error | None = None
        self.opened = self.ask(v1.SessionRequest(open=spec))

    def check_open(self) -> None:
        if self._end is not None:
            raise type(self._end)(str(self._end))
        self._connection.check_open()

    def ask(self, request: Message) -> Message:
        """Returns the reply, or raises its error."""
        with self._lock:
            self.check_open()
            try:
                self._requests.put(request)
                reply = next(self._replies)
            except grpc.RpcError as error:
                raise self._fail(self._connection.explain(error)) from None
            except StopIteration:
                raise self._fail(FarmError("the server has ended the session")) from None
            except BaseException:
                # Its reply would be taken for that of the next request.
                self._replies.cancel()
                self._fail(FarmError("the session has ended, since a call was interrupted"))
                raise
        if reply.HasField("error"):
            raise error_of(reply.error.code, reply.error.message)
        return reply

    def close(self) -> None:
        """Returns once the server has ended the session."""
        with self._lock:
            if self._end is not None:
                return
            self._fail(FarmError("the session is closed"))
            with suppress(grpc.RpcError):
                next(self._replies, None)

    def _fail(self, error: Error) -> Error:
        self._end = error
        self._end_requests()
        return error
