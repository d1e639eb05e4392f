"""The Helm chart, installed by Helm on the real API server. `make chart` also runs its containers."""

import json
import os
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from phalanx.config.loading import load_settings
from phalanx.runtime.reloading import NEED_A_RESTART
from phalanx.sandbox.downloads import program

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "helm"
RELEASE, HOME, TEAM = "phalanx-lab", "chart-home", "chart-team"
VALUES = {
    "image": {"repository": "registry.example.com/phalanx"},
    "jobNamespaces": [TEAM],
    "config": {
        "kafka": {"bootstrapServers": "kafka:9092"},
        "api": {"enabled": True},
        "limits": {"pendingJobsPerQueue": 3_000_000},
        "queues": [{"name": "vision", "min": {"nvidia.com/gpu": 8}}],
    },
    "secrets": {"postgresUrl": {"name": "urls"}, "redisUrl": {"name": "urls"}, "files": {"name": "tls"}},
    "services": {"binder": {"replicas": 3}},
    "exposeDashboard": True,
}


def helm(*arguments):
    return [program("helm"), *arguments, "--namespace", HOME]


def render(*changes, values=VALUES):
    command = helm("template", "phalanx", CHART, "--values", "-", *(f"--set={change}" for change in changes))
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=False)


@dataclass
class Release:
    kubectl: object
    migration: dict
    deployments_during_migration: list

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--namespace", HOME, "--output", "json"))

    def may(self, action, namespace, name=RELEASE):
        account = f"--as=system:serviceaccount:{HOME}:{name}"
        return (
            self.kubectl("auth", "can-i", *action.split(), account, "-n", namespace, check=False) == "yes\n"
        )


