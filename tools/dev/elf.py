"""Programs and shared libraries: what they load, and copies that load it from elsewhere."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from tools.dev.workspace import TOOLCHAIN

_PRIVATE = "tenon-"


def toolchain_libraries(binary: Path) -> set[Path]:
    """Returns the shared libraries that `binary` loads from the toolchain, directly or not."""
    # The user's search path would put other copies in place of the toolchain's.
    listing = subprocess.check_output(["env", "-u", "LD_LIBRARY_PATH", "ldd", binary], text=True)
    loaded = map(Path, re.findall(r"=> (.+) \(0x", listing))
    return {
        path.parent.resolve() / path.name
        for path in loaded
        if path.resolve().is_relative_to(TOOLCHAIN.resolve())
    }


def copy_binary(
    source: Path,
    target: Path,
    *,
    search_path: str,
    strip: bool,
    edits: Sequence[Sequence[str]] = (),
) -> None:
    """Each of `edits` is the flags for one run of patchelf."""
    # It arrives by rename, so that a daemon of an earlier install keeps running.
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".{target.name}.new")
    shutil.copyfile(source, staged)
    staged.chmod(0o755)
    if strip:
        subprocess.run([TOOLCHAIN / "bin/llvm-strip", staged], check=True)
    for flags in [*edits, ["--force-rpath", "--set-rpath", search_path]]:
        subprocess.run([TOOLCHAIN / "bin/patchelf", *flags, staged], check=True)
    staged.replace(target)


def copy_with_private_libraries(library: Path, folder: Path, subfolder: str) -> set[Path]:
    """Copies a library for users' programs, and returns those it needs, which go in `subfolder`.

    Such a program may have its own protobuf, Abseil, OpenSSL or C++ library, of any version. Our
    copies get other names, and so does every symbol that they define, so the two never meet.
    """
    needed = toolchain_libraries(library)
    renames = [
        word for each in needed for word in ("--replace-needed", each.name, _PRIVATE + each.name)
    ]
    with tempfile.NamedTemporaryFile("w") as symbols:
        symbols.writelines(f"{name} {name}.tenon\n" for name in _defined_symbols(needed))
        symbols.flush()
        edits = [["--rename-dynamic-symbols", symbols.name], renames]
        for each in needed:
            name = _PRIVATE + each.name
            own = [*edits, ["--set-soname", name]]
            copy_binary(
                each, folder / subfolder / name, search_path="$ORIGIN", strip=True, edits=own
            )
        copy_binary(
            library,
            folder / library.name,
            search_path=f"$ORIGIN/{subfolder}",
            strip=True,
            edits=edits,
        )
    return needed


def _defined_symbols(libraries: Collection[Path]) -> list[str]:
    command: list[Path | str] = [
        TOOLCHAIN / "bin/llvm-nm",
        "--dynamic",
        "--defined-only",
        *libraries,
    ]
    # Those of the type A are the names of versions.
    return sorted(
        set(re.findall(r"^\w+ [^A] ([^@\s]+)", subprocess.check_output(command, text=True), re.M))
    )
