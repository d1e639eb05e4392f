import pytest

from phalanx.adapters.webhooks import Failure, post, webhook_session
from phalanx.config.settings import Webhook
from tests.rig.receiver import new_secret, receiving


@pytest.fixture
async def receiver():
    async with receiving() as one:
        yield one


async def sent(receiver, timeout_seconds=30, **fields):
    webhook = Webhook("chat", **{"url": receiver.url, "secret": receiver.secret} | fields)
    async with webhook_session() as session:
        return await post(session, webhook, "msg_1", '{"text": "é"}'.encode(), timeout_seconds)


async def test_a_redirect_is_a_failure_and_is_not_followed(receiver):
    receiver.statuses, receiver.headers = [307], {"Location": "/elsewhere"}

    assert await sent(receiver) == Failure("it answered 307, and redirects are not followed")
    assert len(receiver.requests) == 1


async def test_a_receiver_can_ask_for_a_pause(receiver):
    receiver.statuses, receiver.headers = [429], {"Retry-After": "120"}

    assert await sent(receiver) == Failure("it answered 429", retry_after_seconds=120)


async def test_silence_and_a_failed_handshake_are_told_without_the_url(receiver):
    receiver.answers.clear()

    assert await sent(receiver, 0.1) == Failure("no answer within 0.1 s")
    failure = await sent(receiver, url=receiver.url.replace("http:", "https:"))
    assert failure == Failure("TLS failed; check its certificate")


async def test_each_secret_in_a_file_signs_and_a_bad_file_is_not_quoted(receiver, tmp_path):
    file, secrets = tmp_path / "secret", [new_secret(), new_secret()]

    assert "secretFile: cannot be read" in (await sent(receiver, secret_file=str(file))).cause
    file.write_text("hunter2")
    cause = (await sent(receiver, secret_file=str(file))).cause
    assert "secretFile: is not valid" in cause and "hunter2" not in cause
    file.write_text("\r\n".join(secrets) + "\n")
    for receiver.secret in secrets:
        assert await sent(receiver, secret_file=str(file)) is None
