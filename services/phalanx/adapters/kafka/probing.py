"""What a user's Kafka login can see."""

from aiokafka.admin import AIOKafkaAdminClient

from phalanx.adapters.kafka.connection import calling_kafka, client_options, close_quietly, start
from phalanx.config.settings import KafkaSettings


async def visible_topics(settings: KafkaSettings) -> set[str]:
    """Asks for all topics, because asking for one by name may create it."""
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        async with calling_kafka():
            await start(admin, settings)
            return set(await admin.list_topics())
    finally:
        await close_quietly(admin.close())
