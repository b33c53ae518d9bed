import pytest

from tests.real.packs import PackUser, in_hours


@pytest.fixture
def ben(acme, alertmanager):
    return PackUser(acme, "alertmanager", {"url": str(alertmanager.base_url)}, filter=[f'team="{acme.slug}"'])


@pytest.fixture
def silence(acme):
    matchers = [
        {"name": "team", "value": acme.slug, "isRegex": False},
        {"name": "alertname", "value": "Slow.*", "isRegex": True, "isEqual": False},
    ]
    return {"matchers": matchers, "startsAt": in_hours(0), "endsAt": in_hours(1), "comment": "Ben is on it"}


def test_every_tool_works(acme, alertmanager, ben, silence):
    def names(tool, **arguments):
        return [alert["labels"]["alertname"] for alert in ben.read(tool, **arguments)]

    for name, since in (("Slow", -1), ("Errors", -2)):
        alert = {"labels": {"alertname": name, "team": acme.slug}, "startsAt": in_hours(since)}
        alert["annotations"] = {"summary": f"{name}!", "description": "At length"}
        alertmanager.post("/api/v2/alerts", json=[alert]).raise_for_status()
    assert ben.read("get_status")["version"] == alertmanager.get("/api/v2/status").json()["versionInfo"]["version"]
    assert ben.read("list_receivers") == ["nobody"]
    assert [alert["summary"] for alert in ben.read("list_alerts")] == ["Errors!", "Slow!"]
    assert ben.read("list_alert_groups") == [{"labels": {}, "receiver": "nobody", "alerts": 2}]
    [details] = ben.read("get_alert_details", filter=[f'team="{acme.slug}"', 'alertname="Slow"'])
    assert (details["annotations"]["description"], details["receivers"]) == ("At length", ["nobody"])

    covered = f'alerts with team="{acme.slug}" alertname!~"Slow.*"'
    effect = f"Silence {covered} from {silence['startsAt']} until {silence['endsAt']}"
    made = ben.approved("create_silence", effect, **silence)
    assert (names("list_alerts"), names("list_muted_alerts")) == (["Slow"], ["Errors"])
    assert [(one["id"], one["createdBy"]) for one in ben.read("list_silences")] == [(made["id"], acme.email("ben"))]

    longer = silence | made | {"startsAt": ben.read("get_silence", **made)["startsAt"], "endsAt": in_hours(3)}
    effect = f"Change silence {made['id']} to cover {covered} from {longer['startsAt']} until {longer['endsAt']}"
    assert ben.approved("update_silence", effect, **longer, **ben.version("get_silence", **made)) == made
    assert ben.read("get_silence", **made)["endsAt"].startswith(longer["endsAt"].removesuffix("Z"))

    effect = f"End silence {made['id']} now, so that its alerts notify people again"
    ben.approved("expire_silence", effect, **made, **ben.version("get_silence", **made))
    assert (ben.read("list_silences"), names("list_alerts")) == ([], ["Errors", "Slow"])
    assert ben.unused == set()


@pytest.mark.parametrize("tool", ["update_silence", "expire_silence"])
def test_a_colleagues_edit_makes_each_write_stale(alertmanager, ben, silence, tool):
    made = {"id": alertmanager.post("/api/v2/silences", json=silence | {"createdBy": "ops"}).json()["silenceID"]}

    def stored():
        return alertmanager.get(f"/api/v2/silence/{made['id']}").json()

    def edit():
        alertmanager.post("/api/v2/silences", json=stored() | {"comment": "Keep this"}).raise_for_status()

    arguments = made | ben.version("get_silence", **made) | (silence if tool == "update_silence" else {})
    assert ben.status_after(edit, tool, **arguments) == "stale"
    assert (stored()["comment"], stored()["status"]["state"]) == ("Keep this", "active")
