"""libtenon_runtime, within this process, which has its own protobuf, Abseil and OpenSSL loaded."""

import subprocess

import numpy as np
import onnx
import pytest

from tests.release.runtime_binding import DType, RefusalError, tensor_of
from tests.stored.test_stored import EXPECTED, IDS, STORED, each_stored
from tests.support.models.agreement import require_agreement, run_onnxruntime
from tests.support.models.open_models import scorer, scorer_inputs

DOUBLE = "def @main(%x: Tensor[(?, ?, 3), DTYPE]) { (add(%x, %x), less(%x, add(%x, %x))) }"
COUNT_DOWN = """def @main(%n: int32) -> int32 {
  if (equal(%n, 0)) { 0 } else { add(@main(subtract(%n, 1)), 1) }
}"""


@each_stored("model.tenon")
def test_a_stored_model_runs_and_outlasts_a_bad_index(load, stored):
    with load(stored) as model:
        with pytest.raises(RefusalError, match=r"^2: .*index 5 is out of range"):
            model.run(np.array([0, 5, 0]))
        [y] = model.run(IDS)
    np.testing.assert_allclose(y, EXPECTED["y"], atol=1e-5)
    assert y.ctypes.data % 256 == 0


def test_a_seed_reaches_the_random_operators(load, compiled):
    with load(compiled("def @main() { vm.draw_key(stream=3) }")) as model:
        assert model.run()[0].tolist() == [0, 3, 0]
        model.set_seed(2**63 + 1)
        assert model.run()[0].tolist() == [2**63 + 1, 3, 0]


def test_8_bit_floats_and_packed_nibbles(load, farm, save, tmp_path):
    source = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float8e4m3fn[3] a, int4[1, 3] b) => (int4[3] c, float8e5m2[1, 3] d) {
            c = Cast<to = 22>(a)
            d = Cast<to = 19>(b)
        }""")
    farm.json("compile", save(source), "-o", tmp_path / "coded.tenon")
    floats, nibbles = np.uint8([0x38, 0xC0, 0x4E]), np.uint8([[0x81, 0x0F, 0]])
    a, b = tensor_of(floats), tensor_of(nibbles)  # 1, -2, 7 and 1, -8, -1.
    a.dtype, b.dtype = DType(10, 8, 1), DType(0, 4, 1)
    with load(tmp_path / "coded.tenon") as model:
        assert [each.take_bytes() for each in model.call(a, b)] == [
            (0, 4, b"\xe1\x07"),
            (12, 8, b"\x3c\xc8\xbc"),
        ]
        b.strides[1] = 2
        with pytest.raises(RefusalError, match=r'^2: input "b": .* must be dense'):
            model.call(a, b)


def test_an_onnx_model_takes_any_size_within_its_ranges(load, farm, save, tmp_path):
    source = save(scorer())
    farm.json("compile", source, "--dim", "tokens=1..64", "-o", tmp_path / "open.tenon")
    with load(tmp_path / "open.tenon") as model:
        assert [model.dimension(0, axis) for axis in range(4)] == [
            ("batch", 0, 2**63 - 1),
            ("tokens", 1, 64),
            ("", 8, 8),
            None,
        ]
        assert model.dimension(2, 0) is None
        with pytest.raises(RefusalError, match=r'^2: input "x" is \[batch=1, tokens=65, 8\]'):
            model.run(*scorer_inputs(1, 65).values())
        for inputs in (scorer_inputs(3, 17), scorer_inputs(1, 1), scorer_inputs(2, 64)):
            [y] = model.run(*inputs.values())
            require_agreement({"y": y}, run_onnxruntime(source, inputs), 1e-5)


def test_a_gpus_model_runs_on_the_one_that_is_named(alone):
    # The emulator handles SIGSEGV.
    printed = alone(
        STORED / "2/gpu_cuda.tenon",
        f'print(*load(b"cuda-emulated").run(np.array({IDS.tolist()}))[0].flat)',
    )
    np.testing.assert_allclose(list(map(float, printed.split())), EXPECTED["y"].flat, atol=1e-5)


def test_a_program_outlasts_a_lack_of_threads_and_of_memory(alone, compiled):
    printed = alone(
        compiled(COUNT_DOWN),
        """
