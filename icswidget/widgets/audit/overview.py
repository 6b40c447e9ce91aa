"""An audit's table of every class and concept, as it is drawn and as it is exported."""

from typing import Literal

import numpy as np
import pandas as pd

from icswidget.api.audit_result import AuditResult, audit_record
from icswidget.auditing.records import AuditRecord, Cell
from icswidget.cues.cue import Kind
from icswidget.discovery.masks import is_numbered
from icswidget.effects.effect import Evidence
from icswidget.report.audit import provenance
from icswidget.report.titles import title_of
from icswidget.widgets.audit import protocol
from icswidget.widgets.audit.pictures import concept_picture
from icswidget.widgets.concepts.orders import best_examples

_PICTURED = 36  # found concepts, in the whole table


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


def _is_own(cell: Cell) -> bool:
    """Say whether a concept was found in its class, so that its number means nothing in any other."""
    return bool(cell.regions and is_numbered(cell.name))


def _label(cell: Cell) -> str | None:
    if _is_own(cell):
        return title_of(cell.name, cell.regions)
    if cell.test.word:
        return f"\u201c{cell.test.word}\u201d"
    if cell.kind is Kind.PHRASE:
        return f"\u201c{cell.name}\u201d"
    return cell.name.removeprefix("a ") if cell.kind is Kind.STYLE else None


def _cell(audit: AuditRecord, cell: Cell, with_picture: bool) -> protocol.OverviewCell:
    best = best_examples(cell.of_class.concepts, cell.place, 1) if with_picture else []
    return {
        "concept": cell.name,
        "label": _label(cell),
        "picture": concept_picture(cell, best[0]) if best else None,
        "effect": cell.effect.value,
        "state": _state_of(cell),
        "absent": cell.of_class.by_absence.get(cell.name),
        "shortcut": cell in audit.flagged,
    }


def sheets(audit: AuditRecord, columns: list[str]) -> list[protocol.Sheet]:
    regions = [cell for cell in audit.cells if cell.regions and cell.regions.unit == "cell" and _is_own(cell)]
    mattering = [cell for cell in regions if _state_of(cell) == "clear"]
    with_pictures = set(sorted(mattering, key=lambda cell: -cell.effect.size)[:_PICTURED])
    described: list[protocol.Sheet] = []
    for of_class in audit.classes:
        shared = {cell.test.column: _cell(audit, cell, False) for cell in of_class.cells if not _is_own(cell)}
        described.append(
            {
                "model": audit.models.index(of_class.model),
                "target": of_class.target,
                "examples": len(of_class.positions),
                "accuracy": float(of_class.right.mean()),
                "cells": [shared.get(column) for column in columns],
                "found": [_cell(audit, cell, cell in with_pictures) for cell in of_class.cells if _is_own(cell)],
            }
        )
    return described


def shared_columns(audit: AuditRecord) -> list[str]:
    """Those with a flag lead. The rest follow by their clear effects, or by the answers that they flip."""
    ranks: dict[str, tuple[bool, float]] = {}
    for cell in audit.cells:
        if not _is_own(cell):
            answers = cell.test.swap and cell.test.swap.swapped
            flips = answers.share(answers.flips) if answers else 0.0
            rank = cell in audit.flagged, max(flips, cell.effect.size if cell.effect.is_clear else 0.0)
            ranks[cell.test.column] = max(rank, ranks.get(cell.test.column, rank))
    return sorted(ranks, key=lambda column: ranks[column], reverse=True)


def headings(audit: AuditRecord, columns: list[str]) -> list[str]:
    """A class's second style or phrase has a column of its own, whose number would say nothing."""
    kinds = {cell.test.column: cell.kind.value for cell in audit.cells if cell.test.column != cell.name}
    return [kinds[column] if column.rpartition(" ")[0] == kinds.get(column) else column for column in columns]


def _verdict(audit: AuditRecord, cell: Cell) -> str:
    if cell in audit.flagged:
        return "flagged"
    if np.isnan(cell.effect.value):
        return "not_tested"
    return cell.effect.verdict.value if cell.test.full else "stopped_early"


def overview_table(result: AuditResult) -> pd.DataFrame:
    """Here `verdict` is the audit's own. That of the ICS, which few rows have, is `ics_verdict`."""
    audit = audit_record(result)
    cells = audit.cells
    rows = result.overview.reset_index().rename(columns={"verdict": "ics_verdict"})
    first = {
        "class": [audit.class_names[target] for target in rows["target"]],
        "title": [title_of(cell.name, cell.regions) for cell in cells],
        "kind": [cell.kind.value for cell in cells],
        "shortcut": [cell in audit.flagged for cell in cells],
        "verdict": [_verdict(audit, cell) for cell in cells],
        "flipped": [cell.test.swap.flipped if cell.test.swap else np.nan for cell in cells],
    }
    leading = ["model", "target", "class", "concept", "title", "kind", "shortcut", "verdict", "flipped"]
    rows = rows.assign(**first, audit=provenance(audit))
    rows["ics_verdict"] = rows["ics_verdict"].where(rows["ics"].notna())
    return rows[[*leading, *rows.columns.drop(leading)]]
