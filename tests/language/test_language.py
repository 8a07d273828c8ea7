"""Graph text, from the `tenon` command to a runner: its operators' names, and its limits."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.models.agreement import require_agreement, run_tenon, save_tensors
from tests.support.models.inputs import normal

LISTS = Path(__file__).parents[2] / "examples/lists.rly"
INPUT_FAULT = 2
FARM_FAULT = 3

X, V, W = normal(2, 3, 4, 6, seed=1), normal(3, seed=2), normal(6, seed=3)
PER_CHANNEL = V[:, None, None]


def standardised(x, mean, variance):
    return (x - mean) / np.sqrt(variance + 1e-5)


def window_sums(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3)).sum((4, 5))


# Relay's spellings, and what NumPy makes of them.
OPERATORS = {
    "copy(%x)": X,
    "clip(%x, a_min=-0.5, a_max=1)": X.clip(-0.5, 1),
    "rsqrt(abs(%x))": 1 / np.sqrt(np.abs(X)),
    "nn.leaky_relu(%x, alpha=0.1)": np.where(X < 0, X * np.float32(0.1), X),
    "floor_divide(%x, 0.5)": np.floor(X * 2),
    'floor_divide(cast(%x * 9f, dtype="int32"), -2)': (X * 9).astype(np.int32) // -2,
    "logical_xor(%x > 0f, %w < 0f)": (X > 0) ^ (W < 0),
    'zeros(shape=[2], dtype="int8")': np.zeros(2, np.int8),
    'ones(shape=[], dtype="bool")': np.array(True),
    'full(3, shape=[1, 2], dtype="float32")': np.full((1, 2), 3, np.float32),
    "zeros_like(%x)": np.zeros_like(X),
    "ones_like(%v)": np.ones_like(V),
    "full_like(%x, 7)": np.full_like(X, 7),
    "split(%x, indices_or_sections=3, axis=3).1": X[..., 2:4],
    "split(%x, indices_or_sections=[1, 5], axis=-1).2": X[..., 5:],
    "stack((%v, -%v), axis=1)": np.stack([V, -V], 1),
    "nn.batch_flatten(%x)": X.reshape(2, -1),
    "reshape(%x, newshape=[-3, -2])": X.reshape(6, 4, 6),
    "reshape(%x, newshape=[0, 0, -4, 2, -1, 0])": X.reshape(2, 3, 2, 2, 6),
    "squeeze(expand_dims(%v, axis=0, num_newaxis=2), axis=[1])": V[None],
    'strided_slice(%x, begin=[1, 1], end=[-1, 1], slice_mode="size")': X[1:, 1:2],
    "take(%x, stack((7, -1)))": X.take([7, -1]),
    'take(%v, stack((7, -1)), axis=0, mode="clip")': V.take([7, -1], mode="clip"),
    'take(%v, stack((7, -5)), axis=0, mode="wrap")': V.take([7, -5], mode="wrap"),
    'nn.pad(%w, 0, pad_width=[[2, 3]], pad_mode="edge")': np.pad(W, (2, 3), "edge"),
    'nn.pad(%w, 0, pad_width=[[2, 3]], pad_mode="reflect")': np.pad(W, (2, 3), "reflect"),
    "sum(%x, axis=1, exclude=True)": X.sum((0, 2, 3)),
    "nn.dense(%x, stack((%w, -%w)), units=2)": X @ np.stack([W, -W], 1),
    "nn.matmul(%x, %x, transpose_a=True)": X.swapaxes(2, 3) @ X,
    "nn.batch_matmul(%x, %x)": X @ X.swapaxes(2, 3),
    "nn.bias_add(%x, %v)": X + PER_CHANNEL,
    "nn.batch_norm(%x, %v, -%v, %v * 2f, abs(%v)).0": (
        standardised(X, PER_CHANNEL * 2, np.abs(PER_CHANNEL)) * PER_CHANNEL - PER_CHANNEL
    ),
    "nn.layer_norm(%x, %w, -%w)": (
        standardised(X, X.mean(3, keepdims=True), X.var(3, keepdims=True)) * W - W
    ),
    "nn.log_softmax(%x, axis=1)": X - np.log(np.exp(X).sum(1, keepdims=True)),
    "nn.global_avg_pool2d(%x)": X.mean((2, 3), keepdims=True),
    'nn.global_max_pool2d(%x, layout="NHWC")': X.max((1, 2), keepdims=True),
    'nn.conv2d(%x, ones(shape=[3, 1, 3, 3], dtype="float32"), groups=3, padding=[1, 1])': (
        window_sums(X)
    ),
}


@pytest.fixture
def write(tmp_path):
    def write_module(text):
        (tmp_path / "net.rly").write_text(text)
        return tmp_path / "net.rly"

    return write_module


@pytest.mark.parametrize("extents", [("2, 3, 4, 6", "3", "6"), ("?, ?, ?, ?", "?", "?")], ids=str)
def test_relay_names_agree_with_numpy(farm, write, tmp_path, extents):
    parameters = "%x: Tensor[({}), float32], %v: Tensor[({}), float32], %w: Tensor[({}), float32]"
    module = write(f"def @main({parameters.format(*extents)}) {{ ({', '.join(OPERATORS)}) }}")
    farm.json("compile", module, "-o", tmp_path / "net.tenon")
    found = run_tenon(farm, tmp_path / "net.tenon", {"x": X, "v": V, "w": W})
    require_agreement(dict(zip(OPERATORS, found.values(), strict=True)), OPERATORS, 1e-5)


def test_a_list_of_a_hundred_thousand_cells(farm):
    found = run_tenon(farm, LISTS, {"n": np.array(100_000)})
    assert found["sum"] == 100_000 * 100_001 * 200_001 // 6


def test_runaway_recursion_is_refused(farm, tmp_path):
    inputs = save_tensors(tmp_path / "n.npz", {"n": np.array(10**12)})
    result = farm.call("run", LISTS, "--input", inputs)
    assert result.returncode == INPUT_FAULT
    assert f"{LISTS}:8:" in result.stderr
    assert "limit of stack depth, which is 1000000 calls" in result.stderr
    assert run_tenon(farm, LISTS, {"n": np.array(3)})["sum"] == 14


def test_an_endless_tail_call_runs_until_its_deadline(farm, write):
    module = write("def @spin(%n: int32) -> int32 { @spin(%n + 1) } def @main() { @spin(0) }")
    artifact = module.with_suffix(".tenon")  # So that the job's first stage is to run.
    farm.json("compile", module, "-o", artifact)
    result = farm.call("run", artifact, "--timeout", "2s")
    assert result.returncode == FARM_FAULT
    assert "passed its timeout of 2s while running" in result.stderr
    assert run_tenon(farm, LISTS, {"n": np.array(3)})["sum"] == 14


def test_nesting_past_the_limit_is_refused(farm, write):
    def nested(depth):
        return write("if (False) { 0 } else { " * depth + "7" + " }" * depth)

    assert run_tenon(farm, nested(200), {})["output0"] == 7
    for depth in [201, 100_000]:
        result = farm.call("run", nested(depth))
        assert result.returncode == INPUT_FAULT
        assert "more than 200 deep" in result.stderr


def test_a_long_chain_of_lets_runs(farm, write):
    module = write(
        "let %r = ref(0); " + "ref_write(%r, ref_read(%r) + 1); " * 20_000 + "ref_read(%r)"
    )
    assert run_tenon(farm, module, {})["output0"] == 20_000


def test_check_and_bench_need_open_extents_bound(farm, write):
    module = write("def @main(%x: Tensor[(?, 3), float32]) { nn.softmax(%x) }")
    for command in ["check", "bench"]:
        result = farm.call(command, module)
        assert result.returncode == INPUT_FAULT
        assert "--shape" in result.stderr + result.stdout
        assert farm.call(command, module, "--shape", "x=5x3").returncode == 0


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("call { op: 'abs' arguments: 9 }", "not to an earlier one"),
        ("call { op: 'abs' arguments: 1 }", "not to an earlier one"),
        ("call { op: 'add' arguments: 0 }", "takes 2 arguments"),
    ],
    ids=["bad index", "cycle", "wrong arity"],
)
def test_a_malformed_module_is_an_input_error(farm, tmp_path, node, cause):
    (tmp_path / "bad.txtpb").write_text(f"""
        nodes {{ variable {{ name: 'x' type {{ tensor {{ dtype: 'int8' }} }} }} }}
        nodes {{ {node} }}
        nodes {{ function {{ parameters: 0 body: 1 }} }}
        globals {{ name: 'main' function: 2 }}""")
    result = farm.call("plan", tmp_path / "bad.txtpb")
    assert result.returncode == INPUT_FAULT
    assert cause in result.stderr
