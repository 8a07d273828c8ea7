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
_SCRIPT = """#!/bin/sh
export PYTHONPATH="$(dirname "$0")${PYTHONPATH:+:$PYTHONPATH}" PYTHONSAFEPATH=1
exec python3 -u -m tools.gpu_kit "$@"
"""


def pack_gpu_kit(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        kit = Path(scratch, _NAME)
        install(kit, extras=False, strip=True)
        subprocess.run([python("test"), "-m", "tools.gpu_kit.cases", kit / "cases"], check=True)
        shutil.copytree(
            ROOT / "tools/gpu_kit",
            kit / "tools/gpu_kit",
            ignore=shutil.ignore_patterns("__pycache__", "cases.py"),
        )
        for helper in ("tools/daemon.py", "tools/farm.py"):
            shutil.copyfile(ROOT / helper, kit / helper)
        (kit / "run").write_text(_SCRIPT)
        (kit / "run").chmod(0o755)
        with tarfile.open(archive, "w:xz", preset=1) as packed:
            packed.add(kit, _NAME)
    size = archive.stat().st_size
    if size > _MAX_BYTES:
        raise DevError(f"{archive} has {size >> 20} MiB, and the limit is {_MAX_BYTES >> 20}")
    print(f"wrote {archive} ({size / 2**20:.1f} MiB); unpack it, and run {_NAME}/run")
