"""Asks the API server whose a token is, and what they may do."""

from collections.abc import Mapping, Sequence

from phalanx.adapters.kubernetes.client import Kubernetes, Object, Refused
from phalanx.model.errors import Unavailable


async def review_token(kubernetes: Kubernetes, token: str, audiences: Sequence[str]) -> Object | None:
    """Its user, if it is good. An authenticator that knows no audiences passes any, so they are compared."""
    spec = {"token": token, "audiences": audiences}
    status = (await _ask(kubernetes, "/apis/authentication.k8s.io/v1/tokenreviews", spec))["status"]
    is_for_us = not audiences or not set(audiences).isdisjoint(status.get("audiences", ()))
    return status["user"] if status.get("authenticated") and is_for_us else None


async def review_access(
    kubernetes: Kubernetes, subject: Mapping[str, object], wanted: Mapping[str, str]
) -> bool:
    spec = {**subject, "resourceAttributes": wanted}
    review = await _ask(kubernetes, "/apis/authorization.k8s.io/v1/subjectaccessreviews", spec)
    return bool(review["status"]["allowed"])


async def namespace_names(kubernetes: Kubernetes) -> list[str]:
    return [
        each["metadata"]["name"] for each in (await _ask(kubernetes, "/api/v1/namespaces", None))["items"]
    ]


async def _ask(kubernetes: Kubernetes, path: str, spec: object) -> Object:
    """A refusal is of our own rights. Its text is left out, as it might quote the token."""
    try:
        return await kubernetes.request("POST" if spec else "GET", path, spec and {"spec": spec})
    except Refused as refusal:
        raise Unavailable(
            "kubernetes", f"it answers {refusal.status} to our own request for {path}"
        ) from None
