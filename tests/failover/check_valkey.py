"""The tests of Redis, on Valkey."""

import pytest

from tests.failover.test_redis import *  # noqa: F403


@pytest.fixture
def name():
    return "valkey-server"
