"""Model fields for JSON that must come back exactly as it went in."""

import json
from typing import Any

from django.db import models

from foundation.keys import storage_cipher

_compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class JSONTextField(models.Field[Any, Any]):
    """JSON kept as text. PostgreSQL's jsonb would reorder keys, respell numbers and refuse NUL characters."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def encode(self, text: str) -> str:
        return text

    def decode(self, stored: str) -> str:
        return stored

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else self.encode(_compact(value))

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(self.decode(value))

    def value_to_string(self, obj: models.Model) -> Any:
        return self.get_prep_value(self.value_from_object(obj))


class EncryptedField(JSONTextField):
    """Any JSON value, encrypted at rest. Reading it with the wrong key raises."""

    purpose = "storage"

    def encode(self, text: str) -> str:
        return storage_cipher(self.purpose).encrypt(text.encode()).decode()

    def decode(self, stored: str) -> str:
        return storage_cipher(self.purpose).decrypt(stored).decode()
