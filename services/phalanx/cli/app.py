"""The list of commands, and how an error becomes an exit code."""

import sys
from typing import Annotated

import typer

from phalanx.cli.changes import NO_SUCH_JOB, cancel, hold, release, reprioritize, retry, update
from phalanx.cli.cluster import clusters, nodes, queues
from phalanx.cli.convert import convert
from phalanx.cli.crds import crds
from phalanx.cli.demo import demo
from phalanx.cli.doctor import doctor
from phalanx.cli.explain import describe, why
from phalanx.cli.jobs import jobs
from phalanx.cli.login import login, logout
from phalanx.cli.logs import logs
from phalanx.cli.plan import plan
from phalanx.cli.printing import note
from phalanx.cli.quarantine import unquarantine
from phalanx.cli.reaching import exec_, port_forward, shell
from phalanx.cli.replay import replay
from phalanx.cli.sandbox import app as sandbox
from phalanx.cli.serving import db, run
from phalanx.cli.simulate import simulate
from phalanx.cli.submit import submit
from phalanx.cli.usage import usage
from phalanx.cli.waiting import wait
from phalanx.cli.windows import app as window
from phalanx.model.errors import Declined, Denied, InvalidInput, NoSuchJob, Unavailable

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"phalanx {version('phalanx')}")
        raise typer.Exit


@app.callback()
def phalanx(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Gang scheduling for Kubernetes: jobs in through Kafka, state out through SQL."""


for command in (submit, jobs, why, describe, logs, wait, cancel, hold, release, update, retry):
    app.command()(command)
# So that a negative priority is not taken for a flag.
app.command(context_settings={"ignore_unknown_options": True})(reprioritize)
app.command("exec")(exec_)
for helper in (port_forward, shell, convert, login, logout):
    app.command()(helper)
app.add_typer(window, name="window")
for overview in (queues, clusters, nodes, unquarantine, usage, doctor):
    app.command()(overview)
app.command()(run)
app.add_typer(db, name="db")
app.command()(simulate)
app.command()(replay)
app.add_typer(sandbox, name="sandbox")
app.command()(demo)
app.command()(plan)
app.command()(crds)


def main() -> None:
    try:
        app(prog_name="phalanx")
    except InvalidInput as error:
        note(f"error: {error}")
        sys.exit(2)
    except Unavailable as error:
        note(f"error: cannot reach {error}")
        sys.exit(3)
    except Declined as error:
        note(f"error: {error}")
        sys.exit(1)
    except Denied as error:
        note(f"error: {error}")
        sys.exit(5)
    except NoSuchJob as error:
        note(f"error: {error}")
        sys.exit(NO_SUCH_JOB)
