"""An OpenID Connect provider's endpoints."""

import base64
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote_plus

import aiohttp

from phalanx.adapters.http.sessions import TROUBLE, session
from phalanx.model.errors import NotLoggedIn, Unavailable

Object = dict[str, Any]

_SILENCE_SECONDS = 10


class GrantRefused(NotLoggedIn):
    def __init__(self, answer: Object) -> None:
        self.code = str(answer["error"])
        super().__init__(f"the login provider says: {answer.get('error_description') or self.code}")


class Provider:
    def __init__(self, issuer: str, http: aiohttp.ClientSession) -> None:
        self._issuer = issuer
        self._http = http
        self._endpoints: Object = {}

    async def endpoint(self, name: str) -> str:
        if not self._endpoints:
            found = await self._call(self._issuer.rstrip("/") + "/.well-known/openid-configuration")
            if found.get("issuer") != self._issuer:
                raise self._trouble(f"it calls itself {found.get('issuer')}")
            self._endpoints = found
        if not isinstance(url := self._endpoints.get(name), str):
            raise self._trouble(f"it has no {name}")
        return url

    async def keys(self) -> Object:
        return await self._call(await self.endpoint("jwks_uri"))

    async def start_device_flow(self, client_id: str, scopes: str) -> Object:
        form = {"client_id": client_id, "scope": scopes}
        return await self._call(await self.endpoint("device_authorization_endpoint"), form)

    async def grant(self, form: Mapping[str, str], client_secret: str | None = None) -> Object:
        """The tokens, among which is an `id_token`. Raises `GrantRefused`."""
        pair = client_secret and f"{quote_plus(form['client_id'])}:{quote_plus(client_secret)}"
        headers = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"} if pair else None
        tokens = await self._call(await self.endpoint("token_endpoint"), form, headers)
        if not isinstance(tokens.get("id_token"), str):
            raise NotLoggedIn("the login provider gave no ID token")
        return tokens

    async def _call(
        self, url: str, form: Mapping[str, str] | None = None, headers: Mapping[str, str] | None = None
    ) -> Object:
        try:
            async with self._http.request(
                "POST" if form else "GET", url, data=form, headers=headers, allow_redirects=False
            ) as answer:
                found = await answer.json(content_type=None)
        except TROUBLE as error:
            raise self._trouble(error) from None
        except ValueError:
            found = None
        if form and isinstance(found, dict) and "error" in found and answer.status < 500:
            raise GrantRefused(found)
        if not (isinstance(found, dict) and answer.status == 200):
            raise self._trouble(f"{url} answers {answer.status}, and not what OpenID Connect asks for")
        return found

    def _trouble(self, cause: object) -> Unavailable:
        return Unavailable(f"the login provider {self._issuer}", cause)


@asynccontextmanager
async def provider_at(issuer: str, ca_file: str | None) -> AsyncIterator[Provider]:
    async with session(ca_file, _SILENCE_SECONDS) as http:
        yield Provider(issuer, http)
