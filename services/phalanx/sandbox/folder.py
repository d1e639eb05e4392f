"""A sandbox's folder: where each file is, and what is remembered from one start to the next."""

import json
import os
import secrets
from base64 import urlsafe_b64encode
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.sandbox.errors import SandboxError

FORMAT = 1
"""Goes up when the pinned servers can no longer read an older folder's data."""
_ADDED_LATER = {
    "real_nodes": 0,
    "first_cluster": DEFAULT_CLUSTER,
    "further_clusters": {},
    "seeded_further": {},
}


def _secret() -> str:
    return secrets.token_hex(16)


@dataclass(slots=True)
class Memory:
    first_port: int = 0
    kafka_cluster_id: str = field(
        default_factory=lambda: urlsafe_b64encode(b"\x04" + secrets.token_bytes(15)).decode().rstrip("=")
    )
    postgres_password: str = field(default_factory=_secret)
    admin_token: str = field(default_factory=_secret)
    services_token: str = field(default_factory=_secret)
    seeded: dict[str, str] | None = None
    """The API path and a digest of each object made from the last scenario. None before the first."""
    real_nodes: int = 0
    """How many the latest start asked for."""
    first_cluster: str = DEFAULT_CLUSTER
    further_clusters: dict[str, int] = field(default_factory=dict)
    """Each with the first port of a block of its own."""
    seeded_further: dict[str, dict[str, str]] = field(default_factory=dict)
    """As `seeded`, by cluster."""


@dataclass(frozen=True, slots=True)
class Addresses:
    kafka: str
    postgres: str
    redis: str
    kubeconfig: str
    config: str
    bin: str
    web: str | None = None
    api: str | None = None
    kubeconfigs: dict[str, str] = field(default_factory=dict)
    """By cluster."""


class Folder:
    def __init__(self, path: Path | str | None = None) -> None:
        state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        self.path = Path(state_home / "phalanx" / "sandbox" if path is None else path).resolve()
        self.memory = self.path / "sandbox.json"
        self.lock = self.path / "sandbox.lock"
        self.config = self.path / "phalanx-config.yaml"
        self.kubeconfig = self.path / "admin.kubeconfig"
        self.bin = self.path / "bin"
        self.logs = self.path / "logs"
        self.data = self.path / "data"
        self.keys = self.path / "keys"
        self.run = self.path / "run"
        self.addresses = self.run / "addresses.json"

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def recall(self) -> Memory:
        try:
            stored = json.loads(self.memory.read_text())
            found, stored = stored["format"], _ADDED_LATER | stored
            if found == FORMAT:
                return Memory(**{each.name: stored[each.name] for each in fields(Memory)})
        except FileNotFoundError:
            raise SandboxError(f"there is no sandbox in {self.path}; run `phalanx sandbox up`") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SandboxError(f"{self.memory} is damaged; delete the folder, or use another") from error
        raise SandboxError(
            f"{self.path} holds a sandbox of format {found}, and this version reads format {FORMAT}; "
            "delete the folder, or use another"
        )

    def remember(self, memory: Memory) -> None:
        write_private(self.memory, json.dumps({"format": FORMAT} | asdict(memory), indent=1))

    def adopt(self) -> Memory:
        """Makes this a sandbox's folder unless it is one. Never takes over a file of the user's."""
        own = (self.bin, self.logs, self.data, self.keys, self.run)
        if not self.memory.exists():
            for path in (*own, self.config, self.kubeconfig):
                if path.exists():
                    raise SandboxError(f"{path} exists and is not a sandbox's; use an empty folder")
            self.remember(Memory())
        memory = self.recall()
        for path in own:
            path.mkdir(mode=0o700, exist_ok=True)
        return memory


def write_private(path: Path, text: str) -> None:
    """Readers see the old text or the new, and only the owner can read it."""
    draft = path.with_name(f".{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
