"""What an audit widget shows, and what each request makes of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice, zip_longest
from typing import Any

import msgspec
import pandas as pd

from icswidget.api.audit_result import AuditResult, audit_record
from icswidget.auditing.auditor import Auditor
from icswidget.auditing.caveats import about_examples
from icswidget.auditing.findings import label_doubts
from icswidget.auditing.records import Cell, ClassRecord
from icswidget.explaining.record import ConceptRecord
from icswidget.report.audit import AUDIT_CAVEATS
from icswidget.report.findings import class_with_readings
from icswidget.report.notes import note_sentences
from icswidget.support.cache import Cache
from icswidget.support.progress import Cancelled, Pace, track, warn
from icswidget.widgets.audit import protocol, view
from icswidget.widgets.audit.protocol import AuditState
from icswidget.widgets.base import drawing_early
from icswidget.widgets.concepts import protocol as concept_protocol
from icswidget.widgets.concepts import view as concept_view
from icswidget.widgets.jobs import Salvaged
from icswidget.widgets.protocol import ChangeRequest, PageData, ReadRequest, Request, State, by_wire_name, interim_key
from icswidget.widgets.snapshot import Snapshot, what_changed
from icswidget.widgets.wire import as_csv, keyed

_READS: Mapping[str, Any] = by_wire_name(kind for kind in concept_protocol.REQUESTS if issubclass(kind, ReadRequest))
_SHEETS_KEPT = 8
_EXAMPLES = 400  # that a page holds in all
_EDITED = 200  # examples as an edit leaves them, or with a region covered
_FEWEST = 4  # of either, for each class
_CRAMPED = 12  # with room for no more of a class's examples than this, its concepts' details show none


@dataclass(frozen=True, eq=False)
class AuditSnapshot(Snapshot):
    result: AuditResult
    state: AuditState
    auditor: Auditor | None = None  # with the models
    _opened: Cache[ConceptRecord] = field(default_factory=lambda: Cache(_SHEETS_KEPT))  # by sheet

    @classmethod
    def of_result(cls, result: AuditResult, partial: bool = False) -> "AuditSnapshot":
        return cls(result, view.state(result, live=False, partial=partial))

    @classmethod
    def of(cls, auditor: Auditor) -> "AuditSnapshot":
        result = AuditResult(auditor.record())
        return cls(result, view.state(result, live=True), auditor)

    @classmethod
    def first(cls, auditor: Auditor) -> "AuditSnapshot":
        """The classes are drawn in the cell as they finish. An interrupt ends the work and keeps them."""
        _warn_of_examples(auditor)
        try:
            with drawing_early() as offer:
                auditor.run(lambda: offer(lambda: cls.of_result(AuditResult(auditor.record()), partial=True)))
        except KeyboardInterrupt:
            if not auditor.finished:
                raise
        _warn_if_unfinished(auditor)
        snapshot = cls.of(auditor)
        for doubt in label_doubts(snapshot.result.examples, snapshot.result.class_names):
            warn(doubt)
        return snapshot

    def traits(self, example: int | None) -> Mapping[str, Any]:
        return {"example": None}

    @contextmanager
    def changed(
        self, request: ChangeRequest, example: int | None, show: Callable[[State], None]
    ) -> Iterator["AuditSnapshot"]:
        """The one change is to refresh, which also takes up an audit that was stopped."""
        if self.auditor is None:
            raise ValueError("This widget has no model, so it cannot compute. Call ics.audit again.")
        auditor = self.auditor.up_to_date()
        done = len(auditor.finished)
        if auditor is not self.auditor:
            _warn_of_examples(auditor)
        pace = Pace()

        def draw() -> None:
            state = view.state(AuditResult(auditor.record()), live=True, partial=True)
            state["key"] = interim_key(self.state, state)
            show(state)

        try:
            if not auditor.complete:
                auditor.run(lambda: pace.when_due(draw))
                _warn_if_unfinished(auditor)
            yield self.of(auditor)
        except (Cancelled, KeyboardInterrupt):
            if not auditor.finished or (auditor is self.auditor and len(auditor.finished) == done):
                raise
            _warn_if_unfinished(auditor)
            raise Salvaged(self.of(auditor)) from None

    def answer(self, request: Request[Any]) -> Any:
        match request:
            case protocol.Open(sheet):
                return view.sheet_state(self._sheet(sheet))
            case protocol.Within(sheet, op, arguments):
                record = self._sheet(sheet)
                return concept_view.read(record, record.previews, msgspec.convert(arguments, _READS[op]))
            case protocol.Mistake(cell):
                return view.mistake(self.result, *cell)

    def _sheet(self, sheet: int) -> ConceptRecord:
        return self._opened.get_or_make(sheet, lambda: class_with_readings(audit_record(self.result).classes[sheet]))

    def outdated(self) -> str | None:
        if self.auditor is None:
            return None
        first, *second = self.auditor.versions
        change = what_changed(first, self.auditor.data)
        if second and not change:
            change = what_changed(second[0], ())
        return change

    def page(self, example: int | None) -> PageData:
        progress = bool(self.auditor and self.auditor.plan.progress)
        return _page(self.result, self.state, self.outdated(), progress)

    def table(self) -> pd.DataFrame:
        return view.table(self.result)

    def still(self, example: int | None) -> Any:
        return self.result.plot()

    def without_model(self) -> "AuditSnapshot":
        return replace(self, auditor=None)


def _warn_of_examples(auditor: Auditor) -> None:
    for sentence in note_sentences(about_examples(auditor.plan), AUDIT_CAVEATS):
        warn(sentence)


def _warn_if_unfinished(auditor: Auditor) -> None:
    if auditor.unfinished:
        reasons = " ".join(note_sentences(auditor.unfinished, AUDIT_CAVEATS))
        warn(f"{reasons} To go on, press Continue or call the widget's refresh().")


def _page(result: AuditResult, state: AuditState, outdated: str | None, progress: bool) -> PageData:
    """Export an audit as a page whose size hardly grows with the number of examples."""
    classes = audit_record(result).classes
    answers: dict[str, Any] = {}
    pictured: list[list[int]] = [[] for _ in classes]
    for card in state["findings"]:
        pictured[card["sheet"]] += [picture["index"] for picture in card["pictures"]]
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
    state = view.sheet_state(record)
    discovered = [row["found"] for row in state["rows"] if row["found"]]
    ranks = zip_longest(*(facts["best"] for facts in discovered))
    best_first = [index for rank in ranks for index in rank if index is not None]
    candidates = list(dict.fromkeys(chain(pictured, best_first, range(len(previews)))))
    held = candidates[: max(room, len(set(pictured)))]
    for facts in discovered:
        facts["best"] = [index for index in facts["best"] if index in held]
    state["items"] = []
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
