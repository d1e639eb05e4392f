"""Kafka's tokens, as far as no broker is needed."""

import base64
import hashlib
import hmac
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
from aiohttp import test_utils, web

from phalanx.adapters.kafka.tokens import NoToken, tokens_for
from phalanx.config.settings import KafkaOauth, KafkaSettings


async def test_a_token_is_renewed_halfway_and_outlasts_an_outage_of_its_provider(monkeypatch):
    clock, answers = SimpleNamespace(now=0), ["first", None, "second", None]
    monkeypatch.setattr("phalanx.adapters.kafka.tokens.time", SimpleNamespace(time=lambda: clock.now))

    async def grant(_):
        token = answers.pop(0)
        return (
            web.json_response({"access_token": token, "expires_in": "100"})
            if token
            else web.Response(status=503)
        )

    async with test_utils.RawTestServer(grant, host="127.0.0.1") as server:
        tokens = tokens_for(KafkaSettings(oauth=KafkaOauth(token_url=str(server.make_url("/")))))
        for clock.now, wanted in [(0, "first"), (49, "first"), (51, "first"), (52, "second")]:
            assert await tokens.token() == wanted
        clock.now = 153
        with pytest.raises(NoToken, match="answers 503"):
            await tokens.token()


async def test_the_token_for_msk_is_a_request_signed_as_aws_lays_down(monkeypatch, tmp_path):
    for name, value in {
        "ACCESS_KEY_ID": "MADEUP",
        "SECRET_ACCESS_KEY": "made-up-secret",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": str(tmp_path / "none"),
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    for name in ("PROFILE", "DEFAULT_PROFILE", "SESSION_TOKEN", "SECURITY_TOKEN"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)

    token = await tokens_for(KafkaSettings(oauth=KafkaOauth(aws_region="eu-west-1"))).token()

    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    query = dict(parse_qsl(url.query))
    signature, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
    key_id, _, scope = query["X-Amz-Credential"].partition("/")
    assert (key_id, scope[8:], query["Action"]) == (
        "MADEUP",
        "/eu-west-1/kafka-cluster/aws4_request",
        "kafka-cluster:Connect",
    )
    signed = urlencode(sorted(query.items()), quote_via=quote)
    request = f"GET\n/\n{signed}\nhost:{url.netloc}\n\nhost\n{digest('')}"
    key = b"AWS4made-up-secret"
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{digest(request)}"):
        key = hmac.digest(key, part.encode(), "sha256")
    assert signature == key.hex()


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()
