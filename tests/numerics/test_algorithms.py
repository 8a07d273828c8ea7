"""Operators with loops of their own: one artifact for every size, on each kind of device."""

import ml_dtypes
import numpy as np
import pytest

import tenon
from tests.support.models.agreement import run_onnxruntime
from tests.support.models.inputs import normal
from tests.support.models.onnx_text import parse, require_agreement_on

RANDOM = np.random.default_rng(0)


@pytest.fixture
def compile_text(compile_model):
    """Gives a model and its file."""
    return lambda text: compile_model(parse(text))


def coarse(*shape, dtype=np.float32):
    """With many ties."""
    return RANDOM.integers(-20, 20, shape).astype(dtype)


def boxes(*shape, side=40):
    """Any corner may come first."""
    return RANDOM.integers(0, side, (*shape, 4)).astype(np.float32)


def test_top_k_for_any_length_and_any_k(compile_text):
    model, path = compile_text("""
        g (float[a, n] x, int64[n, a] y, int64[1] k)
            => (float[] u, int64[] i, int64[] v, int64[] j) {
            u, i = TopK(x, k)
            v, j = TopK<axis=0, largest=0>(y, k)
        }""")
    sizes = [
        (1, 1, 1),
        (3, 2, 2),
        (2, 13, 13),
        (2, 64, 33),
        (2, 300, 1),
        (1, 1000, 7),
        (1, 999, 100),
    ]
    inputs = [
        {"x": x, "y": coarse(n, a, dtype=np.int64) << 40, "k": np.array([k])}
        for a, n, k in sizes
        for x in (coarse(a, n), np.sort(normal(a, n)))
    ]
    require_agreement_on(model, path, inputs, 0)
    for a, n in [(2, 0), (0, 5), (2, 70)]:
        found = model.run(x=coarse(a, n), y=coarse(n, a, dtype=np.int64), k=np.array([0]))
        assert (found["u"].shape, found["j"].shape) == ((a, 0), (0, a))
    with pytest.raises(tenon.InputError, match=r"u: .*its k is more than"):
        model.run(inputs[0] | {"k": np.array([2])})


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int8", "uint64"])
def test_sorting_is_stable_and_puts_nan_above_all(client, tmp_path, dtype):
    (tmp_path / "sort.rly").write_text(f"""#[version = "0.0.5"]
        def @main(%x: Tensor[(?), {dtype}], %k: Tensor[(0, ?), uint8]) {{
            (argsort(%x), argsort(%x, is_ascend=False), argtopk(%x, %k),
                argtopk(%x, %k, is_ascend=True))
        }}""")
    x = coarse(500, dtype=np.int64)
    if "float" in dtype:
        x = np.where(x < -15, RANDOM.choice([np.nan, -np.nan, np.inf, -np.inf, -0.0], 500), x)
    x = x.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    ranks = np.unique(x.astype(np.float64) if "float" in dtype else x, return_inverse=True)[1]
    up, down = np.argsort(ranks, kind="stable"), np.argsort(-ranks, kind="stable")
    found = client.compile(tmp_path / "sort.rly").run(x, np.zeros((0, 40), np.uint8))
    for ours, expected in zip(found.values(), [up, down, down[:40], up[:40]], strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_running_totals_and_masks(compile_text):
    model, path = compile_text("""
        g (float[a, n] x) => (float[] down, float[] back, int64[] places, float[] kept) {
            down = CumSum(x, zero)
            back = CumSum<reverse=1, exclusive=1>(x, one)
            mask = Greater(x, nought)
            places = NonZero(mask)
            flat = Reshape(mask, minus_ones)
            kept = Compress(x, flat)
        }""")
    arrays = [coarse(*shape) for shape in [(1, 1), (0, 3), (5, 1), (3, 17), (2, 1100)]]
    arrays += [-np.ones((4, 64), np.float32), np.ones((4, 64), np.float32), coarse(9, 99) - 18]
    require_agreement_on(model, path, [{"x": x} for x in arrays], 0)


def test_running_totals_of_halves_round_once(client):
    model = client.compile(parse("g (float16[n] x) => (float16[] y) { y = CumSum(x, zero) }"))
    assert model.run(np.ones(5000, np.float16))["y"][-1] == 5000


def test_running_totals_of_extents_decide_a_shape(client):
    text = """
        g (float[a, b] x) => (float[] y) {
            extents = Shape(x)
            totals = CumSum(extents, zero)
            y = ConstantOfShape(totals)
        }"""
    assert client.compile(parse(text)).run(coarse(2, 3))["y"].shape == (2, 5)
    assert client.compile(parse(text), dims={"a": 2, "b": 3}).outputs[0].shape == (2, 5)


@pytest.mark.parametrize("attributes", ["sorted=1", "sorted=0, axis=1"])
def test_unique(compile_text, attributes):
    model, path = compile_text(f"""
        g (float[a, n] x) => (float[] y, int64[] first, int64[] inverse, int64[] counts) {{
            y, first, inverse, counts = Unique<{attributes}>(x)
        }}""")
    shapes = [(1, 1), (1, 9), (3, 100), (300, 5)]
    require_agreement_on(model, path, [{"x": coarse(*shape) // 15} for shape in shapes], 0)
    assert [each.size for each in model.run(coarse(2, 0)).values()] == [0] * 4


@pytest.mark.parametrize("rest", ["", ", least"])
def test_non_max_suppression(compile_text, rest):
    model, path = compile_text(f"""
        g (float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] overlap,
            float[1] least)
            => (int64[] y) {{
            y = NonMaxSuppression<center_point_box={int(not rest)}>(
                boxes, scores, most, overlap{rest})
        }}""")
    sizes = [(1, 1, 1, 5), (2, 3, 70, 4), (1, 1, 300, 2**63 - 1), (1, 2, 9, 0), (1, 2, 0, 3)]
    inputs = [
        {"boxes": boxes(b, n), "scores": coarse(b, c, n), "most": np.array([most])}
        | {"overlap": np.float32([0.5]), "least": np.float32([least])}
        for b, c, n, most in sizes
        for least in (-10, 99)
    ]
    require_agreement_on(model, path, inputs)
    assert model.check(inputs[2])
    with pytest.raises(tenon.InputError, match="its boxes do not fit its scores"):
        model.run(inputs[2] | {"boxes": boxes(2, 69)})


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
def test_scattering(compile_text, reduction):
    model, path = compile_text(f"""
        g (float[a, b] x, int64[n, 1] rows, int64[n, b] places, float[n, b] new)
            => (float[] y, float[] z) {{
            y = ScatterND<reduction="{reduction}">(x, rows, new)
            z = ScatterElements<reduction="{reduction}">(x, places, new)
        }}""")
    inputs = [
        {"x": coarse(a, b), "new": coarse(n, b)}
        | {"rows": RANDOM.integers(-a, a, (n, 1)), "places": RANDOM.integers(-a, a, (n, b))}
        for a, b, n in [(1, 1, 1), (3, 2, 0), (4, 17, 9), (2, 300, 5)]
    ]
    require_agreement_on(model, path, inputs, 0)
    with pytest.raises(tenon.InputError, match="y: index 4 is out of range"):
        model.run(inputs[2] | {"rows": np.full((9, 1), 4)})
    with pytest.raises(tenon.InputError, match="no element to update"):
        model.run(inputs[2] | {"x": coarse(0, 17)})


@pytest.mark.parametrize("size", ["4", "n"])
def test_an_update_in_place_changes_nothing_that_is_still_needed(client, save, size):
    path = save(
        parse(f"""
        g (float[{size}] x, float[1] new, int64 turns) => (
            float[] of_input, float[] of_weight, float[] a, float[] of_output, float[] view,
            float[] of_viewed, float[] chained, float[] of_state, float[] states, float[] c
        ) <float[3] weight = {{1, 2, 3}}> {{
            of_input = ScatterElements(x, zeros, new)
            of_weight = ScatterElements<reduction="add">(weight, zeros, new)
            a = Neg(x)
            of_output = ScatterElements(a, zeros, new)
            b = Exp(x)
            view = Unsqueeze(b, zeros)
            of_viewed = ScatterElements(b, zeros, new)
            dead = Abs(x)
            once = ScatterElements(dead, zeros, new)
            chained = ScatterElements<reduction="add">(once, ones, new)
            c = Tanh(x)
            of_state, states = Loop(turns, yes, c) <body = turn (int64 i, bool go, float[] state)
                => (bool again, float[] next, float[] row) {{
                again = Identity(go)
                next = ScatterElements<reduction="add">(state, ones, new)
                fixed = ScatterElements<reduction="add">(a, ones, new)
                row = Add(state, fixed)
            }}>
        }}""")
    )
    inputs = {"x": normal(4), "new": np.float32([5]), "turns": np.array(3)}
    model = client.compile(path)
    require_agreement_on(model, path, [inputs] * 2)
    assert model.bench(inputs, min_time=0.001).checked


@pytest.mark.parametrize(
    "attributes",
    [
        "sampling_ratio=0",
        'sampling_ratio=2, coordinate_transformation_mode="output_half_pixel"',
        'sampling_ratio=0, mode="max"',
    ],
)
def test_roi_align(compile_text, attributes):
    model, path = compile_text(f"""
        g (float[b, c, h, w] x, float[n, 4] corners, int64[n] images) => (float[] y) {{
            y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, {attributes}>
                (x, corners, images)
        }}""")

    def given(n, *shape):
        low = RANDOM.uniform(-15, 15, (n, 2))
        corners = np.concatenate([low, low + RANDOM.uniform(0, 40, (n, 2))], 1).astype(np.float32)
        return {
            "x": normal(*shape),
            "corners": corners,
            "images": RANDOM.integers(shape[0], size=n),
        }

    inputs = [given(7, 2, 19, 9, 11), given(2, 1, 1, 1, 1), given(1, 1, 260, 4, 3)]
    require_agreement_on(model, path, inputs)
    assert model.run(given(0, 1, 3, 4, 4))["y"].shape == (0, 3, 2, 3)
    wild = np.float32([[-1e30, -1e30, 1e30, 1e30], [np.nan, 0, np.inf, -np.inf]])
    assert not model.run(inputs[1] | {"corners": wild})["y"][1].any()
    with pytest.raises(tenon.InputError, match="y: index 1 is out of range"):
        model.run(inputs[1] | {"images": np.array([0, 1])})


def test_the_number_of_threads_changes_no_bit(client, save):
    path = save(
        parse("""
        g (float[a, n] x, int64[1] k) => (float[] sums, float[] best, int64[] places) {
            sums = CumSum(x, zero)
            best, places = TopK(x, k)
        }""")
    )
    inputs = {"x": normal(50, 3000), "k": np.array([20])}
    expected = run_onnxruntime(path, inputs)
    for threads in (1, 2):
        found = client.compile(path, threads=threads).run(inputs)
        for name, values in expected.items():
            np.testing.assert_array_equal(found[name], values)
