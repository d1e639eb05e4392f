"""`phalanx unquarantine`."""

from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Exit

from phalanx.cli.kubeconfig import ContextOption, KubeconfigOption, own_access
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import note, say


def unquarantine(
    nodes: Annotated[list[str], Argument(metavar="NODE...", help="As `phalanx nodes` names them.")],
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
) -> None:
    """Lift the quarantine of nodes that you have mended.

    It annotates them with your own kubeconfig, so it takes the right to patch nodes.
    """
    import asyncio

    from phalanx.adapters.kubernetes.client import MERGE_PATCH, Refused, connect
    from phalanx.model.life.quarantine import LIFT_ANNOTATION

    async def annotate() -> None:
        patch = {"metadata": {"annotations": {LIFT_ANNOTATION: datetime.now(UTC).isoformat()}}}
        async with connect(own_access(config, kubeconfig, context)) as kubernetes:
            for node in nodes:
                path = f"/api/v1/nodes/{quote(node, safe='')}"
                await kubernetes.request("PATCH", path, patch, content_type=MERGE_PATCH)
                say(f"{node} leaves quarantine, if it was in one")

    try:
        asyncio.run(annotate())
    except Refused as refusal:
        note(f"error: {refusal.message}")
        raise Exit(1) from None
