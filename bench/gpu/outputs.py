"""Compares Tenon's outputs with PyTorch's.

`tenon check` would hold the device while it compares, for seconds at these sizes.
"""

import json
import mmap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16", "I64": "int64"}
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class RawTensor:
    dtype: str
    shape: list[int]
    data: memoryview

    def chunk(self, start: int) -> NDArray[np.float32]:
        """Returns the elements of _CHUNK_BYTES from the byte `start` on."""
        data = self.data[start : start + _CHUNK_BYTES]
        if self.dtype == "bfloat16":
            return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
        return np.frombuffer(data, self.dtype).astype(np.float32, copy=False)


def read_safetensors(path: Path) -> dict[str, RawTensor]:
    with path.open("rb") as opened:
        file = memoryview(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ))
    start = 8 + int.from_bytes(file[:8], "little")
    entries: dict[str, Any] = json.loads(bytes(file[8:start]))
    return {
        name: RawTensor(
            _DTYPES[entry["dtype"]], entry["shape"], file[start:][slice(*entry["data_offsets"])]
        )
        for name, entry in entries.items()
    }


@dataclass(frozen=True)
class Expectation:
    outputs: Mapping[str, RawTensor]
    rtol: float
    atol: float

    def require(self, found: Mapping[str, RawTensor]) -> float:
        """Returns the largest error. Raises RuntimeError if any is too large, or is NaN."""
        return max(self._require(name, found.get(name)) for name in self.outputs)

    def _require(self, name: str, found: RawTensor | None) -> float:
        expected = self.outputs[name]
        if found is None or (found.dtype, found.shape) != (expected.dtype, expected.shape):
            raise RuntimeError(f"{name} is not {expected.dtype}{expected.shape}, as PyTorch's is")
        largest, wrong, seen, first = 0.0, 0, 0, ""
        for start in range(0, len(expected.data), _CHUNK_BYTES):
            ours, theirs = found.chunk(start), expected.chunk(start)
            errors = np.abs(ours - theirs)
            (misses,) = np.nonzero(~(errors <= self.atol + self.rtol * np.abs(theirs)))
            if misses.size and not first:
                index = [int(each) for each in np.unravel_index(seen + misses[0], found.shape)]
                first = f"at {index} it is {ours[misses[0]]:.6g}, and not {theirs[misses[0]]:.6g}"
            largest = float(np.maximum(largest, errors.max()))
            wrong, seen = wrong + misses.size, seen + errors.size
        if wrong:
            raise RuntimeError(
                f"{name} differs from PyTorch's in {wrong} of {seen} elements, "
                f"by up to {largest:.3g}; {first}"
            )
        return largest
