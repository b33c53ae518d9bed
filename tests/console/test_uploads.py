"""Bundles and Markdown files, through the console."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.world import hidden_fields

TEXT = "# Caf\u00e9 down\n\nCall the *barista*.\n"


@pytest.fixture
def admin(acme):
    return acme.browser("ana")


def upload(admin, source, **form):
    return admin.post("/admin/bundle/", {"file": SimpleUploadedFile("b.yaml", source.encode()), **form}, follow=True)


def import_files(admin, files):
    form = {"files": [SimpleUploadedFile(path, content) for path, content in files.items()], "path": list(files)}
    return admin.post("/admin/import/markdown/", form, follow=True)


def accept(admin, review):
    return admin.post(review.redirect_chain[-1][0], hidden_fields(review), follow=True)


def test_a_download_uploads_again_with_no_change(admin):
    bundle = admin.get("/admin/bundle/download/").text
    assert ("secret-123" in bundle, "There is nothing to change" in upload(admin, bundle, prune="on").text) == (
        False,
        True,
    )


def test_an_upload_is_a_diff_until_it_is_applied_and_never_shows_a_secret(acme, admin, deploys):
    bundle = admin.get("/admin/bundle/download/").text.replace("title: Checkout", "title: Till")
    review = upload(admin, bundle.replace("type: bearer", "type: bearer\n      secret: brand-new"))
    assert [words in review.text for words in ("+title: Till", "Its secret changes", "brand-new")] == [
        True,
        True,
        False,
    ]
    assert acme.document("runbook", "runbook://checkout")["title"] == "Checkout"
    assert "2 changes made" in accept(admin, review).text
    acme.host().call("get_service", name="api")
    assert deploys.received[0].headers["Authorization"] == "Bearer brand-new"


def test_an_upload_is_not_applied_over_an_edit_that_its_diff_did_not_show(acme, admin):
    review = upload(admin, admin.get("/admin/bundle/download/").text.replace("title: Checkout", "title: Till"))
    acme.edit("tool", "rollback", description="Theirs.")
    assert "Someone else changed this tenant" in accept(admin, review).text
    assert acme.document("tool", "rollback")["description"] == "Theirs."
    assert acme.document("runbook", "runbook://checkout")["title"] == "Checkout"


def test_an_upload_cannot_set_the_operators_keys_or_reach_another_tenant(acme, other, admin):
    assert "only the operator" in upload(admin, f"{{format: 1, tenant: {{slug: {acme.slug}, retention: 10d}}}}").text
    assert "but you are in" in upload(admin, f"{{format: 1, tenant: {{slug: {other.slug}}}}}").text


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        f"\n{TEXT}\n\n".encode(),
        TEXT.strip().encode(),
    ],
)
def test_markdown_is_the_same_however_it_was_saved(acme, admin, content):
    accept(admin, import_files(admin, {"Shop/Caf\u00e9 Down.MD": content, "Shop/._x.md": b"\0", "logo.png": b"\x89"}))
    uri = "runbook://shop/caf%C3%A9-down"
    assert acme.document("runbook", uri) == {"uri": uri, "title": "Caf\u00e9 down", "text": TEXT}


def test_front_matter_names_a_runbook_and_a_second_import_keeps_its_exposure(acme, admin):
    accept(admin, import_files(admin, {"a.md": b"---\nuri: runbook://checkout\ndescription: Paying.\n---\nNew text."}))
    assert acme.host().rpc("resources/list")["resources"][0]["description"] == "Paying."
    assert acme.document("runbook", "runbook://checkout")["title"] == "Checkout"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.md": TEXT.encode("cp1252")}, "a.md: this is not UTF-8"),
        ({"a.md": TEXT.encode("utf-16-le")}, "a.md: this is not UTF-8"),
        ({"a.md": b"\n"}, "a.md: it has no text"),
        ({"A b.md": b"x", "a-b.markdown": b"y"}, "would both be runbook://a-b"),
        ({"a.txt": b"x"}, "Choose 1 to 200 files"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_its_cause(admin, files, words):
    assert words in import_files(admin, files).text


@pytest.mark.parametrize("text", ["A line.\n" * 15_000, "a\u0085b \u2028 c\x7f\r\n  d\n\n", " a:\n\tb \n"], ids=len)
def test_any_download_uploads_again(acme, admin, text):
    acme.edit("runbook", "runbook://checkout", text=text, suggest={})
    assert "There is nothing to change" in upload(admin, admin.get("/admin/bundle/download/").text).text


def test_front_matter_that_says_more_stays_in_the_text_and_other_files_are_named(acme, admin):
    text = "---\n# A comment\ntitle: Paging\nowner: sre\n---\nCall.\n"
    review = import_files(admin, {"a.md": text.encode(), "b.mdx": b"x"})
    accept(admin, review)
    assert acme.document("runbook", "runbook://a") == {"uri": "runbook://a", "title": "Paging", "text": text}
    assert "not Markdown: b.mdx" in review.text
    assert "put it in quotes" in import_files(admin, {"a.md": b"---\ntitle: 1.10\n---\nx"}).text


@pytest.mark.parametrize(
    "front",
    [
        "---\ntitle: Crash Looping\nweight: 20\n---",
        '+++\ntitle = "Crash Looping"\nweight = 20\n+++',
        '{\n"title": "Crash Looping", "weight": 20\n}',
    ],
)
def test_hugo_s_front_matter_is_taken_out_and_its_keys_are_named(acme, admin, front):
    review = import_files(admin, {"a.md": f"{front}\n\n# Meaning\n".encode()})
    accept(admin, review)
    assert acme.document("runbook", "runbook://a") == {
        "uri": "runbook://a",
        "title": "Crash Looping",
        "text": "# Meaning\n",
    }
    assert "Left out of the front matter: weight" in review.text
