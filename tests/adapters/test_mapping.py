"""Batches of rows are stored exactly, whichever of their columns vary."""

import json

import pytest
from sqlalchemy import JSON, Column, DateTime, Integer, MetaData, Table, Text

from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.mapping import Columns
from phalanx.config.settings import PostgresSettings

THINGS = Table(
    "things",
    MetaData(),
    Column("id", Integer, primary_key=True),
    Column("note", Text),
    Column("at", DateTime(timezone=True)),
    Column("spec", JSON),
)
ALL = Columns(THINGS, THINGS.c.keys())


@pytest.fixture
async def transaction(sandbox):
    database = Database(PostgresSettings(url=sandbox.postgres))
    try:
        async with database.transaction() as opened:
            await opened.run("CREATE TEMP TABLE things (id serial, note text, at timestamptz, spec json)")
            yield opened
    finally:
        await database.close()


async def stored(transaction):
    return [tuple(row) for row in await transaction.rows(f"SELECT {ALL.selected} FROM things ORDER BY id")]


@pytest.mark.parametrize("count", [1, 3, 100])
async def test_rows_come_back_as_they_were_inserted_and_amended(transaction, count):
    before = [(n, None, 5.5, [1 if n else True]) for n in range(count)]
    after = [(n, "$1 'x'", None if n % 2 else 7.0, spec) for n, _, _, spec in before]

    await ALL.insert(transaction, before)
    inserted = await stored(transaction)
    await ALL.amend(transaction, list(zip(before, after, strict=True)))

    assert inserted == [(*row[:3], json.dumps(row[3])) for row in before]
    assert await stored(transaction) == [(*row[:3], json.dumps(row[3])) for row in after]


async def test_equal_rows_are_each_inserted(transaction):
    await Columns(THINGS, ["note", "at"]).insert(transaction, [("same", None)] * 100)

    assert await stored(transaction) == [(n + 1, "same", None, None) for n in range(100)]
