"""These tests use what `./dev package` makes, and nothing else of the checkout."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tenon
from tests.release.runtime_binding import Model
from tests.support.manual import ROOT


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([ROOT / "dev", "package", folder], check=True)
    return folder


def unpack(dist, name, folder):
    """Returns its prefix, which has been moved."""
    release = f"{name}-{tenon.__version__}"
    subprocess.run(["tar", "xf", dist / f"{release}-linux-x86_64.tar.gz"], cwd=folder, check=True)
    return (folder / release).rename(folder / "second place")


@pytest.fixture(scope="session")
def prefix(dist, tmp_path_factory):
    return unpack(dist, "tenon", tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="session")
def runner_prefix(dist, tmp_path_factory):
    return unpack(dist, "tenon-runner", tmp_path_factory.mktemp("runner"))


@pytest.fixture
def variables(prefix, tmp_path):
    """The environment of a user who has just unpacked the archive."""
    return {
        "HOME": str(tmp_path),
        "PATH": f"{prefix}/bin:{Path(sys.executable).parent}:/usr/bin:/bin",
    }


@pytest.fixture(scope="session")
def clang():
    """The toolchain's, since the machine may have no compiler."""
    return Path(os.environ["TENON_TOOLCHAIN"], "bin/clang")


@pytest.fixture
def load(prefix):
    return functools.partial(Model, prefix / "lib/libtenon_runtime.so")


@pytest.fixture
def alone(prefix, variables):
    """Runs statements in a process of their own, where `load` loads the model."""

    def run(model, statements):
        program = f"""
from functools import partial
from pathlib import Path
from tests.release.runtime_binding import *
load = partial(Model, {str(prefix / "lib/libtenon_runtime.so")!r}, Path({str(model)!r}))
{statements}"""
        return subprocess.check_output(
            ["python3", "-c", program], cwd=ROOT, env=variables, text=True
        )

    return run


@pytest.fixture
def compiled(farm, tmp_path):
    def compile_text(text, *flags):
        (tmp_path / "net.rly").write_text(text)
        farm.json("compile", tmp_path / "net.rly", "-o", tmp_path / "net.tenon", *flags)
        return tmp_path / "net.tenon"

    return compile_text
