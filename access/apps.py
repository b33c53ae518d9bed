from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in, user_login_failed


class AccessConfig(AppConfig):
    name = "access"

    def ready(self) -> None:
        from access.people import events

        user_logged_in.connect(events.signed_in)
        user_login_failed.connect(events.sign_in_failed)
