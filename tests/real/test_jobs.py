"""Jobs on real kubelets: what they print, and what they survive."""

from contextlib import aclosing

import pytest

from phalanx.adapters.pod_logs import read_pod_logs
from tests.rig.device_plugin import DEVICE, device_plugin
from tests.rig.installation import role
from tests.rig.object_store import s3_server
from tests.rig.real import boot, cut_power, logs, says, script, small

# Each rank fetches a page from the other, by name. As with NCCL, each exits when the other is lost.
PEERS = """
peer=w-$((1 - PHALANX_INDEX)).$PHALANX_DOMAIN
echo "rank $PHALANX_INDEX" >/tmp/index.html; httpd -p 8000 -h /tmp
fetch() { timeout 3 wget -q -O - "http://$peer:8000"; }
until fetch; do sleep 0.3; done
if [ "$PHALANX_ATTEMPT" -lt ENDS_IN ]; then while fetch >/dev/null; do sleep 0.3; done; exit 1; fi
touch /tmp/done; sleep 1
until wget -q -T 3 -O - "http://$peer:8000/done" || [ $((tries += 1)) -gt 10 ]; do sleep 0.3; done
"""
# Saving outlasts the pod's own grace period. The program exits with another code each time.
SAVING = """
saves=$(cat /saved/log 2>/dev/null | wc -l)
[ "$saves" = 3 ] && exit
trap 'sleep 2.2; echo $PHALANX_DEADLINE >>/saved/log; exit $saves' TERM
touch /saved/ready-$PHALANX_ATTEMPT
sleep 1000 & wait
"""


def peers(ends_in_attempt):
    return script(PEERS.replace("ENDS_IN", str(ends_in_attempt)), 2)


async def test_a_gang_across_two_nodes_meets_by_dns_name(lab):
    await lab.submit("meet", peers(1), framework="pytorch")

    await lab.job("meet", state="succeeded", attempt=1)

    assert len({pod["node"] for pod in await lab.rows("pods", 2)}) == 2
    assert "rank 0" in await logs(lab, "meet", "--index", 1)


async def test_a_power_cut_ends_in_success_although_the_peer_exits_first(lab):
    await lab.submit("train", peers(2), framework="pytorch")
    await says(lab, "train", "rank 1", "--index", 0)
    (doomed,) = await lab.rows("pods", 1, index=1)

    await cut_power(lab.sandbox, doomed["node"])
    try:
        await lab.job("train", state="running", reason="PodFailed")
        await lab.job("train", attempt=2)
        await lab.job("train", state="succeeded", attempt=2)
    finally:
        await boot(lab.sandbox, doomed["node"])

    await lab.rows("pods", 1, index=0, attempt=1, state="failed", exit_code=1)


async def test_a_reboot_is_not_the_jobs_failure(lab):
    await lab.submit("job", script('[ "$PHALANX_ATTEMPT" = 2 ] || sleep 1000'))
    (pod,) = await lab.rows("pods", 1, state="running")

    await cut_power(lab.sandbox, pod["node"])
    await boot(lab.sandbox, pod["node"])

    await lab.job("job", state="succeeded", attempt=2)
    await lab.rows("pods", 1, attempt=1, reason="Unknown", exit_code=255)


async def test_a_refusing_device_plugin_costs_no_retry_and_puts_its_node_in_quarantine(lab):
    # The node with the fewest devices is the tightest fit.
    with device_plugin(lab.sandbox, 0, 1, broken=True), device_plugin(lab.sandbox, 1, 8, broken=False):
        await lab.rows("nodes", 2, resource=DEVICE)
        await lab.submit("job", small("true", requests={DEVICE: 1}))

        await lab.job("job", state="succeeded")

        (refused,) = await lab.rows("pods", 1, node="real-0", reason="UnexpectedAdmissionError")
        found = await lab.until(lambda: lab.sql("SELECT * FROM nodes WHERE quarantined_until > now()"))
    assert refused["exit_code"] is None
    assert {row["name"] for row in found} == {"real-0"}
    assert "fallen off the bus" in found[0]["quarantine_cause"]


async def test_the_logs_of_a_job_that_timed_out_are_read(lab):
    await lab.submit("slow", script("echo step 1; sleep 1000"))
    await says(lab, "slow", "step 1")

    await lab.sql("UPDATE {store}.jobs SET time_limit_seconds = 1, due_at = now()")

    await lab.job("slow", state="failed", reason="TimeLimit", running=0)
    assert await logs(lab, "slow") == "step 1\n"


async def test_a_program_that_saves_is_carried_through_three_time_limits(phalanx, tmp_path):
    phalanx.configure(queues=[{"name": "default", "allow": {"hostPath": True}}])
    await phalanx.start()
    role = script(
        SAVING,
        container={"volumeMounts": [{"name": "saved", "mountPath": "/saved"}]},
        volumes=[{"name": "saved", "hostPath": {"path": str(tmp_path)}}],
    )

    await phalanx.submit(
        "long", role, timeLimitSeconds=3600, warnSeconds=90, onTimeLimit="requeue", retries=0
    )
    deadlines = []
    for attempt in (1, 2, 3):
        await phalanx.until((tmp_path / f"ready-{attempt}").exists)
        job = await phalanx.job("long", state="running", attempt=attempt)
        deadlines.append(job["started_at"].timestamp() + 3600)
        await phalanx.leave_it(90)

    await phalanx.job("long", state="succeeded", attempt=4)
    assert list(map(int, (tmp_path / "log").read_text().split())) == pytest.approx(deadlines, abs=1)
    history = await phalanx.history("long")
    assert (history.count("warned"), history.count("requeued")) == (3, 3)
    assert await phalanx.sql("SELECT retries_used FROM {store}.jobs") == [{"retries_used": 0}]


