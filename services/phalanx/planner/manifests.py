"""Reads the objects in users' files. No API server has checked them, so their types are checked here."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from phalanx.formats.checking.typed import Part, typed
from phalanx.formats.files.documents import WrittenNumber, parse_documents, read_documents
from phalanx.formats.kubernetes.kubectl import as_kubectl_reads
from phalanx.model.errors import InvalidInput

Object = dict[str, Any]

JOB_FILE = "job"
"""The kind that stands for a job as it is sent through Kafka."""
_CLUSTER_WIDE = (
    "Node",
    "Namespace",
    "PersistentVolume",
    "StorageClass",
    "PriorityClass",
    "Queue",
    "HyperNode",
)
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True, slots=True)
class Manifest:
    kind: str
    namespace: str
    name: str
    raw: Object
    source: str

    @property
    def title(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def identity(self) -> tuple[str, ...]:
        group = str(self.raw.get("apiVersion", "")).rpartition("/")[0]
        run_id = self.raw.get("runId", self.raw.get("run_id", ""))
        return group, self.kind, self.namespace, self.name, str(run_id)

    @property
    def versioned_kind(self) -> tuple[str, str]:
        return str(self.raw.get("apiVersion", "")), self.kind

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """An error about one of its fields gains the file and the object."""
        try:
            yield
        except InvalidInput as error:
            raise InvalidInput(f"{self.source}: {self.title}", str(error)) from None


class _Owner(Part):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Part):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[_Owner] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0


class _Object(Part):
    api_version: str
    kind: str
    metadata: Metadata


def read_manifests(paths: Iterable[Path], namespace: str) -> list[Manifest]:
    """A path is a file, a folder of files, or `-`. An object that comes again replaces the earlier one."""
    found: dict[tuple[str, ...], Manifest] = {}
    for source, documents in _files(paths):
        for number, document in enumerate(documents, 1):
            place = f"{source}, document {number}" if len(documents) > 1 else source
            for raw, field in _objects(_normalized(document), place):
                manifest = _manifest(raw, source, field, namespace, len(found))
                found[manifest.identity] = manifest
    return list(found.values())


def _files(paths: Iterable[Path]) -> Iterator[tuple[str, list[Any]]]:
    for path in paths:
        if str(path) == "-":
            yield "standard input", parse_documents(sys.stdin.buffer.read(), "standard input")
        elif path.is_dir():
            inside = sorted(each for each in path.iterdir() if each.suffix in _SUFFIXES and each.is_file())
            yield from _files(inside)
        else:
            yield str(path), read_documents(path)


def _objects(document: object, place: str) -> Iterator[tuple[Object, str]]:
    """The items of a typed list, such as a PodList, do not repeat their kind."""
    if isinstance(document, list):
        for index, item in enumerate(document):
            yield from _objects(item, f"{place}, item {index + 1}")
    elif not isinstance(document, dict):
        raise InvalidInput(place, "is not a Kubernetes object or a job")
    elif (kind := str(document.get("kind", ""))).endswith("List") and "spec" not in document:
        shared = {"apiVersion": document.get("apiVersion"), "kind": kind[:-4]} if kind != "List" else {}
        items = typed(document.get("items", []), list[Any], f"{place}: items")
        yield from _objects([shared | item if isinstance(item, dict) else item for item in items], place)
    else:
        yield document, place


def _manifest(raw: Object, source: str, place: str, namespace: str, number: int) -> Manifest:
    try:
        if not raw.keys() & {"apiVersion", "kind"} and raw.keys() & {"submit", "roles", "name"}:
            job = {"namespace": namespace} | typed(raw.get("submit", raw), Object, "submit")
            return Manifest(JOB_FILE, str(job["namespace"]), str(job.get("name", "")), job, source)
        found = typed(raw := as_kubectl_reads(raw), _Object, "")
        if not (found.metadata.name or found.metadata.generate_name):
            raise InvalidInput("metadata.name", "is required")
    except InvalidInput as error:
        raise InvalidInput(place, str(error)) from None
    name = found.metadata.name or f"{found.metadata.generate_name}{number}"
    namespace = "" if found.kind in _CLUSTER_WIDE else found.metadata.namespace or namespace
    raw["metadata"] |= {"name": name, "namespace": namespace}
    return Manifest(found.kind, namespace, name, raw, source)


def _normalized(value: Any) -> Any:
    """To Kubernetes, null is the same as a field that is left out, and a fraction is a quantity or text."""
    if isinstance(value, dict):
        return {key: _normalized(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_normalized(item) for item in value]
    return str(value) if isinstance(value, WrittenNumber) else value
