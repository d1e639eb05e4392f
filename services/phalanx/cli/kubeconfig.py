"""The user's own way into Kubernetes, which is not that of the services."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.connecting import config_file
from phalanx.model.clusters import DEFAULT_CLUSTER

if TYPE_CHECKING:
    from phalanx.config.settings import KubernetesSettings

KubeconfigOption = Annotated[
    Path | None, Option(metavar="FILE", help="Default: a sandbox's own, else as for kubectl.")
]
ContextOption = Annotated[str | None, Option(metavar="NAME", help="The kubeconfig's context.")]


def own_access(
    config: Path | None, kubeconfig: Path | None, context: str | None, cluster: str = DEFAULT_CLUSTER
) -> "KubernetesSettings":
    """The context for any cluster but the default one is that of the same name."""
    from phalanx.config.settings import KubernetesSettings
    from phalanx.sandbox.folder import Folder
    from phalanx.sandbox.planes import planes

    if kubeconfig is None and (path := config_file(config)):
        folder = Folder(path.parent)
        if folder.config == path.resolve() and folder.kubeconfig.exists():
            own = {each.cluster: each.kubeconfig for each in planes(folder, folder.recall())}
            return KubernetesSettings(str(own.get(cluster, folder.kubeconfig)), context)
    if context is None and kubeconfig is None and cluster != DEFAULT_CLUSTER:
        context = cluster
    return KubernetesSettings(kubeconfig=str(kubeconfig) if kubeconfig else None, context=context)
