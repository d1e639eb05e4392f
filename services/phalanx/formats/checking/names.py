"""Kubernetes's rules for names and labels."""

import re
from collections.abc import Mapping

from phalanx.formats.files.text import quoted
from phalanx.model.errors import InvalidInput

DNS_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
RUN_ID = "[A-Za-z0-9][-A-Za-z0-9_.:+]{0,127}"
_WORD = "[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"

_is_dns_label = re.compile(DNS_LABEL).fullmatch
_is_dns_name = re.compile(rf"(?=.{{1,253}}$){DNS_LABEL}(?:\.{DNS_LABEL})*").fullmatch
_is_run_id = re.compile(RUN_ID).fullmatch
_is_word = re.compile(_WORD).fullmatch
_is_key = re.compile(rf"(?:(?=[^/]{{1,253}}/){DNS_LABEL}(?:\.{DNS_LABEL})*/)?{_WORD}").fullmatch
_WORD_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"


def dns_label(name: str, field: str) -> str:
    if not name:
        raise InvalidInput(field, "is required")
    if not _is_dns_label(name):
        rule = "up to 63 lowercase letters, digits and '-', with a letter or digit at each end"
        raise InvalidInput(field, f"{quoted(name)} is not a valid name; write {rule}")
    return name


def dns_name(name: str, field: str) -> str:
    if not _is_dns_name(name):
        rule = "lowercase letters, digits, '-' and '.', with a letter or digit at each end"
        raise InvalidInput(field, f"{quoted(name)} is not a valid name; write {rule}")
    return name


def queue_name(name: str, field: str) -> str:
    """Native pods name their queue in a label, so it follows the rule for a label's value."""
    if not _is_word(name):
        raise InvalidInput(field, f"{quoted(name)} is not a valid name; write {_WORD_RULE}")
    return name


def run_id(text: str, field: str) -> str:
    if text and not _is_run_id(text):
        rule = "a letter or digit, then up to 127 letters, digits and any of - _ . : +"
        raise InvalidInput(field, f"{quoted(text)} is not a valid run id; write {rule}")
    return text


def label_key(key: str, field: str) -> str:
    """The names of labels, annotations and resources all follow this rule."""
    if not _is_key(key):
        raise InvalidInput(
            field, f"{quoted(key)} is not a valid key; write an optional DOMAIN/, then {_WORD_RULE}"
        )
    return key


def label_value(value: str, field: str) -> str:
    if not _is_word(value):
        raise InvalidInput(field, f"{quoted(value)} is not a label value; write {_WORD_RULE}")
    return value


def check_labels(labels: Mapping[str, str], field: str) -> None:
    for key, value in labels.items():
        label_key(key, field)
        if value:
            label_value(value, f"{field}.{key}")
