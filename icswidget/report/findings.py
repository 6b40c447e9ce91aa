"""An audit's findings, and the differences between two models, as sentences that need no manual."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icswidget.auditing.records import Accuracy, AuditRecord, Basis, Cell, Change, ClassRecord, Difference, Finding
from icswidget.auditing.rules import AuditRules
from icswidget.cues.cue import Kind
from icswidget.effects.effect import Evidence
from icswidget.explaining.record import ConceptRecord
from icswidget.report.concepts import with_readings, wording_of
from icswidget.report.cues import cue_sentences, cue_title
from icswidget.report.effects import flip_words, flips_sentence, removal_sentences
from icswidget.report.found import content_sentence
from icswidget.report.item_effects import basis_sentences
from icswidget.report.titles import label_of
from icswidget.support.statistics import share_interval
from icswidget.support.wording import first_few, fixed, model_words, plural, signed

SHORT_LIST = 6  # findings

_TAKING_OUT = {"cell": "Covering {}", "word": "Taking out {}", "column": "Replacing the columns of {}"}
_WHOLE = {"cell": "the area", "word": "the words", "column": "the columns"}
_EVIDENCE = {
    Evidence.ADJUSTED: "estimated from annotations",
    Evidence.UNADJUSTED: "estimated from items and negatives",
}
_SEEN_BACKWARDS = {Change.GONE: "absent", Change.MOSTLY_GONE: "mostly absent"}
_WORTH_TELLING = 0.5  # the share of other classes' examples that a concept with no flag must turn


class FindingWords(NamedTuple):
    finding: Finding
    cell: Cell
    title: str
    sentence: str  # the main one
    more: str

    @property
    def reading(self) -> str:
        return f"{self.sentence} {self.more}".rstrip()

    @property
    def size(self) -> str:
        """Its number, in a few words."""
        effect = self.cell.effect
        if swap := self.cell.test.swap:
            return f"{swap.swapped.flips.sum():,} of {swap.swapped.right:,} right answers go wrong"
        return flip_words(effect) if effect.cancels else f"effect {signed(effect.value, 2)}"


def subject_of(of_class: ClassRecord) -> str:
    return wording_of(of_class.concepts).subject


def cell_label(cell: Cell) -> str:
    return label_of(cell.name, cell.regions)


def finding_words(audit: AuditRecord) -> list[FindingWords]:
    described = []
    for finding in audit.findings:
        cell = audit.cell(finding)
        where = f"In {model_words(cell.of_class.model)}, " if audit.differences else ""
        first, *sentences = cue_sentences(audit, cell) if cell.test.swap else _of_concept(cell, finding)
        if difference := audit.difference(cell):
            sentences.append(_in_other_model(audit, difference, cell))
        title = _opening(
            where, cue_title(audit, cell) if cell.test.swap else _title(cell, finding.shortcut, audit.rules)
        )
        more = " ".join(filter(None, sentences))
        described.append(FindingWords(finding, cell, title, _opening(where, first or ""), more))
    return described


def _of_concept(cell: Cell, finding: Finding) -> list[str | None]:
    return [
        _effect(cell),
        *removal_sentences(cell.effect),
        content_sentence(cell.regions) if cell.regions else None,
        _enough(cell, finding.shortcut),
        _accuracy(finding.accuracy, cell),
    ]


def short_list(findings: Sequence[FindingWords]) -> list[FindingWords]:
    """What several classes share, such as an edit or a style, stands once for each model."""
    alike: defaultdict[object, list[FindingWords]] = defaultdict(list)
    for words in findings:
        alike[_shared_as(words)].append(words)
    merged = []
    for first, *rest in alike.values():
        if rest and first.cell.test.swap:
            others = [subject_of(words.cell.of_class) for words in rest]
            verb = "is flagged" if first.finding.shortcut else "holds"
            first = first._replace(sentence=f"{first.sentence} The same {verb} for {first_few(others)}.")
        elif rest:
            others = [f"{subject_of(words.cell.of_class)} ({signed(words.cell.effect.value, 2)})" for words in rest]
            first = first._replace(more=f"{first.more} It also has an effect on {first_few(others)}.".lstrip())
        merged.append(first)
    return merged


def _shared_as(words: FindingWords) -> object:
    cell = words.cell
    if cell.kind is Kind.SURROUNDINGS:
        return cell.of_class.model, cell.kind
    if cell.kind in (Kind.FORMAT, Kind.COLUMN):
        return cell.of_class.model, cell.name, words.finding.shortcut
    if cell.kind is Kind.PHRASE:
        return cell
    if cell.kind is not Kind.STYLE and (words.finding.shortcut or cell.regions or cell.test.word):
        return cell
    return cell.of_class.model, cell.name, cell.effect.value > 0


def _opening(where: str, text: str) -> str:
    return where + text[0].lower() + text[1:] if where else text


def _name(cell: Cell) -> str:
    """A column of annotations may be named by any kind of word, such as "married"."""
    return cell_label(cell) if cell.effect.is_measured and not cell.row.basis else f"\u201c{cell.name}\u201d"


def _edit_name(cell: Cell) -> str:
    """An edit that sets or swaps something does not show which way a class rests on it."""
    return cell_label(cell) if cell.row.is_removal else f"the edit \u201c{cell.name}\u201d"


def _title(cell: Cell, flagged: bool, rules: AuditRules) -> str:
    if cell.effect.terms or cell.effect.cancels or not cell.row.is_removal:
        return f"The answer \u201c{subject_of(cell.of_class)}\u201d changes with {_edit_name(cell)}"
    raises = flagged or not cell.effect.value < 0
    if flagged or abs(cell.effect.value) >= rules.large:
        verb = "rests on" if raises else "is held back by"
    else:
        verb = "leans a little on" if raises else "is held back a little by"
    return f"The answer \u201c{subject_of(cell.of_class)}\u201d {verb} {_name(cell)}"


def _effect(cell: Cell) -> str:
    effect = cell.effect
    wording = wording_of(cell.of_class.concepts)
    if effect.terms or effect.cancels:
        return f"{flips_sentence(cell.row)} {wording.by_term(effect) if effect.terms else wording.hiding_mean(effect)}"
    if cell.regions:
        start = _TAKING_OUT[cell.regions.unit].format(cell_label(cell))
    elif not cell.row.is_removal:
        start = f"The edit \u201c{cell.name}\u201d" + (f" ({cell.row.action})" if cell.row.action else "")
    elif cell.row.action and not cell.test.word:
        start = f"Taking out {_name(cell)} ({cell.row.action})"
    else:
        start = f"Taking out {_name(cell)}"
    sign = 1 if effect.value >= 0 else -1
    verb = "lower" if sign > 0 else "raise"
    verb = f"{verb}s" if effect.is_measured else f"would {verb}"
    low, high = sorted([sign * effect.low, sign * effect.high])
    evidence = _EVIDENCE.get(effect.evidence, f"measured on {plural(int(effect.tested.sum()), 'example')}")
    sentence = (
        f"{start} {verb} the probability of {subject_of(cell.of_class)} by {fixed(abs(effect.value))} on average "
        f"({fixed(low)} to {fixed(high)}; {evidence})."
    )
    if cell.row.basis:
        sentence = f"{sentence} {basis_sentences(cell.row.basis)}"
    return sentence if effect.is_clear or effect.fails_recheck else f"{sentence} That alone could be chance."


def _enough(cell: Cell, flagged: bool) -> str | None:
    """Say whether the concept is enough to turn other classes into this one."""
    test = cell.test
    if not flagged and not (test.pasted and test.flip_rate >= _WORTH_TELLING):
        return None
    subject = subject_of(cell.of_class)
    sentences = []
    if test.pasted and cell.regions:
        area = cell.regions.areas[test.has == 1].mean()
        sentences.append(f"It takes up {area:.0%} of {_WHOLE[cell.regions.unit]}.")
    if test.pasted:
        onto = f"{plural(test.pasted, 'example')} of other classes"
        low, high = share_interval(round(test.flip_rate * test.pasted), test.pasted)
        share = f"{test.flip_rate:.0%} of them ({low:.0%} to {high:.0%})"
        sentences.append(f"Pasted onto {onto}, it turns {share} into {subject}.")
    else:
        share = f"{test.flip_rate:.0%} of other classes' examples"
        sentences.append(f"By the same estimate, it is enough to turn {share} into {subject}.")
    if flagged:
        sentences.append(f"Only you can say whether {subject} should depend on it.")
    return " ".join(sentences)


def _accuracy(accuracy: Accuracy, cell: Cell) -> str | None:
    """Say which examples it is counted on, where those are not all of the class's."""
    having = accuracy.examples_having
    examples = len(cell.of_class.positions)
    which = "that have it" if cell.row.is_removal else "that the edit changes"
    sample = f"a sample of {plural(having, 'example')}"
    counted = {
        Basis.ALL: plural(having, "example"),
        Basis.SAMPLE: f"{sample} {which}" if (cell.effect.has == 0).any() else sample,
        Basis.HAVING: f"the {having:,} of {examples:,} examples {which}",
    }
    if accuracy.basis in counted:
        before, after = ("with it", "without") if cell.row.is_removal else ("as given", "after the edit")
        shares = f"{accuracy.having:.0%} {before}, and {accuracy.lacking:.0%} {after}"
        return f"Accuracy on {counted[accuracy.basis]} is {shares}."
    noun = "annotated example" if accuracy.basis is Basis.ANNOTATED else "example"
    parts = []
    if having:
        parts.append(f"{accuracy.having:.0%} on the {plural(having, noun)} with it")
    if accuracy.examples_lacking:
        parts.append(f"{accuracy.lacking:.0%} on the {plural(accuracy.examples_lacking, noun)} without it")
    return f"Accuracy is {', and '.join(parts)}." if parts else None


