"""The end-to-end tests drive the `tenon` command, with a server and a runner in other processes.

Run them with ./dev test, or some of them with ./dev pytest ARGS.
"""

import os
from pathlib import Path

import onnx
import pytest

import tenon
from tests.support.farm import start_farm
from tests.support.models import agreement

collect_ignore = ["pytorch"]  # It has an environment of its own.


@pytest.fixture(scope="session")
def programs():
    return Path(os.environ["TENON_BIN"])


@pytest.fixture(scope="session")
def shared_farm(programs, tmp_path_factory):
    data = tmp_path_factory.mktemp("farm")
    flags = {"server_flags": ["--no-runner-timeout", "2s"], "runner_flags": ["--with-emulator"]}
    with start_farm(programs, data, **flags) as farm:
        yield farm


@pytest.fixture
def farm(shared_farm):
    """The farm that most tests share. No test may take one of its daemons down."""
    yield shared_farm
    assert shared_farm.server.poll() is None
    assert shared_farm.runner.poll() is None


@pytest.fixture
def cold_farm(programs, tmp_path):
    """A farm with empty caches."""
    with start_farm(programs, tmp_path / "farm") as farm:
        yield farm


@pytest.fixture
def save(tmp_path):
    """Writes an ONNX model into the test's folder, and returns its path."""

    def save_model(model, name="model.onnx", **options):
        onnx.save(model, tmp_path / name, format="protobuf", **options)
        return tmp_path / name

    return save_model


@pytest.fixture
def assert_agrees(farm):
    """Asserts that Tenon gives ONNX Runtime's outputs, within a share of their largest value."""

    def compare(model, inputs, *flags, tolerance=1e-4):
        found = agreement.run_tenon(farm, model, inputs, *flags)
        agreement.require_agreement(found, agreement.run_onnxruntime(model, inputs), tolerance)

    return compare


@pytest.fixture
def client(farm):
    """The Python client of the shared farm."""
    with tenon.connect(farm.address) as connected:
        yield connected
