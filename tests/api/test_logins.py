"""Logging in, with a real provider or a kubeconfig, and what then works without any other server."""

import json
import os
import re
import subprocess
import sys

import jwt
import pytest

from phalanx.client import AsyncClient, Rejected
from phalanx.config.logins import login_file
from tests.rig.desk import command
from tests.rig.installation import role
from tests.rig.people import called, grant
from tests.rig.provider import confirm, new_key


@pytest.fixture(autouse=True)
def with_no_config(lab, monkeypatch):
    monkeypatch.delenv("PHALANX_CONFIG")


def test_the_device_flow_logs_in_and_the_login_renews_itself(lab):
    lab.run(grant(lab.installation.cluster, "user", lab.namespace, "oidc:ml", "Group"))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "phalanx", "login", lab.api], **pipes) as login:
        confirm(re.search(r"http\S+", login.stderr.readline())[0], "first+ml")
        assert login.stdout.read() == f"Logged in to {lab.api} as first@lab.test.\n"
    first = json.loads(login_file().read_text())
    login_file().write_text(json.dumps(first | {"expiresAt": 1}))

    assert command("submit", "by-oidc", "-n", lab.namespace, "--image", "busybox", "--hold").code == 0

    lab.job("by-oidc", owner="first@lab.test", owner_verified=True)
    assert json.loads(login_file().read_text())["refreshToken"] != first["refreshToken"]
    assert login_file().stat().st_mode & 0o077 == 0
    assert (command("logout").code, command("jobs").code) == (0, 3)


@pytest.mark.parametrize(
    "claims",
    [{"iss": "http://127.0.0.1:1"}, {"exp": None}, {"aud": None}, {"nbf": 4e9}, {"email": None},
     {"email_verified": False}, {"email": "system:admin"}],
    ids=str,
)  # fmt: skip
def test_a_token_with_a_flaw_is_refused(lab, provider, claims):
    assert called(f"{lab.api}/v1/me", provider.token("a", **claims))[0] == 401


def test_a_token_needs_the_providers_own_signature(lab, provider):
    claims, (key_id, _) = (
        jwt.decode(provider.token("a"), options={"verify_signature": False}),
        provider.keys[0],
    )
    unsigned = jwt.encode(claims, None, "none", {"kid": key_id})
    by_a_shared_key = jwt.encode(claims, "x" * 32, "HS256", {"kid": key_id})
    by_another = provider.token("a", (key_id, new_key()[1]))

    assert [called(f"{lab.api}/v1/me", each)[0] for each in (unsigned, by_a_shared_key, by_another)] == [
        401
    ] * 3


def test_keys_are_rotated_and_outlast_the_providers_outage(lab, provider):
    def status(token):
        return called(f"{lab.api}/v1/me", token)[0]

    old = provider.token("a")
    assert status(old) == 200
    provider.__exit__()
    try:
        provider.keys = [new_key()]
        assert (status(provider.token("a")), status(old)) == (401, 200)
    finally:
        provider.__enter__()

    lab.until(lambda: status(provider.token("a")) == 200)
    assert status(old) == 401


def test_a_kubeconfigs_plugin_is_run_once_for_as_long_as_its_token_lasts(lab, tmp_path):
    answer = {"status": {"token": lab.owner.token, "expirationTimestamp": "2099-01-01T00:00:00Z"}}
    script = f"echo ran >> {tmp_path}/runs; echo '{json.dumps(answer)}'"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}

    command("login", lab.api, "--kubeconfig", lab.owner.kubeconfig(tmp_path / "config", exec=plugin))

    assert [command("queues").code for _ in range(3)] == [0, 0, 0]
    assert (tmp_path / "runs").read_text() == "ran\n" * 2


@pytest.mark.parametrize(
    ("url", "user", "code", "said"),
    [
        ("http://phalanx.example.org", {"token": "x"}, 2, "unencrypted"),
        (None, {"client-certificate": "a.crt"}, 5, "certificate cannot stand in"),
        (None, {"tokenFile": "missing"}, 5, "missing"),
        (None, {"token": "stale"}, 5, "phalanx login"),
    ],
)
def test_a_login_that_cannot_work_says_why_and_is_not_kept(lab, tmp_path, url, user, code, said):
    result = command(
        "login", url or lab.api, "--kubeconfig", lab.owner.kubeconfig(tmp_path / "config", **user)
    )

    assert (result.code, said in result.err, login_file().exists()) == (code, True, False)


def test_a_denied_read_exits_5_and_a_denied_command_is_a_rejection(lab, tmp_path):
    command("login", lab.api, "--kubeconfig", lab.stranger.kubeconfig(tmp_path / "config"))

    read, sent = command("jobs", "-n", lab.namespace), command("cancel", f"{lab.namespace}/any")

    assert (read.code, f"may not list jobs.phalanx in the namespace {lab.namespace}" in read.err) == (5, True)
    assert (sent.code, "(Forbidden)" in sent.err, command("doctor", "-n", lab.namespace).code) == (1, True, 1)
    assert command("jobs", "-n", lab.namespace, "--config", lab.config).code == 0


def test_a_url_with_no_token_goes_with_the_login_for_that_url_alone(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("PHALANX_URL", lab.api)
    before = command("queues")
    command("login", lab.api, "--kubeconfig", lab.owner.kubeconfig(tmp_path / "config"))
    after = command("queues")
    monkeypatch.setenv("PHALANX_URL", lab.api.replace("127.0.0.1", "localhost"))

    assert ("phalanx login" in before.err, after.code, command("queues").code) == (True, 0, 5)


def test_no_servers_library_is_imported(lab, tmp_path):
    command("login", lab.api, "--kubeconfig", lab.owner.kubeconfig(tmp_path / "config"))
    lines = ["submit light --image busybox --wait -- sleep 0", "why light", "describe light", "logs light"]
    lines += ["jobs", "queues", "nodes", "usage", "window list", "doctor", "retry light", "unquarantine n1"]
    script = f"""if True:
        import contextlib, sys
        from phalanx.cli.app import main
        from phalanx.client import Client
        for line in {lines}:
            sys.argv[1:] = line.split()
            with contextlib.suppress(SystemExit):
                main()
        with Client() as client:
            state = client.wait(client.job("light")).state
        print(state, *{{name.partition(".")[0] for name in sys.modules}})"""
    environment = os.environ | {"PHALANX_DEFAULTS__NAMESPACE": lab.namespace}

    state, *loaded = (
        subprocess.check_output([sys.executable, "-c", script], env=environment).splitlines()[-1].split()
    )

    heavy = {b"aiokafka", b"asyncpg", b"sqlalchemy", b"kubernetes_asyncio", b"redis", b"numpy", b"bs4"}
    assert (state, heavy & set(loaded)) == (b"succeeded", set())


async def test_the_async_client_follows_a_job_through_a_restart_of_the_api(lab, monkeypatch):
    monkeypatch.setenv("PHALANX_URL", lab.api)
    monkeypatch.setenv("PHALANX_TOKEN", lab.owner.token)
    async with AsyncClient() as client:
        job, events = (
            await client.submit(lab.named("patient", roles=[role(command="sleep 0")], hold=True)),
            [],
        )
        async for event in client.events(job):
            if not events:
                lab.run(lab.open_api())
                lab.run(lab.installation.command("release", "patient"))
            events.append(event)

        assert [event.seq for event in events] == list(range(1, len(events) + 1))
        assert (events[-1].type, (await client.wait(job)).state) == ("succeeded", "succeeded")
        with pytest.raises(Rejected, match="may not list"):
            await client.jobs(namespace=lab.elsewhere)
