"""What a webhook is sent, as the Standard Webhooks specification has it."""

import base64
import hmac
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec

from phalanx.model.life.records import Event, JobRecord


def notifications_of(job: JobRecord) -> Iterator[tuple[str, int, int, bytes]]:
    """For each of its new events that a webhook wants: the webhook, the job's id, `seq` and the body."""
    for webhook, types in (job.notify or {}).items():
        for event in job.events:
            # Every command is accepted, but to a receiver the word means the submit.
            if event.type in types and (event.type != "accepted" or event.seq == 1):
                yield webhook, job.id, event.seq, _body(job, event)


def signed_headers(message_id: str, body: bytes, keys: Sequence[bytes], now: float) -> dict[str, str]:
    timestamp = str(int(now))
    content = f"{message_id}.{timestamp}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in keys)
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }


def _body(job: JobRecord, event: Event) -> bytes:
    data = {
        "jobId": job.id,
        "namespace": job.namespace,
        "name": job.name,
        "runId": job.run_id,
        "queue": job.queue,
        "user": job.owner,
        "labels": job.labels,
        "seq": event.seq,
        "attempt": event.attempt,
        "state": event.state,
        "reason": event.reason,
        "message": event.message,
    }
    at = datetime.fromtimestamp(event.at, UTC)
    return msgspec.json.encode({"type": f"job.{event.type}", "timestamp": at, "data": data})
