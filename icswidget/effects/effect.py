"""One concept's effect on a class: P(class | example) - P(class | example without the concept).

A shuffled column can change half of the answers and have an effect of 0, because rises and falls cancel. Sentences and
rankings go by the share of answers that change when all of these hold:

- The changed answers number at least 2, plus 5% of the examples that the edit alters.
- The effect is under half of the examples' mean absolute change, or under a tenth of the share of answers that change.
  A swap of terms needs neither, since its mean is over the terms.
- If there is a control, the examples move at least 1.5 times as far as they do under it.
- No sham or second way speaks against the effect. Those are run only for a significant mean.
"""

from collections.abc import Iterable, Sequence
from enum import StrEnum, auto
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from icswidget.data.display import Preview
from icswidget.effects.result import Caveat, CaveatKind, Note
from icswidget.interventions.intervention import Way
from icswidget.models.model import Prediction
from icswidget.models.outputs import OutputAdapter
from icswidget.support.records import Count, Index, Record
from icswidget.support.statistics import Array, adjust

PREVIEWS_KEPT = 24  # of each edit, in a saved result or an exported page
_MANY_TESTS = 30

# When a mean hides the answers that change: see `Effect.cancels`.
_STRAY_FLIPS = 2  # answers that may change by the way,
_STRAY_SHARE = 0.05  # and besides them, this share of the examples that the intervention alters
_LEFT_OF_THE_MOVES = 0.5  # rises and falls cancel if the mean is under this share of their mean size
_LEFT_OF_THE_FLIPS = 0.1  # a mean under this share of the flip rate says nothing of it either
_TIMES_THE_CONTROL = 1.5  # how much further than under a control the examples must move


class Evidence(StrEnum):
    """Where an effect comes from."""

    MEASURED = "measured"  # the model was run on changed inputs
    ADJUSTED = "adjusted"  # estimated from annotations
    UNADJUSTED = "unadjusted"  # bounded, from items and negatives alone
    NONE = "none"


class Verdict(StrEnum):
    """What having a concept does to the class. The last two are for the ICS only."""

    RAISES = "raises"
    LOWERS = "lowers"
    WITHIN_NULL = "within_null"
    NOT_ENCODED = "not_encoded"
    NOT_TESTED = "not_tested"


SIGNIFICANT = [Verdict.RAISES, Verdict.LOWERS]


class MissingReason(CaveatKind):
    """Why an effect has no number, or only a trivial one."""

    BEING_MEASURED = auto()
    BEING_CHECKED = auto()
    NOTHING_CHANGED = auto()
    FAILED = auto()
    NOT_CARRIED = auto()
    NOT_SWAPPED = auto()
    ONLY_ADDED = auto()
    STALE = auto()
    FEW_HELD_OUT = auto()
    NO_OTHER_ROWS = auto()
    CONFOUNDED = auto()
    ONE_ITEM_APART = auto()
    UNSEEN = auto()
    NO_SHIFT = auto()
    NOT_IN_FILE = auto()
    OTHER_KIND = auto()
    GOES_WITH_CLASS = auto()


class Outputs(NamedTuple):
    """What the model says of each example, for one class."""

    value: np.ndarray  # the class's probability, or a raw output
    log_odds: np.ndarray
    predicted: np.ndarray  # the class that each example is put in

    @classmethod
    def of(cls, prediction: Prediction, adapter: OutputAdapter, target: int) -> "Outputs":
        value = adapter.value(prediction.logits, target)
        log_odds = adapter.log_odds(prediction.logits, target)
        return cls(value.numpy(), log_odds.numpy(), prediction.classes)

    def at(self, rows: Any) -> "Outputs":
        return Outputs(self.value[rows], self.log_odds[rows], self.predicted[rows])

    def write(self, rows: Any, new: "Outputs") -> None:
        for whole, part in zip(self, new, strict=True):
            whole[rows] = part


class Absence(NamedTuple):
    """What would happen if the concept were added to the examples that lack it."""

    fall: float  # the mean fall in the class's probability
    p: float


UNKNOWN_ABSENCE = Absence(np.nan, np.nan)


class Destination(Record, frozen=True):
    """The class that most of the answers go to that an intervention changes."""

    target: Index
    name: str
    answers: Count  # that go to it
    changed: Count  # all that change


class RecheckVerdict(StrEnum):
    HOLDS = auto()
    ARTEFACT = auto()  # most of the effect comes from the way of removal
    UNSURE = auto()  # enough of it is left, but that could be chance


