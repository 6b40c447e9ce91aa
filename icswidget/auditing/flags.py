"""The one rule by which a cue is flagged.

One flaw can raise several flags, since a mark also shifts a picture's colours, and surroundings carry along whatever
lies in them. Flags are therefore ranked by `flipped` times a weight that favours the narrower cause. It is 1.6 for a
mark, 1.25 for a narrow style, 1 for the others, and 0.6 for surroundings.

A column is flagged as a possible leak in two cases:

- Its `flipped` is 0.5 or more on average over the classes, so it alone decides most answers, and at most one other
  column flips half as many.
- Its `flipped` is 0.2 or more, and some of its values have an exclusivity of 0.25 or more. Those may be a category, a
  range, or being missing or filled in. A measurement needs 0.45. It does not count among four classes or more, or if
  two others reach 0.25, since classes can simply lie far apart.
"""

from enum import StrEnum, auto

import numpy as np

from icswidget.auditing.records import AuditRecord, Cell, ClassRecord, ConceptTest
from icswidget.auditing.rules import AuditRules
from icswidget.cues.answers import Answers, Swap
from icswidget.cues.columns import ColumnCue
from icswidget.cues.cue import Cue, Kind
from icswidget.cues.formats import FormatCue
from icswidget.cues.phrases import PhraseCue
from icswidget.support.statistics import adjust


def are_steered(answers: Answers, rules: AuditRules) -> bool:
    """Say whether enough answers go where a cue points, and are enough of those that flip, to be worth a control."""
    following = answers.share(answers.follows)
    return following >= max(rules.least_flipped, rules.least_following * answers.share(answers.flips))


def _least_flipped(swap: Swap, of_class: ClassRecord, rules: AuditRules) -> float:
    """A style may be no more than what a class shows, or its surroundings. To swap it then harms the subject."""
    if swap.cue.kind is Kind.SURROUNDINGS:
        return rules.least_flipped_by_surroundings
    has_surroundings = any(test.swap and test.swap.cue.kind is Kind.SURROUNDINGS for test in of_class.tests)
    if swap.cue.may_be_natural(has_surroundings):
        return rules.least_flipped_if_natural
    return rules.least_flipped_by_column if swap.cue.kind is Kind.COLUMN else rules.least_flipped


def _could_be_subject(swap: Swap, of_class: ClassRecord, audit: AuditRecord) -> bool:
    """An honest column can flip most of one class's answers, or of many classes' if other columns do too."""
    cue = swap.cue
    rules = audit.rules
    if cue.is_subject or not cue.is_plain_column:
        return cue.is_subject
    others = (test.swap for test in of_class.tests if test.swap and test.swap is not swap)
    rivals = sum(other.cue.may_be_natural(False) and other.flipped >= swap.flipped / 2 for other in others)
    if swap.flipped < rules.most_answers or rivals >= rules.rivals:
        return True
    classes = [of_class] if audit.is_multilabel else [one for one in audit.classes if one.model == of_class.model]
    alike = (test.swap for one in classes for test in one.tests if test.swap and test.swap.cue.name == cue.name)
    return bool(np.mean([other.flipped for other in alike]) < rules.most_answers)


def _may_explain(other: Cue, cue: Cue) -> bool:
    if isinstance(cue, PhraseCue):
        return isinstance(other, FormatCue) and other.format in cue.trace_of
    if isinstance(cue, ColumnCue) and cue.others:
        return isinstance(other, ColumnCue) and not other.others and other.column in cue.columns
    return False


def is_repeat(swap: Swap, of_class: ClassRecord, rules: AuditRules) -> bool:
    """Say whether a phrase only shows again what a format does, or some columns together what one of them does."""
    swaps = filter(None, (test.swap for test in of_class.tests))
    return any(_may_explain(other.cue, swap.cue) and other.flipped >= rules.explained * swap.flipped for other in swaps)


def _is_large(swap: Swap, of_class: ClassRecord, audit: AuditRecord) -> bool:
    rules = audit.rules
    if not swap.control or _could_be_subject(swap, of_class, audit) or is_repeat(swap, of_class, rules):
        return False
    return swap.flipped >= _least_flipped(swap, of_class, rules) and are_steered(swap.swapped, rules)


def with_flags(audit: AuditRecord) -> list[ClassRecord]:
    """Flag each cue that steers many right answers wrong beyond its control, and more than chance would."""
    classes, rules = audit.classes, audit.rules
    effect_rules = classes[0].concepts.rules
    swaps = [(test.swap, of_class) for of_class in classes for test in of_class.tests if test.swap]
    # Most cues steer next to nothing, and could not be flagged at any p-value. They would only blunt the correction.
    tested = [
        swap for swap, home in swaps if are_steered(swap.swapped, rules) and not _could_be_subject(swap, home, audit)
    ]
    adjusted = dict(zip(tested, adjust(np.array([swap.p for swap in tested]), effect_rules.correction), strict=True))

    def judged(test: ConceptTest, of_class: ClassRecord) -> ConceptTest:
        swap = test.swap
        if swap is None:
            return test
        is_flagged = _is_large(swap, of_class, audit) and bool(adjusted[swap] <= effect_rules.alpha)
        if swap.given:
            swap = swap.replace(given=effect_rules.judge_at(swap.given, swap.given.p if is_flagged else 1.0))
        return test.replace(swap=swap, is_typical=is_flagged)

    return [of_class.replace(tests=[judged(test, of_class) for test in of_class.tests]) for of_class in classes]


def weight(cell: Cell) -> float:
    """Rank a flag by its flips. Where several are of one flaw, the most specific should lead."""
    swap = cell.test.swap
    return swap.flipped * (swap.cue.specificity if cell.test.is_typical else 1.0) if swap else 0.0


class Use(StrEnum):
    """What a model does with a cue that goes with a class."""

    RELIED_ON = auto()
    UNSURE = auto()  # it flips enough answers for a flag, but that could be chance, or be due to what the class shows
    SUBJECT = auto()  # it flips answers, and is an ordinary word or column
    UPSET = auto()  # its swap flips many answers, but they do not go where it points
    IGNORED = auto()


def use_of(cell: Cell, audit: AuditRecord) -> Use:
    rules = audit.rules
    swap = cell.test.swap
    assert swap is not None
    if cell.test.is_typical:
        return Use.RELIED_ON
    is_ordinary_column = cell.kind is Kind.COLUMN and swap.flipped < rules.least_flipped_by_column
    if is_ordinary_column or _could_be_subject(swap, cell.of_class, audit):
        return Use.SUBJECT if swap.control else Use.IGNORED
    if swap.control and swap.flipped >= rules.least_flipped and are_steered(swap.swapped, rules):
        return Use.UNSURE
    return Use.UPSET if swap.flipped >= 2 * rules.least_flipped else Use.IGNORED
