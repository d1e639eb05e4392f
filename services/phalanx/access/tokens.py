"""From a bearer token to a person: by the login provider's keys, or else by asking Kubernetes."""

import asyncio

from async_lru import alru_cache

from phalanx.access.identities import Identity
from phalanx.access.oidc import OidcTokens
from phalanx.adapters.http.provider import Provider
from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.adapters.kubernetes.reviews import review_token
from phalanx.config.settings import Logins
from phalanx.model.errors import NotLoggedIn

REMEMBERED = 20_000
_REVIEWS_AT_ONCE = 8
"""Anyone can send bad tokens, and those must leave connections for the others' rights."""


class Tokens:
    def __init__(self, settings: Logins, kubernetes: Kubernetes, provider: Provider | None) -> None:
        self._audiences = settings.audiences
        self._kubernetes = kubernetes
        self._oidc = OidcTokens(settings.oidc, provider) if provider else None
        self._turns = asyncio.Semaphore(_REVIEWS_AT_ONCE)
        self._reviewed = alru_cache(REMEMBERED, ttl=settings.cache_seconds)(self._review)

    async def identify(self, token: str) -> Identity:
        """Raises `NotLoggedIn`, or `Unavailable` if nobody can tell."""
        if not (token and token.isascii()):
            raise NotLoggedIn("there is no token")
        if self._oidc and self._oidc.is_from_the_provider(token):
            return await self._oidc.identify(token)
        return await self._reviewed(token)

    async def _review(self, token: str) -> Identity:
        async with self._turns:
            user = await review_token(self._kubernetes, token, self._audiences)
        if user is None or user["username"] == "system:anonymous":
            raise NotLoggedIn(
                "Kubernetes does not accept the token; it may have expired, or be for another audience"
            )
        extra = tuple((key, tuple(values)) for key, values in sorted(user.get("extra", {}).items()))
        return Identity(user["username"], tuple(user.get("groups", ())), user.get("uid", ""), extra)
