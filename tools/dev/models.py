"""Keeps the real models' ONNX files in the dev cache."""

import fcntl
import subprocess
import sys
from pathlib import Path

from tests.support.models.catalog import DATA_DECIDED, MODELS, ZOO
from tools.dev.workspace import CACHE, ROOT, environment, python


def fetch_models(*, zoo: bool = False) -> Path:
    """Returns a folder that holds NAME/model.onnx for every model of the catalog."""
    # Other exporters write other files, so the folder is named after their environment.
    folder = CACHE / "onnx" / environment("models", install=False).name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name in [*MODELS, *DATA_DECIDED.values(), *(ZOO if zoo else [])]:
            if (folder / name).exists():
                continue
            # A process for each, since the exporters hold on to gigabytes.
            export = ["-W", "ignore", "-m", "tests.support.models.export", str(folder), name]
            subprocess.run([python("models"), *export], cwd=ROOT, stdout=sys.stderr, check=True)
    return folder
