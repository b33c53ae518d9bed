"""From an HTTP response to a reply."""

import json
import re
from contextlib import suppress

from connectors.base import Outcome, Reply, text_block
from foundation import jsontext
from foundation.outbound import MAX_RESPONSE_BYTES, Response

# Python knows codecs, such as punycode, that are not character sets and take quadratic time.
_CHARSETS = re.compile(r"utf-16([lb]e)?|iso-8859-([1-9]|1[3-6])|windows-125[0-8]|shift_jis|euc-(jp|kr)|gbk|big5")


def reply_from(response: Response) -> Reply:
    text, data = _body(response)
    content = [text_block(text)] if text else []
    if not response.complete:
        content.append(text_block(f"[The response was cut at {MAX_RESPONSE_BYTES // 2**20} MB.]"))
    if response.ok:
        content = content or [text_block(f"Done (HTTP {response.status}, no content).")]
        return Reply(Outcome.SUCCEEDED, content=content, data=data, etag=response.headers.get("ETag"))
    if response.status == 412:
        return Reply(Outcome.STALE, "The service refused it because the object has changed (HTTP 412).", content)
    if response.status == 401:
        return Reply(Outcome.FAILED, "The service refused Signalbox's credential (HTTP 401); an admin must renew it.")
    if 400 <= response.status < 500:
        busy = response.status in (408, 429)
        return Reply(Outcome.FAILED, f"The service refused it (HTTP {response.status}).", content, transient=busy)
    if response.status < 400:
        # A redirect can mean "done, look there" or "not here, try there".
        return Reply(Outcome.UNKNOWN, f"The service redirected (HTTP {response.status}), which is never followed.")
    return Reply(Outcome.UNKNOWN, f"The service failed (HTTP {response.status}).", content, transient=True)


def _body(response: Response) -> tuple[str, object]:
    charset = (response.charset or "").lower()
    text = response.body.decode(charset if _CHARSETS.fullmatch(charset) else "utf-8-sig", errors="replace")
    with suppress(ValueError):
        data = jsontext.parse(text)
        return json.dumps(data, ensure_ascii=False), data
    return text, None
