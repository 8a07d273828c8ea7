"""ONNX's own backend tests, and the table of operators in the docs that comes from them."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import onnx

from tests.support.farm import Client

DATA = Path(onnx.__file__).parent / "backend/test/data"

# The node tests whose files follow ONNX's Python reference, where the specification's text, ONNX
# Runtime and PyTorch agree on another result.
DISPUTED = (
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
)

# Those whose files hold random numbers of NumPy's, which no other generator draws.
DRAWN_BY_NUMPY = (
    *(f"test_bernoulli{a}{b}" for a in ("", "_double", "_seed") for b in ("", "_expanded")),
    *(f"test_training_dropout{a}{b}" for a in ("", "_default") for b in ("", "_mask")),
)


def check_suite(client: Client, suite: str, *flags: str) -> list[dict[str, Any]]:
    return list(json.loads(client.call("check", DATA / suite, *flags, "--json").stdout)["cases"])


def operator_table(cases: list[dict[str, Any]]) -> str:
    """Markdown, from those node tests that are of one operator."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        nodes = onnx.load(DATA / "node" / case["name"] / "model.onnx").graph.node
        is_counted = not case["name"].endswith("_expanded") and case["name"] not in DRAWN_BY_NUMPY
        if len(nodes) == 1 and is_counted:
            counts[nodes[0].op_type][case["status"]] += 1
    rows: dict[str, list[str]] = {"All pass": [], "Some pass": [], "Refused": []}
    for name, count in sorted(counts.items()):
        if count["passed"] in (0, count.total()):
            rows["All pass" if count["passed"] else "Refused"].append(f"`{name}`")
        else:
            rows["Some pass"].append(f"`{name}` ({count['passed']} of {count.total()})")
    lines = (f"| {title} | {', '.join(names)} |\n" for title, names in rows.items())
    passed = sum(case["status"] == "passed" for case in cases)
    return (
        f"Of ONNX {onnx.__version__}'s {len(cases):,} node tests, {passed:,} pass, {len(DISPUTED)}"
        " [differ on purpose](#where-sources-disagree),"
        f" {len(DRAWN_BY_NUMPY)} [expect NumPy's random numbers](#random-numbers), and the rest are"
        f" refused by name.\n\n| Its tests | Operator |\n| --- | --- |\n{''.join(lines)}"
    )
