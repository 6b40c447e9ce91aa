"""The examples that an audit shows of a concept."""

import re

import numpy as np

from icswidget.auditing.records import Cell, ClassRecord
from icswidget.cues.columns import ColumnCue, MissingCue
from icswidget.report.found import description
from icswidget.storage.audit import EDITED_KEPT
from icswidget.widgets.audit import protocol
from icswidget.widgets.concepts.orders import best_examples
from icswidget.widgets.concepts.view import region_of

_PICTURES = 4  # on a card


def plain_picture(of_class: ClassRecord, index: int) -> protocol.Picture:
    preview = of_class.concepts.previews[index]
    name = of_class.concepts.examples.at[index, "name"]
    return {"index": index, "name": name, "preview": preview, "region": None, "words": None, "after": None}


def concept_picture(cell: Cell, index: int) -> protocol.Picture:
    """Show a concept in an example: by its region, by its word, or beside the example as its edit leaves it."""
    picture = plain_picture(cell.of_class, index)
    if cell.regions:
        picture["region"] = region_of(cell.regions, index)
        picture["words"] = list(cell.regions.maps[index].words) or None
    elif cell.test.word:
        words = picture["preview"].get("text", "").split()
        whole_word = re.compile(rf"(?<!\w){re.escape(cell.test.word)}(?!\w)")
        inside = "".join("1" if whole_word.search(word.lower()) else "0" for word in words)
        picture["region"] = {"input": "", "shape": [len(words)], "inside": inside}
        picture["words"] = words
    elif index < _edited_count(cell):
        picture["after"] = cell.row.previews[index]
    return picture


def _edited_count(cell: Cell) -> int:
    """Count the first examples that can be shown as an edit leaves them, in a saved result too."""
    return 0 if cell.test.word else min(EDITED_KEPT, len(cell.row.previews))


def pictured(cell: Cell) -> list[int]:
    """Choose the examples that show a concept best. An edited one takes the room of two."""
    if cell.test.swap:
        return []
    if cell.regions:
        return best_examples(cell.of_class.concepts, cell.place, _PICTURES)
    sizes = np.nan_to_num(cell.effect.local * np.sign(cell.effect.value))
    is_shown = cell.effect.tested & (cell.test.has != 0)
    ranked = [index for index in np.argsort(-sizes, kind="stable").tolist() if is_shown[index]]
    edited_count = _edited_count(cell)
    edited = [index for index in ranked if index < edited_count]
    return edited[: _PICTURES // 2] if edited else ranked[:_PICTURES]


def sample_of(cell: Cell | None) -> protocol.Sample | None:
    if not cell or not cell.regions:
        return None
    best = best_examples(cell.of_class.concepts, cell.place, 1)
    return {"picture": concept_picture(cell, best[0]), "description": description(cell.regions)} if best else None


def columns_of(cell: Cell) -> list[str]:
    """List the columns of a table that a concept may be about."""
    if cell.regions:
        return cell.regions.columns
    cue = cell.test.swap and cell.test.swap.cue
    if isinstance(cue, ColumnCue):
        return [cue.column, *cue.others]
    return [cue.column] if isinstance(cue, MissingCue) else [*cell.row.columns, cell.name.partition("=")[0]]
