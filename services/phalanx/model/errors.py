"""The errors that cross package borders."""


class InvalidInput(Exception):
    """Names the field and the cause. `reason` is the code under which a message is rejected."""

    def __init__(self, field: str, cause: str, reason: str = "Invalid") -> None:
        super().__init__(f"{field}: {cause}" if field else cause)
        self.field = field
        self.cause = cause
        self.reason = reason


class Unavailable(Exception):
    """A server did not answer, or not usefully. The call may or may not have taken effect."""

    def __init__(self, server: str, cause: object) -> None:
        super().__init__(f"{server}: {str(cause) or type(cause).__name__}")
        self.server = server


class Fenced(Exception):
    """Another worker has taken over what this one was the only writer of."""


class PodsUnread(Exception):
    """A job was read without its steady pods, and this change needs them."""


class NoSuchJob(Exception):
    """The views have no job of that name."""


class Denied(Exception):
    """The user lacks a right."""


class NotLoggedIn(Denied):
    """There is no token, or none that is good. The text never holds one."""


class Declined(Exception):
    """Kubernetes will not do it, or there is nothing to do it to."""


class NoLogs(Declined):
    """Says why a pod has none to give."""
