"""How a result or an error becomes a response."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from phalanx.access.shares import TooBusy
from phalanx.adapters.kubernetes.client import Refused
from phalanx.model.errors import Declined, Denied, InvalidInput, NoLogs, NoSuchJob, NotLoggedIn, Unavailable
from phalanx.runtime.logs import without_passwords

log = structlog.get_logger(__name__)

encode = msgspec.json.Encoder().encode
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Accel-Buffering": "no"}


def json_answer(body: object, status: int = 200, **headers: str) -> web.Response:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.Response(
        body=encode(body), status=status, content_type="application/json", headers=_HEADERS | named
    )


async def streamed(
    request: web.Request, kind: str, chunks: AsyncGenerator[bytes], renew: Callable[[], Awaitable[None]]
) -> web.StreamResponse:
    """An error before the first chunk is answered as any is. After it, the connection is cut."""
    response = web.StreamResponse(headers=_HEADERS | {"Content-Type": kind})
    async with aclosing(chunks):
        chunk = await anext(chunks, b"")
        await response.prepare(request)
        try:
            await response.write(chunk)
            async for chunk in chunks:
                await renew()
                await response.write(chunk)
        except (Denied, Unavailable, ConnectionError):
            if request.transport:
                request.transport.close()
    return response


@web.middleware
async def explaining(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except NotLoggedIn as error:
        return _problem(401, "NotLoggedIn", error, WWW_Authenticate="Bearer")
    except Denied as error:
        return _problem(403, "Forbidden", error)
    except TooBusy as error:
        return _problem(429, "TooManyRequests", f"you have sent too many requests; {error}", Retry_After="1")
    except InvalidInput as error:
        return _problem(400, "Invalid", error)
    except NoSuchJob as error:
        return _problem(404, "NotFound", error)
    except NoLogs as error:
        return _problem(404, "NoLogs", error)
    except Declined as error:
        return _problem(422, "Refused", error)
    except Refused as refusal:
        return _problem(404 if refusal.status == 404 else 422, "Refused", refusal.message)
    except Unavailable as outage:
        log.warning("a request failed", cause=str(outage))
        return _problem(503, "Unavailable", without_passwords(str(outage)), Retry_After="1")
    except web.HTTPClientError as error:
        return _problem(error.status, error.reason.replace(" ", ""), error.text)


def _problem(status: int, reason: str, message: object, **headers: str) -> web.Response:
    return json_answer({"reason": reason, "message": str(message)}, status, **headers)
