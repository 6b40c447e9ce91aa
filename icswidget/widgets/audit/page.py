"""What an audit's exported page holds in place of a kernel."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from icswidget.api.audit_result import AuditResult, audit_record
from icswidget.auditing.records import AuditRecord, Cell, ClassRecord
from icswidget.report.findings import class_with_readings
from icswidget.support.progress import track
from icswidget.widgets.audit import sheets
from icswidget.widgets.audit.mistakes import ON_A_PAGE, mistake
from icswidget.widgets.audit.overview import overview_table
from icswidget.widgets.audit.pictures import pictured
from icswidget.widgets.audit.protocol import AuditState
from icswidget.widgets.concepts import view as concept_view
from icswidget.widgets.concepts.page import missing_orders
from icswidget.widgets.concepts.protocol import ConceptState
from icswidget.widgets.export import keyed
from icswidget.widgets.protocol import PageData
from icswidget.widgets.wire import as_csv

_EXAMPLES = 400  # that a page holds in all
_EDITED = 200  # examples as an edit leaves them, or with a region covered
_FURTHER_MISTAKES = 160  # beyond the first page of each confusion
_FEWEST = 4  # of either, for each class
_CRAMPED = 12  # with room for no more of a class's examples than this, its concepts' details show none


def audit_page(
    result: AuditResult, state: AuditState, outdated: str | None, explained: Mapping[Any, Any], progress: bool
) -> PageData:
    """Export an audit as a page whose size hardly grows with the number of examples.

    `explained` holds the answers to "Why this mistake?" so far, by sheet and example.
    """
    audit = audit_record(result)
    classes = audit.classes
    answers: dict[str, Any] = {}
    shown: list[list[int]] = [[] for _ in classes]
    for card in state["findings"]:
        shown[card["sheet"]] += [picture["index"] for picture in card["pictures"]]
        for example in card["swapped"]:
            if example["sheet"] is not None:
                shown[example["sheet"]].append(example["index"])
    for place in _pages_of_mistakes(state):
        detail = mistake(result, *place)
        answers[f"mistake/{','.join(map(str, place))}"] = detail
        if detail["sheet"] is not None:
            shown[detail["sheet"]] += [picture["index"] for picture in detail["pictures"]]
    room = max(_FEWEST, _EXAMPLES // len(classes))
    room_for_edited = max(_FEWEST, _EDITED // len(classes))
    with track("Writing the classes' pages", len(classes), progress) as advance:
        for sheet, of_class in enumerate(classes):
            reasons = {example: answer for (own, example), answer in explained.items() if own == sheet}
            page = _class_page(audit, of_class, [*shown[sheet], *reasons], room, room_for_edited)
            page["answers"] |= keyed(page["states"][0], {f"why/{index}": reasons[index] for index in reasons})
            answers[f"open/{sheet}"] = page
            advance(1)
    answers["csv/"] = as_csv(overview_table(result))
    return {"example": None, "outdated": outdated, "states": [state], "answers": keyed(state, answers), "previews": []}


def _pages_of_mistakes(state: AuditState) -> list[tuple[int, int, int, int]]:
    """List the first page of every confusion in the matrices, and some of the later ones."""
    pages = []
    for model, matrix in enumerate(state["confusions"]):
        for target, counts in zip(matrix["rows"], matrix["counts"], strict=True):
            for predicted, count in zip(matrix["columns"], counts, strict=False):
                if count and target != predicted:
                    pages += [(model, target, predicted, page) for page in range(math.ceil(count / ON_A_PAGE))]
    pages.sort(key=lambda place: place[-1])
    return pages[: sum(place[-1] == 0 for place in pages) + _FURTHER_MISTAKES // ON_A_PAGE]


def _class_page(
    audit: AuditRecord, of_class: ClassRecord, shown: list[int], room: int, room_for_edited: int
) -> PageData:
    """Export one class's concept widget. It holds the `shown` examples, and others as far as there is `room`."""
    record = class_with_readings(of_class)
    previews = record.previews
    state = sheets.sheet_state(audit, of_class, record, ())
    ranks = zip_longest(*(row["best"] for row in state["rows"]))
    best_first = [index for rank in ranks for index in rank if index is not None]
    candidates = list(dict.fromkeys(chain(shown, best_first, range(len(previews)))))
    held = candidates[: max(room, len(set(shown)))]
    is_cramped = room <= _CRAMPED
    for row in state["rows"]:
        row["best"] = [index for index in row["best"] if index in held]
        row["pictures"] = [] if is_cramped else row["pictures"]
    state["held"] = sorted(held) if len(held) < len(previews) else None

    answers: dict[str, Any] = {f"page/{index}": concept_view.item(record, index, previews) for index in held}
    answers |= missing_orders(record, state)
    cells = sorted(of_class.cells, key=lambda cell: not cell.effect.is_clear)
    for cell in cells:
        among = held if cell.effect.is_clear and not is_cramped else ()
        detail = concept_view.detail(record, cell.place, previews, among)
        answers[f"detail/{cell.place}"] = {**detail, "items": [], "negatives": []} if is_cramped else detail
    for index, cell in islice(dict.fromkeys(_edited_examples(cells, state, held)), room_for_edited):
        answers[f"after/{index},{cell.place}"] = sheets.changed(cell, index)
    return {"example": None, "outdated": None, "states": [state], "answers": keyed(state, answers), "previews": []}


def _edited_examples(cells: Sequence[Cell], state: ConceptState, held: Sequence[int]) -> Iterator[tuple[int, Cell]]:
    """Yield the held examples that can be shown without a concept, first those that picture a clear effect."""
    telling = ((index, cell) for cell in cells if cell.effect.is_clear for index in pictured(cell))
    best = ((index, cell) for cell in cells for index in state["rows"][cell.place]["best"])
    tested = ((index, cell) for index in held for cell in cells if cell.row.effect.tested[index])
    changed = {cell: set(sheets.changed_examples(cell)) for cell in cells}
    for index, cell in chain(telling, best, tested):
        if index in held and index in changed[cell]:
            yield index, cell
