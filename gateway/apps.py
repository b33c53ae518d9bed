from typing import Any

from django.apps import AppConfig

from tenants.signals import host_revoked


def _withdraw(user_id: int, client_id: str, by: str, **_: Any) -> None:
    from gateway.operations.actions import withdraw_requests

    withdraw_requests(user_id, client_id, by=by)


class GatewayConfig(AppConfig):
    name = "gateway"

    def ready(self) -> None:
        host_revoked.connect(_withdraw)
