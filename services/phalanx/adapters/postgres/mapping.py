"""Moves many records into or out of a table in one statement, as one array per column."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any, Generic, TypeVar, get_args, get_type_hints

import msgspec
from sqlalchemy import JSON, Column, DateTime, Table
from sqlalchemy.dialects import postgresql

from phalanx.adapters.postgres.database import Row, Transaction
from phalanx.model.jobs.slots import Slots

R = TypeVar("R")
Convert = Callable[[Any], Any]

_LARGE_BATCH = 32
"""Below this, preparing one more form of a statement would cost more than it saves."""
_encoder = msgspec.json.Encoder(enc_hook=Slots.spans)


def to_json(value: object) -> str:
    return _encoder.encode(value).decode()


class Columns:
    """Some columns of a table. In Python, times are seconds since 1970 and JSON is any encodable value."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        key = [column.name for column in table.primary_key]
        columns = [table.c[name] for name in names]
        self.table = table
        self.selected = ", ".join(_read(column) for column in columns)
        self._names = names
        self._types = [_wire_type(column) for column in columns]
        self._json = [place for place, column in enumerate(columns) if isinstance(column.type, JSON)]
        listed = ", ".join(f'"{name}"' for name in names)
        self._insert = f"INSERT INTO {table.name} ({listed}) SELECT {', '.join(map(_written, columns))}"
        rest = [column for column in columns if column.name not in key]
        changes = ", ".join(f'"{column.name}" = {_written(column)}' for column in rest)
        self._update = f"UPDATE {table.name} SET {changes}"
        self._match = " AND ".join(f'{table.name}."{name}" = given."{name}"' for name in key)
        replaced = ", ".join(f'"{column.name}" = excluded."{column.name}"' for column in rest)
        self._on_conflict = f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {replaced}"
        key_arrays = ", ".join(
            f"${place}::{_wire_type(table.c[name])}[]" for place, name in enumerate(key, 1)
        )
        self._delete = (
            f"DELETE FROM {table.name} WHERE ({', '.join(key)}) IN (SELECT * FROM unnest({key_arrays}))"
        )
        self._narrowed = lru_cache(maxsize=256)(self._only)
        self._source = lru_cache(maxsize=256)(self._source_with)

    async def delete(self, transaction: Transaction, keys: Sequence[Row]) -> None:
        if keys:
            await transaction.run(self._delete, *map(list, zip(*keys, strict=True)))

    def insertion(self, rows: Sequence[Row]) -> tuple[str, list[Any]]:
        """The statement that inserts these rows, in their order, and its values."""
        source, values = self._given(rows)
        return f"{self._insert} FROM {source}", values

    async def insert(self, transaction: Transaction, rows: Sequence[Row], ending: str = "") -> None:
        if rows:
            statement, values = self.insertion(rows)
            await transaction.run(f"{statement} {ending}", *values)

    async def upsert(self, transaction: Transaction, rows: Sequence[Row]) -> None:
        await self.insert(transaction, rows, self._on_conflict)

    async def update(self, transaction: Transaction, rows: Sequence[Row]) -> None:
        if rows:
            source, values = self._given(rows)
            await transaction.run(f"{self._update} FROM {source} WHERE {self._match}", *values)

    async def amend(self, transaction: Transaction, changes: Sequence[tuple[Row, Row]]) -> None:
        """Each change is a row as it is stored and as it should be. Only columns that differ are sent."""
        if not changes:
            return
        old, new = (list(zip(*rows, strict=True)) for rows in zip(*changes, strict=True))
        differing = [name for name, was, now in zip(self._names, old, new, strict=True) if was != now]
        if differing:
            columns, pick = self._narrowed(*differing)
            await columns.update(transaction, [pick(row) for _, row in changes])

    def _only(self, *names: str) -> tuple["Columns", Callable[[Row], Row]]:
        names = (*(column.name for column in self.table.primary_key), *names)
        return Columns(self.table, names), itemgetter(*map(self._names.index, names))

    def _given(self, rows: Sequence[Row]) -> tuple[str, list[Any]]:
        """The rows as a table named `given`. In a large batch, a value that all share is sent once."""
        arrays = [list(values) for values in zip(*rows, strict=True)]
        for place in self._json:
            arrays[place] = [to_json(value) for value in arrays[place]]
        count = len(rows)
        shared = [count >= _LARGE_BATCH and array.count(array[0]) == count for array in arrays]
        # One array at least must tell how many rows there are.
        shared[0] &= not all(shared)
        values = [array[0] if is_shared else array for array, is_shared in zip(arrays, shared, strict=True)]
        return self._source(*shared), values

    def _source_with(self, *shared: bool) -> str:
        selected, arrays, names = ["*"], [], []
        for place, (name, kind, is_shared) in enumerate(
            zip(self._names, self._types, shared, strict=True), 1
        ):
            if is_shared:
                selected.append(f'${place}::{kind} AS "{name}"')
            else:
                arrays.append(f"${place}::{kind}[]")
                names.append(f'"{name}"')
        varying = f"unnest({', '.join(arrays)}) AS each({', '.join(names)})"
        return f"(SELECT {', '.join(selected)} FROM {varying}) AS given"


class RecordColumns(Columns, Generic[R]):
    """The columns that hold a dataclass: its leading fields, under their own names unless `renamed`."""

    def __init__(self, table: Table, record: type[R], renamed: Mapping[str, str] | None = None) -> None:
        column_of = {field.name: field.name for field in dataclasses.fields(record)}  # type: ignore[arg-type]
        column_of |= renamed or {}
        self.fields = [field for field, column in column_of.items() if column in table.c]
        super().__init__(table, [column_of[field] for field in self.fields])
        hints = get_type_hints(record)
        self._record = record
        self._readers = [
            (place, reader)
            for place, field in enumerate(self.fields)
            if (reader := _reader(table.c[column_of[field]], hints[field]))
        ]
        self.values: Callable[[R], tuple[Any, ...]] = attrgetter(*self.fields)

    def read(self, row: Row) -> R:
        values = list(row[: len(self.fields)])
        for place, reader in self._readers:
            if values[place] is not None:
                values[place] = reader(values[place])
        return self._record(*values)


def _reader(column: Column[Any], hint: Any) -> Convert | None:
    if isinstance(column.type, JSON):
        decode = msgspec.json.Decoder(hint, dec_hook=lambda _, spans: Slots.of_spans(spans)).decode
        # Short values repeat, and sharing them is safe because no record's field is changed in place.
        remembered = lru_cache(maxsize=4096)(decode)
        return lambda text: remembered(text) if len(text) < 256 else decode(text)
    for kind in (hint, *get_args(hint)):
        if isinstance(kind, type) and issubclass(kind, Enum):
            return {member.value: member for member in kind}.__getitem__
    return None


def _sql_type(column: Column[Any]) -> str:
    return column.type.compile(postgresql.dialect())  # type: ignore[no-untyped-call]


def _wire_type(column: Column[Any]) -> str:
    if isinstance(column.type, DateTime):
        return "float8"
    return "text" if isinstance(column.type, JSON) else _sql_type(column)


def _written(column: Column[Any]) -> str:
    value = f'given."{column.name}"'
    if isinstance(column.type, DateTime):
        return f"to_timestamp({value})"
    return f"{value}::{_sql_type(column)}" if isinstance(column.type, JSON) else value


def _read(column: Column[Any]) -> str:
    name = f'{column.table.name}."{column.name}"'
    if isinstance(column.type, DateTime):
        return f"date_part('epoch', {name})"
    return f"{name}::text" if isinstance(column.type, JSON) else name
