from importlib import import_module

from django.apps import AppConfig, apps
from django.conf import settings
from django.db.models.signals import pre_delete
from django.utils.module_loading import module_has_submodule


class ConnectorsConfig(AppConfig):
    name = "connectors"

    def ready(self) -> None:
        from connectors.auth import grants

        pre_delete.connect(grants.note_deletion_by_edit, "connectors.UpstreamGrant")
        # Importing an app's `tools` registers its Python tools.
        for app in apps.get_app_configs():
            if app.name in settings.SIGNALBOX_APPS and module_has_submodule(app.module, "tools"):
                import_module(f"{app.name}.tools")
