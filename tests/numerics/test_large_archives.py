"""A small .npz may inflate to gigabytes, so its headers are read first."""

import zipfile

import numpy as np
import pytest

from tests.support.models.builder import GraphBuilder

LARGE = 32 << 20


def write_damaged(path, name, descr, shape, size=LARGE):
    """An array of zeros whose checksum is wrong, which only one who inflates all of it finds."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("small.npy", "w") as entry:
            np.save(entry, np.zeros(3, np.float32))
        with archive.open(f"{name}.npy", "w") as entry:
            header = {"descr": descr, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(entry, header)
            entry.write(bytes(size))
        archive.getinfo(f"{name}.npy").CRC ^= 1
    return path


@pytest.fixture
def model(save):
    graph = GraphBuilder()
    x, small = graph.input("x", [2, 3]), graph.input("small", [3])
    outputs = graph.node("Add", x, small, output="y"), small
    return save(graph.model(*outputs))


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(
    ("flag", "name", "shape", "cause"),
    [
        ("--input", "x", (LARGE // 4,), f"float32[2, 3], and the file has float32[{LARGE // 4}]"),
        ("--input", "x", (2, 3), "too long: float32[2, 3] needs 24 bytes"),
        ("--input", "xx", (LARGE // 4,), 'no input "xx"'),
        ("--expect", "y", (LARGE // 4,), 'output "y" is float32[2, 3]'),
    ],
)
def test_what_cannot_fit_is_not_inflated(farm, model, is_compiled, flag, name, shape, cause):
    if is_compiled:
        farm.json("compile", model, "-o", model.with_suffix(".tenon"))
        model = model.with_suffix(".tenon")
    archive = write_damaged(model.with_suffix(".npz"), name, "<f4", shape)
    result = farm.call("check", model, flag, archive)
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize("command", ["run", "check", "plan", "tune"])
def test_what_graph_text_cannot_take_is_not_inflated(farm, tmp_path, command):
    model = tmp_path / "model.rly"
    model.write_text("def @main(%small: Tensor[(3), float32], %x: Tensor[(2, 3), float32]) { %x }")
    archive = write_damaged(tmp_path / "wrong.npz", "x", "<f4", (LARGE // 4,))
    result = farm.call(command, model, "--input", archive)
    assert (result.returncode, f"[{LARGE // 4}]" in result.stderr) == (2, True), result.stderr


def test_graph_text_takes_a_large_array_that_fits(farm, tmp_path):
    model = tmp_path / "model.rly"
    model.write_text("def @main(%x: Tensor[(?), float32], %y: float32) { add(max(%x), %y) }")
    np.savez_compressed(tmp_path / "x.npz", x=np.ones(LARGE // 4, np.float32))
    assert farm.call("check", model, "--input", tmp_path / "x.npz").returncode == 0


def test_an_open_extent_takes_any_size_of_its_dtype(farm, save, tmp_path):
    graph = GraphBuilder()
    graph.input("small", [3])
    model = save(graph.model(graph.node("ReduceMax", graph.input("x", ["n"]))))
    wrong = write_damaged(tmp_path / "wrong.npz", "x", "<f8", (LARGE // 8,))
    assert "is float32[?], and the file has" in farm.call("run", model, "--input", wrong).stderr
    arrays = {"x": np.zeros(LARGE // 4, np.float32), "small": np.zeros(3, np.float32)}
    np.savez_compressed(tmp_path / "right.npz", **arrays)
    assert farm.call("run", model, "--input", tmp_path / "right.npz").returncode == 0


def test_an_array_that_is_not_asked_for_is_not_inflated(farm, model, tmp_path):
    archive = write_damaged(tmp_path / "both.npz", "other", "<f4", (LARGE // 4,))
    assert farm.call("check", model, "--input", f"small={archive}").returncode == 0
