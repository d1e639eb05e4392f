"""Rows and events as the API's JSON, and back."""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from phalanx.formats.checking.records import camel_case
from phalanx.views.reads import Row

_EVENT_COLUMNS = (
    *("id", "job_id", "namespace", "name", "run_id", "seq", "attempt", "type", "state", "reason", "message"),
    *("at", "request_id", "array_index"),
)
_EVENT_KEYS = {name: camel_case(name) for name in _EVENT_COLUMNS}
_PARSERS = {"date-time": datetime.fromisoformat, "date": date.fromisoformat}


def page_json(rows: Sequence[Row], cursor: object = None) -> dict[str, Any]:
    """`formats` names the columns whose texts are times or days."""
    formats: dict[str, str] = {}
    items = [dict(row) for row in rows]
    for item in items:
        for name, value in item.items():
            if isinstance(value, Decimal):
                item[name] = int(value) if value == int(value) else float(value)
            elif isinstance(value, date):
                formats[name] = "date-time" if isinstance(value, datetime) else "date"
    return {"items": items, "next": None if cursor is None else str(cursor), "formats": formats}


def rows_of(page: dict[str, Any]) -> list[Row]:
    rows: list[Row] = page["items"]
    for name, form in page["formats"].items():
        for row in rows:
            row[name] = row[name] and _PARSERS[form](row[name])
    return rows


def event_json(event: Row) -> dict[str, Any]:
    """As on the topic of events."""
    return {key: event[name] for name, key in _EVENT_KEYS.items()}


def event_of(found: dict[str, Any]) -> Row:
    return {name: found[key] for name, key in _EVENT_KEYS.items()} | {
        "at": datetime.fromisoformat(found["at"])
    }
