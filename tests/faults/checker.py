"""What must hold once a load has ended and everything has come to rest. It imports nothing of the product.

Each check yields its violations as sentences. The laws that hold at every instant are the witness's.
"""

import json
from collections import Counter, defaultdict
from datetime import datetime

_ENDS = ("succeeded", "failed", "cancelled")
_EVENT_COLUMNS = {"jobId": "job_id", "runId": "run_id", "requestId": "request_id"}
_EVENT_COLUMNS |= {"arrayIndex": "array_index"}


def violations(evidence):
    checks = (_answers, _jobs, _tasks, _outcomes, _native_outcomes, _histories, _publication, _pods, _room)
    return [violation for check in checks for violation in check(evidence)]


def _answers(evidence):
    """Each message is answered exactly once."""
    events, rejections = evidence.views["job_events"], evidence.views["rejections"]
    sent = Counter(message["requestId"] for message in evidence.commands.values() if message)
    answered = Counter(event["request_id"] for event in events if event["request_id"])
    for request in sorted(sent | answered):
        if sent[request] != answered[request]:
            yield f"answers: {request} was sent {sent[request]} times and answered {answered[request]} times"
    rejected = Counter((row["partition"], row["offset"]) for row in rejections)
    for place, message in evidence.commands.items():
        if rejected[place] > 1 or (message is None and not rejected[place]):
            yield f"rejections: the message at {place} has {rejected[place]}"
    if (announced := sum(event["type"] == "rejected" for event in events)) != len(rejections):
        yield f"rejections: {len(rejections)} in the view and {announced} among the events"


def _jobs(evidence):
    """A submit that was not rejected is one job, or one array."""
    rejected = {(row["partition"], row["offset"]) for row in evidence.views["rejections"]}
    taken = {
        message["submit"]["name"]
        for place, message in evidence.commands.items()
        if message and "submit" in message and place not in rejected
    }
    plain = [job for job in evidence.views["jobs"] if job["source"] == "kafka" and not job["array_id"]]
    stored = Counter(job["name"] for job in plain + evidence.views["arrays"])
    for name in sorted(taken | stored.keys()):
        if stored[name] != (name in taken):
            yield f"jobs: {name} is there {stored[name]} times"


def _tasks(evidence):
    """An array has each of its tasks once, and ends as they did."""
    for array in evidence.views["arrays"]:
        tasks = [job for job in evidence.views["jobs"] if job["array_id"] == array["job_id"]]
        if sorted(task["array_index"] for task in tasks) != list(range(array["tasks"])):
            yield f"tasks: {array['name']} has {sorted(task['array_index'] for task in tasks)}"
        states = {task["state"] for task in tasks}
        if array["state"] != ("succeeded" if states == {"succeeded"} else "cancelled"):
            yield f"tasks: {array['name']} is {array['state']}, and its tasks are {states}"


def _outcomes(evidence):
    """A job ends as its commands say, whatever the faults: they fail none, and spend no retry."""
    messages = [message for message in evidence.commands.values() if message]
    submits = {each["submit"]["name"]: each["submit"] for each in messages if "submit" in each}
    cancels = [each["cancel"] for each in messages if "cancel" in each]
    retried = Counter(
        event["name"]
        for event in evidence.views["job_events"]
        if (event["type"], event["reason"]) == ("requeued", "Retrying")
    )
    ran = {
        (pod["job_id"], pod["role"], pod["index"])
        for pod in evidence.views["pods"]
        if pod["state"] == "succeeded"
    }
    for job in evidence.views["jobs"]:
        name, state, labels = job["name"], job["state"], json.loads(job["labels"])
        submit = submits.get(name, {"roles": []})
        fails = any("exit" in " ".join(role.get("command", ())) for role in submit["roles"])
        slots = {
            (job["job_id"], role["name"], index)
            for role in submit["roles"]
            if not role.get("auxiliary")
            for index in range(role["replicas"])
        }
        is_lawful = {
            "succeeded": slots <= ran,
            "failed": job["requeues"] == submit.get("maxRequeues") and job["reason"] == "TimeLimit"
            if "onTimeLimit" in submit
            else fails and job["reason"] == "PodFailed" and retried[name] == submit.get("retries", 0),
            "cancelled": any(each["name"] == name or each.get("labels") == labels for each in cancels),
        }
        if state not in _ENDS:
            yield f"stuck: {name} is {state}: {job['reason']}: {job['message']}"
        elif job["source"] == "kafka" and not is_lawful[state]:
            yield f"outcome: {name} should not have {state}: {job['reason']}: {job['message']}"


