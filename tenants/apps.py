from django.apps import AppConfig
from django.core import checks


class TenantsConfig(AppConfig):
    name = "tenants"

    def ready(self) -> None:
        from tenants.checks import TAG, check_managers

        checks.register(check_managers, TAG)
