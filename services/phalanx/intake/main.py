"""The intake service."""

from phalanx.adapters.backbone import run_on_backbone
from phalanx.adapters.postgres.store import Store
from phalanx.intake.dependencies import follow_dependencies
from phalanx.intake.notifying import Notifier
from phalanx.intake.reading import Reader
from phalanx.intake.retention import prune
from phalanx.runtime.service import Service, run_beside, together


async def serve(service: Service) -> None:
    async def main(store: Store) -> None:
        await run_beside(
            together(service.persist(Reader(service, store).run), Notifier(service, store).run()),
            [
                service.persist(lambda: follow_dependencies(store)),
                service.persist(lambda: prune(service, store)),
            ],
        )

    await run_on_backbone(service, main)
