"""Tables for people, and JSON, YAML and CSV for scripts. No text in them can act on a terminal or a sheet."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from enum import StrEnum
from functools import cache
from typing import Annotated, Any

import typer

from phalanx.formats.files.text import escaped

Record = Mapping[str, Any]

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"(?:[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?|0o[0-7]+)$")


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"


OutputOption = Annotated[Output, typer.Option("--output", "-o", help="The format.")]


def say(text: str) -> None:
    print(escaped(text), flush=True)


def note(text: str) -> None:
    print(escaped(text), file=sys.stderr, flush=True)


class Table:
    """Aligned columns. Rows may be added later, and widen the columns from there on."""

    def __init__(self, headers: Sequence[str]) -> None:
        self._unprinted = [list(headers)]
        self._widths = [0] * len(headers)

    def add(self, rows: Iterable[Sequence[object]]) -> None:
        from rich.cells import cell_len

        lines = self._unprinted + [
            ["-" if cell in (None, "") else escaped(str(cell)) for cell in row] for row in rows
        ]
        self._unprinted = []
        for line in lines:
            self._widths = [
                max(width, cell_len(cell)) for width, cell in zip(self._widths, line, strict=True)
            ]
        for line in lines:
            cells = (
                cell + " " * (width - cell_len(cell)) for width, cell in zip(self._widths, line, strict=True)
            )
            print("  ".join(cells).rstrip())
        sys.stdout.flush()


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    Table(headers).add(rows)


def print_fields(fields: Mapping[str, object]) -> None:
    """Leaves out those with no value."""
    shown = {name: value for name, value in fields.items() if value not in (None, "")}
    width = max(map(len, shown)) + 2
    for name, value in shown.items():
        print(f"{name + ':':{width}}{escaped(str(value))}")


class Listing:
    """Records for a script, written as they come. An endless one has a JSON object on each line."""

    def __init__(self, output: Output, endless: bool = False) -> None:
        self._output = output
        self._endless = endless
        self._count = 0

    def add(self, records: Iterable[Record]) -> None:
        for record in map(_plain, records):
            if self._output is Output.CSV:
                writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
                if not self._count:
                    csv.writer(sys.stdout, lineterminator="\n").writerow(record)
                writer.writerow(map(_csv_cell, record.values()))
            elif self._output is Output.YAML:
                print(_yaml([record]), end="")
            elif self._endless:
                print(json.dumps(record))
            else:
                print(",\n" if self._count else "[\n", json.dumps(record), sep="  ", end="")
            self._count += 1
        sys.stdout.flush()

    def end(self) -> None:
        if not self._count and self._output is not Output.CSV:
            print("[]")
        elif self._output is Output.JSON:
            print("\n]")


def print_records(records: Iterable[Record], output: Output) -> None:
    listing = Listing(output)
    listing.add(records)
    listing.end()


def print_record(record: Record, output: Output) -> None:
    if output is Output.CSV:
        print_records([record], output)
    else:
        print(
            json.dumps(_plain(record), indent=2) if output is Output.JSON else _yaml(_plain(record)).rstrip()
        )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return value.isoformat() if isinstance(value, date) else value


def _csv_cell(value: object) -> object:
    """Text is always in quotes, so that a sheet which splits at `;` finds no formula inside it either."""
    if isinstance(value, dict | list | bool):
        return json.dumps(value)
    if isinstance(value, str):
        return ("'" if _FORMULA.match(value) else "") + escaped(value)
    return value


def _yaml(value: object) -> str:
    import yaml

    return yaml.dump(value, Dumper=_dumper(), sort_keys=False, width=1000)


@cache
def _dumper() -> Any:
    """Also quotes text such as `1e-3` and `08`, a number to readers of YAML 1.2. Lines stay lines."""
    import yaml

    dumper: Any = type("Dumper", (getattr(yaml, "CSafeDumper", yaml.SafeDumper),), {})
    dumper.add_representer(
        str,
        lambda own, text: own.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None),
    )
    dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, list("-+.0123456789"))
    return dumper