def _in_other_model(audit: AuditRecord, difference: Difference, there: Cell) -> str:
    """Say what the model that `there` is not of does with the concept."""
    first, second = audit.pair(difference)
    sign = 1 if there == first else -1
    here = second if sign > 0 else first
    other = model_words(here.of_class.model)
    if difference.change is Change.NOT_KNOWN:
        return f"In {other}, its effect is not known."
    state = difference.change if sign > 0 else _SEEN_BACKWARDS.get(difference.reverse, difference.reverse)
    low, high = sorted([sign * difference.low, sign * difference.high])
    size = f"a difference of {signed(sign * difference.value, 2)}, from {signed(low, 2)} to {signed(high, 2)}"
    if not difference.p_adjusted <= there.rules.alpha and low * high > 0:
        size += ", which could be chance among so many tests"
    sentence = f"In {other}, it is {state}: the effect there is {fixed(here.effect.value)} ({size})"
    if here.test.swap:
        answers = here.test.swap.swapped
        sentence += f", and swapping it flips {answers.flips.sum():,} of {answers.right:,} right answers"
    if here.test.pasted and there.test.is_typical:
        sentence += f", and pasting it turns {here.test.flip_rate:.0%}"
    return f"{sentence}."


def difference_reading(audit: AuditRecord, difference: Difference) -> str:
    first = audit.cell(difference)
    value = "not known" if np.isnan(first.effect.value) else fixed(first.effect.value)
    effect = f"the effect of {cell_label(first)} on {subject_of(first.of_class)}"
    start = f"In {model_words(first.of_class.model)}, {effect}"
    return f"{start} is {value}. {_in_other_model(audit, difference, first)}"


def class_with_readings(of_class: ClassRecord) -> ConceptRecord:
    """Add each row's sentence, which for an annotation that most examples lack is about its absence."""
    record = with_readings(of_class.concepts)
    wording = wording_of(record)
    readings = record.summary["reading"].copy()
    for row in record.rows:
        fall = of_class.by_absence.get(row.name)
        if fall is not None and row.effect.evidence is Evidence.ADJUSTED:
            readings[row.name] = (
                f"{wording.overall(row)} Most of these examples lack it, and its absence "
                f"{'raises' if fall > 0 else 'lowers'} {wording.subject} by {fixed(abs(fall))} (adjusted)."
            )
    return record.replace(summary=record.summary.assign(reading=readings))
