"""The licences of other people's code in an install."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tools.dev.workspace import TOOLCHAIN, DevError

# tools/environments/install keeps them here.
_TEXTS = TOOLCHAIN / "conda-licenses"
_IN_PUBLIC_DOMAIN = ("blessing",)  # SQLite's.

_PREFACE = """\
Tenon is built with these packages of conda-forge, whose recipes name their source code. Each has
its licence in a folder here. The shared libraries are in lib/tenon, where you may replace them.
Their search paths are changed, and in those named tenon-*, so are their symbols' names.

"""


def write_licenses(folder: Path, libraries: Collection[Path], compiled_in: Collection[str]) -> None:
    """Covers the packages that hold `libraries`, and those that `compiled_in` names."""
    records = [json.loads(path.read_text()) for path in sorted(TOOLCHAIN.glob("conda-meta/*.json"))]
    files = {str(path.resolve().relative_to(TOOLCHAIN.resolve())) for path in libraries}
    used = [
        each for each in records if each["name"] in compiled_in or files.intersection(each["files"])
    ]
    known = {name for each in used for name in (each["name"], *each["files"])}
    if strays := (files | set(compiled_in)) - known:
        raise DevError(f"no package of the toolchain accounts for {', '.join(sorted(strays))}")

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for record in used:
        _copy_texts(record, folder / record["name"])
    lines = ("{name} {version} (build {build}): {license}\n".format_map(each) for each in used)
    (folder / "README").write_text(_PREFACE + "".join(lines))


def _copy_texts(record: dict[str, Any], folder: Path) -> None:
    own = _TEXTS / "{name}-{version}-{build}".format_map(record)
    if own.exists():
        shutil.copytree(own, folder)
    elif "GCC-exception" in record["license"]:
        # GCC's libraries bring the exception alone. Binutils has the licence that it amends.
        shutil.copytree(TOOLCHAIN / "share/licenses/libstdc++", folder)
        shutil.copy(next(_TEXTS.glob("binutils_impl*/COPYING3")), folder)
    elif record["license"] in _IN_PUBLIC_DOMAIN:
        folder.mkdir()
        (folder / "NOTICE").write_text(f"{record['name']} is in the public domain.\n")
    else:
        raise DevError(f"the package {record['name']} came with no licence's text")
