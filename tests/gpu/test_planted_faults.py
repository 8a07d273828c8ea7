"""A fault that is planted in an artifact's PTX fails its job by name, and no other job."""

import hashlib
import re
import zipfile

import numpy as np
import pytest

import tenon
from tenon._api import v1

X = np.arange(64 * 40, dtype=np.float32).reshape(64, 40)
# Small integers, whose sums are exact.
A = np.random.default_rng(0).integers(-3, 4, (70, 200)).astype(np.float16)
B = np.random.default_rng(1).integers(-3, 4, (200, 72)).astype(np.float16)


def altering(client, folder, text, inputs, expected):
    """Returns what runs a program, after a function has changed its GpuLibrary."""
    (folder / "model.rly").write_text(text)
    sound = client.compile(folder / "model.rly", target="cuda", emulate=True)
    sound.save(folder / "sound.tenon")

    def run(alter):
        with zipfile.ZipFile(folder / "sound.tenon") as archive:
            manifest = v1.Manifest.FromString(archive.read(f"blobs/{sound.digest}"))
            code = manifest.devices[1].library
            library = v1.GpuLibrary.FromString(archive.read(f"blobs/{code.digest}"))
        alter(library)
        with zipfile.ZipFile(folder / "altered.tenon", "w") as archive:
            code.CopyFrom(add_blob(archive, library))
            archive.writestr("tenon", f"tenon artifact 1\n{add_blob(archive, manifest).digest}\n")
        try:
            return client.compile(folder / "altered.tenon", emulate=True).run(*inputs)["output0"]
        finally:
            np.testing.assert_array_equal(sound.run(*inputs)["output0"], expected)

    return run


@pytest.fixture
def run_altered(client, tmp_path):
    text = "fn (%x: Tensor[(64, 40), float32]) { transpose(%x) }"
    return altering(client, tmp_path, text, [X], X.T)


@pytest.fixture
def run_altered_product(client, tmp_path):
    text = "fn (%a: Tensor[(70, 200), float16], %b: Tensor[(200, 72), float16]) { matmul(%a, %b) }"
    return altering(client, tmp_path, text, [A, B], A @ B)


def add_blob(archive, message):
    data = message.SerializeToString()
    blob = v1.BlobRef(digest=hashlib.sha256(data).hexdigest(), size=len(data))
    archive.writestr(f"blobs/{blob.digest}", data)
    return blob


def replacing(pattern, replacement):
    def alter(library):
        kernel = library.kernels[0]
        kernel = kernel.for_sm_90a if kernel.HasField("for_sm_90a") else kernel
        kernel.source, count = re.subn(pattern, replacement, kernel.source)
        assert count > 0

    return alter


@pytest.mark.parametrize(
    ("alter", "reason"),
    [
        (replacing(r"bar.sync\s+0;", ""), "in shared memory .* a barrier (is|may be) missing"),
        (
            replacing(r"(st.global\S*\s+\[%rd\d+)[^\]]*", r"\1+10240"),
            r"line \d+ of the PTX of k0_transpose.* store of 4 bytes is out of bounds, "
            r"at offset \d+ of an allocation of 10240 bytes",
        ),
        (replacing(r"bar.sync", "bar.arrive"), 'does not know the instruction "bar.arrive"'),
        (
            replacing(r".maxntid \d+", ".maxntid 32"),
            "cannot run transpose.* beyond the entry's limits",
        ),
    ],
    ids=["missing_barrier", "store_out_of_bounds", "unknown_instruction", "failed_launch"],
)
def test_faulty_code(run_altered, alter, reason):
    with pytest.raises(tenon.FarmError, match=reason):
        run_altered(alter)


@pytest.mark.parametrize(
    "alter",
    [
        replacing(r"again: .* bra again;", ""),
        replacing(r"wgmma.wait_group.sync.aligned 0;", ""),
        replacing(r"griddepcontrol.wait;", ""),
    ],
    ids=["no_wait_for_a_tile", "no_wait_for_the_sums", "no_wait_for_the_launch_before"],
)
def test_a_missing_wait_of_a_hopper_product(run_altered_product, alter):
    with pytest.raises(tenon.FarmError, match=r"line \d+ of the PTX of k0_matmul"):
        run_altered_product(alter)


def test_a_gpu_that_is_no_hopper_runs_the_portable_form(run_altered_product):
    def alter(library):
        library.kernels[0].ClearField("for_sm_90a")
        assert ".target sm_90\n" in library.kernels[0].source

    np.testing.assert_array_equal(run_altered_product(alter), A @ B)


@pytest.mark.parametrize("field", ["strides", "box", "steps"])
def test_a_corrupt_tensor_map(run_altered_product, field):
    def alter(library):
        library.kernels[0].for_sm_90a.launches[0].tensor_maps[0].ClearField(field)

    with pytest.raises(tenon.InputError, match="corrupt tensor map"):
        run_altered_product(alter)


def test_an_overrun_from_one_tensor_of_an_arena_into_the_next(client, tmp_path):
    def alter(library):
        (kernel,) = (each for each in library.kernels if each.symbol.startswith("transpose"))
        kernel.source = re.sub(r"(st.global\S*\s+\[%rd\d+)[^\]]*", r"\1+10240", kernel.source)

    text = """fn (%x: Tensor[(64, 40), float32]) {
                matmul(transpose(%x), matmul(%x, full(0f, shape=[40, 40], dtype="float32")))
              }"""
    with pytest.raises(tenon.FarmError, match=r"k0_transpose.*(out of bounds|overrun)"):
        altering(client, tmp_path, text, [X], np.zeros((40, 40)))(alter)


def test_a_launch_that_no_gpu_allows(run_altered):
    def alter(library):
        library.kernels[0].launches[0].grid[1] = 65_536

    with pytest.raises(tenon.InputError, match=r"x65536x1 blocks .* which no GPU allows"):
        run_altered(alter)


def test_a_newer_format(run_altered):
    with pytest.raises(tenon.InputError, match="GPU code has version 3"):
        run_altered(lambda library: setattr(library, "format_version", 3))
