"""An audit as an exported page, whose size hardly grows with the number of examples."""

from itertools import chain, islice
from typing import Any

from icswidget.api.audit_result import AuditResult, audit_record
from icswidget.auditing.records import ClassRecord
from icswidget.report.findings import class_with_readings
from icswidget.support.progress import track
from icswidget.widgets.audit import view
from icswidget.widgets.audit.protocol import AuditState
from icswidget.widgets.concepts import view as concept_view
from icswidget.widgets.protocol import PageData
from icswidget.widgets.wire import as_csv

_EXAMPLES, _FEWEST = 400, 4  # that a page holds in all, and at least of each class
_EDITED = 200  # examples as an edit leaves them, or with a region covered


def _sheet(audit: ClassRecord, wanted: list[int], room: int, edited: int) -> PageData:
    """The page of one class's concept widget. It holds the `wanted` examples, and others as far as there is `room`."""
    result, previews = class_with_readings(audit), audit.concepts.previews
    state = view.sheet_state(audit)
    best = [row["found"]["best"] for row in state["rows"] if row["found"]]
    by_rank = (one[rank] for rank in range(max(map(len, best), default=0)) for one in best if rank < len(one))
    held = list(dict.fromkeys(chain(wanted, by_rank, range(len(previews)))))[: max(room, len(set(wanted)))]
    for row in state["rows"]:
        if row["found"]:
            row["found"]["best"] = [index for index in row["found"]["best"] if index in held]
    state["items"], state["held"] = [], sorted(held) if len(held) < len(previews) else None
    answers: dict[str, Any] = {f"page/{index}": concept_view.item(result, index, previews) for index in held}
    answers |= {f"order/{i}": concept_view.order(result, i) for i, order in enumerate(state["orders"]) if order is None}
    cells = sorted(audit.cells, key=lambda cell: not cell.effect.is_clear)
    for cell in cells:
        detail = concept_view.detail(
            result, cell.place, previews, held if cell.effect.is_clear and room > 3 * _FEWEST else ()
        )
        answers[f"detail/{cell.place}"] = detail if room > 3 * _FEWEST else {**detail, "items": [], "negatives": []}
    pairs = chain(
        ((index, cell) for cell in cells if cell.effect.is_clear for index in view.pictured(cell)),
        ((index, cell) for index in held for cell in cells),
    )
    possible = ((index, cell) for index, cell in pairs if index in held and index < len(cell.row.previews))
    for index, cell in islice(possible, edited):
        answers[f"after/{index},{cell.place}"] = cell.row.previews[index]
    answers = {f"{state['key']}/{key}": answer for key, answer in answers.items()}
    return {"example": None, "outdated": None, "states": [state], "answers": answers, "previews": []}


def page(result: AuditResult, state: AuditState, outdated: str | None, progress: bool) -> PageData:
    audits, answers = audit_record(result).classes, dict[str, Any]()
    wanted: list[list[int]] = [[] for _ in audits]
    for card in state["findings"]:
        wanted[card["sheet"]] += [picture["index"] for picture in card["pictures"]]
    for model, confusion in enumerate(state["confusions"]):
        cells = [
            (target, predicted, count)
            for target, counts in zip(confusion["rows"], confusion["counts"], strict=True)
            for predicted, count in zip(confusion["columns"], counts, strict=False)
        ]
        for target, predicted, count in cells:
            if count and target != predicted:
                answers[f"mistake/{model},{target},{predicted}"] = detail = view.mistake(
                    result, model, target, predicted
                )
                if detail["sheet"] is not None:
                    wanted[detail["sheet"]] += [picture["index"] for picture in detail["pictures"]]
    room, edited = max(_FEWEST, _EXAMPLES // len(audits)), max(_FEWEST, _EDITED // len(audits))
    with track("Writing the classes' pages", len(audits), progress) as advance:
        for sheet, audit in enumerate(audits):
            answers[f"open/{sheet}"] = _sheet(audit, wanted[sheet], room, edited)
            advance(1)
    answers["csv/"] = as_csv(view.table(result))
    answers = {f"{state['key']}/{key}": answer for key, answer in answers.items()}
    return {"example": None, "outdated": outdated, "states": [state], "answers": answers, "previews": []}
