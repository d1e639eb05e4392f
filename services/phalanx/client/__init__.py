"""Submit jobs to Phalanx and follow them from Python.

    with Client() as phalanx:
        job = phalanx.wait(phalanx.submit({"name": "train", "roles": [...]}))

The names here are public. The modules below this package are not.
"""

from phalanx.client._async import AsyncClient
from phalanx.client._client import Client
from phalanx.client._values import Event, Job, NotFound, PhalanxError, Rejected, State, Unreachable

__all__ = [
    "AsyncClient",
    "Client",
    "Event",
    "Job",
    "NotFound",
    "PhalanxError",
    "Rejected",
    "State",
    "Unreachable",
]
