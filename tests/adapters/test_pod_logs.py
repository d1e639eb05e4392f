"""Where a pod's output is read from, and its link."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest
from aiohttp import web

from phalanx.adapters.kubernetes.client import Refused
from phalanx.adapters.log_archive import ArchivedPod, LogArchive
from phalanx.adapters.pod_logs import read_pod_logs
from phalanx.binder.log_copying import Tail
from phalanx.config.loading import parse_settings
from phalanx.config.logs import PLACEHOLDERS
from phalanx.model.errors import InvalidInput, NoLogs, Unavailable
from phalanx.views.log_links import log_link
from tests.adapters.stand_in import answered_by
from tests.rig.object_store import s3_server

NOON = datetime(2030, 1, 31, 12, tzinfo=UTC)
POD = {"namespace": "ml", "job_id": 7, "job": "train", "name": "train-w-0", "uid": "u1", "node": "n1"}
POD |= {"run_id": "a+b:c", "queue": "q", "role": "w", "index": 0, "attempt": 1, "log_archive": ""}
POD |= {"started_at": NOON, "finished_at": None}
KEY = ArchivedPod("ml", 7, "u1")


@pytest.fixture
async def settings(tmp_path):
    parsed = parse_settings({"logs": {"archive": str(tmp_path / "archive")}})
    archive = LogArchive(parsed.logs, writes=True)
    await archive.write(KEY, "main", b"a\nb\nc\n", is_whole=True)
    await archive.write(KEY, "main", b"a\n", is_whole=False)
    await archive.write(KEY, "init", b"no newline", is_whole=True)
    await archive.set_default(KEY, "main")
    return parsed


async def read(settings, client=None, pod=POD, **options):
    return b"".join([chunk async for chunk in read_pod_logs(settings, client, pod, **options)])


def cluster(uid="u1", status=200, text="live"):
    async def answer(request):
        if request.path.endswith("/log"):
            return web.Response(status=status, text=text, headers={"Audit-Id": "1"})
        return web.json_response({"metadata": {"uid": uid}, "spec": {"containers": [{"name": "main"}]}})

    return answer


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ({}, b"a\nb\nc\n"),
        ({"tail": 0}, b""),
        ({"tail": 2, "follow": True}, b"b\nc\n"),
        ({"tail": 2**40}, b"a\nb\nc\n"),
        ({"container": "init", "tail": 1}, b"no newline"),
        ({"container": "init", "tail": 0}, b""),
    ],
)
async def test_the_archive_gives_the_whole_log_of_the_container_that_is_meant(settings, options, content):
    assert await read(settings, **options) == content


async def test_a_containers_name_is_never_a_path(settings):
    with pytest.raises(NoLogs, match="choose from main, init"):
        await read(settings, container="../u1/main")


@pytest.mark.parametrize(
    ("answer", "content"),
    [
        (cluster(), b"live"),
        (cluster(text=""), b""),
        (cluster(uid="a namesake"), b"a\nb\nc\n"),
        (cluster(status=404), b"a\nb\nc\n"),
        (cluster(status=500), b"a\nb\nc\n"),
        (cluster(status=400), b"a\nb\nc\n"),
        (cluster(text="unable to retrieve container logs for containerd://0af3"), b"a\nb\nc\n"),
    ],
)
async def test_the_archive_stands_in_when_kubernetes_lacks_the_log(settings, tmp_path, answer, content):
    async with answered_by(answer, tmp_path) as client:
        assert await read(settings, client) == content


async def test_a_client_without_the_right_is_not_given_the_archives_copy(settings, tmp_path):
    async with answered_by(cluster(status=403), tmp_path) as client:
        with pytest.raises(Refused):
            await read(settings, client)


async def test_with_no_logs_the_message_has_the_link():
    with pytest.raises(NoLogs, match=r"; see https://logs.example/train-w-0$"):
        await read(parse_settings({"logs": {"urlTemplate": "https://logs.example/{pod}"}}))


async def test_a_real_bucket_forgets_one_pod_and_refuses_a_wrong_key_without_showing_it(tmp_path):
    async with s3_server(tmp_path) as section:
        archive, other = LogArchive(parse_settings({"logs": section}).logs), ArchivedPod("ml", 7, "u10")
        for key in (KEY, other):
            await archive.write(key, "main", b"", is_whole=False)

        await archive.remove(KEY)

        assert (await archive.containers(KEY), await archive.read(other, "main")) == ([], b"")
        section["s3"]["secretAccessKey"] = "hunter2"
        with pytest.raises(Unavailable, match="403") as caught:
            await read(parse_settings({"logs": section}))
        assert "hunter2" not in str(caught.value)


def test_a_bucket_without_credentials_is_an_error_and_no_search_for_some():
    logs = parse_settings({"logs": {"archive": "s3://bucket", "s3": {"endpoint": "http://127.0.0.1:1"}}}).logs

    with pytest.raises(InvalidInput, match=r"logs\.s3\.secretAccessKey: is required"):
        LogArchive(logs)


def test_a_link_quotes_its_values_keeps_other_braces_and_has_a_margin():
    template = 'https://logs.example/?q={"run":"{runId}"}&from={start}&to={endMs}'

    assert log_link(template, POD, NOON) == (
        'https://logs.example/?q={"run":"a%2Bb%3Ac"}&from=2030-01-31T11%3A59%3A00Z&to=1896091260000'
    )
    assert "{" not in log_link(
        "".join(f"{{{name}}}" for name in PLACEHOLDERS), POD | {"started_at": None}, NOON
    )
    assert log_link(template, POD | {"node": None}, NOON) is log_link(None, POD, NOON) is None


def test_a_log_with_no_line_ends_is_cut_all_the_same():
    tail = Tail(1024)
    for _ in range(100):
        tail.add(b"x" * 1000)

    assert (
        tail.content(is_whole=True)
        == b"[phalanx: the first 98976 bytes of this log were cut]\n" + b"x" * 1024
    )


def test_reading_and_linking_import_no_servers_library_until_they_need_it():
    program = "import sys, phalanx.adapters.pod_logs; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()

    assert "phalanx.views.log_links" in loaded
    assert not {"obstore", "kubernetes_asyncio", "asyncpg", "aiokafka", "aiohttp"}.intersection(loaded)
