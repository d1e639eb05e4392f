"""Files as text: in any encoding that Windows or a spreadsheet saves, gzipped or not."""

import gzip
import io
import zlib
from pathlib import Path

from phalanx.model.errors import InvalidInput

MAX_BYTES = 1 << 30
_GZIP_MAGIC = b"\x1f\x8b"


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if data.startswith(_GZIP_MAGIC):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InvalidInput(str(path), "is a gzip file that is damaged or cut short") from None
    except OSError as error:
        raise InvalidInput(str(path), f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InvalidInput(str(path), f"is larger than {MAX_BYTES >> 30} GiB")
    return decode(data)


def decode(data: bytes) -> str:
    """By its byte order mark, or else as UTF-8, or else as Windows-1252."""
    if data.isascii():
        return data.decode()
    # Importing it is a good part of a command's start.
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=("utf-8", "windows-1252")).unicode_markup or ""


def escaped(text: str) -> str:
    """With an escape in place of each character that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(value: object) -> str:
    """The start of a user's value, for a message."""
    return f'"{escaped(str(value)[:80])}"'


def at_line(source: str, line: int) -> str:
    return f"{source}, line {line}"
