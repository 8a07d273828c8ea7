"""--precision computes a float32 model in less."""

import numpy as np
import pytest

import tenon

each_device = pytest.mark.parametrize("target", ["llvm", "cuda"])


@pytest.fixture
def run(client, tmp_path):
    def run_program(body, x, target, precision):
        shape = f"({', '.join(map(str, x.shape))})"
        (tmp_path / "model.rly").write_text(f"fn (%x: Tensor[{shape}, float32]) {{ {body} }}")
        model = client.compile(
            tmp_path / "model.rly", target=target, precision=precision, emulate=True
        )
        (output,) = model.run(x).values()
        assert output.dtype == np.float32
        return output

    return run_program


@each_device
@pytest.mark.parametrize(("precision", "rounded"), [("float16", 1 + 2**-9), ("bfloat16", 1)])
def test_operands_are_rounded(run, target, precision, rounded):
    assert run("abs(%x)", np.float32([1 + 2**-9 + 2**-13]), target, precision) == rounded


@each_device
@pytest.mark.parametrize("precision", ["float16", "bfloat16", "tf32"])
@pytest.mark.parametrize("body", ["sum(%x)", "nn.dense(%x, %x)"])
def test_sums_are_float32(run, target, precision, body):
    assert run(body, np.ones((1, 4096), np.float32), target, precision) == 4096


@each_device
def test_constants_saturate(run, target):
    mask = 'full(-3.4e38f, shape=[2], dtype="float32")'
    found = run(
        f"nn.softmax(%x * {mask} + %x * 0f * -3.4e38f)", np.float32([0, 1]), target, "float16"
    )
    assert found.tolist() == [1, 0]


def test_a_check_allows_for_the_precision_and_no_more(client, tmp_path):
    (tmp_path / "model.rly").write_text("fn (%x: Tensor[(999), float32]) { exp(%x) }")
    model = client.compile(tmp_path / "model.rly", precision="bfloat16")
    assert model.check()
    assert not model.check(rtol=1e-4, atol=0)


def test_an_unknown_precision(run):
    with pytest.raises(tenon.InputError, match='no precision "half"; there are float16'):
        run("%x", np.ones(1, np.float32), "llvm", "half")
