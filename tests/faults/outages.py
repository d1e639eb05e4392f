"""Lets the suite's own calls and waits outlast the outages that it causes."""

import time

import asyncpg
from aiokafka.errors import KafkaError

from phalanx.adapters.kubernetes.client import Refused
from phalanx.model.errors import Unavailable
from tests.faults.crew import PATIENCE_SECONDS
from tests.rig.waiting import until

_OCCASION_SECONDS = 20
OUTAGES = (
    OSError,
    Unavailable,
    KafkaError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
)


async def insist(call, *arguments, **options):
    """Repeats the call until it is answered. What an unanswered try has created counts as created."""
    errors = []

    async def answered():
        try:
            return [await call(*arguments, **options)]
        except Refused as refusal:
            if errors and refusal.reason == "AlreadyExists":
                return [None]
            # An API server that is starting refuses everyone for a moment.
            if refusal.status not in (403, 404, 429):
                raise
            errors.append(refusal)
        except OUTAGES as error:
            errors.append(error)
        return None

    async def describe():
        return f"{call.__name__}: {errors[-1]!r}"

    return (await until(answered, PATIENCE_SECONDS, describe))[0]


async def briefly(condition):
    """Waits for an occasion that may not come. Returns the condition's last value."""
    deadline = time.monotonic() + _OCCASION_SECONDS
    await until(lambda: condition() or time.monotonic() > deadline)
    return condition()
