"""Settings from the config file and from `PHALANX_*` variables, which win over it."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_origin

from phalanx.config.checks import check_settings
from phalanx.config.queues import QueueEntry, parse_queues
from phalanx.config.settings import Settings
from phalanx.formats.checking.records import (
    as_mapping,
    build,
    keys_of,
    refuse_unknown_keys,
    suggestion,
    without_none,
)
from phalanx.formats.files.documents import parse_document, read_document
from phalanx.model.errors import InvalidInput

CONFIG_VARIABLE = "PHALANX_CONFIG"

FILE_KEYS: Mapping[str, Any] = {
    key: tuple[QueueEntry, ...] if key == "queues" else kind
    for key, kind in keys_of(Settings).items()
    if key != "queueRules"
}
"""The file's top-level keys, with their types."""

_PREFIX = "PHALANX_"


def config_path(path: Path | None, environ: Mapping[str, str] = os.environ) -> Path | None:
    """The file that `load_settings` reads."""
    if path is None and environ.get(CONFIG_VARIABLE):
        return Path(environ[CONFIG_VARIABLE])
    return path


def names_servers(environ: Mapping[str, str] = os.environ) -> bool:
    """Whether variables say where Kafka or Postgres is, so that no config file is needed."""
    return any(name.startswith((f"{_PREFIX}KAFKA__", f"{_PREFIX}POSTGRES__")) for name in environ)


def load_settings(path: Path | None, environ: Mapping[str, str] = os.environ) -> Settings:
    """Raises InvalidInput, which names the file and the key, or the variable."""
    path = config_path(path, environ)
    document = as_mapping(read_document(path), str(path)) if path else {}
    overrides = list(_overrides(environ))
    try:
        for _, keys, value in overrides:
            _put(document, keys, value)
        return parse_settings(document)
    except InvalidInput as error:
        for variable, keys, _ in overrides:
            if re.match(rf"{re.escape('.'.join(keys))}\b", error.field):
                raise InvalidInput(f"{variable} ({error.field})", error.cause) from None
        raise InvalidInput(f"{path}: {error.field}" if path else error.field, error.cause) from None


def parse_settings(document: Mapping[str, Any]) -> Settings:
    refuse_unknown_keys(document, FILE_KEYS, "")
    settings = build(Settings, {key: value for key, value in document.items() if key != "queues"})
    queues, rules = parse_queues(document.get("queues"), [pool.name for pool in settings.pools])
    settings = dataclasses.replace(settings, queues=queues, queue_rules=rules)
    check_settings(settings)
    return settings


def _overrides(environ: Mapping[str, str]) -> Iterator[tuple[str, list[str], Any]]:
    """Each variable that is a setting, with its keys and its value.

    Kubernetes and our own job pods set other `PHALANX_*` variables, so one that names no top-level setting,
    and nothing inside a section, is left alone.
    """
    for variable, text in sorted(environ.items()):
        first, *rest = variable.removeprefix(_PREFIX).split("__")
        key = _spellings(FILE_KEYS).get(first) if variable.startswith(_PREFIX) else None
        if key is None or (not rest and dataclasses.is_dataclass(FILE_KEYS[key])):
            continue
        keys, kind = [key], FILE_KEYS[key]
        for word in rest:
            if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
                raise InvalidInput(variable, f"is not a setting; set all of {'.'.join(keys)} in one variable")
            inside = keys_of(kind)
            if word not in (known := _spellings(inside)):
                raise InvalidInput(variable, f"{word} is not a known key; {suggestion(word, known)}")
            keys.append(known[word])
            kind = without_none(inside[known[word]])
        is_scalar = get_origin(kind) is None and not dataclasses.is_dataclass(kind)
        yield variable, keys, (text or None) if is_scalar else parse_document(text, variable)


def _spellings(keys: Mapping[str, Any]) -> dict[str, str]:
    return {re.sub(r"(?=[A-Z])", "_", key).upper(): key for key in keys}


def _put(document: dict[str, Any], keys: list[str], value: Any) -> None:
    for depth, key in enumerate(keys[:-1], start=1):
        document[key] = as_mapping(document.get(key), ".".join(keys[:depth]))
        document = document[key]
    document[keys[-1]] = value
