"""A primary and a synchronous standby. No commit is acknowledged while either is away."""

import asyncio
import contextlib
import shutil

import asyncpg

from phalanx.sandbox import downloads, stores
from tests.faults.outages import OUTAGES, insist
from tests.faults.replicated.network import run
from tests.faults.replicated.programs import libfaketime
from tests.faults.replicated.servers import Replica, Replicated

_SETTINGS = {
    "listen_addresses": "*",
    "shared_buffers": "64MB",
    "synchronous_standby_names": "*",
    "max_wal_size": "128MB",
    "wal_keep_size": "256MB",
    "wal_retrieve_retry_interval": "300ms",
    "wal_receiver_timeout": "5s",
    "wal_sender_timeout": "5s",
}


class Postgres(Replicated):
    server, count = "postgres", 2

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.primary, self.standby = self.replicas
        self.url = f"{self._url(*self.replicas)}?target_session_attrs=read-write"

    async def set_up(self):
        run("cp", "-a", self._sandbox.folder.data / "postgres", self.primary.folder.data)
        with (self.primary.folder.data / "postgres" / "pg_hba.conf").open("a") as access:
            access.write("host all all 10.77.0.0/16 scram-sha-256\n")
            access.write("host replication all 10.77.0.0/16 scram-sha-256\n")
        self._set_clock(self.primary, 0)
        await self.primary.host.perform(self.start(self.primary))
        await insist(self._copy_the_primary)
        await self.restore()

    async def start(self, replica):
        (other,) = set(self.replicas) - {replica}
        clock = {
            "LD_PRELOAD": str(libfaketime()),
            "FAKETIME_TIMESTAMP_FILE": "clock-offset",
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        settings = _SETTINGS | {"primary_conninfo": f"{self._url(other)}?connect_timeout=3"}
        await stores.start_postgres(replica.folder, self.memory, settings, clock)

    async def is_in_step(self):
        following = """SELECT count(*) = 1 FROM pg_stat_replication
                       WHERE sync_state = 'sync' AND state = 'streaming' AND flush_lsn >= $1"""
        with contextlib.suppress(*OUTAGES):
            written = await self._ask(self.primary, "SELECT pg_current_wal_flush_lsn()")
            return await self._ask(self.primary, following, written)

    def faults(self):
        async def primary():
            return self.primary

        async def standby():
            return self.standby

        return {
            "primary killed, standby promoted": lambda: self._fail_over(self.primary.kill),
            "primary stopped, standby promoted": lambda: self._fail_over(self.primary.stop),
            "primary cut off, standby promoted": lambda: self._depose(self._network.hosts),
            "primary cut off from its standby, which is promoted": lambda: self._depose([self.standby.host]),
            "primary killed, and back": self.ending(primary, Replica.kill),
            "standby killed": self.ending(standby, Replica.kill),
            "primary's disk full": self.during(primary, Replica.disk_full),
            "primary's clock wrong": self.during(primary, self._clock_wrong),
        }

    async def _fail_over(self, end):
        await end()
        await self._promote()
        await insist(self._copy_the_primary)
        return True

    async def _depose(self, parted_from):
        """The old primary goes on for a while, and believes that it still is one."""
        with self._network.parting([self.primary.host], parted_from):
            await self._promote()
            await self.a_while()
            await self.standby.kill()
        await insist(self._copy_the_primary)
        return True

    async def _promote(self):
        await insist(self._ask, self.standby, "SELECT pg_is_in_recovery() AND pg_promote()")
        self.primary, self.standby = self.standby, self.primary

    async def _copy_the_primary(self):
        data = self.standby.folder.data / "postgres"
        shutil.rmtree(data, ignore_errors=True)
        program = downloads.program("psql").with_name("pg_basebackup")
        flags = "--checkpoint=fast", "--no-sync", "--no-manifest", "--wal-method=fetch"
        copying = await asyncio.create_subprocess_exec(
            program, "-d", self._url(self.primary), "-D", data, *flags, stderr=asyncio.subprocess.PIPE
        )
        _, complaint = await copying.communicate()
        if copying.returncode:
            raise OSError(f"pg_basebackup: {complaint}")
        (data / "standby.signal").touch()
        run("chown", "-R", f"--reference={self.primary.folder.data / 'postgres'}", data)

    @contextlib.contextmanager
    def _clock_wrong(self, replica):
        self._set_clock(replica, self._random.choice([-30, -3, 3, 30]))
        try:
            yield
        finally:
            self._set_clock(replica, 0)

    def _set_clock(self, replica, seconds):
        (replica.folder.data / "postgres" / "clock-offset").write_text(f"{seconds:+}\n")

    def _url(self, *replicas):
        hosts = ",".join(f"{replica.host.address}:{self.port}" for replica in replicas)
        login = f"{stores.POSTGRES_USER}:{self.memory.postgres_password}"
        return f"postgresql://{login}@{hosts}/{stores.POSTGRES_DATABASE}"

    async def _ask(self, replica, statement, *values):
        connection = await asyncpg.connect(self._url(replica), timeout=3)
        try:
            return await connection.fetchval(statement, *values, timeout=60)
        finally:
            connection.terminate()
