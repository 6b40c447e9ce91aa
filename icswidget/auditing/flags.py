"""The one rule by which a cue is flagged."""

from collections.abc import Sequence
from enum import StrEnum, auto

import numpy as np

from icswidget.auditing.records import Cell, ClassRecord, ConceptTest
from icswidget.auditing.rules import AuditRules
from icswidget.cues.answers import Answers, Swap
from icswidget.cues.cue import Kind
from icswidget.support.statistics import adjust


def are_steered(answers: Answers, rules: AuditRules) -> bool:
    """Say whether enough answers go where a cue points, and are enough of those that flip, to be worth a control."""
    following = answers.share(answers.follows)
    return following >= max(rules.least_flipped, rules.least_following * answers.share(answers.flips))


def _is_large(swap: Swap, rules: AuditRules) -> bool:
    return bool(swap.control) and swap.flipped >= rules.least_flipped and are_steered(swap.swapped, rules)


def with_flags(classes: Sequence[ClassRecord], rules: AuditRules) -> list[ClassRecord]:
    """Flag each cue that steers many right answers wrong beyond its control, and more than chance would."""
    effect_rules = classes[0].concepts.rules
    swaps = filter(None, (test.swap for of_class in classes for test in of_class.tests))
    # Most cues steer next to nothing, and could not be flagged at any p-value. They would only blunt the correction.
    tested = [swap for swap in swaps if are_steered(swap.swapped, rules)]
    adjusted = dict(zip(tested, adjust(np.array([swap.p for swap in tested]), effect_rules.correction), strict=True))

    def judged(test: ConceptTest) -> ConceptTest:
        swap = test.swap
        if swap is None:
            return test
        is_flagged = _is_large(swap, rules) and bool(adjusted[swap] <= effect_rules.alpha)
        if swap.given:
            swap = swap.replace(given=effect_rules.judge_at(swap.given, swap.given.p if is_flagged else 1.0))
        return test.replace(swap=swap, is_typical=is_flagged)

    return [of_class.replace(tests=[judged(test) for test in of_class.tests]) for of_class in classes]


def weight(cell: Cell, rules: AuditRules) -> float:
    """Rank a flag. Surroundings carry along any mark or style that lies in them, so they must flip clearly more."""
    swap = cell.test.swap
    if swap is None:
        return 0.0
    return swap.flipped * {Kind.SURROUNDINGS: rules.surroundings_weight, Kind.MARK: rules.mark_weight}.get(
        swap.cue.kind, 1
    )


class Use(StrEnum):
    """What a model does with a cue that goes with a class."""

    RELIED_ON = auto()
    UNSURE = auto()  # it flips enough answers for a flag, but that could be chance
    IGNORED = auto()


def use_of(cell: Cell, rules: AuditRules) -> Use:
    assert cell.test.swap is not None
    if cell.test.is_typical:
        return Use.RELIED_ON
    return Use.UNSURE if _is_large(cell.test.swap, rules) else Use.IGNORED
