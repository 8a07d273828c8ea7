"""Small PyTorch functions that mask, filter, sort, route or repeat, so that data decides shapes.

It runs in the models environment. An argument's name says what it is given: see `examples`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

WIDTH = 8
EXPERTS = 3

# The open axes of each kind of argument.
AXES = {
    "x": {0: "rows"},
    "y": {0: "rows"},
    "v": {0: "rows"},
    "mask": {0: "rows"},
    "labels": {0: "rows"},
    "counts": {0: "rows"},
    "grid": {0: "rows", 1: "columns"},
    "tokens": {0: "rows", 1: "columns"},
    "picks": {0: "columns"},
    "others": {0: "columns"},
}

FUNCTIONS: dict[str, Callable[..., Any]] = {}
# The newer exporter cannot translate these.
TORCHSCRIPT_ONLY = ("masked_select",)

_WEIGHTS = torch.sin(torch.arange(EXPERTS * WIDTH * WIDTH) * 1.7).reshape(EXPERTS, WIDTH, WIDTH)
_GATE = torch.cos(torch.arange(WIDTH * EXPERTS) * 2.3).reshape(WIDTH, EXPERTS)


def examples(rows: int, columns: int) -> dict[str, Tensor]:
    """No two floats are equal, so that no order is left to the implementation."""
    return {
        "x": torch.randn(rows, WIDTH),
        "y": torch.randn(rows, WIDTH),
        "v": torch.randn(rows),
        "mask": torch.rand(rows) < 0.5,
        "labels": torch.randint(0, EXPERTS, (rows,)),
        "counts": torch.randint(0, 3, (rows,)) + (torch.arange(rows) == 0),
        "grid": torch.randn(rows, columns),
        "tokens": torch.randint(0, 5, (rows, columns)),
        "picks": torch.randint(0, rows, (columns,)),
        "others": torch.randn(columns, WIDTH),
    }


def _case(function: Callable[..., Any]) -> Callable[..., Any]:
    FUNCTIONS[function.__name__] = function
    return function


# Masks.


@_case
def assign_a_scalar_under_a_mask(grid: Tensor) -> Tensor:
    result = grid.clone()
    result[grid < 0] = -1.0
    return result


@_case
def assign_rows_under_a_mask(x: Tensor, y: Tensor, mask: Tensor) -> Tensor:
    result = y.clone()
    result[mask] = x[mask] * 2
    return result


@_case
def update_elements_under_a_mask(grid: Tensor) -> Tensor:
    result = grid.clone()
    chosen = grid > 0.3
    result[chosen] = torch.log(grid[chosen])
    return result


@_case
def masked_select(grid: Tensor) -> Tensor:
    return torch.masked_select(grid, grid > 0)


@_case
def masked_scatter(x: Tensor, y: Tensor) -> Tensor:
    return x.masked_scatter(x > 0, y)


@_case
def softmax_of_what_is_not_padding(grid: Tensor, tokens: Tensor) -> Tensor:
    return grid.masked_fill(tokens == 0, -1e4).softmax(-1)


@_case
def causal_attention(x: Tensor, y: Tensor) -> Tensor:
    allowed = torch.ones(x.shape[0], x.shape[0]).tril() > 0
    return (x @ y.T).masked_fill(~allowed, -torch.inf).softmax(-1) @ y


@_case
def mask_from_lengths(counts: Tensor) -> Tensor:
    return torch.arange(counts.max()).unsqueeze(0) < counts.unsqueeze(1)


# Filters.


@_case
def nonzero(tokens: Tensor) -> Tensor:
    return tokens.nonzero()


@_case
def gather_where(grid: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = torch.where(grid > 0.5)
    return grid[rows, columns], rows * 100 + columns


@_case
def filter_then_project(x: Tensor, mask: Tensor) -> Tensor:
    return functional.gelu(x[mask] @ _WEIGHTS[0])


@_case
def filter_then_normalise(x: Tensor, v: Tensor) -> Tensor:
    return functional.layer_norm(x[v > 0], (WIDTH,))


@_case
def filter_twice(x: Tensor, v: Tensor) -> Tensor:
    kept = x[v > -0.5]
    return kept[kept[:, 0] > 0]


@_case
def filter_columns(grid: Tensor) -> Tensor:
    return grid[:, grid.sum(0) > 0]


@_case
def partition(x: Tensor, mask: Tensor) -> Tensor:
    return torch.cat([x[mask], x[~mask]])


@_case
def distances_between_two_groups(x: Tensor, mask: Tensor) -> Tensor:
    return (x[mask].unsqueeze(1) - x[~mask].unsqueeze(0)).square().sum(-1)


@_case
def loss_over_labelled_rows(x: Tensor, labels: Tensor) -> Tensor:
    known = labels > 0
    return -x[known].log_softmax(-1).gather(1, labels[known].unsqueeze(1)).sum()


@_case
def embed_without_padding(tokens: Tensor) -> Tensor:
    return functional.embedding(tokens[tokens != 0], _WEIGHTS[1])


@_case
def edges_within_a_radius(x: Tensor, others: Tensor) -> Tensor:
    pairs = (x @ others.T > 1).nonzero()
    return x[pairs[:, 0]] - others[pairs[:, 1]]


# Orders.


@_case
def sort_descending(grid: Tensor) -> tuple[Tensor, Tensor]:
    values, positions = grid.sort(-1, descending=True)
    return values, positions


@_case
def rows_in_order_of_score(x: Tensor, v: Tensor) -> Tensor:
    return x[v.argsort()]


@_case
def ranks(v: Tensor) -> Tensor:
    order = v.argsort()
    return torch.zeros_like(order).scatter(0, order, torch.arange(v.shape[0]))


@_case
def keep_the_top_two(grid: Tensor) -> Tensor:
    values, positions = grid.topk(2)
    return torch.zeros_like(grid).scatter(1, positions, values)


@_case
def top_half(grid: Tensor) -> Tensor:
    return grid.topk(grid.shape[1] // 2).values


@_case
def filter_then_sort(v: Tensor) -> Tensor:
    return v[v > -0.5].sort().values


@_case
def nucleus(grid: Tensor) -> Tensor:
    values, positions = grid.sort(-1, descending=True)
    shares = values.softmax(-1)
    beyond = shares.cumsum(-1) - shares > 0.7
    return grid.scatter(1, positions, values.masked_fill(beyond, -100.0))


@_case
def nearest_neighbours(x: Tensor, others: Tensor) -> Tensor:
    return others[(x @ others.T).topk(2).indices].mean(1)


@_case
def unique(tokens: Tensor) -> Tensor:
    return torch.unique(tokens)


@_case
def unique_with_inverse_and_counts(labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    values, inverse, counts = torch.unique(labels, return_inverse=True, return_counts=True)
    return values, inverse, counts


# Routes.


@_case
def one_expert_for_each_row(x: Tensor) -> Tensor:
    chosen = (x @ _GATE).argmax(-1)
    result = torch.zeros_like(x)
    for expert in range(EXPERTS):
        own = chosen == expert
        result[own] = x[own] @ _WEIGHTS[expert]
    return result


@_case
def two_experts_for_each_row(x: Tensor) -> Tensor:
    shares, chosen = (x @ _GATE).softmax(-1).topk(2)
    result = torch.zeros_like(x)
    for expert in range(EXPERTS):
        rows, slots = torch.where(chosen == expert)
        part = (x[rows] @ _WEIGHTS[expert]).relu() * shares[rows, slots].unsqueeze(1)
        result = result.scatter_add(0, rows.unsqueeze(1).expand(-1, WIDTH), part)
    return result


@_case
def experts_with_a_capacity(x: Tensor, labels: Tensor) -> Tensor:
    taken = functional.one_hot(labels, EXPERTS)
    return x[(taken.cumsum(0) * taken).sum(-1) <= 2]


@_case
def index_add(x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    return x.index_add(0, v.argsort(), y)


@_case
def mean_of_each_segment(x: Tensor, labels: Tensor) -> Tensor:
    sums = torch.zeros(EXPERTS, WIDTH).scatter_add(0, labels.unsqueeze(1).expand_as(x), x)
    sizes = torch.zeros(EXPERTS).scatter_add(0, labels, torch.ones_like(x[:, 0]))
    return sums / sizes.clamp(min=1).unsqueeze(1)


@_case
def accumulate_by_index(x: Tensor, picks: Tensor, others: Tensor) -> Tensor:
    return x.scatter_add(0, picks.unsqueeze(1).expand_as(others), others)


@_case
def split_by_a_count(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    before = torch.arange(x.shape[0]) < mask.sum()
    return x[before].sum(0), x[~before]


@_case
def last_token_of_each_row(grid: Tensor, tokens: Tensor) -> Tensor:
    last = ((tokens != 0).sum(-1) - 1).clamp(min=0)
    return grid[torch.arange(grid.shape[0]), last]


# Repeats.


@_case
def repeat_each_row_by_its_count(x: Tensor, counts: Tensor) -> Tensor:
    return x.repeat_interleave(counts, dim=0)


@_case
def repeat_each_column_twice(grid: Tensor) -> Tensor:
    return grid.repeat_interleave(2, dim=1)


@_case
def tile_by_another_length(x: Tensor, others: Tensor) -> Tensor:
    return x.repeat(others.shape[0], 1)


@_case
def frames_from_durations(x: Tensor, counts: Tensor) -> Tensor:
    ends = counts.cumsum(0)
    frames = torch.arange(counts.sum()).unsqueeze(1)
    return ((frames >= ends - counts) & (frames < ends)).float() @ x


@_case
def convolve_what_is_kept(x: Tensor, mask: Tensor) -> Tensor:
    kept = functional.pad(x[mask].T.unsqueeze(0), (2, 1))
    return functional.conv1d(kept, _WEIGHTS.permute(1, 2, 0))


@_case
def pad_to_a_multiple_and_fold(grid: Tensor) -> Tensor:
    padded = functional.pad(grid, (0, (4 - grid.shape[1] % 4) % 4))
    return padded.reshape(grid.shape[0], -1, 4).amax(-1)


@_case
def flip_and_roll_what_is_kept(v: Tensor, mask: Tensor) -> Tensor:
    return v[mask].flip(0).cumsum(0) + v.roll(1, 0)[mask]
