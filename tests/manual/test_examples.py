"""The programs in examples/, at small sizes that their tiles do not divide."""

import base64
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import ROOT, blocks_of
from tests.support.models.catalog import SMOLLM2
from tools.dev.workspace import python


@pytest.mark.parametrize(
    ("command", "lines", "last"),
    [
        (["matmul_steps.py", "37"], 4, "packed"),
        (["rnn_scan.py", "9", "41"], 1, "9 steps agree with NumPy"),
        (
            ["tensor_cores.py", "128", "--emulate"],
            17,
            "the best of 16 is tile 64, depth 64, 2 stages, padding 8",
        ),
        (["sweep.py", "50"], 51, "the fastest of 50 is "),
    ],
)
def test_a_python_example(farm, command, lines, last):
    printed = subprocess.check_output(
        [sys.executable, *command], cwd=ROOT / "examples", env=farm.variables, text=True
    ).splitlines()
    assert len(printed) == lines
    assert printed[-1].startswith(last)


@pytest.mark.skipif("TENON_MODELS" not in os.environ, reason="needs --models")
def test_generating_text(farm, tmp_path):
    # The tokenizer is borrowed from the environment that exported the model.
    locate = [python("genai"), "-c", "import tokenizers; print(*tokenizers.__path__, end='')"]
    (tmp_path / "tokenizers").symlink_to(subprocess.check_output(locate, text=True))
    printed = subprocess.check_output(
        [sys.executable, ROOT / "examples/generate.py", Path(os.environ["TENON_MODELS"], SMOLLM2)],
        env=farm.variables | {"PYTHONPATH": f"{ROOT / 'client/python'}:{tmp_path}"},
        text=True,
    )
    assert printed.startswith("The capital of France is Paris")


def test_the_cpp_example(farm):
    command = [ROOT / "dev", "bazel", "run", "//examples:row_sums", "--", farm.address]
    assert subprocess.check_output(command, text=True).startswith("the check passed")


def test_the_cpp_example_of_sessions(farm):
    command = [ROOT / "dev", "bazel", "run", "//examples:running_sum", "--", farm.address]
    assert subprocess.check_output(command, text=True).split() == ["1", "3", "6", "10", "5"]


@pytest.mark.parametrize("page", ["kernels.md", "python.md"])
def test_the_program_in_the_manual(farm, tmp_path, page):
    program = tmp_path / "program.py"
    program.write_text(blocks_of(f"docs/{page}", "python")[0][1])
    assert subprocess.check_output([sys.executable, program], cwd=ROOT, env=farm.variables)


def test_grpcurl_alone_runs_a_module(farm):
    [(_, script)] = blocks_of("docs/api.md", "sh")
    printed = subprocess.check_output(
        ["bash", "-ec", script.replace("127.0.0.1:7070", farm.address)],
        env={"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"},
        text=True,
    )
    [data] = re.findall(r'"data": "(.*)"', printed)
    assert struct.unpack("<3f", base64.b64decode(data)) == (2, 4, 6)
    assert data in (ROOT / "docs/api.md").read_text()
