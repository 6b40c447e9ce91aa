"""An audit's result in the shapes that the front end draws."""

import re
import uuid
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd

from icswidget.api.audit_result import AuditResult, audit_record, findings_in_words
from icswidget.auditing.records import AuditRecord, Cell, ClassRecord
from icswidget.cues.cue import Kind
from icswidget.effects.effect import Evidence
from icswidget.explaining.record import ConceptRecord
from icswidget.report import audit_tables, captions
from icswidget.report.audit import audit_title, headlines
from icswidget.report.findings import SHORT_LIST, FindingWords, short_list
from icswidget.report.found import description
from icswidget.report.groups import group_sentences, group_tables
from icswidget.report.next_steps import lines_to_copy, remedy
from icswidget.report.word_table import WordTable
from icswidget.storage.audit import EDITED_KEPT
from icswidget.widgets.audit import decision, protocol
from icswidget.widgets.concepts.protocol import ConceptState
from icswidget.widgets.concepts.view import region_of, stored_state
from icswidget.widgets.wire import plain

_CARDS = 24
_PICTURES = 4  # on a card
_MISTAKES_SHOWN = 6
_MATRIX = 15  # the most true classes in a confusion matrix
_FURTHER_COLUMNS = 3  # that even a full matrix has, for answers that are none of its true classes


def _picture(of_class: ClassRecord, index: int) -> protocol.Picture:
    preview = of_class.concepts.previews[index]
    name = of_class.concepts.examples.at[index, "name"]
    return {"index": index, "name": name, "preview": preview, "region": None, "words": None, "after": None}


