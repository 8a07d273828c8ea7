"""`./dev gpu-kit`: packs all that a GPU host with no network needs to test and measure Tenon."""

import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tools.dev.install import install
from tools.dev.workspace import ROOT, DevError, python

_MAX_BYTES = 60 << 20
_NAME = "tenon-gpu-kit"
_SOURCES = (
    "bench/gpu/*.py",
    "tests/__init__.py",
    "tests/gpu/kit/__main__.py",
    "tests/gpu/kit/case.py",
    "tests/support/daemon.py",
    "tests/support/farm.py",
)
_SCRIPT = """#!/bin/sh
export PYTHONPATH="$(dirname "$0")${PYTHONPATH:+:$PYTHONPATH}" PYTHONSAFEPATH=1
exec python3 -u -m tests.gpu.kit "$@"
"""


def pack_gpu_kit(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        kit = Path(scratch, _NAME)
        install(kit, extras=False, strip=True)
        subprocess.run([python("test"), "-m", "tests.gpu.kit.cases", kit / "cases"], check=True)
        for source in (path for pattern in _SOURCES for path in ROOT.glob(pattern)):
            copy = kit / source.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
        (kit / "run").write_text(_SCRIPT)
        (kit / "run").chmod(0o755)
        with tarfile.open(archive, "w:xz", preset=1) as packed:
            packed.add(kit, _NAME)
    size = archive.stat().st_size
    if size > _MAX_BYTES:
        raise DevError(f"{archive} has {size >> 20} MiB, and the limit is {_MAX_BYTES >> 20}")
    print(f"wrote {archive} ({size / 2**20:.1f} MiB); unpack it, and run {_NAME}/run")