async def test_a_crashed_gang_keeps_the_logs_of_every_rank_and_tells_the_last_words(lab):
    crash = "echo out of patience >/dev/termination-log; exit 3"
    meet = PEERS.partition("if [")[0]
    text = f'{meet} [ "$PHALANX_INDEX" = 0 ] && sleep 1000; sleep 2; {crash}'
    await lab.submit("crash", script(text, 2), framework="pytorch")

    job = await lab.job("crash", state="failed", running=0)

    assert job["message"].endswith("(Error: container main: out of patience)")
    assert ("rank 0" in await logs(lab, "crash"), "rank 1" in await logs(lab, "crash", "--index", 0)) == (
        True,
        True,
    )


async def test_logs_picks_the_init_container_that_failed(lab):
    fetch = {"name": "fetch", "image": "busybox", "command": ["sh", "-c", "echo no such dataset; exit 4"]}
    await lab.submit("job", script("true", initContainers=[fetch]))

    assert "container fetch" in (await lab.job("job", state="failed"))["message"]
    assert await logs(lab, "job") == "no such dataset\n"


@pytest.mark.parametrize(
    ("role", "reason", "words"),
    [
        (script("", container={"command": ["nonesuch"]}), "PodFailed", "executable file not found"),
        (script("exit 9", restartPolicy="OnFailure"), "CrashLoopBackOff", "last with exit code 9"),
        (
            script(
                "true",
                container={"volumeMounts": [{"name": "data", "mountPath": "/data"}]},
                volumes=[{"name": "data", "configMap": {"name": "nonesuch"}}],
            ),
            "FailedMount",
            'configmap "nonesuch" not found',
        ),
    ],
)
async def test_the_message_says_why_a_container_does_not_run(lab, role, reason, words):
    await lab.submit("job", role)

    assert words in (await lab.job("job", reason=reason))["message"]


async def archived(lab, job, container=None, **wanted):
    """Read with no way into Kubernetes."""
    (pod,) = await lab.rows("pods", 1, job=job, log_archive="archived", **wanted)
    return b"".join([chunk async for chunk in read_pod_logs(lab.settings, None, pod, container)]).decode()


async def has_printed(lab, **wanted):
    (pod,) = await lab.rows("pods", 1, state="running", **wanted)
    async with aclosing(read_pod_logs(lab.settings, lab.cluster.client, pod, follow=True)) as chunks:
        await anext(chunks)


async def test_logs_outlive_their_pods_in_a_real_object_store(phalanx, tmp_path):
    prepare = {"name": "prepare", "image": "busybox", "command": ["echo", "prepared"]}
    async with s3_server(tmp_path) as archive:
        phalanx.configure(
            logs=archive | {"maxBytes": 4096}, retention={"podSeconds": 0, "failedPodSeconds": 0}
        )
        await phalanx.start()
        await phalanx.submit("good", script("echo out; echo err >&2", initContainers=[prepare], affinity={}))
        await phalanx.submit("bad", small("echo why; exit 3"))
        # containerd can lose the end of a burst that comes just before the exit.
        await phalanx.submit("wordy", small("seq 3000; sleep 1"))

        assert sorted((await archived(phalanx, "good")).split()) == ["err", "out"]
        assert await archived(phalanx, "good", "prepare") == "prepared\n"
        note, *lines = (await archived(phalanx, "wordy")).splitlines()
        assert lines == [str(number) for number in range(3001 - len(lines), 3001)]
        kept = sum(len(line) + 1 for line in lines)
        assert (
            4000 < kept <= 4096 and note == f"[phalanx: the first {13893 - kept} bytes of this log were cut]"
        )
        await phalanx.job("bad", state="failed")
        await phalanx.pods(None, 0)
        assert await logs(phalanx, "bad") == "why\n"


async def test_evicted_and_cancelled_attempts_keep_their_last_words(phalanx, tmp_path):
    phalanx.configure(logs={"archive": str(tmp_path / "archive")})
    await phalanx.start()
    await phalanx.rows("nodes", name="real-0")
    text = 'trap "echo last words; exit 0" TERM; echo "attempt $PHALANX_ATTEMPT"; sleep 1000 & wait'
    (cpu,) = await phalanx.rows("nodes", 1, name="real-0", resource="cpu")
    whole_node = {
        "cpu": float(cpu["allocatable"]) * 0.6,
        "nodeSelector": {"kubernetes.io/hostname": "real-0"},
    }
    await phalanx.submit("low", role(command=text, **whole_node))
    await has_printed(phalanx, job="low", attempt=1)

    await phalanx.submit("high", role(command="true", **whole_node), priority=1)
    await has_printed(phalanx, job="low", attempt=2)
    await phalanx.command("cancel", "low")

    await phalanx.pods("low", 0)
    assert await archived(phalanx, "low", reason="Evicted") == "attempt 1\nlast words\n"
    assert await archived(phalanx, "low", reason="Cancelled") == "attempt 2\nlast words\n"
    assert await logs(phalanx, "low", "--attempt", 1) == "attempt 1\nlast words\n"
    assert await logs(phalanx, "low", "--tail", 1) == "last words\n"
