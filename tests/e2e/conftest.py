import pytest

from phalanx.adapters.kubernetes.client import connect
from phalanx.config.settings import KubernetesSettings
from tests.rig.cluster import Cluster


@pytest.fixture
async def cluster(sandbox):
    """The API server alone, with none of our services."""
    async with connect(KubernetesSettings(str(sandbox.kubeconfig), request_timeout_seconds=120)) as client:
        made = Cluster(client)
        yield made
        await made.clear()
