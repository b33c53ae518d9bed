"""Writing to the audit log of the tenant in scope."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from audit import appending, chain, keys, results
from audit.actions import Action, EditAction
from audit.models import Head
from foundation.concurrency.batching import Batcher
from foundation.db.rows import RowChange
from foundation.scope import current_tenant
from foundation.text.credentials import mask_credentials
from foundation.text.display import shorten, visible
from foundation.text.jsontext import JSON

SYSTEM = chain.SYSTEM
# A digest or a signature covers these parts of an event's data, so they must stay as they are.
_SIGNED = ("shown", "signature", "credential_id", "public_key")


@dataclass(slots=True)
class Entry:
    """What happened. Callers mask the secrets that they know of. Credential shapes are masked here."""

    action: Action | EditAction
    actor: str
    client: str = ""
    subject: str = ""
    target: str = ""
    operation: str = ""
    outcome: str = ""
    data: JSON = field(default_factory=dict)
    # A result to keep with the event, encrypted.
    result: JSON | None = None


def begin() -> None:
    """Start the chain of a tenant that has just been created. A head that is missing later counts as tampering."""
    tenant = current_tenant()
    Head.objects.get_or_create(tenant=tenant, defaults=keys.sealer().end(tenant)._asdict())


def record(*entries: Entry) -> None:
    """Append inside the caller's transaction, so that an action and its event commit together or not at all."""
    prepare(entries)()


def prepare(entries: Iterable[Entry]) -> Callable[[], object]:
    """Do the masking and hashing that need no lock. Calling the result does as `record`."""
    return partial(appending.append, [appending.Item(_draft(entry)) for entry in entries])


def record_with(entry: Entry, change: RowChange) -> bool:
    """As `record`, together with a change to a row. If the change does not apply, nothing is recorded."""
    return appending.append([appending.Item(_draft(entry), change)])[0]


async def record_async(entry: Entry, change: RowChange | None = None) -> bool:
    """Append in a transaction shared with concurrent requests, and return once it has committed.

    A `change` to a row of the tenant commits with the event. If it does not apply, nothing is recorded, and the result
    is False.
    """
    await keys.sealer_async()
    later = await _where_free.submit(appending.Item(_draft(entry), change))
    return await later if later else True


def _draft(entry: Entry) -> JSON:
    labels = {name: getattr(entry, name) for name in ("actor", "client", "subject", "target")}
    (labels, data), result = mask_credentials([labels, entry.data]), entry.result
    data = data | {key: entry.data[key] for key in _SIGNED if key in data}
    draft = chain.draft(
        current_tenant(),
        str(entry.action),
        data if result is None else data | {"result_kept": True},
        operation=entry.operation,
        outcome=entry.outcome,
        **{name: shorten(visible(label), 500) for name, label in labels.items()},
    )
    return draft if result is None else draft | {"result": results.encrypted(result, draft["data_hash"])}


async def _append_or_queue(items: list[appending.Item]) -> list[Awaitable[bool] | None]:
    """A tenant that has to wait for a lock does so in a lane of its own, even if its caller has gone."""
    done = await appending.append_where_free(items)
    return [None if item.tenant in done else _in_turn.submit(item, item.tenant) for item in items]


_where_free = Batcher(_append_or_queue)
_in_turn = Batcher(appending.append_in_turn)
