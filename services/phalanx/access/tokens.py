"""From a bearer token to a person: by the login provider's keys, or else by asking Kubernetes."""

import asyncio
from contextlib import nullcontext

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
"""Anyone can send bad tokens, and those must leave connections for the others' rights.

A token that was good at its last review takes no turn, so no such flood keeps its holder out.
"""


class Tokens:
    def __init__(self, settings: Logins, kubernetes: Kubernetes, provider: Provider | None) -> None:
        self._audiences = settings.audiences
        self._kubernetes = kubernetes
        self._oidc = OidcTokens(settings.oidc, provider) if provider else None
        self._turns = asyncio.Semaphore(_REVIEWS_AT_ONCE)
        self._were_good: dict[str, None] = {}
        self._reviewed = alru_cache(REMEMBERED, ttl=settings.cache_seconds)(self._review)

    async def identify(self, token: str) -> Identity:
        """Raises `NotLoggedIn`, or `Unavailable` if nobody can tell."""
        if not (token and token.isascii()):
            raise NotLoggedIn("there is no token")
        if self._oidc and self._oidc.is_from_the_provider(token):
            return await self._oidc.identify(token)
        return await self._reviewed(token)

    async def _review(self, token: str) -> Identity:
        async with nullcontext() if token in self._were_good else self._turns:
            user = await review_token(self._kubernetes, token, self._audiences)
        self._were_good.pop(token, None)
        if user is None or user["username"] == "system:anonymous":
            raise NotLoggedIn(
                "Kubernetes does not accept the token; it may have expired, or be for another audience"
            )
        self._were_good[token] = None
        if len(self._were_good) > REMEMBERED:
            del self._were_good[next(iter(self._were_good))]
        extra = tuple((key, tuple(values)) for key, values in sorted(user.get("extra", {}).items()))
        return Identity(user["username"], tuple(user.get("groups", ())), user.get("uid", ""), extra)
