import pytest

from tests.rig.servers import own_servers


@pytest.fixture
def servers():
    with own_servers() as started:
        yield started
