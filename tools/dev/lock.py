"""`./dev lock`: solves an environment afresh and pins the result."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools.dev.workspace import CACHE, ENVIRONMENTS, DevError


def lock_environment(name: str) -> None:
    """Rewrites NAME.lock and NAME.requirements from NAME.yml. The pins name no registry."""
    solver = shutil.which("micromamba") or shutil.which("mamba")
    if solver is None:
        raise DevError("locking needs micromamba or mamba on PATH")
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        # The solver writes beside the file that it is given.
        wishes = shutil.copy(ENVIRONMENTS / f"{name}.yml", scratch)
        prefix = Path(scratch, name)
        create = [solver, "create", "--yes", "--override-channels"]
        subprocess.run([*create, "-c", "conda-forge", "-p", prefix, "-f", wishes], check=True)
        conda_pins, pip_pins = _installed_packages(prefix)
    _write_pins(ENVIRONMENTS / f"{name}.lock", conda_pins)
    _write_pins(ENVIRONMENTS / f"{name}.requirements", pip_pins)


def _installed_packages(prefix: Path) -> tuple[list[str], list[str]]:
    """Returns pins for the conda packages, and for the Python packages that none of them owns."""
    records = [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]
    records.sort(key=lambda record: record["name"])
    owned = {Path(file).parent.name for record in records for file in record["files"]}
    present = {path.name for path in prefix.glob("lib/python*/site-packages/*.dist-info")}
    return (
        ["{name}={version}={build}".format_map(record) for record in records],
        sorted(name.removesuffix(".dist-info").replace("-", "==") for name in present - owned),
    )


def _write_pins(path: Path, pins: list[str]) -> None:
    if pins:
        path.write_text("".join(f"{pin}\n" for pin in pins))
    else:
        path.unlink(missing_ok=True)
