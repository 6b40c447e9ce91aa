"""The edits that can be made in the widget."""

from typing import Any

import pandas as pd

from icswidget import edits
from icswidget.data.dataset import Dataset
from icswidget.data.layouts.signals import Signal
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.columns import columns_of, has_columns
from icswidget.interventions.edited import Editing
from icswidget.interventions.edits.base import Edit
from icswidget.interventions.edits.offered import offered_edits
from icswidget.interventions.edits.pictures import CoverDrawn
from icswidget.interventions.regions import PICTURED
from icswidget.models.estimators import known_categories
from icswidget.support import limits
from icswidget.support.checks import choice, integer
from icswidget.widgets.concepts.protocol import EditChoices, Measure

_SUGGESTED = 30  # of a column's values
_LOOKED_AT = 50  # examples, for those values, where each has to be loaded


def _columns(editing: Editing) -> dict[Any, list[Any]]:
    """Each column with the values that it is known to take, if it holds categories."""
    if not has_columns(editing):
        return {}
    known, columns = known_categories(editing.preprocessor.preprocess), dict[Any, list[Any]]()
    table = columns_of(editing, most=_LOOKED_AT if editing.has_input(pd.DataFrame) else 1)
    for name, column in table.iloc[:, : limits.FEATURES].items():
        declared = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else None
        seen = [False, True] if column.dtype.kind == "b" else [] if column.dtype.kind in "iuf" else column.dropna()
        columns[name] = list(dict.fromkeys(known.get(name, seen if declared is None else declared)))
    return columns


def edit_choices(examples: Dataset, preprocessor: Preprocessor) -> EditChoices:
    editing = Editing("", examples, preprocessor)
    return {
        "ready": [
            {"value": name, "label": f"{name} ({action})"} for name, (action, _) in offered_edits(editing).items()
        ],
        "box": editing.has_input(PICTURED),
        "stretch": editing.has_input(Signal),
        "words": editing.has_input(str),
        "columns": [
            {"name": str(name), "values": [str(value) for value in values[:_SUGGESTED]]}
            for name, values in _columns(editing).items()
        ],
    }


def requested_edit(request: Measure, examples: Dataset, preprocessor: Preprocessor) -> Edit:
    editing = Editing(request.name, examples, preprocessor)
    if request.ready is not None:
        return (ready := offered_edits(editing))[choice("The edit", request.ready, list(ready))][1]
    if request.box is not None:
        return CoverDrawn(list(request.box))
    if request.stretch is not None:
        return edits.DropStretch(*request.stretch)
    if request.column is None:
        new = request.replacement.strip()
        return edits.ReplaceWords({request.word: new}) if new else edits.DropWords(request.word)
    columns = list(_columns(editing).items())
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
