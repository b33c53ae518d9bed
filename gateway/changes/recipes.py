"""Making an edit again, once a second admin has agreed to it."""

from collections.abc import Callable
from typing import Any

from catalog.editing.editor import Editor, Recipe
from catalog.editing.kinds import GROUPS, KINDS, TOOLSETS
from catalog.imports import importing, pins


def _edit_again(editor: Editor, steps: list[list[Any]]) -> None:
    for verb, kind, item in steps:
        (editor.put if verb == "put" else editor.remove)(KINDS[kind], item)


_RECIPES: dict[str, Callable[[Editor, Any], object]] = {
    "edits": _edit_again,
    "import": importing.apply_again,
    "release": pins.release_in,
}


def make_again(editor: Editor, recipe: Recipe) -> None:
    _RECIPES[recipe.name](editor, recipe.data)


def kinds_that_merge(recipe: Recipe) -> set[str]:
    """Where another edit in between does no harm. A group is only a name, and an import only adds to its toolset."""
    return {GROUPS.name, *([TOOLSETS.name] if recipe.name == "import" else [])}
