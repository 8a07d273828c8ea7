"""`./dev demo`: a bundled network, through a server and a runner."""

import subprocess
import tempfile
from pathlib import Path

from tests.support.farm import start_farm
from tools.dev import bazel
from tools.dev.workspace import ROOT

_MODEL = "examples/tiny_resnet.onnx"


def demo() -> None:
    programs = bazel.build_programs()
    with tempfile.TemporaryDirectory() as data, start_farm(programs, Path(data)) as farm:
        print(f"\nA server listens on {farm.address}, and one runner has joined it.")
        for arguments in (["runners"], ["compile", _MODEL], ["check", _MODEL], ["bench", _MODEL]):
            print("\n$ tenon", *arguments)
            subprocess.run([farm.program, *arguments], cwd=ROOT, env=farm.variables, check=True)
    print("\nNext: ./dev install PREFIX, then docs/walk-throughs/first-model.md")
