"""The base class of all tenant data. Reads, writes and references stay inside the tenant in scope."""

from collections.abc import Iterable
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

from django.db import models
from django.db.models.signals import m2m_changed
from django.db.models.sql import Query
from django.dispatch import receiver

from foundation.scope import InScope, ScopeError, current_tenant
from tenants.curation import GuardedQuerySet

M = TypeVar("M", bound="TenantModel")


class TenantQuerySet(GuardedQuerySet[M]):
    def bulk_create(self, objs: Iterable[M], *args: Any, **kwargs: Any) -> list[M]:
        rows = list(objs)
        for row in rows:
            row.keep_in_scope()
        return super().bulk_create(rows, *args, **kwargs)

    def update(self, **values: Any) -> int:
        for name, value in values.items():
            field = self.model._meta.get_field(name)
            if field.name == "tenant":
                raise ScopeError("A row cannot move to another tenant.")
            if value is not None and _refers_to_tenant_data(field):
                _require_in_scope(field.related_model, {getattr(value, "pk", value)})
        return super().update(**values)


class TenantManager(models.Manager[M]):
    def get_queryset(self) -> TenantQuerySet[M]:
        return TenantQuerySet(self.model, query=_in_scope(self.model).chain(), using=self._db)


@cache
def _in_scope(model: Any) -> Query:
    """It names no tenant until its SQL is built, so all share it. Copying it costs less than making it again."""
    return models.QuerySet[Any](model).filter(InScope(models.F("tenant_id"))).query


class TenantModel(models.Model):
    tenant = models.ForeignKey("tenants.Tenant", models.PROTECT, related_name="+", editable=False)

    objects: ClassVar[TenantManager[Self]] = TenantManager()

    class Meta:
        abstract = True
        # Following a foreign key, saving and cascading all use the base manager.
        base_manager_name = "objects"

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.keep_in_scope()
        super().save(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        self._claim()
        return super().delete(*args, **kwargs)

    def keep_in_scope(self) -> None:
        """Raise unless this row, and every row it refers to, belongs to the tenant in scope."""
        self._claim()
        for field in filter(_refers_to_tenant_data, self._meta.concrete_fields):
            if (key := getattr(self, field.attname)) is None:
                continue
            loaded = self._state.fields_cache.get(field.name)
            if not (isinstance(loaded, TenantModel) and loaded.pk == key and loaded.tenant_id == self.tenant_id):
                _require_in_scope(field.related_model, {key})

    def _claim(self) -> None:
        tenant = current_tenant()
        self.tenant_id = self.tenant_id or tenant
        if self.tenant_id != tenant:
            raise ScopeError(f"This {self._meta.verbose_name} belongs to a tenant other than the one in scope.")


def _refers_to_tenant_data(field: Any) -> bool:
    return isinstance(field, models.ForeignKey) and issubclass(field.related_model, TenantModel)


def _require_in_scope(model: Any, keys: set[Any]) -> None:
    current_tenant()
    if any(isinstance(key, models.Expression | models.F) for key in keys):
        raise ScopeError("A computed reference cannot be checked. Save each row instead.")
    if model.objects.filter(pk__in=keys).count() != len(keys):
        raise ScopeError(f"No such {model._meta.verbose_name} in this tenant.")


@receiver(m2m_changed)
def _keep_links_in_scope(instance: Any, action: str, model: Any, pk_set: set[Any] | None, **_: Any) -> None:
    if action.startswith("pre_") and isinstance(instance, TenantModel):
        instance._claim()
        if action == "pre_add" and pk_set and issubclass(model, TenantModel):
            _require_in_scope(model, pk_set)
