"""A tenant as one YAML file, in and out."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from django.db import transaction

from audit import log
from audit.actions import Action
from catalog.editing.changes import Change
from catalog.editing.editor import Editor, add_tenant, editing, is_unchanged
from catalog.editing.kinds import GROUPS, MEMBERS, SECTIONS, TENANT, TOOLSETS
from catalog.editing.kinds.base import Author, Kind
from catalog.editing.kinds.tenant import OPERATOR_KEYS
from catalog.formats import yamltext
from catalog.formats.specs import place
from foundation.problems import Invalid, Problem
from foundation.scope import tenant_scope
from foundation.text.jsontext import JSON
from tenants.models import Tenant

FORMAT = 1
_MAX_PROBLEMS = 20

Observe = Callable[[Editor], AbstractContextManager[object]]


def apply(
    source: bytes | str,
    *,
    by: Author,
    dry_run: bool = False,
    prune: bool = False,
    observe: Observe = nullcontext,
) -> list[Change]:
    """Apply all of a bundle or none of it. The operator may name any tenant; anyone else, only the one in scope.

    `observe` wraps the edit inside its transaction, also in a dry run.
    """
    bundle = yamltext.load(source)
    try:
        _check_outline(bundle)
        if prune and not bundle.get("overwrite", True):
            raise Invalid.at("overwrite", message="this bundle only adds items, so it cannot be used to prune")
        with place("tenant"):
            slug = TENANT.spec.parse(bundle.get("tenant")).slug
        is_new = by.is_operator and not Tenant.objects.filter(slug=slug).exists()
        with tenant_scope(slug) if by.is_operator else nullcontext(), transaction.atomic() if is_new else nullcontext():
            if is_new:
                add_tenant(slug)
            with editing(by, dry_run=dry_run, large=True) as editor, observe(editor):
                _apply(editor, bundle, prune)
            if is_new:
                transaction.set_rollback(dry_run)
        return editor.changes
    except Invalid as error:
        raise yamltext.with_lines(error, source) from None


def export(*, by: Author) -> str:
    """The tenant in scope, in a form that the same author can apply. It never holds a secret."""

    def documents(kind: Kind[Any, Any]) -> list[JSON]:
        whole = map(kind.document, kind.rows())
        return list(map(kind.for_later, whole if by.is_operator else map(kind.for_admins, whole)))

    # No edit can commit while this reads.
    with editing(by):
        sections = {kind.section: documents(kind) for kind in SECTIONS}
        bundle = {"format": FORMAT, "tenant": documents(TENANT)[0], **{k: v for k, v in sections.items() if v}}
        log.record(log.Entry(Action.BUNDLE_EXPORTED, actor=by.name, data={"via": by.via}))
    return yamltext.dump_sections(bundle)


def _check_outline(bundle: Any) -> None:
    if not isinstance(bundle, dict) or "format" not in bundle:
        raise Invalid.at(message=f"this is not a bundle: it must be a mapping that starts with `format: {FORMAT}`")
    if bundle["format"] != FORMAT:
        raise Invalid.at("format", message=f"this version reads format {FORMAT}, not {bundle['format']!r}")
    if not isinstance(bundle.get("overwrite", True), bool):
        raise Invalid.at("overwrite", message="this must be true or false")
    sections = [kind.section for kind in SECTIONS]
    for key, value in bundle.items():
        if key not in ("format", "overwrite", "tenant", *sections):
            raise Invalid.at(key, message=f"this section is not known; there are tenant, {', '.join(sections)}")
        if key in sections and not isinstance(value, list | None):
            raise Invalid.at(key, message="this must be a list, with a dash before each item")


def _apply(editor: Editor, bundle: JSON, prune: bool) -> None:
    overwrite, version = bundle.get("overwrite", True), TENANT.rows().get().version
    editor.expected = 1 + sum(len(bundle.get(kind.section) or ()) for kind in SECTIONS)
    with place("tenant"):
        tenant = editor.put(TENANT, (OPERATOR_KEYS if prune and editor.by.is_operator else {}) | bundle["tenant"])
        if not overwrite and version not in (0, tenant.version):
            raise Invalid.at(
                message="the tenant's settings differ, and this bundle overwrites nothing; give only `slug`"
            )
    # Toolsets come late, but a rule may name a group that only a toolset creates.
    for document in bundle.get(TOOLSETS.section) or ():
        with suppress(Invalid):
            editor.ensure_groups(TOOLSETS.spec.parse(document).groups)
    listed = {kind: _apply_section(editor, kind, bundle.get(kind.section) or [], overwrite) for kind in SECTIONS}
    if prune:
        listed[GROUPS] |= editor.mentioned_groups | editor.required_groups
        for kind in reversed(SECTIONS):
            unlisted = [row for row in kind.rows() if kind.key_of(row) not in listed[kind]]
            editor.expected += len(unlisted)
            editor.remove_all(kind, unlisted)


def _apply_section(editor: Editor, kind: Kind[Any, Any], documents: list[Any], overwrite: bool) -> set[str]:
    """Report all the section's mistakes together. Later sections are not tried, as they would only echo them."""
    keys: set[str] = set()
    problems: list[Problem] = []
    stored = {kind.key_of(row): kind.document(row) for row in kind.rows()} if documents else {}
    editor.look_ahead(kind, [str(document.get(kind.key)) for document in documents if isinstance(document, dict)])
    for index, document in sorted(enumerate(documents), key=lambda item: _goes_last(kind, item[1])):
        try:
            with place(kind.section, index):
                key = str(document.get(kind.key)) if isinstance(document, dict) else ""
                if key in stored and is_unchanged(stored[key], document):
                    editor.keep(kind, document)
                else:
                    key = kind.key_of(editor.put(kind, document) if overwrite else _add(editor, kind, document))
                if key in keys:
                    raise Invalid.at(kind.key, message=f"{key!r} is listed twice")
                keys.add(key)
        except Invalid as error:
            problems += error.problems
        if len(problems) >= _MAX_PROBLEMS:
            break
    if problems:
        raise Invalid(problems)
    return keys


def _add(editor: Editor, kind: Kind[Any, Any], document: Any) -> Any:
    """An item that exists may have more keys than the document, but must agree with those that it gives."""
    key = getattr(kind.spec.parse(document), kind.key)
    if (row := kind.find(key)) is None:
        return editor.put(kind, document)
    stored, version = kind.document(row), row.version
    if editor.put(kind, (stored if editor.by.is_operator else kind.for_admins(stored)) | document).version != version:
        raise Invalid.at(
            kind.key,
            message=f"the tenant already has a different {kind.name} {key!r}, and this bundle overwrites nothing; "
            "use another name, or leave this item out",
        )
    return row


def _goes_last(kind: Kind[Any, Any], document: Any) -> bool:
    """A write goes after the reads that it names, and the new admins go before the old ones step down."""
    if not isinstance(document, dict):
        return False
    return (
        "admin" not in str(document.get("roles")) if kind is MEMBERS else "version" in document or "preview" in document
    )
