"""What every Kafka client of ours shares: credentials, a time limit, and one kind of error."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable
from typing import Any

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.helpers import create_ssl_context
from aiokafka.protocol.metadata import MetadataRequest

from phalanx.adapters.kafka.tokens import tokens_for
from phalanx.adapters.tls import in_words
from phalanx.config.settings import KafkaSettings
from phalanx.model.errors import InvalidInput, Unavailable

TIMEOUT_SECONDS = 8
_CLOSE_SECONDS = 3
_REFUSAL_SECONDS = 5

CALLER_HEADER = "phalanx-caller"


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    context = None
    if settings.security_protocol.endswith("SSL"):
        try:
            context = create_ssl_context(
                cafile=settings.ca_file, certfile=settings.cert_file, keyfile=settings.key_file
            )
        except (OSError, ssl.SSLError) as error:
            raise InvalidInput("kafka", f"caFile, certFile or keyFile cannot be read: {error}") from None
    return {
        "bootstrap_servers": settings.bootstrap_servers,
        "client_id": "phalanx",
        "security_protocol": settings.security_protocol,
        "ssl_context": context,
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": settings.sasl_password,
        "sasl_oauth_token_provider": tokens_for(settings)
        if settings.sasl_mechanism == "OAUTHBEARER"
        else None,
    }


@contextlib.asynccontextmanager
async def calling_kafka(timeout_seconds: float = TIMEOUT_SECONDS) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout_seconds):
            yield
    # uvloop raises RuntimeError for a write to a closed connection, and aiokafka lets it through.
    except (KafkaError, OSError, TimeoutError, RuntimeError) as error:
        raise Unavailable("kafka", error) from None


async def start(client: Any, settings: KafkaSettings) -> None:
    """Within `calling_kafka`. aiokafka only logs why each broker turned it away, so they are asked again."""
    trouble: object = "no broker is listed"
    try:
        await client.start()
        if (getattr(client, "client", None) or client._client).cluster.brokers():
            return
    except KafkaConnectionError as error:
        trouble = error
    hosts = collect_hosts(settings.bootstrap_servers, randomize=False)
    causes = await asyncio.gather(*(_refusal_by(host, port, settings) for host, port, _ in hosts))
    raise Unavailable("kafka", "; ".join(filter(None, causes)) or trouble)


async def _refusal_by(host: str, port: int, settings: KafkaSettings) -> str | None:
    options = client_options(settings)
    del options["bootstrap_servers"]
    try:
        async with asyncio.timeout(_REFUSAL_SECONDS):
            with contextlib.closing(await create_conn(host, port, **options)) as broker:
                metadata = await broker.send(MetadataRequest([]))
    except KafkaConnectionError:
        return f"{host}:{port}: it hangs up; check kafka.securityProtocol and our credentials"
    except (KafkaError, OSError, TimeoutError) as error:
        return f"{host}:{port}: {in_words(error)}"
    # aiokafka takes the refusal of a token for consent, and the next answer is then an empty one.
    if not metadata.brokers and settings.sasl_mechanism == "OAUTHBEARER":
        return f"{host}:{port}: it refuses the token"
    return None


async def close_quietly(closing: Awaitable[object]) -> None:
    """Closing a client says goodbye to the broker, which would hang for as long as the broker is away.

    It gets a task of its own, because aiokafka swallows a cancellation that arrives while it closes.
    """
    task = asyncio.ensure_future(closing)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        await asyncio.wait([task], timeout=_CLOSE_SECONDS)
    finally:
        task.cancel()
