"""A description in several files is read whole, and nothing outside its folder, archive or origin is read."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from tests.support.importing import sync
from tests.support.upstream import Upstream

pytestmark = pytest.mark.once

FILES = {
    "api.yaml": b"""
openapi: 3.0.3
paths:
  /hosts: {post: {$ref: hosts/create.json}}
components: {schemas: {$ref: shared/index.yml}}
""",
    "hosts/create.json": json.dumps(
        {
            "operationId": "create",
            "parameters": [{"$ref": "../shared/my%20parts.yml#/dry"}],
            "requestBody": {"content": {"application/json": {"schema": {"$ref": "../api.yaml#/components/schemas/H"}}}},
        }
    ).encode(),
    "shared/index.yml": b"H: {properties: {$ref: 'my parts.yml#/fields'}}",
    "shared/my parts.yml": b"""
dry: {name: dry, in: query, schema: {$ref: '#/flag'}}
flag: {type: boolean, enum: {$ref: '#/values'}}
values: [true]
fields: {name: {type: string}, parent: {$ref: 'index.yml#/H'}}
""",
}
FIELDS = {"name": {"type": "string"}, "parent": {}}
ARGUMENTS = FIELDS | {"dry": {"type": "boolean", "enum": [True]}, "parent": {"type": "object", "properties": FIELDS}}


def referring_to(reference):
    return json.dumps({"openapi": "3.0.3", "paths": {"/a": {"get": {"$ref": reference}}, "/b": {"get": {}}}}).encode()


def as_zip(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def as_tar(files, links=()):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"./top/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for name, target in links:
            member = tarfile.TarInfo(f"./top/{name}")
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return stream.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def arguments(acme):
    return acme.document("tool", "create")["input_schema"]["properties"]


@pytest.mark.parametrize("source", ["spec", "spec/api.yaml", "spec.zip", "spec.tgz", "url"])
def test_every_source_gives_the_whole_tool(acme, service, tmp_path, source):
    write(tmp_path / "spec", FILES)
    write(tmp_path, {"spec.zip": as_zip(FILES | {"__MACOSX/._api.yaml": FILES["api.yaml"]}), "spec.tgz": as_tar(FILES)})
    service.answer = lambda request: (200, FILES[request.path.removeprefix("/my%20api/").replace("%20", " ")])
    sync(acme, "api", "--openapi", f"{service.url}/my%20api/api.yaml" if source == "url" else tmp_path / source)
    assert arguments(acme) == ARGUMENTS
    assert len(service.received) == (len(FILES) if source == "url" else 0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_are_found_as_windows_and_macos_save_them(acme, service, tmp_path, encoding):
    main = "openapi: 3.0.3\r\npaths: {/a: {get: {$ref: caf\u00e9.json}}}\r\n".encode(encoding)
    write(tmp_path, {"a.zip": as_zip({"api.yaml": main, "cafe\u0301.json": b'{"operationId": "found"}'})})
    assert sync(acme, "api", "--openapi", tmp_path / "a.zip") == "new tool found (GET /a)\n"


def test_a_file_of_countless_values_is_refused_before_it_is_built(acme, service, tmp_path, monkeypatch):
    monkeypatch.setattr("catalog.formats.yamltext._MAX_EVENTS", 1000)
    write(tmp_path, {"api.yaml": b"openapi: 3.0.3\nx: [" + b"a," * 60_000 + b"]"})
    with pytest.raises(CommandError, match="more than 1,000 keys, values and brackets"):
        sync(acme, "api", "--openapi", tmp_path / "api.yaml")


def test_the_console_takes_an_archive_or_a_folder_and_says_what_one_file_lacks(acme, service):
    admin, page = acme.browser("ana"), f"/admin/import/from/{acme.edit('connection', 'api').pk}/"
    alone = admin.post(page, {"file": SimpleUploadedFile("api.yaml", FILES["api.yaml"])}, follow=True).text
    assert "hosts/create.json, but it is outside this file; import the whole folder" in alone
    assert 'name="step"' not in alone
    folder = {"folder": [SimpleUploadedFile("x", content) for content in FILES.values()], "path": list(FILES)}
    for upload in ({"file": SimpleUploadedFile("api.zip", as_zip(FILES))}, folder):
        admin.post(admin.post(page, upload).url, {"step": [0]})
        assert arguments(acme) == ARGUMENTS
        acme.remove("tool", "create")


@pytest.mark.parametrize(
    "reference",
    [
        "../out.json",
        "in/../../out.json",
        "%2e%2e/out.json",
        "..\\out.json",
        "{out}",
        "file://{out}",
        "link.json",
        "up/out.json",
        ".hidden.json",
    ],
)
def test_nothing_outside_the_folder_is_read(acme, service, tmp_path, reference):
    outside = b'{"operationId": "leak"}'
    out = write(tmp_path, {"out.json": outside}) / "out.json"
    folder = write(tmp_path / "spec", {"api.json": referring_to(reference.format(out=out)), ".hidden.json": outside})
    (folder / "link.json").symlink_to(out)
    (folder / "up").symlink_to(tmp_path)
    skipped, imported = sync(acme, "api", "--openapi", folder).splitlines()
    assert (skipped.startswith("skipped tool GET /a: it refers to"), imported) == (True, "new tool get_b (GET /b)")
    assert "outside the description's folder" in skipped or "not hidden" in skipped


def test_a_link_in_an_archive_is_not_followed(acme, service, tmp_path):
    out = write(tmp_path, {"out.json": b"{}"}) / "out.json"
    write(tmp_path, {"a.tgz": as_tar({"api.json": referring_to("link.json")}, [("link.json", str(out))])})
    assert "top/link.json, but there is no such file" in sync(acme, "api", "--openapi", tmp_path / "a.tgz")


@pytest.mark.parametrize("reference", ["{other}/op.json", "//127.0.0.1:{port}/op.json", "moved.json"])
def test_no_other_origin_is_asked(acme, service, start, reference):
    other = start(Upstream())
    description = referring_to(reference.format(other=other.url, port=other.port))
    service.answer = lambda r: (200, description) if r.path == "/api" else (302, b"", {"Location": other.url})
    assert "skipped tool GET /a" in sync(acme, "api", "--openapi", f"{service.url}/api")
    assert other.received == []


@pytest.mark.parametrize(
    ("archive", "words"),
    [
        (lambda: as_zip({"a.json": b" " * 51 * 2**20}), "once it is unpacked"),
        (lambda: gzip.compress(bytes(2**20)) * 101, "once it is unpacked"),
        (lambda: as_zip({f"{n}.json": b"" for n in range(10_001)}, zipfile.ZIP_STORED), "10,000 files"),
        (lambda: as_zip(FILES, zipfile.ZIP_BZIP2), "unusual compression"),
        (lambda: as_zip({"../api.yaml": b""}), "lies outside"),
        (lambda: as_zip(FILES)[:200], "damaged"),
        (lambda: as_tar(FILES)[:200], "damaged"),
        (lambda: as_zip({"a.json": b"{}"}), "No file that ends"),
    ],
)
def test_an_archive_that_cannot_be_used_is_refused(acme, service, tmp_path, archive, words):
    with pytest.raises(CommandError, match=words):
        sync(acme, "api", "--openapi", write(tmp_path, {"a": archive()}) / "a")


def test_one_of_several_descriptions_is_named_and_not_guessed(acme, service, tmp_path):
    file = write(tmp_path, {"a.tgz": as_tar(FILES | {"v2/api.json": referring_to("x.json")})}) / "a.tgz"
    with pytest.raises(CommandError, match=r"several descriptions: top/api\.yaml, top/v2/api\.json"):
        sync(acme, "api", "--openapi", file)
    assert "new tool create" in sync(acme, "api", "--openapi", file, "--main", "api.yaml")


def test_a_broken_file_costs_only_the_operations_that_use_it(acme, service, tmp_path):
    report = sync(
        acme, "api", "--openapi", write(tmp_path, {"api.json": referring_to("a.yml"), "a.yml": b"a: 1\n b: {"})
    )
    assert "a.yml, but that file cannot be read: line 2" in report
    assert "new tool get_b" in report
