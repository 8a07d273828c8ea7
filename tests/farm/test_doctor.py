"""`tenon doctor`."""

import json
import os
from pathlib import Path

from tests.farm.tokens import Tokens
from tests.support.daemon import free_ports
from tests.support.farm import Client, client_variables


def examine(site, *flags, **variables):
    """Returns the exit status, and the findings by their topics."""
    result = Client(site.program, client_variables(**variables)).call("doctor", "--json", *flags)
    findings = {}
    for each in json.loads(result.stdout)["findings"]:
        assert ("fix" in each) == (each["status"] != "ok")
        findings.setdefault(each["topic"], []).append(
            f"{each['status']}: {each['finding']}. {each.get('fix')}"
        )
    return result.returncode, {topic: "\n".join(lines) for topic, lines in findings.items()}


def test_a_private_farm_tries_each_kind_of_device(site):
    status, found = examine(
        site, TENON_HOME=str(site.folder), PATH=f"{os.environ['CUDA_HOME']}/bin"
    )
    assert status == 0
    assert found["cpu"].startswith("ok")
    assert found["opencl:0"].startswith("ok")
    assert str(Path(os.environ["CUDA_HOME"], "bin/ptxas")) in found["ptxas"]
    assert "jobs are kept from" in found["isolation"]
    for kind in ("cpu", "opencl"):
        assert f"ok: a small model is right on {kind}" in found["job"]


def test_a_missing_driver_is_a_note_and_a_bad_home_a_problem(site):
    (site.folder / "file").touch()
    status, found = examine(
        site, TENON_HOME=str(site.folder / "file/home"), TENON_OPENCL="/absent.so"
    )
    assert status == 3
    assert found["opencl"].startswith("note: cannot load /absent.so")
    assert found["server"].startswith("problem: a private farm does not start")


def test_each_step_to_a_working_farm(site):
    [unused] = free_ports(1)
    status, found = examine(site, "--server", f"127.0.0.1:{unused}")
    assert (status, "problem: cannot reach" in found["server"]) == (3, True)
    status, found = examine(site, "--server", "127.0.0.1")
    assert "HOST:PORT" in found["server"]
    assert "tenon serve" not in found["server"]

    tokens = Tokens(site)
    client, runner = tokens.create("a", "client"), tokens.create("b", "runner")
    server = site.server("--tokens", tokens.path)
    at = ["--server", server.address]
    status, found = examine(site, *at)
    assert (status, "tenon token create" in found["server"]) == (3, True)
    status, found = examine(site, *at, "--token-file", runner)
    assert (status, "as a runner's" in found["server"]) == (0, True)
    status, found = examine(site, *at, "--token-file", client)
    assert (status, "none is attached" in found["runners"]) == (3, True)

    site.runner(server.address, "--token-file", runner)
    status, found = examine(site, *at, "--token-file", client)
    assert (status, found["runner"]) == (0, "ok: runner1 offers cpu. None")
