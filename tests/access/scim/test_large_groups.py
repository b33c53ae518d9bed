"""A request looks only at the users and members that it can be about, and gives the same answer as if it saw all."""

import pytest

from access.models import ScimUser
from access.scim import schemas, store, syncing
from tests.access.scim.test_scim import Directory, id_of


@pytest.fixture
def directory(acme, origin):
    with Directory(acme, origin) as client:
        yield client


@pytest.fixture
def users(directory):
    return [id_of(directory.user(f"u{n}", emails=[{"type": "work", "value": f"Box{n}@a.example"}])) for n in range(5)]


def members_of(directory, group):
    return {member["value"] for member in directory.get(group).json().get("members", ())}


def test_adding_or_removing_one_member_leaves_the_others_unloaded_and_in_place(acme, directory, users, monkeypatch):
    group, loaded, resource = directory.group("Staff", *users[:4]), [], store.Groups.resource
    with monkeypatch.context() as patch:
        patch.setattr(store.Groups, "resource", lambda *given: loaded.append(len(given[2])) or resource(*given))
        directory.change(group, {"op": "add", "path": "members", "value": [{"value": users[4]}, {"value": users[3]}]})
        directory.change(group, {"op": "remove", "path": f'members[value eq "{users[0]}"]'})
        directory.change(group, {"op": "remove", "path": "members", "value": [{"value": users[1]}]})
        directory.change(group, {"op": "replace", "path": "displayName", "value": "All"})
        assert (members_of(directory, group), max(loaded)) == (set(users[2:]), 2)
    assert ["staff" in acme.actor(f"u{n}").groups for n in range(5)] == [False, False, True, True, True]
    assert all(one["$ref"].endswith(f"/Users/{one['value']}") for one in directory.get(group).json()["members"])
    directory.change(group, {"op": "remove", "path": f'members[value ne "{users[2]}"]'})
    assert members_of(directory, group) == {users[2]}
    directory.change(group, {"op": "replace", "path": "members", "value": [{"value": key} for key in users[:3]]})
    assert members_of(directory, group) == set(users[:3])
    directory.change(group, {"op": "remove", "path": "members"})
    assert members_of(directory, group) == set()


def test_a_filter_finds_the_same_with_few_rows_parsed(directory, users, monkeypatch):
    group = id_of(directory.group("Staff", *users[:3]))
    for condition, count in {
        f'id eq "{group}" and members[value eq "{users[2]}"]': 1,
        f'members.value eq "{users[4]}"': 0,
        f'not (members[value eq "{users[1]}"])': 0,
        f'members[value eq "{users[4]}"] or members[value eq "{users[0]}"]': 1,
        "members pr": 1,
        'id eq "nothing"': 0,
    }.items():
        assert len(directory.find("Groups", condition)) == count, condition
    either = 'emails.value eq "box1@a.example" or emails.value eq "box2@a.example"'
    assert [found["id"] for found in directory.find("Users", either)] == users[1:3]
    parsed, resource = [], store.Users.resource
    monkeypatch.setattr(store.Users, "resource", lambda *given: parsed.append(given[1].pk) or resource(*given))
    for condition in ('emails[type eq "work"].value eq "box3@A.example"', 'emails.value eq "BOX3@a.example"'):
        assert [found["id"] for found in directory.find("Users", condition)] == [users[3]]
    assert set(map(str, parsed)) == {users[3]}


def test_a_member_of_another_tenant_cannot_be_added(directory, other, origin):
    with Directory(other, origin) as theirs:
        stranger = id_of(theirs.user("zoe"))
    body = {"schemas": [str(schemas.Group.__schema__)], "displayName": "Staff", "members": [{"value": stranger}]}
    assert directory.post("/Groups", json=body).status_code == 400


def test_whoever_has_all_that_was_held_back_is_not_looked_at_again(acme, directory, users):
    with acme.scope():
        ScimUser.objects.update(is_held=True)
        ScimUser.objects.filter(pk=users[0]).update(granted={"groups": ["sre"]})
    acme.edit("member", acme.email("u0"), groups=["sre"])
    with acme.scope():
        assert [str(user.pk) for user, _, _ in syncing.held(10)] == users[:1]
        assert [str(user.pk) for user in ScimUser.objects.filter(is_held=True)] == users[:1]
