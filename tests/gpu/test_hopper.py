"""The kernels for sm_90a, under each of their schedules, at sizes that no tile divides."""

import itertools

import pytest

from tenon._api import v1
from tests.farm.site import call, open_channel
from tests.support.ptxas import machine_code, spilled_bytes

PRODUCT = """fn (%a: Tensor[(490, 600), float16], %b: Tensor[(600, 328), float16],
                 %c: Tensor[(328), float16], %d: Tensor[(490, 328), float16]) {
               nn.relu(matmul(%a, %b) + %c + %d)
             }"""
CONVOLUTION = """fn (%x: Tensor[(3, 13, 11, 72), bfloat16], %w: Tensor[(3, 2, 72, 136), bfloat16]) {
                   cast(nn.conv2d(%x, %w, padding=[1, 0, 1, 1], data_layout="NHWC",
                                  kernel_layout="HWIO"), dtype="float32")
                 }"""
# More tiles than the GPU has room for, so that each block takes several.
MANY_TILES = (
    "fn (%a: Tensor[(9200, 72), float16], %b: Tensor[(72, 264), float16]) { matmul(%a, %b) }"
)
ATTENTION = """fn (%q: Tensor[({heads}, 150, {width}), float16],
                   %k: Tensor[({heads}, {keys}, {width}), float16],
                   %v: Tensor[({heads}, {keys}, {width}), float16]) {{
                 matmul(nn.softmax(matmul(%q, transpose(%k, axes=[0, 2, 1])) * 0.5f16), %v)
               }}"""


class Program:
    """One of a single kernel, on the emulated H100."""

    def __init__(self, channel, text):
        self._channel = channel
        self._source = {"text": {"file_name": "model.rly", "text": text.encode()}}
        (self._kernel,) = self._perform("COMPILE", {"lists_knobs": True}).compile.tunable

    def options(self, knob, **settings):
        (kernel,) = self._perform("COMPILE", self._tuning(settings)).compile.tunable
        return next((list(each.options) for each in kernel.knobs if each.name == knob), [])

    def check(self, **settings):
        result = self._perform("CHECK", self._tuning(settings), emit="ptx")
        assert result.execution.check.passed, settings
        assert dict(result.compile.tunable[0].schedule.settings) == settings
        pieces = call(
            self._channel, "Blobs.Download", v1.DownloadRequest(blob=result.compile.emitted)
        )
        ptx = b"".join(each.data for each in pieces).decode()
        assert list(spilled_bytes(ptx).values()) == [0], settings
        return ptx

    def _tuning(self, settings):
        schedule = self._kernel.schedule
        own = {"symbol": schedule.symbol, "device": schedule.device, "settings": settings}
        return {"lists_knobs": True, "schedules": [own]}

    def _perform(self, kind, tuning, emit=""):
        targets = {"targets": ["llvm", "cuda -arch=sm_90"], "default_device": "cuda"}
        model = {"source": self._source, "targets": targets, "tuning": tuning, "emit": emit}
        spec = {"kind": f"JOB_KIND_{kind}", "compile": model, "emulate": True}
        *_, last = call(self._channel, "Jobs.SubmitAndWatch", v1.SubmitRequest(spec=spec))
        assert not last.HasField("error"), (tuning, last.error.message)
        return last.result


@pytest.fixture
def program(farm):
    with open_channel(farm.address) as channel:
        yield lambda text: Program(channel, text)


@pytest.mark.parametrize("text", [PRODUCT, CONVOLUTION], ids=["product", "convolution"])
def test_every_tile_is_right(program, text):
    product = program(text)
    tiles = product.options("tile")
    assert len(tiles) >= 8
    for tile in tiles:
        ptx = product.check(tile=tile, splits=1)
    assert "HGMMA" in machine_code(ptx)


@pytest.mark.parametrize("text", [PRODUCT, CONVOLUTION], ids=["product", "convolution"])
@pytest.mark.parametrize(("tile", "splits"), [(640642, 2), (640642, 4), (1281281, 8), (1282561, 2)])
def test_blocks_may_split_the_depth(program, text, tile, splits):
    assert "ld.shared::cluster" in program(text).check(tile=tile, splits=splits)


@pytest.mark.parametrize(
    "text", [PRODUCT, CONVOLUTION, MANY_TILES], ids=["product", "convolution", "many"]
)
@pytest.mark.parametrize("tile", [1281281, 1282561])
def test_blocks_may_share_their_copies(program, text, tile):
    assert "multicast" in program(text).check(tile=tile, splits=1, paired=1)


def test_a_block_takes_tile_after_tile(program):
    assert "%nctaid.x" in program(MANY_TILES).check(tile=640642)


def test_the_weights_may_be_prefetched(program):
    assert "prefetch.tensor" in program(PRODUCT).check(tile=1281281, prefetched=8)


@pytest.mark.parametrize("width", [24, 128])
def test_every_schedule_of_attention_is_right(program, width):
    attention = program(ATTENTION.format(heads=2, keys=333, width=width))
    for groups, keys in itertools.product(attention.options("groups"), attention.options("keys")):
        ptx = attention.check(groups=groups, keys=keys)
    assert "HGMMA" in machine_code(ptx)
    attention.check(groups=2, alternates=0)


@pytest.mark.parametrize("keys", [40, 140])
def test_a_block_of_attention_takes_job_after_job(program, keys):
    assert "%nctaid.x" in program(ATTENTION.format(heads=70, keys=keys, width=8)).check(groups=2)
