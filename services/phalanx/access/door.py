"""Lets a person in, within their share of requests, and gives them what their rights reach."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache

from async_lru import alru_cache

from phalanx.access.clusters import Clusters
from phalanx.access.commands import Commands
from phalanx.access.feed import Feed
from phalanx.access.identities import Identity
from phalanx.access.rights import Rights
from phalanx.access.shares import Share
from phalanx.access.tokens import REMEMBERED, Tokens
from phalanx.adapters.http.provider import Provider, provider_at
from phalanx.adapters.kafka.producing import Producer
from phalanx.adapters.kubernetes.client import Kubernetes, connect
from phalanx.adapters.postgres.views_access import AccessViews
from phalanx.adapters.postgres.views_connection import Reader, reading
from phalanx.adapters.postgres.views_scoping import ScopedReader
from phalanx.config.clusters import home
from phalanx.formats.checking.names import dns_label
from phalanx.model.errors import NoSuchJob
from phalanx.runtime.service import Service
from phalanx.views.reads import Row

_CONNECTIONS = 12


class Door:
    def __init__(
        self,
        service: Service,
        reader: Reader,
        feed: Feed,
        producer: Producer,
        kubernetes: Kubernetes,
        clusters: Clusters,
        provider: Provider | None,
    ) -> None:
        logins = service.settings.logins
        self.service, self.reader, self.feed = service, reader, feed
        self.producer, self.kubernetes, self.provider = producer, kubernetes, provider
        self.clusters = clusters
        self.tokens = Tokens(logins, kubernetes, provider)
        self.rights = Rights(kubernetes, logins.cache_seconds)
        self.commands = Commands(self.rights, producer, feed, AccessViews(reader))
        self.namespace_of = alru_cache(REMEMBERED)(self._namespace_of)
        self._share_of = lru_cache(REMEMBERED)(lambda _: Share(logins))

    @asynccontextmanager
    async def visit(self, token: str, who: Identity | None = None) -> AsyncIterator["Visit"]:
        """`who` is someone whose token was checked when their session began."""
        who = who or await self.tokens.identify(token)
        share = self._share_of(who.user)
        await share.spend()
        with share.opened():
            yield Visit(self, token, who, share)

    async def run(self) -> None:
        """Until the service stops."""
        service = self.service
        async with asyncio.TaskGroup() as group:
            group.create_task(service.probing("kafka", self.producer.ping))
            group.create_task(service.probing("kubernetes", self.kubernetes.ping))
            group.create_task(service.unless_stopped(service.persist(self.feed.run)))

    async def _namespace_of(self, job_id: int) -> str:
        if (namespace := await AccessViews(self.reader).namespace_of(job_id)) is None:
            raise NoSuchJob(f"no job has the id {job_id}, or it is no longer kept")
        return namespace


class Visit:
    """Each read raises `Denied` without the right, and otherwise sees no more than the right reaches."""

    def __init__(self, door: Door, token: str, who: Identity, share: Share) -> None:
        self.door = door
        self.who = who
        self.share = share
        self._token = token

    async def listing(self, namespace: str | None = None, verb: str = "list") -> ScopedReader:
        """With no namespace, all that they may list. Queues and nodes are for anyone who may list some."""
        if namespace is None:
            return self.reader(await self.door.rights.listable(self.who))
        await self.door.rights.require(self.who, verb, dns_label(namespace, "namespace"))
        return self.reader([namespace])

    async def at_job(self, job_id: int) -> ScopedReader:
        namespace = await self.door.namespace_of(job_id)
        await self.door.rights.require(self.who, "get", namespace)
        return self.reader([namespace])

    def reader(self, namespaces: Sequence[str] | None) -> ScopedReader:
        """The caller has checked the right."""
        schema = self.door.service.settings.postgres.view_schema
        return ScopedReader(self.door.reader, schema, namespaces, self.share.queries)

    async def may_change(self, job: Row, verb: str = "update") -> bool:
        has, namespace = self.door.rights.has, job["namespace"]
        is_own = job["owner"] == self.who.user and await has(self.who, "create", namespace)
        return is_own or await has(self.who, verb, namespace)

    async def ask(self, values: Sequence[bytes]) -> list[Row]:
        return await self.door.commands.ask(self.who, values, self.door.service.settings)

    async def again(self, token: str | None = None) -> "Visit":
        """As their token shows them now, or as a fresh one does."""
        token = token or self._token
        return Visit(self.door, token, await self.door.tokens.identify(token), self.share)

    async def renew(self, namespace: str, verb: str) -> None:
        """A stream of events, which can be resumed, must not outlast its token or its right."""
        await self.door.rights.require(await self.door.tokens.identify(self._token), verb, namespace)


@asynccontextmanager
async def open_door(service: Service, query_seconds: float) -> AsyncIterator[Door]:
    """The feed has a connection of its own, so that no reader delays an answer."""
    settings, oidc = service.settings, service.settings.logins.oidc
    async with AsyncExitStack() as stack:
        enter, producer = stack.enter_async_context, Producer(settings.kafka)
        stack.push_async_callback(producer.close)
        yield Door(
            service,
            await enter(reading(settings.postgres, query_seconds, _CONNECTIONS)),
            Feed(AccessViews(await enter(reading(settings.postgres, query_seconds)))),
            producer,
            await enter(connect(home(settings)[1])),
            Clusters(service, stack),
            await enter(provider_at(oidc.issuer, oidc.ca_file)) if oidc.issuer else None,
        )
