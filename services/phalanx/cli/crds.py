"""`phalanx crds`."""

from enum import StrEnum
from typing import Annotated

import typer

from phalanx.bundled import bundled


class DialectName(StrEnum):
    KUBE_BATCH = "kube-batch"
    VOLCANO = "volcano"
    PLUGINS = "scheduler-plugins"


def crds(
    dialect: Annotated[
        DialectName | None, typer.Argument(help="Only this scheduler's. Default: all.")
    ] = None,
) -> None:
    """Print the definitions of PodGroups, Queues and ElasticQuotas, for `kubectl create -f -`."""
    files = [bundled("deploy") / "crds" / f"{name}.yaml" for name in ([dialect] if dialect else DialectName)]
    print("---\n".join(file.read_text(encoding="utf-8") for file in files), end="")
