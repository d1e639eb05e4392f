"""What a user can do about a reason, where the message does not already say it."""

from phalanx.model.life.records import Reason
from phalanx.model.scheduling.plans import WaitReason

_ADVICE: dict[str, str] = {
    WaitReason.TOO_LARGE: "It cannot start until nodes are added. Ask for less, or set a lower minAvailable.",
    WaitReason.NO_MATCHING_NODES: "Check its node selector and tolerations against the nodes.",
    WaitReason.EXCEEDS_QUEUE_MAX: "It cannot start until the queue's max is raised. Ask for less.",
    WaitReason.QUEUE_AT_MAX: "It can start when other jobs of that queue end.",
    WaitReason.INSUFFICIENT_RESOURCES: "It can start when running jobs end.",
    WaitReason.RESERVED: "A job with a short time limit may be let in ahead of the reservation.",
    WaitReason.USER_AT_MAX: "It can start when other jobs of its user end.",
    WaitReason.OVER_BUDGET: "A shorter time limit costs less. `phalanx queues` shows when the budget renews.",
    WaitReason.WINDOW: "A job whose time limit ends before the window may start. See `phalanx window list`.",
    Reason.ARRAY_AT_MAX: "`phalanx update --max-running` lets more tasks run.",
    Reason.TASKS_FAILED: "`phalanx logs` shows the first that failed, and `phalanx retry` runs them again.",
    Reason.DEPENDENCY_FAILED: "`phalanx retry` of the job that it depends on runs both again.",
    Reason.HELD: "`phalanx release` lets it start.",
    Reason.POD_FAILED: "`phalanx logs` shows the output of the pod that failed.",
    "ImagePullBackOff": "Check the image's name, and the namespace's pull secrets.",
}


def advice(reason: str) -> str:
    return _ADVICE.get(reason, "")
