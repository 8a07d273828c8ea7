"""The tree ensembles of ai.onnx.ml beside ONNX Runtime, and the graph operator under them."""

import numpy as np
import pytest
from onnx import numpy_helper

import tenon
from tests.support.models.classical import (
    MODES,
    TRANSFORMS,
    coarse,
    model_of,
    numbered_trees,
    random_trees,
)
from tests.support.models.onnx_text import require_agreement_on


def rows(count, dtype=np.float32):
    """With NaN, infinities, both zeros, and the neighbours of thresholds."""
    x = coarse(count, count, 5).astype(dtype)
    flat = x.reshape(-1)
    flat[1::7] = np.nextafter(flat[1::7], dtype(9))
    flat[2::7] = np.nextafter(flat[2::7], dtype(-9))
    flat[3::11] = np.resize([np.nan, np.inf, np.nan, -np.inf, -0.0], len(flat[3::11]))
    return {"x": x}


def regressor(targets, n_targets=1, **options):
    return random_trees("target", targets, **options) | {"n_targets": n_targets}


def test_every_test_and_both_ways_for_nan(compile_model):
    cases = [regressor([[0]] * 11, modes=MODES, routes_nan=True, depth=6)]
    cases += [regressor([[0]] * 11, modes=[mode]) for mode in MODES]
    cases[0]["nodes_values"][::9] = np.resize(
        [np.inf, -np.inf, np.nan], len(cases[0]["nodes_values"][::9])
    ).tolist()
    model, path = compile_model(model_of([("TreeEnsembleRegressor", a) for a in cases], ["n", 5]))
    require_agreement_on(model, path, [rows(150)], 0)


@pytest.mark.parametrize("trees", [1, 19])
def test_deep_trees_at_any_batch_and_any_width(compile_model, trees):
    attributes = regressor([[0, 1]] * trees, 2, depth=25)
    # A chain, whose every level lets out one value of a feature.
    chain = {
        "nodes_treeids": [trees] * 81,
        "nodes_nodeids": list(range(81)),
        "nodes_modes": ["BRANCH_LEQ", "LEAF"] * 40 + ["LEAF"],
        "nodes_featureids": [4] * 81,
        "nodes_values": np.linspace(-3, 2, 81).tolist(),
        "nodes_truenodeids": list(range(1, 82)),
        "nodes_falsenodeids": list(range(2, 83)),
        "nodes_missing_value_tracks_true": [0] * 81,
        "target_treeids": [trees] * 40,
        "target_nodeids": list(range(1, 81, 2)),
        "target_ids": [1] * 40,
        "target_weights": np.arange(40.0).tolist(),
    }
    attributes |= {name: attributes[name] + more for name, more in chain.items()}
    model, path = compile_model(model_of([("TreeEnsembleRegressor", attributes)], ["n", "f"]))
    wide = {"x": coarse(0, 3, 9)}
    require_agreement_on(model, path, [rows(1), rows(7), rows(33), rows(300), wide], 0)
    assert model.run(rows(0))["y0"].shape == (0, 2)
    with pytest.raises(tenon.InputError, match="tests feature 4"):
        model.run(x=coarse(0, 3, 4))


def test_aggregates_of_sparse_and_wide_leaves(compile_model):
    sparse = regressor([[0], [2, 3], [3], [1, 2], [0]], 5) | {"base_values": [1.0, 2, 3, 4, 0]}
    cases = [sparse | {"aggregate_function": each} for each in ("SUM", "AVERAGE", "MIN", "MAX")]
    cases.append(regressor([range(19)] * 3, 19))
    model, path = compile_model(model_of([("TreeEnsembleRegressor", a) for a in cases], ["n", 5]))
    require_agreement_on(model, path, [rows(40)], 1e-6)


def test_classifiers_with_every_transform(compile_model):
    forest = random_trees("class", [range(3)] * 4, weights=(0, 16))
    forest["classlabels_int64s"] = [7, -3, 2**40]
    cases = [forest | {"post_transform": each} for each in TRANSFORMS[:4]]
    boosted = random_trees("class", [[i % 20] for i in range(40)])
    cases.append(boosted | {"classlabels_int64s": range(20, 40), "base_values": [0.25, 0] * 10})
    model, path = compile_model(model_of([("TreeEnsembleClassifier", a) for a in cases], ["n", 5]))
    require_agreement_on(model, path, [rows(60)])


