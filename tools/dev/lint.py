"""`./dev lint` and `./dev format`."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tools.dev import clang_tidy, descriptors
from tools.dev.workspace import ROOT, TOOLCHAIN, DevError, environment

# Buildifier wants the C++ rules loaded from rules_cc, which Bazel 7 would have to download.
_NATIVE_RULES = "-warnings=" + ",".join(
    f"-native-cc-{rule}"
    for rule in ("binary", "common", "info", "library", "test", "toolchain", "toolchain-suite")
)

_ANNOTATED_IN_TESTS = ("tests/gpu/kit", "tests/support")


def lint(paths: Sequence[Path]) -> None:
    """Runs every linter over the files under `paths`, going on past the ones that fail."""
    files = _files_under(paths)
    python_sources = [file for file in _python(files) if _is_annotated(file)]
    translation_units = [file for file in files if file.suffix == ".cc"]
    tests = environment("test")
    clean = {
        "clang-format": _run(TOOLCHAIN, "clang-format --dry-run --Werror", _cpp_and_proto(files)),
        "buildifier": _run(
            TOOLCHAIN, f"buildifier -mode=check -lint=warn {_NATIVE_RULES}", _starlark(files)
        ),
        "ruff format": _run(tests, "ruff format --check --quiet", _python(files)),
        "ruff check": _run(tests, "ruff check --quiet", _python(files)),
        "mypy": _run(tests, "mypy --no-error-summary", python_sources),
        "descriptors": descriptors.are_current(),
        "clang-tidy": not translation_units or clang_tidy.check(translation_units),
    }
    if failed := [name for name, passed in clean.items() if not passed]:
        raise DevError(f"lint failed: {', '.join(failed)} (./dev format mends the layout)")
    print(f"lint: {len(files)} files are clean")


def format_files(paths: Sequence[Path]) -> None:
    """Rewrites the files under `paths` as the formatters want them, and the descriptors."""
    files = _files_under(paths)
    tests = environment("test")
    formatted = [
        _run(TOOLCHAIN, "clang-format -i", _cpp_and_proto(files)),
        _run(TOOLCHAIN, "buildifier", _starlark(files)),
        _run(tests, "ruff check --quiet --select=I --fix", _python(files)),
        _run(tests, "ruff format --quiet", _python(files)),
    ]
    descriptors.write()
    if not all(formatted):
        raise DevError("some files could not be formatted")


def _is_annotated(file: Path) -> bool:
    """All Python is, but for the tests that pytest runs."""
    return file.parts[0] != "tests" or any(map(file.is_relative_to, _ANNOTATED_IN_TESTS))


def _run(prefix: Path, command: str, files: Sequence[Path]) -> bool:
    program, *flags = command.split()
    return not files or subprocess.call([prefix / "bin" / program, *flags, *files], cwd=ROOT) == 0


def _files_under(paths: Sequence[Path]) -> list[Path]:
    """Returns the source files under `paths`, or else under ROOT, relative to ROOT."""
    files: list[Path] = []
    for path in [path.resolve() for path in paths] or [ROOT]:
        if not path.exists() or not path.is_relative_to(ROOT):
            raise DevError(f"{path} is no file or folder of this checkout")
        if path.is_file():
            files.append(path)
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            files += [Path(folder, name) for name in names]
    files = sorted({file.relative_to(ROOT) for file in files})
    return _cpp_and_proto(files) + _starlark(files) + _python(files)


def _cpp_and_proto(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.suffix in (".c", ".cc", ".h", ".proto")]


def _starlark(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.name in ("BUILD", "WORKSPACE") or file.suffix == ".bzl"]


def _python(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.suffix == ".py"]
