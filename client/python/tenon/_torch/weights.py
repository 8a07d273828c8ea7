"""Tells when a graph's weights have changed, without reading them all."""

from collections.abc import Sequence

import torch

from tenon._tensors import as_array

_SAMPLES = 32


class WeightWatch:
    """PyTorch counts the writes to a tensor, but not those through its `.data`. So this also
    compares some elements of each, which any change of the whole tensor shows in."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._weights = weights  # They keep their ids and their memory from being used again.
        # Those of inference mode have no count.
        self._counted = [each for each in weights if not each.is_inference()]
        self._samples = [
            as_array(each).reshape(-1)[:: each.numel() // _SAMPLES | 1]
            for each in weights
            if each.is_cpu and each.is_contiguous()
        ]
        self._state = self._read()

    def _read(self) -> tuple[list[int], list[int], list[bytes]]:
        return (
            [each.data_ptr() for each in self._weights],
            [each._version for each in self._counted],
            [each.tobytes() for each in self._samples],
        )

    def has_changed(self) -> bool:
        return self._read() != self._state
