"""Keeps the real models' ONNX files in the dev cache."""

import fcntl
import subprocess
import sys
from pathlib import Path

from tests.support.models.catalog import (
    DATA_DECIDED,
    DECODERS,
    FAMILIES,
    MODELS,
    PIPELINES,
    QUANTIZED_MINILM,
    SMOLLM2,
    ZOO,
)
from tools.dev.workspace import CACHE, ROOT, environment, python


def fetch_models(*, zoo: bool = False, decoders: bool = False, families: bool = False) -> Path:
    """Returns a folder that holds NAME/model.onnx for the models that are measured.

    With `zoo` those are all of the catalog, and with `decoders` alone, only the decoders.
    `families` adds those of families.py.
    """
    names = [SMOLLM2, *DECODERS] if zoo or decoders else []
    if zoo or not decoders:
        names += [*MODELS, *DATA_DECIDED.values(), QUANTIZED_MINILM, *(ZOO if zoo else [])]
    if zoo or families:
        names += FAMILIES.values()
    # Other exporters write other files, so the folder is named after their environment.
    folder = CACHE / "onnx" / environment("models", install=False).name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name in names:
            if (folder / name).exists():
                continue
            # A process for each, since the exporters hold on to gigabytes.
            tools, module = ("genai", "genai") if name == SMOLLM2 else ("models", "export")
            export = ["-W", "ignore", "-m", f"tests.support.models.{module}", str(folder), name]
            subprocess.run([python(tools), *export], cwd=ROOT, stdout=sys.stderr, check=True)
    return folder


def train_pipelines() -> Path:
    """Returns a folder that holds what export_pipelines.py writes, for every pipeline."""
    folder = CACHE / "pipelines" / environment("sklearn", install=False).name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := [name for name in PIPELINES if not (folder / name).exists()]:
            export = ["-W", "ignore", "-m", "tests.support.models.export_pipelines", str(folder)]
            command = [str(python("sklearn")), *export, *missing]
            subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    return folder
