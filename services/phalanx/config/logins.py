"""The login that `phalanx login` keeps, and when it is used in place of a config's servers."""

import hashlib
import os
import tempfile
from pathlib import Path

import msgspec

from phalanx.config.settings import Settings
from phalanx.model.errors import InvalidInput


class Login(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    url: str
    ca_file: str | None = None
    token: str = ""
    expires_at: float | None = None
    issuer: str | None = None
    client_id: str = ""
    refresh_token: str | None = None
    kubeconfigs: tuple[str, ...] = ()
    context: str = ""
    """Named, so that no other cluster's token is sent after `kubectl config use-context`."""
    replaces: str = ""
    """Stands for the servers that the config named when the user logged in."""

    def __repr__(self) -> str:
        return f"Login({self.url!r})"


def login_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "phalanx" / "login.json"


def servers_of(settings: Settings) -> str:
    return hashlib.sha256(f"{settings.kafka.bootstrap_servers} {settings.postgres.url}".encode()).hexdigest()


def login_for(settings: Settings, *, was_named: bool) -> Login | None:
    """Servers win over the login if the caller named their config, or if they are new since the login."""
    names_servers = servers_of(settings) != servers_of(Settings())
    if names_servers and was_named:
        return None
    if url := os.environ.get("PHALANX_URL"):
        token = os.environ.get("PHALANX_TOKEN", "").strip()
        if not token and (saved := saved_login()) and saved.url == url.rstrip("/"):
            return saved
        return Login(url.rstrip("/"), os.environ.get("PHALANX_CA_FILE") or None, token)
    login = saved_login()
    return login if login and (not names_servers or login.replaces == servers_of(settings)) else None


def saved_login() -> Login | None:
    try:
        return msgspec.json.decode(login_file().read_bytes(), type=Login)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError):
        raise InvalidInput(str(login_file()), "cannot be read; run `phalanx login URL` again") from None


def save_login(login: Login) -> None:
    """Whole or not at all, and for its owner's eyes only."""
    path = login_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(msgspec.json.encode(login))
    Path(file.name).replace(path)
