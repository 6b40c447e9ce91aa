"""An audit's conclusions: every test corrected over the whole table, and the findings in the order of importance."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from icswidget.auditing.differences import effect_differences
from icswidget.auditing.flags import is_repeat, weight, with_flags
from icswidget.auditing.groups import with_gaps
from icswidget.auditing.records import Accuracy, AuditRecord, Basis, Cell, ClassRecord, Finding
from icswidget.auditing.rules import AuditRules
from icswidget.cav.score_tables import verdicts
from icswidget.cues.answers import Swap
from icswidget.cues.columns import ColumnCue
from icswidget.cues.cue import Kind
from icswidget.cues.finders import PICTURE_KINDS
from icswidget.effects.effect import SIGNIFICANT, Evidence
from icswidget.effects.result import Note
from icswidget.models.labels.doubts import doubt_about
from icswidget.support.statistics import Array, adjust


def conclude(audit: AuditRecord) -> AuditRecord:
    classes = with_flags(audit.replace(classes=_corrected_over_all(audit.classes)))
    differences = effect_differences(classes, audit.settings["seed"], audit.rules) if len(audit.models) > 1 else []
    notes = [*audit.notes, *label_doubts(audit), *_common_notes(classes)]
    audit = audit.replace(classes=classes, differences=differences, notes=notes, group_counts=with_gaps(audit))
    return audit.replace(findings=_findings(audit))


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
    if cell.effect.evidence is Evidence.UNADJUSTED and not cell.row.basis:  # format 9's rule, which had no bounds
        return max(cell.effect.p, cell.of_class.concepts.summary.at[cell.name, "encoded_p_adjusted"])
    return cell.row.effect.p


def _with_p_values(of_class: ClassRecord, of_effects: Array, of_ics: Array, of_absences: Array) -> ClassRecord:
    concepts = of_class.concepts
    rules = concepts.rules
    effects = [rules.judge_at(effect, float(p)) for effect, p in zip(concepts.effects, of_effects, strict=True)]
    summary = concepts.summary.loc[concepts.names].assign(p_adjusted=of_ics)
    encoded = summary["encoded_p_adjusted"].to_numpy()
    summary["verdict"] = verdicts(summary["ics"].to_numpy(), of_ics, encoded, rules.alpha)
    concepts = concepts.with_effects(effects).with_ics(summary)
    by_absence = {}
    for cell, scores, p in zip(of_class.cells, concepts.summary.itertuples(), of_absences, strict=True):
        fall = cell.test.absence.fall
        if p <= rules.alpha and abs(fall) >= rules.notable:
            by_absence[cell.name] = fall
        elif cell.effect.evidence is not Evidence.ADJUSTED and scores.verdict in SIGNIFICANT and scores.presence < 0:
            by_absence[cell.name] = scores.ics
    return of_class.replace(concepts=concepts, by_absence=by_absence)


def _is_flagged(cell: Cell) -> bool:
    """An estimate from annotations must itself be more than chance. A pasting speaks for itself."""
    if cell.test.swap:
        return cell.test.is_typical
    if not cell.test.is_typical or not (cell.test.pasted or cell.effect.is_clear):
        return False
    # A found group of words that holds a flagged word would only repeat it.
    return not cell.regions or not any(test.is_typical and test.word for test in cell.of_class.tests)


def _flips_enough(swap: Swap, rules: AuditRules) -> bool:
    """Where columns act together, one's control flips as many answers as its swap. It matters all the same."""
    answers = swap.swapped
    if swap.control is None or answers.flips.sum() < rules.fewest_listed:
        return False
    return swap.flipped >= rules.least_listed or answers.share(answers.flips) >= rules.large


