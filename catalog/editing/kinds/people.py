from typing import Annotated, Literal

from django.db.models import QuerySet
from pydantic import Field

from catalog.editing.kinds.base import DIRECTORY, OPERATOR, Author, Kind
from catalog.editing.kinds.rules import groups_in
from catalog.formats.specs import Email, Name, Spec
from catalog.models import Policy, Tool
from catalog.policy.rules import Rule
from connectors.models import Connection, Webhook
from foundation.problems import Invalid, Refused
from foundation.text.jsontext import JSON
from tenants.actors import active_admins
from tenants.models import EVERYONE, SERVICE_DOMAIN, Group, Member, Role, User

GroupNames = Annotated[list[Name], Field(max_length=500)]


class GroupSpec(Spec):
    name: Name


class GroupKind(Kind[Group, GroupSpec]):
    """A group also comes into being when a member, an identity provider or a toolset names it."""

    name = "group"
    is_compiled = False
    columns = ("name",)
    model = Group
    spec = GroupSpec

    def store(self, row: Group, spec: GroupSpec, by: Author) -> None:
        if spec.name == EVERYONE:
            raise Invalid.at("name", message=f"{EVERYONE} is built in")
        super().store(row, spec, by)

    def before_removal(self, row: Group, by: Author) -> None:
        users: list[object] = [*row.members.all(), *row.toolsets.all()]
        users += Connection.objects.filter(owner=row.name)
        users += [webhook for webhook in Webhook.objects.all() if row.name in webhook.groups]
        for name, rules in (*Tool.objects.values_list("name", "rules"), *Policy.objects.values_list("name", "rules")):
            users += [name] * (row.name in groups_in([Rule.model_validate(rule) for rule in rules]))
        if users:
            raise Refused(f"The group {row} is still named by {', '.join(map(str, users))}.")


class MemberSpec(Spec):
    email: Email
    roles: list[Literal["admin", "approver", "auditor"]] = []
    groups: GroupNames = []
    # Left out, it stays as it is, so that an old bundle does not bring back someone who has left.
    deactivated: bool | None = None


class MemberKind(Kind[Member, MemberSpec]):
    name = "member"
    is_compiled = False
    key = "email"
    columns = ()
    model = Member
    spec = MemberSpec

    def rows(self) -> QuerySet[Member]:
        return (
            Member.objects.filter(owner=None).select_related("user").prefetch_related("groups").order_by("user__email")
        )

    def find(self, key: str) -> Member | None:
        return self.rows().filter(user__email=key).first()

    def key_of(self, row: Member) -> str:
        return row.user.email

    def user_id_of(self, row: Member) -> int:
        return row.user_id

    def references(self, row: Member) -> JSON:
        groups = sorted(group.name for group in row.groups.all())
        return {"email": row.user.email, "roles": row.roles, "groups": groups, "deactivated": row.deactivated or None}

    def dependants(self, row: Member) -> list[str]:
        return [
            f"The service account {account.user.email.partition('@')[0]} stops working until it has another owner."
            for account in Member.objects.filter(owner=row.user).select_related("user")
        ]

    def mentioned_groups(self, spec: MemberSpec) -> list[str]:
        return spec.groups

    def store(self, row: Member, spec: MemberSpec, by: Author) -> None:
        if spec.email.endswith(SERVICE_DOMAIN):
            raise Invalid.at("email", message="this is the address of a service account")
        # Whoever the company's directory deactivates is out, even the last admin. The operator can invite another.
        steps_down = Role.ADMIN not in spec.roles or bool(spec.deactivated and by.via != DIRECTORY)
        if steps_down:
            self.before_removal(row, by)
        row.deactivated = row.deactivated if spec.deactivated is None else spec.deactivated
        row.user = User.objects.for_email(spec.email)
        if row.pk is None:
            row.has_joined = by.via == OPERATOR.via
        for role in Role.values:
            setattr(row, f"is_{role}", role in spec.roles)
        row.save()
        row.groups.set(Group.objects.filter(name__in=spec.groups))

    def before_removal(self, row: Member, by: Author) -> None:
        others = active_admins().exclude(pk=row.pk)
        if row.is_admin and not row.deactivated and not by.is_operator and not others.exists():
            raise Invalid.at("roles", message=f"{row} is the last admin; make someone else an admin first")
