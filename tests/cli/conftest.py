import pytest

from tests.rig.desk import WAYS, at_a_desk


@pytest.fixture(scope="package", params=WAYS)
def shared_desk(request, sandbox, tmp_path_factory):
    with at_a_desk(sandbox, tmp_path_factory.mktemp("cli"), request.param) as desk:
        yield desk


@pytest.fixture
def desk(shared_desk):
    yield shared_desk
    shared_desk.clear()
