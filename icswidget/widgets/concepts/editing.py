"""The edits that can be made in the widget."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from icswidget import edits
from icswidget.edits.base import Edit
from icswidget.edits.pictures import CoverDrawn
from icswidget.inputs.feeder import Feeder
from icswidget.inputs.modalities.pictures import PICTURE_ARRAYS, PICTURES
from icswidget.inputs.modalities.tables import TABLES, as_table
from icswidget.inputs.modalities.text import TEXTS
from icswidget.inputs.sources import Source
from icswidget.models.estimators import known_categories
from icswidget.support import limits
from icswidget.support.checks import choice, integer
from icswidget.widgets.concepts.protocol import Column, EditChoices, Measure

_SUGGESTED = 30  # of a column's values
# By the name that the concept gets: what is done, and the edit.
_FOR_PICTURES = {
    "colour": ("turn grey", edits.Greyscale()),
    "fine texture": ("blur", edits.Blur()),
    "overall shape": ("shuffle tiles", edits.ShuffleTiles()),
    "the border": ("cover", edits.Border()),
}
_FOR_TEXT = {
    "negation": ("drop not, no and never", edits.DropWords(["not", "no", "never"])),
    "numbers": ("drop", edits.Regex(r" ?\d+(?:[.,]\d+)*")),
    "punctuation": ("drop", edits.Regex(r"[.,;:!?…]+(?!\w)")),
}


def _ready_made(examples: Source) -> Mapping[str, tuple[str, Edit]]:
    if examples.modality in (PICTURES, PICTURE_ARRAYS):
        return _FOR_PICTURES
    return _FOR_TEXT if examples.modality is TEXTS else {}


def _columns(examples: Source, feeder: Feeder) -> dict[Any, list[Any]]:
    """Each column with the values that it is known to take, if it holds categories."""
    if examples.modality is TABLES:
        known, columns = known_categories(feeder.preprocess), dict[Any, list[Any]]()
        for name, column in as_table(examples).items():
            declared = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else None
            seen = [False, True] if column.dtype.kind == "b" else [] if column.dtype.kind in "iuf" else column.dropna()
            columns[name] = list(dict.fromkeys(known.get(name, seen if declared is None else declared)))
        return columns
    first: Any = examples.load(0) if examples.modality.model_ready else None
    is_row = getattr(first, "ndim", 0) == 1 and first.is_floating_point()
    return {position: [] for position in range(min(len(first), limits.FEATURES))} if is_row else {}


def edit_choices(examples: Source, feeder: Feeder) -> EditChoices:
    ready = _ready_made(examples)
    columns: list[Column] = [
        {"name": str(name), "values": [str(value) for value in values[:_SUGGESTED]]}
        for name, values in ({} if ready else _columns(examples, feeder)).items()
    ]
    return {
        "ready": [{"value": name, "label": f"{name} ({action})"} for name, (action, _) in ready.items()],
        "box": ready is _FOR_PICTURES,
        "words": ready is _FOR_TEXT,
        "columns": columns,
    }


def requested_edit(request: Measure, examples: Source, feeder: Feeder) -> Edit:
    if request.ready is not None:
        return _ready_made(examples)[choice("The edit", request.ready, list(_ready_made(examples)))][1]
    if request.box is not None:
        return CoverDrawn(list(request.box))
    if request.column is None:
        new = request.replacement.strip()
        return edits.ReplaceWords({request.word: new}) if new else edits.DropWords(request.word)
    columns = list(_columns(examples, feeder).items())
    name, values = columns[integer("The column", request.column, 0, len(columns) - 1)]
    return edits.ShuffleColumn(name) if request.value is None else edits.SetColumn(name, _typed(request.value, values))


def _typed(text: str, categories: list[Any]) -> Any:
    """What was typed for a column: one of its categories, or a number if it has none."""
    if categories:
        return next((value for value in categories if str(value).strip() == text.strip()), text)
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"That column holds numbers, and {text!r} is none. Write one such as 0 or 2.5.") from None
    return int(number) if number.is_integer() else number
