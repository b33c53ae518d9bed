"""Signing in: a person with a password, a host with OAuth, and a service account."""

import base64
import hashlib
import re
import secrets
from collections.abc import Callable
from urllib.parse import parse_qsl, urlsplit

import httpx2

from benchmarks.features.tenants import JSON, LARGE, PASSWORD, SMALL, Size
from benchmarks.features.timing import median_ms, report, require

CALLBACK = "http://127.0.0.1/callback"
_ROUNDS = 4


class Person:
    def __init__(self, origin: str, size: Size) -> None:
        self._origin, self._size = origin, size
        self._browser, self._host = (httpx2.Client(base_url=origin, trust_env=False, timeout=60) for _ in range(2))
        self._client_id = self._host.post("/oauth/register", json={"redirect_uris": [CALLBACK]}).json()["client_id"]
        self._verifier, self._codes = secrets.token_urlsafe(40), list[str]()
        self._credentials: tuple[str, str] | None = None

    def _submit(self, path: str, form: JSON, query: JSON | None = None) -> httpx2.Response:
        token = {"csrfmiddlewaretoken": self._browser.cookies["csrftoken"]}
        return self._browser.post(path, params=query, data=form | token)

    def password(self) -> None:
        self._browser.cookies.clear()
        path = self._browser.get("/admin/", follow_redirects=True).url.path
        response = self._submit(path, {"login": self._size.email, "password": PASSWORD})
        require(response.status_code == 302 and "sessionid" in self._browser.cookies, response.text)

    def authorize(self) -> None:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self._verifier.encode()).digest()).decode().rstrip("=")
        query = {"response_type": "code", "client_id": self._client_id, "redirect_uri": CALLBACK}
        query |= {"code_challenge": challenge, "code_challenge_method": "S256"}
        query |= {"resource": f"{self._origin}/t/{self._size.slug}/mcp"}
        require("tool_0" in (page := self._browser.get("/oauth/authorize", params=query).text), page)
        location = self._submit("/oauth/authorize", {"allow": ""}, query).headers["Location"]
        self._codes.append(dict(parse_qsl(urlsplit(location).query))["code"])

    def _token(self, **form: str) -> JSON:
        require("access_token" in (issued := self._host.post("/oauth/token", data=form).json()), issued)
        return dict(issued)

    def redeem(self) -> None:
        form = {"code": self._codes.pop(), "code_verifier": self._verifier, "redirect_uri": CALLBACK}
        self._issued = self._token(grant_type="authorization_code", client_id=self._client_id, **form)

    def refresh(self) -> None:
        form = {"client_id": self._client_id, "refresh_token": self._issued["refresh_token"]}
        self._issued = self._token(grant_type="refresh_token", **form)

    def client_credentials(self) -> None:
        if self._credentials is None:
            page = self._submit("/admin/access/authorization/service/", {"account": "bot"}).text
            name, secret, *_ = re.findall("<code>(.+?)</code>", page)
            self._credentials = name, secret
        self._token(grant_type="client_credentials", client_id=self._credentials[0], client_secret=self._credentials[1])


def measure(origin: str) -> None:
    people = [Person(origin, size) for size in (SMALL, LARGE)]
    steps: dict[str, Callable[[Person], None]] = {
        "password: the form and its answer": Person.password,
        "OAuth: the consent page and its answer": Person.authorize,
        "OAuth: redeeming a code": Person.redeem,
        "OAuth: a refresh": Person.refresh,
        "OAuth: client credentials": Person.client_credentials,
    }
    for name, step in steps.items():
        small, large = (median_ms(step.__get__(person), rounds=_ROUNDS) for person in people)
        report(name, small, large, "in the large tenant")
