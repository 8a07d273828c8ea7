"""Files that an earlier Tenon wrote must open in every later one.

tests/stored/N holds files from the Nth set of formats. Never rewrite them: add a folder
when a format changes. All are of one model, y = relu(table[ids] @ w), whose weights are below.
"""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tenon
from tests.support.farm import start_farm
from tests.support.models.agreement import require_agreement, run_tenon

TABLE = np.sin(np.arange(5 * 8, dtype=np.float32)).reshape(5, 8)
W = np.cos(np.arange(8 * 20, dtype=np.float32)).reshape(8, 20)
IDS = np.array([4, 0, -2], np.int64)
EXPECTED = {"y": np.maximum(TABLE[IDS] @ W, 0)}

STORED = Path(__file__).parent


def each_stored(pattern):
    paths = sorted(STORED.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("stored", paths, ids=lambda path: str(path.relative_to(STORED)))


@each_stored("model*")
def test_a_model_gives_its_result(farm, stored):
    require_agreement(run_tenon(farm, stored, {"ids": IDS}), EXPECTED, 1e-6)


@each_stored("gpu*")
def test_code_for_a_gpu_gives_its_result(farm, stored):
    assert farm.json("compile", stored)["outputs"][0]["device"] in ("cuda:0", "opencl:0")
    require_agreement(run_tenon(farm, stored, {"ids": IDS}, "--emulate"), EXPECTED, 1e-6)


@each_stored("kernel*")
def test_a_users_kernel_gives_its_result(farm, stored):
    require_agreement(run_tenon(farm, stored, {"table": TABLE, "ids": IDS, "w": W}), EXPECTED, 1e-6)


@each_stored("foreign*")
def test_a_foreign_kernel_gives_its_result(farm, stored):
    flags = ["--emulate", *(["--target=cuda"] if stored.suffix == ".pb" else [])]
    inputs = {"table": TABLE, "ids": IDS, "w": W}
    require_agreement(run_tenon(farm, stored, inputs, *flags), EXPECTED, 1e-6)


def test_code_for_a_hopper_gives_its_result(farm):
    """Version 2 of the GPU library, with a second form that has tensor maps. It is in float16."""
    stored = STORED / "6/hopper.tenon"
    assert "wgmma" in farm.json("compile", stored, "--emit=ptx")["emitted"]
    require_agreement(run_tenon(farm, stored, {"ids": IDS}, "--emulate"), EXPECTED, 2e-3)


@each_stored("model.tenon")
def test_a_kernel_reports_a_bad_index(farm, stored, tmp_path):
    np.save(tmp_path / "ids.npy", np.array([0, 5, 0], np.int64))
    result = farm.call("run", stored, "--input", tmp_path / "ids.npy")
    assert result.returncode == 2
    assert re.search(r"(lookup|model.rly:8:27).*index 5 is out of range", result.stderr)


def test_an_artifact_keeps_its_dimensions_and_their_ranges(farm):
    """Version 3, which reads extents from data, updates in place, appends and draws a key."""
    stored = STORED / "5/model.tenon"
    assert farm.json("compile", stored)["inputs"][0]["dims"] == [
        {"name": "count", "range": [0, 100]}
    ]
    expected = {"y": np.tile(EXPECTED["y"], (33, 1))}
    require_agreement(run_tenon(farm, stored, {"ids": np.tile(IDS, 33)}), expected, 1e-6)
    with pytest.raises(RuntimeError, match=r"compiled for count=0\.\.100"):
        run_tenon(farm, stored, {"ids": np.tile(IDS, 34)})


def test_an_artifact_keeps_its_state(farm):
    """Version 3, whose cache has a column for each row of y, and is held in the other order."""
    with (
        tenon.connect(farm.address) as client,
        client.compile(STORED / "7/state.tenon").session() as session,
    ):
        for rows in (slice(0, 2), slice(2, 3)):
            require_agreement(dict(session.run(ids=IDS[rows])), {"y": EXPECTED["y"][rows]}, 1e-6)
        require_agreement(session.state(), {"past": EXPECTED["y"].T}, 1e-6)


@each_stored("jobs.db")
def test_a_server_keeps_its_jobs(programs, stored, tmp_path):
    (tmp_path / "server").mkdir()
    shutil.copyfile(stored, tmp_path / "server/jobs.db")
    with start_farm(programs, tmp_path) as farm:
        [job] = farm.json("jobs", "--tag", "kept=yes")["jobs"]
        assert job["state"] == "done"
        farm.json("watch", job["job"], "-o", tmp_path / "outputs.npz")
    require_agreement(dict(np.load(tmp_path / "outputs.npz")), EXPECTED, 1e-6)


@each_stored("tuning.pb")
def test_a_server_uses_its_tuned_schedules(programs, stored, tmp_path):
    (tmp_path / "server").mkdir()
    shutil.copyfile(stored, tmp_path / "server/tuning.pb")
    model, target = stored.with_name("model.pb"), "--target=llvm -mcpu=x86-64-v2"
    with start_farm(programs, tmp_path) as farm:
        assert list(farm.json("compile", model, target)["tuned"].values()) == ["depth=4"]
        require_agreement(run_tenon(farm, model, {"ids": IDS}, target), EXPECTED, 1e-6)
