"""Permutation p-values and their corrections."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CORRECTIONS = ("holm", "bonferroni", "bh", "none")


def permutation_p(score: Array, null: Array) -> Array:
    """For `score` (...) and `null` (..., N): the share of the null that is at least as large, counting the score."""
    score = np.asarray(score)[..., None]
    # Values that differ by rounding alone are ties, and a tie counts against the score.
    p = (1 + (null >= score - 1e-9 * np.abs(score)).sum(-1)) / (1 + null.shape[-1])
    return np.where(np.isnan(score[..., 0]), np.nan, p)


def adjust(p: Array, correction: str) -> Array:
    """Correct p-values along the last axis."""
    p = np.asarray(p, dtype=float)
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
