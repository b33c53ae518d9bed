"""SCIM and the API's edits, with few members and with many."""

import json
import statistics
from collections.abc import Callable
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from benchmarks.rig import report
from benchmarks.scaling.client import Person

_CORE, _PATCH = "urn:ietf:params:scim:schemas:core:2.0", "urn:ietf:params:scim:api:messages:2.0:PatchOp"
_AT_ONCE = 25


class Directory:
    """It starts with one user in one group."""

    def __init__(self, slug: str, people: dict[str, Person]) -> None:
        self._slug, self._scim, self._admin = slug, people["directory"], people["admin"]
        self._url, self._api = f"/scim/v2/t/{slug}/", f"/api/v1/t/{slug}/"
        self._first = self._add_user(f"first@{slug}.example")[0]
        self._group = self._add_group("Staff", [self._first])[0]

    def _add(self, kind: str, **resource: Any) -> tuple[str, float]:
        content, milliseconds = self._scim.ask(
            "POST", f"{self._url}{kind}s", {"schemas": [f"{_CORE}:{kind}"], **resource}
        )
        return json.loads(content)["id"], milliseconds

    def _add_user(self, address: str) -> tuple[str, float]:
        emails = [{"value": address, "type": "work", "primary": True}]
        return self._add("User", userName=address, emails=emails, name={"givenName": "Sam", "familyName": "Lee"})

    def _add_group(self, name: str, users: list[str]) -> tuple[str, float]:
        return self._add("Group", displayName=name, members=[{"value": key} for key in users])

    def _patch(self, path: str, /, **operation: Any) -> float:
        return self._scim.ask("PATCH", self._url + path, {"schemas": [_PATCH], "Operations": [operation]})[1]

    def _find(self, kind: str, condition: str, more: str = "") -> float:
        return self._scim.ask(
            "GET", f"{self._url}{kind}?filter={quote(condition)}{more}", holding='"totalResults": 1,'
        )[1]

    def _round(self) -> dict[str, float]:
        address, group = f"{uuid4().hex}@{self._slug}.example", f"Groups/{self._group}"
        user, adding = self._add_user(address)
        member, other = f"{self._api}members/{address}/", {"email": f"other-{address}"}
        return {
            "SCIM: add a user": adding,
            "SCIM: find a user by name": self._find("Users", f'userName eq "{address}"'),
            "SCIM: find a user by mailbox": self._find("Users", f'emails[type eq "work" and value eq "{address}"]'),
            "SCIM: add one to the group of all": self._patch(group, op="add", path="members", value=[{"value": user}]),
            "SCIM: ask whether one is in it": self._find(
                "Groups", f'id eq "{self._group}" and members[value eq "{user}"]', "&excludedAttributes=members"
            ),
            "SCIM: remove one from it": self._patch(group, op="remove", path=f'members[value eq "{user}"]'),
            "SCIM: read it whole": self._scim.ask("GET", self._url + group, holding=self._first)[1],
            "SCIM: a page of users": self._scim.ask("GET", f"{self._url}Users?count=100", holding="userName")[1],
            "SCIM: deactivate a user": self._patch(f"Users/{user}", op="replace", path="active", value=False),
            "API: a page of members": self._admin.ask("GET", f"{self._api}members/", holding="first@")[1],
            "API: add a member": self._admin.ask("POST", f"{self._api}members/", other, holding="other-")[1],
            "API: edit a member": self._admin.ask("PATCH", member, {"groups": ["staff"]}, holding="staff")[1],
            "API: remove a member": self._admin.ask("DELETE", member)[1],
        }

    def _times(self) -> dict[str, float]:
        rounds = [self._round() for _ in range(3)]
        times = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
        page = json.loads(self._scim.ask("GET", f"{self._url}Users?count={_AT_ONCE}")[0])["Resources"]
        each = self._add_group(uuid4().hex, [user["id"] for user in page])[1] / len(page)
        return times | {"SCIM: a new group, for each member": each}

    def compare(self, engine: str, members: int, grow: Callable[[], object]) -> None:
        few = self._times()
        grow()
        for name, many in self._times().items():
            report(f"{engine}: {name}", f"{few[name]:4.0f} ms with few members, {many:4.0f} ms with {members:,}")
