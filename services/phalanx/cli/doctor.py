"""`phalanx doctor`."""

from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option

from phalanx.cli.connecting import config_file, with_views
from phalanx.cli.kubeconfig import ContextOption, KubeconfigOption, own_access
from phalanx.cli.naming import TopicOption, home_of
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, print_records, print_table


def doctor(
    namespace: Annotated[
        str | None, Option("--namespace", "-n", metavar="NAME", help="Where you mean to run jobs.")
    ] = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
) -> None:
    """Check that jobs can be submitted and run from here. Exits 1 if a check fails."""
    from phalanx.cli.checkup import check_up
    from phalanx.cli.findings import FAILED, OK, Finding

    access = own_access(config, kubeconfig, context)
    findings = [
        Finding("config", OK, str(config_file(config) or "none; the login or PHALANX_* variables stand in")),
        *with_views(
            config,
            lambda settings, views: check_up(
                settings, views, topic, access, home_of(settings) if namespace is None else namespace
            ),
            timeout_seconds=10,
        ),
    ]
    if output is Output.TABLE:
        print_table(
            ["CHECK", "RESULT", "DETAIL"], ([each.check, each.result, each.detail] for each in findings)
        )
    else:
        print_records(map(asdict, findings), output)
    if any(finding.result == FAILED for finding in findings):
        raise Exit(1)
