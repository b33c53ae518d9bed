from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Count
from django.http import HttpRequest

from access.people.invitations import invite
from catalog.editing import kinds
from console.admin.documents import DocumentAdmin
from console.forms.documents import DocumentForm
from console.forms.fields import choices, names_of
from console.tenancy import actor_of
from foundation.problems import Refused
from tenants.models import Group, Member, Role, ServiceAccount


class MemberForm(DocumentForm):
    kind = kinds.MEMBERS

    email = forms.EmailField()
    roles = forms.MultipleChoiceField(
        choices=Role.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With no role, a member may still use what is exposed to their groups.",
    )
    groups = forms.MultipleChoiceField(choices=names_of(Group), required=False, widget=forms.CheckboxSelectMultiple)


@admin.register(Member)
class MemberAdmin(DocumentAdmin[Member]):
    form = MemberForm
    shows_impact = True
    list_display = ("email", "role_names", "group_names")
    list_filter = ("is_admin", "is_approver", "is_auditor", "groups")
    search_fields = ("user__email",)
    actions = ("send_invitation",)

    def response_add(self, request: HttpRequest, obj: Member, post_url_continue: str | None = None) -> Any:
        transaction.on_commit(lambda: self.send_invitation(request, [obj]))
        return super().response_add(request, obj, post_url_continue)

    @admin.action(description="Send the invitation again")
    def send_invitation(self, request: HttpRequest, members: Iterable[Member]) -> None:
        try:
            for member in members:
                invite(member, by=actor_of(request).email)
        except Refused as refusal:
            messages.error(request, str(refusal))
        else:
            messages.success(request, "An invitation was sent by email.")

    @admin.display(ordering="user__email")
    def email(self, member: Member) -> str:
        return member.user.email

    @admin.display(description="roles")
    def role_names(self, member: Member) -> str:
        return ", ".join(member.roles)

    @admin.display(description="groups")
    def group_names(self, member: Member) -> str:
        return ", ".join(map(str, member.groups.all()))


class ServiceAccountForm(DocumentForm):
    kind = kinds.SERVICE_ACCOUNTS

    name = forms.CharField()
    owner = forms.EmailField(help_text="A member. They make its credentials, and cannot approve its requests.")
    roles = forms.MultipleChoiceField(
        choices=choices(Role.ADMIN, Role.AUDITOR), required=False, widget=forms.CheckboxSelectMultiple
    )
    groups = forms.MultipleChoiceField(choices=names_of(Group), required=False, widget=forms.CheckboxSelectMultiple)


@admin.register(ServiceAccount)
class ServiceAccountAdmin(DocumentAdmin[ServiceAccount]):
    form = ServiceAccountForm
    shows_impact = True
    first_step = "A service account lets a program call tools. Its owner gets its credentials under Connected hosts."
    list_display = ("user", "owner", "version")


class GroupForm(DocumentForm):
    kind = kinds.GROUPS

    name = forms.CharField()


@admin.register(Group)
class GroupAdmin(DocumentAdmin[Group]):
    form = GroupForm
    first_step = "Toolsets are exposed to groups, and rules name groups of approvers. The group “everyone” is built in."
    list_display = ("name", "size")
    ordering = ("name",)

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).annotate(size=Count("members")).order_by("name")

    @admin.display(description="members")
    def size(self, group: Any) -> int:
        return int(group.size)
