"""Our plugin narrows what clang-tidy looks at. It must leave all of our own code in view."""

import re
import subprocess

from tools.dev import clang_tidy
from tools.dev.workspace import TOOLCHAIN

FILES = {
    "system/library.h": "struct Library { Library(int); };",
    "precompiled.h": """#include <library.h>
        struct Precompiled { Precompiled(int); };
        template <typename T> T Half(T x) { return 0.5 * x + 1.0 * (x / 2); }""",
    "included.h": "struct Included { Included(int); };",
    "source.cc": """#include "included.h"
        int Round(double x) { return Half((int)x); }""",
}


def test_findings_come_from_sources_and_from_headers(tmp_path):
    (tmp_path / "system").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    precompile = ["-c", "-xc++-header", "-isystem", "system", "precompiled.h", "-o", "all.pch"]
    subprocess.run([TOOLCHAIN / "bin/clang", *precompile], cwd=tmp_path, check=True)
    check = [*clang_tidy.command(), "source.cc", "--", "-include-pch", "all.pch"]
    result = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert set(re.findall(r"([\w.]+):\d+:\d+: error: .* \[([\w-]+)", result.stdout)) == {
        ("precompiled.h", "google-explicit-constructor"),
        ("precompiled.h", "bugprone-integer-division"),  # Only in the template's instance.
        ("included.h", "google-explicit-constructor"),
        ("source.cc", "google-readability-casting"),
    }
