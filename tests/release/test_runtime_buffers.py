"""libtenon_runtime with the caller's memory, and with tensors that stay on a GPU."""

import numpy as np
import pytest

from tests.release.runtime_binding import CUDA, HOST, Buffer, RefusalError, buffer_of

# One output of a kernel, one input that passes through, and one output that is given twice.
MIXED = """def @main(%x: Tensor[(EXTENT, 3), float32]) {
  let %y = add(%x, %x);
  (negative(%x), %x, %y, %y)
}"""
DOUBLE = "def @main(%x: Tensor[(EXTENT, 3), float32]) { add(%x, %x) }"
X = np.arange(15, dtype=np.float32).reshape(5, 3)
UNTOUCHED = -7


def floats_at(offset, count):
    """An array that starts so many bytes after a multiple of 64."""
    memory = np.full(count + 32, UNTOUCHED, np.float32)
    return memory[(-memory.ctypes.data % 64 + offset) // 4 :][:count]


@pytest.mark.parametrize("extent", ["5", "?"])
@pytest.mark.parametrize("offset", [0, 4])
def test_outputs_fill_buffers_and_nothing_after_them(load, compiled, extent, offset):
    x = floats_at(offset, X.size).reshape(X.shape)
    x[:] = X
    rooms = [floats_at(offset, 40) for _ in range(4)]
    with load(compiled(MIXED.replace("EXTENT", extent))) as model:
        buffers = model.run_into([x], map(buffer_of, rooms))
        assert [buffer.shape[:2] for buffer in buffers] == [[5, 3]] * 4
        model.run(X + 100)  # It must have let go of them.
    for room, expected in zip(rooms, [-X, X, 2 * X, 2 * X], strict=True):
        assert room.tolist() == [*expected.flat] + [UNTOUCHED] * 25
    np.testing.assert_array_equal(x, X)


def test_an_output_is_no_view_of_an_input_or_of_another(load, compiled):
    x = floats_at(0, X.size).reshape(X.shape)
    x[:] = X
    with load(compiled(MIXED.replace("EXTENT", "5"))) as model:
        _, same, first, second = model.run(x)
    x[:] = first[:] = 0
    np.testing.assert_array_equal([same, second], [X, 2 * X])


def test_an_update_in_place_leaves_the_callers_input_alone(load, compiled):
    source = """def @main(%x: Tensor[(1, 4), float32], %start: Tensor[(1), int64]) {
      write_rows(%x, %start, ones(shape=[1, 2], dtype="float32"), axis=1)
    }"""
    x, room = floats_at(0, 4).reshape(1, 4), floats_at(0, 4)
    with load(compiled(source)) as model:
        model.run_into([x, np.array([1])], [buffer_of(room)])
    assert room.tolist() == [UNTOUCHED, 1, 1, UNTOUCHED]
    assert x.tolist() == [[UNTOUCHED] * 4]


def test_one_buffer_serves_every_size_that_fits(load, compiled):
    room = floats_at(0, X.size)
    with load(compiled(DOUBLE.replace("EXTENT", "?"))) as model:
        for rows in (2, 5, 0, 1):
            [buffer] = model.run_into([X[:rows] + rows], [buffer_of(room)])
            assert buffer.shape[:2] == [rows, 3]
            assert room[: 3 * rows].tolist() == [*(2 * (X[:rows] + rows)).flat]


def test_each_bad_buffer_is_named(load, compiled):
    room = floats_at(0, X.size)
    with load(compiled(DOUBLE.replace("EXTENT", "?"))) as model:
        for buffers, complaint in [
            ([], "the model has 1 inputs and 1 outputs, and the call has 1 and 0"),
            ([buffer_of(room[:-1])], r"float32\[5, 3\] needs 60 bytes, and its buffer has 56"),
            ([Buffer(None, 60, HOST)], "its buffer has 0"),
            ([Buffer(room.ctypes.data, 60, CUDA)], "output .* is on device 0 of DLPack's type 2"),
        ]:
            with pytest.raises(RefusalError, match=f"^2: .*{complaint}"):
                model.run_into([X], buffers)
        assert set(room) == {UNTOUCHED}
        model.run_into([X], [buffer_of(room)])
    assert room.tolist() == [*(2 * X).flat]


def test_a_cpus_outputs_stay_on_the_host(load, compiled):
    with load(compiled(DOUBLE.replace("EXTENT", "5"))) as model:
        model.keep_outputs_on_gpu(1)
        np.testing.assert_array_equal(model.run(X)[0], 2 * X)


@pytest.mark.parametrize("extent", ["5", "?"])
def test_tensors_stay_on_a_gpu_from_call_to_call(alone, compiled, extent):
    printed = alone(
        compiled(DOUBLE.replace("EXTENT", extent), "--target=cuda"),
        """
x = np.arange(15, dtype=np.float32).reshape(5, 3)
with load(b"cuda-emulated") as model:
    model.keep_outputs_on_gpu(1)
    [twice] = model.call(x)
    [room] = model.call(twice.tensor)
    for each in (twice.tensor, room.tensor):
        assert (each.device_type, each.device_id, each.shape[:2]) == (CUDA, 0, [5, 3])

    model.keep_outputs_on_gpu(0)
    np.testing.assert_array_equal(model.run(room.tensor)[0], 8 * x)
    model.run_into([-x], [Buffer(room.tensor.data, x.nbytes, CUDA)])
    np.testing.assert_array_equal(model.run(room.tensor)[0], -4 * x)
    on_host = np.zeros_like(x)
    model.run_into([twice.tensor], [buffer_of(on_host)])
    np.testing.assert_array_equal(on_host, 4 * x)

    for field, value in [("device_id", 1), ("strides", (c.c_int64 * 2)(1, 5))]:
        spoilt = Tensor.from_buffer_copy(twice.tensor)
        setattr(spoilt, field, value)
        try:
            model.run(spoilt)
        except RefusalError as error:
            print(error)
    room.free()
twice.free()  # After its model.""",
    )
    elsewhere, strided = printed.splitlines()
    assert elsewhere.endswith("copy it to the host's memory, or to CUDA's device 0")
    assert strided.startswith('2: input "x": it is on a GPU, and so must be dense')
