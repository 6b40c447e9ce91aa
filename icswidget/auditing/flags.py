"""The one rule by which a cue is flagged."""

from collections.abc import Sequence
from enum import StrEnum, auto

import numpy as np

from icswidget.auditing.records import Cell, ClassRecord, ConceptTest
from icswidget.auditing.rules import AuditRules
from icswidget.cues.cue import Kind
from icswidget.support.statistics import adjust


def with_flags(classes: Sequence[ClassRecord], rules: AuditRules) -> list[ClassRecord]:
    """Flag each cue whose swap flips many right answers beyond its control, and more than chance would."""
    swaps = [test.swap for of_class in classes for test in of_class.tests if test.swap and test.swap.full]
    effect_rules = classes[0].concepts.rules
    # Most cues flip next to nothing, and could not be flagged at any p-value. They would only blunt the test.
    large = [swap for swap in swaps if swap.flipped >= rules.least_flipped / 2]
    adjusted = dict(zip(large, adjust(np.array([swap.p for swap in large]), effect_rules.correction), strict=True))

    def judged(test: ConceptTest) -> ConceptTest:
        if test.swap is None:
            return test
        is_clear = adjusted.get(test.swap, 1) <= effect_rules.alpha
        swap = test.swap
        if swap.given:
            swap = swap.replace(given=effect_rules.judge_at(swap.given, swap.given.p if swap.full else 1.0))
        return test.replace(swap=swap, is_typical=bool(is_clear and swap.flipped >= rules.least_flipped))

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
    return Use.UNSURE if cell.test.swap.flipped >= rules.least_flipped else Use.IGNORED
