"""Django's database cache, for throttles, spent assertions and the like. An entry expires, and is never evicted."""

import pickle
from base64 import b64encode
from datetime import UTC, datetime
from typing import Any

from django.core.cache.backends.base import DEFAULT_TIMEOUT
from django.core.cache.backends.db import DatabaseCache
from django.db import connection
from django.utils import timezone


class Cache(DatabaseCache):
    """Django's own hides a write that fails, so on a full disk `add` would say that the key is taken."""

    def __init__(self, table: str, params: dict[str, Any]) -> None:
        super().__init__(table, params)
        self._upsert = f"""INSERT INTO {table} AS stored (cache_key, value, expires) VALUES (%s, %s, %s)
            ON CONFLICT (cache_key) DO UPDATE SET value = excluded.value, expires = excluded.expires"""

    def set(self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> None:
        with connection.cursor() as cursor:
            cursor.execute(self._upsert, self._row(key, value, timeout, version))

    def add(self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        now = connection.ops.adapt_datetimefield_value(timezone.now())
        with connection.cursor() as cursor:
            cursor.execute(f"{self._upsert} WHERE stored.expires < %s", [*self._row(key, value, timeout, version), now])
            return bool(cursor.rowcount)

    def _row(self, key: Any, value: Any, timeout: Any, version: int | None) -> list[Any]:
        seconds = self.get_backend_timeout(timeout)
        expires = datetime(9999, 1, 1, tzinfo=UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
        return [
            self.make_and_validate_key(key, version),
            b64encode(pickle.dumps(value, self.pickle_protocol)).decode(),
            connection.ops.adapt_datetimefield_value(expires),
        ]
