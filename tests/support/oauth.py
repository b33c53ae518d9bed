"""A host's side of OAuth, step by step."""

import base64
import hashlib
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from django.conf import settings

from tests.support.host import Host, http
from tests.support.upstream import Upstream

CALLBACK = "http://127.0.0.1/callback"
KEY = rsa.generate_private_key(65537, 2048)


class Publisher(Upstream):
    """A host's own site, with its metadata document and its keys."""

    def __init__(self, tls):
        super().__init__(tls)
        self.pages = {
            "/jwks.json": (200, {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), True) | {"kid": "1"}]})
        }

    def answer(self, request):
        return self.pages.get(request.path, (404, {}))

    def publish(self, path="/client.json", headers=None, **fields):
        document = {"client_id": self.url + path, "client_name": "A Host", "redirect_uris": [CALLBACK]} | fields
        self.pages[path] = (200, {name: value for name, value in document.items() if value is not None}, headers or {})
        return self.url + path


def assertion(client_id, key=KEY, algorithm="RS256", **changes):
    claims = {"iss": client_id, "sub": client_id, "aud": settings.SIGNALBOX_URL, "jti": secrets.token_hex(8)}
    signed = jwt.encode(claims | {"exp": int(time.time()) + 60} | changes, key, algorithm, {"kid": "1"})
    return {
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        "client_assertion": signed,
    }


def register(**metadata):
    return http.post(f"{settings.SIGNALBOX_URL}/oauth/register", json={"redirect_uris": [CALLBACK]} | metadata)


def token_request(path="/oauth/token", auth=None, **form):
    return http.post(settings.SIGNALBOX_URL + path, data={k: v for k, v in form.items() if v is not None}, auth=auth)


def returned(response):
    """The parameters that a redirect takes back to the host."""
    assert response.status_code == 302, response.text
    return dict(parse_qsl(urlsplit(response.url).query))


class SignIn:
    def __init__(self, world, client_id, redirect_uri=CALLBACK, name="ben"):
        self.client_id, self.redirect_uri, self.browser = client_id, redirect_uri, world.browser(name)
        self.endpoint = f"{settings.SIGNALBOX_URL}/t/{world.slug}/mcp"
        self.verifier = secrets.token_urlsafe(40)

    def url(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        query = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": self.redirect_uri,
            "state": "s 1&",
            "code_challenge": challenge,
            "code_challenge_method": "S256",
            "resource": self.endpoint,
            **changes,
        }
        return "/oauth/authorize?" + urlencode({k: v for k, v in query.items() if v is not None}, doseq=True)

    def page(self, **changes):
        return self.browser.get(self.url(**changes))

    def allow(self, form=None, **changes):
        return self.browser.post(self.url(**changes), {"allow": "", **(form or {})})

    def redeem(self, code, **changes):
        usual = {"client_id": self.client_id, "redirect_uri": self.redirect_uri, "code_verifier": self.verifier}
        return token_request(grant_type="authorization_code", code=code, **usual | changes)

    def tokens(self, form=None, **changes):
        response = self.redeem(returned(self.allow(form, **changes))["code"])
        assert response.status_code == 200, response.text
        return response.json()

    def refresh(self, tokens, **changes):
        usual = {"client_id": self.client_id, "refresh_token": tokens["refresh_token"]}
        return token_request(grant_type="refresh_token", **usual | changes)

    def status(self, tokens, url=None):
        return Host(url or self.endpoint, tokens["access_token"]).post("tools/list").status_code
