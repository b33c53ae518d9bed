"""A tenant's chain as JSON Lines, ending in a signed checkpoint."""

from collections.abc import Iterator

from django.utils import timezone

from audit import chain, keys, log, signatures
from audit.models import Event, Head
from foundation.jsontext import canonical
from foundation.scope import current_tenant, tenant_scope

_PAGE = 1000


def export(*, by: str) -> Iterator[str]:
    """Record the export, then give the chain up to that event, a page of lines at a time."""
    log.record(log.Entry("audit.exported", actor=by))
    return _pages(Head.objects.get(tenant=current_tenant()))


def _pages(head: Head) -> Iterator[str]:
    walk = chain.Walk()
    intact = True
    for after in range(0, head.seq, _PAGE):
        with tenant_scope(head.tenant):
            page = Event.objects.filter(seq__gt=after, seq__lte=min(after + _PAGE, head.seq)).order_by("seq")
            events = [event.as_json() for event in page]
        intact = intact and not any(walk.step(event) for event in events)
        yield "".join(canonical(event) + "\n" for event in events)
    if not intact or (walk.seq, walk.hash) != (head.seq, head.hash):
        # The events are evidence, so they are all written out. A broken chain is never signed.
        raise signatures.NotVerified(f"The stored chain is broken after event {walk.seq}, so no checkpoint was signed.")
    checkpoint = {"tenant": head.tenant, "seq": head.seq, "hash": head.hash, "at": chain.timestamp(timezone.now())}
    yield canonical(signatures.sign("checkpoint", checkpoint, keys.private_key())) + "\n"