def test_two_classes_from_one_score(compile_model):
    cases = [
        random_trees("class", [[named]] * 4, weights=weights)
        | {"classlabels_int64s": [5, 7], "post_transform": transform}
        | base
        for named, base in [(0, {}), (0, {"base_values": [0.125]}), (1, {})]
        for weights in [(0, 16), (-16, 16)]
        for transform in TRANSFORMS[:3]
    ]
    model, path = compile_model(model_of([("TreeEnsembleClassifier", a) for a in cases], ["n", 5]))
    require_agreement_on(model, path, [rows(40)])


def test_two_classes_with_a_score_each_take_the_greater(client):
    attributes = random_trees("class", [[0, 1]] * 4, weights=(0, 16))
    model = model_of(
        [("TreeEnsembleClassifier", attributes | {"classlabels_int64s": [5, 7]})], [40, 5]
    )
    found = client.compile(model).run(rows(40))
    np.testing.assert_array_equal(found["label0"], np.take([5, 7], found["y0"].argmax(1)))
    assert set(found["label0"]) == {5, 7}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_opset_five(compile_model, dtype):
    trees = numbered_trees(9, 3, dtype)
    cases = [trees | {"aggregate_function": each} for each in range(4)]
    operators = [("TreeEnsemble", each) for each in cases]
    model, path = compile_model(model_of(operators, ["n", 5], dtype, opset=5))
    # ONNX Runtime drops a feature's fraction before it looks for that in a set.
    require_agreement_on(model, path, [{"x": rows(100, dtype)["x"].round()}], 1e-6)


def test_opset_five_numbers_its_transforms_as_specified(client):
    """ONNX Runtime has these two the other way round."""
    trees = numbered_trees(2, 3, np.float32)
    operators = [("TreeEnsemble", trees | {"post_transform": each}) for each in range(3)]
    found = client.compile(model_of(operators, [9, 5], opset=5)).run(rows(9))
    powers = np.exp(found["y0"])
    np.testing.assert_allclose(found["y1"], powers / powers.sum(1, keepdims=True), 1e-5)
    np.testing.assert_allclose(found["y2"], powers / (1 + powers), 1e-5)


def test_a_set_may_hold_any_numbers(client):
    members = np.array([2.5, -np.inf, 0, 1e30, 2.5, np.nextafter(np.float32(2.5), 9)], np.float32)
    attributes = {
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_modes": numpy_helper.from_array(np.array([6], np.uint8)),
        "nodes_featureids": [0],
        "nodes_splits": numpy_helper.from_array(np.zeros(1, np.float32)),
        "nodes_truenodeids": [1],
        "nodes_falsenodeids": [0],
        "nodes_trueleafs": [1],
        "nodes_falseleafs": [1],
        "membership_values": numpy_helper.from_array(np.append(members, np.float32("nan"))),
        "leaf_targetids": [0, 0],
        "leaf_weights": numpy_helper.from_array(np.array([0, 1], np.float32)),
    }
    others = np.array([2, -0.0, np.inf, np.nan], np.float32)
    x = np.concatenate([members, np.nextafter(members, 9), np.nextafter(members, -9), others])
    model = client.compile(model_of([("TreeEnsemble", attributes)], ["n", 1], opset=5))
    np.testing.assert_array_equal(model.run(x=x[:, None])["y0"][:, 0], np.isin(x, members))


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_other_dtypes_and_tensors_of_thresholds(client, save, dtype):
    attributes = random_trees("class", [range(3)] * 3, modes=MODES[:4], routes_nan=True)
    if dtype == np.float64:
        for name in ("nodes_values", "class_weights"):
            values = np.array(attributes.pop(name)) + 1e-12
            attributes[f"{name}_as_tensor"] = numpy_helper.from_array(values)
    operator = ("TreeEnsembleClassifier", attributes | {"classlabels_int64s": [0, 1, 2]})
    path = save(model_of([operator], ["n", 5], dtype))
    require_agreement_on(client.compile(path), path, [{"x": coarse(0, 50, 5).astype(dtype)}])


