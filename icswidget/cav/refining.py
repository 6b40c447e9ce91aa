"""The mean gradient along a line, from steps that are added where they are needed, and all of which count.

A probability leaps from 0 to 1 within a short stretch, but its log-odds z and their gradient change slowly. So those
two are interpolated between the steps, and the sigmoid's slope is integrated along them at no cost in passes. A stretch
between two steps is halved while the gradient that it contributes fails to account for the change across it.
The line's ends are never steps: a gradient may not exist at a baseline of zeros.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import expit

from icswidget.support.statistics import Array

MOST_STEPS = 384
_SHORTEST = 1e-6  # a stretch; float32 cannot tell closer points apart
_FINE = (np.arange(32) + 0.5) / 32
_MOST_OF_THE_CHANGE = 1 / 3  # in one stretch, since the gradient can turn in ways that its error does not show
Steps = Callable[[list[int], Array], tuple[Array, Array, torch.Tensor]]


@dataclass
class Line:
    """From the baseline, at 0, to one example, at 1."""

    odds: dict[float, float]  # z at both ends and at each step
    tolerance: float
    raw: bool  # z is itself the quantity explained
    slopes: dict[float, float] = field(default_factory=dict)  # of z along the line
    gradients: dict[float, torch.Tensor] = field(default_factory=dict)  # of z, at the steps beside an open stretch
    closed: set[float] = field(default_factory=set)  # the starts of the stretches that are in `total` for good
    total: torch.Tensor | float = 0.0

    def add(self, at: float, odds: float, slope: float, gradient: torch.Tensor) -> None:
        self.odds[at], self.slopes[at], self.gradients[at] = odds, slope, gradient

    def next_steps(self) -> list[float]:
        """Where to go on. With none, `total` is the mean gradient."""
        at = sorted(self.odds)
        z, slopes, width = (
            np.array([self.odds[a] for a in at]),
            np.array([self.slopes.get(a, 0) for a in at]),
            np.diff(at),
        )
        left, right = self._weights(z, slopes, width)
        change = np.diff(z if self.raw else expit(z))
        error, moved = left * slopes[:-1] + right * slopes[1:] - change, np.abs(change)
        large = moved > max(_MOST_OF_THE_CHANGE * moved.sum(), 10 * self.tolerance)
        # Errors within these shares cannot add up to more than the tolerance.
        share = self.tolerance * (width + moved / max(moved.sum(), 1e-300)) / 2
        open_ = ((np.abs(error) > share) | large) & (width > _SHORTEST) & [a not in self.closed for a in at[:-1]]
        rough = max(abs(error.sum()), float(np.linalg.norm(error))) > self.tolerance
        if not (rough or large.any()) or len(self.slopes) >= MOST_STEPS:
            open_[:] = False
        for i in np.flatnonzero(~open_):
            if at[i] not in self.closed:
                self.closed.add(at[i])
                for end, weight in ((at[i], left[i]), (at[i + 1], right[i])):
                    if end in self.gradients:
                        self.total = self.total + float(weight) * self.gradients[end]
        needed = {at[i + end] for i in np.flatnonzero(open_) for end in (0, 1)}
        self.gradients = {a: gradient for a, gradient in self.gradients.items() if a in needed}
        size = np.abs(error) * open_
        chosen = np.flatnonzero(open_ & (large | (rough & (size >= size.max() / 2))))
        return [(at[i] + at[i + 1]) / 2 for i in chosen[: MOST_STEPS - len(self.slopes)]]

    def _weights(self, z: Array, slopes: Array, width: Array) -> tuple[Array, Array]:
        """For each stretch, those of the gradients at its start and its end. z is a cubic, or at an end a parabola."""
        rise, t = np.diff(z), _FINE[:, None]
        early, late = slopes[:-1] * width - rise, slopes[1:] * width - rise
        early[0], late[-1] = -late[0], -early[-1]
        between = z[:-1] + t * rise + t * (1 - t) * (early * (1 - t) - late * t)
        density = width * (np.ones_like(between) if self.raw else expit(between) * expit(-between))
        whole, right = density.mean(0), (t * density).mean(0)
        right[0], right[-1] = whole[0], 0
        return whole - right, right


def refine(lines: Mapping[int, Line], steps: Steps) -> None:
    """`steps(lines, places)` gives z, its slope and its gradient there. Each line must have a step already."""
    going = list(lines)
    while wanted := [(index, at) for index in going for at in lines[index].next_steps()]:
        owners, places = [index for index, _ in wanted], np.array([at for _, at in wanted])
        for (index, at), odds, slope, gradient in zip(wanted, *steps(owners, places), strict=True):
            lines[index].add(at, odds, slope, gradient)
        going = list(dict.fromkeys(owners))
