"""Counts the launches of one call on an H100, with no GPU."""

import re

from tests.support.farm import Client


def count_launches(client: Client, *model: object) -> int:
    """`model` is the arguments of `tenon compile`, for a model with no branches or loops."""
    compile_to = ["compile", *model, "--target=nvidia/h100", "--emit"]
    entries = re.findall(r"\.entry k\d+_(\w+)", client.json(*compile_to, "ptx")["emitted"])
    main = client.json(*compile_to, "bytecode")["emitted"].partition("\nmain (")[2]
    launches = sum(map(entries.count, re.findall(r"launch (\w+)", main)))
    if launches == 0:
        raise RuntimeError("the bytecode has no launch on the GPU")
    return launches
