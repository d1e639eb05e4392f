"""However a transaction ends, its connection is of use afterwards, or is replaced."""

import asyncio
import secrets

import asyncpg
import pytest

from phalanx.adapters.postgres.database import Database
from phalanx.config.settings import PostgresSettings
from phalanx.model.errors import Unavailable


async def fail(_):
    raise KeyError


async def be_cancelled(transaction):
    await asyncio.wait_for(transaction.run("SELECT pg_sleep(200)"), 0.05)


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        (fail, KeyError),
        (be_cancelled, Unavailable),
        (lambda transaction: transaction.run("SELECT 1 / 0"), asyncpg.DivisionByZeroError),
        (lambda transaction: transaction.run("SELECT $1::int", "text"), asyncpg.DataError),
    ],
)
async def test_a_transaction_that_fails_leaves_no_change_and_no_lock_behind(sandbox, ending, error):
    database, table = Database(PostgresSettings(url=sandbox.postgres)), f"public.t{secrets.token_hex(4)}"
    try:
        with pytest.raises(error):
            async with database.transaction() as transaction:
                await transaction.run(f"CREATE TABLE {table} ()")
                await ending(transaction)

        async with database.transaction(snapshot=True) as transaction:
            await transaction.run(f"CREATE TABLE {table} ()")
            await transaction.run(f"DROP TABLE {table}")
            assert await transaction.value("SHOW transaction_isolation") == "repeatable read"
    finally:
        await database.close()
