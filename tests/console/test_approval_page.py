from django.utils.html import strip_tags


def words(world, name, operation_id):
    return " ".join(strip_tags(world.browser(name).get(world.page(operation_id)).text).split())


def test_the_approver_sees_all_that_the_approval_binds(acme):
    acme.rules({"then": "approve", "approvers": "sre", "quorum": 2})
    acme.accept_any_argument()
    asked = acme.ask(ticket_pin="pin-4821", unlisted={"force": True})
    acme.decide("eve", asked, comment="Looks right.")
    acme.edit("runbook", "runbook://checkout", text="A later text.")
    page = words(acme, "cho", asked)
    for expected in (
        *(acme.email("ben"), "Test host", "service/checkout", "Roll checkout back to v41", "rollback, version 3"),
        *("ticket_pin&quot;[masked]", "force&quot;: true", "Bound to version 7, which is still current", "v42"),
        *("Rule 1: 2 approvers in the group sre", "minutes left", "Checkout, version 1", "When checkout fails"),
        *(acme.email("eve"), "Looks right.", "written by the model"),
    ):
        assert expected in page
    assert "A later text." not in page


def test_a_models_text_stays_text_and_hides_nothing(acme):
    acme.accept_any_argument()
    asked = acme.ask(release="<script>x</script>\u202e14v\u200b", **{"<b>\u2066": 1})
    page = acme.browser("cho").get(acme.page(asked)).text
    assert not any(raw in page for raw in ("<script>x", "<b>", "\u202e", "\u200b", "\u2066"))
    assert page.count("<mark>⟦U+202E⟧</mark>") == 4


def test_a_sensitive_value_cannot_be_used_to_hide_other_words(acme):
    page = words(acme, "cho", acme.ask(ticket_pin="v42", release="v42"))
    assert page.count("v42") == 4


def test_a_runbook_cannot_run_script_or_load_images(acme):
    acme.edit(
        "runbook", "runbook://checkout", text="<script>x</script> [a](javascript:x) ![b](https://a.example/b.png)"
    )
    page = acme.browser("cho").get(acme.page(acme.ask())).text
    assert not any(raw in page for raw in ("<script>x", 'href="javascript', 'src="https://a.example'))


def test_the_page_says_when_the_object_has_changed(acme, deploys):
    asked = acme.ask()
    deploys.version = 9
    assert "has changed since version 7. This request is void" in words(acme, "cho", asked)


def test_the_page_says_when_a_version_is_missing_or_cannot_be_enforced(acme):
    acme.edit("tool", "rollback", version=acme.document("tool", "rollback")["version"] | {"send_as": None})
    assert "cannot enforce this version" in words(acme, "cho", acme.ask())
    acme.edit("tool", "rollback", version=None)
    assert "has no object version" in words(acme, "cho", acme.ask())


def test_the_requester_does_not_see_what_only_the_version_reader_returned(acme):
    acme.edit("toolset", "oncall", tools=["rollback"], runbooks=[])
    page = words(acme, "ben", acme.ask())
    assert ("v42" in page, "When checkout fails" in page, "Cancel this request" in page) == (False, False, True)
