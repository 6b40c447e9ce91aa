"""What an audit widget shows, and what each request makes of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import pandas as pd

from icswidget.api.audit_result import AuditResult, audit_record
from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.auditor import Auditor
from icswidget.auditing.caveats import about_examples
from icswidget.auditing.findings import label_doubts
from icswidget.auditing.mistakes import foreign_cells
from icswidget.explaining.record import ConceptRecord
from icswidget.explaining.untested import with_example_measured
from icswidget.report.audit import AUDIT_CAVEATS
from icswidget.report.findings import class_with_readings
from icswidget.report.notes import note_sentences
from icswidget.report.traits import traits_in_audit
from icswidget.support.cache import Cache
from icswidget.support.progress import Cancelled, Pace, warn
from icswidget.widgets.audit import protocol, sheets, view
from icswidget.widgets.audit.mistakes import mistake
from icswidget.widgets.audit.overview import overview_table
from icswidget.widgets.audit.page import audit_page
from icswidget.widgets.audit.protocol import AuditState
from icswidget.widgets.concepts import protocol as concept_protocol
from icswidget.widgets.concepts import view as concept_view
from icswidget.widgets.concepts.why import REASONS_KEPT, compared, reasons
from icswidget.widgets.early import drawing_early
from icswidget.widgets.jobs import Salvaged
from icswidget.widgets.protocol import ChangeRequest, PageData, ReadRequest, Request, State, by_wire_name, interim_key
from icswidget.widgets.snapshot import Snapshot, require_unchanged, what_changed

_READS: Mapping[str, Any] = by_wire_name(kind for kind in concept_protocol.REQUESTS if issubclass(kind, ReadRequest))
_SHEETS_KEPT = 8
_NO_MODEL = "This widget has no model, so it cannot compute. Call ics.audit again."


@dataclass(frozen=True, eq=False)
class AuditSnapshot(Snapshot):
    result: AuditResult
    state: AuditState
    auditor: Auditor | None = None  # with the models
    _opened: Cache[ConceptRecord] = field(default_factory=lambda: Cache(_SHEETS_KEPT))  # by sheet
    _reasons: Cache[Any] = field(default_factory=lambda: Cache(REASONS_KEPT))  # by sheet and example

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
        with auditor.decoding_once():
            try:
                with drawing_early() as offer:
                    auditor.run(lambda: offer(lambda: cls.of_result(AuditResult(auditor.record()), partial=True)))
            except KeyboardInterrupt:
                if not auditor.finished:
                    raise
            _warn_if_unfinished(auditor)
            snapshot = cls.of(auditor)
        for doubt in label_doubts(audit_record(snapshot.result)):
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
            raise ValueError(_NO_MODEL)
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
                with auditor.decoding_once():
                    auditor.run(lambda: pace.when_due(draw))
                _warn_if_unfinished(auditor)
            yield self.of(auditor)
        except (Cancelled, KeyboardInterrupt):
            if not auditor.finished or (auditor is self.auditor and len(auditor.finished) == done):
                raise
            _warn_if_unfinished(auditor)
            raise Salvaged(self.of(auditor)) from None

    def answer(self, request: Request[Any]) -> Any:
        audit = audit_record(self.result)
        match request:
            case protocol.Open(sheet):
                record = self._sheet(sheet)
                return sheets.sheet_state(audit, audit.classes[sheet], record, record.previews)
            case protocol.Within(sheet, op, arguments):
                return sheets.read(audit.classes[sheet], self._sheet(sheet), msgspec.convert(arguments, _READS[op]))
            case protocol.Mistake(cell):
                return mistake(self.result, *cell)
            case protocol.Local((sheet, example)):
                with self._running(audit.classes[sheet].model) as audited:
                    record = with_example_measured(self._sheet(sheet), audited.model, example)
                return concept_view.effect_scores(record, example)
            case protocol.Why(place, first):
                answer = self._reasons.get(place) or self._why(*place, first)
                if not first:
                    self._reasons.put(place, answer)
                return answer

    def _why(self, sheet: int, example: int, first: bool) -> concept_protocol.Reasons:
        audit = audit_record(self.result)
        of_class = audit.classes[sheet]
        position = int(of_class.positions[example])
        answered = audit.of_class(of_class.model, int(of_class.predicted[example]))
        with self._running(of_class.model) as audited:
            assert self.auditor is not None
            plan = self.auditor.plan
            record = with_example_measured(self._sheet(sheet), audited.model, example)
            foreign = []
            if answered and answered is not of_class:
                with self.auditor.decoding_once():
                    foreign = foreign_cells(plan, audited, self.auditor.finished[answered.target], answered, position)
            one = plan.examples.part([position])
            maps = compared(audited.setup, audited.model, one, of_class.target, plan.examples, plan.seed, first)
        return reasons(maps, traits_in_audit(audit, of_class.cells, record, example, foreign))

    @contextmanager
    def _running(self, name: str) -> Iterator[AuditedModel]:
        if self.auditor is None:
            raise ValueError(_NO_MODEL)
        audited = next(audited for audited in self.auditor.plan.models if audited.name == name)
        require_unchanged(audited.model.version)
        with audited.model.working():
            yield audited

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
        return audit_page(self.result, self.state, self.outdated(), dict(self._reasons.items()), progress)

    def table(self) -> pd.DataFrame:
        return overview_table(self.result)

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
