"""Installs a conda lock file on a machine that has no conda, with the solver that PyPI offers.

    python3 install_with_rattler.py LOCK PREFIX CACHE

It runs on the machine's own Python, so it keeps to what old versions have.
"""

from __future__ import annotations

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

_SOLVER = "py-rattler==0.30.0"


def _fetch_solver(folder: Path) -> None:
    """Makes `rattler` importable from `folder`, and leaves the machine's packages as they are."""
    python = sys.executable
    if subprocess.run(
        [python, "-m", "pip", "--version"], capture_output=True, check=False
    ).returncode:
        if subprocess.call([python, "-m", "venv", str(folder / "venv")]):
            sys.exit(
                "dev: setting up needs micromamba, mamba, conda, or a python3 with pip or venv"
            )
        python = str(folder / "venv/bin/python")
    install = [python, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target"]
    subprocess.run([*install, str(folder), _SOLVER], check=True)
    sys.path.insert(0, str(folder))


async def _install(pins: list[str], prefix: Path, cache: Path) -> None:
    import rattler  # noqa: PLC0415 - It has only now been fetched.

    records = await rattler.solve(
        ["conda-forge"],
        ["{} =={} {}".format(*pin.split("=")) for pin in pins],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=cache / "packages",
        execute_link_scripts=True,
        show_progress=False,
    )


def main() -> None:
    lock, prefix, cache = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        _fetch_solver(Path(folder))
        asyncio.run(_install(lock.read_text().split(), prefix, cache / "rattler"))


if __name__ == "__main__":
    main()
