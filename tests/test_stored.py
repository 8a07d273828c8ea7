"""Files that an earlier Tenon wrote must open in every later one.

tests/stored/N holds files from when the formats were at version N. Never rewrite them: add a folder
when a format changes. All are of one model, y = relu(table[ids] @ w), whose weights are below.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tools.farm import start_farm
from tools.models.agreement import require_agreement, run_tenon

TABLE = np.sin(np.arange(5 * 8, dtype=np.float32)).reshape(5, 8)
W = np.cos(np.arange(8 * 20, dtype=np.float32)).reshape(8, 20)
IDS = np.array([4, 0, -2], np.int64)
EXPECTED = {"y": np.maximum(TABLE[IDS] @ W, 0)}

pytestmark = pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda folder: folder.name
)


@pytest.mark.parametrize("name", ["model.pb", "model.tenon"])
def test_a_model_gives_its_result(farm, stored, name):
    require_agreement(run_tenon(farm, stored / name, {"ids": IDS}), EXPECTED, 1e-6)


def test_a_kernel_reports_a_bad_index(farm, stored, tmp_path):
    np.save(tmp_path / "ids.npy", np.array([0, 5, 0], np.int64))
    result = farm.call("run", stored / "model.tenon", "--input", tmp_path / "ids.npy")
    assert result.returncode == 2
    assert "lookup" in result.stderr


def test_a_server_keeps_its_jobs(programs, stored, tmp_path):
    (tmp_path / "server").mkdir()
    shutil.copyfile(stored / "jobs.db", tmp_path / "server/jobs.db")
    with start_farm(programs, tmp_path) as farm:
        [job] = farm.json("jobs", "--tag", "kept=yes")["jobs"]
        assert job["state"] == "done"
        farm.json("watch", job["job"], "-o", tmp_path / "outputs.npz")
    require_agreement(dict(np.load(tmp_path / "outputs.npz")), EXPECTED, 1e-6)
