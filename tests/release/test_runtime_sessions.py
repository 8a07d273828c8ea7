"""libtenon_runtime's sessions."""

import ctypes

import numpy as np
import onnx
import pytest

from examples.make_tiny_decoder import VOCABULARY, tiny_decoder
from tests.release.runtime_binding import Buffer, RefusalError, Session, buffer_of
from tests.support.models.agreement import run_onnxruntime

CACHES = range(1, 5)  # The decoder's inputs that are state, and its outputs too.
KEPT = [None] * len(CACHES)
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=(2, 40))

RUNNING_SUM = """<ir_version: 10, opset_import: ["": 21]>
    g (float[3] sum, float[3] x) => (float[3] y, float[3] new_sum) {
        new_sum = Add(sum, x)
        y = Neg(new_sum)
    }"""


@pytest.fixture
def decoder(farm, save, tmp_path):
    """Gives its artifact for some flags."""

    def compile_decoder(*flags):
        state = "--state=present.*=past_key_values.*"
        farm.json("compile", save(tiny_decoder()), state, *flags, "-o", tmp_path / "decoder.tenon")
        return tmp_path / "decoder.tenon"

    return compile_decoder


@pytest.fixture
def running_sum(farm, save, tmp_path):
    source = save(onnx.parser.parse_model(RUNNING_SUM))
    farm.json("compile", source, "--state=new_sum=sum", "-o", tmp_path / "sum.tenon")
    return tmp_path / "sum.tenon"


@pytest.fixture
def expected(save):
    """ONNX Runtime's logits and caches, from one call on all the tokens."""
    model = tiny_decoder()
    empty = {port.name: np.zeros((2, 2, 0, 32), np.float32) for port in model.graph.input[1:]}
    outputs = run_onnxruntime(save(model, "whole.onnx"), {"input_ids": TOKENS} | empty)
    return list(outputs.values())


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4, strict=True)


def test_a_prompt_and_its_steps_give_what_one_call_does(load, decoder, expected):
    with load(decoder()) as model, Session(model) as session:
        assert [model.state_input(output) for output in range(6)] == [-1, *CACHES, -1]
        for span in [slice(0, 5), *(slice(i, i + 1) for i in range(5, 40))]:
            logits, *rest = session.run(TOKENS[:, span], *KEPT)
            assert rest == KEPT
            assert_close(logits, expected[0][:, span])
        for cache in CACHES:
            assert_close(session.state(cache), expected[cache])


def test_a_call_outside_a_session_takes_and_gives_the_state(load, decoder, expected):
    with load(decoder()) as model:
        outputs = model.run(TOKENS[:, 30:], *(cache[:, :, :30] for cache in expected[1:]))
    for found, whole in zip(outputs, [expected[0][:, 30:], *expected[1:]], strict=True):
        assert_close(found, whole)


def test_sessions_do_not_mix_and_one_goes_on_from_anothers_state(load, decoder, expected):
    with load(decoder()) as model, Session(model) as first, Session(model) as second:
        for i in range(10):
            for row, session in enumerate([first, second]):
                logits, *_ = session.run(TOKENS[row : row + 1, i : i + 1], *KEPT)
                assert_close(logits[0, 0], expected[0][row, i])
        logits, *_ = second.run(TOKENS[:1, 10:20], *map(first.state, CACHES))
        assert_close(logits, expected[0][:1, 10:20])
        assert_close(second.run(TOKENS[:1, 20:], *KEPT)[0], expected[0][:1, 20:])
        assert_close(first.state(1), expected[1][:1, :, :10])


