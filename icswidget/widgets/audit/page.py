"""What an audit's exported page holds in place of a kernel."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from icswidget.api.audit_result import AuditResult, audit_record
from icswidget.auditing.records import Cell, ClassRecord
from icswidget.report.findings import class_with_readings
from icswidget.support.progress import track
from icswidget.widgets.audit import view
from icswidget.widgets.audit.protocol import AuditState
from icswidget.widgets.concepts import view as concept_view
from icswidget.widgets.export import keyed
from icswidget.widgets.protocol import PageData
from icswidget.widgets.wire import as_csv

_EXAMPLES = 400  # that a page holds in all
_EDITED = 200  # examples as an edit leaves them, or with a region covered
_FEWEST = 4  # of either, for each class
_CRAMPED = 12  # with room for no more of a class's examples than this, its concepts' details show none


def audit_page(result: AuditResult, state: AuditState, outdated: str | None, progress: bool) -> PageData:
    """Export an audit as a page whose size hardly grows with the number of examples."""
    classes = audit_record(result).classes
    answers: dict[str, Any] = {}
    pictured: list[list[int]] = [[] for _ in classes]
    for card in state["findings"]:
        pictured[card["sheet"]] += [picture["index"] for picture in card["pictures"]]
        for example in card["swapped"]:
            if example["sheet"] is not None:
                pictured[example["sheet"]].append(example["index"])
    for model, target, predicted in _confusions(state):
        detail = view.mistake(result, model, target, predicted)
        answers[f"mistake/{model},{target},{predicted}"] = detail
        if detail["sheet"] is not None:
            pictured[detail["sheet"]] += [picture["index"] for picture in detail["pictures"]]
    room = max(_FEWEST, _EXAMPLES // len(classes))
    room_for_edited = max(_FEWEST, _EDITED // len(classes))
    with track("Writing the classes' pages", len(classes), progress) as advance:
        for sheet, of_class in enumerate(classes):
            answers[f"open/{sheet}"] = _class_page(of_class, pictured[sheet], room, room_for_edited)
            advance(1)
    answers["csv/"] = as_csv(view.table(result))
    return {"example": None, "outdated": outdated, "states": [state], "answers": keyed(state, answers), "previews": []}


def _confusions(state: AuditState) -> Iterator[tuple[int, int, int]]:
    """Yield the model, the true class and the predicted class of each mistake in the matrices."""
    for model, matrix in enumerate(state["confusions"]):
        for target, counts in zip(matrix["rows"], matrix["counts"], strict=True):
            for predicted, count in zip(matrix["columns"], counts, strict=False):
                if count and target != predicted:
                    yield model, target, predicted


def _class_page(of_class: ClassRecord, pictured: list[int], room: int, room_for_edited: int) -> PageData:
    """Export one class's concept widget. It holds the `pictured` examples, and others as far as there is `room`."""
    record = class_with_readings(of_class)
    previews = record.previews
    state = view.sheet_state(record, with_items=False)
    discovered = [row["found"] for row in state["rows"] if row["found"]]
    ranks = zip_longest(*(facts["best"] for facts in discovered))
    best_first = [index for rank in ranks for index in rank if index is not None]
    candidates = list(dict.fromkeys(chain(pictured, best_first, range(len(previews)))))
    held = candidates[: max(room, len(set(pictured)))]
    for facts in discovered:
        facts["best"] = [index for index in facts["best"] if index in held]
    state["held"] = sorted(held) if len(held) < len(previews) else None

    answers: dict[str, Any] = {f"page/{index}": concept_view.item(record, index, previews) for index in held}
    answers |= concept_view.missing_orders(record, state)
    cells = sorted(of_class.cells, key=lambda cell: not cell.effect.is_clear)
    is_cramped = room <= _CRAMPED
    for cell in cells:
        among = held if cell.effect.is_clear and not is_cramped else ()
        detail = concept_view.detail(record, cell.place, previews, among)
        answers[f"detail/{cell.place}"] = {**detail, "items": [], "negatives": []} if is_cramped else detail
    for index, cell in islice(_edited_examples(cells, held), room_for_edited):
        answers[f"after/{index},{cell.place}"] = cell.row.previews[index]
    return {"example": None, "outdated": None, "states": [state], "answers": keyed(state, answers), "previews": []}


def _edited_examples(cells: Sequence[Cell], held: Sequence[int]) -> Iterator[tuple[int, Cell]]:
    """Yield the held examples that can be shown without a concept, first those that picture a clear effect."""
    telling = ((index, cell) for cell in cells if cell.effect.is_clear for index in view.pictured(cell))
    every = ((index, cell) for index in held for cell in cells)
    for index, cell in chain(telling, every):
        if index in held and index < len(cell.row.previews):
            yield index, cell
