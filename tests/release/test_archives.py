"""What ./dev package and ./dev install give."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import tenon
from tests.support.daemon import Daemon
from tests.support.farm import GREETING, Client
from tests.support.manual import ROOT, blocks_of

C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util))\.so")
MODEL = "share/tenon/examples/tiny_resnet.onnx"
BINARIES = ["bin/tenon", "bin/tenon-server", "bin/tenon-runner", "lib/libtenon_runtime.so"]


def libraries_of(binary):
    listing = subprocess.check_output(["ldd", binary], text=True, env={"PATH": "/usr/bin:/bin"})
    assert "not found" not in listing
    return [Path(path) for path in re.findall(r"=> (.+) \(0x", listing)]


def test_the_archive_works_when_moved(prefix, tmp_path):
    client = Client(prefix / "bin/tenon", {"HOME": str(tmp_path)})
    assert client.json("check", prefix / MODEL)["passed"] == 1
    for command in ([], ["serve"], ["runner"]):
        assert client.call(*command, "--version").stdout == f"tenon {tenon.__version__}\n"


def test_an_install_leaves_a_shared_prefixs_own_files(tmp_path):
    header = tmp_path / "include/dlpack/dlpack.h"
    header.parent.mkdir(parents=True)
    header.write_text("mine")
    subprocess.run([ROOT / "dev", "install", tmp_path], check=True)
    assert header.read_text() == "mine"
    assert sorted(os.listdir(tmp_path / "lib")) == ["libtenon_runtime.so", "tenon"]
    assert Client(tmp_path / "bin/tenon", {"HOME": str(tmp_path)}).json("doctor")["problems"] == 0


@pytest.mark.parametrize("binary", BINARIES)
def test_it_needs_only_the_c_library(prefix, binary):
    libraries = libraries_of(prefix / binary)
    outside = [path for path in libraries if not path.resolve().is_relative_to(prefix.resolve())]
    assert [path for path in outside if not C_LIBRARY.match(path.name)] == []


@pytest.mark.parametrize("binary", BINARIES)
def test_only_the_server_has_llvm_and_the_runtime_has_no_grpc(prefix, binary):
    # Every mangled name of the namespace holds this, whether it is defined here or imported.
    assert (b"N4llvm" in (prefix / binary).read_bytes()) == binary.endswith("server")
    names = " ".join(library.name for library in libraries_of(prefix / binary))
    assert "LLVM" not in names
    assert ("grpc" in names) == binary.startswith("bin/")


@pytest.mark.skipif("TENON_BARE_ROOT" not in os.environ, reason="it needs a root from debootstrap")
def test_the_archive_works_in_a_bare_debian(dist):
    root = Path(os.environ["TENON_BARE_ROOT"])
    release = f"tenon-{tenon.__version__}"
    shutil.copy(dist / f"{release}-linux-x86_64.tar.gz", root / "tmp/tenon.tar.gz")
    script = f"""! command -v cc ld python3 && mount -t proc proc /proc && cd $(mktemp -d) &&
        tar xf ../tenon.tar.gz && export HOME=$PWD PATH=$PWD/{release}/bin:$PATH && tenon doctor &&
        tenon check {release}/{MODEL} && tenon bench {release}/{MODEL} && rm -r $PWD"""
    printed = subprocess.check_output(
        ["unshare", "--mount", "chroot", root, "sh", "-c", script],
        env={"PATH": "/usr/sbin:/usr/bin"},
        text=True,
    )
    assert "1 passed, 0 failed" in printed
    assert "agree with the float64 reference" in printed


def test_the_runners_archive_serves_a_farm(prefix, runner_prefix, tmp_path):
    home = {"HOME": str(tmp_path)}
    alone = Client(runner_prefix / "bin/tenon", home)
    assert alone.json("doctor")["problems"] == 0
    assert "give --server" in alone.call("check", prefix / MODEL).stderr
    with Daemon(
        [prefix / "bin/tenon", "serve", "--listen=127.0.0.1:0"], tmp_path / "server.log", home
    ) as server:
        address = server.await_line(GREETING)
        with Daemon([alone.program, "runner", "--server", address], tmp_path / "runner.log", home):
            assert alone.json("check", prefix / MODEL, "--server", address)["passed"] == 1


def test_each_carries_its_licences(prefix, runner_prefix, dist):
    everywhere = {
        "cli11",
        "libabseil",
        "libgrpc",
        "libprotobuf",
        "libseccomp",
        "libstdcxx",
        "openssl",
    }
    for root, has_compiler in (prefix, True), (runner_prefix, False):
        assert "Apache License" in (root / "share/doc/tenon/LICENSE").read_text()
        folder = root / "share/doc/tenon/third-party"
        listed = set(re.findall(r"^(\S+) \S+ \(build", (folder / "README").read_text(), re.M))
        assert listed == {path.parent.name for path in folder.glob("*/*")}
        assert everywhere <= listed
        assert ("llvmdev" in listed) == has_compiler

    [wheel], [sdist] = dist.glob("*.whl"), dist.glob("tenon_client-*.tar.gz")
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(sdist) as packed:
        for names in zipped.namelist(), packed.getnames():
            assert {"LICENSE", "THIRD_PARTY.md", "py.typed"} <= {Path(name).name for name in names}


def repository(folder):
    """The files that git would have, whether or not this checkout is a repository."""
    for name in ("pyproject.toml", "LICENSE", "docs", "client/python"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *command], env={"PATH": os.environ["PATH"]}, check=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("form", ["*.whl", "tenon_client-*.tar.gz", "git"])
def test_pip_installs_the_client(dist, variables, tmp_path, form):
    if form == "git" and not shutil.which("git"):
        pytest.skip("there is no git")
    (tmp_path / "source").mkdir()
    source = repository(tmp_path / "source") if form == "git" else next(dist.glob(form))
    # The test environment lends what it depends on, so that no index is asked.
    subprocess.run(
        [
            sys.executable,
            "-m",
            "venv",
            "--without-pip",
            "--system-site-packages",
            tmp_path / "venv",
        ],
        check=True,
    )
    python = tmp_path / "venv/bin/python"
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation", source],
        env=variables,
        check=True,
    )

    program = blocks_of("docs/python.md", "python")[0][1] + "print(tenon.__file__)"
    examples = Path(shutil.which("tenon", path=variables["PATH"])).parents[1] / "share/tenon"
    printed = subprocess.check_output(
        [python, "-c", program], cwd=examples, env=variables, text=True
    )
    assert printed.splitlines()[-1].startswith(str(tmp_path / "venv"))
