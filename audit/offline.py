"""Checking an export with nothing but the public key."""

import json
from collections.abc import Iterable

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from audit import chain, signatures
from audit.signatures import NotVerified
from foundation.text.display import visible
from foundation.text.jsontext import JSON, canonical


def verify_export(lines: Iterable[str], key: Ed25519PublicKey, *, holding: Iterable[tuple[int, str]] = ()) -> JSON:
    """Return the checkpoint of an intact export. `holding` lists events, by number and hash, that it must contain."""
    walk = chain.Walk.holding(holding)
    checkpoint: JSON | None = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            if checkpoint:
                raise NotVerified("something follows the checkpoint")
            record = _read(line)
            if isinstance(record, dict):
                checkpoint = _closing(record, walk, key)
            elif problem := walk.step(record):
                raise NotVerified(problem)
        except NotVerified as error:
            raise NotVerified(f"line {number}: {error}") from None
    if checkpoint is None:
        raise NotVerified(f"the file ends after event {walk.seq} without a signed checkpoint, so it was cut off")
    if problem := walk.end():
        raise NotVerified(problem)
    return checkpoint


def _read(line: str) -> chain.Link | JSON:
    """An event, or a signed statement."""
    text = line.removesuffix("\r\n").removesuffix("\n")
    try:
        record = dict(json.loads(text))
        link = chain.Link.of(record) if record.keys() == chain.FIELDS else None
        exact = text == (link.line if link else canonical(record))
    except (ValueError, TypeError, RecursionError):
        raise NotVerified("it is not one JSON object in UTF-8") from None
    if not exact:
        raise NotVerified("it is not spelled as it was exported; it was edited or reformatted")
    if record.get("type") == chain.BROKEN:
        raise NotVerified(f"the server would not sign this export: {visible(str(record.get('detail')))}")
    if not link and "signature" not in record:
        raise NotVerified("it was altered: it does not have the fields of an event")
    return link or record


def _closing(record: JSON, walk: chain.Walk, key: Ed25519PublicKey) -> JSON:
    signatures.check("checkpoint", record, key)
    if (record["seq"], record["hash"]) != (walk.seq, walk.hash):
        raise NotVerified(f"the checkpoint signs a chain of {record['seq']} events, which these {walk.seq} are not")
    return record
