"""Logging in and out, and the gate before every other page of a dashboard that has a login."""

import base64
import hashlib
import hmac
import re
import secrets
from functools import lru_cache
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from phalanx.access.door import Door, Visit
from phalanx.access.identities import Identity
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.model.errors import Denied, NotLoggedIn
from phalanx.web.cookies import Cookies
from phalanx.web.keys import FORM_KEY, OWN_VIEWS, VISIT
from phalanx.web.rendering import render

_SESSION_SECONDS = 8 * 3600
_FLOW_SECONDS = 900
_OPEN = re.compile(r"/(login|logout|static)(/.*)?")
_LOCAL = re.compile(r"/(?![/\\])[!-~]*")
_VISITORS_KEPT = 500


class _Session(msgspec.Struct, omit_defaults=True):
    """A pasted token is checked on each request. The provider's word holds for the session."""

    token: str = ""
    who: Identity | None = None


class _Flow(msgspec.Struct):
    state: str
    nonce: str
    verifier: str
    target: str


class Logins:
    def __init__(self, door: Door) -> None:
        site, self._oidc = door.service.settings.web, door.service.settings.logins.oidc
        self._door = door
        self._url = site.url and site.url.rstrip("/")
        is_secure = site.url.startswith("https") if site.url else bool(site.cert_file)
        self._cookies = Cookies(site.session_secret or "", is_secure=is_secure)
        self._client_id = self._oidc.web_client_id or self._oidc.client_id or ""
        self._views_kept = lru_cache(_VISITORS_KEPT)(lambda _: list[DashboardViews]())

    def routes(self) -> list[web.RouteDef]:
        by_provider = [web.get("/login/provider", self._start), web.get("/login/callback", self._finish)]
        own = [
            web.get("/login", self._page),
            web.post("/login", self._by_token),
            web.post("/logout", self._leave),
        ]
        return own + by_provider * bool(self._door.provider)

    @web.middleware
    async def gate(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        is_a_change = request.method not in ("GET", "HEAD")
        host = urlsplit(self._url).netloc if self._url else request.host
        if is_a_change and request.headers.get("Origin", "").partition("://")[2] != host:
            raise Denied("this request did not come from the dashboard's own page")
        if _OPEN.fullmatch(request.path):
            return await handler(request)
        session = self._cookies.read(request, "session", _Session, _SESSION_SECONDS) or _Session()
        try:
            async with self._door.visit(session.token, session.who) as visit:
                request[VISIT], request[FORM_KEY] = visit, self._cookies.form_key(visit.who.user)
                if is_a_change:
                    given = await _posted(request, "key")
                    if not hmac.compare_digest(given.encode(), request[FORM_KEY].encode()):
                        raise Denied("this form is not one that the dashboard made for you; reload the page")
                request[OWN_VIEWS] = await self._views_of(visit)
                return await handler(request)
        except NotLoggedIn:
            raise web.HTTPSeeOther(
                "/login?" + urlencode({"to": "/" if is_a_change else request.raw_path})
            ) from None

    async def _views_of(self, visit: Visit) -> DashboardViews:
        """The same object for as long as their rights are the same, since kept answers go by it."""
        reader = await visit.listing()
        if not (kept := self._views_kept((visit.who.user, reader.namespaces))):
            kept.append(DashboardViews(reader))
        return kept[0]

    async def _page(self, request: web.Request, problem: object = "") -> web.Response:
        target, has_provider = _target(request), bool(self._door.provider)
        status = 401 if problem else 200
        return render(
            request, "login.html", status, target=target, has_provider=has_provider, problem=str(problem)
        )

    async def _by_token(self, request: web.Request) -> web.Response:
        token = (await _posted(request, "token")).strip().removeprefix("Bearer ")
        try:
            await self._door.tokens.identify(token)
        except NotLoggedIn as refusal:
            return await self._page(request, refusal)
        return self._onwards(request, _target(request), session=_Session(token))

    async def _start(self, request: web.Request) -> web.Response:
        assert self._door.provider
        flow = _Flow(
            secrets.token_urlsafe(), secrets.token_urlsafe(), secrets.token_urlsafe(48), _target(request)
        )
        challenge = base64.urlsafe_b64encode(hashlib.sha256(flow.verifier.encode()).digest()).rstrip(b"=")
        asked = self._as_a_client(request) | {
            "response_type": "code",
            "scope": " ".join(scope for scope in self._oidc.scopes if scope != "offline_access"),
            "state": flow.state,
            "nonce": flow.nonce,
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
        }
        url = await self._door.provider.endpoint("authorization_endpoint")
        return self._onwards(request, f"{url}{'&' if '?' in url else '?'}{urlencode(asked)}", flow=flow)

    async def _finish(self, request: web.Request) -> web.Response:
        assert self._door.provider
        flow, answer = self._cookies.read(request, "flow", _Flow, _FLOW_SECONDS), request.query
        try:
            if flow is None or answer.get("state") != flow.state:
                raise NotLoggedIn("this login was not started in this browser, or too long ago")
            if "code" not in answer:
                raise NotLoggedIn(
                    f"the login provider says: {answer.get('error_description') or answer.get('error')}"
                )
            form = {
                "grant_type": "authorization_code",
                "code": answer["code"],
                "code_verifier": flow.verifier,
            }
            tokens = await self._door.provider.grant(
                form | self._as_a_client(request), self._oidc.client_secret
            )
            who = await self._door.tokens.identify(tokens["id_token"])
            if jwt.decode(tokens["id_token"], options={"verify_signature": False}).get("nonce") != flow.nonce:
                raise NotLoggedIn("the provider's token is for another login")
        except NotLoggedIn as refusal:
            return await self._page(request, refusal)
        return self._onwards(request, flow.target, session=_Session(who=who), flow=None)

    async def _leave(self, request: web.Request) -> web.Response:
        return self._onwards(request, "/login", session=None)

    def _onwards(self, request: web.Request, location: str, **cookies: object) -> web.Response:
        response = web.Response(status=303, headers={"Location": location})
        for name, value in cookies.items():
            self._cookies.write(request, response, name, value)
        return response

    def _as_a_client(self, request: web.Request) -> dict[str, str]:
        return {"client_id": self._client_id, "redirect_uri": f"{self._home(request)}/login/callback"}

    def _home(self, request: web.Request) -> str:
        return self._url or f"{request.scheme}://{request.host}"


async def _posted(request: web.Request, name: str) -> str:
    """Our forms are URL-encoded UTF-8. Any other body simply lacks the field."""
    return dict(parse_qsl((await request.read()).decode(errors="replace"))).get(name, "")


def _target(request: web.Request) -> str:
    """Only a page of ours, so that no link to the login can lead elsewhere."""
    return wanted if _LOCAL.fullmatch(wanted := request.query.get("to", "")) else "/"
