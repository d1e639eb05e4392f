"""`phalanx login` and `logout`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from typer import Argument, Option

from phalanx.cli.printing import note, say
from phalanx.model.errors import InvalidInput, NoSuchJob, Unavailable

if TYPE_CHECKING:
    from phalanx.config.logins import Login

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def login(
    url: Annotated[
        str, Argument(metavar="URL", help="The API's address, such as https://phalanx.example.org.")
    ],
    kubeconfig: Annotated[
        Path | None, Option(metavar="FILE", help="Use its token, even if there is a login provider.")
    ] = None,
    context: Annotated[str | None, Option(metavar="NAME", help="Use this context's token.")] = None,
    ca_file: Annotated[Path | None, Option(metavar="FILE", help="The authorities to trust, in PEM.")] = None,
) -> None:
    """Log in, so that commands go through the API.

    With a login provider you confirm a code in a browser. Otherwise your kubeconfig's token is used.
    """
    import asyncio

    from phalanx.config.loading import load_settings
    from phalanx.config.logins import Login, servers_of

    begun = Login(
        _checked(url), str(ca_file.absolute()) if ca_file else None, replaces=servers_of(load_settings(None))
    )
    user = asyncio.run(_log_in(begun, kubeconfig, context))
    say(f"Logged in to {begun.url} as {user}.")


def logout() -> None:
    """Forget the login."""
    from phalanx.config.logins import login_file

    had_one = login_file().exists()
    login_file().unlink(missing_ok=True)
    note("Logged out." if had_one else "You were not logged in.")


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url.strip() if "://" in url else f"https://{url.strip()}")
        is_plain = (
            parts.hostname and parts.port != 0 and not (parts.username or parts.query or parts.fragment)
        )
    except ValueError:
        is_plain = False
    if not is_plain or parts.scheme not in ("http", "https"):
        raise InvalidInput("URL", "is not an address such as https://phalanx.example.org")
    if parts.scheme == "http" and parts.hostname not in _LOOPBACK:
        raise InvalidInput("URL", "would send your token unencrypted; use https://")
    return parts.geturl().rstrip("/")


async def _log_in(login: "Login", kubeconfig: Path | None, context: str | None) -> str:
    """Returns the user. The login is kept only once the API has accepted it."""
    from msgspec import structs

    from phalanx.adapters.http.credentials import by_device_flow
    from phalanx.adapters.http.kubeconfig import current_context, default_kubeconfigs
    from phalanx.adapters.http.requests import requesting
    from phalanx.config.logins import save_login

    try:
        async with requesting(login, 30) as requests:
            schemes = (await requests.call("GET", "/openapi.json"))["components"]["securitySchemes"]
        offered = schemes["oidc"]["x-login"] if "oidc" in schemes else None
    except (KeyError, NoSuchJob):
        raise Unavailable(f"the API at {login.url}", "another kind of server answers there") from None
    if offered and not (kubeconfig or context):
        login = await by_device_flow(
            structs.replace(login, issuer=offered["issuer"], client_id=offered["clientId"]),
            " ".join(offered["scopes"]),
            lambda where, code: note(f"Open {where} in a browser, and confirm the code {code}"),
        )
    else:
        paths = (str(kubeconfig.absolute()),) if kubeconfig else default_kubeconfigs()
        login = structs.replace(login, kubeconfigs=paths, context=context or current_context(paths))
    async with requesting(login, 30) as requests:
        user: str = (await requests.call("GET", "/v1/me"))["user"]
    save_login(login)
    return user
