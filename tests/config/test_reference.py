"""Holds docs/reference/configuration.md to the settings."""

import dataclasses
import re
from pathlib import Path
from typing import get_args, get_origin

from phalanx.config.loading import FILE_KEYS, parse_settings
from phalanx.config.settings import Settings
from phalanx.formats.checking.records import build, camel_case, keys_of
from phalanx.formats.files.documents import parse_document

PAGE = (Path(__file__).parents[2] / "docs/reference/configuration.md").read_text()
ROWS = dict(re.findall(r"^\| `([a-z][\w.\[\]]*)` \| ([^|]*) \|", PAGE, re.MULTILINE))


def leaves(kinds, defaults, prefix=""):
    """Each key with its type and its default."""
    for key, kind in kinds.items():
        if dataclasses.is_dataclass(kind):
            yield from leaves(keys_of(kind), values_of(defaults[key]), f"{prefix}{key}.")
        elif get_origin(kind) is tuple and dataclasses.is_dataclass(entry := get_args(kind)[0]):
            example = entry(name="required") if "name" in keys_of(entry) else entry()
            yield from leaves(keys_of(entry), values_of(example), f"{prefix}{key}[].")
        else:
            yield prefix + key, kind, defaults[key]


def values_of(record):
    return {camel_case(field.name): getattr(record, field.name) for field in dataclasses.fields(record)}


KEYS = list(leaves(FILE_KEYS, values_of(Settings())))


def test_every_key_has_a_row_and_every_row_a_key():
    keys = {key for key, _, _ in KEYS}
    assert not keys - ROWS.keys(), "add a row for each of these keys to docs/reference/configuration.md"
    assert not ROWS.keys() - keys, "docs/reference/configuration.md has rows for keys that do not exist"


def test_each_row_gives_the_real_default():
    for key, kind, default in KEYS:
        cell = ROWS.get(key, "")
        written = None if cell == "none" else parse_document(cell.strip("`"), key)
        assert build(kind, written, key) == default, (
            f"correct the default of {key} in docs/reference/configuration.md"
        )


def test_the_examples_load():
    examples = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    assert examples
    for example in examples:
        assert parse_settings(parse_document(example, "example")) != Settings()
