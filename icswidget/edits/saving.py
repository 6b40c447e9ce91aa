"""Edits as plain data. A function of the user's has no such form, since a file holds no code."""

import json
from dataclasses import fields
from typing import Any, cast

from icswidget import edits
from icswidget.edits.base import Edit
from icswidget.edits.pictures import CoverDrawn
from icswidget.edits.ready import ReadyMade

_KINDS = {kind.__name__: kind for kind in (Edit, CoverDrawn, *(getattr(edits, name) for name in edits.__all__))}


def dump_edit(edit: Edit) -> str | None:
    """JSON text, or None for an edit that a file cannot hold."""
    if edit._listed or type(edit) not in _KINDS.values():
        return None
    if isinstance(edit, ReadyMade):
        arguments = [getattr(edit, field.name) for field in fields(cast(Any, edit))]
    else:
        arguments = [list(edit._values.items()) if edit._values else edit._how]
    try:
        return json.dumps([type(edit).__name__, *arguments], default=lambda value: value.tolist())
    except (AttributeError, TypeError):
        return None


def restore_edit(text: str) -> Edit:
    kind, *arguments = json.loads(text)
    return Edit(dict(arguments[0])) if kind == "Edit" else _KINDS[kind](*arguments)
