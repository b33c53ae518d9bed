"""A system check that every model of tenant data is limited to the tenant in scope."""

from typing import Any

from django.apps import apps
from django.core import checks

from tenants.scoping import TenantManager, TenantModel

TAG = "tenants"


def check_managers(**_: Any) -> list[checks.Error]:
    hint = "Remove the manager, or derive it from connectors.api.TenantManager."
    return [
        checks.Error(f"Its manager `{name}` would return other tenants' rows.", hint=hint, obj=model, id="tenants.E001")
        for model in apps.get_models()
        if issubclass(model, TenantModel)
        for name in sorted(_unscoped_managers(model))
    ]


def _unscoped_managers(model: Any) -> set[str]:
    managers = (*model._meta.managers, model._base_manager)
    return {manager.name for manager in managers if not isinstance(manager, TenantManager)}
