"""`phalanx convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from phalanx.cli.options import ConfigOption
from phalanx.cli.pod_flags import ImageOption, given
from phalanx.cli.printing import Output, note, print_record


def convert(
    file: Annotated[
        Path, Argument(metavar="FILE", help="An sbatch script, or Volcano Jobs in YAML or JSON.")
    ],
    image: ImageOption = None,
    config: ConfigOption = None,
) -> None:
    """Print the job file for an sbatch script or a Volcano Job. Names what has no equal."""
    from phalanx.cli.job_files import converted
    from phalanx.config.loading import load_settings
    from phalanx.contract.submits import parse_submit, submit_json
    from phalanx.formats.checking.records import inside

    settings, bodies = load_settings(config), []
    for job in converted(file):
        role = job["roles"][0]
        if "template" not in role:
            role |= given({"image": image or role.get("image") or settings.defaults.image})
            if "image" not in role:
                role["image"] = "IMAGE"
                note("note: replace IMAGE with the image in which the script is to run")
        with inside(f"{file}, as a job", ": "):
            bodies.append(submit_json(job, settings.limits))
            parse_submit(bodies[-1], settings.limits)
    for number, body in enumerate(bodies):
        print("---\n" * bool(number), end="")
        print_record(body, Output.YAML)
