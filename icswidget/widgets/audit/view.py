"""An audit's result in the shapes that the front end draws."""

import re
import uuid
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from icswidget.api.audit_result import AuditResult, audit_record
from icswidget.auditing.records import AuditRecord, Cell, ClassRecord
from icswidget.report.audit import audit_title, headlines
from icswidget.report.audit_tables import (
    WordTable,
    accuracy_changes,
    effect_changes,
    method_sentences,
    set_apart,
    worst_groups,
)
from icswidget.report.findings import SHORT_LIST, FindingWords, class_with_readings, finding_words, short_list
from icswidget.report.found import description
from icswidget.storage.audit import EDITED_KEPT
from icswidget.support.wording import class_words
from icswidget.widgets import how_to_read
from icswidget.widgets.audit.protocol import (
    AuditState,
    Confusion,
    FindingCard,
    MistakeDetail,
    OverviewCell,
    Picture,
    Sample,
    Sheet,
    TextTable,
)
from icswidget.widgets.concepts.protocol import ConceptState
from icswidget.widgets.concepts.snapshot import ConceptSnapshot
from icswidget.widgets.concepts.view import region_of
from icswidget.widgets.wire import plain

_CARDS, _PICTURES, _MISTAKES_SHOWN = 24, 4, 6
_MATRIX = 15  # the most true classes in a confusion matrix


def _picture(audit: ClassRecord, index: int, cell: Cell | None = None) -> Picture:
    preview = audit.concepts.previews[index]
    name = audit.concepts.examples.at[index, "name"]
    picture: Picture = {"index": index, "name": name, "preview": preview, "region": None, "words": None, "after": None}
    if cell and (finding := cell.regions):
        return {**picture, "region": region_of(finding, index), "words": list(finding.maps[index].words) or None}
    if cell and cell.test.word:
        words = preview.get("text", "").split()
        alone = re.compile(rf"(?<!\w){re.escape(cell.test.word)}(?!\w)")
        inside = "".join(str(int(bool(alone.search(word.lower())))) for word in words)
        return {**picture, "region": {"input": "", "shape": [len(words)], "inside": inside}, "words": words}
    return {**picture, "after": cell.row.previews[index]} if cell and index < _edited(cell) else picture


def _edited(cell: Cell) -> int:
    """How many of the first examples can be shown as an edit leaves them, in a saved result too."""
    return 0 if cell.test.word else min(EDITED_KEPT, len(cell.row.previews))


