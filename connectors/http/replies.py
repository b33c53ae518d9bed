"""From an HTTP response to a reply."""

import json
import re
from base64 import b64encode
from dataclasses import replace

from connectors.base import Outcome, Reply, text_block
from connectors.http.selection import select
from foundation import jsontext
from foundation.jsontext import JSON
from foundation.outbound import MAX_RESPONSE_BYTES, Response
from foundation.problems import Refused

# Python knows codecs, such as punycode, that are not character sets and take quadratic time.
_CHARSETS = re.compile(r"utf-16([lb]e)?|iso-8859-([1-9]|1[3-6])|windows-125[0-8]|shift_jis|euc-(jp|kr)|gbk|big5")
_MEDIA = re.compile(r"image/(png|jpeg|gif|webp)|audio/[\w.+-]+")
_BINARY = re.compile(r"(video|font)/.*|image/(?!svg).*|application/(pdf|zip|gzip|octet-stream)")


_readable = json.JSONEncoder(ensure_ascii=False).encode


def reply_from(response: Response, selection: str | None) -> Reply:
    content, data = _body(response, selection if response.ok else None)
    if response.ok:
        content = content or [text_block(f"Done (HTTP {response.status}, no content).")]
        return Reply(Outcome.SUCCEEDED, content=content, data=data, etag=response.headers.get("ETag"))
    return replace(refusal(response.status, content), status=response.status)


def refusal(status: int, content: list[JSON]) -> Reply:
    """What a status other than 2xx says about whether the request had an effect."""
    if status == 412:
        return Reply(Outcome.STALE, "The service refused it because the object has changed (HTTP 412).", content)
    if status == 401:
        reason = "The service refused Signalbox's credential (HTTP 401); an admin must renew it."
        return Reply(Outcome.FAILED, reason, unauthorized=True)
    if 400 <= status < 500:
        return Reply(
            Outcome.FAILED, f"The service refused it (HTTP {status}).", content, transient=status in (408, 429)
        )
    if status < 400:
        # A redirect can mean "done, look there" or "not here, try there".
        return Reply(Outcome.UNKNOWN, f"The service redirected (HTTP {status}), which is never followed.")
    return Reply(Outcome.UNKNOWN, f"The service failed (HTTP {status}).", content, transient=True)


def _body(response: Response, selection: str | None) -> tuple[list[JSON], object]:
    media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if not response.body:
        return [], None
    if response.complete and _MEDIA.fullmatch(media_type):
        kind = media_type.partition("/")[0]
        return [{"type": kind, "data": b64encode(response.body).decode(), "mimeType": media_type}], None
    if _MEDIA.fullmatch(media_type) or _BINARY.fullmatch(media_type):
        return [text_block(f"[The response is a file ({media_type[:100]}) that cannot be shown.]")], None
    charset = (response.charset or "").lower()
    text = response.body.decode(charset if charset and _CHARSETS.fullmatch(charset) else "utf-8", errors="replace")
    text, data = text.removeprefix("\ufeff"), None
    try:
        data = jsontext.parse(text)
        text = _readable(data)
    except ValueError:
        pass
    if selection:
        # An admin may use it to keep fields from hosts, so the whole answer is never the fallback.
        try:
            text, data = select(selection, data) if data is not None else ("[The response is not JSON.]", None)
        except Refused as problem:
            text, data = str(problem), None
    cut = [] if response.complete else [text_block(f"[The response was cut at {MAX_RESPONSE_BYTES // 2**20} MB.]")]
    return [text_block(text), *cut], data