@pytest.fixture(scope="module")
def release(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("helm")
    (folder / "values.json").write_text(json.dumps(VALUES))
    environment = os.environ | {"KUBECONFIG": str(sandbox.kubeconfig), "HOME": str(folder)}

    def kubectl(*arguments, check=True):
        command = [sandbox.bin / "kubectl", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    for namespace in (HOME, TEAM):
        kubectl("create", "namespace", namespace)
    levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    kubectl("label", "namespace", HOME, *levels)
    kubectl("wait", "-n", HOME, "--for=create", "serviceaccount/default", "--timeout=120s")
    install = helm("install", RELEASE, CHART, "--values", folder / "values.json", "--timeout", "120s")
    with subprocess.Popen(install, env=environment, text=True, stderr=subprocess.PIPE) as installing:
        found = Release(kubectl, {}, [])
        while not (pods := found.get("pods")["items"]):
            assert installing.poll() is None, installing.stderr.read()
        found.migration, found.deployments_during_migration = pods[0], found.get("deployments")["items"]
        # No scheduler runs here, so the test ends the hook's pod as its kubelet would.
        succeeded = ("--subresource=status", "--patch", '{"status": {"phase": "Succeeded"}}')
        kubectl("patch", "pod", pods[0]["metadata"]["name"], "-n", HOME, *succeeded)
        warnings = installing.stderr.read()
    assert installing.returncode == 0, warnings
    assert "PodSecurity" not in warnings
    yield found
    subprocess.run(helm("uninstall", RELEASE), env=environment, check=True)
    kubectl("delete", "namespace", HOME, TEAM, "--wait=false")


def test_the_migration_runs_before_any_service_exists(release):
    assert release.migration["spec"]["containers"][0]["args"] == ["db", "upgrade"]
    assert release.deployments_during_migration == []


def test_each_service_has_its_replicas_and_probes_and_only_three_have_a_token(release):
    found = {}
    for deployment in release.get("deployments")["items"]:
        pod = deployment["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        probes = [
            container[probe]["httpGet"]["path"]
            for probe in ("startupProbe", "livenessProbe", "readinessProbe")
        ]
        assert probes == ["/healthz", "/healthz", "/readyz"]
        has_token = pod.get("automountServiceAccountToken", True)
        found[" ".join(container["args"])] = (deployment["spec"]["replicas"], has_token)
    assert found == {
        "run intake": (2, False),
        "run scheduler": (2, False),
        "run binder": (3, True),
        "run observer": (2, True),
        "run web": (1, False),
        "run api": (2, True),
    }


def test_a_service_can_read_the_config_and_secrets_that_it_is_given(release, tmp_path):
    container = release.get(f"deployment/{RELEASE}-binder")["spec"]["template"]["spec"]["containers"][0]
    secret = {"postgres-url": "postgresql://db/phalanx", "redis-url": "redis://cache"}
    environment = {
        each["name"]: each.get("value") or secret[each["valueFrom"]["secretKeyRef"]["key"]]
        for each in container["env"]
    }
    file = tmp_path / Path(environment["PHALANX_CONFIG"]).name
    file.write_text(release.get(f"configmap/{RELEASE}")["data"][file.name])
    settings = load_settings(file, environment)
    assert (settings.postgres.url, settings.redis.url) == tuple(secret.values())
    assert settings.jobs.namespaces == settings.adoption.namespaces == (TEAM,)
    assert settings.limits.pending_jobs_per_queue == 3_000_000
    assert settings.queues.min("vision") == {"nvidia.com/gpu": 8}
    assert {"name": "health", "containerPort": settings.health.port, "protocol": "TCP"} in container["ports"]


@pytest.mark.parametrize(
    "action",
    ["create pods", "delete pods", "create pods --subresource=eviction", "get pods --subresource=log"],
)
def test_pods_can_be_changed_only_in_the_jobs_namespaces(release, action):
    assert (release.may(action, TEAM), release.may(action, "default")) == (True, False)


def test_the_cluster_can_be_watched_but_no_secret_read(release):
    assert release.may("watch pods", "kube-system")
    assert not release.may("get secrets", TEAM)


def test_the_api_reviews_tokens_and_reads_logs_but_makes_no_pod(release):
    actions = ("create tokenreviews.authentication.k8s.io", "get pods --subresource=log", "create pods")

    assert [release.may(action, TEAM, f"{RELEASE}-api") for action in actions] == [True, True, False]
    assert release.get(f"clusterrole/{RELEASE}-user")["rules"][0]["verbs"] == ["get", "list", "create"]


def test_the_api_is_there_only_if_enabled_and_the_session_secret_only_in_the_dashboard():
    with_a_login = render("secrets.sessionSecret.name=keys").stdout

    assert "phalanx-api" not in render("config.api.enabled=false").stdout
    assert (with_a_login.count("SESSION_SECRET"), with_a_login.count("serviceAccountName: phalanx-api")) == (
        1,
        2,
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("jobNamespaces=null", "jobNamespaces: list the namespaces"),
        (f"jobNamespaces={{{HOME}}}", "namespace of its own"),
        ("config.jobs.namespaces={other}", '"other" is not in jobNamespaces'),
        ("config.postgres.url=postgresql://db", "name a Secret in secrets.postgresUrl"),
        ("config.web.sessionSecret=x", "name a Secret in secrets.sessionSecret"),
        ("secrets.redisUrl.name=", "secrets.redisUrl.name"),
        ("config.logs.s3.secretAccessKey=x", "name a Secret in secrets.logsSecretAccessKey"),
        ("config.notifications.webhooks[0].secret=x", "webhooks[0].secret: a ConfigMap keeps no secret"),
        ("config.logs.archive=/logs", "name a PersistentVolumeClaim in logsClaim"),
        ("image.repository=", "image.repository"),
        ("services.binder.replica=3", "replica"),
    ],
)
def test_bad_values_are_refused_by_name(change, cause):
    refused = render(change)
    assert refused.returncode == 1
    assert cause in refused.stderr


def test_only_the_migration_gets_its_login_and_it_knows_the_services_too():
    found = {}
    for each in yaml.safe_load_all(render("secrets.migrationPostgresUrl.name=owner").stdout):
        if each["kind"] in ("Job", "Deployment"):
            variables = each["spec"]["template"]["spec"]["containers"][0]["env"]
            found[each["kind"]] = found.get(each["kind"], set()) | {
                (variable["name"], variable["valueFrom"]["secretKeyRef"]["name"])
                for variable in variables
                if "POSTGRES" in variable["name"]
            }

    assert found["Deployment"] == {("PHALANX_POSTGRES__URL", "urls")}
    assert found["Job"] == found["Deployment"] | {("PHALANX_POSTGRES__MIGRATION_URL", "owner")}


def test_pods_restart_only_for_settings_that_they_cannot_reload():
    def checksums(*changes):
        documents = [
            each for each in yaml.safe_load_all(render(*changes).stdout) if each["kind"] == "Deployment"
        ]
        return {each["spec"]["template"]["metadata"]["annotations"]["checksum/config"] for each in documents}

    assert (
        checksums() == checksums("config.scheduling.placement=spread") != checksums("config.logLevel=debug")
    )
    template = (CHART / "templates" / "deployments.yaml").read_text().lower()
    assert [name for name in NEED_A_RESTART if f'"{name.replace("_", "")}"' not in template] == []


def test_a_claim_for_logs_is_the_archive_of_those_that_write_or_read_it():
    documents = list(yaml.safe_load_all(render("logsClaim=shared").stdout))
    config = next(each for each in documents if each["kind"] == "ConfigMap")["data"]["phalanx.yaml"]
    pods = [each["spec"]["template"]["spec"] for each in documents if each["kind"] == "Deployment"]
    mount = {"name": "logs", "mountPath": yaml.safe_load(config)["logs"]["archive"]}
    claim = {"name": "logs", "persistentVolumeClaim": {"claimName": "shared"}}

    mounting = [
        pod for pod in pods if claim in pod["volumes"] and mount in pod["containers"][0]["volumeMounts"]
    ]

    assert {pod["containers"][0]["name"] for pod in mounting} == {"api", "binder", "web"}


def test_a_further_cluster_gets_only_its_observer_and_binders():
    named = "config.kubernetes.cluster=west", "config.clusters[0].name=west"
    documents = list(yaml.safe_load_all(render("workersOnly=true", *named).stdout))
    pods = [each["spec"]["template"]["spec"] for each in documents if each["kind"] in ("Deployment", "Job")]

    assert {pod["containers"][0]["name"] for pod in pods} == {"binder", "observer"}
    assert "config.kubernetes.cluster" in render("workersOnly=true").stderr


def test_the_chart_names_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_the_values_in_the_manual_are_enough():
    manual = (ROOT / "docs/guides/install.md").read_text()
    rendered = render(values=yaml.safe_load(manual.split("```yaml")[1].split("```")[0]))
    assert rendered.returncode == 0, rendered.stderr
    roles = [each for each in yaml.safe_load_all(rendered.stdout) if each["kind"] == "Role"]
    assert [role["metadata"]["namespace"] for role in roles] == [
        "vision",
        "speech",
    ] * 2  # The binder's and the API's.


def test_the_chart_carries_every_crd():
    def names(folder):
        return sorted(file.name for file in folder.glob("*.yaml"))

    assert names(CHART / "crds") == names(ROOT / "deploy" / "crds"), "link deploy/helm/crds to ../crds"


def test_the_user_id_can_be_left_to_the_cluster():
    assert "runAsUser: 10001" in render().stdout
    unset = render("runAsUser=null").stdout
    assert ("runAsNonRoot: true" in unset, "runAsUser" in unset, "fsGroup" in unset) == (True, False, False)
