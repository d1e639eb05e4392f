"""Values that a browser keeps for us, and can neither read nor change. So no replica keeps a session."""

import base64
import hashlib
import hmac
import zlib
from itertools import count, takewhile
from typing import TypeVar

import msgspec
from aiohttp import web
from cryptography.fernet import Fernet, InvalidToken

T = TypeVar("T")

_PART = 3800
"""A browser drops a cookie of over 4 KiB, and a token can be longer."""


class Cookies:
    def __init__(self, secret: str, *, is_secure: bool) -> None:
        self._secret = secret.encode()
        self._fernet = Fernet(base64.urlsafe_b64encode(self._derived("cookies")))
        self._is_secure = is_secure

    def read(self, request: web.Request, name: str, kind: type[T], seconds: int) -> T | None:
        """None if it is missing, older than this, or not ours."""
        sealed = "".join(request.cookies[part] for part in self._parts(request, name))
        try:
            opened = self._fernet.decrypt(
                sealed.encode("ascii", "replace") + b"=" * (-len(sealed) % 4), seconds
            )
            return msgspec.json.decode(zlib.decompress(opened), type=kind)
        except (InvalidToken, msgspec.DecodeError):
            return None

    def write(self, request: web.Request, response: web.StreamResponse, name: str, value: object) -> None:
        """None removes it."""
        for part in self._parts(request, name):
            response.del_cookie(part, secure=self._is_secure)
        if value is not None:
            sealed = self._fernet.encrypt(zlib.compress(msgspec.json.encode(value))).decode().rstrip("=")
            for number, first in enumerate(range(0, len(sealed), _PART)):
                response.set_cookie(
                    self._named(name, number),
                    sealed[first : first + _PART],
                    secure=self._is_secure,
                    httponly=True,
                    samesite="Lax",
                )

    def form_key(self, user: str) -> str:
        """What only a page that we made for this user can put in a form."""
        return self._derived(f"forms of {user}").hex()

    def _derived(self, use: str) -> bytes:
        return hmac.digest(self._secret, use.encode(), hashlib.sha256)

    def _named(self, name: str, number: int) -> str:
        """With this prefix, no neighbouring host can set it."""
        return f"{'__Host-' * self._is_secure}phalanx-{name}-{number}"

    def _parts(self, request: web.Request, name: str) -> list[str]:
        return list(
            takewhile(request.cookies.__contains__, (self._named(name, number) for number in count()))
        )
