from importlib import import_module

from django.apps import AppConfig, apps
from django.conf import settings
from django.db.models.signals import pre_delete
from django.utils.module_loading import module_has_submodule


def operators_apps() -> list[AppConfig]:
    """An entry in SIGNALBOX_APPS may name a package or a configuration class."""
    installed = zip(settings.INSTALLED_APPS, apps.get_app_configs(), strict=True)
    return [app for entry, app in installed if entry in settings.SIGNALBOX_APPS]


class ConnectorsConfig(AppConfig):
    name = "connectors"

    def ready(self) -> None:
        from connectors.auth import grants

        pre_delete.connect(grants.note_deletion_by_edit, "connectors.UpstreamGrant")
        # Importing an app's `tools` registers its Python tools.
        for app in operators_apps():
            if module_has_submodule(app.module, "tools"):
                import_module(f"{app.name}.tools")
