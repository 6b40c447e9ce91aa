"""An audit's answer to "may I release this?", in one line for each model. No verdict clears a model as a whole."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from icswidget.auditing.records import AuditRecord, Cell
from icswidget.cues.cue import Kind
from icswidget.report.checklist import KIND_NAMES, Check, CheckState, checklist
from icswidget.report.cues import cue_in_class, flags_of
from icswidget.report.findings import cell_label, subject_of
from icswidget.report.groups import clear_gaps
from icswidget.support.wording import first_few, listed, model_words

Level = Literal["flagged", "doubtful", "unflagged"]

_SOUND_SIZE = 40  # examples of each class


class ReleaseVerdict(NamedTuple):
    level: Level
    headline: str
    reason: str


def release_verdicts(audit: AuditRecord) -> list[ReleaseVerdict]:
    checks = [check for check in checklist(audit) if check.kind is not Kind.DEFAULT]
    return [_verdict(audit, model, [check for check in checks if check.model == model]) for model in audit.models]


def _flag_names(audit: AuditRecord, model: str) -> list[str]:
    flagged: list[Cell] = [audit.cell(finding) for finding in audit.findings if finding.shortcut]
    concepts = [cell for cell in flagged if cell.of_class.model == model and not cell.test.swap]
    names = [cue_in_class(audit, cell) for cell in flags_of(audit, model)]
    return names + [f"{cell_label(cell)} for {subject_of(cell.of_class)}" for cell in concepts]


def _kinds(checks: Sequence[Check], *states: CheckState) -> list[str]:
    return [KIND_NAMES[check.kind].lower() for check in checks if check.state in states]


def _doubts(audit: AuditRecord, model: str, checks: Sequence[Check]) -> Iterator[str]:
    if unsure := _kinds(checks, "unsure"):
        yield f"The audit is unsure of {listed(unsure)}."
    if untested := _kinds(checks, "not tested"):
        yield f"It could not test {listed(untested, 'or')}."
    if partly := _kinds(checks, "partly tested"):
        yield f"It tested {listed(partly)} only in part."
    if not checks:
        yield "Few kinds of shortcut can be looked for in these inputs."
    examples = audit.examples.loc[model]
    accuracy = (examples["label"] == examples["predicted"]).mean()
    if accuracy <= examples["label"].value_counts(normalize=True).max():
        yield f"It is right on {accuracy:.0%}, which is no better than always giving the commonest class."
    if min(len(of_class.positions) for of_class in audit.classes) < _SOUND_SIZE:
        yield f"With under {_SOUND_SIZE} examples of a class, a shortcut is easily missed."
    cells = [cell for cell in map(audit.cell, audit.findings) if cell.of_class.model == model and not cell.test.swap]
    if cells and audit.settings["n"] is None:  # they are the user's own, and are never flagged
        yield f"Its answers depend on {first_few(list(dict.fromkeys(map(cell_label, cells))))}, which you asked about."
    if any(gap.model == model for gap in clear_gaps(audit)):
        yield "Its accuracy differs clearly between your groups."
    if used := [use.column for use in audit.group_uses if use.model == model and use.direct and use.direct.flips]:
        yield f"It uses {listed(used)} directly."


def _verdict(audit: AuditRecord, model: str, checks: Sequence[Check]) -> ReleaseVerdict:
    subject = model_words(model) if len(audit.models) > 1 else "the model"
    if flags := _flag_names(audit, model):
        which = "that is" if len(flags) == 1 else "those are"
        named = first_few(flags) if len(flags) > 3 else listed(flags)
        reason = f"Its answers follow {named}. Unless {which} fair to rely on, mend it first."
        return ReleaseVerdict("flagged", f"Hold the release: {subject} may be cheating", reason)
    if not audit.settings["complete"]:
        reason = "Some classes have not been tested, and any of them may rest on a shortcut."
        return ReleaseVerdict("doubtful", f"No verdict on {subject} yet: the audit is not complete", reason)

    tested = _kinds(checks, "clear")
    doubts = list(_doubts(audit, model, checks))
    caution = "That does not clear the model, which can have shortcuts of other kinds."
    if doubts:
        headline = f"Look closer before you release {subject}: nothing is flagged, but doubts remain"
        return ReleaseVerdict("doubtful", headline, " ".join(doubts))
    headline = f"The audit found no reason to hold {subject} back"
    return ReleaseVerdict("unflagged", headline, f"It tested {listed(tested)}, and flagged none. {caution}")
