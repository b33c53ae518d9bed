from django.db.models import QuerySet

from catalog.editing.kinds.base import Author, Kind, look_up, require_unmatched
from catalog.formats.specs import Name, Paragraph, Spec, Uri
from catalog.models import Prompt, Runbook, Tool, Toolset
from foundation.text.jsontext import JSON
from tenants.models import EVERYONE, Group


class ToolsetSpec(Spec):
    name: Name
    description: Paragraph = ""
    search: bool = False
    groups: list[Name] = []
    tools: list[Name] = []
    runbooks: list[Uri] = []
    prompts: list[Name] = []


class ToolsetKind(Kind[Toolset, ToolsetSpec]):
    name = "toolset"
    columns = ("name", "description", "search")
    model = Toolset
    spec = ToolsetSpec

    def rows(self) -> QuerySet[Toolset]:
        return Toolset.with_contents()

    def find(self, key: str) -> Toolset | None:
        return Toolset.objects.filter(name=key).first()

    def references(self, row: Toolset) -> JSON:
        return row.contents()

    def mentioned_groups(self, spec: ToolsetSpec) -> list[str]:
        return spec.groups

    def dependants(self, row: Toolset) -> list[str]:
        losers = ", ".join(row.group_names)
        return [f"Unless another toolset has them, {losers} lose what {row} holds."] * bool(losers)

    def before_removal(self, row: Toolset, by: Author) -> None:
        require_unmatched(self.section, row)

    def store(self, row: Toolset, spec: ToolsetSpec, by: Author) -> None:
        row.everyone = EVERYONE in spec.groups
        super().store(row, spec, by)
        row.groups.set(Group.objects.filter(name__in=spec.groups))
        row.tools.set(look_up(Tool, "name", spec.tools, "tools"))
        row.runbooks.set(look_up(Runbook, "uri", spec.runbooks, "runbooks"))
        row.prompts.set(look_up(Prompt, "name", spec.prompts, "prompts"))
