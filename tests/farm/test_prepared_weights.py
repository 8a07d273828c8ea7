"""A runner keeps a large model's prepared weights, and a later load maps them."""

import numpy as np

from tests.support.farm import start_farm
from tests.support.models.agreement import run_tenon
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal

INPUTS = {"x": normal(3, 2100)}


def product(seed):
    graph = GraphBuilder(seed=seed)
    y = graph.node("MatMul", graph.input("x", [3, 2100]), graph.weight(2100, 2100, spread=0.1))
    return graph.model(graph.node("Add", y, graph.weight(2100, spread=1), output="y"))


def test_a_new_runner_maps_them_unless_they_are_damaged(programs, tmp_path, save):
    def run(seed=0):
        model = save(product(seed))
        with start_farm(programs, tmp_path / "farm") as farm:
            found = run_tenon(farm, model, INPUTS)["y"]
            assert farm.json("bench", model, "--min-time=10ms")["checked"]
            return found

    expected = run()
    [file] = (tmp_path / "farm/runner/prepared").iterdir()
    whole, written = file.read_bytes(), file.stat().st_ino
    np.testing.assert_array_equal(run(), expected)
    assert file.stat().st_ino == written

    run(seed=1)
    [other] = set(file.parent.iterdir()) - {file}
    middle = len(whole) // 2
    changed = whole[:middle] + b"\x7f" * 4 + whole[middle + 4 :]
    for damaged in [whole[:middle], changed, b"", other.read_bytes()]:
        file.write_bytes(damaged)
        np.testing.assert_array_equal(run(), expected)
        assert file.read_bytes() == whole
