"""Models of one operator of ai.onnx.ml, and random trees for them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

ORDERS = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT")
MODES = (*ORDERS, "BRANCH_EQ", "BRANCH_NEQ")
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")

# An operator and its attributes.
Operator = tuple[str, Mapping[str, Any]]


def model_of(
    operators: Sequence[Operator],
    shape: Sequence[int | str],
    dtype: DTypeLike = np.float32,
    *,
    opset: int = 3,
) -> onnx.ModelProto:
    """Each operator takes the input x. Operator number i gives yi, and a classifier labeli too."""
    nodes = [
        helper.make_node(
            op,
            ["x"],
            [f"label{i}", f"y{i}"] if op.endswith("Classifier") else [f"y{i}"],
            domain="ai.onnx.ml",
            **attributes,
        )
        for i, (op, attributes) in enumerate(operators)
    ]
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", opset)]
    graph = helper.make_graph(nodes, "main", [x], outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def coarse(seed: int, *shape: int) -> NDArray[np.float32]:
    """Halves from -2 to 2, which often equal a threshold of `random_trees`."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32) / np.float32(2)


def random_trees(
    prefix: str,
    targets: Sequence[Sequence[int]],
    *,
    depth: int = 4,
    features: int = 5,
    modes: Sequence[str] = ORDERS[:1],
    routes_nan: bool = False,
    weights: tuple[int, int] = (-32, 32),
) -> dict[str, list[Any]]:
    """The attributes of a tree for each list of `targets`, which all its leaves have weights for.

    `prefix` is "class" or "target". Weights are 64ths within `weights`, so every sum is exact.
    """
    random = np.random.default_rng(len(targets))
    lists: dict[str, list[Any]] = {}

    def add(start: str, **values: Any) -> None:
        for name, value in values.items():
            lists.setdefault(f"{start}_{name}", []).append(value)

    for tree, named in enumerate(targets):
        levels = [0]  # It grows as it is read.
        for node, level in enumerate(levels):
            is_leaf = level == depth or random.random() < min(0.05 + 0.1 * level, 0.45)
            add(
                "nodes",
                treeids=tree,
                nodeids=node,
                modes="LEAF" if is_leaf else str(random.choice(modes)),
                featureids=int(random.integers(features)),
                values=float(random.integers(-3, 4) / 2),
                truenodeids=0 if is_leaf else len(levels),
                falsenodeids=0 if is_leaf else len(levels) + 1,
                missing_value_tracks_true=int(routes_nan and random.integers(2)),
            )
            if not is_leaf:
                levels.extend([level + 1] * 2)
                continue
            for target in named:
                weight = float(random.integers(*weights) / 64)
                add(prefix, treeids=tree, nodeids=node, ids=target, weights=weight)
    return lists


def numbered_trees(trees: int, targets: int, dtype: DTypeLike, features: int = 5) -> dict[str, Any]:
    """The attributes of a TreeEnsemble of full trees of depth 3, with every kind of test."""
    random = np.random.default_rng(trees)
    nodes = np.arange(7 * trees)
    tree, place = np.divmod(nodes, 7)
    is_last = place >= 3
    first_child = np.where(is_last, 8 * tree + 2 * (place - 3), 7 * tree + 2 * place + 1)
    modes = (nodes + tree) % 7
    sets = [[*random.permutation(5)[: 1 + i % 4] - 2, np.nan] for i in nodes[modes == 6]]

    def tensor(values: NDArray[Any]) -> onnx.TensorProto:
        return numpy_helper.from_array(values.astype(dtype))

    return {
        "n_targets": targets,
        "tree_roots": nodes[::7].tolist(),
        "nodes_modes": numpy_helper.from_array(modes.astype(np.uint8)),
        "nodes_featureids": random.integers(features, size=len(nodes)).tolist(),
        "nodes_splits": tensor(random.integers(-3, 4, len(nodes)) / 2),
        "nodes_truenodeids": first_child.tolist(),
        "nodes_falsenodeids": (first_child + 1).tolist(),
        "nodes_trueleafs": is_last.astype(int).tolist(),
        "nodes_falseleafs": is_last.astype(int).tolist(),
        "nodes_missing_value_tracks_true": random.integers(2, size=len(nodes)).tolist(),
        "membership_values": tensor(np.concatenate(sets)),
        "leaf_targetids": random.integers(targets, size=8 * trees).tolist(),
        "leaf_weights": tensor(random.integers(1, 32, 8 * trees) / 64),
    }
