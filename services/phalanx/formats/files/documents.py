"""The one reader of YAML and JSON.

It gives plain dicts, lists and scalars, and no scalar changes its meaning on the way. Keys are text. Only
`true` and `false` are booleans and only decimal digits are numbers, so `no`, `010`, `1:30` and dates stay
text. A number with a point or an exponent remembers its spelling. No error quotes a value, which could be
a password. JSON may have comments.
"""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import yaml

from phalanx.formats.files.text import at_line, decode, quoted, read_text
from phalanx.model.errors import InvalidInput

MAX_DEPTH = 120
MAX_ALIASED_VALUES = 1_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_JSON_SPACE = re.compile(r"[ \t\r\n]*")
_JSON_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|(?://|#)[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)')
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


class WrittenNumber(float):
    """A number whose `str` is its spelling, so `1.10` can still serve as text or as an exact quantity."""

    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = text
        return number

    def __str__(self) -> str:
        return self._text


def read_documents(path: Path) -> list[Any]:
    return parse_documents(read_text(path), str(path))


def read_document(path: Path) -> Any:
    return parse_document(read_text(path), str(path))


def parse_document(data: bytes | str, source: str) -> Any:
    """The only document, or None if there is none."""
    documents = parse_documents(data, source)
    if len(documents) > 1:
        raise InvalidInput(source, f"has {len(documents)} documents; write one")
    return documents[0] if documents else None


def parse_documents(data: bytes | str, source: str) -> list[Any]:
    """The documents that are not empty: YAML's, between `---` lines, or JSON values one after another."""
    text = decode(data) if isinstance(data, bytes) else data.removeprefix("\ufeff")
    try:
        documents = list(_json_documents(_without_comments(text), source))
    except json.JSONDecodeError as error:
        if source.lower().endswith((".json", ".jsonl")):
            cause = f"is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
            raise InvalidInput(at_line(source, error.lineno), cause) from None
        documents = _YamlReader(text, source).documents()
    return [document for document in documents if document is not None]


def plain_scalar(text: str) -> Any:
    """What a scalar means when it has no quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and math.isfinite(number := WrittenNumber(text)):
        return number
    return text


class _RepeatedKey(Exception):
    pass


def _without_comments(text: str) -> str:
    """Comments become blanks, so lines and columns stay. One that is never closed stays, as an error."""

    def blanked(match: re.Match[str]) -> str:
        is_open = match[0].startswith("/*") and not match[0].endswith("*/")
        return match[0] if match[1] or is_open else re.sub(r"[^\n]", " ", match[0])

    return _JSON_STRING_OR_COMMENT.sub(blanked, text) if re.search(r"//|/\*|#", text) else text


def _json_documents(text: str, source: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(
        object_pairs_hook=_json_object, parse_float=plain_scalar, parse_int=plain_scalar, parse_constant=str
    )
    end = 0
    while (space := _JSON_SPACE.match(text, end)) and (start := space.end()) < len(text):
        if text[start] not in "{[":
            raise json.JSONDecodeError("Expecting an object", text, start)
        try:
            document, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise InvalidInput(source, _TOO_DEEP) from None
        except _RepeatedKey as error:
            raise _repeated_json_key(text, start, source, str(error)) from None
        _check_depth(document, source)
        yield document


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise _RepeatedKey(key)
        found[key] = value
    return found


def _repeated_json_key(text: str, start: int, source: str, key: str) -> InvalidInput:
    """The JSON decoder knows no lines. Nearly all JSON is also YAML, whose reader does."""
    try:
        _YamlReader("\n" * text.count("\n", 0, start) + text[start:], source).documents()
    except InvalidInput as error:
        if error.cause == _repeated(key):
            return error
    return InvalidInput(source, _repeated(key))


def _repeated(key: str) -> str:
    return f"the key {quoted(key)} is given twice; remove one"


def _check_depth(document: Any, source: str) -> None:
    level = [document]
    for _ in range(MAX_DEPTH):
        below = (parent.values() if isinstance(parent, dict) else parent for parent in level)
        level = [child for children in below for child in children if isinstance(child, dict | list)]
        if not level:
            return
    raise InvalidInput(source, _TOO_DEEP)


class _YamlReader:
    """Builds values from the parser's events, since PyYAML's own rules are those of YAML 1.1."""

    def __init__(self, text: str, source: str) -> None:
        self._text = text
        self._source = source
        self._anchors: dict[str, Any] = {}
        self._aliased_values = 0

    def documents(self) -> list[Any]:
        data = self._text.encode(errors="surrogatepass")
        try:
            self._events: Iterator[Any] = yaml.parse(data, _LOADER)
            starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
            return [self._value(next(self._events), 0) for _ in starts]
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = data.count(b"\n", 0, error.position) + 1
            raise InvalidInput(at_line(self._source, line), "has a control character; remove it") from None
        except UnicodeDecodeError:
            raise InvalidInput(self._source, "has a tag that is not UTF-8 text") from None

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, "has an alias with no anchor; quote a value that starts with *")
            return self._copy(self._anchors[event.anchor], event, depth)
        value: Any
        if isinstance(event, yaml.ScalarEvent) and event.tag in (None, *_TEXT_TAGS):
            value = event.value if event.style or event.tag else plain_scalar(event.value)
        elif event.tag is not None:
            raise self._error(event, "has a tag; remove it, or quote a value that starts with !")
        elif depth >= MAX_DEPTH:
            raise self._error(event, _TOO_DEEP)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth + 1)
        else:
            value = [self._value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] | None = None
        for key in self._until(yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "has a key that is not text; quote a value that starts with {")
            is_merge = key.value == "<<" and not key.style
            if merged is not None if is_merge else key.value in own:
                raise self._error(key, _repeated(key.value))
            value = self._value(next(self._events), depth)
            if is_merge:
                merged = self._merge(key, value if isinstance(value, list) else [value])
            else:
                own[key.value] = value
        return merged | own if merged else own

    def _merge(self, event: Any, mappings: list[Any]) -> dict[str, Any]:
        if not all(isinstance(mapping, dict) for mapping in mappings):
            raise self._error(event, "`<<` takes a mapping, or a list of mappings")
        return {key: value for mapping in reversed(mappings) for key, value in mapping.items()}

    def _copy(self, value: Any, alias: Any, depth: int) -> Any:
        """Each use of an anchor gets its own copy, which callers may change. Long text counts as many."""
        self._aliased_values += 1 + (len(value) // 64 if isinstance(value, str) else 0)
        if self._aliased_values > MAX_ALIASED_VALUES:
            raise self._error(alias, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        if not isinstance(value, dict | list):
            return value
        if depth >= MAX_DEPTH:
            raise self._error(alias, _TOO_DEEP)
        if isinstance(value, list):
            return [self._copy(item, alias, depth + 1) for item in value]
        return {self._copy(k, alias, depth): self._copy(v, alias, depth + 1) for k, v in value.items()}

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _error(self, event: Any, cause: str) -> InvalidInput:
        return InvalidInput(at_line(self._source, event.start_mark.line + 1), cause)

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InvalidInput:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = f"is not YAML: {error.problem}"
        if error.context_mark and error.context_mark.line != line:
            cause += f", {error.context} that starts in line {error.context_mark.line + 1}"
        if any(re.match(r" *\t", text) for text in self._text.splitlines()[line : line + 1]):
            cause += "; indent with spaces, not tabs"
        return InvalidInput(at_line(self._source, line + 1), cause)
