"""Runs clang-tidy over translation units, and remembers the ones that were clean.

A unit is known by all that decides its result: the toolchain, the configuration, the compiler's
flags, and the text of the source and of each project header that it includes. Paths in that key
are relative, so all checkouts share the results. A header is checked with the units that use it.

Units start with the build's precompiled headers, and tidy_scope.cc keeps the checks to our code.
"""

import fcntl
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from tools.dev import bazel
from tools.dev.workspace import CACHE, ROOT, TOOLCHAIN, environment

_CLEAN_UNITS = CACHE / "clang-tidy"
_LIBRARIES = Path("third_party/toolchain/libraries.h")
_PLUGIN = Path("tools/dev/tidy_scope.cc")  # No Bazel target: it needs the headers of clang-tidy.
# The compiler finds these by itself, and clang-tidy is installed elsewhere.
_SYSTEM_FLAGS = (
    f"--sysroot={TOOLCHAIN}/x86_64-conda-linux-gnu/sysroot",
    f"--gcc-toolchain={TOOLCHAIN}",
)
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@dataclass(frozen=True)
class _Unit:
    source: Path  # Relative to ROOT.
    flags: tuple[str, ...]


def check(sources: Sequence[Path]) -> bool:
    """Prints the findings in .cc files, given relative to ROOT. Returns whether all are clean."""
    units = _compile_commands([source for source in sources if source != _PLUGIN])
    if _PLUGIN in sources:
        units.append(_Unit(_PLUGIN, _plugin_flags()))
    unbuilt = sorted(set(sources) - {unit.source for unit in units})
    for source in unbuilt:
        print(f"{source}: error: no Bazel target compiles this file")

    _CLEAN_UNITS.mkdir(exist_ok=True)
    stale = [unit for unit in units if not _marker(unit).exists()]
    print(f"clang-tidy: {len(stale)} files to check, {len(units) - len(stale)} unchanged")
    program = command() if stale else []
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(functools.partial(_check_unit, program), stale))
    return all(clean) and not unbuilt


def command() -> list[str]:
    """Returns clang-tidy with our configuration and the plugin, which is built on first use."""
    tidy = environment("tidy")
    plugin = tidy / f"lib/tidy_scope-{_read(_PLUGIN).digest[:12]}.so"
    with plugin.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not plugin.exists():
            flags = [*_plugin_flags(), "-shared", "-fPIC", "-fuse-ld=lld"]
            subprocess.check_call([TOOLCHAIN / "bin/clang", *flags, ROOT / _PLUGIN, "-o", plugin])
    options = ["--quiet", f"--load={plugin}", f"--config-file={ROOT / '.clang-tidy'}"]
    return [str(tidy / "bin/clang-tidy"), *options]


def _plugin_flags() -> tuple[str, ...]:
    return (*_SYSTEM_FLAGS, "-std=c++20", "-DNDEBUG", f"-isystem{environment('tidy')}/include")


def _compile_commands(sources: Sequence[Path]) -> list[_Unit]:
    """Asks Bazel how it compiles the sources, and has it generate the headers that they need."""
    if not sources:
        return []
    packages = sorted({f"//{_package_of(source)}:all" for source in sources})
    groups = "--output_groups=compilation_prerequisites_INTERNAL_,precompiled"
    bazel.output("build", groups, *packages)
    output_base = Path(bazel.output("info", "output_base").strip())
    query = f"mnemonic(CppCompile, {' + '.join(packages)})"
    graph = bazel.output("aquery", "--output=jsonproto", "--noinclude_artifacts", query)
    actions = json.loads(graph).get("actions", [])
    units = (_unit_of(action["arguments"], output_base) for action in actions)
    return list({unit.source: unit for unit in units if unit.source in sources}.values())


def _package_of(source: Path) -> str:
    folder = next(folder for folder in source.parents if (ROOT / folder / "BUILD").exists())
    return "/".join(folder.parts)


def _unit_of(compile_command: list[str], output_base: Path) -> _Unit:
    """Keeps the flags that affect parsing, and drops those that are for the compiler alone."""
    flags = list(_SYSTEM_FLAGS)
    arguments = iter(compile_command[1:])
    for argument in arguments:
        if argument in ("-c", "-o", "-MF"):
            next(arguments)
        elif argument.startswith("@"):  # A file of flags.
            folder = output_base if argument.startswith("@external/") else ROOT
            flags += shlex.split((folder / argument[1:]).read_text())
        elif not argument.startswith(("-MD", "-frandom-seed=")):
            flags.append(argument)
    return _Unit(Path(compile_command[compile_command.index("-c") + 1]), tuple(flags))


def _check_unit(program: list[str], unit: _Unit) -> bool:
    marker = _marker(unit)
    result = subprocess.run(
        [*program, unit.source, "--", *unit.flags],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="")
    elif marker == _marker(unit):  # Else a file was edited meanwhile.
        marker.touch()
    return result.returncode == 0


def _marker(unit: _Unit) -> Path:
    """Returns the file whose existence says that this unit, as it now stands, is clean."""
    key = hashlib.sha256(repr((environment("tidy").name, unit.flags)).encode())
    for path in [Path(".clang-tidy"), _LIBRARIES, _PLUGIN, *sorted(_project_files(unit))]:
        key.update(repr((str(path), _read(path).digest)).encode())
    return _CLEAN_UNITS / key.hexdigest()


def _project_files(unit: _Unit) -> set[Path]:
    """Returns the source and every header outside the toolchain that it may include."""
    folders = [
        Path(folder)
        for flag, folder in pairwise(unit.flags)
        if flag in ("-iquote", "-isystem") and not os.path.isabs(folder)
    ]
    folders += [Path(flag[2:]) for flag in unit.flags if flag.startswith("-I")]
    found = {unit.source}
    pending = [unit.source]
    while pending:
        path = pending.pop()
        for name in _read(path).includes:
            for folder in (path.parent, *folders):
                if (header := folder / name) not in found and (ROOT / header).is_file():
                    found.add(header)
                    pending.append(header)
    return found


@dataclass(frozen=True)
class _Contents:
    digest: str
    includes: list[str]


def _read(path: Path) -> _Contents:
    return _read_version(ROOT / path, (ROOT / path).stat().st_mtime_ns)


@functools.cache
def _read_version(path: Path, _modified: int) -> _Contents:
    data = path.read_bytes()
    return _Contents(hashlib.sha256(data).hexdigest(), _INCLUDE.findall(data.decode()))
