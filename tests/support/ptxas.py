"""Asks the CUDA toolkit's assembler what a module of PTX needs."""

import os
import re
import subprocess
import tempfile
from pathlib import Path


def spilled_bytes(ptx: str, architecture: str) -> dict[str, int]:
    """Returns, for each entry, what it keeps in local memory for want of registers."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "all.ptx").write_text(ptx)
        command = [f"{os.environ['CUDA_HOME']}/bin/ptxas", "-v", "-arch", architecture, "all.ptx"]
        log = subprocess.check_output(command, cwd=scratch, stderr=subprocess.STDOUT, text=True)
    found = re.findall(r"properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill", log)
    return {entry: max(int(frame), int(spills)) for entry, frame, spills in found}
