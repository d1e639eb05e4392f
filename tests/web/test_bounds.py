"""What keeps the dashboard from loading the database, and the sums behind its chart."""

import asyncio
import gc
import weakref
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from aiohttp import test_utils

from phalanx.adapters.postgres.views_connection import TooSlow, reading
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.config.loading import load_settings
from phalanx.web.application import application
from phalanx.web.caching import Answers, Recent
from phalanx.web.charts import HEIGHT, WIDTH
from phalanx.web.overview import _STEPS, _use_chart


async def test_postgres_stops_a_slow_query_and_visitors_share_the_failure(desk):
    runs = []
    async with reading(load_settings(desk.config).postgres, timeout_seconds=0.1) as reader:

        async def slow():
            runs.append(1)
            return await reader.rows("SELECT pg_sleep(60)")

        recent = Recent()
        answers = await asyncio.gather(*(recent.get(slow) for _ in range(5)), return_exceptions=True)

    assert ([type(answer) for answer in answers], len(runs)) == ([TooSlow] * 5, 1)


@pytest.mark.parametrize(("seconds", "runs"), [([0.1, 20], 3), ([20, 20], 2)])
async def test_an_answer_is_kept_for_its_cost_and_not_for_one_stall(monkeypatch, seconds, runs):
    clock, recent, done = SimpleNamespace(now=0), Recent(), []
    monkeypatch.setattr("phalanx.web.caching.time", SimpleNamespace(monotonic=lambda: clock.now))

    async def load():
        done.append(1)
        clock.now += [*seconds, 0][len(done) - 1]

    for _ in range(3):
        await recent.get(load)
        clock.now += 2

    assert len(done) == runs


async def test_an_answer_goes_only_to_the_views_that_read_it_and_does_not_keep_them_alive():
    class Views:
        async def itself(self):
            return id(self)

        async def slow(self):
            raise TooSlow("postgres", "too slow")

    answers, ours, theirs = Answers(), Views(), Views()
    assert await answers.get(ours, "key", ours.itself) == id(ours)
    assert await answers.get(theirs, "key", theirs.itself) == id(theirs)
    assert await answers.get(ours, "key", theirs.itself) == id(ours)
    with pytest.raises(TooSlow):
        await answers.get(ours, "other", ours.slow)

    ours = weakref.ref(ours)
    gc.collect()

    assert ours() is None


async def test_a_database_that_cannot_be_read_gives_a_page_that_keeps_the_cause_to_the_log(desk):
    settings = replace(load_settings(desk.config).postgres, view_schema="absent")
    async with (
        reading(settings) as reader,
        test_utils.TestClient(
            test_utils.TestServer(application(DashboardViews(reader), "127.0.0.1"))
        ) as visitor,
    ):
        response = await visitor.get("/")
        page = await response.text()

    assert (response.status, "cannot be read" in page, "absent" in page) == (503, True, False)


def test_queues_are_stacked_up_to_the_capacity():
    now = datetime(2030, 1, 1, tzinfo=UTC)
    changes = [
        {"queue": "a", "step": 0, "change": 8, "rise": 8},
        {"queue": "b", "step": _STEPS, "change": 8, "rise": 8},
    ]

    chart = _use_chart(changes, now - timedelta(hours=1), now, {"a": 0, "b": 1}, "cpu", capacity=16)
    lower, upper = (band.path for band in chart.bands)

    assert (chart.ceiling, chart.levels[-1]) == (pytest.approx(0), (0, "16"))
    assert lower.count(f" {HEIGHT:.1f}V{HEIGHT / 2}H") == _STEPS
    assert upper == f"M{WIDTH - WIDTH / _STEPS:.1f} {HEIGHT / 2}V0.0H{WIDTH:.1f}V{HEIGHT / 2}z"
