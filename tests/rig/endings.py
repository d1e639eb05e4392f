"""The statuses with which real kubelets end a pod."""

_TIMES = {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:01:00Z"}


def exited(code, reason=None, **more):
    end = {"exitCode": code, "reason": reason or ("Error" if code else "Completed")} | _TIMES | more
    container = {"name": "main", "image": "busybox", "imageID": "", "ready": False, "restartCount": 0}
    return {
        "phase": "Failed" if code else "Succeeded",
        "containerStatuses": [container | {"state": {"terminated": end}}],
    }


def refused(reason):
    return {"phase": "Failed", "reason": reason, "message": "Pod was rejected: no can do"}


def disrupted(reason="TerminationByKubelet"):
    return {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}


REBOOTED = exited(255, "Unknown")
SAVED_AT_SHUTDOWN = exited(0) | {"reason": "Terminated"} | disrupted()
