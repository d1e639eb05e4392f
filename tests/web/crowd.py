"""A cluster too large to run in a test: varied copies of the live scene's rows, which no service touches.

Of 500 nodes with 8 GPUs, gpu-0 to gpu-4 are out of service, and jobs take 5 GPUs of gpu-7 and 8 of gpu-8.
"""

import json
from datetime import UTC, datetime, timedelta

from tests.rig.cluster import GPU

GANG, SWEEP = 1, 2
LONG = "a-long-name-" * 5 + "end"


async def fill(crowd, live):
    now = datetime.now(UTC)

    def ago(**span):
        return str(now - timedelta(**span))

    async def copy(table, original, changes):
        await crowd.sql(
            f"""INSERT INTO {{store}}.{table} SELECT copy.*
                FROM (SELECT t AS original FROM {live.prefix}_store.{table} t WHERE {original}) AS originals,
                     jsonb_array_elements($1::text::jsonb) AS change,
                     jsonb_populate_record(original, change) AS copy""",
            json.dumps(changes),
        )

    for table in ("gangs", "queue_resources"):
        await copy(table, "true", [{}])
    await copy("nodes", "name = 'n1'", _nodes(now))
    await crowd.sql(
        """INSERT INTO {store}.windows VALUES
           ('repair', '{"rack": "old"}', now() - interval '1 hour', now() + interval '1 day', '[]')"""
    )
    await crowd.sql(
        """INSERT INTO {store}.usage_deltas (day, pool, queue, namespace, owner, node_type, resource,
           resource_seconds) VALUES (current_date, 'default', 'default', 'lab', '', 'large', $1, 250)""",
        GPU,
    )
    plain = {"namespace": "lab", "owner": "", "queue": "default", "submitted_at": ago(days=3)}
    await copy("jobs", "name = 'owner'", [plain | job for job in _jobs(ago)])
    owners = f"job_id = (SELECT id FROM {live.prefix}_store.jobs WHERE name = 'owner')"
    pods = [pod | {"id": number, "name": f"pod-{number}"} for number, pod in enumerate(_pods(ago))]
    await copy("pods", owners, pods)


def _nodes(now):
    odd = {
        0: {"unschedulable": True},
        1: {"ready": False},
        2: {"quarantine": {"cause": "it lost pods", "until": now.timestamp() + 86400}},
        3: {"labels": {"rack": "old"}},
        4: {"pool": None},
        8: {"gpus": [[f"driver/pool/card-{number}", 0] for number in range(8)]},
    }
    return [
        {"name": f"gpu-{number}", "node_type": "large" if number < 400 else "small"} | odd.get(number, {})
        for number in range(500)
    ]


def _jobs(ago):
    failed = {"state": "failed", "reason": "PodFailed", "message": "pod exited", "finished_at": ago(hours=1)}
    tasks = {"indexes": "0-299", "max_running": None, "every": [[0, 299, 1]], "unmade": [], "cancelled": []}
    task = {"name": "sweep", "array_id": SWEEP}
    done = {"state": "succeeded", "finished_at": ago(hours=2)}
    jobs = [
        {"name": "gang"} | failed,
        {"name": "sweep", "tasks": tasks},
        {"name": "bert", "run_id": "Run-1", "owner": "alice", "queue": "vision", "labels": {"sweep": "lr"}},
        {"name": "bert", "run_id": "run-2", "owner": "bob@lab.test", "queue": "speech"},
        {"name": "bert", "namespace": "other", "labels": {"sweep": "size"}, "state": "starting"},
        {"name": "resnet", "owner": "ALICE", "queue": "vision"} | done,
        {"name": LONG, "run_id": LONG, "owner": LONG} | failed | {"finished_at": ago(days=2)},
        *(
            {"name": f"paged-{number}", "queue": ("speech", "vision")[number % 2]} | done
            for number in range(120)
        ),
        *(task | {"array_index": index} | done for index in range(298)),
        task | {"array_index": 298, "state": "starting"},
        task | {"array_index": 299} | failed,
    ]
    return [job | {"id": number} for number, job in enumerate(jobs, 1)]


def _pods(ago):
    # The gang's 250 GPUs were in use for a second.
    burst = {"job_id": GANG, "requests": [[GPU, 1]], "started_at": ago(hours=5, seconds=1)}
    burst |= {"finished_at": ago(hours=5), "state": "cancelled"}
    evicted = {"evicted_at": ago(hours=5), "ground": "window", "for_job": "repair"}
    return [
        *(burst | {"index": index} | evicted for index in range(120)),
        *(burst | {"index": index} for index in range(120, 248)),
        *(burst | {"index": index, "state": "failed", "exit_code": 1} for index in (248, 249)),
        {"job_id": 3, "node": "gpu-7", "requests": [[GPU, 5]]},
        {"job_id": 4, "node": "gpu-8", "requests": [[GPU, 8]], "devices": [{"device": "driver/pool/card-2"}]},
    ]
