import pytest

from tests.support.daemon import Daemon
from tests.support.farm import GREETING, Client, client_variables


@pytest.fixture
def faulty(programs, tmp_path, fault):
    """The client of a farm whose compiler has that fault."""
    serve = [programs.parent / "tests/numerics/faulty-server", "--listen=127.0.0.1:0"]
    variables = client_variables(TENON_PLANTED_FAULT=fault)
    with Daemon([*serve, "--data", tmp_path], tmp_path / "server.log", variables) as server:
        address = server.await_line(GREETING)
        variables = client_variables(TENON_SERVER=address, PATH=f"{programs}:/usr/bin:/bin")
        join = [programs / "tenon", "runner", "--device=cpu", "--data", tmp_path]
        with Daemon(join, tmp_path / "runner.log", variables) as runner:
            runner.await_line("(is attached)")  # Until then, a compile is for another processor.
            yield Client(programs / "tenon", variables)
