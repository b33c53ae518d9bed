"""What a host was given. Its event has a digest of it, and may keep an encrypted copy for auditors."""

import json
import secrets
from base64 import b64decode, b64encode
from functools import cache
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from audit import keys
from audit.models import Event
from foundation.text.credentials import mask_credentials
from foundation.text.jsontext import JSON, digest

MOST_BYTES = 64 * 1024
_NONCE_BYTES = 12
# The keys that say what was answered. The others belong to the protocol, and differ between its revisions.
_ANSWER = ("content", "structuredContent", "isError", "contents", "messages")
_LOST = "The stored result was altered or removed in the database."


class Kept(NamedTuple):
    text: str = ""
    # The result as the host got it, unless that was too large or held a secret.
    whole: JSON | None = None
    problem: str = ""


def answer_in(result: JSON) -> JSON:
    return {key: result[key] for key in _ANSWER if key in result}


def digest_of(result: JSON) -> str:
    return digest(answer_in(result))


def encrypted(result: JSON, data_hash: str) -> str:
    """It opens only for the event with this `data_hash`. Of a large result, only the start of its text is kept."""
    kept = answer_in(result)
    if (size := len(_packed(kept))) > MOST_BYTES:
        kept = {"start": _text_in(result).encode(errors="replace")[:MOST_BYTES].decode(errors="ignore"), "bytes": size}
    # A tool with `returns_secrets` gives them to its host alone.
    plain = _packed(mask_credentials(kept))
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return b64encode(nonce + _cipher().encrypt(nonce, plain, data_hash.encode())).decode()


def _packed(value: JSON) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).encode(errors="backslashreplace")


def kept_by(event: Event) -> Kept | None:
    """The caller records that it was viewed."""
    if not (data := event.data or {}).get("result_kept"):
        return None
    try:
        stored = b64decode(event.result or "")
        result = json.loads(_cipher().decrypt(stored[:_NONCE_BYTES], stored[_NONCE_BYTES:], event.data_hash.encode()))
    except (InvalidTag, ValueError):
        return Kept(problem=_LOST)
    if "start" in result:
        return Kept(
            result["start"], problem=f"It had {result['bytes']:,} bytes, so only its text is kept, up to 64 kB."
        )
    if data.get("unmasked"):
        return Kept(_text_in(result), problem="The host was given credentials that are masked in this copy.")
    return Kept(_text_in(result), result)


def _text_in(result: JSON) -> str:
    parts = [*result.get("content", ()), *result.get("contents", ())]
    parts += [message["content"] for message in result.get("messages", ())]
    return "\n".join(_text_of(part.get("resource", part)) for part in parts)


def _text_of(part: JSON) -> str:
    return str(part["text"] if "text" in part else f"[{part.get('mimeType') or part.get('uri') or 'A file'}]")


@cache
def _cipher() -> AESGCM:
    """Events never change, so they cannot be encrypted again when the root keys do. The audit keys can."""
    return AESGCM(keys.sealer().derived("results"))
