"""The coalitions of Leverage SHAP (Musco and Witter), and their weights in the regression."""

import math
from itertools import combinations

import numpy as np

from icswidget.support.statistics import Array

_CANDIDATES = 16  # for each mask that is taken
_AT_ONCE = 64  # masks of one size that are chosen together, which keeps the time linear in the budget
_ROUNDING = 1e-9  # overlaps that differ by less than this share are equal


def leverage_coalitions(features: int, evaluations: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw at most `evaluations` distinct masks in complementary pairs, with as many of each size as of any other."""
    sizes = range(1, features // 2 + 1)  # of the smaller mask in a pair
    pairs = [math.comb(features, size) // (2 if 2 * size == features else 1) for size in sizes]
    counts = _pairs_to_draw(features, pairs, evaluations // 2, rng)
    masks = [np.zeros((0, features), dtype=bool)]
    weights = [np.zeros(0)]
    covered = np.zeros((features, features))  # the regression's normal matrix so far
    for size, available, count in zip(sizes, pairs, counts, strict=True):
        if not count:
            continue
        # The Shapley kernel of a whole size, shared among the masks that stand for it.
        weight = (0.5 if 2 * size == features else 1) / (size * (features - size)) / count
        pool = _distinct_masks(features, size, min(available, _CANDIDATES * count), available, rng)
        rounds = math.ceil(count / _AT_ONCE)
        for part, wanted in zip(np.array_split(pool, rounds), np.array_split(range(count), rounds), strict=True):
            rows = (part - size / features) * weight**0.5
            chosen = _least_alike(rows, len(wanted), covered)
            covered += rows[chosen].T @ rows[chosen]
            masks += [part[chosen], ~part[chosen]]
        weights.append(np.full(2 * count, weight))
    return np.concatenate(masks), np.concatenate(weights)


def _least_alike(rows: Array, count: int, covered: Array) -> list[int]:
    """Choose, one by one, the rows that overlap least with those before. The paper takes any, for a larger error."""
    if count == len(rows):
        return list(range(count))
    overlap = ((rows @ covered) * rows).sum(1)
    chosen = []
    for _ in range(count):
        # The first of equals, so that the choice does not turn on a processor's rounding.
        best = int(np.argmax(overlap <= overlap.min() + _ROUNDING * abs(overlap.min())))
        chosen.append(best)
        overlap += (rows @ rows[best]) ** 2
        overlap[best] = np.inf
    return chosen


def _pairs_to_draw(features: int, pairs: list[int], budget: int, rng: np.random.Generator) -> list[int]:
    """Share the budget among the sizes. What a small size cannot use goes to the others."""
    # A pair of the middle size holds two masks of that size, so it gets half a share.
    claims = np.where(2 * np.arange(1, len(pairs) + 1) == features, 0.5, 1)
    most = np.array([min(count, budget) for count in pairs])
    shares = np.zeros(len(pairs))
    waiting = claims.sum()
    for size in np.argsort(most / claims, kind="stable"):
        shares[size] = min(most[size], (budget - shares.sum()) * claims[size] / waiting)
        waiting -= claims[size]
    ends = np.floor(np.cumsum(shares).round(6) + rng.random())  # each share is rounded up or down, and the sum is kept
    return np.diff(ends, prepend=0).astype(int).tolist()


def _distinct_masks(features: int, size: int, count: int, pairs: int, rng: np.random.Generator) -> Array:
    """Draw `count` masks that keep `size` features, of which no two are equal or complementary."""
    is_middle = 2 * size == features
    if pairs <= 2 * count:
        every = [kept for kept in combinations(range(features), size) if not is_middle or kept[0] == 0]
        masks = np.zeros((count, features), dtype=bool)
        np.put_along_axis(masks, rng.permutation(np.array(every))[:count], True, axis=1)
        return masks
    distinct: dict[bytes, Array] = {}
    while len(distinct) < count:
        drawn = rng.permuted(np.tile(np.arange(features) < size, (count - len(distinct), 1)), axis=1)
        if is_middle:  # of a mask and its complement, take the one that keeps the first feature
            drawn = drawn == drawn[:, :1]
        distinct |= {mask.tobytes(): mask for mask in drawn}
    return np.array(list(distinct.values()))
