"""These tests run in an environment of their own, which has PyTorch: ./dev pytest tests/pytorch."""

import os
from pathlib import Path

import pytest
import torch

import tenon
from tests.support.entry_points import publish_entry_points
from tests.support.farm import start_farm


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """The backend connects to its farm too."""
    data = tmp_path_factory.mktemp("farm")
    publish_entry_points(data)
    with (
        start_farm(Path(os.environ["TENON_BIN"]), data) as farm,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("TENON_SERVER", farm.address)
        with tenon.connect() as connected:
            yield connected


@pytest.fixture(autouse=True)
def _afresh(client):
    torch.manual_seed(0)
    torch.compiler.reset()
