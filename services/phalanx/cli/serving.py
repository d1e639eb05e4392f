"""`phalanx run` and `phalanx db`."""

from enum import StrEnum
from typing import Annotated

import typer

from phalanx.cli.options import ConfigOption

SERVICES = ("intake", "scheduler", "binder", "observer")
"""Those that every installation needs."""

db = typer.Typer(no_args_is_help=True, help="Look after the database.")


class ServiceName(StrEnum):
    INTAKE = "intake"
    SCHEDULER = "scheduler"
    BINDER = "binder"
    OBSERVER = "observer"
    WEB = "web"
    API = "api"
    ALL = "all"


def run(
    service: Annotated[ServiceName, typer.Argument(help="`all` is the first four in one process.")],
    config: ConfigOption = None,
) -> None:
    """Run a service until SIGTERM or Ctrl-C."""
    from importlib import import_module

    from phalanx.runtime.process import run_process

    names = SERVICES if service is ServiceName.ALL else (service.value,)
    run_process({name: import_module(f"phalanx.{name}.main").serve for name in names}, config)


@db.command()
def upgrade(config: ConfigOption = None) -> None:
    """Create or migrate the tables, the views and the reader role."""
    import asyncio

    from phalanx.adapters.postgres import migrating
    from phalanx.config.loading import load_settings

    asyncio.run(migrating.upgrade(load_settings(config).postgres))
    print("the database is up to date")
