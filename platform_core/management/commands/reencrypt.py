from typing import Any

from allauth.mfa.models import Authenticator
from django.apps import apps
from django.db import models, transaction

from foundation.fields import EncryptedField
from foundation.keys import storage_cipher
from foundation.scope import all_tenants
from platform_core.management.base import SignalboxCommand


class Command(SignalboxCommand):
    help = "Encrypts every stored secret again with the first of SIGNALBOX_KEYS, so that the older keys can be dropped."

    def handle(self, **_: Any) -> None:
        count = 0
        with all_tenants():
            for model in (model for model in apps.get_models() if not model._meta.proxy):
                names = [field.name for field in model._meta.fields if isinstance(field, EncryptedField)]
                for key in list(model._base_manager.values_list("pk", flat=True)) if names else ():
                    # Row by row and locked, so that it is safe while Signalbox runs.
                    with transaction.atomic():
                        # A bare queryset: the values stay the same, so this is no edit.
                        row: Any = models.QuerySet(model).filter(pk=key)
                        count += sum(row.update(**values) for values in row.select_for_update().values(*names))
        for key in list(Authenticator.objects.values_list("pk", flat=True)):
            with transaction.atomic():
                for authenticator in Authenticator.objects.select_for_update().filter(pk=key):
                    for name in authenticator.data.keys() & {"secret", "seed"}:
                        authenticator.data[name] = storage_cipher().rotate(authenticator.data[name]).decode()
                    authenticator.save(update_fields=["data"])
                    count += 1
        self.say(f"{count} rows are now encrypted with the first key.")
