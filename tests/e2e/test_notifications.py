"""Webhooks, from a submit to a receiver on loopback."""

import pytest
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from tests.rig.installation import role
from tests.rig.receiver import receiving

LIFE = ["accepted", "cancelled"]


@pytest.fixture
async def receiver():
    async with receiving() as one:
        yield one


async def submit_and_cancel(phalanx, name, *webhooks):
    await phalanx.submit(name, notify=list(webhooks))
    await phalanx.command("cancel", name)


async def test_by_default_a_webhook_hears_of_the_end_of_a_job_or_a_whole_array(phalanx, receiver):
    phalanx.configure(notifications={"webhooks": [receiver.webhook("chat")]})
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()

    await phalanx.submit("quiet", role(command="exit 0"))
    await phalanx.submit("bad", role(command="exit 3"), notify=["chat"], user="ml", labels={"sweep": "lr"})
    await phalanx.submit("sweep", role(command="exit 0"), notify=["chat"], array={"indexes": "0-3"})

    await phalanx.job("quiet", state="succeeded")
    await phalanx.until(lambda: receiver.types("bad") and receiver.types("sweep"))
    await phalanx.rows("{store}.notifications", 0)
    bad, sweep = sorted((message for _, message in receiver.requests), key=lambda each: each["data"]["name"])
    assert (sweep["type"], sweep["data"]["message"]) == ("job.succeeded", "4 of 4 tasks succeeded")
    (event,) = await phalanx.rows("job_events", 1, name="bad", type="failed")
    assert bad["type"] == "job.failed" and bad["timestamp"].startswith(f"{event['at']:%Y-%m-%dT%H:%M:%S}")
    assert bad["data"] == {key: event[key] for key in ("namespace", "name", "seq", "attempt", "state")} | {
        "jobId": event["job_id"],
        "runId": "",
        "queue": "default",
        "user": "ml",
        "labels": {"sweep": "lr"},
        "reason": "PodFailed",
        "message": event["message"],
    }


async def test_a_failure_is_retried_under_its_id_before_the_jobs_next_event_is_sent(phalanx, receiver):
    phalanx.configure(
        notifications={"webhooks": [receiver.webhook("chat", events=LIFE)], "retrySeconds": 0.1}
    )
    receiver.statuses = [500, 404]
    await phalanx.start("intake")

    await submit_and_cancel(phalanx, "job", "chat")

    await phalanx.until(lambda: "job.cancelled" in receiver.types("job"))
    assert receiver.types("job") == ["job.accepted"] * 3 + ["job.cancelled"]
    assert len({message_id for message_id, _ in receiver.requests}) == 2


async def test_a_receiver_that_hangs_delays_neither_another_nor_the_events_topic(phalanx, receiver):
    async with receiving() as stuck:
        stuck.answers.clear()
        webhooks = [stuck.webhook("stuck"), receiver.webhook("chat")]
        phalanx.configure(notifications={"webhooks": webhooks, "timeoutSeconds": 60})
        await phalanx.start("intake")

        for number in range(30):
            await submit_and_cancel(phalanx, f"job-{number}", "stuck", "chat")

        await phalanx.until(lambda: len(receiver.requests) == 30)
        assert len(await phalanx.published()) == 90
        assert len(stuck.requests) == 8
        stuck.answers.set()
        await phalanx.until(lambda: len(stuck.requests) == 30)


async def test_a_notification_outlives_the_process_that_was_sending_it(phalanx, receiver):
    phalanx.configure(
        notifications={"webhooks": [receiver.webhook("chat", events=LIFE)], "timeoutSeconds": 2}
    )
    receiver.answers.clear()
    intake = phalanx.spawn("intake")
    await submit_and_cancel(phalanx, "job", "chat")
    await phalanx.job("job", state="cancelled")
    await phalanx.until(lambda: receiver.requests)

    intake.kill()

    receiver.answers.set()
    await phalanx.start("intake", "intake", ready=False)
    await phalanx.until(lambda: "job.cancelled" in receiver.types("job"))
    assert receiver.types("job")[-3:] == ["job.accepted", "job.accepted", "job.cancelled"]


async def test_giving_up_is_counted_and_logged_without_the_url_or_the_secret(phalanx, receiver):
    async with receiving() as dead:
        pass
    receiver.statuses = [410]
    webhooks = [dead.webhook("dead"), receiver.webhook("retired")]
    phalanx.configure(notifications={"webhooks": webhooks})
    await phalanx.start("intake")

    with capture_logs() as lines:
        await submit_and_cancel(phalanx, "job", "dead", "retired")
        await phalanx.until(lambda: sum(line["event"] == "a webhook fails" for line in lines) == 2)
        await phalanx.rows("{store}.notifications", 1)
        phalanx.configure(notifications={"giveUpSeconds": 1})
        await phalanx.until(lambda: sum(line["log_level"] == "error" for line in lines) == 2)

    causes = {line["webhook"]: line["cause"] for line in lines if line["log_level"] == "error"}
    assert causes == {"dead": "Connection refused", "retired": "it answered 410"}
    assert REGISTRY.get_sample_value("phalanx_notifications_given_up_total", {"webhook": "dead"}) == 1
    assert not [word for word in ("private", "127.0.0.1", dead.secret) if word in str(lines)]
    await phalanx.rows("{store}.notifications", 0)


async def test_a_job_can_name_only_the_webhooks_of_its_queue_and_cannot_take_them_elsewhere(
    phalanx, receiver
):
    phalanx.configure(
        queues=[{"name": "research"}, {"name": "vision", "parent": "research"}],
        notifications={
            "webhooks": [
                receiver.webhook("lab", queues=["research"]),
                receiver.webhook("ops", namespaces=["ops"]),
                receiver.webhook("chat"),
            ]
        },
    )
    await phalanx.start("intake")

    unknown, closed, allowed = [
        await phalanx.ask("submit", "job", roles=[role()], queue="vision", notify=[name])
        for name in ("mail", "ops", "lab")
    ]
    moved = await phalanx.ask("update", "job", queue="default")

    assert unknown["message"].endswith('notify: "mail" is not a webhook; choose from lab, chat')
    assert (closed["reason"], allowed["type"], moved["reason"]) == ("Forbidden", "accepted", "Forbidden")
