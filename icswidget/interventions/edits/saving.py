"""Edits as plain data. A function of the user's has no such form, since a file holds no code."""

import json
from dataclasses import fields, is_dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from icswidget.interventions.edits.base import Edit, ReadyMade
from icswidget.interventions.edits.tables import ShuffleColumn

_SUMMARY = 200  # values that stand for a column
_NEIGHBOURS = 5  # the fewest values that each is the mean of, so that it gives away none of them
_FEW = 10  # different values, which are then categories


def _kinds(base: type[Edit] = ReadyMade) -> dict[str, type[Edit]]:
    """The ready-made edits by name. They are the classes of this package, so a subclass of the user's is none."""
    kinds = {}
    for kind in base.__subclasses__():
        if kind.__module__.startswith(f"{__package__}.") and is_dataclass(kind):
            kinds[kind.__name__] = kind
        kinds.update(_kinds(kind))
    return kinds


def dump_edit(edit: Edit) -> str | None:
    """JSON text, or None for an edit that a file cannot hold."""
    if edit._listed or type(edit) not in (Edit, *_kinds().values()):
        return None
    if isinstance(edit, ShuffleColumn) and edit.rows is not None:
        values = _summary(edit.rows)
        if values is None:
            return None
        edit = replace(edit, rows=values)
    if isinstance(edit, ReadyMade):
        arguments = [getattr(edit, field.name) for field in fields(cast(Any, edit))]
    else:
        arguments = [list(edit._values.items()) if edit._values else edit._how]
    try:
        return json.dumps([type(edit).__name__, *arguments], default=lambda value: value.tolist())
    except (AttributeError, TypeError):
        return None


def _summary(values: list[Any]) -> list[Any] | None:
    """Values that are distributed as these are, and that are no one's row. Names and the like have none."""
    column = pd.Series(values)
    known = column.dropna()
    missing = [np.nan] * round(_SUMMARY * column.isna().mean())
    places = (np.arange(_SUMMARY - len(missing)) + 0.5) / max(1, _SUMMARY - len(missing))
    if known.nunique() <= max(_FEW, len(known) / _FEW):
        ordered = sorted(known.tolist(), key=str)
        return [ordered[int(place * len(ordered))] for place in places] + missing
    if known.dtype.kind not in "iuf":
        return None
    # Each is the mean of some neighbouring values, so it is none of them.
    groups = np.array_split(np.sort(known), min(len(places), len(known) // _NEIGHBOURS))
    means = [group.mean() for group in groups]
    chosen = np.array(means)[(places * len(means)).astype(int)]
    return (chosen if known.dtype.kind == "f" else chosen.round().astype(int)).tolist() + missing


def restore_edit(text: str) -> Edit:
    kind, *arguments = json.loads(text)
    return Edit(dict(arguments[0])) if kind == "Edit" else _kinds()[kind](*arguments)
