"""Words for what goes wrong with TLS, which the servers' clients pass on poorly."""

import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path

from phalanx.model.errors import InvalidInput


def require_files(field: str, parameters: Mapping[str, object], names: Iterable[str]) -> None:
    """The clients report a missing file without its name, as if the server were missing."""
    for name in names:
        if path := parameters.get(name):
            try:
                Path(str(path)).open("rb").close()
            except OSError as error:
                raise InvalidInput(field, f"{name}: cannot read {path}: {error.strerror}") from None


def in_words(error: BaseException) -> str:
    """A failed check of a certificate is named, even where a client has wrapped it."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate failed the check: {getattr(cause, 'verify_message', cause)}"
        cause = cause.__cause__ or cause.__context__
    return str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
