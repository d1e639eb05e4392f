"""The URLs of Postgres and Redis, which may name several hosts. No error shows a password."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import parse_qsl, quote, unquote, urlencode

from phalanx.model.errors import InvalidInput

_URL = re.compile(r"([a-z+]+)://([^/?#]*@|)([^/?#@]*)(/[^?#@]*|)(?:\?([^#]*))?")
_HOST = re.compile(r"(\[[0-9A-Za-z:.%]+\]|[^\[\]:\s]*)(?::([0-9]{0,5}))?")
_POSTGRES_SCHEMES = ("postgresql", "postgres", "postgresql+asyncpg")
_REDIS_SCHEMES = (
    "redis",
    "rediss",
    "unix",
    "redis+sentinel",
    "rediss+sentinel",
    "redis+cluster",
    "rediss+cluster",
)

_CHOICES = {
    "target_session_attrs": ("any", "read-write", "read-only", "primary", "standby", "prefer-standby"),
    "load_balance_hosts": ("disable", "random"),
    "sslmode": (
        "disable",
        "allow",
        "prefer",
        "require",
        "verify-ca",
        "verify-full",
        "verify_ca",
        "verify_full",
    ),
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer", "require"),
}
_NUMBERS = {
    "connect_timeout": 5,
    "keepalives": 1,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 5,
    "tcp_user_timeout": 15_000,
}
"""libpq's parameters that asyncpg lacks, with our defaults. As there, 0 is off or the system's own."""
_MOST = {"keepalives_idle": 32_767, "keepalives_interval": 32_767, "keepalives_count": 127}
_WITHOUT_EFFECT = (
    "client_encoding",
    "fallback_application_name",
    "gssdelegation",
    "sslcompression",
    "sslsni",
)
_UNSUPPORTED = (
    "hostaddr",
    "max_protocol_version",
    "min_protocol_version",
    "replication",
    "require_auth",
    "requirepeer",
    "requiressl",
    "sslcertmode",
    "sslcrldir",
    "sslkeylogfile",
)


@dataclass(frozen=True, slots=True)
class PostgresUrl:
    login: str
    """`user:password@`, or empty."""
    hosts: tuple[str, ...]
    """Each with its port, as written. An empty one is left to the parameters and the PG* variables."""
    path: str
    parameters: Mapping[str, str]
    """Those that the driver or the server reads."""
    target: str | None
    shuffled: bool
    numbers: Mapping[str, int]

    def of_host(self, host: str, **parameters: str) -> str:
        return f"postgresql://{self.login}{host}{self.path}?{urlencode({**self.parameters, **parameters})}"


class RedisKind(StrEnum):
    SINGLE = ""
    SENTINEL = "sentinel"
    CLUSTER = "cluster"


@dataclass(frozen=True, slots=True)
class RedisUrl:
    kind: RedisKind
    plain: str
    """The URL of one server, with the login, the database and the options that all share."""
    hosts: tuple[tuple[str, int], ...] = ()
    """The sentinels, or nodes of the cluster."""
    master: str = ""
    sentinel_username: str | None = None
    sentinel_password: str | None = None


def parse_postgres_url(url: str, field: str = "postgres.url") -> PostgresUrl:
    _, login, hosts, path, parameters = _split(url, _POSTGRES_SCHEMES, field)
    _check_libpq(parameters, field)
    if hosts == [""] and "," in parameters.get("host", ""):
        hosts = _paired(parameters.pop("host"), parameters.pop("port", ""), field)
    numbers = {
        name: _number(parameters.pop(name, str(usual)), name, field) for name, usual in _NUMBERS.items()
    }
    target, order = parameters.pop("target_session_attrs", None), parameters.pop("load_balance_hosts", None)
    for name in (*_WITHOUT_EFFECT, "channel_binding", "gssencmode"):
        parameters.pop(name, None)
    return PostgresUrl(login, tuple(hosts), path, parameters, target, order == "random", numbers)


def parse_redis_url(url: str) -> RedisUrl:
    field = "redis.url"
    scheme, login, hosts, path, parameters = _split(url, _REDIS_SCHEMES, field)
    scheme, _, suffix = scheme.partition("+")
    kind = RedisKind(suffix)
    if kind is RedisKind.SINGLE:
        if len(hosts) > 1:
            raise InvalidInput(
                field, "has several hosts; start it with redis+sentinel:// or redis+cluster://"
            )
        return RedisUrl(kind, url)
    if not all(hosts):
        raise InvalidInput(field, f"needs a host, as in redis+{kind}://a,b,c")
    master, database = "", path.strip("/")
    if kind is RedisKind.SENTINEL:
        master, _, database = database.partition("/")
        if not master or not re.fullmatch("[0-9]*", database):
            raise InvalidInput(field, "needs the master's name, as in redis+sentinel://a,b,c/mymaster/0")
    elif database not in ("", "0"):
        raise InvalidInput(field, "names a database, but a Redis Cluster has only 0")
    username, password = parameters.pop("sentinel_username", None), parameters.pop("sentinel_password", None)
    addresses = tuple(_address(host, 26379 if kind is RedisKind.SENTINEL else 6379) for host in hosts)
    plain = f"{scheme}://{login}{hosts[0]}/{database or 0}?{urlencode(parameters)}"
    return RedisUrl(kind, plain, addresses, unquote(master), username, password)


def _split(url: str, schemes: tuple[str, ...], field: str) -> tuple[str, str, list[str], str, dict[str, str]]:
    url = url.strip()
    if not url.startswith(tuple(f"{scheme}://" for scheme in schemes)):
        raise InvalidInput(field, f"is not valid; write a URL that starts with {schemes[0]}://")
    found = _URL.fullmatch(url)
    hosts = found[3].split(",") if found else []
    if not found or re.search(r"[\[\]]", found[2]) or not all(map(_is_host, hosts)):
        raise InvalidInput(field, "is not a URL; check the port, and percent-encode / ? # [ ] in a password")
    if len(hosts) > 1 and not all(hosts):
        raise InvalidInput(field, "has a comma with no host beside it")
    pairs = (found[5] or "").split("&")
    if any(pair and "=" not in pair for pair in pairs):
        raise InvalidInput(field, "has a parameter that is not written as name=value")
    login = re.sub("@(?!$)", "%40", found[2])
    return found[1], login, hosts, found[4], dict(parse_qsl(found[5] or ""))


def _is_host(text: str) -> bool:
    found = _HOST.fullmatch(text)
    return found is not None and 0 < int(found[2] or 1) < 2**16


def _address(host: str, usual_port: int) -> tuple[str, int]:
    found = _HOST.fullmatch(host)
    assert found is not None
    return unquote(found[1].strip("[]")), int(found[2] or usual_port)


def _paired(host_list: str, port_list: str, field: str) -> list[str]:
    names, ports = host_list.split(","), port_list.split(",")
    if len(ports) not in (1, len(names)):
        raise InvalidInput(field, "needs one port, or as many as it has hosts")
    hosts = [
        (f"[{name}]" if ":" in name else quote(name, safe="")) + (port and f":{port}")
        for name, port in zip(names, ports * len(names), strict=False)
    ]
    if not all(names) or not all(map(_is_host, hosts)):
        raise InvalidInput(field, "has a host or a port that is not valid")
    return hosts


def _check_libpq(parameters: Mapping[str, str], field: str) -> None:
    """One that asks for a protection which the driver cannot give is refused, and never passed over."""
    for name, value in parameters.items():
        if name in _UNSUPPORTED:
            raise InvalidInput(field, f"has {name}, which Phalanx's driver does not support; remove it")
        if name in _CHOICES and value not in _CHOICES[name]:
            choices = ", ".join(choice for choice in _CHOICES[name] if "_" not in choice)
            raise InvalidInput(field, f"{name} must be one of {choices}")
        if name in ("channel_binding", "gssencmode") and value == "require":
            cause = (
                f"has {name}=require, which Phalanx's driver cannot do; use sslmode=verify-full in its place"
            )
            raise InvalidInput(field, cause)


def _number(text: str, name: str, field: str) -> int:
    most = _MOST.get(name, 2**31 - 1)
    if not re.fullmatch("[0-9]{1,10}", text) or int(text) > most:
        raise InvalidInput(field, f"{name} must be a whole number from 0 to {most}")
    return int(text)