def _concept_picture(cell: Cell, index: int) -> protocol.Picture:
    """Show a concept in an example: by its region, by its word, or beside the example as its edit leaves it."""
    picture = _picture(cell.of_class, index)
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
        return cell.regions.best(_PICTURES)
    sizes = np.nan_to_num(cell.effect.local * np.sign(cell.effect.value))
    ranked = [index for index in np.argsort(-sizes, kind="stable").tolist() if cell.test.has[index] != 0]
    edited_count = _edited_count(cell)
    edited = [index for index in ranked if index < edited_count]
    return edited[: _PICTURES // 2] if edited else ranked[:_PICTURES]


def _leading_flips(cell: Cell) -> float | None:
    if cell.test.swap:
        return cell.test.swap.flipped
    return cell.effect.flip_rate if cell.effect.cancels else None


def _card(audit: AuditRecord, words: FindingWords) -> protocol.FindingCard:
    cell = words.cell
    steps: protocol.NextSteps | None = None
    if words.finding.shortcut:
        steps = {"remedy": remedy(audit, cell), "lines": lines_to_copy(audit, cell)}
    return {
        "sheet": words.finding.of_class,
        "concept": cell.name,
        "title": words.title,
        "reading": words.reading,
        "shortcut": words.finding.shortcut,
        "effect": cell.effect.value,
        "columns": cell.regions.columns if cell.regions else [*cell.row.columns, cell.name.partition("=")[0]],
        "pictures": [_concept_picture(cell, index) for index in pictured(cell)],
        "flipped": _leading_flips(cell),
        "swapped": decision.swapped_examples(audit, cell),
        "nextSteps": steps,
    }


def _sample(cell: Cell | None) -> protocol.Sample | None:
    if not cell or not cell.regions:
        return None
    best = cell.regions.best(1)
    return {"picture": _concept_picture(cell, best[0]), "description": description(cell.regions)} if best else None


def _state_of(cell: Cell) -> Literal["clear", "unclear", "rough", "glance", "wide", "lacking", "missing"]:
    effect = cell.effect
    if effect.evidence is Evidence.MEASURED and (effect.has == 0).any() and not np.nansum(effect.has):
        return "lacking"
    if np.isnan(effect.value):
        return "missing"
    if not cell.test.full:
        return "glance"
    if cell.is_too_large:
        return "wide"
    if effect.evidence is Evidence.UNADJUSTED:
        return "rough"
    return "clear" if effect.is_clear or cell.test.is_typical else "unclear"


def _label(cell: Cell) -> str | None:
    if cell.test.word:
        return f"\u201c{cell.test.word}\u201d"
    if cell.kind is Kind.PHRASE:
        return f"\u201c{cell.name}\u201d"
    return cell.name.removeprefix("a ") if cell.kind is Kind.STYLE else None


def _sheet(of_class: ClassRecord, audit: AuditRecord, columns: list[str]) -> protocol.Sheet:
    cells: dict[str, protocol.OverviewCell] = {}
    for cell in of_class.cells:
        cells[cell.test.column] = {
            "concept": cell.name,
            "label": _label(cell),
            "effect": cell.effect.value,
            "state": _state_of(cell),
            "absent": of_class.by_absence.get(cell.name),
            "shortcut": cell in audit.flagged,
        }
    return {
        "model": audit.models.index(of_class.model),
        "target": of_class.target,
        "examples": len(of_class.positions),
        "accuracy": float(of_class.right.mean()),
        "cells": [cells.get(column) for column in columns],
    }


def _columns(classes: Sequence[ClassRecord]) -> list[str]:
    """A class may lack some, so each goes after the one that it follows where it first occurs.

    A table's columns lead, from the one that flips most answers.
    """
    columns: list[str] = []
    for of_class in classes:
        place = 0
        for test in of_class.tests:
            if test.column not in columns:
                columns.insert(place, test.column)
            place = columns.index(test.column) + 1
    flips: defaultdict[str, float] = defaultdict(lambda: -1.0)
    for cell in chain.from_iterable(of_class.cells for of_class in classes):
        if cell.test.swap and cell.kind is Kind.COLUMN:
            answers = cell.test.swap.swapped
            flips[cell.test.column] = max(flips[cell.test.column], answers.share(answers.flips))
    return sorted(columns, key=lambda column: -flips[column])


def _confusion(counts: pd.Series) -> protocol.Confusion:
    """Make the matrix of the classes that are confused most. `counts` is by true and predicted class."""
    is_wrong = counts.index.get_level_values(0) != counts.index.get_level_values(1)
    mistakes = list(counts[is_wrong].sort_values(ascending=False, kind="stable").index)
    totals = counts.groupby(level=0).sum()
    most_confused_first = dict.fromkeys(chain(*mistakes, totals.index))
    rows = sorted([target for target in most_confused_first if target in totals.index][:_MATRIX])
    further = dict.fromkeys(predicted for target, predicted in mistakes if target in rows and predicted not in rows)
    columns = rows + list(further)[: max(_FURTHER_COLUMNS, _MATRIX - len(rows))]
    matrix = counts.unstack(fill_value=0).reindex(index=rows, columns=columns, fill_value=0)
    return {
        "rows": rows,
        "columns": columns,
        "counts": matrix.assign(rest=totals[rows] - matrix.sum(axis=1)).to_numpy().tolist(),
        "totals": totals[rows].tolist(),
        "caption": captions.confusion_caption(len(rows), len(totals)),
        "largest": mistakes[0] if mistakes else None,
    }


def _text_table(table: WordTable) -> protocol.TextTable:
    samples = [_sample(cell) for cell in table.about]
    return {"caption": table.caption, "head": table.head, "rows": table.rows, "concepts": samples}


def state(result: AuditResult, *, live: bool, partial: bool = False) -> protocol.AuditState:
    audit = audit_record(result)
    columns = _columns(audit.classes)
    findings = short_list(findings_in_words(result))
    changes = []
    if len(audit.models) > 1:
        changes.append(audit_tables.effect_changes(audit))
        changes.append(audit_tables.accuracy_changes(audit, result.accuracy_differences))
    shown: protocol.AuditState = {
        "kind": "audit",
        "key": uuid.uuid4().hex,
        "live": live,
        "partial": partial,
        "complete": result.settings["complete"],
        "count": audit.example_count,
        "classes": list(audit.class_names),
        "notes": list(result.notes),
        "title": audit_title(audit),
        "models": audit.models,
        "headlines": list(headlines(audit)),
        "accuracies": decision.accuracy_bars(audit),
        "checklist": decision.check_lines(audit),
        "findings": [_card(audit, words) for words in findings[: SHORT_LIST if partial else _CARDS]],
        "findingCount": len(findings),
        "shortList": SHORT_LIST,
        "ownConcepts": bool(result.settings["n"]) and any(cell.regions for cell in audit.cells),
        "columns": columns,
        "sheets": [_sheet(of_class, audit, columns) for of_class in audit.classes],
        "confusions": [_confusion(result.confusion.loc[model, "examples"]) for model in audit.models],
        "groups": _text_table(audit_tables.worst_groups(audit, result.groups)),
        "gaps": group_sentences(audit),
        "byGroup": [_text_table(table) for table in group_tables(audit)],
        "changes": [_text_table(table) for table in changes],
        "howToRead": captions.HOW_TO_READ_AUDIT,
        "notTested": list(result.not_tested),
        "method": audit_tables.method_sentences(audit),
    }
    return plain(shown)


def sheet_state(record: ConceptRecord, with_items: bool = True) -> ConceptState:
    """Describe one class. The classes' names are the audit's, which a thousand sheets need not repeat."""
    previews = record.previews if with_items else ()
    return {**stored_state(record, previews), "classes": [], "noMap": captions.NO_MAP_IN_AUDIT}


def mistake(result: AuditResult, model: int, target: int, predicted: int) -> protocol.MistakeDetail:
    """Describe a cell of the confusion matrix, with the examples that the model is most wrong about."""
    audit = audit_record(result)
    name = audit.models[model]
    count = result.confusion.at[(name, target, predicted), "examples"]
    total = result.accuracy.at[(name, target), "examples"]
    title = captions.mistake_title(count, total, audit.class_names[target], audit.class_names[predicted])
    of_class = audit.of_class(name, target)
    if of_class is None:
        return {"sheet": None, "title": title, "sentences": [captions.NOT_AUDITED], "concepts": [None], "pictures": []}
    differences = audit_tables.set_apart(audit, result.mistakes, of_class, predicted)
    examples = of_class.concepts.examples
    worst = examples["probability"][examples["predicted"] == predicted].nsmallest(_MISTAKES_SHOWN)
    return {
        "sheet": audit.classes.index(of_class),
        "title": title,
        "sentences": [sentence for sentence, _ in differences],
        "concepts": [_sample(cell) for _, cell in differences],
        "pictures": [_picture(of_class, index) for index in worst.index.tolist()],
    }


def table(result: AuditResult) -> pd.DataFrame:
    rows = result.overview.reset_index()
    rows.insert(2, "class", [audit_record(result).class_names[target] for target in rows["target"]])
    return rows