def _native_outcomes(evidence):
    """A native gang's pods all succeed in the end, and so does its last job."""
    native = [job for job in evidence.views["jobs"] if job["source"] == "native"]
    last = {job["name"]: job for job in sorted(native, key=lambda job: job["job_id"])}
    for gang in sorted({pod.gang for pod in evidence.pods if pod.gang and not pod.slot}):
        if last.get(gang, {}).get("state") != "succeeded":
            yield f"native: {gang} has not succeeded: {last.get(gang)}"


def _histories(evidence):
    """A job's events have no gap, end it once unless a retry follows, and lead to its row."""
    retries = Counter(each["retry"]["name"] for each in evidence.commands.values() if "retry" in (each or ()))
    histories = defaultdict(list)
    for event in sorted(evidence.views["job_events"], key=lambda event: event["seq"]):
        histories[event["job_id"]].append(event)
    for job in (job for job in evidence.views["jobs"] + evidence.views["arrays"] if job["job_id"]):
        history = histories[job["job_id"]]
        if not history or [event["seq"] for event in history] != list(range(1, len(history) + 1)):
            yield f"history: {job['name']} has a gap or a repeat"
        elif (history[-1]["state"], history[-1]["attempt"]) != (job["state"], job["attempt"]):
            yield f"history: {job['name']} is {job['state']}, and its last event is {history[-1]}"
        elif not (
            0
            <= sum(event["type"] in _ENDS for event in history) - (job["state"] in _ENDS)
            <= retries[job["name"]]
        ):
            yield f"history: {job['name']} did not end exactly once"


def _publication(evidence):
    """The topic has the events of the view, at least once, and first shows each job's in order."""
    stored = {event["id"]: event for event in evidence.views["job_events"]}
    latest = Counter()
    for event in evidence.published:
        row = {"array_index": None} | {_EVENT_COLUMNS.get(key, key): value for key, value in event.items()}
        if row | {"at": datetime.fromisoformat(row["at"])} != stored.get(row["id"]):
            yield f"published: {event} is not in the view"
        if row["seq"] > latest[row["job_id"]] + 1:
            yield f"order: event {row['seq']} of {row['name']} came after {latest[row['job_id']]}"
        latest[row["job_id"]] = max(latest[row["job_id"]], row["seq"])
    if missing := stored.keys() - {event["id"] for event in evidence.published}:
        yield f"unpublished: {len(missing)} events, from id {min(missing)}"


def _pods(evidence):
    """Every pod that the cluster ran is in the view, and a success there did happen."""
    rows = {row["name"]: row for row in evidence.views["pods"]}
    for pod in evidence.pods:
        row = rows.get(pod.name)
        if pod.node and not pod.foreign and (row is None or row["node"] != pod.node):
            yield f"pods: {pod.name} was on {pod.node}, and the view has {row}"
        elif row and row["state"] == "succeeded" and pod.phase == "Failed":
            yield f"pods: {pod.name} failed, and succeeded in the view"


def _room(evidence):
    """With all jobs ended, nothing is held or counted."""
    views = evidence.views
    left = [pod.name for pod in evidence.living if not pod.foreign]
    left += [f"the row of {row['name']}" for row in views["pods"] if row["state"] not in _ENDS]
    left += [f"the place of {row['name']}" for row in views["pending_jobs"]]
    left += [f"use of {row['name']}" for row in views["nodes"] + views["queues"] if row["used"]]
    left += [f"the claim {name}" for name, is_allocated in evidence.claims.items() if is_allocated]
    if left:
        yield f"left over: {', '.join(sorted(set(left))[:20])}"
