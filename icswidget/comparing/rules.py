"""The thresholds by which a comparison is judged."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from icswidget.support.records import Count, Record

_Share = Annotated[float, Meta(gt=0, lt=1)]

LEAST_LEAD = 0.01


class ComparisonRules(Record, frozen=True):
    """A result keeps the rules that it was made with. docs/methods.md explains them; docs/validity.md tests them."""

    # The keys of the metrics that have a vote.
    voters: Sequence[str]
    # A smaller gap between two scores counts for nothing.
    least_lead: _Share = LEAST_LEAD
    # The level at which each vote is tested. It is shared among a method's rivals.
    vote_level: _Share = 0.02
    # The level of a test that stands alone, and of the corrected tests over the examples.
    level: _Share = 0.05
    # A method is doubted if this share of its runs, or more, carries a warning.
    warned_share: _Share = 0.5
    # By so many standard errors, a method is shown to do better than its own weights shuffled, or not to.
    shuffle_errors: Annotated[float, Meta(gt=0, lt=100)] = 2.0
    # A method strays if a rival avoids this much more of the error of its shuffled weights.
    stray_gap: _Share = 0.3
    # Above this similarity two methods tell much the same story, so neither strays.
    alike: _Share = 0.5
    # Below this robustness, the repeats are said to disagree.
    least_robustness: _Share = 0.8
    # The robustness that a budget should give.
    wanted_robustness: _Share = 0.9
    # The budget that is suggested is at most so many times the present one.
    most_growth: Count = 16
    # A tie that needs more repeats or examples than this is not worth settling.
    most_to_settle: Annotated[int, Meta(gt=0, le=10_000)] = 1000
    # Standard errors to spare in settling a tie, so that a real gap shows four times in five.
    spare_errors: Annotated[float, Meta(ge=0, lt=100)] = 0.84
    # With more repeats than this, the jackknife leaves out several at a time.
    jackknife_groups: Count = 20
    # A feature that is fainter than this share of its map's largest value contradicts nothing.
    faintest: _Share = 0.1
