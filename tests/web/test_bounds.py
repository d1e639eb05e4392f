"""What keeps the dashboard from loading the database, and the sums behind its chart."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import test_utils

from phalanx.adapters.postgres.views_connection import TooSlow, reading
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.config.loading import load_settings
from phalanx.web.application import application
from phalanx.web.caching import Recent
from phalanx.web.charts import HEIGHT, WIDTH
from phalanx.web.overview import _STEPS, _use_chart


async def test_postgres_stops_a_slow_query_and_visitors_share_the_failure(desk):
    runs = []
    async with reading(load_settings(desk.config).postgres, timeout_seconds=0.1) as reader:

        async def slow():
            runs.append(1)
            return await reader.rows("SELECT pg_sleep(60)")

        recent = Recent(slow)
        answers = await asyncio.gather(*(recent.get() for _ in range(5)), return_exceptions=True)

    assert ([type(answer) for answer in answers], len(runs)) == ([TooSlow] * 5, 1)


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
    changes = [{"queue": "a", "step": 0, "change": 8}, {"queue": "b", "step": _STEPS, "change": 8}]

    chart = _use_chart(changes, now - timedelta(hours=1), now, {"a": 0, "b": 1}, "cpu", capacity=16)
    lower, upper = (band.path for band in chart.bands)

    assert (chart.ceiling, chart.levels[-1]) == (pytest.approx(0), (0, "16"))
    assert lower.count(f" {HEIGHT:.1f}V{HEIGHT / 2}H") == _STEPS
    assert upper == f"M{WIDTH - WIDTH / _STEPS:.1f} {HEIGHT / 2}V0.0H{WIDTH:.1f}V{HEIGHT / 2}z"
