"""What every Kafka client of ours shares: credentials, a time limit, and one kind of error."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable
from typing import Any

from aiokafka.errors import KafkaError
from aiokafka.helpers import create_ssl_context

from phalanx.config.settings import KafkaSettings
from phalanx.model.errors import InvalidInput, Unavailable

TIMEOUT_SECONDS = 8
_CLOSE_SECONDS = 3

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
    }


@contextlib.asynccontextmanager
async def calling_kafka(timeout_seconds: float = TIMEOUT_SECONDS) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout_seconds):
            yield
    # uvloop raises RuntimeError for a write to a closed connection, and aiokafka lets it through.
    except (KafkaError, OSError, TimeoutError, RuntimeError) as error:
        raise Unavailable("kafka", error) from None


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