def test_a_call_that_fails_leaves_the_state(load, decoder, expected):
    room = np.zeros((2, 1, VOCABULARY), np.float32)
    ignored = [Buffer()] * len(CACHES)
    with load(decoder()) as model, Session(model) as session:
        session.run(TOKENS[:, :5], *KEPT)
        for inputs, complaint in [
            ([None, *KEPT], 'no value was given for input "input_ids"'),
            ([TOKENS], "the model has 5 inputs and 5 outputs, and the call has 1 and 5"),
            ([np.full((2, 1), VOCABULARY), *KEPT], "index 256 is out of range"),
            ([TOKENS[:, 5:7], *KEPT], 'output "logits": .* needs 4096 bytes'),
        ]:
            with pytest.raises(RefusalError, match=f"^2: .*{complaint}"):
                session.run_into(inputs, [buffer_of(room), *ignored])
        with pytest.raises(RefusalError, match="out of range"):
            session.run(np.full((2, 1), VOCABULARY), *KEPT)
        buffer, *_ = session.run_into([TOKENS[:, 5:6], *KEPT], [buffer_of(room), *ignored])
        assert buffer.shape[:3] == [2, 1, VOCABULARY]
    assert_close(room, expected[0][:, 5:6])


def test_a_recurrent_state_starts_as_zeros_and_again_after_a_reset(load, running_sum):
    x = np.float32([1, 2, 3])
    with load(running_sum) as model, Session(model) as session:
        assert [model.state_input(output) for output in range(2)] == [-1, 0]
        for _ in range(2):
            assert session.state(0) is None
            assert [session.run(None, x)[0][0] for _ in range(3)] == [-1, -2, -3]
            assert session.state(0).tolist() == [3, 6, 9]
            session.reset()
        with pytest.raises(RefusalError, match=r"^2: input 1 is no state"):
            session.state(1)


def test_a_session_shares_no_memory_with_its_caller(load, running_sum):
    ones = np.ones(3, np.float32)
    with load(running_sum) as model, Session(model) as session:
        [_, given] = model.run(ones, ones)  # An output is aligned, and so is read in place.
        session.run(given, ones)
        assert given.tolist() == [2, 2, 2]
        given[:] = session.state(0)[:] = 0
        assert session.run(None, ones)[0].tolist() == [-4, -4, -4]


def test_a_session_keeps_its_model_loaded(load, running_sum):
    with load(running_sum) as model:
        session = Session(model)
    with session:
        assert session.run(None, np.float32([1, 2, 3]))[0].tolist() == [-1, -2, -3]


def test_null_is_refused_or_ignored(load, running_sum):
    zero, place = ctypes.c_size_t(0), ctypes.c_void_p(1)
    with load(running_sum) as model:
        library = model.library
        assert library.tenon_session_open(None, ctypes.byref(place)) == 2
        assert not place
        assert library.tenon_session_open(model.handle, None) == 2
        assert library.tenon_session_state(None, zero, ctypes.byref(place)) == 2
        for run in ("tenon_run_into", "tenon_session_run", "tenon_session_run_into"):
            assert getattr(library, run)(None, None, zero, None, zero) == 2
        assert library.tenon_state_input(None, zero) == -1
        library.tenon_keep_outputs_on_gpu(None, 1)
        library.tenon_session_reset(None)
        library.tenon_session_close(None)


def test_a_gpu_keeps_the_state(alone, decoder, expected, tmp_path):
    alone(
        decoder("--target=cuda"),
        f"""
tokens, kept = np.array({TOKENS.tolist()}), {KEPT}
with load(b"cuda-emulated") as model, Session(model) as session:
    model.keep_outputs_on_gpu(1)
    logits, *rest = session.call(tokens[:, :2], *kept)
    assert (logits.tensor.device_type, rest) == (CUDA, kept)
    logits.free()
    model.keep_outputs_on_gpu(0)
    logits, *_ = session.run(tokens[:, 2:3], *kept)
    np.savez({str(tmp_path / "found.npz")!r}, logits=logits, key=session.state(1))""",
    )
    found = np.load(tmp_path / "found.npz")
    assert_close(found["logits"], expected[0][:, 2:3])
    assert_close(found["key"], expected[1][:, :, :3])
