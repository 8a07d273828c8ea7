"""`./dev package`: the archives and the Python distributions of a release."""

import functools
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from tools.dev.install import install
from tools.dev.workspace import ROOT, DevError, python

_MAX_RUNNER_BYTES = 25_000_000


def package(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    whole = _archive(folder, "tenon")
    runner = _archive(folder, "tenon-runner", programs=["tenon", "tenon-runner"], extras=False)
    if runner.stat().st_size > _MAX_RUNNER_BYTES:
        raise DevError(
            f"{runner} has {runner.stat().st_size} bytes, and the limit is {_MAX_RUNNER_BYTES}"
        )

    _hatchling("build", "--directory", str(folder.resolve()))
    for path in [whole, runner, *sorted(folder.glob(f"tenon_client-{_version()}[-.]*"))]:
        print(f"wrote {path} ({path.stat().st_size / 1e6:.1f} MB)")


@functools.cache
def _version() -> str:
    return _hatchling("version").strip()


def _hatchling(*arguments: str) -> str:
    return subprocess.check_output(
        [python("test"), "-m", "hatchling", *arguments], cwd=ROOT, text=True
    )


def _archive(folder: Path, name: str, **contents: Any) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, name)
        install(prefix, strip=True, **contents)
        # Every Linux has gzip, and a minimal one has no other.
        archive = folder / f"{name}-{_version()}-linux-x86_64.tar.gz"
        with tarfile.open(archive, "w:gz", compresslevel=6) as packed:
            packed.add(prefix, f"{name}-{_version()}", filter=_for_anyone)
    return archive


def _for_anyone(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Drops the builder's name and umask."""
    mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry.replace(uid=0, gid=0, uname="root", gname="root", mode=mode, deep=False)
