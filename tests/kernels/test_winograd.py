"""Each output of Winograd's convolution depends on its own window alone, to within rounding."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.support.models.builder import GraphBuilder

# Neither the channels nor the image fill whole vectors or tiles.
IMAGE = (2, 67, 14, 17)
OUTPUTS = 70
LARGEST = np.finfo(np.float32).max

# SSE2, AVX2, AVX-512's tiles in instructions that more machines have, and this machine's own.
PROCESSORS = ["-mcpu=x86-64", "-mcpu=x86-64-v3", "-mcpu=x86-64-v3 -vector-width=512", ""]
each_side = pytest.mark.parametrize("side", [4, 2])

PLACES = {
    "one element": np.s_[1, 66, 5, 6],
    "one pixel": np.s_[0, :, 8, 3],
    "the last pixel": np.s_[:, 3, -1, -1],
    "the first row": np.s_[:, :, 0],
    "a column of one channel": np.s_[:, 17, :, 9],
    "a lattice": np.s_[:, 0, ::3, ::3],
    **{f"the first {rows} rows": np.s_[:, :, :rows] for rows in (5, 6, 7, 8)},
    **{f"the last {columns} columns": np.s_[..., -columns:] for columns in (5, 6, 7, 8)},
}


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def random_weight():
    """None is near 0, so that even one term is a fair measure of an output's rounding."""
    weight = normal((OUTPUTS, IMAGE[1], 3, 3), seed=1)
    return (weight + np.sign(weight)) / 50


def planted(x, place, value):
    x = x.copy()
    x[place] = value
    return x


def convolve(x, weight, pads):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = sliding_window_view(padded, (3, 3), axis=(2, 3))
    with np.errstate(invalid="ignore"):
        return np.tensordot(windows, weight, [(1, 4, 5), (1, 2, 3)]).transpose(0, 3, 1, 2)


class Layer:
    """A convolution and a bias, compiled for tiles of one side."""

    def __init__(self, client, save, weight, side, processor="", pads=(1, 1, 1, 1), threads=2):
        self.weight, self.pads = weight, pads
        self.bias = normal((OUTPUTS, 1, 1), seed=2) * np.float32(1e-35)
        graph = GraphBuilder()
        y = graph.node("Conv", graph.input("x", IMAGE), graph.constant(weight), pads=pads)
        path = save(graph.model(graph.node("Add", y, graph.constant(self.bias))))
        target = f"llvm {processor} -winograd={side}"
        self.model = client.compile(path, target=target, threads=threads)
        assert f"side={side}" in self.model.emit("fused")

    def run(self, x):
        (found,) = self.model.run(x).values()
        return found

    def assert_right(self, x, case=""):
        """An output's error must be a small share of the magnitudes of its own terms."""
        found = self.run(x)
        exact = convolve(x, self.weight, self.pads) + self.bias
        terms = convolve(abs(x), abs(self.weight), self.pads) + abs(self.bias)
        special = ~np.isfinite(exact)
        np.testing.assert_array_equal(found[special], exact[special], err_msg=case)
        # The others may overflow in float32, by the order of their sums.
        fits = terms < LARGEST
        assert np.all(abs(found[fits] - exact[fits]) <= 1e-5 * terms[fits]), case


@each_side
@pytest.mark.parametrize("processor", PROCESSORS)
def test_an_extreme_input_stays_in_its_windows(client, save, side, processor):
    layer = Layer(client, save, random_weight(), side, processor)
    values = [np.nan, np.inf, -3.4e38, 1e9, -1e6, 1e4]
    for number, (name, place) in enumerate(PLACES.items()):
        for value in values[number % 2 :: 2] if processor else values:
            layer.assert_right(planted(normal(IMAGE), place, value), f"{value} in {name}")


@each_side
def test_data_of_any_scale(client, save, side):
    layer = Layer(client, save, random_weight(), side)
    x = normal(IMAGE)
    layer.assert_right(np.sign(x) * np.float32(1e38) / 4, "the transforms overflow")
    layer.assert_right(planted(x, np.s_[:, :, 4:7, 5:8], 1e-7), "a faint patch")
    for scale in (1e-30, 1e25):
        layer.assert_right(planted(x, PLACES["one pixel"], 1e6) * np.float32(scale), f"{scale}")
    steep = 10 ** np.arange(IMAGE[3], dtype=np.float32)
    layer.assert_right(x * steep, "a steep slope")


@each_side
@pytest.mark.parametrize("pads", [(1, 1, 1, 1), (0, 2, 2, 0), (5, 3, 4, 6)])
def test_a_window_of_zeros_adds_exactly_nothing(client, save, side, pads):
    layer = Layer(client, save, random_weight(), side, pads=pads)
    x = np.maximum(normal(IMAGE), 0) * np.float32(1e9)
    layer.assert_right(x, "only the padding")
    for name, place in PLACES.items():
        layer.assert_right(planted(x, place, 0), f"zeros in {name}")
        layer.assert_right(planted(x * 0, place, 1e9), f"zeros but for {name}")


@each_side
def test_a_filter_that_ignores_the_large_part_of_its_window(client, save, side):
    weight = random_weight()
    for output, tap in np.ndindex(OUTPUTS, 9):
        weight[output, :, tap // 3, tap % 3] *= tap == output % 9
    layer = Layer(client, save, weight, side, pads=(0, 0, 0, 0))
    for name, place in PLACES.items():
        layer.assert_right(planted(normal(IMAGE), place, -1e9), name)


@each_side
def test_a_channel_in_other_units_hides_nothing(client, save, side):
    units = planted(np.ones((IMAGE[1], 1, 1), np.float32), [5, 66], [[[1e7]], [[1e-7]]])
    layer = Layer(client, save, random_weight() / units, side)
    layer.assert_right(planted(normal(IMAGE), PLACES["one element"], 1e6) * units)


@each_side
@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_an_extreme_weight(client, save, side, value):
    weight = planted(random_weight(), np.s_[7, 3, 1], value)
    layer = Layer(client, save, weight, side, pads=(0, 0, 0, 0))
    layer.assert_right(abs(normal(IMAGE)) / 100 + np.float32(0.01))


@each_side
def test_the_thread_count_changes_no_bit(client, save, side):
    x = planted(planted(normal(IMAGE), PLACES["one pixel"], 1e9), PLACES["one element"], np.nan)
    one, three = (Layer(client, save, random_weight(), side, threads=n).run(x) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@each_side
def test_ordinary_data_is_not_computed_directly(client, save, side):
    """A NaN in the last filter has every tile summed directly, which rounds differently."""
    fast = Layer(client, save, random_weight(), side)
    direct = Layer(client, save, planted(random_weight(), -1, np.nan), side)
    x = normal(IMAGE)
    for name, data in {
        "dense": x,
        "sparse": np.maximum(x - 1, 0),
        "flat": np.broadcast_to(x[:, :, :1, :1], IMAGE).copy(),
        "partly zeros": planted(x, PLACES["the last 7 columns"], 0),
        "of uneven channels": x * np.exp(normal((IMAGE[1], 1, 1))),
    }.items():
        differs = fast.run(data) != direct.run(data)
        assert differs[:, :-1, :, :10].any(axis=1).all(), name
