"""A program that serves on loopback, for as long as a test or a benchmark needs it."""

import itertools
import os
import random
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

_T = TypeVar("_T")

_PATIENCE_SECONDS = 120

# Below Linux's ephemeral ports. The order keeps two runs on one machine apart.
_PORTS = itertools.cycle(random.sample(range(20_000, 32_768), 12_768))


def eventually(probe: Callable[[], _T | None]) -> _T:
    """Returns the first true value that `probe` gives."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {_PATIENCE_SECONDS} s in vain")
        time.sleep(0.02)
    return value


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def free_ports(count: int) -> list[int]:
    """Ports that nothing listens on, and that the kernel gives to no one who asks for any port."""
    return list(itertools.islice(filter(_is_free, _PORTS), count))


def children_of(process: int) -> list[int]:
    found: list[int] = []
    for listing in Path(f"/proc/{process}/task").glob("*/children"):
        try:
            found += map(int, listing.read_text().split())
        except OSError:  # The thread has ended.
            continue
    return found


def state_of(process: int) -> str:
    """The kernel's letter for it, such as T for stopped and Z for ended."""
    return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0]


def freeze(process: int) -> None:
    """Returns once it has stopped. Its other threads go on until one has taken the signal."""
    os.kill(process, signal.SIGSTOP)
    eventually(lambda: state_of(process) == "T")


@contextmanager
def frozen(process: int) -> Iterator[None]:
    """Keeps it stopped for the block, which may kill it."""
    freeze(process)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGCONT)


def status_bytes(process: int, field: str) -> int:
    """A size from the process's status, such as VmHWM."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition(f"\n{field}:")[2].split()[0]) * 1024


class Daemon:
    """It can be killed and started again. All that it prints goes to `log`."""

    def __init__(
        self, command: Sequence[object], log: Path, variables: Mapping[str, str], **options: Any
    ) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        self._options = {"env": variables, "text": True, **options}
        self.process = self._launch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def restart(self) -> None:
        self.kill()
        self.process = self._launch()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(timeout=_PATIENCE_SECONDS)
        finally:
            self.kill()

    def await_ready(self, probe: Callable[[], _T | None]) -> _T:
        """As `eventually`, but it gives the log if the program ends."""

        def check() -> _T | None:
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.command[:2]} has ended:\n{self.log.read_text()}")
            return probe()

        return eventually(check)

    def await_line(self, pattern: str) -> str:
        """Returns the first group of a pattern, once this run of the program has printed it."""
        search = re.compile(pattern.encode()).search
        return self.await_ready(lambda: search(self.log.read_bytes(), self._log_start))[1].decode()

    def _launch(self) -> subprocess.Popen[str]:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("a") as log:
            self._log_start = log.tell()
            return subprocess.Popen(self.command, stdout=log, stderr=log, **self._options)
