"""Every job ends with exactly one right result, while processes die and connections break.

CI runs a short form. TENON_CHAOS_JOBS=500 gives the whole one, and TENON_CHAOS_SEED another course.
"""

import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import numpy as np

from tenon._api import v1
from tests.farm.relay import Relay
from tests.farm.site import call, inputs, open_channel
from tests.support.daemon import children_of
from tests.support.farm import GREETING

JOBS = int(os.environ.get("TENON_CHAOS_JOBS", "60"))
SEED = int(os.environ.get("TENON_CHAOS_SEED", "1"))
JOBS_FOR_EACH_FAULT = 4
CLIENTS = 6
LARGE = 300_000  # Its input and its output travel as blobs.

# A job may meet many faults, where a real farm would give up on it.
PATIENT = ("--max-attempts=100", "--lease=2s", "--drain-timeout=1s")


def do_job(client, model, factor, size, index, count):
    x = np.arange(size, dtype=np.float32) + index
    job = client.submit("run", model, inputs(x, count), tags={"index": str(index)}, timeout=600)
    np.testing.assert_array_equal(job.result()["output0"], x * factor, f"job {job.id}")
    return job.id


def kill_children(daemons):
    for daemon in daemons:
        for child in children_of(daemon.process.pid):
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)


def faults(chance, servers, runners, relays):
    """Does one at each step. It goes through all kinds, in a new order each time."""

    def replace(daemons, *, drains):
        daemon = chance.choice(daemons)
        daemon.stop() if drains else daemon.kill()
        time.sleep(chance.uniform(0, 0.3))
        daemon.restart()
        if daemon in servers:
            daemon.await_line(GREETING)

    kinds = {
        "kill a server": lambda: replace(servers, drains=False),
        "drain a server": lambda: replace(servers, drains=True),
        "kill a runner": lambda: replace(runners, drains=False),
        "drain a runner": lambda: replace(runners, drains=True),
        "kill the workers": lambda: kill_children(servers),
        "kill the executors": lambda: kill_children(runners),
    } | {f"cut {name}": relay.cut for name, relay in relays.items()}
    while True:
        for name in chance.sample(sorted(kinds), len(kinds)):
            kinds[name]()
            yield name


def survive(site, servers, relays):
    chance = random.Random(SEED)
    ports = [server.port for server in servers]
    doors = [site.enter_context(Relay(*ports[turn:], *ports[:turn])) for turn in range(2)]
    back_door = site.enter_context(Relay(*ports))
    runners = [site.runner(back_door.address, "--drain-timeout=1s") for _ in range(3)]
    clients = [site.connect(door.address) for door in doors]
    relays |= {"runners": back_door, "some clients": doors[0], "other clients": doors[1]}
    course = faults(chance, servers, runners, relays)

    work = []
    for index in range(JOBS):
        # New models keep coming, so that workers are at work throughout.
        factor, size = 2 + index // 5, chance.choice([4, 4, 4, LARGE])
        count = chance.randrange(300_000)
        work.append((chance.choice(clients), site.scale(factor, size), factor, size, index, count))
    done = Counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        try:
            pending = [pool.submit(do_job, *each) for each in work]
            for ended, job in enumerate(as_completed(pending), 1):
                job.result()
                if ended % JOBS_FOR_EACH_FAULT == 0:
                    done[next(course)] += 1
        finally:
            pool.shutdown(cancel_futures=True)

    assert all(daemon.process.poll() is None for daemon in servers + runners)
    listed = servers[0].tenon.json("jobs", "--limit", 2 * JOBS)["jobs"]
    assert sorted(job["job"] for job in listed) == sorted(job.result() for job in pending)
    disturbed = 0
    with open_channel(servers[-1].address) as channel:
        for job in listed:
            events = list(call(channel, "Jobs.Watch", v1.WatchRequest(job=job["job"])))
            details = [event.WhichOneof("detail") for event in events]
            assert [event.number for event in events] == list(range(1, len(events) + 1))
            assert [each for each in details if each in ("result", "error")] == ["result"]
            assert details[-1] == "result"
            disturbed += "note" in details
    print(f"{JOBS} jobs, of which {disturbed} were disturbed, by {done.total()} faults: {done}")
    assert disturbed > 0


def test_one_server_on_sqlite(site):
    survive(site, [site.server(*PATIENT)], {})


def test_two_servers_on_postgres_and_s3(site, postgres, object_store):
    to_database = site.enter_context(Relay(postgres.port))
    to_bucket = site.enter_context(Relay(object_store.port))
    name = postgres.create_database()
    flags = ["--database", postgres.url(name, to_database.port), "--blobs", f"s3://farm/{name}"]
    variables = object_store.variables(to_bucket.port)
    servers = [site.server(*PATIENT, *flags, variables=variables) for _ in range(2)]
    survive(site, servers, {"the database": to_database, "the bucket": to_bucket})
