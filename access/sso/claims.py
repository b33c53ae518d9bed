"""What a provider says about a person, and how far each provider's word can be taken."""

from dataclasses import dataclass
from typing import Any

from connectors.models import IdentityProvider
from foundation.problems import Refused
from foundation.text.jsontext import JSON

GOOGLE = "https://accounts.google.com"
_SECOND_FACTORS = ("mfa", "otp", "hwk")


@dataclass(frozen=True)
class Claims:
    provider: IdentityProvider
    given: JSON

    @property
    def subjects(self) -> list[str]:
        """The lasting one first. Entra's `sub` changes with the client ID, and its `oid` does not."""
        found = [str(self.given[name]) for name in (*["oid"] * self._is_entra, "sub")]
        if not all(subject.isprintable() and 0 < len(subject) <= 255 for subject in found):
            raise Refused("The provider sent a subject that cannot be used.")
        return found

    @property
    def _is_entra(self) -> bool:
        return {"oid", "tid"} <= self.given.keys()

    @property
    def verified_email(self) -> str:
        email, given = self.given.get("email"), self.given
        is_verified = given.get("xms_edov" if self._is_entra else "email_verified") in (True, "true", "1")
        if not (isinstance(email, str) and email.isprintable() and is_verified):
            advice = " An admin can add the optional claims email and xms_edov to the app in Entra." * self._is_entra
            raise Refused(f"The provider did not send a verified email address.{advice}")
        # Anyone can make a Google account for an address, and keep it after they have lost that mailbox.
        if self.provider.issuer == GOOGLE and not (given.get("hd") or email.lower().endswith("@gmail.com")):
            raise Refused("This Google account does not belong to an organisation. Use your Workspace account.")
        return email.strip().lower()

    @property
    def groups(self) -> set[str] | None:
        """None if it did not say."""
        claim = self.given.get(self.provider.groups_claim)
        return None if claim is None else _strings(claim)

    @property
    def has_too_many_groups(self) -> bool:
        elsewhere = self.given.get("_claim_names")
        return bool(self.given.get("hasgroups")) or (
            isinstance(elsewhere, dict) and self.provider.groups_claim in elsewhere
        )

    @property
    def names_second_factor(self) -> bool:
        return not _strings(self.given.get("amr")).isdisjoint(_SECOND_FACTORS)


def issuers_of(provider: IdentityProvider) -> list[str]:
    """As it may stand in an ID token."""
    return [provider.issuer, f"{provider.issuer}/", *["accounts.google.com"] * (provider.issuer == GOOGLE)]


def _strings(claim: Any) -> set[str]:
    return {item for item in (claim if isinstance(claim, list) else [claim]) if isinstance(item, str)}
