"""Seeded inputs for the seeded networks and for the real ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.support.models.catalog import Model

Tensors = dict[str, NDArray[Any]]


def normal(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def tokens(batch: int, sequence: int, *, vocabulary: int) -> Tensors:
    """BERT's inputs. Each row has two segments, and more padding than the row before it."""
    positions = np.broadcast_to(np.arange(sequence), (batch, sequence))
    lengths = (sequence * 3 // 4 - np.arange(batch))[:, None]
    return {
        "input_ids": np.random.default_rng(0).integers(vocabulary, size=(batch, sequence)),
        "attention_mask": (positions < lengths).astype(np.int64),
        "token_type_ids": (positions >= lengths // 2).astype(np.int64),
    }


def inputs_for(model: Model) -> Tensors:
    """One 224x224 image, or one row of 128 tokens whose last quarter is masked."""
    if model.takes == "image":
        return {"input": normal(1, 3, 224, 224)}
    return tokens(1, 128, vocabulary=30522)
