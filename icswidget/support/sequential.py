"""A test that may be looked at after every observation: can the mean of a whole sample still reach a level?"""

from collections.abc import Iterator

import numpy as np

from icswidget.support.statistics import Array

_STAKES = np.array([0.7, 1.0])  # shares of the most that can be bet. The last wins fastest, and can lose all.
_FIRST_LOOK = 4
_LEAST_STEP = 2
_GROWTH = 0.15  # from one look to the next, so that a long sample is run in a few large batches


def looks(total: int) -> Iterator[int]:
    """Yield the numbers of observations after which to look, short of all."""
    count = _FIRST_LOOK
    while count < total:
        yield count
        count += max(_LEAST_STEP, int(_GROWTH * count))


def falls_short(seen: Array, total: int, level: float, risk: float) -> bool:
    """Say whether the mean of `total` values from 0 to 1 is clearly below `level`, from the first few of them.

    The values must come in a random order. If their mean does reach the level, then the chance that this is ever true,
    however often it is asked, is at most `risk`. It bets that each value is below the mean that the rest would need,
    and a fair bet seldom multiplies its stake by 1 / risk. See Waudby-Smith and Ramdas, "Estimating means of bounded
    random variables by betting", section 5.
    """
    seen = np.asarray(seen, float)
    if total * level - seen.sum() > total - len(seen):
        return True  # even the largest values could no longer make up for it
    if seen.sum() >= total * level:
        return False
    needed = (total * level - (np.cumsum(seen) - seen)) / (total - np.arange(len(seen)))
    gains = (needed - seen) / (1 - needed).clip(1e-12)
    return bool(np.prod(1 + _STAKES[:, None] * gains, axis=1).mean() * risk >= 1)
