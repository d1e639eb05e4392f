"""What the commands say of an installation that is whole, and of one that is not."""

import asyncio
import socket

from tests.rig.desk import command, only_direct


def results(result):
    return {finding["check"]: finding["result"] for finding in result.json}


@only_direct
def test_doctor_passes_a_whole_installation_and_needs_no_kubeconfig(desk, sandbox):
    with_access = command("doctor", "-o", "json", "--kubeconfig", sandbox.kubeconfig)
    without = command("doctor", "-o", "json")
    wrong = command(
        "doctor", "-o", "json", "--kubeconfig", sandbox.kubeconfig, "-n", "none", "--topic", "none"
    )

    assert (with_access.code, results(with_access)["kubernetes"]) == (0, "ok")
    assert (without.code, results(without)["kubernetes"]) == (0, "warning")
    assert (wrong.code, results(wrong)["kubernetes"], results(wrong)["kafka"]) == (1, "failed", "failed")


def test_doctor_passes_either_way(desk):
    assert command("doctor", "-n", desk.namespace).code == 0


async def test_without_services_doctor_fails_and_no_command_waits_for_ever(phalanx, monkeypatch, tmp_path):
    monkeypatch.setattr("phalanx.adapters.commanding._NO_INTAKE_SECONDS", 0)
    config = ("--config", phalanx.config)
    trace = tmp_path / "trace.csv"
    trace.write_text("timestamp,duration,num_gpus,cluster\n2017-10-01 00:00:00,20,1,x\n")

    checked = await asyncio.to_thread(command, "doctor", "-o", "json", *config)
    sent = await asyncio.to_thread(command, "submit", "a", "--image", "i", *config)
    replayed = await asyncio.to_thread(command, "replay", trace, *config)

    assert checked.code == 1
    assert {results(checked)[name] for name in ("intake", "scheduler", "binder", "observer", "nodes")} == {
        "failed"
    }
    assert (sent.code, "Kafka has the command" in sent.err) == (3, True)
    assert (replayed.code, "nothing was sent" in replayed.err) == (3, True)


async def test_doctor_warns_of_a_job_that_no_renewal_of_its_budget_would_start(phalanx):
    phalanx.configure(queues=[{"name": "default", "budget": {"resourceHours": {"cpu": 1}, "period": "day"}}])
    await phalanx.cluster.add_node("n", cpu=4, memory="16Gi")
    await phalanx.start()
    await phalanx.submit("endless")
    await phalanx.rows("pending_jobs", 1, reason="OverBudget", position=1)

    checked = await asyncio.to_thread(command, "doctor", "-o", "json", "--config", phalanx.config)

    assert results(checked)["pending jobs"] == "warning"


def test_servers_that_are_away_exit_3_and_show_no_password(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("PHALANX_POSTGRES__URL", f"postgresql://me:secret@{address}/db")
        monkeypatch.setenv("PHALANX_KAFKA__BOOTSTRAP_SERVERS", address)

        listed, checked = command("jobs"), command("doctor", "-o", "json")

    assert (listed.code, "cannot reach postgres" in listed.err) == (3, True)
    assert (results(checked)["postgres"], results(checked)["kafka"]) == ("failed", "failed")
    assert "secret" not in listed.err + checked.out


@only_direct
def test_missing_views_name_the_role_and_the_migration(desk, monkeypatch):
    monkeypatch.setenv("PHALANX_POSTGRES__VIEW_SCHEMA", "absent")

    result = command("queues")

    assert result.code == 3
    assert "phalanx_reader" in result.err
    assert "phalanx db upgrade" in result.err
