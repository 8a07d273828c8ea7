"""A fault that is planted in an artifact's PTX fails its job by name, and no other job."""

import hashlib
import re
import zipfile

import numpy as np
import pytest

import tenon
from tenon._api import v1

X = np.arange(64 * 40, dtype=np.float32).reshape(64, 40)


@pytest.fixture
def run_altered(client, tmp_path):
    """Runs a transpose, after a function has changed its GpuLibrary."""
    (tmp_path / "model.rly").write_text("fn (%x: Tensor[(64, 40), float32]) { transpose(%x) }")
    sound = client.compile(tmp_path / "model.rly", target="cuda", emulate=True)
    sound.save(tmp_path / "sound.tenon")

    def run(alter):
        with zipfile.ZipFile(tmp_path / "sound.tenon") as archive:
            manifest = v1.Manifest.FromString(archive.read(f"blobs/{sound.digest}"))
            code = manifest.devices[1].library
            library = v1.GpuLibrary.FromString(archive.read(f"blobs/{code.digest}"))
        alter(library)
        with zipfile.ZipFile(tmp_path / "altered.tenon", "w") as archive:
            code.CopyFrom(add_blob(archive, library))
            archive.writestr("tenon", f"tenon artifact 1\n{add_blob(archive, manifest).digest}\n")
        try:
            return client.compile(tmp_path / "altered.tenon", emulate=True).run(X)
        finally:
            np.testing.assert_array_equal(sound.run(X)["output0"], X.T)

    return run


def add_blob(archive, message):
    data = message.SerializeToString()
    blob = v1.BlobRef(digest=hashlib.sha256(data).hexdigest(), size=len(data))
    archive.writestr(f"blobs/{blob.digest}", data)
    return blob


def replacing(pattern, replacement):
    def alter(library):
        kernel = library.kernels[0]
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


def test_a_launch_that_no_gpu_allows(run_altered):
    def alter(library):
        library.kernels[0].launches[0].grid[1] = 65_536

    with pytest.raises(tenon.InputError, match=r"x65536x1 blocks .* which no GPU allows"):
        run_altered(alter)


def test_a_newer_format(run_altered):
    with pytest.raises(tenon.InputError, match="GPU code has version 3"):
        run_altered(lambda library: setattr(library, "format_version", 3))
