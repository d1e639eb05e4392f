"""A login's token, kept fresh."""

import asyncio
import base64
import json
import time
from collections.abc import Callable

from msgspec import structs

from phalanx.adapters.http.kubeconfig import token_of
from phalanx.adapters.http.provider import GrantRefused, Object, provider_at
from phalanx.config.logins import Login, login_file, save_login, saved_login
from phalanx.model.errors import NotLoggedIn

_MARGIN_SECONDS = 30
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_SLOWER_SECONDS = 5


class Credentials:
    def __init__(self, login: Login) -> None:
        self.login = login
        self._renewing = asyncio.Lock()

    async def token(self, refused: str | None = None) -> str:
        """With `refused`, another one if there is any."""
        async with self._renewing:
            if not _is_good(self.login, refused) and (self.login.refresh_token or self.login.kubeconfigs):
                self.login = await _renewed(self.login, refused)
            return self.login.token


def _is_good(login: Login, refused: str | None) -> bool:
    return login.token not in ("", refused) and (login.expires_at or float("inf")) > time.time()


async def _renewed(login: Login, refused: str | None) -> Login:
    """A refresh token may work only once, so processes take turns, and each leaves its result to the next."""
    from filelock import AsyncFileLock

    login_file().parent.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(login_file().with_suffix(".lock")):
        saved = saved_login()
        is_saved = saved is not None and _whose(saved) == _whose(login)
        if saved and is_saved and _is_good(login := saved, refused):
            return login
        if login.issuer:
            form = {"grant_type": "refresh_token", "refresh_token": login.refresh_token or ""}
            async with provider_at(login.issuer, login.ca_file) as provider:
                login = _with_tokens(login, await provider.grant(form | {"client_id": login.client_id}))
        else:
            token, expiry = await token_of(login.kubeconfigs, login.context)
            login = structs.replace(login, token=token, expires_at=expiry and expiry - _MARGIN_SECONDS)
        if is_saved and login.expires_at:
            save_login(login)
        return login


def _whose(login: Login) -> object:
    return login.url, login.issuer, login.kubeconfigs, login.context


async def by_device_flow(login: Login, scopes: str, tell: Callable[[str, str], None]) -> Login:
    """`tell` gets the address at which the user is to confirm, and the code."""
    async with provider_at(login.issuer or "", login.ca_file) as provider:
        started = await provider.start_device_flow(login.client_id, scopes)
        where = started.get("verification_uri_complete") or started["verification_uri"]
        tell(where, started["user_code"])
        form = {
            "grant_type": _DEVICE_GRANT,
            "device_code": started["device_code"],
            "client_id": login.client_id,
        }
        pause, deadline = started.get("interval", _SLOWER_SECONDS), time.monotonic() + started["expires_in"]
        while time.monotonic() < deadline:
            await asyncio.sleep(pause)
            try:
                return _with_tokens(login, await provider.grant(form))
            except GrantRefused as refusal:
                if refusal.code not in ("authorization_pending", "slow_down"):
                    raise
                pause += _SLOWER_SECONDS * (refusal.code == "slow_down")
    raise NotLoggedIn("the code was not confirmed in time")


def _with_tokens(login: Login, tokens: Object) -> Login:
    """The API checks the token. Here it is only read for its lifetime, by which this clock may be wrong."""
    claims = json.loads(base64.urlsafe_b64decode(tokens["id_token"].split(".")[1] + "=="))
    lifetime = claims["exp"] - claims["iat"]
    return structs.replace(
        login,
        token=tokens["id_token"],
        expires_at=time.time() + lifetime - min(_MARGIN_SECONDS, lifetime / 2),
        refresh_token=tokens.get("refresh_token") or login.refresh_token,
    )
