import json

import pytest
import yaml

from tests.planner.objects import invoke


@pytest.fixture
def plan(tmp_path):
    """The answers by job name, and the notes under `notes`."""

    def run(cluster, *manifests, config=None, arguments=()):
        files = {name: tmp_path / f"{name}.yaml" for name in ("cluster", "filename", "config")}
        files["cluster"].write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": cluster}))
        files["filename"].write_text(yaml.safe_dump_all(manifests))
        files["config"].write_text(yaml.safe_dump(config or {}))
        flags = [f"--{name}={path}" for name, path in files.items()]
        answers = json.loads(invoke(*flags, "-o", "json", *arguments).stdout)
        return {job["name"]: job for job in answers["jobs"]} | {"notes": "\n".join(answers["notes"])}

    return run
