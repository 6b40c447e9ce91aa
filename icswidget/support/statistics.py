"""Tests, intervals and the correction of p-values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr, stdtrit

from icswidget.support.checks import choice

Array = NDArray[Any]
CORRECTIONS = ("holm", "bonferroni", "bh", "none")
_SYNONYMS = {None: "none", "fdr_bh": "bh", "benjamini-hochberg": "bh", "benjamini_hochberg": "bh"}
_FLIPS = 9_999  # with the observed signs they make 10,000, so the least p-value is 1e-4
_TIE = 1e-9  # values that differ by this share differ by rounding alone


def permutation_p(score: Array, null: Array) -> Array:
    """For `score` (...) and `null` (..., N): the share of the null that is at least as large, counting the score."""
    score = np.asarray(score)[..., None]
    # Values that differ by rounding alone are ties, and a tie counts against the score.
    p = (1 + (null >= score - _TIE * np.abs(score)).sum(-1)) / (1 + (~np.isnan(null)).sum(-1))
    return np.where(np.isnan(score[..., 0]), np.nan, p)


def staged_p(score: Array, null: Array, first: int) -> Array:
    """As `permutation_p`, from the `first` null values. Only a score that none of them reaches is set against the rest.

    This rule is exact: a p-value under 1 / (1 + first) needs the test against all values to give it too.
    """
    p = permutation_p(score, null[..., :first])
    if null.shape[-1] == first:
        return p
    return np.where(p * (1 + first) < 1.5, np.minimum(p, permutation_p(score, null)), p)


def central_95(values: Array) -> Array:
    """`np.percentile(values, [2.5, 97.5], -1)`, several times faster."""
    ordered = np.sort(values, -1)
    last = values.shape[-1] - 1
    if last < 0:
        return np.full((2, *values.shape[:-1]), np.nan)
    at = np.array([0.025, 0.975]) * last
    below = ordered[..., np.floor(at).astype(int)]
    above = ordered[..., np.ceil(at).astype(int)]
    return np.moveaxis(np.where(np.isnan(ordered[..., -1:]), np.nan, below + at % 1 * (above - below)), -1, 0)


def t_reach(freedom: float, level: float = 0.05) -> float:
    """In standard errors, half the width of the interval that misses the truth this often."""
    return float(stdtrit(freedom, 1 - level / 2))


def t_test(value: float, error: float, freedom: float) -> tuple[float, float, float]:
    """The ends of the 95% interval of an estimate with this standard error, and the p-value against 0."""
    margin = error * t_reach(freedom)
    p = float(2 * stdtr(freedom, -abs(value) / error)) if error else float(value == 0)
    return value - margin, value + margin, p


def sign_flip_p(differences: Array, seed: int) -> float:
    """The paired permutation test of the mean. It is exact up to 13 differences that are not 0."""
    moved = differences[differences != 0]
    if 2 ** len(moved) <= _FLIPS:
        flips = np.arange(1, 2 ** len(moved))[:, None] >> np.arange(len(moved)) & 1
    else:
        flips = np.random.default_rng([seed, 3]).integers(0, 2, (_FLIPS, len(moved)), dtype=np.int8)
    p = float(permutation_p(np.abs(moved.sum()), np.abs((1 - 2 * flips) @ moved)))
    return min(p, _chernoff(moved)) if len(flips) == _FLIPS and p * _FLIPS < 1 else p


def _chernoff(differences: Array) -> float:
    """An upper bound on the exact p-value. A table of hundreds of tests needs smaller ones than drawn flips give."""
    scaled = np.geomspace(1e-2, 1e4, 200)[:, None] * differences / np.linalg.norm(differences)
    return float(2 * np.exp(((np.logaddexp(scaled, -scaled) - np.log(2)).sum(1) - np.abs(scaled.sum(1))).min()))


def share_interval(count: Any, total: Any) -> tuple[Any, Any]:
    """Wilson's 95% interval of a share, or of each in an array."""
    z = ndtri(0.975)
    middle = (count + z**2 / 2) / (total + z**2)
    margin = z * np.sqrt(count * (total - count) / total + z**2 / 4) / (total + z**2)
    return (middle - margin) * (count > 0), np.where(count < total, middle + margin, 1.0)[()]


def paired_share_interval(gained: float, lost: float, total: int) -> tuple[float, float]:
    """Bonett and Price's 95% interval of the change in a share, from the examples that join it and leave it."""
    up = (gained + 1) / (total + 2)
    down = (lost + 1) / (total + 2)
    margin = ndtri(0.975) * ((up + down - (up - down) ** 2) / (total + 2)) ** 0.5
    return float(max(-1.0, up - down - margin)), float(min(1.0, up - down + margin))


def fisher_p(first: Array, first_with: Array, second: Array, second_with: Array) -> Array:
    """Give Fisher's exact test of two shares, as twice the smaller tail."""
    from scipy.stats import hypergeom

    law = hypergeom(first + second, first_with + second_with, first)
    return np.minimum(1, 2 * np.minimum(law.cdf(first_with), law.sf(first_with - 1)))


def check_correction(correction: Any) -> str:
    return choice("correction", _SYNONYMS.get(correction, correction), CORRECTIONS)


def adjust(p: Array, correction: str) -> Array:
    """Correct p-values along the last axis. A column with missing values was not tested, and does not count."""
    p = np.asarray(p, dtype=float)
    untested = np.isnan(p).any(tuple(range(p.ndim - 1)))
    if untested.any():
        adjusted = p.copy()
        adjusted[..., ~untested] = adjust(p[..., ~untested], correction)
        return adjusted
    m = p.shape[-1]
    if correction == "none":
        return p.copy()
    if correction == "bonferroni":
        return np.minimum(1, m * p)
    order = np.argsort(p, axis=-1)
    ranked = np.take_along_axis(p, order, -1)
    if correction == "holm":
        ranked = np.maximum.accumulate(ranked * np.arange(m, 0, -1), axis=-1)
    else:
        ranked = np.minimum.accumulate((ranked * m / np.arange(1, m + 1))[..., ::-1], axis=-1)[..., ::-1]
    adjusted = np.empty_like(p)
    np.put_along_axis(adjusted, order, np.minimum(1, ranked), -1)
    return adjusted
