"""The descriptors of the API, from which the Python client builds its messages.

They are kept in the checkout, so that the client installs with no compiler of any kind.
"""

import subprocess
import tempfile
from pathlib import Path

from tools.dev.workspace import ROOT, TOOLCHAIN

_FILE = ROOT / "client/python/tenon/api.binpb"
_PROTOS = [
    "tenon/v1/artifact.proto",
    "tenon/v1/blob_service.proto",
    "tenon/v1/gpu.proto",
    "tenon/v1/job_service.proto",
    "tenon/v1/session_service.proto",
    "onnx_outline.proto",
]


def are_current() -> bool:
    return _FILE.exists() and _FILE.read_bytes() == _compile()


def write() -> None:
    _FILE.write_bytes(_compile())


def _compile() -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "api.binpb")
        flags = ["-Iproto", "-Iclient/python", "--include_imports", f"-o{output}"]
        subprocess.run([TOOLCHAIN / "bin/protoc", *flags, *_PROTOS], cwd=ROOT, check=True)
        return output.read_bytes()
