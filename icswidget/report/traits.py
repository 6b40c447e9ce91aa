"""The concepts and cues that one example has, in a few words each."""

from typing import NamedTuple

import numpy as np

from icswidget.auditing.records import AuditRecord, Cell
from icswidget.cues.columns import ColumnCue
from icswidget.effects.effect import SIGNIFICANT
from icswidget.explaining.record import ConceptRecord
from icswidget.report.concepts import wording_of
from icswidget.report.cues import class_name, cue_words
from icswidget.report.titles import label_of
from icswidget.support.wording import fixed, signed

_MOST = 6
_LEAST = 0.02  # of an effect on the example, for it to be worth a place
NO_TRAITS = "None of the concepts or cues that were tested is shown to matter in this example."


class Trait(NamedTuple):
    title: str
    words: str
    flagged: bool = False
    concept: int | None = None  # its position in the example's own record
    size: float = 0.0


def _own(record: ConceptRecord, concept: int, example: int, title: str, flagged: bool = False) -> Trait:
    fall = float(record.effects[concept].local[example])
    subject = wording_of(record).subject
    before = record.examples["probability"].iat[example]
    change = "without it" if record.rows[concept].is_removal else "with it changed"
    words = f"{change}, {subject} goes from {fixed(before)} to {fixed(before - fall)}"
    if np.isnan(fall):
        effect = record.effects[concept]
        size = effect.value if effect.is_clear else 0.0
        return Trait(title, f"speaks {'against' if size < 0 else 'for'} {subject}", flagged, concept, abs(size))
    if not record.effects[concept].is_measured:
        words += ", by an estimate"
    return Trait(title, words, flagged, concept, abs(fall))


def _has(record: ConceptRecord, concept: int, example: int) -> bool:
    """Every example has what an edit changes, such as colour, so that counts only where it matters."""
    effect = record.effects[concept]
    if regions := record.regions[concept]:
        return bool(regions.areas[example])
    return bool(effect.has[example] > 0.5) and record.rules.is_notable(effect.local[example])


def _leading(traits: list[Trait]) -> list[Trait]:
    worthy = [trait for trait in traits if trait.flagged or trait.size >= _LEAST]
    return sorted(worthy, key=lambda trait: (not trait.flagged, -trait.size))[:_MOST]


def traits_of(record: ConceptRecord, example: int) -> list[Trait]:
    traits = []
    for concept, label in enumerate(map(label_of, record.names, record.regions)):
        scores = record.local.iloc[example * len(record.rows) + concept]
        if _has(record, concept, example):
            traits.append(_own(record, concept, example, label))
        elif scores["verdict"] in SIGNIFICANT and scores["presence"] > 0 and not record.effects[concept].is_measured:
            words = f"{scores['verdict']} {wording_of(record).subject}, by its ICS of {signed(scores['ics'], 2)}"
            traits.append(Trait(label, words, False, concept, abs(scores["ics"])))
    return _leading(traits)


def traits_in_audit(
    audit: AuditRecord, cells: list[Cell], record: ConceptRecord, example: int, foreign: list[Cell]
) -> list[Trait]:
    """`cells` and `record` are of the example's own class, and `foreign` what it has of the class it is taken for."""
    model = cells[0].of_class.model
    flags = {cell.name for cell in audit.flagged if cell.of_class.model == model and cell.test.swap}
    traits = []
    for cell in cells:
        cue = cell.test.swap and cell.test.swap.cue
        if isinstance(cue, ColumnCue):  # it is flagged in one class for all, and one row's swap is a matter of luck
            if cell.name in flags:
                value = dict(record.previews[example].get("row", ())).get(cue.column)
                title = cue_words(cue) if value is None else f"{cue.column} = {value}"
                traits.append(Trait(title, "the model's answers follow this column", flagged=True))
        elif cell.test.has[example] == 1 if cue or cell.regions else _has(record, cell.place, example):
            title = cue_words(cue) if cue else label_of(cell.name, cell.regions)
            traits.append(_own(record, cell.place, example, title, cell in audit.flagged))
    for cell in foreign:
        name = class_name(audit, cell.of_class.target)
        title = cue_words(cell.test.swap.cue) if cell.test.swap else f"{name}'s {label_of(cell.name, cell.regions)}"
        if cell in audit.flagged or (cell.effect.is_clear and cell.effect.value > 0):
            traits.append(Trait(title, f"speaks for {name}", cell in audit.flagged, None, cell.effect.size))
    return _leading(traits)
