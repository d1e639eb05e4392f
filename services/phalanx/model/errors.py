"""The error for anything that a user wrote wrongly."""


class InvalidInput(Exception):
    """Names the field and the cause. `reason` is the code under which a message is rejected."""

    def __init__(self, field: str, cause: str, reason: str = "Invalid") -> None:
        super().__init__(f"{field}: {cause}" if field else cause)
        self.field = field
        self.cause = cause
        self.reason = reason
