"""A live scene: an eviction, a job that is too large, a rejection, and hostile text."""

import os
import subprocess
import sys

import pytest

from tests.rig.desk import at_a_desk
from tests.rig.installation import role
from tests.rig.people import served_port
from tests.web.text import HOSTILE
from tests.web.visiting import visiting


@pytest.fixture(scope="package")
def desk(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    log = folder / "web.log"
    with at_a_desk(sandbox, folder) as desk, log.open("wb") as output:
        desk.installation.configure(jobs={"backoffSeconds": 3600, "maxBackoffSeconds": 3600})
        environment = os.environ | {"PHALANX_WEB__PORT": "0"}
        with subprocess.Popen(
            [sys.executable, "-m", "phalanx", "run", "web"], env=environment, stderr=output
        ) as web:
            try:
                desk.submit("borrower", role(replicas=2, gpus=8), minAvailable=1, until={"running": 2})
                desk.submit("owner", role(gpus=8), queue="vision", user=HOSTILE, until={"state": "running"})
                desk.submit("large", role(replicas=5, gpus=8), until={"reason": "TooLarge"})
                desk.run(desk.installation.submit("refused", queue=HOSTILE))
                desk.rows("rejections", 1)
                desk.rows("queues", name="vision", resource="nvidia.com/gpu", used=8)
                desk.url = (
                    f"http://127.0.0.1:{desk.run(served_port(desk.installation, log, 'the dashboard'))}"
                )
                health = desk.run(served_port(desk.installation, desk.services.log, "health"))
                desk.metrics = f"http://127.0.0.1:{health}/metrics"
                yield desk
            finally:
                web.terminate()
        assert web.returncode == 0, log.read_text()


@pytest.fixture
def page(browser, desk):
    with visiting(browser, desk.url) as page:
        yield page
