"""Writes the files in this folder with NumPy, so that the readers meet its real output."""

from pathlib import Path

import numpy as np

folder = Path(__file__).parent
array = np.arange(24, dtype=np.float32).reshape(2, 3, 4)

np.save(folder / "plain.npy", array)
np.save(folder / "fortran_big_endian.npy", np.asfortranarray(array.astype(">f4")))
for major in (2, 3):
    with (folder / f"version{major}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version=(major, 0))
np.savez_compressed(
    folder / "compressed.npz",
    größe=array,
    scalar=np.int64(-7),
    empty=np.zeros((0, 3), bool),
)
np.savez(folder / "pickled.npz", labels=np.array([None], object))
