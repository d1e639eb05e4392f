"""Submits a gang and follows its events with aiokafka alone. Needs KAFKA_BROKERS."""

import asyncio
import json
import os
import sys
import uuid

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

ENDS = ("succeeded", "failed", "cancelled", "rejected")


async def main() -> bool:
    brokers, run_id = os.environ["KAFKA_BROKERS"], uuid.uuid4().hex[:8]
    worker = {"name": "worker", "replicas": 2, "image": "busybox", "command": ["sleep", "1"]}
    job = {"name": "from-python", "runId": run_id, "roles": [worker | {"requests": {"cpu": 1}}]}
    async with (
        AIOKafkaConsumer("phalanx.events", bootstrap_servers=brokers) as events,
        AIOKafkaProducer(bootstrap_servers=brokers, enable_idempotence=True) as commands,
    ):
        # Fix the place to read from before sending, so that no event is missed.
        await events.seek_to_end()
        await commands.send_and_wait(
            "phalanx.jobs", json.dumps({"submit": job}).encode(), b"default/from-python"
        )
        seen = set()
        while True:
            event = json.loads((await events.getone()).value)
            # An event may come twice.
            if event["runId"] == run_id and event["id"] not in seen:
                seen.add(event["id"])
                print(event["at"], event["type"], event["message"])
                if event["type"] in ENDS:
                    return event["type"] == "succeeded"


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main()) else 1)
