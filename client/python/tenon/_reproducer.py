"""Writes a shrunk module, with all that it takes to check it again."""

import json
import stat
import struct
from collections.abc import Mapping
from pathlib import Path

from tenon._api import Message
from tenon._blobs import replacing
from tenon._connection import Connection
from tenon._errors import blaming_files
from tenon._results import Reproducer
from tenon._tensors import Array, decode_tensor


def save_reproducer(shrunk: Message, folder: Path, connection: Connection) -> Reproducer:
    inputs = {each.name: decode_tensor(each.tensor, connection.download) for each in shrunk.inputs}
    files = {
        "model.rly": bytes(connection.download(shrunk.module)),
        "inputs.safetensors": _safetensors(inputs),
        "replay.sh": shrunk.script.encode(),
    }
    with blaming_files():
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            with replacing(folder / name) as file:
                file.write(data)
        script = folder / "replay.sh"
        script.chmod(script.stat().st_mode | stat.S_IXUSR)
    return Reproducer(tuple(shrunk.nodes), folder)


def _safetensors(arrays: Mapping[str, Array]) -> bytes:
    entries = {}
    end = 0
    for name, array in arrays.items():
        dtype = {"bool": "BOOL", "bfloat16": "BF16"}.get(
            array.dtype.name, f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        )
        entries[name] = {
            "dtype": dtype,
            "shape": array.shape,
            "data_offsets": [end, end + array.nbytes],
        }
        end += array.nbytes
    header = json.dumps(entries).encode()
    return b"".join(
        [struct.pack("<Q", len(header)), header, *(each.tobytes() for each in arrays.values())]
    )
