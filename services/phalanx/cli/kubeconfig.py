"""The user's own way into Kubernetes, which is not that of the services."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.connecting import config_file

if TYPE_CHECKING:
    from phalanx.config.settings import KubernetesSettings

KubeconfigOption = Annotated[
    Path | None, Option(metavar="FILE", help="Default: a sandbox's own, else as for kubectl.")
]
ContextOption = Annotated[str | None, Option(metavar="NAME", help="The kubeconfig's context.")]


def own_access(config: Path | None, kubeconfig: Path | None, context: str | None) -> "KubernetesSettings":
    from phalanx.config.settings import KubernetesSettings
    from phalanx.sandbox.folder import Folder

    if kubeconfig is None and (path := config_file(config)):
        folder = Folder(path.parent)
        if folder.config == path.resolve() and folder.kubeconfig.exists():
            kubeconfig = folder.kubeconfig
    return KubernetesSettings(kubeconfig=str(kubeconfig) if kubeconfig else None, context=context)
