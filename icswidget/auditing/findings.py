"""An audit's conclusions: every test corrected over the whole table, and the findings in the order of importance."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from icswidget.auditing.differences import effect_differences
from icswidget.auditing.flags import weight, with_flags
from icswidget.auditing.records import Accuracy, AuditRecord, Basis, Cell, ClassRecord, Finding
from icswidget.cav.score_tables import verdicts
from icswidget.effects.effect import SIGNIFICANT, Evidence
from icswidget.effects.result import Note
from icswidget.models.labels.doubts import doubt_about
from icswidget.support.statistics import Array, adjust


def conclude(audit: AuditRecord) -> AuditRecord:
    classes = with_flags(_corrected_over_all(audit.classes), audit.rules)
    differences = effect_differences(classes, audit.settings["seed"], audit.rules) if len(audit.models) > 1 else []
    notes = [*audit.notes, *label_doubts(audit.examples, audit.class_names), *_common_notes(classes)]
    return audit.replace(classes=classes, findings=_findings(classes, audit), differences=differences, notes=notes)


def _corrected_over_all(classes: Sequence[ClassRecord]) -> list[ClassRecord]:
    """Correct the p-values of effects, of ICS and of absences, each over every cell of every class and model."""
    cells = [cell for of_class in classes for cell in of_class.cells]
    correction = classes[0].concepts.rules.correction
    ends = np.cumsum([len(of_class.tests) for of_class in classes])

    def corrected_by_class(p_values: list[float]) -> list[Array]:
        return np.split(adjust(np.array(p_values), correction), ends[:-1])

    of_effects = corrected_by_class([_effect_p(cell) for cell in cells])
    of_ics = corrected_by_class([cell.of_class.concepts.summary.at[cell.name, "p_value"] for cell in cells])
    of_absences = corrected_by_class([cell.test.absence.p for cell in cells])
    return list(map(_with_p_values, classes, of_effects, of_ics, of_absences))


def _effect_p(cell: Cell) -> float:
    if cell.effect.evidence is Evidence.UNADJUSTED:  # a shift that no probe can find is noise
        return max(cell.effect.p, cell.of_class.concepts.summary.at[cell.name, "encoded_p_adjusted"])
    return cell.row.effect.p


def _with_p_values(of_class: ClassRecord, of_effects: Array, of_ics: Array, of_absences: Array) -> ClassRecord:
    concepts = of_class.concepts
    rules = concepts.rules
    effects = [rules.judge_at(effect, float(p)) for effect, p in zip(concepts.effects, of_effects, strict=True)]
    summary = concepts.summary.loc[concepts.names].assign(p_adjusted=of_ics)
    encoded = summary["encoded_p_adjusted"].to_numpy()
    summary["verdict"] = verdicts(summary["ics"].to_numpy(), of_ics, encoded, rules.alpha)
    by_absence = {}
    for cell, scores, p in zip(of_class.cells, summary.itertuples(), of_absences, strict=True):
        fall = cell.test.absence.fall
        if p <= rules.alpha and abs(fall) >= rules.notable:
            by_absence[cell.name] = fall
        elif cell.effect.evidence is not Evidence.ADJUSTED and scores.verdict in SIGNIFICANT and scores.presence < 0:
            by_absence[cell.name] = scores.ics
    return of_class.replace(concepts=concepts.with_effects(effects).replace(summary=summary), by_absence=by_absence)


def _is_flagged(cell: Cell) -> bool:
    """An estimate from annotations must itself be more than chance. A pasting speaks for itself."""
    if cell.test.swap:
        return cell.test.is_typical
    if not cell.test.is_typical or not (cell.test.pasted or cell.effect.is_clear):
        return False
    # A found group of words that holds a flagged word would only repeat it.
    return not cell.regions or not any(test.is_typical and test.word for test in cell.of_class.tests)


def _matters(cell: Cell, audit: AuditRecord) -> bool:
    """A cue with no flag gets a line of the checklist instead."""
    effect = cell.effect
    if cell.test.swap or not effect.is_clear or abs(effect.value) < cell.rules.notable:
        return False
    return not audit.falls_to_default(cell)


def _findings(classes: Sequence[ClassRecord], audit: AuditRecord) -> list[Finding]:
    """List possible shortcuts, then the other clear effects, then rough estimates, each with the largest first."""
    findings = []
    for index, of_class in enumerate(classes):
        for cell in of_class.cells:
            flagged = _is_flagged(cell)
            if flagged or _matters(cell, audit):
                findings.append(Finding(index, cell.place, flagged, _accuracy(cell)))

    def rank(finding: Finding) -> tuple[bool, float, bool, float]:
        cell = classes[finding.of_class].cells[finding.place]
        is_rough = cell.effect.evidence is Evidence.UNADJUSTED
        return not finding.shortcut, -weight(cell), is_rough, -abs(cell.effect.value)

    return sorted(findings, key=rank)


def _accuracy(cell: Cell) -> Accuracy:
    if swap := cell.test.swap:
        count = len(swap.swapped.examples)
        return Accuracy(Basis.SWAPPED, *swap.accuracy, count, count)
    right = cell.of_class.right
    has = cell.test.has
    without = cell.test.right_without
    tried = ~np.isnan(without) & (has != 0)
    if tried.any():
        basis = Basis.ALL if tried.all() else Basis.HAVING
        if (np.isnan(without) & (has != 0)).any():
            basis = Basis.SAMPLE
        count = int(tried.sum())
        return Accuracy(basis, _share(right[tried]), _share(without[tried]), count, count)
    having = right[has == 1]
    lacking = right[has == 0]
    basis = Basis.ANNOTATED if np.isnan(has).any() else Basis.SPLIT
    return Accuracy(basis, _share(having), _share(lacking), len(having), len(lacking))


def _share(right: Array) -> float:
    return float(right.mean()) if len(right) else np.nan


def label_doubts(examples: pd.DataFrame, names: Sequence[str]) -> Iterator[str]:
    """Give the warnings for labels that the models' answers put in doubt."""
    models = examples.index.unique("model")
    for model in models:
        labels = examples.loc[model, "label"].to_numpy()
        predicted = examples.loc[model, "predicted"].to_numpy()
        share = np.mean(labels == predicted)
        chance = 1 / max(2, len(set(labels)))
        if share < min(0.5, 1.5 * chance):
            yield (
                f"{'The model' if len(models) == 1 else model} is right on only {share:.0%} of the "
                "examples. Check that the labels follow the order of its outputs, and that preprocess is its own."
            )
        if doubt := doubt_about(labels, predicted, names, None):
            yield doubt if len(models) == 1 else f"For {model}: {doubt}"


def _common_notes(classes: Sequence[ClassRecord]) -> list[Note]:
    """Pick those of the classes' own notes that hold for as many as there are classes."""
    distinct = [{repr(note): note for note in of_class.concepts.notes} for of_class in classes]
    counts = Counter(key for notes in distinct for key in notes)
    needed = len({of_class.target for of_class in classes})
    return list({key: note for notes in distinct for key, note in notes.items() if counts[key] >= needed}.values())
