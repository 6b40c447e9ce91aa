"""What an audit widget shows, and what each request makes of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import pandas as pd

from icswidget.api.audit_result import AuditResult, audit_record
from icswidget.auditing.auditor import Auditor
from icswidget.auditing.findings import label_doubts
from icswidget.auditing.limits import about_examples
from icswidget.report.audit import AUDIT_CAVEATS
from icswidget.report.findings import class_with_readings
from icswidget.report.notes import note_sentences
from icswidget.support.progress import Cancelled, Pace, warn
from icswidget.widgets.audit import page, protocol, view
from icswidget.widgets.audit.protocol import AuditState
from icswidget.widgets.concepts import protocol as concept_protocol
from icswidget.widgets.concepts.snapshot import read
from icswidget.widgets.early import drawing_early
from icswidget.widgets.jobs import Salvaged
from icswidget.widgets.protocol import Change, PageData, Read, Request, State
from icswidget.widgets.snapshot import Snapshot, what_changed

_READS = {kind.__name__.lower(): kind for kind in concept_protocol.REQUESTS if issubclass(kind, Read)}


@dataclass(frozen=True, eq=False)
class AuditSnapshot(Snapshot):
    result: AuditResult
    state: AuditState
    auditor: Auditor | None = None  # with the models

    @classmethod
    def of_result(cls, result: AuditResult, partial: bool = False) -> "AuditSnapshot":
        return cls(result, view.state(result, live=False, partial=partial))

    @classmethod
    def of(cls, auditor: Auditor) -> "AuditSnapshot":
        return cls(result := AuditResult(auditor.record()), view.state(result, live=True), auditor)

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
    def changed(self, request: Change, example: int | None, show: Callable[[State], None]) -> Iterator["AuditSnapshot"]:
        """The one change is to refresh, which also takes up an audit that was stopped."""
        if self.auditor is None:
            raise ValueError("This widget has no model, so it cannot compute. Call ics.audit again.")
        auditor, pace = self.auditor.up_to_date(), Pace()
        done = len(auditor.finished)
        if auditor is not self.auditor:
            _warn_of_examples(auditor)

        def draw() -> None:
            state = view.state(AuditResult(auditor.record()), live=True, partial=True)
            state["key"] = f"{self.state['key']}+{state['key']}"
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
        audits = audit_record(self.result).classes
        match request:
            case protocol.Open(sheet):
                return view.sheet_state(audits[sheet])
            case protocol.Within(sheet, op, arguments):
                result = class_with_readings(audits[sheet])
                return read(result, result.previews, msgspec.convert(arguments, _READS[op]))
            case protocol.Mistake(cell):
                return view.mistake(self.result, *cell)

    def outdated(self) -> str | None:
        if self.auditor is None:
            return None
        first, *second = self.auditor.versions
        return what_changed(first, self.auditor.data) or (what_changed(second[0], ()) if second else None)

    def page(self, example: int | None) -> PageData:
        return page.page(self.result, self.state, self.outdated(), bool(self.auditor and self.auditor.plan.progress))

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
        warn(
            f"{' '.join(note_sentences(auditor.unfinished, AUDIT_CAVEATS))} To go on, press Continue or call the widget's refresh()."
        )