import os, resource
from tests.support.daemon import status_bytes
model = load(threads=1)
limit = status_bytes(os.getpid(), "VmSize") + (24 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for attempt in (lambda: load(threads=200), lambda: model.run(np.array(900_000, np.int32))):
    try:
        attempt()
    except RefusalError as error:
        print(str(error)[:2])
print(*model.run(np.array(5, np.int32)))""",
    )
    assert printed.split() == ["3:", "3:", "5"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "uint64"])
def test_inputs_have_any_strides_and_open_extents(load, compiled, dtype):
    whole = np.arange(4 * 6 * 3).reshape(4, 6, 3).astype(dtype)
    views = [
        whole,
        whole[1:, ::2],
        whole[::-1, :, ::-1],
        whole.swapaxes(0, 1),
        whole[:0],
        whole[:1, :1],
    ]
    views.append(np.broadcast_to(whole[1, 1], (2, 2, 3)))
    with load(
        compiled(DOUBLE.replace("DTYPE", dtype), "--target=llvm -mcpu=x86-64"), threads=2
    ) as model:
        assert (model.input(0), model.input(1)) == (("x", [-1, -1, 3]), None)
        for x in views:
            doubled, grew = model.run(x)
            np.testing.assert_array_equal(doubled, x + x, strict=True)
            np.testing.assert_array_equal(grew, x < x + x, strict=True)


def test_each_bad_input_is_named(load, compiled):
    x = np.ones((1, 1, 3), np.float32)

    def spoilt(**fields):
        tensor = tensor_of(x)
        for name, value in fields.items():
            setattr(tensor, name, value)
        return [tensor]

    with load(compiled(DOUBLE.replace("DTYPE", "float32"))) as model:
        for inputs, complaint in [
            ([], "the model has 1 inputs and 2 outputs, and the call has 0 and 2"),
            ([x.astype(np.float64)], "float64"),
            ([np.ones((1, 1, 4), np.float32)], r"float32\[1, 1, 4\]"),
            (spoilt(device_type=2), 'input "x": it is on device 0 .* copy it to the host'),
            (spoilt(data=None), "its data is NULL"),
            (spoilt(shape=None), "no shape"),
            (spoilt(ndim=-1), "-1 axes"),
            (spoilt(dtype=(5, 64, 1)), "no dtype of DLPack's code 5"),
            (spoilt(dtype=(2, 24, 1)), "float24"),
        ]:
            with pytest.raises(RefusalError, match=f"^2: .*{complaint}"):
                model.run(*inputs)
        assert model.run(x)[0].tolist() == [[[2, 2, 2]]]


def test_each_bad_file_is_named(load, compiled, tmp_path):
    foreign = compiled(
        DOUBLE.replace("DTYPE", "float32"), "--target=llvm -mtriple=aarch64-linux-gnu"
    )
    (tmp_path / "cut.tenon").write_bytes(foreign.read_bytes()[:-100])
    for arguments, complaint in [
        ([tmp_path / "absent.tenon"], "2: .*absent.tenon"),
        ([tmp_path / "cut.tenon"], "2: .*cut.tenon"),
        ([foreign], "3: the artifact needs a cpu device that is aarch64"),
        ([foreign, None, -1], "2: there cannot be -1 threads"),
        ([STORED / "2/gpu_cuda.tenon", b"0"], '2: .*"0" names no GPU'),
        (
            [STORED / "2/gpu_cuda.tenon", b"cuda:99"],
            "[23]: the model needs a GPU, and cannot have cuda:99",
        ),
    ]:
        with pytest.raises(RefusalError, match=f"^{complaint}"):
            load(*arguments)


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]])
def test_the_header_stands_alone(prefix, clang, language):
    flags = [
        "-fsyntax-only",
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        "-Wno-unused-command-line-argument",
        "-I",
        prefix / "include",
    ]
    subprocess.run(
        [clang, *language, *flags, "-"], input=b"#include <tenon_runtime.h>\n", check=True
    )


def test_it_and_its_libraries_define_no_name_that_a_program_might(prefix, clang):
    libraries = [prefix / "lib/libtenon_runtime.so", *prefix.glob("lib/tenon/tenon-*")]
    listing = subprocess.check_output(
        [clang.with_name("llvm-nm"), "-D", "--defined-only", *libraries], text=True
    )
    symbols = [
        words
        for words in map(str.split, listing.splitlines())
        if len(words) == 3 and words[1] != "A"
    ]
    assert len(symbols) > 10_000
    assert [name for _, _, name in symbols if "tenon" not in name] == []
