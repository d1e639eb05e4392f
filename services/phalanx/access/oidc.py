"""Checks the tokens of an OpenID Connect provider, with the keys that it publishes."""

import contextlib
from typing import Any

import jwt
from async_lru import alru_cache

from phalanx.access.identities import Identity
from phalanx.adapters.http.provider import Provider
from phalanx.config.settings import Oidc
from phalanx.model.errors import NotLoggedIn, Unavailable

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_KEYS_SECONDS = 300
"""A key that the provider has withdrawn is trusted for so long."""
_RETRY_SECONDS = 2
"""Tokens with unknown keys make it ask for the keys no more often than this."""
_LEEWAY_SECONDS = 5


class OidcTokens:
    def __init__(self, settings: Oidc, provider: Provider) -> None:
        self._settings = settings
        self._provider = provider
        self._fresh_keys = alru_cache(ttl=_RETRY_SECONDS)(self._read_keys)
        self._keys = alru_cache(ttl=_KEYS_SECONDS)(self._good_keys)

    def is_from_the_provider(self, token: str) -> bool:
        """By its own word, which decides only who checks it."""
        with contextlib.suppress(jwt.PyJWTError):
            return bool(
                jwt.decode(token, options={"verify_signature": False}).get("iss") == self._settings.issuer
            )
        return False

    async def identify(self, token: str) -> Identity:
        settings = self._settings
        try:
            claims = jwt.decode(
                token,
                await self._key(jwt.get_unverified_header(token).get("kid")),
                _ALGORITHMS,
                audience=[each for each in (settings.client_id, settings.web_client_id) if each],
                issuer=settings.issuer,
                leeway=_LEEWAY_SECONDS,
                options={"require": ["exp", "iss", "aud"]},
            )
        except jwt.PyJWTError as error:
            raise NotLoggedIn(f"the token is not valid: {error}") from None
        return _identity(claims, settings)

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        for _ in ("as they were", "as they are now"):
            keys = await self._keys()
            if found := [key for key in keys if key.key_id == key_id or (key_id is None and len(keys) == 1)]:
                return found[0]
            # While the provider is down, the keys that we have stay in use.
            if not isinstance(await self._fresh_keys(), Unavailable):
                self._keys.cache_clear()
        raise NotLoggedIn("the token is signed with a key that its issuer does not publish")

    async def _good_keys(self) -> list[jwt.PyJWK]:
        if isinstance(keys := await self._fresh_keys(), Unavailable):
            raise keys.with_traceback(None)
        return keys

    async def _read_keys(self) -> list[jwt.PyJWK] | Unavailable:
        try:
            found = jwt.PyJWKSet.from_dict(await self._provider.keys()).keys
        except jwt.PyJWTError as error:
            return Unavailable("the login provider", error)
        except Unavailable as outage:
            return outage
        return [key for key in found if key.public_key_use in (None, "sig")]


def _identity(claims: dict[str, Any], settings: Oidc) -> Identity:
    """As the API server reads them. No token can give a name that Kubernetes keeps for itself."""
    name, listed = claims.get(settings.username_claim), claims.get(settings.groups_claim) or []
    if not (isinstance(name, str) and name):
        raise NotLoggedIn(f'the token has no "{settings.username_claim}"; see logins.oidc.usernameClaim')
    if settings.username_claim == "email" and claims.get("email_verified", True) is not True:
        raise NotLoggedIn("the token's email is not verified")
    if (user := settings.username_prefix + name).startswith("system:"):
        raise NotLoggedIn("the token's user starts with system:, which is reserved")
    groups = [
        f"{settings.groups_prefix}{each}" for each in (listed if isinstance(listed, list) else [listed])
    ]
    return Identity(
        user, (*(each for each in groups if not each.startswith("system:")), "system:authenticated")
    )