class Recheck(Record, frozen=True):
    """What a sham, or a second way to take out the same thing, does to some of the examples."""

    way: Way
    examples: Count
    first: float  # their mean fall under the intervention itself
    second: float  # and under this way
    p: float  # of what is left of the effect, on the log-odds
    verdict: RecheckVerdict = RecheckVerdict.UNSURE  # `EffectRules.judge_recheck` sets it

    @property
    def left(self) -> float:
        """The part of the first fall that is due to what was taken out."""
        return self.first - self.second if self.way.is_sham else self.second


class TermMean(Record, frozen=True):
    """The class's mean probability in the texts that hold any of a swap's terms, with this one in all those places."""

    term: str
    value: float


class Effect(Record, frozen=True):
    """Arrays have an entry for each example, which is NaN for one that was not tested."""

    evidence: Evidence
    local: np.ndarray  # the fall in the class's probability
    has: np.ndarray  # the chance of having the concept; for an intervention, whether it changes the example
    low: float = np.nan  # the 95% interval of the mean
    high: float = np.nan
    p: float = np.nan  # before any correction
    log_odds: float = np.nan  # the mean fall in the class's log-odds
    missing_reason: Note | None = None
    # `EffectRules.judge` sets these two.
    p_adjusted: float = np.nan
    verdict: Verdict = Verdict.WITHIN_NULL
    # Of a measured effect.
    after: Outputs | None = None  # `predicted` is -1 for an example that was not tested
    control: np.ndarray | None = None  # the fall under a like intervention that should mean nothing
    flip_rate: float = np.nan  # the share of predictions that change
    destination: Destination | None = None  # None if no answer changes, or if classes do not exclude one another
    recheck: Recheck | None = None  # only an effect in pictures that is significant and notable gets one
    terms: Sequence[TermMean] = ()  # only a swap of terms has them
    precision: str | None = None  # the name of the 16-bit type that some changed examples ran in, if any did
    # Of an adjusted effect.
    annotated: np.ndarray | None = None  # 1 or 0 for an example that was itself annotated
    absence: Absence = UNKNOWN_ABSENCE

    @classmethod
    def missing(cls, evidence: Evidence, examples: int, missing_reason: Caveat) -> "Effect":
        return cls(evidence, np.full(examples, np.nan), np.full(examples, np.nan), missing_reason=missing_reason)

    @classmethod
    def pending(cls, examples: int, missing_reason: Caveat) -> "Effect":
        """Stand in for a measurement. It counts as a test, so that no other verdict is given and then taken back."""
        return cls.missing(Evidence.MEASURED, examples, missing_reason).replace(p=1.0)

    @property
    def tested(self) -> Array:
        """Mark the examples that have a number: all, those held out for a found concept, or an audit's sample."""
        return ~np.isnan(self.local)

    @property
    def value(self) -> float:
        return _mean(self.local[self.tested])

    @property
    def mean_control(self) -> float:
        return np.nan if self.control is None else _mean(self.control[self.tested])

    @property
    def is_measured(self) -> bool:
        return self.evidence is Evidence.MEASURED

    @property
    def is_clear(self) -> bool:
        return self.verdict is not Verdict.WITHIN_NULL

    @property
    def altered(self) -> int:
        """Count the tested examples that the intervention alters."""
        return int(np.count_nonzero(self.has[self.tested] == 1))

    @property
    def flips(self) -> int:
        """Count the examples whose answer changes. It is 0 for an estimate and for a raw output, which have none."""
        return 0 if np.isnan(self.flip_rate) else round(self.flip_rate * int(self.tested.sum()))

    @property
    def mean_move(self) -> float:
        """How far an example moves on average, whichever way."""
        return _mean(np.abs(self.local[self.tested]))

    @property
    def control_move(self) -> float:
        """The same under the control, or NaN if there is none."""
        return np.nan if self.control is None else _mean(np.abs(self.control[self.tested]))

    @property
    def goes_both_ways(self) -> bool:
        return abs(self.value) < _LEFT_OF_THE_MOVES * self.mean_move

    @property
    def cancels(self) -> bool:
        """Whether many answers change while the mean hides it. Sentences and rankings then go by the flips.

        Rises and falls may cancel, or the answers change among other classes. A mean over terms hides each one's part.
        """
        if self.flips < _STRAY_FLIPS + _STRAY_SHARE * self.altered or self.fails_recheck:
            return False
        if self.mean_move < _TIMES_THE_CONTROL * self.control_move:
            return False
        return bool(self.terms) or self.goes_both_ways or abs(self.value) < _LEFT_OF_THE_FLIPS * self.flip_rate

    @property
    def size(self) -> float:
        """What to rank by: the size of the mean, or where that `cancels`, the share of answers that change."""
        return max(abs(self.value), self.flip_rate) if self.cancels else abs(self.value)

    @property
    def fails_recheck(self) -> bool:
        """Whether a sham or a second way of removal was tried, and did not bear the effect out."""
        return self.recheck is not None and self.recheck.verdict is not RecheckVerdict.HOLDS

    @property
    def members(self) -> Array:
        """Say which examples have the concept as a matter of fact: 1, 0, or NaN where only a probe could guess."""
        if self.is_measured:
            return self.has
        if self.annotated is None:
            return np.full(len(self.has), np.nan)
        return self.annotated


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else np.nan


