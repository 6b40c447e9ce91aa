"""One class of an audit, as a concept widget shows it."""

from collections.abc import Sequence
from typing import Any

from icswidget.auditing.records import AuditRecord, Cell, ClassRecord
from icswidget.data.display import Preview
from icswidget.explaining.record import ConceptRecord
from icswidget.report import captions
from icswidget.report.cues import swap_sentence
from icswidget.widgets.audit.pictures import columns_of
from icswidget.widgets.concepts import protocol, view
from icswidget.widgets.differences import text_pieces
from icswidget.widgets.protocol import ReadRequest
from icswidget.widgets.wire import plain


def sheet_state(
    audit: AuditRecord, of_class: ClassRecord, record: ConceptRecord, previews: Sequence[Preview]
) -> protocol.ConceptState:
    """`record` is the class's, with its sentences. The classes' names are the audit's, so no sheet repeats them."""
    state = view.stored_state(record, previews)
    cues = [cell for cell in of_class.cells if cell.test.swap or cell.test.unswapped]
    flags = [cell.name for cell in of_class.cells if cell in audit.flagged]
    for cell in cues:
        row = state["rows"][cell.place]
        row["best"] = list(_swapped(cell)) or row["best"]
        row["columns"] = columns_of(cell)
        if cell.test.swap:
            row["effect"]["sentence"] = plain(swap_sentence(audit, cell))
            row["edit"] = row["edit"] and captions.SWAPPED
    rankings = view.rankings(record, cues=[cell.name for cell in cues], flags=flags)
    return {**state, "rankings": plain(rankings), "classes": [], "noMap": captions.NO_MAP_IN_AUDIT}


def _swapped(cell: Cell) -> dict[int, tuple[Preview, Preview]]:
    """Give the class's own examples that were kept before and after a cue's swap, by their positions in the class."""
    shown = cell.test.swap.shown if cell.test.swap else ()
    own = [example for example in shown if example.label == cell.of_class.target]
    return {cell.of_class.positions.tolist().index(example.example): (example.before, example.after) for example in own}


def changed_examples(cell: Cell) -> list[int]:
    """List the examples that can be shown as a concept's edit or a cue's swap leaves them."""
    return list(_swapped(cell) or range(len(cell.row.previews)))


def changed(cell: Cell, example: int) -> protocol.Changed | None:
    if not cell.test.swap:
        return view.changed(cell.of_class.concepts.previews, cell.row.previews, example)
    if example not in (swapped := _swapped(cell)):
        return None
    before, after = swapped[example]
    is_text = "text" in before and "image" not in before
    return {"preview": after, "pieces": text_pieces(before["text"], after["text"]) if is_text else None}


def read(of_class: ClassRecord, record: ConceptRecord, request: ReadRequest[Any]) -> Any:
    if isinstance(request, protocol.After):
        example, concept = request.of
        return changed(of_class.cells[concept], example)
    return view.read(record, record.previews, request)
