"""A batch script, as its `#SBATCH` options, its interpreter and the rest of its text."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from phalanx.formats.files.text import at_line, quoted
from phalanx.model.errors import InvalidInput

_DIRECTIVE = re.compile(r"#SBATCH\b(.*)")
_NEARLY = re.compile(r"\s*#\s*SBATCH\s+-", re.IGNORECASE)
_SHORT = dict(
    pair.split(":")
    for pair in """a:array A:account b:begin c:cpus-per-task C:constraint d:dependency D:chdir e:error G:gpus
        H:hold i:input J:job-name k:no-kill L:licenses m:distribution M:clusters n:ntasks N:nodes o:output
        p:partition q:qos t:time w:nodelist x:exclude""".split()  # noqa: SIM905
)
_PASTED = str.maketrans({"\N{NO-BREAK SPACE}": " ", "\N{EN DASH}": "--", "\N{EM DASH}": "--"})


class Directive(NamedTuple):
    name: str
    """Its long form."""
    value: str
    place: str


@dataclass(frozen=True, slots=True)
class Script:
    interpreter: list[str]
    directives: list[Directive]
    body: str
    notes: list[str]


def is_script(text: str) -> bool:
    return text.lstrip().startswith(("#!", "#SBATCH"))


def parse_script(text: str, source: str) -> Script:
    """As sbatch does, it reads directives only until the first command."""
    lines = re.split(r"\r\n?|\n", text)
    first = next((line.strip() for line in lines if line.strip()), "")
    script = Script(first[2:].split() if first.startswith("#!") else [], [], "", [])
    body: list[str] = []
    for number, line in enumerate(lines, start=1):
        is_comment = not line.strip() or line.lstrip().startswith("#")
        if not body and (match := _DIRECTIVE.match(line.lstrip().translate(_PASTED))):
            script.directives.extend(_options(match[1], at_line(source, number)))
        elif _NEARLY.match(line):
            cause = "comes after the first command" if body else "does not start with #SBATCH"
            script.notes.append(f"{at_line(source, number)}: {cause}, so it is a comment, as it is to Slurm")
        if body or not is_comment:
            body.append(line)
    if not body:
        raise InvalidInput(source, "has no command")
    return Script(
        script.interpreter or ["/bin/sh"], script.directives, "\n".join(body).rstrip() + "\n", script.notes
    )


def _options(text: str, place: str) -> Iterator[Directive]:
    try:
        words = shlex.split(re.sub(r"\s+=\s*", "=", text), comments=True)
    except ValueError:
        raise InvalidInput(place, "has a quote that is not closed") from None
    while words:
        word = words.pop(0)
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
        elif word.startswith("-") and len(word) > 1:
            name, value = _SHORT.get(word[1], word[1]), word[2:].removeprefix("=")
        elif word in ("hetjob", "packjob"):
            raise InvalidInput(
                place, "starts another part of a heterogeneous job; write a job file with several roles"
            )
        else:
            raise InvalidInput(place, f"{quoted(word)} is not an option")
        if not value and words and not re.match(r"--?[A-Za-z]", words[0]):
            value = words.pop(0)
        yield Directive(name, value, place)
