"""One lab for all: an API with a login provider, and a person of each kind."""

import pytest

from tests.rig.desk import at_a_desk
from tests.rig.installation import role
from tests.rig.people import called, person
from tests.rig.provider import WEB_CLIENT, WEB_SECRET, Provider


@pytest.fixture(scope="package")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="package")
def lab(sandbox, tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("api")
    oidc = provider.settings | {"webClientId": WEB_CLIENT, "clientSecret": WEB_SECRET}
    sections = {
        "logins": {"oidc": oidc, "cacheSeconds": 1},
        "web": {"port": provider.web_port, "sessionSecret": "s" * 32},
        "logs": {"archive": str(folder / "logs"), "urlTemplate": "https://logs.example.org/?pod={pod}"},
    }
    with at_a_desk(sandbox, folder, **sections) as desk:
        cluster = desk.installation.cluster
        desk.run(desk.open_api())
        desk.elsewhere = desk.run(cluster.add_namespace())
        desk.owner, desk.colleague, desk.lead = (
            desk.run(person(cluster, desk.namespace, kind)) for kind in ("user", "user", "lead")
        )
        desk.stranger = desk.run(person(cluster, desk.elsewhere, "lead"))
        desk.administrator = desk.run(person(cluster, desk.elsewhere, "admin", everywhere=True))
        desk.get = lambda who, path: called(desk.api + path, who.token)
        desk.post = lambda who, command: called(f"{desk.api}/v1/commands", who.token, command)
        desk.named = lambda name, **fields: {"namespace": desk.namespace, "name": name} | fields
        desk.send = lambda who, name, **fields: desk.post(
            who, {"submit": desk.named(name, **{"roles": [role()], "hold": True} | fields)}
        )
        yield desk


@pytest.fixture(autouse=True)
def logged_out(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