def pictured(cell: Cell) -> list[int]:
    """The examples that show a concept best."""
    if cell.regions:
        return cell.regions.best(_PICTURES)
    sizes = np.nan_to_num(cell.effect.local * np.sign(cell.effect.value))
    ranked = [index for index in np.argsort(-sizes, kind="stable").tolist() if cell.test.has[index] != 0]
    return [index for index in ranked if index < _edited(cell)][: _PICTURES // 2] or ranked[:_PICTURES]


def _card(lead: FindingWords, audits: Sequence[ClassRecord]) -> FindingCard:
    cell = lead.cell
    return {
        "sheet": audits.index(cell.of_class),
        "concept": cell.name,
        "title": lead.title,
        "reading": lead.reading,
        "shortcut": lead.finding.shortcut,
        "effect": cell.effect.value,
        "columns": cell.regions.columns if cell.regions else [*cell.row.columns, cell.name.partition("=")[0]],
        "pictures": [_picture(cell.of_class, index, cell) for index in pictured(cell)],
    }


def _sample(cell: Cell | None) -> Sample | None:
    if not cell or not cell.regions or not (best := cell.regions.best(1)):
        return None
    return {"picture": _picture(cell.of_class, best[0], cell), "description": description(cell.regions)}


def _state_of(cell: Cell) -> Literal["clear", "unclear", "rough", "glance", "wide", "lacking", "missing"]:
    effect = cell.effect
    if effect.evidence == "measured" and (effect.has == 0).any() and not np.nansum(effect.has):
        return "lacking"
    if np.isnan(effect.value):
        return "missing"
    if not cell.test.full or cell.is_too_large:
        return "wide" if cell.test.full else "glance"
    return "rough" if effect.evidence == "unadjusted" else "clear" if cell.effect.is_clear else "unclear"


def _sheet(audit: ClassRecord, record: AuditRecord, columns: list[str]) -> Sheet:
    absent, cells = audit.by_absence, dict[str, OverviewCell]()
    for cell in audit.cells:
        cells[cell.test.column] = {
            "concept": cell.name,
            "word": cell.test.word,
            "effect": cell.effect.value,
            "state": _state_of(cell),
            "absent": absent.get(cell.name),
            "shortcut": cell in record.flagged,
        }
    return {
        "model": record.models.index(audit.model),
        "target": audit.target,
        "examples": len(audit.positions),
        "accuracy": float(audit.right.mean()),
        "cells": [cells.get(column) for column in columns],
    }


def _columns(audits: Sequence[ClassRecord]) -> list[str]:
    """A class may lack some, so each goes after the one that it follows where it first occurs."""
    columns = list[str]()
    for audit in audits:
        place = 0
        for trial in audit.tests:
            if trial.column not in columns:
                columns.insert(place, trial.column)
            place = columns.index(trial.column) + 1
    return columns


def _confusion(counts: pd.Series) -> Confusion:
    """`counts` is by true and predicted class."""
    true, predicted = (counts.index.get_level_values(level) for level in (0, 1))
    wrong, totals = counts[true != predicted].sort_values(ascending=False, kind="stable"), counts.groupby(level=0).sum()
    involved = dict.fromkeys([*(one for pair in wrong.index for one in pair), *totals.index])
    rows = sorted([one for one in involved if one in totals.index][:_MATRIX])
    further = dict.fromkeys(other for own, other in wrong.index if own in rows and other not in rows)
    columns = rows + list(further)[: max(3, _MATRIX - len(rows))]
    matrix = counts.unstack(fill_value=0).reindex(index=rows, columns=columns, fill_value=0)
    some = f" It shows the {len(rows)} of the {len(totals):,} classes that are confused most." * (
        len(rows) < len(totals)
    )
    return {
        "rows": rows,
        "columns": columns,
        "counts": matrix.assign(rest=totals[rows] - matrix.sum(axis=1)).to_numpy().tolist(),
        "totals": totals[rows].tolist(),
        "caption": f"Each row is a true class, and each column the model's answer.{some}",
        "largest": next(iter(wrong.index), None),
    }


def _table(table: WordTable) -> TextTable:
    return {
        "caption": table.caption,
        "head": table.head,
        "rows": table.rows,
        "concepts": list(map(_sample, table.about)),
    }


def state(result: AuditResult, *, live: bool, partial: bool = False) -> AuditState:
    details, models = audit_record(result), list(result.settings["models"])
    columns, listed = _columns(details.classes), short_list(finding_words(details))
    shown: AuditState = {
        "kind": "audit",
        "key": uuid.uuid4().hex,
        "live": live,
        "partial": partial,
        "complete": result.settings["complete"],
        "count": len(details.examples) // len(models),
        "classes": list(details.class_names),
        "notes": list(result.notes),
        "title": audit_title(details),
        "models": models,
        "headlines": list(headlines(details)),
        "findings": [_card(lead, details.classes) for lead in listed[: SHORT_LIST if partial else _CARDS]],
        "findingCount": len(listed),
        "shortList": SHORT_LIST,
        "ownConcepts": bool(result.settings["n"]),
        "columns": columns,
        "sheets": [_sheet(audit, details, columns) for audit in details.classes],
        "confusions": [_confusion(result.confusion.loc[model, "examples"]) for model in models],
        "groups": _table(worst_groups(details, result.groups)),
        "changes": [_table(effect_changes(details)), _table(accuracy_changes(details, result.accuracy_differences))]
        if len(models) > 1
        else [],
        "howToRead": how_to_read.AUDIT,
        "notTested": list(result.not_tested),
        "method": method_sentences(details),
    }
    return plain(shown)


def sheet_state(audit: ClassRecord) -> ConceptState:
    """The classes' names are the audit's, which a thousand sheets need not repeat."""
    no_map = "An audit draws no maps. For those, call ics.explore on this class's examples."
    return {**ConceptSnapshot.of_result(class_with_readings(audit)).state, "classes": [], "noMap": no_map}


def mistaken(audit: ClassRecord, predicted: int) -> list[int]:
    """The examples with this answer that the model is most wrong about."""
    examples = audit.concepts.examples
    return examples["probability"][examples["predicted"] == predicted].nsmallest(_MISTAKES_SHOWN).index.tolist()


def mistake(result: AuditResult, model: int, target: int, predicted: int) -> MistakeDetail:
    details, name = audit_record(result), list(result.settings["models"])[model]
    sheet = next((i for i, one in enumerate(details.classes) if (one.model, one.target) == (name, target)), None)
    true, answer = (class_words(details.class_names[index]) for index in (target, predicted))
    count, total = (
        result.confusion.at[(name, target, predicted), "examples"],
        result.accuracy.at[(name, target), "examples"],
    )
    audit = None if sheet is None else details.classes[sheet]
    told = set_apart(details, result.mistakes, audit, predicted) if audit else [("This class was not audited.", None)]
    return {
        "sheet": sheet,
        "title": f"{count:,} of {total:,} examples of {true} taken for {answer}",
        "sentences": [sentence for sentence, _ in told],
        "concepts": [_sample(cell) for _, cell in told],
        "pictures": [_picture(audit, index) for index in mistaken(audit, predicted)] if audit else [],
    }


def table(result: AuditResult) -> pd.DataFrame:
    rows = result.overview.reset_index()
    rows.insert(2, "class", [audit_record(result).class_names[target] for target in rows["target"]])
    return rows
