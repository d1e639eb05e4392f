"""Posts to webhooks. What it says of a failure is in its own words, since a library's quote the URL."""

import asyncio
import os
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from phalanx.config.settings import Webhook
from phalanx.config.webhooks import signing_keys
from phalanx.contract.notifications import signed_headers
from phalanx.model.errors import InvalidInput


@dataclass(frozen=True, slots=True)
class Failure:
    cause: str
    is_final: bool = False
    retry_after_seconds: float = 0


def webhook_session() -> aiohttp.ClientSession:
    """It has no limit on connections, which one receiver could use up, and keeps no cookies."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "phalanx"},
        timeout=aiohttp.ClientTimeout(),
        trust_env=True,
    )


async def post(
    session: aiohttp.ClientSession, webhook: Webhook, message_id: str, body: bytes, timeout_seconds: float
) -> Failure | None:
    """The answer's body is never read."""
    try:
        headers = signed_headers(message_id, body, _keys_of(webhook), time.time())
        async with (
            asyncio.timeout(timeout_seconds),
            session.post(webhook.url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            return None if 200 <= response.status < 300 else _refusal(response)
    except InvalidInput as error:
        return Failure(str(error))
    except TimeoutError:
        return Failure(f"no answer within {timeout_seconds:g} s")
    except aiohttp.ClientSSLError:
        return Failure("TLS failed; check its certificate")
    except aiohttp.ClientConnectorDNSError:
        return Failure("its host name is not known")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        number = getattr(error, "errno", None)
        return Failure(os.strerror(number) if number else f"the request failed ({type(error).__name__})")


def _keys_of(webhook: Webhook) -> list[bytes]:
    """A file is read each time, so that a new secret needs no restart."""
    if not webhook.secret_file:
        return signing_keys(webhook.secret or "", "secret")
    try:
        return signing_keys(Path(webhook.secret_file).read_text("utf-8-sig", "replace"), "secretFile")
    except OSError as error:
        raise InvalidInput("secretFile", f"cannot be read: {error.strerror}") from None


def _refusal(response: aiohttp.ClientResponse) -> Failure:
    status, hint = response.status, response.headers.get("Retry-After", "")
    cause = f"it answered {status}" + ", and redirects are not followed" * (300 <= status < 400)
    return Failure(cause, status == 410, float(hint) if hint.isdecimal() else 0)
