from importlib import import_module

from django.apps import AppConfig, apps
from django.conf import settings
from django.utils.module_loading import module_has_submodule


class ConnectorsConfig(AppConfig):
    name = "connectors"

    def ready(self) -> None:
        """Register the Python tools of the apps that the operator installed."""
        for app in apps.get_app_configs():
            if app.name in settings.SIGNALBOX_APPS and module_has_submodule(app.module, "tools"):
                import_module(f"{app.name}.tools")
