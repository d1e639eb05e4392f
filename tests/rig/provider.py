"""A real OpenID Connect provider, whose keys the tests know, and a person who fills in its forms."""

import json
import os
import socket
import subprocess
import time
import uuid
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import jwt
from bs4 import BeautifulSoup
from cryptography.hazmat.primitives.asymmetric import rsa

from phalanx.sandbox.downloads import cache_folder, once, program

VERSION = "9.16.1"
CLIENT, WEB_CLIENT, WEB_SECRET = "phalanx", "phalanx-web", "the dashboard's own"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def new_key():
    return uuid.uuid4().hex, rsa.generate_private_key(65537, 2048)


def _install(folder):
    path = {"PATH": f"{program('node').parent}{os.pathsep}{os.environ['PATH']}"}
    command = [program("npm"), "install", "--ignore-scripts", "--no-audit", f"oidc-provider@{VERSION}"]
    subprocess.run([*command, "--prefix", folder], env=os.environ | path, check=True)


class Provider:
    def __init__(self):
        self.port, self.web_port, self.keys = free_port(), free_port(), [new_key()]
        self.issuer = f"http://127.0.0.1:{self.port}"
        self.settings = {"issuer": self.issuer, "clientId": CLIENT, "groupsPrefix": "oidc:"}

    def __enter__(self):
        """The first key signs."""
        folder = once(cache_folder() / f"oidc-provider-{VERSION}", _install)
        grants = ["urn:ietf:params:oauth:grant-type:device_code", "refresh_token"]
        public = {"token_endpoint_auth_method": "none", "grant_types": grants, "response_types": []}
        secret = {
            "client_secret": WEB_SECRET,
            "redirect_uris": [f"http://127.0.0.1:{self.web_port}/login/callback"],
        }
        keys = [jwt.algorithms.RSAAlgorithm.to_jwk(key, True) | {"kid": name} for name, key in self.keys]
        clients = [{"client_id": CLIENT, "redirect_uris": []} | public, {"client_id": WEB_CLIENT} | secret]
        self._process = subprocess.Popen(
            [program("node"), Path(__file__).with_suffix(".mjs")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        with self._process.stdin as stdin:
            stdin.write(
                json.dumps(
                    {"folder": str(folder), "port": self.port, "keys": keys, "clients": clients}
                ).encode()
            )
        assert b"listening\n" in iter(self._process.stdout.readline, b"")
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()

    def token(self, name, key=None, **claims):
        """As it would sign one, but with any claims. None leaves one out."""
        key_id, key = key or self.keys[0]
        usual = {"iss": self.issuer, "aud": CLIENT, "exp": time.time() + 600, "email": f"{name}@lab.test"}
        given = {claim: value for claim, value in (usual | claims).items() if value is not None}
        return jwt.encode(given, key, "RS256", {"kid": key_id})


def confirm(url, name):
    """Submits each form that follows from the address, as a browser would. Returns the last page's text."""
    browser, fields = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar())), None
    while True:
        with browser.open(url, fields and urlencode(fields).encode()) as answer:
            page = BeautifulSoup(answer.read(), "html.parser")
        if not page.form:
            return page.text
        url = urljoin(answer.url, page.form["action"])
        fields = {each["name"]: each.get("value") or name for each in page.form("input") if each.get("name")}
