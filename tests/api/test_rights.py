"""Each route against each kind of caller."""

import secrets
import time

import jwt
import pytest
from openapi_spec_validator import validate

from phalanx.adapters.postgres.views_scoping import BY_NAMESPACE
from tests.rig.installation import role
from tests.rig.people import Person, called, opened, person

WITHOUT_A_LOGIN = ("no token", "expired", "expired at the provider", "wrong audience", "for another client")
CALLERS = ("without rights", "stranger", "colleague", "owner", "administrator")
ANYONE, READERS = (200, 200, 200, 200, 200), (403, 200, 200, 200, 200)
TEAM, OWNER, ADMINISTRATOR = (403, 403, 200, 200, 200), (403, 403, 403, 200, 200), (403, 403, 403, 403, 200)
WINDOW = {"name": "later", "start": 4e9, "end": 4.1e9}
# A route, the rest of its address or else its body, and the status for each of CALLERS.
TABLE = [
    ("GET /openapi.json", "", ANYONE),
    ("GET /v1/me", "", ANYONE),
    ("POST /v1/commands", {"submit": {"name": "{new}", "roles": [role()], "hold": True}}, TEAM),
    ("POST /v1/commands", {"hold": {"name": "{name}"}}, OWNER),
    ("POST /v1/commands", {"release": {"name": "{name}"}}, OWNER),
    ("POST /v1/commands", {"reprioritize": {"name": "{name}", "priority": 1}}, OWNER),
    ("POST /v1/commands", {"update": {"name": "{name}", "timeLimitSeconds": 60}}, OWNER),
    (
        "POST /v1/commands",
        {"update": {"name": "{name}", "timeLimitSeconds": 60, "force": True}},
        ADMINISTRATOR,
    ),
    ("POST /v1/commands", {"retry": {"name": "{name}"}}, OWNER),
    ("POST /v1/commands", {"cancel": {"name": "{name}"}}, OWNER),
    ("POST /v1/commands", {"cancel": {"user": "{owner}"}}, OWNER),
    ("POST /v1/commands", {"addWindow": WINDOW}, ADMINISTRATOR),
    ("POST /v1/commands", {"removeWindow": {"name": "later"}}, ADMINISTRATOR),
    ("POST /v1/batches", {"hold": {"name": "{name}"}}, OWNER),
    ("DELETE /v1/nodes/{node}/quarantine", "", ADMINISTRATOR),
    ("GET /v1/audit", "", ADMINISTRATOR),
    ("GET /v1/jobs", "?namespace={namespace}", TEAM),
    ("GET /v1/jobs", "", READERS),
    ("GET /v1/jobs-by-id", "?id={job_id}", TEAM),
    ("GET /v1/runs", "?name={name}&namespace={namespace}", TEAM),
    ("GET /v1/runs", "?name={name}", READERS),
    ("GET /v1/unsubmitted", "?namespace={namespace}&job=a", TEAM),
    ("GET /v1/rejections", "?namespace={namespace}", TEAM),
    ("GET /v1/rejections", "", READERS),
    ("GET /v1/events", "?namespace={namespace}", TEAM),
    ("GET /v1/jobs/{job_id}", "", TEAM),
    ("GET /v1/jobs/{job_id}/file", "", OWNER),
    ("GET /v1/jobs/{job_id}/logs", "?pod=none", (403, 403, 404, 404, 404)),
    ("GET /v1/jobs/{job_id}/exec", "?pod=none&command=true", (403, 403, 403, 422, 422)),
    ("GET /v1/jobs/{job_id}/attach", "?pod=none", (403, 403, 403, 422, 422)),
    ("GET /v1/jobs/{job_id}/port-forward", "?pod=none&port=80", (403, 403, 403, 422, 422)),
    *[
        (f"GET /v1/jobs/{{job_id}}/{part}", "", TEAM)
        for part in ("tasks", "pods", "history", "evictions", "events")
    ],
    *[
        (f"GET /v1/{part}", "", READERS)
        for part in ("namespaces", "names", "next", "queues", "nodes", "gpus")
    ],
    *[(f"GET /v1/{part}", "", READERS) for part in ("clusters", "windows", "pools", "workers")],
    ("GET /v1/usage", "?since=2020-01-01&by=namespace", READERS),
]