class EffectRow(Record, frozen=True):
    """A named concept's effect, with what was done to the examples to measure it."""

    name: str
    effect: Effect
    action: str | None = None  # an edit's own label, such as "blurred"
    columns: Sequence[str] = ()  # those that an edit replaces
    previews: Sequence[Preview] = ()  # of the changed examples
    removes: bool = True  # False for an edit that sets, adds or swaps something, or of which that is not known
    basis: Caveat | None = None  # for a concept that has only items: what was changed, or what its bounds rest on

    @property
    def is_removal(self) -> bool:
        """A file of format 9 does not say what an edit `removes`, but it names the columns that one sets."""
        return self.removes and not self.columns

    def with_previews(self, most: int) -> "EffectRow":
        """Keep the first few previews, and make them now."""
        return self.replace(previews=list(islice(self.previews, most)))


class EffectRules(Record, frozen=True):
    """The thresholds that turn effects into verdicts. A result keeps those that it was made with."""

    alpha: float
    correction: str
    raw: bool  # the output is no probability, so nothing is known of its scale
    negligible: float = 0.005  # a change in probability that rounds to 0.00 is no finding, however significant
    notable: float = 0.05  # a change that is worth a reader's attention
    least_covered: float = 0.02  # covering anything disturbs a probability a little, so a region must do more
    widest_region: float = 0.8  # of an example; most of a wider region's control must lie inside it
    least_stability: float = 0.6  # below it, other examples give another found concept
    most_rechecked: Count = 24  # examples that a sham or a second way of removal is run on
    least_left: float = 0.5  # the share of an effect that must be left beyond a sham, or by a second way

    def is_negligible(self, *values: float) -> bool:
        return not self.raw and max(map(abs, values)) < self.negligible

    def is_notable(self, value: float) -> bool:
        return self.raw or abs(value) >= self.notable

    def is_close_call(self, p: float, tests: int) -> bool:
        """Say whether a p-value may turn out to be near the threshold, once it is corrected with so many others."""
        lowest = self.alpha if self.correction == "none" else self.alpha / tests
        return lowest / 2 <= p <= 2 * self.most_passing(tests)

    def most_passing(self, tests: int) -> float:
        """Give about the largest p-value that passes. Holm's threshold rises with the tests that pass, and few do."""
        stays_low = self.correction == "bonferroni" or (self.correction == "holm" and tests > _MANY_TESTS)
        return min(1.0, 2 / tests) * self.alpha if stays_low else self.alpha

    def judge(self, effects: Sequence[Effect]) -> list[Effect]:
        """Correct the effects' p-values together, and give each its verdict."""
        adjusted = adjust(np.array([effect.p for effect in effects]), self.correction)
        return [self.judge_at(effect, float(p)) for effect, p in zip(effects, adjusted, strict=True)]

    def judge_at(self, effect: Effect, p_adjusted: float) -> Effect:
        if not p_adjusted <= self.alpha or self.is_negligible(effect.value) or effect.fails_recheck:
            verdict = Verdict.WITHIN_NULL
        elif effect.value > 0:
            verdict = Verdict.RAISES
        else:
            verdict = Verdict.LOWERS
        return effect.replace(p_adjusted=p_adjusted, verdict=verdict)

    def judge_recheck(self, recheck: Recheck, effect: Effect) -> Recheck:
        direction = np.sign(effect.value)
        if direction * recheck.left < self.least_left * abs(recheck.first):
            verdict = RecheckVerdict.ARTEFACT
        elif recheck.p <= self.alpha:
            verdict = RecheckVerdict.HOLDS
        else:
            verdict = RecheckVerdict.UNSURE
        return recheck.replace(verdict=verdict)

    def is_clear(self, effect: Effect, example: int | None) -> bool:
        """Say whether an effect stands out, on the class or on one example, where a measurement needs no test."""
        if example is None:
            return effect.is_clear
        fall = effect.local[example]
        if not abs(fall) > 0 or self.is_negligible(fall):
            return False
        return effect.is_measured or effect.is_clear


def effect_columns(effects: Sequence[Effect]) -> dict[str, list[float]]:
    return {
        "effect": [effect.value for effect in effects],
        "effect_low": [effect.low for effect in effects],
        "effect_high": [effect.high for effect in effects],
    }


def by_example(columns: Iterable[Array]) -> Array:
    """Put each concept's values over the examples in the order of a table by (example, concept)."""
    return np.column_stack(list(columns)).ravel()
