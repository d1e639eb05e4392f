"""Tokens for SASL/OAUTHBEARER: from a file, from an OAuth provider, or signed for Amazon MSK."""

import asyncio
import base64
import math
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_plus

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaError

from phalanx.adapters.tls import in_words
from phalanx.config.settings import KafkaSettings
from phalanx.model.errors import InvalidInput

_PROVIDER_SECONDS = 4
_USUAL_LIFE_SECONDS = 60
"""For a provider that does not say."""


class NoToken(KafkaError):  # type: ignore[misc]
    """aiokafka takes its own errors for a failed connection, and any other kind for a crash."""

    def __str__(self) -> str:
        return f"no token: {self.args[0]}"


class _Token(NamedTuple):
    text: str
    life_seconds: float


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """A token is renewed halfway through its life, and serves to the end if that fails."""

    def __init__(self, fetch: Callable[[], Awaitable[_Token]], extensions: Mapping[str, str]) -> None:
        self._fetch = fetch
        self._extensions = extensions
        self._token = _Token("", 0)
        self._fetched_at = -math.inf

    async def token(self) -> str:
        if (now := time.time()) >= self._fetched_at + self._token.life_seconds / 2:
            try:
                self._token, self._fetched_at = await self._fetch(), now
            except NoToken:
                if time.time() >= self._fetched_at + self._token.life_seconds:
                    raise
        return self._token.text

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


_shared: dict[str, Tokens] = {}
"""A process makes many clients, and they share one token."""


def tokens_for(settings: KafkaSettings) -> Tokens:
    oauth = settings.oauth
    if oauth.aws_region and find_spec("aws_msk_iam_sasl_signer") is None:
        raise InvalidInput("kafka.oauth.awsRegion", 'needs AWS\'s library: pip install "phalanx[msk]"')
    fetch = _from_file if oauth.token_file else _from_provider if oauth.token_url else _from_aws
    key = repr((oauth, settings.sasl_username, settings.sasl_password))
    return _shared.setdefault(key, Tokens(partial(fetch, settings), oauth.extensions))


async def _from_file(settings: KafkaSettings) -> _Token:
    path = settings.oauth.token_file or ""
    try:
        text = (await asyncio.to_thread(Path(path).read_text, "utf-8-sig", "replace")).strip()
    except OSError as error:
        raise NoToken(f"cannot read {path}: {error.strerror}") from None
    if not re.fullmatch("[!-~]+", text):
        raise NoToken(f"{path} must hold a token and nothing else")
    return _Token(text, 0)


async def _from_provider(settings: KafkaSettings) -> _Token:
    from phalanx.adapters.http.sessions import TROUBLE, session

    oauth = settings.oauth
    form = {"grant_type": "client_credentials"} | ({"scope": oauth.scope} if oauth.scope else {})
    pair = f"{quote_plus(settings.sasl_username or '')}:{quote_plus(settings.sasl_password or '')}"
    headers = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    try:
        async with (
            asyncio.timeout(_PROVIDER_SECONDS),
            session(oauth.ca_file, _PROVIDER_SECONDS) as http,
            http.post(oauth.token_url or "", data=form, headers=headers, allow_redirects=False) as answer,
        ):
            found = await answer.json(content_type=None)
    except (*TROUBLE, InvalidInput) as error:
        raise NoToken(f"kafka.oauth.tokenUrl: {in_words(error)}") from None
    except ValueError:
        found = None
    found = found if isinstance(found, dict) else {}
    if answer.status != 200 or not isinstance(text := found.get("access_token"), str):
        cause = found.get("error_description") or found.get("error") or "no access_token"
        raise NoToken(f"kafka.oauth.tokenUrl answers {answer.status}: {cause}")
    life = str(found.get("expires_in"))
    return _Token(text, float(life) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", life) else _USUAL_LIFE_SECONDS)


async def _from_aws(settings: KafkaSettings) -> _Token:
    return await asyncio.to_thread(_signed, settings.oauth.aws_region)


def _signed(region: str | None) -> _Token:
    from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        text, expires_at_ms = generate_auth_token(region)
    except (BotoCoreError, ClientError) as error:
        raise NoToken(f"AWS: {error}") from None
    return _Token(text, expires_at_ms / 1000 - time.time())