@pytest.fixture(scope="module")
def callers(lab, provider, sandbox):
    cluster = lab.installation.cluster
    claims = jwt.decode(lab.owner.token, options={"verify_signature": False})
    key = (sandbox.folder.keys / "accounts.key").read_bytes()
    header = jwt.get_unverified_header(lab.owner.token)
    signed = {
        at: jwt.encode(claims | {"exp": int(time.time()) + at}, key, header["alg"], header)
        for at in (-600, 600)
    }
    assert called(f"{lab.api}/v1/me", signed[600])[0] == 200
    return {
        "no token": Person("", ""),
        "expired": Person("", signed[-600]),
        "expired at the provider": Person("", provider.token("a", exp=time.time() - 60)),
        "wrong audience": lab.run(person(cluster, lab.namespace, "admin", True, audiences=["vault"])),
        "for another client": Person("", provider.token("a", aud="wiki")),
        "without rights": lab.run(person(cluster, lab.namespace)),
    } | {kind: getattr(lab, kind) for kind in CALLERS[1:]}


def attempt(lab, who, route, rest, known):
    """The status, and the text unless it is a stream. A batch's status is that of its one answer."""
    method, path = route.split()
    known, body = known | {"new": f"job-{secrets.token_hex(4)}"}, None
    if isinstance(rest, dict):
        ((verb, fields),) = rest.items()
        filled = {
            key: value.format(**known) if isinstance(value, str) else value for key, value in fields.items()
        }
        body, rest = {verb: filled | ({} if "Window" in verb else {"namespace": lab.namespace})}, ""
    body = {"commands": [body]} if "batches" in path else body
    with opened(lab.api + (path + rest).format(**known), who.token, body, method) as response:
        text = "" if "stream" in response.headers["Content-Type"] else response.read().decode()
    return 403 if "batches" in path and '"Forbidden"' in text else response.status, text


@pytest.mark.parametrize(("route", "rest", "statuses"), TABLE, ids=lambda each: str(each)[:40])
def test_a_route_answers_each_caller_as_their_rights_say(lab, callers, route, rest, statuses):
    name = f"job-{secrets.token_hex(4)}"
    job_id = lab.send(lab.owner, name, roles=[role(gpus=99)])[1]["jobId"]
    known = {
        "name": name,
        "job_id": job_id,
        "namespace": lab.namespace,
        "owner": lab.owner.user,
        "node": "n1",
    }

    answers = {kind: attempt(lab, who, route, rest, known) for kind, who in callers.items()}

    expected = dict.fromkeys(WITHOUT_A_LOGIN, 200 if "openapi" in route else 401)
    assert {kind: status for kind, (status, _) in answers.items()} == expected | dict(
        zip(CALLERS, statuses, strict=True)
    )
    if statuses is READERS:
        assert lab.namespace not in answers["stranger"][1]


def test_the_table_has_every_route_of_a_valid_openapi_document(lab):
    _, document = called(f"{lab.api}/openapi.json")

    validate(document)
    routes = {f"{method.upper()} {path}" for path, methods in document["paths"].items() for method in methods}
    assert routes == {route for route, _, _ in TABLE}


def test_every_view_with_a_namespace_is_narrowed(lab):
    found = """SELECT table_name FROM information_schema.columns
               WHERE (table_schema, column_name) = ($1, 'namespace')"""

    assert {
        row["table_name"] for row in lab.run(lab.installation.sql(found, lab.installation.prefix))
    } == set(BY_NAMESPACE)


def test_another_teams_work_shows_only_as_taken_room(lab):
    lab.send(lab.owner, "secret", roles=[role(gpus=1, command="sleep 0.1")], hold=False, runId="ended")
    lab.send(lab.owner, "secret", roles=[role(gpus=1)], hold=False)
    lab.send(lab.owner, "secret-too", queue="none")
    lab.rows("gpus", used=1)
    lab.rows("usage", namespace=lab.namespace)
    lab.job("secret", run_id="", state="running")

    for path in ("jobs", "gpus", "names", "namespaces", "rejections", "usage?since=2020-01-01&by=namespace"):
        own, others = (str(lab.get(who, f"/v1/{path}")[1]) for who in (lab.colleague, lab.stranger))
        assert [lab.namespace in each or "secret" in each for each in (own, others)] == [True, False], path
    assert ["another team's job"] in [gpu["jobs"] for gpu in lab.get(lab.stranger, "/v1/gpus")[1]["items"]]