def test_shared_nodes_are_not_copied(client):
    """Both links of each of 5,000 nodes lead to the next, so there are 2^5000 paths."""
    count = 5000
    attributes = {
        "n_targets": 1,
        "tree_roots": [0, count // 2],
        "nodes_modes": numpy_helper.from_array(np.zeros(count, np.uint8)),
        "nodes_featureids": [0] * count,
        "nodes_splits": numpy_helper.from_array(np.zeros(count, np.float16)),
        "nodes_truenodeids": [*range(1, count), 0],
        "nodes_falsenodeids": [*range(1, count), 1],
        "nodes_trueleafs": [0] * (count - 1) + [1],
        "nodes_falseleafs": [0] * (count - 1) + [1],
        "leaf_targetids": [0, 0],
        "leaf_weights": numpy_helper.from_array(np.array([1, 5], np.float16)),
    }
    model = client.compile(model_of([("TreeEnsemble", attributes)], [2, 1], np.float16, opset=5))
    found = model.run(x=np.array([[-1], [1]], np.float16))["y0"]
    np.testing.assert_array_equal(found, np.array([[2], [10]], np.float16), strict=True)


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "has a cycle"),
        ({"nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_EQ"]}, "has a cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "its tree 0 lacks node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "has node 1 twice"),
        ({"nodes_featureids": [5, 0, 0]}, r"tests feature 5, and it is given .*5"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1, which does not exist"),
        ({"nodes_featureids": [2**62, 0, 0]}, "which does not exist"),
        ({"nodes_values": [0.0]}, r"nodes_\* must have one length"),
        ({"nodes_missing_value_tracks_true": [1]}, r"nodes_\* must have one length"),
        ({"nodes_modes": ["SIDEWAYS", "LEAF", "LEAF"]}, "SIDEWAYS"),
        ({"target_weights": [1.0]}, r"target_\* must have one length"),
        ({"target_treeids": [0, 3]}, "its tree 3 lacks node 2"),
        ({"target_ids": [0, 1]}, "a weight for target 1, and there are 1"),
        ({"target_ids": [0, -1]}, "a weight for target -1"),
        ({"n_targets": 0}, "targets, and has 0"),
        ({"n_targets": 2**29, "target_nodeids": [1, 1], "target_ids": [0, 2**29 - 1]}, "weights"),
        ({"base_values": [1.0, 2.0]}, r"base_values must have the shape \[1\]"),
        ({"post_transform": "CUBE"}, "CUBE"),
        (dict.fromkeys(set(STUMP) - {"n_targets"}), "it has no tree"),
    ],
)
def test_a_broken_tree_is_refused(client, change, message):
    with pytest.raises(tenon.InputError, match=message):
        client.compile(model_of([("TreeEnsembleRegressor", STUMP | change)], ["n", 5]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tree_roots": [7]}, "node 7, which does not exist"),
        ({"nodes_truenodeids": [1, 3, 5, 0, 2, 4, 8]}, "leaf 8, which does not exist"),
        ({"nodes_trueleafs": [0] * 7}, "has a cycle"),
        ({"membership_values": None}, "one set for each node"),
        ({"leaf_targetids": [0]}, r"leaf_\* must have one length"),
        ({"aggregate_function": 4}, "aggregate_function has 4"),
    ],
)
def test_a_broken_tree_of_opset_five_is_refused(client, change, message):
    operator = ("TreeEnsemble", numbered_trees(1, 1, np.float32) | change)
    with pytest.raises(tenon.InputError, match=message):
        client.compile(model_of([operator], ["n", 5], opset=5))


def test_the_graph_operator_stays_in_bounds_for_any_tables(client, tmp_path):
    """The emulator fails on any access outside a buffer."""
    path = tmp_path / "trees.rly"
    path.write_text("""
        def @main(%x: Tensor[(9, 3), float32], %nodes: Tensor[(21, 2), int32],
                  %depths: Tensor[(10), int32], %columns: Tensor[(4), int32],
                  %weights: Tensor[(4, 2), float32], %thresholds: Tensor[(21), float32]) {
          tree_ensemble(%x, %nodes, %depths, %columns, %weights, %thresholds,
                        outputs=3, negates=True)
        }""")
    wild = np.array([-(2**31), -1, 0, 1, 2, 5, 10, 11, 2**31 - 1], np.int32)
    random = np.random.default_rng(0)
    inputs = {
        "x": coarse(0, 9, 3),
        "nodes": random.choice(wild, (21, 2)),
        "depths": np.resize(wild, 10),
        "columns": wild[[0, 3, 5, 8]],
        "weights": np.ones((4, 2), np.float32),
        "thresholds": coarse(1, 21),
    }
    [on_cpu] = client.compile(path).run(inputs).values()
    [on_gpu] = client.compile(path, target="cuda", emulate=True).run(inputs).values()
    np.testing.assert_array_equal(on_cpu, on_gpu)
    np.testing.assert_array_equal(on_cpu.sum(1), np.full(9, 20))
