"""Asks the CUDA toolkit what a module of PTX becomes, for the target that it names."""

import os
import re
import subprocess
import tempfile
from pathlib import Path


def _assemble(ptx: str, folder: str) -> str:
    """Writes all.cubin, and returns the assembler's log."""
    Path(folder, "all.ptx").write_text(ptx)
    target = re.findall(r"^\.target (\w+)", ptx, re.MULTILINE)[0]
    ptxas = f"{os.environ['CUDA_HOME']}/bin/ptxas"
    command = [ptxas, "-v", "-arch", target, "-o", "all.cubin", "all.ptx"]
    return subprocess.check_output(command, cwd=folder, stderr=subprocess.STDOUT, text=True)


def spilled_bytes(ptx: str) -> dict[str, int]:
    """Returns, for each entry, what it keeps in local memory for want of registers."""
    with tempfile.TemporaryDirectory() as scratch:
        log = _assemble(ptx, scratch)
    # Such as that it has made each wgmma wait for the one before.
    if losses := re.findall(r"Potential Performance Loss.*", log):
        raise RuntimeError(losses[0])
    found = re.findall(r"properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill", log)
    return {entry: max(int(frame), int(spills)) for entry, frame, spills in found}


def machine_code(ptx: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        _assemble(ptx, scratch)
        command = [f"{os.environ['CUDA_HOME']}/bin/nvdisasm", "-c", "all.cubin"]
        return subprocess.check_output(command, cwd=scratch, text=True)
