"""Real PostgreSQL, PgBouncer and SeaweedFS, on loopback."""

import json
import os
import pwd
import signal
import subprocess
import tempfile
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.daemon import Daemon, free_ports


@contextmanager
def _unprivileged_folder():
    """Gives the options of a process that works there. These programs refuse to run as root."""
    with tempfile.TemporaryDirectory() as scratch:
        options = {"cwd": Path(scratch)}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(scratch, nobody.pw_uid, nobody.pw_gid)
        yield options


class Postgres(Daemon):
    def __init__(self, prefix, options):
        self.prefix = prefix
        self.databases = 0
        [self.port] = free_ports(1)
        # No test outlasts its machine, so none need wait for a disk: -F.
        command = [prefix / "bin/postgres", "-FDdata", "-h127.0.0.1", "-p", self.port, "-k", ""]
        super().__init__(command, options["cwd"] / "log", {}, **options)

    def url(self, database, port=None):
        return f"postgres://tenon@127.0.0.1:{port or self.port}/{database}"

    def sql(self, *statements, database="postgres", port=None):
        psql = [self.prefix / "bin/psql", self.url(database, port), "-XqAt"]
        orders = [f"--command={each}" for each in statements]
        return subprocess.check_output([*psql, *orders], text=True).strip()

    def create_database(self):
        self.databases += 1
        name = f"farm{self.databases}"
        self.sql(f"CREATE DATABASE {name}")
        return name

    def await_connections(self):
        self.await_line("(ready to accept (read-only )?connections)")

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # It need not wait for its clients.
        super().stop()


@contextmanager
def start_postgres(prefix, standby_of=None):
    with _unprivileged_folder() as options:
        program, *flags = (
            ["initdb", "-Utenon", "-Atrust", "--no-locale"]
            if standby_of is None
            else ["pg_basebackup", "-Rcfast", "-d", standby_of.url("postgres")]
        )
        make = [prefix / "bin" / program, *flags, "--no-sync", "-Ddata"]
        subprocess.run(make, check=True, stdout=subprocess.DEVNULL, env={}, **options)
        with Postgres(prefix, options) as postgres:
            postgres.await_connections()
            yield postgres


@contextmanager
def start_pooler(program, postgres):
    """Gives the port of a PgBouncer, which lends each transaction the next of a few sessions."""
    [port] = free_ports(1)
    settings = f"""
        [databases]
        * = host=127.0.0.1 port={postgres.port} user=tenon
        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = {port}
        unix_socket_dir =
        auth_type = any
        pool_mode = transaction
        default_pool_size = 3
        server_round_robin = 1
    """
    with _unprivileged_folder() as options:
        (options["cwd"] / "settings").write_text(textwrap.dedent(settings))
        (options["cwd"] / "settings").chmod(0o644)
        daemon = Daemon([program, "settings"], options["cwd"] / "log", {}, **options)
        try:
            daemon.await_line("(process up)")
            yield port
        finally:
            daemon.kill()


@dataclass
class ObjectStore:
    port: int

    def variables(self, port=None):
        """They hide the user's own settings, so that a server asks nobody but this store."""
        return {name: "" for name in os.environ if name.startswith("AWS_")} | {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ACCESS_KEY_ID": "tenon",
            "AWS_SECRET_ACCESS_KEY": "for tests alone",
            "no_proxy": "127.0.0.1",
        }


@contextmanager
def start_object_store(prefix, folder):
    """It has one bucket, "farm", and checks every request's signature."""
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    store = ObjectStore(ports["s3.port"])
    keys = {"accessKey": "tenon", "secretKey": store.variables()["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "tenon", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    weed = prefix / "bin/weed"
    command = [
        *(weed, "server", "-ip=127.0.0.1", "-dir=.", "-s3", "-s3.config=s3.json"),
        *("-s3.port.iceberg=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *("-volume.max=100", "-master.volumeSizeLimitMB=1000", "-master.raftHashicorp"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    # By default it adds seven volumes at the first write, and waits 15 s before the second.
    variables = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    daemon = Daemon(command, folder / "log", variables, cwd=folder)
    try:
        daemon.await_line("(Start Seaweed S3 API Server)")
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        order = "s3.bucket.create -name farm\n"
        options = {
            "text": True,
            "capture_output": True,
            "timeout": 120,
            "env": {"HOME": str(folder)},
        }
        subprocess.run([weed, "shell", master], input=order, check=True, **options)
        yield store
    finally:
        daemon.kill()