def _matters(cell: Cell, audit: AuditRecord) -> bool:
    """A cue with no flag gets only a line of the checklist if it is a picture's, or if the user gave concepts."""
    effect = cell.effect
    if swap := cell.test.swap:
        is_told = cell.kind in PICTURE_KINDS or not audit.settings["n"] or is_repeat(swap, cell.of_class, audit.rules)
        return not is_told and _flips_enough(swap, audit.rules)
    if audit.falls_to_default(cell):
        return False
    # A picture's edit that was run unasked has had no sham unless its mean is clear.
    is_unchecked = audit.settings["n"] is not None and Kind.STYLE in audit.kinds and cell.kind is Kind.EDIT
    if effect.cancels and cell.test.full and not is_unchecked:
        return True
    return effect.is_clear and abs(effect.value) >= cell.rules.notable


def _one_for_each_column(cells: Sequence[Cell], audit: AuditRecord) -> list[Cell]:
    """Every class swaps the same column. It stands once, for the class that its values mark or else flip most."""

    def claim(cell: Cell) -> tuple[bool, bool, float]:
        swap = cell.test.swap
        assert swap is not None and isinstance(swap.cue, ColumnCue)
        is_marked = len(audit.class_names) == 2 and swap.cue.marked == cell.of_class.target
        return cell.test.is_typical, is_marked, swap.flipped

    alike: defaultdict[object, list[Cell]] = defaultdict(list)
    for cell in cells:
        is_column = cell.test.swap and isinstance(cell.test.swap.cue, ColumnCue) and not audit.is_multilabel
        alike[(cell.of_class.model, cell.name) if is_column else cell].append(cell)
    return [max(same, key=claim) if len(same) > 1 else same[0] for same in alike.values()]


def _findings(audit: AuditRecord) -> list[Finding]:
    """List possible shortcuts, then other cues, then clear effects, then bounded ones, each from the largest."""

    def rank(cell: Cell) -> tuple[bool, int, float, bool, float]:
        is_rough = cell.effect.evidence is Evidence.UNADJUSTED
        is_flagged = _is_flagged(cell)
        # In a table, the user's own name for a leak says more than that of the column that it lies in.
        leads = is_flagged and cell.kind is Kind.ANNOTATION and Kind.STYLE not in audit.kinds
        return not is_flagged, 0 if leads else 1 if cell.test.swap else 2, -weight(cell), is_rough, -cell.effect.size

    cells = _one_for_each_column([cell for cell in audit.cells if _is_flagged(cell) or _matters(cell, audit)], audit)
    places = {of_class: place for place, of_class in enumerate(audit.classes)}
    ranked = sorted(cells, key=rank)
    return [Finding(places[cell.of_class], cell.place, _is_flagged(cell), _accuracy(cell)) for cell in ranked]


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


def label_doubts(audit: AuditRecord) -> Iterator[str]:
    """Give the warnings for labels that the models' answers put in doubt."""
    examples, models = audit.examples, audit.models
    for model in models:
        labels = examples.loc[model, "label"].to_numpy()
        predicted = examples.loc[model, "predicted"].to_numpy()
        share = np.mean(labels == predicted)
        chance = 1 / (2 if audit.is_multilabel else max(2, len(set(labels))))
        if share < min(0.5, 1.5 * chance):
            yield (
                f"{'The model' if len(models) == 1 else model} is right on only {share:.0%} of the "
                "examples. Check that the labels follow the order of its outputs, and that preprocess is its own."
            )
        if not audit.is_multilabel and (doubt := doubt_about(labels, predicted, audit.class_names, None)):
            yield doubt if len(models) == 1 else f"For {model}: {doubt}"


def _common_notes(classes: Sequence[ClassRecord]) -> list[Note]:
    """Pick those of the classes' own notes that hold for as many as there are classes."""
    distinct = [{repr(note): note for note in of_class.concepts.notes} for of_class in classes]
    counts = Counter(key for notes in distinct for key in notes)
    needed = len({of_class.target for of_class in classes})
    return list({key: note for notes in distinct for key, note in notes.items() if counts[key] >= needed}.values())
