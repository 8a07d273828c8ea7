"""Errors speak of Python's options, and name the one at fault."""

import re

import pytest

import tenon
from tests.support.models.builder import GraphBuilder


def relu(name="x"):
    graph = GraphBuilder()
    return graph.model(graph.node("Relu", graph.input(name, ["batch", "width"])))


@pytest.mark.parametrize(
    "options",
    [
        {"tags": {"b": 1}},
        {"labels": ["gpu"]},
        {"threads": "2"},
        {"threads": -1},
        {"seed": 1.5},
        {"dims": {"batch": "8"}},
        {"shapes": {"x": 3}},
        {"target": 3},
        {"rtol": float("nan")},
        {"timeout": "5m"},
        {"keep": [1]},
        {"name": "\ud800"},
    ],
    ids=ascii,
)
def test_a_bad_value_names_its_option(client, options):
    ((name, value),) = options.items()
    with pytest.raises(
        tenon.InputError, match=f"^{name} must be .*, and is {re.escape(repr(value))}"
    ):
        client.submit("check", relu(), **options)


def test_the_server_s_flags_become_options(client):
    with pytest.raises(tenon.InputError) as raised:
        client.compile(relu()).check()
    hint = 'pass dims={"batch": N, "width": N}, shapes={"x": SHAPE} or inputs={"x": ARRAY}'
    assert str(raised.value).endswith(hint)
    with pytest.raises(tenon.InputError, match="give emulate=True"):
        client.submit("run", relu(), profile=True)


def test_a_name_that_looks_like_a_flag_stays(client):
    with pytest.raises(tenon.InputError, match='input "a --dim b"'):
        client.compile(relu("a --dim b")).check()
