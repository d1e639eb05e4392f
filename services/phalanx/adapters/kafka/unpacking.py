"""Reads compressed batches as streams, and keeps only the start of a message that is too long.

The broker limits a batch's compressed size, and aiokafka would unpack all of it: 1 MiB may hold gigabytes.
It offers no hook for this, so its fetcher is given our reader in place of its own.
"""

import gzip
import io
import struct
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import lz4.frame
import zstandard
from aiokafka.consumer import fetcher
from aiokafka.record import MemoryRecords

KEPT_BYTES = ContextVar("kept_bytes", default=2**22)
"""Of each message, for the task that polls."""

_LENGTH = struct.Struct(">8xi")
_HEADER = struct.Struct(">q13xh4xqq14xi")
"""A batch's first offset, attributes, first and latest time, and number of records."""
_CODEC, _BROKERS_TIME = 0b0111, 0b1000
_STREAMS: dict[int, Callable[[io.BytesIO], Any]] = {
    1: gzip.open,
    3: lz4.frame.open,
    4: lambda packed: zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True),
}
"""By codec. Snappy is left to aiokafka, since it cannot shrink anything to less than a 22nd."""
_CHUNK_BYTES = 2**20
_MOST_HEADERS = 64


class _Record(NamedTuple):
    offset: int
    timestamp: int
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    key: None = None
    timestamp_type: int = 0
    checksum: None = None


class _Stream:
    def __init__(self, unpacked: Any) -> None:
        self._bytes = io.BufferedReader(unpacked)
        self.position = 0

    def read(self, count: int) -> bytes:
        self.position += count
        return self._bytes.read(count)

    def number(self) -> int:
        zigzag = shift = 0
        while (byte := self.read(1)[0]) & 0x80:
            zigzag, shift = zigzag | (byte & 0x7F) << shift, shift + 7
        zigzag |= byte << shift
        return zigzag >> 1 ^ -(zigzag & 1)

    def field(self, most: int) -> bytes | None:
        return None if (length := self.number()) < 0 else self.read(min(length, most))

    def skip_to(self, position: int) -> None:
        while self.position < position:
            self.read(min(position - self.position, _CHUNK_BYTES))


class _StreamedBatch:
    def __init__(self, batch: bytes, aiokafkas: Any) -> None:
        self._batch = batch
        self._aiokafkas = aiokafkas

    def __getattr__(self, name: str) -> Any:
        return getattr(self._aiokafkas, name)

    def __iter__(self) -> Iterator[_Record]:
        """Keys are dropped, and so are the headers of a message that is cut. Nothing reads them."""
        first_offset, attributes, first_ms, latest_ms, count = _HEADER.unpack_from(self._batch)
        stream, end = _Stream(_STREAMS[attributes & _CODEC](io.BytesIO(self._batch[_HEADER.size :]))), 0
        for _ in range(count):
            stream.skip_to(end)
            end, most = stream.number() + stream.position, KEPT_BYTES.get()
            _, later_ms, later, key_bytes = stream.read(1), stream.number(), stream.number(), stream.number()
            stream.skip_to(stream.position + key_bytes)
            value = stream.field(most)
            has_headers = len(value or b"") < most and end - stream.position <= _CHUNK_BYTES
            headers = [
                ((stream.field(most) or b"").decode(errors="replace"), stream.field(most))
                for _ in range(min(stream.number(), _MOST_HEADERS) if has_headers else 0)
            ]
            sent_ms = latest_ms if attributes & _BROKERS_TIME else first_ms + later_ms
            yield _Record(first_offset + later, sent_ms, value, headers)


class _Batches:
    def __init__(self, fetched: bytes) -> None:
        self._fetched = fetched
        self._aiokafkas = MemoryRecords(fetched)
        self._start = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._aiokafkas, name)

    def next_batch(self) -> Any:
        start, batch = self._start, self._aiokafkas.next_batch()
        self._start += _LENGTH.size + _LENGTH.unpack_from(self._fetched, start)[0]
        is_of_an_old_format = batch.producer_id is None
        if is_of_an_old_format or batch.compression_type not in _STREAMS:
            return batch
        return _StreamedBatch(self._fetched[start : self._start], batch)


def unpack_as_streams() -> None:
    fetcher.MemoryRecords = _Batches
