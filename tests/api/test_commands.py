"""Commands and reads through the API, and what they leave behind."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from tests.faults.evidence import read_topic
from tests.rig.desk import command
from tests.rig.installation import role
from tests.rig.people import called, grant, opened, person, served_port


def test_the_user_is_the_tokens_and_the_views_tell_it_from_a_claim(lab):
    sent = {"submit": lab.named("verified", roles=[role()], user="the-dean", hold=True), "requestId": "mine"}
    (status, first), (_, again) = lab.post(lab.owner, sent), lab.post(lab.owner, sent)
    claimed = lab.submit("claimed", user=lab.owner.user, hold=True)

    assert (status, first["type"], first["requestId"], again["type"]) == (
        200,
        "accepted",
        "mine",
        "duplicate",
    )
    assert first in [event | {"at": first["at"]} for event in lab.run(lab.installation.published())]
    lab.job("verified", owner=lab.owner.user, owner_verified=True, job_id=first["jobId"])
    assert claimed["owner_verified"] is False
    assert lab.post(lab.colleague, sent)[0] == 409
    assert lab.get(lab.owner, f"/v1/jobs/{first['jobId']}/file")[1]["job"]["user"] == lab.owner.user


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (b"{", 400, "JSON"),
        ({"submit": {"name": "a", "roles": [role(replicas=-1)]}}, 400, "roles[0].replicas"),
        ({"submit": {"name": "a", "roles": [role(command="x" * 600_000)]}}, 413, "messageBytes"),
        (b" " * 5_000_000, 413, "size"),
        ({"cancel": {"name": "nobodys"}}, 404, "no job"),
        ({"submit": {"name": "a", "queue": "visoin", "roles": [role()]}}, 400, "vision"),
        ({"cancel": {"name": "nobodys"}, "requestId": "read-from-a-file\n"}, 400, "requestId"),
    ],
    ids=range(7),
)
def test_a_bad_command_is_refused_with_its_cause(lab, body, status, said):
    got, answer = lab.post(lab.administrator, body)

    assert (got, said in answer["message"]) == (status, True)


@pytest.mark.parametrize(
    ("query", "field"),
    [("limit=0", "limit"), ("cursor=x", "cursor"), ("state=done", "state"), ("namespce=a", "namespace"),
     ("namespace=A%2F", "namespace"), ("label=a", "label"), ("text=%00", "value")],
)  # fmt: skip
def test_a_bad_parameter_is_named(lab, query, field):
    status, answer = lab.get(lab.administrator, f"/v1/jobs?{query}")

    assert (status, field in answer["message"]) == (400, True)


def test_people_who_share_a_request_id_each_get_their_own_answer(lab):
    def submit(number):
        who, namespace = (lab.owner, lab.namespace) if number % 2 else (lab.stranger, lab.elsewhere)
        job = {"name": f"same-{number}", "namespace": namespace, "roles": [role()], "hold": True}
        return lab.post(who, {"submit": job, "requestId": "1"})[1]["name"]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(submit, range(16))) == [f"same-{number}" for number in range(16)]


def test_runs_of_one_name_that_share_a_request_id_each_get_their_own_answer(lab):
    def submit(run):
        job = lab.named("nightly", runId=run, roles=[role()], hold=True)
        return lab.post(lab.owner, {"submit": job, "requestId": "nightly"})[1]["runId"]

    runs = [f"day-{number}" for number in range(16)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(submit, runs)) == runs


def test_pages_have_each_job_once(lab):
    jobs = [
        {"submit": lab.named(f"page-{n}", roles=[role()], hold=True, labels={"a": "b"})} for n in range(7)
    ]
    called(f"{lab.api}/v1/batches", lab.owner.token, {"commands": jobs})
    pages, query = [], ""

    while not pages or pages[-1]["next"]:
        pages.append(lab.get(lab.owner, f"/v1/jobs?namespace={lab.namespace}&label=a=b&limit=3{query}")[1])
        query = f"&cursor={pages[-1]['next']}"

    assert [len(page["items"]) for page in pages] == [3, 3, 1]
    assert len({job["name"] for page in pages for job in page["items"]}) == 7


def test_a_cancel_by_labels_reaches_other_peoples_jobs_only_with_that_right(lab):
    for who, name in ((lab.owner, "owners"), (lab.colleague, "colleagues")):
        lab.send(who, name, labels={"sweep": "shared"}, array={"indexes": "0-1"})
    sweep = {"cancel": {"namespace": lab.namespace, "labels": {"sweep": "shared"}}}

    assert lab.post(lab.colleague, {"hold": lab.named("owners", indexes="1")})[0] == 403
    lab.post(lab.colleague, sweep)
    lab.rows("arrays", name="colleagues", state="cancelled")
    lab.rows("jobs", 2, name="owners", state="pending", owner_verified=True)
    lab.post(lab.lead, sweep)
    lab.rows("arrays", name="owners", state="cancelled")


def test_the_audit_has_who_did_what_and_nothing_has_a_token(lab):
    lab.send(lab.owner, "audited")
    for who in (lab.colleague, lab.lead):
        lab.post(who, {"reprioritize": lab.named("audited", priority=3)})
    lab.run(lab.installation.ask("cancel", "audited"))
    called(f"{lab.api}/v1/nodes/n2/quarantine", lab.administrator.token, method="DELETE")
    opened(f"{lab.api}/v1/me", lab.owner.token + "\x01").close()
    lab.rows("audit", caller=lab.administrator.user, action="unquarantine", name="n2")

    rows = [row for row in lab.get(lab.administrator, "/v1/audit")[1]["items"] if row["name"] == "audited"]

    assert [(row["caller"], row["action"], row["terms"], row["result"]) for row in reversed(rows)] == [
        (lab.owner.user, "submit", {"queue": "default"}, "accepted"),
        (lab.colleague.user, "reprioritize", {"priority": 3}, "rejected"),
        (lab.lead.user, "reprioritize", {"priority": 3}, "accepted"),
        (None, "cancel", {}, "accepted"),
    ]
    kept = str([lab.run(read_topic(lab.installation, topic)) for topic in ("api", "events")])
    kept += "".join(log.read_text() for log in lab.installation.folder.glob("*.log"))
    assert lab.owner.user in kept
    assert [
        who.user for who in (lab.owner, lab.lead) if who.token[-40:] in kept or who.token[:30] in kept
    ] == []


def events_in(response):
    return (json.loads(line[6:]) for line in response if line.startswith(b"data: "))


def test_a_namespaces_stream_has_its_events_alone_and_can_be_resumed(lab):
    address = f"{lab.api}/v1/events?namespace={lab.elsewhere}"
    with opened(address, lab.stranger.token) as stream:
        lab.send(lab.owner, "unseen")
        lab.send(lab.stranger, "seen", namespace=lab.elsewhere, hold=False, roles=[role(command="sleep 0.1")])
        events = list(islice(events_in(stream), 4))

    with opened(address, lab.stranger.token, **{"Last-Event-ID": str(events[1]["id"])}) as stream:
        assert list(islice(events_in(stream), 2)) == events[2:]
    assert [(each["name"], each["seq"]) for each in events] == [("seen", seq) for seq in (1, 2, 3, 4)]


def test_a_stream_ends_with_the_right_to_it(lab):
    cluster = lab.installation.cluster
    leaver = lab.run(person(cluster, lab.namespace))
    binding = lab.run(grant(cluster, "viewer", lab.namespace, leaver.user))

    with opened(f"{lab.api}/v1/events?namespace={lab.namespace}", leaver.token) as stream:
        lab.run(cluster.delete(binding))
        lab.until(lambda: lab.get(leaver, f"/v1/jobs?namespace={lab.namespace}")[0] == 403)
        lab.send(lab.owner, "after-they-left")
        assert not any(b"after-they-left" in line for line in iter(stream.fp.readline, b""))


async def serving(phalanx, **sections):
    phalanx.configure(**sections)
    await phalanx.start("intake")
    return f"http://127.0.0.1:{await served_port(phalanx, phalanx.spawn('api').log, 'the API')}"


async def test_a_queue_is_for_its_groups_and_the_open_topic_can_be_closed(phalanx, provider):
    queues = [{"name": "default"}, {"name": "bio", "groups": ["oidc:bio"]}, {"name": "wet", "parent": "bio"}]
    api = await serving(phalanx, queues=queues, logins={"oidc": provider.settings})
    await grant(phalanx.cluster, "user", phalanx.namespace, "oidc:staff", "Group")
    job = {"submit": {"name": "a", "namespace": phalanx.namespace, "queue": "wet", "roles": [role()]}}

    async def submit(*groups):
        return await asyncio.to_thread(called, f"{api}/v1/commands", provider.token("a", groups=groups), job)

    (status, refused), claimed = await submit("staff"), await phalanx.answer_to(job)
    forged = await phalanx.answer_to(job, topic="api")
    accepted, _ = await submit("staff", "bio")
    await phalanx.stop()
    phalanx.configure(kafka={"openTopic": False})
    await phalanx.start("intake")

    assert (status, "oidc:bio" in refused["message"], accepted) == (403, True, 200)
    assert ("through the API" in claimed["message"], "only the API" in forged["message"]) == (True, True)
    assert "is closed" in (await phalanx.ask("cancel", "a"))["message"]
    await phalanx.job("a", owner="a@lab.test", state="pending")


async def test_one_persons_flood_leaves_the_others_their_share(phalanx):
    api = await serving(phalanx, logins={"requestsPerSecond": 1, "openRequests": 1})
    greedy, follower, other = [await person(phalanx.cluster, phalanx.namespace, "user") for _ in range(3)]

    statuses = [called(f"{api}/v1/me", greedy.token)[0] for _ in range(30)]
    with opened(f"{api}/v1/events?namespace={phalanx.namespace}", follower.token):
        second = called(f"{api}/v1/me", follower.token)

    assert (statuses[:10], 429 in statuses, called(f"{api}/v1/me", other.token)[0]) == ([200] * 10, True, 200)
    assert (second[0], "openRequests" in second[1]["message"]) == (429, True)


async def test_it_serves_tls_and_takes_only_tokens_for_its_own_audience(phalanx):
    keys = phalanx.sandbox.folder.keys
    pair = {"certFile": str(keys / "server.crt"), "keyFile": str(keys / "server.key")}
    api = (await serving(phalanx, api=pair, logins={"audiences": ["phalanx"]})).replace("http", "https")
    ours, usual = [await person(phalanx.cluster, phalanx.namespace, audiences=to) for to in (["phalanx"], [])]

    def log_in(who, *flags):
        return command("login", api, "--kubeconfig", who.kubeconfig(phalanx.folder / "kubeconfig"), *flags)

    trust = ("--ca-file", keys / "ca.crt")
    results = [await asyncio.to_thread(log_in, *each) for each in ((ours,), (usual, *trust), (ours, *trust))]

    assert ([each.code for each in results], "certificate" in results[0].err) == ([3, 5, 0], True)
