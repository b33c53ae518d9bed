from typing import Any

from django import forms

from catalog.editing import kinds
from catalog.editing.editor import Editor
from console.forms.documents import DocumentForm
from console.forms.fields import Picker, Searched, choices, names_of
from console.forms.rows import Choices
from foundation.text.jsontext import JSON
from tenants.models import Group, Member, Role


def people() -> Choices:
    return choices(*Member.objects.filter(owner=None).order_by("user__email").values_list("user__email", flat=True))


class MemberForm(DocumentForm):
    kind = kinds.MEMBERS

    email = forms.EmailField()
    roles = forms.MultipleChoiceField(
        choices=Role.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With no role, a member may still use what is exposed to their groups.",
    )
    groups = Picker(names_of(Group))
    deactivated = forms.BooleanField(
        required=False, help_text="They keep their roles and groups, but have no access. Their hosts are disconnected."
    )

    def from_fields(self) -> JSON:
        returns = "deactivated" in self.changed_data and not self.cleaned_data["deactivated"]
        return super().from_fields() | ({"deactivated": False} if returns else {})


class ServiceAccountForm(DocumentForm):
    kind = kinds.SERVICE_ACCOUNTS

    name = forms.CharField()
    owner = Searched(
        people, required=True, help_text="A member. They make its credentials, and cannot approve its requests."
    )
    roles = forms.MultipleChoiceField(
        choices=choices(Role.ADMIN, Role.AUDITOR), required=False, widget=forms.CheckboxSelectMultiple
    )
    groups = Picker(names_of(Group))


class GroupForm(DocumentForm):
    """A member's document holds their groups, so this edits the members too."""

    kind = kinds.GROUPS
    has_yaml_view = False
    is_large = True

    name = forms.CharField()
    members = Picker(people, show_hidden_initial=True)

    def initial_for(self, document: JSON) -> JSON:
        return {"members": list(self.instance.members.filter(owner=None).values_list("user__email", flat=True))}

    def from_fields(self) -> JSON:
        return {"name": self.cleaned_data["name"]}

    def put_with(self, editor: Editor) -> Any:
        """Only those who were ticked or unticked are edited, so that nobody else's edit since is undone."""
        group, wanted = super().put_with(editor), set(self.cleaned_data["members"])
        for email in sorted(wanted ^ set(self.data.getlist("initial-members"))):  # type: ignore[attr-defined]
            if member := kinds.MEMBERS.find(email):
                document = kinds.MEMBERS.document(member)
                others = [name for name in document.get("groups", ()) if name != group.name]
                editor.put(kinds.MEMBERS, document | {"groups": others + [group.name] * (email in wanted)})
        return group
