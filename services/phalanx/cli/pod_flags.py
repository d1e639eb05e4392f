"""The flags that describe a job's pods."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from phalanx.cli.naming import pairs, selector_of
from phalanx.model.errors import InvalidInput

ImageOption = Annotated[str | None, Option("--image", metavar="IMAGE", help="The container image.")]
GpusOption = Annotated[
    str | None, Option("--gpus", metavar="[TYPE,...:]N", help="For each pod, such as 8, 0.25 or h100,a100:8.")
]
CpuOption = Annotated[
    str | None, Option("--cpu", metavar="QUANTITY", help="Cores for each pod, such as 500m.")
]
MemoryOption = Annotated[
    str | None, Option("--memory", metavar="QUANTITY", help="For each pod, such as 16Gi.")
]
EnvOption = Annotated[
    list[str] | None, Option("--env", "-e", metavar="KEY=VALUE", help="A variable. Repeatable.")
]
VolumeOption = Annotated[
    list[str] | None,
    Option(
        "--volume",
        "-v",
        metavar="SOURCE:PATH[:ro]",
        help="A claim's name, or a /folder of the node. Repeatable.",
    ),
]
WorkdirOption = Annotated[str | None, Option("--workdir", metavar="PATH", help="Where the command runs.")]
QueueOption = Annotated[str | None, Option("--queue", "-q", metavar="NAME", help="The job's queue.")]

_LEAST_MEMORY = 2**20


@dataclass(frozen=True, slots=True)
class PodFlags:
    image: str | None
    gpus: str | None
    cpu: str | None
    memory: str | None
    env: Sequence[str] | None
    node_selector: Sequence[str] | None
    volumes: Sequence[str] | None
    workdir: str | None

    @property
    def device_types(self) -> list[str]:
        return (self.gpus or "").rpartition(":")[0].replace(",", " ").split()

    def role(self) -> dict[str, Any]:
        count = None if self.gpus is None else self.gpus.rpartition(":")[2]
        gpus = int(count) if count and count.isdecimal() else count
        mounted = [_volume(f"volume-{at}", text) for at, text in enumerate(self.volumes or ())]
        return given(
            {
                "image": self.image,
                "requests": given({"nvidia.com/gpu": gpus, "cpu": self.cpu, "memory": _memory(self.memory)}),
                "env": dict(pairs(self.env, "--env")),
                "nodeSelector": selector_of(self.node_selector, "--node-selector"),
                "volumes": [volume for volume, _ in mounted],
                "volumeMounts": [mount for _, mount in mounted],
                "workingDir": self.workdir,
            }
        )


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, [], {})}


def _memory(text: str | None) -> str | None:
    """Slurm reads a bare number as mebibytes, and `m` as those too."""
    if text and (match := re.fullmatch(r"([0-9.]{1,20})(m?)", text)) and text.strip("0.m"):
        number, milli = match.groups()
        if milli or len(number.partition(".")[0]) <= len(str(_LEAST_MEMORY)):
            unit = "thousandths of a byte" if milli else "bytes"
            raise InvalidInput("--memory", f'"{text}" means so many {unit}; write {number}Mi or {number}Gi')
    return text


def _volume(name: str, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    if not (match := re.fullmatch(r"([^:]+):(/[^:]*)(?::(ro|rw))?", text)) or match[1].startswith((".", "~")):
        raise InvalidInput("--volume", f'"{text}" is not CLAIM:/PATH or /FOLDER:/PATH, with an optional :ro')
    source, path, mode = match.groups()
    kind = (
        {"hostPath": {"path": source}}
        if source.startswith("/")
        else {"persistentVolumeClaim": {"claimName": source}}
    )
    return {"name": name} | kind, {"name": name, "mountPath": path} | (
        {"readOnly": True} if mode == "ro" else {}
    )
