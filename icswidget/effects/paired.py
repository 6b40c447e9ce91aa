"""Tests of paired differences: each example as it is, against the same example changed.

An audit makes so many tests that it needs very small p-values. If none of 9,999 random flips is as extreme as the data,
Chernoff's bound on the exact p-value is therefore used.
"""

import math
from typing import NamedTuple

import numpy as np

from icswidget.support.statistics import Array, sign_flip_p, t_test

_TWO_SIDED = 1.96  # standard deviations
_MOST_FLIPPED = 200  # with more differences than this, the t-test alone is sound


def paired_test(
    differences: Array, seed: int, bound: float, copies: Array | None = None, slack: float = 0.0
) -> tuple[float, float, float]:
    """Give the interval of the mean, and its p-value. Both a t-test and a permutation test must find the difference.

    Examples with one number in `copies` are copies of one another, and together weigh as one piece of evidence.
    The interval and the t-test allow for a mean that is off by `slack`.
    """
    if copies is None:
        copies = np.arange(len(differences))
    totals = np.bincount(copies, differences)
    sizes = np.bincount(copies)
    n = len(totals)
    mean = float(differences.mean())
    if n == 1:
        return mean, mean, 1.0
    error = float(np.square(totals - sizes * mean).sum() * n / (n - 1)) ** 0.5 / len(differences)
    low, high, _ = t_test(mean, error, n - 1)
    *_, p = t_test(max(0.0, abs(mean) - slack), error, n - 1)
    if np.count_nonzero(totals) <= _MOST_FLIPPED:
        p = max(p, sign_flip_p(totals, seed))
    return max(low - slack, -bound), min(high + slack, bound), p


def chance_range(differences: Array) -> tuple[float, float]:
    """Give about the middle 95% of the mean if each difference were as likely to have the other sign."""
    most = min(_TWO_SIDED * np.linalg.norm(differences), np.abs(differences).sum()) / len(differences)
    return -most, most


class Falls(NamedTuple):
    """How far an intervention lowers each example's output."""

    value: Array
    log_odds: Array


def controlled_p(falls: Falls, control: Falls, interval: tuple[float, float], least: float, seed: int) -> float:
    """Test whether an effect is beyond both zero and its control. `interval` is that of the mean fall.

    A confident model's probability moves in a few examples and its log-odds in all, so those are tested. The effect on
    the probability must agree. A negative effect must exceed the control's magnitude, because covering even an
    irrelevant region lowers the class less than its control does.
    """
    low, high = interval
    if low * high <= 0:
        return 1.0
    direction = 1 if low > 0 else -1
    control_direction = 1 if low > 0 else np.sign(control.value.mean())
    if direction * falls.value.mean() <= max(least, control_direction * control.value.mean()):
        return 1.0
    beyond_zero = direction * falls.log_odds
    beyond_control = beyond_zero - control_direction * control.log_odds
    if min(beyond_zero.mean(), beyond_control.mean()) <= 0:
        return 1.0
    return max(paired_test(gaps, seed, np.inf)[2] for gaps in (beyond_zero, beyond_control))


def rising_p(differences: Array) -> float:
    """Give the p-value of a one-sided t-test that the mean is above 0."""
    n = len(differences)
    mean = float(differences.mean())
    if n < 2 or mean <= 0:
        return 1.0
    return t_test(mean, float(differences.std(ddof=1)) / n**0.5, n - 1)[2] / 2


def nulls_needed(tests: int, alpha: float, correction: str) -> int:
    """Count the fewest null draws with which one of these tests can be significant on its own."""
    together = 1 if correction == "none" else tests
    return math.ceil(round(together / alpha - 1, 6))


def pairs_needed(tests: int, alpha: float, correction: str) -> int:
    """Count the fewest examples for the same. The least p-value of a paired permutation test on n is 2 / 2^n."""
    return math.ceil(math.log2(2 * (nulls_needed(tests, alpha, correction) + 1)))
