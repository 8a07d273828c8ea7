"""Jobs that run while the program goes on."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Generic, TypeVar

from tenon._api import Message
from tenon._connection import Connection
from tenon._errors import Error, NoAnswerError
from tenon._options import timeout_of
from tenon._request import Request

_T = TypeVar("_T")

# A server starts the oldest jobs first, so watching this many of those misses little.
_WATCHERS = 64


class Job(Generic[_T]):
    """A job that the server has accepted."""

    def __init__(self, request: Request, outcome: Callable[[Message, Connection], _T]) -> None:
        self.id = request.submit()
        self.tags: Mapping[str, str] = dict(request.options.get("tags") or {})
        self._connection = request.connection
        self._timeout = timeout_of(request.kind, request.options)
        self._outcome = outcome
        self._last_event: Message = None

    def __repr__(self) -> str:
        return f"<tenon.Job {self.id}>"

    def done(self) -> bool:
        """Whether it has ended, in any way."""
        return self._last_event is not None or self._bounded().get(self.id).HasField("outcome")

    def cancel(self) -> None:
        """Stops it, unless it has ended. `result` then raises FarmError."""
        self._bounded().cancel(self.id)

    def wait(self) -> None:
        """Returns once it has ended, in any way."""
        if self._last_event is None:
            self._last_event = self._bounded().wait(self.id)

    def result(self) -> _T:
        """Waits for it, and returns what it gave or raises its error."""
        connection = self._bounded()
        self.wait()
        return self._outcome(self._last_event, connection)

    def _bounded(self) -> Connection:
        return self._connection.within(self._timeout)


def as_completed(jobs: Iterable[Job[_T]]) -> Iterator[Job[_T]]:
    """Gives each job as it ends, failed ones too; and all the rest, once a server is given up."""
    waiting = list(jobs)[::-1]
    count = len(waiting)
    ended: queue.SimpleQueue[Job[_T]] = queue.SimpleQueue()
    lost: set[Connection] = set()

    def watch() -> None:
        with suppress(IndexError):
            while job := waiting.pop():
                try:
                    if job._connection not in lost:
                        job.wait()
                except NoAnswerError:
                    lost.add(job._connection)
                except Error:
                    pass  # Its result raises that again.
                finally:
                    ended.put(job)

    for _ in range(min(count, _WATCHERS)):
        threading.Thread(target=watch, daemon=True).start()
    try:
        for _ in range(count):
            yield ended.get()
    finally:
        waiting.clear()
