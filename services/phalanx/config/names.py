"""The forms of the names in a config file. They reach SQL, Kafka and Kubernetes as they are written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from phalanx.formats.text import quoted
from phalanx.model.errors import InvalidInput


@dataclass(frozen=True, slots=True)
class Form:
    pattern: str
    advice: str

    def check(self, name: str, field: str) -> None:
        if not re.fullmatch(self.pattern, name):
            raise InvalidInput(field, f"{quoted(name)} is not valid; write {self.advice}")


def one_of(*choices: str) -> Form:
    return Form("|".join(map(re.escape, choices)), f"one of {', '.join(choices)}")


_ENDS = "with a letter or digit at each end"
_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"

DNS_LABEL = Form(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?", f"up to 63 of a-z, 0-9 and -, {_ENDS}")
DNS_NAME = Form(_DOMAIN, f"up to 253 of a-z, 0-9, - and ., {_ENDS}")
QUEUE_NAME = Form(_WORD, f"up to 63 of A-Z, a-z, 0-9, -, _ and ., {_ENDS}")
LABEL_VALUE = Form(f"(?:{_WORD})?", QUEUE_NAME.advice)
QUALIFIED_NAME = Form(f"(?:{_DOMAIN}/)?{_WORD}", "a name such as zone or example.com/zone")
SQL_NAME = Form(
    r"(?!pg_|information_schema$)[a-z_][a-z0-9_]{0,62}",
    "up to 63 of a-z, 0-9 and _, not starting with a digit or pg_",
)
TOPIC_NAME = Form(
    r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", "up to 200 of A-Z, a-z, 0-9, -, _ and ., first a letter or digit"
)


def check_labels(labels: Mapping[str, str], field: str) -> None:
    for key, value in labels.items():
        QUALIFIED_NAME.check(key, field)
        LABEL_VALUE.check(value, f"{field}.{key}")
