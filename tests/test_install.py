"""What ./dev install gives."""

import re
import subprocess
from pathlib import Path

import pytest

from tools.farm import Client

ROOT = Path(__file__).parents[1]
C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util))\.so")


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    subprocess.run([ROOT / "dev", "install", folder / "first"], check=True)
    return (folder / "first").rename(folder / "second place")


def libraries_of(program):
    listing = subprocess.check_output(["ldd", program], text=True, env={"PATH": "/usr/bin:/bin"})
    assert "not found" not in listing
    return [Path(path) for path in re.findall(r"=> (.+) \(0x", listing)]


def test_it_works_when_moved(moved, tmp_path):
    client = Client(moved / "bin/tenon", {"HOME": str(tmp_path)})
    assert client.json("check", ROOT / "examples/tiny_resnet.onnx")["passed"] == 1


@pytest.mark.parametrize("program", ["tenon", "tenon-server", "tenon-runner"])
def test_it_needs_only_the_c_library(moved, program):
    libraries = libraries_of(moved / "bin" / program)
    outside = [path for path in libraries if not path.resolve().is_relative_to(moved.resolve())]
    assert [path for path in outside if not C_LIBRARY.match(path.name)] == []


@pytest.mark.parametrize(
    ("program", "expected"), [("tenon", False), ("tenon-runner", False), ("tenon-server", True)]
)
def test_only_the_server_links_llvm(programs, program, expected):
    path = programs / program
    # Every mangled name of the namespace holds this, whether it is defined here or imported.
    assert (b"N4llvm" in path.read_bytes()) == expected
    assert not any("LLVM" in library.name for library in libraries_of(path))
