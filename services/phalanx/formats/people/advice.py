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
    Reason.HELD: "`phalanx release` lets it start.",
    Reason.POD_FAILED: "`phalanx logs` shows the output of the pod that failed.",
    "ImagePullBackOff": "Check the image's name, and the namespace's pull secrets.",
}


def advice(reason: str) -> str:
    return _ADVICE.get(reason, "")
