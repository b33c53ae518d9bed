from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password

from catalog.editing.kinds.tenant import Limits
from console.forms.fields import LongText, secret_field
from foundation.problems import Invalid, Refused
from foundation.text.jsontext import JSON
from tenants.models import Tenant

_LIMITS = {
    "calls_per_minute": "Calls a minute",
    "concurrent_calls": "Calls at once",
    "actor_calls_per_minute": "Calls a minute by one member",
    "actor_concurrent_calls": "Calls at once by one member",
    "tool_calls_per_minute": "Calls a minute of one tool",
    "tool_concurrent_calls": "Calls at once of one tool",
}
assert {*_LIMITS, "tools"} == set(Limits.model_fields)


class _Networks(LongText):
    def __init__(self) -> None:
        about = "Private addresses that its connections may reach, one network on each line, such as 10.20.0.0/16."
        super().__init__(rows=2, label="Private networks", help_text=f"{about} This machine is 127.0.0.0/8.")

    def clean(self, value: Any) -> list[str]:
        return str(super().clean(value)).replace(",", " ").split()


class OperatorForm(forms.Form):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""

    def report(self, refusal: Refused) -> None:
        if not isinstance(refusal, Invalid):
            return self.add_error(None, str(refusal))
        for problem in refusal.problems:
            field = next((str(step) for step in problem.place if step in self.fields), None)
            self.add_error(field, f"{problem.message[:1].upper()}{problem.message[1:]}.")
        return None


class AdminForm(OperatorForm):
    email = forms.EmailField(label="Its first admin's email", help_text="They get an invitation.")


class NewTenantForm(AdminForm):
    field_order = ["name", "slug", "email"]

    name = forms.CharField(max_length=100, label="Tenant name")
    slug = forms.CharField(label="Short name", help_text="For its URLs, such as acme. It can never change.")
    private_networks = _Networks()

    def settings(self) -> JSON:
        return {name: self.cleaned_data[name] for name in ("slug", "name", "private_networks")}


class FirstRunForm(NewTenantForm):
    field_order = ["email", "password", "name", "slug"]

    email = forms.EmailField(label="Your email")
    password = secret_field(label="Choose a password", help_text="At least 12 characters.", strip=False)

    def clean_password(self) -> str:
        validate_password(password := str(self.cleaned_data["password"]))
        return password


class SettingsForm(OperatorForm):
    opened_version = forms.IntegerField(widget=forms.HiddenInput)
    suspended = forms.BooleanField(required=False, help_text="Nobody can sign in, and every call is refused.")
    private_networks = _Networks()
    retention = forms.CharField(required=False, help_text="Such as 365d. Older payloads are erased. Empty keeps them.")

    def __init__(self, tenant: Tenant, data: Any) -> None:
        shown = {"opened_version": tenant.version, "private_networks": "\n".join(tenant.private_networks)}
        super().__init__(data, initial=vars(tenant) | tenant.limits | shown)
        self._tenant = tenant
        for name, label in _LIMITS.items():
            self.fields[name] = forms.IntegerField(label=label, min_value=1, max_value=10**9, required=False)

    def settings(self) -> JSON:
        given = self.cleaned_data
        limits = {name: value for name, value in (self._tenant.limits | given).items() if name in Limits.model_fields}
        own = {name: given[name] for name in ("suspended", "private_networks", "retention")}
        return own | {"slug": self._tenant.slug, "limits": limits}
