"""What Kubernetes RBAC lets a person do with Phalanx's resources, which no API server serves."""

import asyncio
from contextlib import suppress
from functools import lru_cache

from async_lru import alru_cache

from phalanx.access.identities import Identity
from phalanx.access.tokens import REMEMBERED
from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.adapters.kubernetes.reviews import namespace_names, review_access
from phalanx.formats.files.text import quoted
from phalanx.model.errors import Denied

GROUP = "phalanx"
_SURVEY_SECONDS = 1
"""A survey of all namespaces is costly, so even one that finds nothing is remembered for a moment."""
_REVIEWS_AT_ONCE = 8
"""For each user."""


class Rights:
    """A granted right is remembered. A denied one is asked for anew, so a new one works at once."""

    def __init__(self, kubernetes: Kubernetes, cache_seconds: float) -> None:
        self._kubernetes = kubernetes
        self._turns_of = lru_cache(REMEMBERED)(lambda _: asyncio.Semaphore(_REVIEWS_AT_ONCE))
        self._granted = alru_cache(REMEMBERED, ttl=cache_seconds)(self._ask)
        self._surveyed = alru_cache(REMEMBERED, ttl=min(_SURVEY_SECONDS, cache_seconds))(self._survey)
        self._listable = alru_cache(REMEMBERED, ttl=cache_seconds)(self._some)

    async def require(self, who: Identity, verb: str, namespace: str) -> None:
        await self._granted(who, verb, "jobs", namespace)

    async def require_administrator(self, who: Identity) -> None:
        await self._granted(who, "update", "administration", "")

    async def has(self, who: Identity, verb: str, namespace: str) -> bool:
        with suppress(Denied):
            await self.require(who, verb, namespace)
            return True
        return False

    async def is_administrator(self, who: Identity) -> bool:
        with suppress(Denied):
            await self.require_administrator(who)
            return True
        return False

    async def listable(self, who: Identity) -> tuple[str, ...] | None:
        """The namespaces whose jobs they may list, or None for all. Raises `Denied` if there is none."""
        return await self._listable(who)

    async def _some(self, who: Identity) -> tuple[str, ...] | None:
        if (found := await self._surveyed(who)) == ():
            raise Denied(f"{quoted(who.user)} may list jobs.{GROUP} in no namespace")
        return found

    async def _survey(self, who: Identity) -> tuple[str, ...] | None:
        if await self.has(who, "list", ""):
            return None
        names, found = await namespace_names(self._kubernetes), []
        for first in range(0, len(names), _REVIEWS_AT_ONCE):
            some = names[first : first + _REVIEWS_AT_ONCE]
            answers = await asyncio.gather(*(self.has(who, "list", name) for name in some))
            found += [name for name, may in zip(some, answers, strict=True) if may]
        return tuple(found)

    async def _ask(self, who: Identity, verb: str, resource: str, namespace: str) -> None:
        subject = {"user": who.user, "groups": who.groups, "uid": who.uid, "extra": dict(who.extra)}
        wanted = {"group": GROUP, "resource": resource, "verb": verb, "namespace": namespace}
        async with self._turns_of(who.user):
            is_allowed = await review_access(self._kubernetes, subject, wanted)
        if not is_allowed:
            where = f" in the namespace {namespace}" * bool(namespace)
            raise Denied(f"{quoted(who.user)} may not {verb} {resource}.{GROUP}{where}")
