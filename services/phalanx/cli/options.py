"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The config file. Default: $PHALANX_CONFIG."),
]


class TableOrJson(StrEnum):
    TABLE = "table"
    JSON = "json"
