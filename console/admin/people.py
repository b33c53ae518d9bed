from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from access import tokens
from access.models import Authorization
from catalog import kinds
from console.admin.base import ConsoleAdmin
from console.admin.catalog import names_of
from console.admin.documents import DocumentAdmin, DocumentForm
from console.tenancy import actor_of
from tenants.models import Group, Member, Role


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
    list_display = ("email", "role_names", "group_names")
    list_filter = ("is_admin", "is_approver", "is_auditor", "groups")
    search_fields = ("user__email",)

    @admin.display(ordering="user__email")
    def email(self, member: Member) -> str:
        return member.user.email

    @admin.display(description="roles")
    def role_names(self, member: Member) -> str:
        return ", ".join(member.roles)

    @admin.display(description="groups")
    def group_names(self, member: Member) -> str:
        return ", ".join(map(str, member.groups.all()))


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


@admin.register(Authorization)
class AuthorizationAdmin(ConsoleAdmin[Authorization]):
    """Admins see the tenant's connected hosts and tokens. Everyone else sees their own."""

    roles = None
    views = ("changelist",)
    first_step = "No host is connected yet. The overview shows the URL to give yours."
    list_display = ("host", "member", "endpoint", "created_at", "renewed_at", "expires_at")
    list_display_links = None
    actions = ("revoke",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Authorization]:
        actor = actor_of(request)
        live = Authorization.objects.filter(generation__gt=0, expires_at__gt=timezone.now())
        live = live.select_related("client", "member__user").order_by("-created_at")
        return live if actor.has_role(Role.ADMIN) else live.filter(member_id=actor.member_id)

    def host(self, authorization: Authorization) -> str:
        client = authorization.client
        return f"{authorization} ({client.verified_host or 'unverified' if client else 'token'})"

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, selected: QuerySet[Authorization]) -> None:
        for authorization in selected:
            tokens.revoke(authorization, by=actor_of(request).email)
        messages.success(request, "Revoked. Their next request is refused.")
