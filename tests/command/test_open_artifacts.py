"""One artifact for every size, from the command."""

import json

import pytest

from tests.support.models.agreement import (
    require_agreement,
    run_onnxruntime,
    run_tenon,
    save_tensors,
)
from tests.support.models.inputs import normal
from tests.support.models.open_models import scorer, scorer_inputs


@pytest.fixture
def source(save):
    return save(scorer())


@pytest.fixture
def artifact(farm, source, tmp_path):
    farm.json("compile", source, "--dim", "tokens=1..64", "-o", tmp_path / "open.tenon")
    return tmp_path / "open.tenon"


def complaint(farm, *arguments):
    result = farm.call(*arguments)
    assert result.returncode == 2, result.stderr + result.stdout
    return result.stderr + result.stdout


def test_a_signature_has_names_and_ranges(farm, artifact):
    assert "x: float32[batch, tokens=1..64, 8]" in farm.call("compile", artifact).stdout
    x = farm.json("compile", artifact)["inputs"][0]
    assert x["shape"] == [-1, -1, 8]
    assert x["dims"] == [{"name": "batch"}, {"name": "tokens", "range": [1, 64]}, {"name": ""}]


def test_each_range_has_an_artifact_of_its_own(farm, source):
    flags = ([], ["--dim=tokens=1..64"], ["--dim=tokens=1..65"], ["--dim=tokens=64"])
    assert len({farm.json("compile", source, *each)["artifact"] for each in flags}) == len(flags)


@pytest.mark.parametrize("sizes", [(1, 1), (3, 17), (2, 64), (0, 5)])
def test_it_runs_and_checks_at_any_size(farm, source, artifact, tmp_path, sizes):
    inputs = scorer_inputs(*sizes)
    expected = run_onnxruntime(source, inputs)
    require_agreement(run_tenon(farm, artifact, inputs), expected, 1e-5)
    given, wanted = (
        save_tensors(tmp_path / f"{n}.npz", x) for n, x in enumerate([inputs, expected])
    )
    assert farm.json("check", artifact, "--input", given, "--expect", wanted)["passed"] == 1


@pytest.mark.parametrize(
    "flags",
    [
        ["--dim=batch=2", "--dim=tokens=5"],
        ["--shape=x=2x5x8"],
        ["--shape=bias=2x5", "--dim=batch=2"],
    ],
)
def test_a_benchmark_generates_inputs_of_the_stated_sizes(farm, artifact, flags):
    assert farm.json("bench", artifact, *flags, "--min-time=1ms")["median_ms"] > 0


def test_a_given_input_sizes_the_generated_ones(farm, artifact, tmp_path):
    given = save_tensors(tmp_path / "x.npz", {"x": normal(3, 4, 8)})
    assert farm.json("bench", artifact, "--input", given, "--min-time=1ms")["median_ms"] > 0


def test_it_is_timed_against_a_compile_for_one_size(farm, source, artifact):
    sizes = ["--dim=batch=2", "--dim=tokens=5", "--min-time=1ms"]
    for first, second in ((source, artifact), (artifact, source)):
        result = farm.call("bench", first, "--against", second, *sizes, "--json")
        assert json.loads(result.stdout)["outputs_differ"] is False, result.stderr


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ([], "pass --dim batch=N --dim tokens=N, --shape x=SHAPE or --input x=FILE"),
        (["--dim=batch=2"], "float32[2, tokens, 8] has an open extent; pass --dim tokens=N,"),
        (["--dim=length=2"], 'no open dimension "length"; it has batch, tokens'),
        (["--shape=z=2"], 'stated for "z", and the model has no such input'),
        (["--shape=x=2x5x9"], "stated as [2, 5, 9], and the model takes float32[?, ?, 8]"),
        (["--shape=x=2x5x8", "--shape=bias=2x5", "--dim=tokens=6"], "the inputs make it 5"),
        (["--dim=batch=2", "--dim=tokens=65"], '"x" is [batch=2, tokens=65, 8], and the model'),
        (["--dim=batch=2", "--dim=tokens=1..5"], "tokens takes one size, and no range"),
        (["--dim=batch=1000000000000000", "--dim=tokens=5"], 'input "x"'),
        (["--shape=x=2x5x8", "--target=llvm"], "takes no targets or other options"),
    ],
)
def test_sizes_that_will_not_do_are_explained(farm, artifact, flags, reason):
    assert reason in complaint(farm, "bench", artifact, *flags)


def test_inputs_beyond_the_runners_memory_are_not_generated(farm, artifact):
    result = farm.call("bench", artifact, "--dim=batch=10000000000", "--dim=tokens=64")
    assert result.returncode == 3
    assert "GB at these sizes" in result.stderr


def test_sizes_that_cannot_agree_name_their_inputs(farm, artifact, tmp_path):
    given = save_tensors(tmp_path / "in.npz", {"x": normal(2, 5, 8), "bias": normal(2, 4)})
    said = complaint(farm, "run", artifact, "--input", given)
    assert 'input "x" is [batch=2, tokens=5, 8]' in said
    assert 'input "bias" is [batch=2, tokens=4]' in said


def test_axes_of_one_name_may_still_broadcast(farm, source, artifact):
    inputs = {"x": normal(3, 5, 8), "bias": normal(1, 5)}
    require_agreement(run_tenon(farm, artifact, inputs), run_onnxruntime(source, inputs), 1e-5)


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        *((f"tokens={text}", "NAME=1..512") for text in ("1..", "..5", "1...5", "1-5", "-1..5")),
        ("tokens=9..2", "its least size first"),
        ("length=1..5", 'no open dimension "length"'),
    ],
)
def test_a_bad_range_is_explained(farm, source, flag, reason):
    assert reason in complaint(farm, "compile", source, f"--dim={flag}")


def test_a_model_file_is_bound_by_its_inputs_within_the_range(farm, source, tmp_path):
    given = save_tensors(tmp_path / "in.npz", scorer_inputs(2, 5))
    assert farm.json("check", source, "--input", given, "--dim=tokens=1..5")["passed"] == 1
    said = complaint(farm, "run", source, "--input", given, "--dim=tokens=1..4")
    assert 'input "x" has tokens=5, which is outside 1..4' in said
    assert "pass --dim tokens=N" in complaint(farm, "check", source, "--dim=batch=2")


def test_a_suite_states_ranges_too(farm, client, source):
    settings = source.with_name("tenon.json")
    settings.write_text(json.dumps({"dims": {"batch": 2, "tokens": "1..4"}}))
    folder = source.parent
    assert farm.json("check", folder, "--shape=x=2x4x8")["passed"] == 1
    assert "outside 1..4" in complaint(farm, "check", folder, "--shape=x=2x5x8")
    assert farm.json("check", folder, "--dim=tokens=5")["passed"] == 1
    assert client.check(folder, shapes={"x": (2, 4, 8)})
    assert "outside 1..4" in str(client.check(folder, shapes={"x": (2, 5, 8)}).cases[0].error)


def test_a_modules_open_extents_are_sized_by_shape(farm, tmp_path):
    (tmp_path / "m.rly").write_text("def @main(%x: Tensor[(?, 3), float32]) { abs(%x) }")
    farm.json("compile", tmp_path / "m.rly", "-o", tmp_path / "m.tenon")
    assert "; pass --shape x=SHAPE or --input" in complaint(farm, "bench", tmp_path / "m.tenon")
    assert farm.json("bench", tmp_path / "m.tenon", "--shape=x=5x3", "--min-time=1ms")["samples"]
