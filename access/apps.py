from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in, user_login_failed
from django.db.models.signals import post_delete, post_save, pre_delete, pre_save

from audit.actions import Action


class AccessConfig(AppConfig):
    name = "access"

    def ready(self) -> None:
        from allauth.account import signals as account
        from allauth.mfa import signals as mfa

        from access import clients, tokens
        from access.people import events, passkeys, sessions
        from access.scim import syncing
        from access.sso import confirming
        from tenants.signals import sign_in_changing

        post_save.connect(clients.drop_credentials_of_former_owners, "tenants.ServiceAccount")
        post_delete.connect(clients.drop_credentials_of_former_owners, "tenants.Member")
        pre_save.connect(tokens.drop_if_deactivated, "tenants.Member")
        for signal in (post_save, post_delete):
            signal.connect(confirming.follow_provider, "connectors.IdentityProvider")
            signal.connect(syncing.follow_mappings, "connectors.IdentityProvider")
        sign_in_changing.connect(confirming.require_a_way_in)
        pre_delete.connect(clients.note_deletion_by_edit, "access.Client")
        pre_delete.connect(tokens.note_revocation_by_edit, "access.Authorization")
        for signal in (account.password_set, account.password_changed, account.password_reset):
            signal.connect(events.recorder(Action.USER_PASSWORD_CHANGED), weak=False)
        mfa.authenticator_added.connect(events.recorder(Action.USER_SECOND_FACTOR_ADDED), weak=False)
        mfa.authenticator_removed.connect(events.recorder(Action.USER_SECOND_FACTOR_REMOVED), weak=False)
        mfa.authenticator_reset.connect(events.recorder(Action.USER_RECOVERY_CODES_REPLACED), weak=False)
        mfa.authentication_failed.connect(events.recorder(Action.USER_SIGNED_IN, "refused"), weak=False)
        for signal in (mfa.authenticator_added, mfa.authenticator_used):
            signal.connect(sessions.note_second_factor)
        mfa.authenticator_added.connect(passkeys.added)
        mfa.authenticator_removed.connect(passkeys.removed)
        user_logged_in.connect(events.signed_in)
        user_login_failed.connect(events.sign_in_failed)
