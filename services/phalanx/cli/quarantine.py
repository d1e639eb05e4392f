"""`phalanx unquarantine`."""

from typing import Annotated

from typer import Argument

from phalanx.cli.connecting import way_in
from phalanx.cli.kubeconfig import ContextOption, KubeconfigOption, own_access
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import say
from phalanx.model.clusters import cluster_of, name_of
from phalanx.model.errors import Declined


def unquarantine(
    nodes: Annotated[list[str], Argument(metavar="NODE...", help="As `phalanx nodes` names them.")],
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
) -> None:
    """Lift the quarantine of nodes that you have mended.

    After a login it is for administrators. Otherwise it takes your kubeconfig's right to patch nodes.
    """
    import asyncio

    from phalanx.adapters.reaching import api_of, open_views

    async def lift_all() -> None:
        settings, login = way_in(config)
        async with open_views(settings, login) as views:
            for node in nodes:
                await (api.unquarantine(node) if (api := api_of(views)) else annotate(node))
                say(f"{node} leaves quarantine, if it was in one")

    async def annotate(node: str) -> None:
        from phalanx.adapters.kubernetes.client import Refused, connect
        from phalanx.adapters.kubernetes.quarantine import lift_quarantine

        try:
            async with connect(own_access(config, kubeconfig, context, cluster_of(node))) as kubernetes:
                await lift_quarantine(kubernetes, name_of(node))
        except Refused as refusal:
            raise Declined(refusal.message) from None

    asyncio.run(lift_all())
