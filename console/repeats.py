"""A form that is sent twice, by a double click or a reload, acts once and gets the same answer both times.

Each showing of a form has a random id. The first answer is kept under a key made from all that the browser sent, and is
encrypted with another. So only that browser can read it again.
"""

import hashlib
import json
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable
from typing import Any

from cryptography.fernet import Fernet
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render

from console.templatetags.tenant_forms import FORM_ID
from foundation.concurrency.threads import release_connection

_UNDER_WAY = b""
_SECONDS_UNDER_WAY = 30
# After a redirect, only a double click can send it again.
_SECONDS_AFTER_REDIRECT = 10


def keep_for_reloads(response: HttpResponse) -> HttpResponse:
    """For a page that shows what the form made, such as a new secret."""
    response.is_result = True  # type: ignore[attr-defined]
    return response


class RepeatMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        is_from_a_page = request.method == "POST" and settings.CSRF_COOKIE_NAME in request.COOKIES
        if not is_from_a_page or request.headers.get("Sec-Fetch-Dest") == "empty" or FORM_ID not in request.POST:
            return self.get_response(request)
        sent = hashlib.sha512(_all_that_was_sent(request)).digest()
        key, cipher = f"form:{sent[:32].hex()}", Fernet(urlsafe_b64encode(sent[32:]))
        deadline = time.monotonic() + _SECONDS_UNDER_WAY
        while not cache.add(key, _UNDER_WAY, _SECONDS_UNDER_WAY * 2):
            if earlier := cache.get(key):
                response = _response_from(json.loads(cipher.decrypt(earlier)))
                is_signed_out = not SessionStore().exists(request.COOKIES.get(settings.SESSION_COOKIE_NAME, ""))
                return self.get_response(request) if response.status_code == 200 and is_signed_out else response
            if time.monotonic() > deadline:
                words = {
                    "title": "Already sent",
                    "message": "This form was sent twice, and the first is still at work.",
                }
                return render(request, "pages/notice.html", words, status=409)
            release_connection()
            time.sleep(0.1)
        response = self.get_response(request)
        is_result = getattr(response, "is_result", False)
        if is_result or response.status_code in (302, 303):
            seconds = settings.SESSION_COOKIE_AGE if is_result else _SECONDS_AFTER_REDIRECT
            cache.set(key, cipher.encrypt(json.dumps(_parts_of(response)).encode()), seconds)
        else:
            cache.delete(key)
        return response


def _all_that_was_sent(request: HttpRequest) -> bytes:
    files = [(file.name, file.size) for name in request.FILES for file in request.FILES.getlist(name)]
    session = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    return json.dumps([request.get_full_path(), session, list(request.POST.lists()), files]).encode()


def _parts_of(response: HttpResponse) -> list[Any]:
    cookies = [cookie.OutputString() for cookie in response.cookies.values()]
    return [response.status_code, dict(response.headers), cookies, response.content.decode()]


def _response_from(parts: list[Any]) -> HttpResponse:
    status, headers, cookies, content = parts
    response = (
        HttpResponseRedirect("/", status=status) if "Location" in headers else HttpResponse(content, status=status)
    )
    for name, value in headers.items():
        response[name] = value
    for cookie in cookies:
        response.cookies.load(cookie)
    return response
