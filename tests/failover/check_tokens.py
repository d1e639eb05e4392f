"""A broker ends each session when its token expires, as MSK does, and the services go on."""

from phalanx.adapters.kafka.producing import Message, Producer
from tests.contract.jobs import as_json
from tests.faults.outages import insist
from tests.rig.broker import secure_broker
from tests.rig.installation import role
from tests.rig.waiting import until


async def test_jobs_run_across_the_lives_of_several_tokens(phalanx, tmp_path):
    with secure_broker(phalanx.sandbox.folder.keys, tmp_path) as broker:
        async with broker.provider(seconds=10) as kafka:
            phalanx.configure(kafka=kafka)
            await phalanx.cluster.add_node("n", cpu=2)
            await broker.server.listening()
            await phalanx.start()
            producer = Producer(phalanx.settings.kafka)
            for number in range(4):
                await until(lambda number=number: broker.tokens_given > 2 * number, timeout=60)
                job = {
                    "name": f"job-{number}",
                    "namespace": phalanx.namespace,
                    "roles": [role(command="sleep 0")],
                }
                await insist(
                    producer.send, [Message(f"{phalanx.prefix}.jobs", None, as_json({"submit": job}))]
                )
                await phalanx.job(job["name"], state="succeeded")
            await producer.close()
            await phalanx.stop()
