"""Reads the numbers and booleans in Kubernetes's own objects as kubectl does, by the rules of YAML 1.1.

Our reader leaves `0644` and `yes` as text. They get kubectl's meaning only in fields that cannot hold text.
"""

import re
from typing import Any

NUMBERS = frozenset(
    """activeDeadlineSeconds completions containerPort defaultMode defaultUser expirationSeconds
    failureThreshold fsGroup hostPort initialDelaySeconds lun maxExpirationSeconds maxSkew minAvailable
    minDomains minMember mode parallelism partition periodSeconds port priority replicas runAsGroup
    runAsUser seconds successThreshold supplementalGroups terminationGracePeriodSeconds timeoutSeconds
    tolerationSeconds user values weight
    """.split()  # noqa: SIM905
)
BOOLEANS = frozenset(
    """allowPrivilegeEscalation automountServiceAccountToken chapAuthDiscovery chapAuthSession
    enableServiceLinks globalDefault hostIPC hostNetwork hostPID hostProcess hostUsers optional
    privileged readOnly readOnlyRootFilesystem reclaimable runAsNonRoot setHostnameAsFQDN
    shareProcessNamespace sslEnabled stdin stdinOnce suspend tty unschedulable
    """.split()  # noqa: SIM905
)
_USERS_OWN_KEYS = (
    "annotations",
    "data",
    "labels",
    "matchLabels",
    "nodeSelector",
    "options",
    "volumeAttributes",
)
_TRUTH = dict.fromkeys(("y", "yes", "on"), True) | dict.fromkeys(("n", "no", "off"), False)
_NUMBER = re.compile(
    r"[-+]?(?:(0[0-7]{1,22})|0o[0-7]{1,22}|0x[0-9A-Fa-f]{1,16}|0b[01]{1,64}|[1-9][0-9]{0,19})"
)


def as_kubectl_reads(value: Any, key: str = "") -> Any:
    if isinstance(value, dict) and key not in _USERS_OWN_KEYS:
        return {name: as_kubectl_reads(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [as_kubectl_reads(item, key) for item in value]
    if isinstance(value, str) and key in BOOLEANS:
        return _TRUTH.get(value.lower(), value)
    if isinstance(value, str) and key in NUMBERS and (number := _NUMBER.fullmatch(value.replace("_", ""))):
        return int(number[0], 8 if number[1] else 0)
    return value
