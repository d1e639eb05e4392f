import pytest

from tests.rig.desk import at_a_desk


@pytest.fixture(scope="package")
def shared_desk(sandbox, tmp_path_factory):
    with at_a_desk(sandbox, tmp_path_factory.mktemp("cli")) as desk:
        yield desk


@pytest.fixture
def desk(shared_desk):
    yield shared_desk
    shared_desk.clear()
