"""The form that adds a pack. It only builds a bundle, which the editor checks and stores."""

from typing import Any

from django import forms

from catalog.imports.packs import loader
from console.forms.fields import LongText, names_of, owner_field
from foundation.problems import Invalid, Refused
from foundation.text.jsontext import JSON
from tenants.models import EVERYONE, Group

_TAKEN = "Items by this name already exist, and differ from these. Choose another name, or edit those instead."
# The field for each place in the connection.
_FIELDS = {
    ("url",): "url",
    ("owner",): "owner",
    ("auth", "username"): "username",
    ("auth",): "token",
    ("ca",): "ca",
    ("client_certificate", "secret"): "key",
    ("client_certificate",): "certificate",
}


class PackForm(forms.Form):
    url = forms.CharField(label="URL", help_text="The server's address, such as https://host.example.")
    # Sent back only with this form's own errors, so that a second try does not go without it.
    token = forms.CharField(
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
        help_text="Once saved, it is never shown again. Leave it empty if the service needs none.",
    )
    groups = forms.MultipleChoiceField(
        label="Who gets it",
        choices=names_of(Group, "name", EVERYONE),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With no group ticked, no host sees it yet.",
    )
    owner = owner_field()
    name = forms.CharField(help_text="Names the connection and starts each tool's name. Change it for a second server.")
    username = forms.CharField(label="User name", required=False, help_text="If the token is this user's password.")
    ca = LongText(code=True, label="Certificate authority", help_text="In PEM, or in Base64 as a kubeconfig has it.")
    certificate = LongText(code=True, label="Client certificate")
    key = LongText(code=True, label="Its private key", help_text="Once saved, it is never shown again.")

    def sections(self) -> list[tuple[str, bool, list[forms.BoundField]]]:
        """The fields that are folded away: a title, whether they are open, and the fields."""
        folded = {"Private CA or client certificate": ("ca", "certificate", "key"), "More": ("name", "username")}
        return [
            (title, any(name in self.errors for name in names), [self[name] for name in names])
            for title, names in folded.items()
        ]

    def bundle(self, pack: loader.Pack, tenant: str) -> JSON:
        given: dict[str, Any] = self.cleaned_data
        texts = {name: given[name].strip() for name in ("username", "ca", "certificate", "key", "owner")}
        secret = {"secret": given["token"]} if given["token"] else {}
        connection = loader.connection_settings(given["url"], secret=secret, **texts)
        return pack.bundle(tenant, connection, name=given["name"], groups=given["groups"])

    def report(self, refusal: Refused) -> None:
        if not isinstance(refusal, Invalid):
            return self.add_error(None, str(refusal))
        for problem in refusal.problems:
            first, within = str(problem.place[0]) if problem.place else "", problem.place[2:]
            if within in (("name",), ("uri",)):
                return self.add_error("name", _TAKEN)
            field = next((name for place, name in _FIELDS.items() if within[: len(place)] == place), None)
            field = field if first == "connections" else first if not within and first in self.fields else None
            self.add_error(field, f"{problem.message[:1].upper()}{problem.message[1:]}.")
        return None
