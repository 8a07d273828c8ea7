"""Servers whose PostgreSQL restarts, fails over, drops connections or is behind a pooler."""

import os
import shutil
import subprocess

import pytest

import tenon
from tenon._api import v1
from tests.farm.relay import Relay
from tests.farm.services import start_pooler, start_postgres
from tests.farm.site import FOREVER, call, inputs, open_channel, result_of
from tests.support.daemon import eventually

SESSIONS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tenon'"


@pytest.fixture
def pair(postgres):
    """A primary and its standby."""
    with (
        start_postgres(postgres.prefix) as primary,
        start_postgres(postgres.prefix, standby_of=primary) as standby,
    ):
        yield primary, standby


def url_of(*hosts):
    return f"postgres://tenon@{','.join(f'127.0.0.1:{each.port}' for each in hosts)}/postgres"


@pytest.fixture
def pooler(postgres):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("there is no pgbouncer on PATH")
    with start_pooler(program, postgres) as port:
        yield port


def test_a_result_waits_for_the_primary_to_return(site, pair):
    primary, standby = pair
    server = site.server("--database", url_of(primary, standby))
    client = site.connect(server.address)
    job = client.submit("run", site.scale(), inputs(), timeout=600)
    primary.stop()
    site.runner(server.address)
    server.await_line(f"(job {job.id}: done)")
    primary.restart()
    primary.await_connections()
    assert result_of(job) == [2, 4, 6, 8]
    eventually(lambda: standby.sql(SESSIONS) == "0")


def test_a_server_leaves_a_primary_that_has_turned_read_only(site, pair):
    old, new = pair
    server, _, client = site.farm("--database", url_of(new, old))
    first = client.submit("run", site.scale(), inputs())
    assert result_of(first) == [2, 4, 6, 8]
    old.sql("ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
    eventually(lambda: old.sql("SHOW default_transaction_read_only") == "on")
    written = old.sql("SELECT pg_current_wal_lsn()")
    eventually(lambda: new.sql(f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == "t")
    new.sql("SELECT pg_promote()")
    second = client.submit("run", site.scale(3), inputs())
    assert result_of(second) == [3, 6, 9, 12]
    assert [job["job"] for job in server.tenon.json("jobs")["jobs"]] == [second.id, first.id]
    eventually(lambda: old.sql(SESSIONS) == "0")


def test_a_call_does_not_fail_for_a_connection_that_died_while_it_idled(site, postgres):
    relay = site.enter_context(Relay(postgres.port))
    name = postgres.create_database()
    server, _, client = site.farm("--database", postgres.url(name, relay.port))
    job = client.submit("run", site.scale(), inputs())
    job.wait()
    end_sessions = (
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    with open_channel(server.address) as channel:
        for cut in (relay.cut, lambda: postgres.sql(end_sessions)):
            for method, request in [
                ("Jobs.Get", v1.GetRequest(job=job.id)),
                ("Jobs.Watch", v1.WatchRequest(job=job.id)),
            ]:
                cut()
                assert list(call(channel, method, request))[-1].HasField("result")


def test_a_watch_ends_though_a_crash_lost_events_that_it_had_seen(site, postgres):
    name = postgres.create_database()
    server = site.server("--database", postgres.url(name))
    given = ["--input", site.save(inputs())]
    job = server.tenon.json("run", site.scale(), *given, "--detach")["job"]
    # Only a job's first and last events are synced. This one is shown, and then lost.
    lost = v1.JobEvent(job=job, number=1000, note="soon lost").SerializeToString().hex()
    add = f"INSERT INTO events SELECT position, 1000, '\\x{lost}' FROM jobs"
    postgres.sql(add, database=name)
    watch = site.start("watch", job, "--server", server.address)
    watch.await_line("(soon lost)")
    postgres.sql("DELETE FROM events WHERE number = 1000", database=name)
    site.runner(server.address)
    assert watch.process.wait(timeout=120) == 0


def test_the_store_suite_passes_behind_a_pooler(programs, postgres, pooler):
    url = postgres.url(postgres.create_database(), pooler)
    suite = [programs.parent / "server/store/store_test", "--gtest_filter=-*Hears*"]
    variables = os.environ | {"TENON_TEST_DATABASE": url}
    result = subprocess.run(suite, env=variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_two_servers_behind_a_pooler(site, postgres, object_store, pooler):
    name = postgres.create_database()
    flags = ["--database", postgres.url(name, pooler), "--blobs", f"s3://farm/{name}"]
    near, far = (site.server(*flags, variables=object_store.variables()) for _ in range(2))
    site.runner(far.address)
    eventually(lambda: near.tenon.json("runners")["runners"])
    client = site.connect(near.address)
    endless = client.submit("run", site.scale(), inputs(n=FOREVER))
    near.await_state(endless.id, "running")
    waiting = client.submit("run", site.scale(), inputs())

    # The far server must free its device, take the next job, and tell the near one's watcher.
    with open_channel(near.address) as channel:
        events = call(channel, "Jobs.Watch", v1.WatchRequest(job=waiting.id))
        next(events)
        endless.cancel()
        assert list(events)[-1].HasField("result")
    with pytest.raises(tenon.FarmError, match="cancelled"):
        endless.result()

    # Whoever borrows the pooler's sessions next finds nothing of ours there.
    state = (
        "SELECT (SELECT count(*) FROM pg_prepared_statements), "
        "(SELECT count(*) FROM pg_listening_channels()), "
        "(SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'application_name')"
    )
    assert set(postgres.sql(*[state] * 6, database=name, port=pooler).split()) == {"0|0|0"}
