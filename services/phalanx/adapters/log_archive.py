"""Containers' logs in a folder or an S3 bucket, under `NAMESPACE/JOB_ID/POD_UID/`.

`NAME.log` is all that a container printed. `NAME.partial` is what it had printed at some time, and has a name
of its own so that a slow writer never puts it in the whole log's place. `default` names the container that
is shown unless another is asked for.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from phalanx.config.logs import S3_ADDRESS
from phalanx.config.settings import LogSettings
from phalanx.model.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from obstore.store import S3Config

_TIMEOUT_SECONDS = 60
_WHOLE, _PARTIAL, _DEFAULT = ".log", ".partial", "default"


@dataclass(frozen=True, slots=True)
class ArchivedPod:
    namespace: str
    job_id: int
    uid: str

    @property
    def folder(self) -> str:
        return f"{self.namespace}/{self.job_id}/{self.uid}"


class LogArchive:
    """Every call raises `Unavailable` when the store fails."""

    def __init__(self, settings: LogSettings, *, writes: bool = False) -> None:
        assert settings.archive is not None
        self._address = settings.archive
        self._writes = writes
        self._store: LocalStore | S3Store | None = (
            None if self._address.startswith("/") else _bucket(settings)
        )

    async def write(self, pod: ArchivedPod, container: str, content: bytes, *, is_whole: bool) -> None:
        await self._put(pod, container + (_WHOLE if is_whole else _PARTIAL), content)

    async def set_default(self, pod: ArchivedPod, container: str) -> None:
        await self._put(pod, _DEFAULT, container.encode())

    async def drop_partial(self, pod: ArchivedPod, container: str) -> None:
        await self._delete(pod, container + _PARTIAL)

    async def remove(self, pod: ArchivedPod) -> None:
        for name in await self._names(pod):
            await self._delete(pod, name)

    async def containers(self, pod: ArchivedPod) -> list[str]:
        """Those that it has a log of, the default one first."""
        names = await self._names(pod)
        found = sorted({name.rpartition(".")[0] for name in names if name.endswith((_WHOLE, _PARTIAL))})
        default = await self._get(pod, _DEFAULT) if _DEFAULT in names else None
        return sorted(found, key=lambda name: name.encode() != default)

    async def read(self, pod: ArchivedPod, container: str) -> bytes | None:
        """`container` is one from `containers`. The whole log may replace the partial one meanwhile."""
        for ending in (_WHOLE, _PARTIAL, _WHOLE):
            if (content := await self._get(pod, container + ending)) is not None:
                return content
        return None

    async def _names(self, pod: ArchivedPod) -> list[str]:
        async with self._using() as store:
            listed = await store.list_with_delimiter_async(pod.folder)
        return [each["path"].rpartition("/")[2] for each in listed["objects"]]

    async def _put(self, pod: ArchivedPod, name: str, content: bytes) -> None:
        async with self._using() as store:
            await store.put_async(f"{pod.folder}/{name}", content, use_multipart=False)

    async def _get(self, pod: ArchivedPod, name: str) -> bytes | None:
        async with self._using() as store:
            with contextlib.suppress(FileNotFoundError):
                return bytes(await (await store.get_async(f"{pod.folder}/{name}")).bytes_async())
        return None

    async def _delete(self, pod: ArchivedPod, name: str) -> None:
        async with self._using() as store:
            with contextlib.suppress(FileNotFoundError):
                await store.delete_async(f"{pod.folder}/{name}")

    @contextlib.asynccontextmanager
    async def _using(self) -> AsyncIterator[LocalStore | S3Store]:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                # In a thread, because a network's folder can hang.
                self._store = self._store or await asyncio.to_thread(
                    LocalStore, self._address, automatic_cleanup=True, mkdir=self._writes
                )
                yield self._store
        except TimeoutError:
            raise Unavailable("logs.archive", f"no answer within {_TIMEOUT_SECONDS} s") from None
        except (BaseError, OSError) as error:
            raise Unavailable("logs.archive", " ".join(str(error).split("\n\n")[0].split())[:400]) from None


@lru_cache(maxsize=4)
def _bucket(settings: LogSettings) -> S3Store:
    s3, address = settings.s3, S3_ADDRESS.fullmatch(settings.archive or "")
    assert address is not None
    if not (s3.secret_access_key or s3.ambient_credentials):
        cause = "is required to reach logs.archive, with accessKeyId; or set logs.s3.ambientCredentials"
        raise InvalidInput("logs.s3.secretAccessKey", cause)
    config: S3Config = {"disable_bulk_delete": True}
    if s3.region:
        config["region"] = s3.region
    if s3.endpoint:
        config["endpoint"] = s3.endpoint.rstrip("/")
    if s3.access_key_id and s3.secret_access_key:
        config |= {"access_key_id": s3.access_key_id, "secret_access_key": s3.secret_access_key}
    try:
        return S3Store(
            address["bucket"],
            prefix=address["prefix"].strip("/") or None,
            config=config,
            client_options={
                "allow_http": (s3.endpoint or "").startswith("http:"),
                "timeout": timedelta(seconds=_TIMEOUT_SECONDS),
            },
            retry_config={"max_retries": 2},
        )
    except BaseError as error:
        raise InvalidInput("logs.s3", f"cannot be used: {str(error).splitlines()[0]}") from None
