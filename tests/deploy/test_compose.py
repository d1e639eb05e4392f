"""docker-compose.yml, as Compose itself reads it. No container is started."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from phalanx.config.loading import load_settings
from phalanx.sandbox.downloads import KAFKA_VERSION, program

ROOT = Path(__file__).parents[2]
SCALABLE = ("intake", "scheduler", "binder", "observer")


@pytest.fixture(scope="module")
def services():
    command = [program("docker-compose"), "config", "--format", "json"]
    answer = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (answer.returncode, answer.stderr) == (0, "")
    return json.loads(answer.stdout)["services"]


def mounted(service, path):
    return next(volume for volume in service["volumes"] if Path(path).is_relative_to(volume["target"]))


@pytest.mark.parametrize("name", SCALABLE)
def test_a_service_can_be_scaled_and_starts_after_the_migration(services, name):
    service = services[name]
    assert service["command"] == ["run", name]
    assert not service.keys() & {"container_name", "ports", "hostname"}
    assert service["depends_on"]["migration"]["condition"] == "service_completed_successfully"


def test_whatever_keeps_running_has_a_health_check(services):
    assert {name for name, service in services.items() if "healthcheck" not in service} == {
        "migration",
        "kubeconfig",
    }


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }


def test_the_config_is_valid_and_points_at_the_other_containers(services):
    binder = services["binder"]
    inside = Path(binder["environment"]["PHALANX_CONFIG"])
    settings = load_settings(Path(mounted(binder, inside)["source"], inside.name), binder["environment"])
    assert (
        f"//{settings.kafka.bootstrap_servers},"
        in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    )
    assert f":{services['postgres']['environment']['POSTGRES_PASSWORD']}@postgres:" in settings.postgres.url
    assert f":{settings.health.port}/readyz" in binder["healthcheck"]["test"][-1]
    assert mounted(binder, settings.kubernetes.kubeconfig)["source"] == "kubeconfig"
    assert services["kafka"]["image"].endswith(KAFKA_VERSION)


def test_the_image_is_built_from_all_that_the_wheel_carries():
    sent = set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    carried = set(
        re.findall(r'^"(.+)" = "phalanx/_bundled', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)
    )
    assert carried
    assert carried | {"services", "pyproject.toml", "README.md", "requirements.lock"} <= sent
