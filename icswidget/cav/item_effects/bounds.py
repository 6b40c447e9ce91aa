"""Bounds on a concept's effect, from the model's outputs for its items and its negatives.

At most, the concept accounts for the whole gap between those outputs. At least, it accounts for what lies along its
CAV. If the negatives are the items themselves without the concept, it accounts for exactly the gap.

The gap is carried over to the examples as a shift of their log-odds. One shift brings the items' mean probability to
the negatives', and another is the gap in mean log-odds. A probe cannot cancel a class that one side has to itself, so
the part along the CAV is scaled by the share of the probe's separation that the model's output alone does not give. It
is 0 if the outputs lie 1.5 standard deviations apart.

The bounds take in those two shifts and that part, with the 95% intervals of each shift and of the concept's share among
the examples. They reach at least a fifth beyond the two shifts, and then 0.03 more. Bounds that take in 0 and are over
0.8 apart are not given.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from icswidget.cav.item_effects.profile import Logits
from icswidget.effects.effect import Outputs
from icswidget.effects.measure import falls_by
from icswidget.models.outputs import OutputAdapter
from icswidget.support.statistics import Array, t_test

# The true effect may be these multiples of one that is measured, or that is carried over from other inputs.
NEARLY_EXACT = 0.8, 1.2
ROUGH = 0.65, 1.4  # where the strength of an edit had to be guessed from the two sides
_DRAWS = 200
_SHIFTS = np.sinh(np.linspace(-5, 5, 201))  # tried, up to 74 either way and finest near 0
_SUREST = 60.0  # in log-odds
_APART = 1.5  # standard deviations between the two sides' outputs
_REACH = 1.0  # in log-odds, by which an example may lie beyond all the items and negatives


class Chances(NamedTuple):
    """Each example's chance of having the concept: the likeliest, and those if it is rare or common among them."""

    likeliest: Array
    fewest: Array
    most: Array


class Estimate(NamedTuple):
    """What one assumption makes of the effect."""

    local: Array
    low: float
    high: float
    p: float  # of the shift, against 0


def ends_of(estimates: Iterable[Estimate]) -> list[float]:
    return [end for estimate in estimates for end in (estimate.low, estimate.high)]


@dataclass(frozen=True, eq=False)
class Gap:
    """One class's log-odds for the items and the negatives, and for the examples that the gap is carried over to."""

    items: Array
    negatives: Array
    paired: bool
    before: Outputs
    raw: bool
    seed: int

    @classmethod
    def of(cls, logits: Logits, adapter: OutputAdapter, target: int, before: Outputs, seed: int) -> "Gap":
        raw = adapter.kind == "raw"
        sides = (adapter.log_odds(torch.from_numpy(side), target).numpy() for side in (logits.items, logits.negatives))
        items, negatives = (side if raw else side.clip(-_SUREST, _SUREST) for side in sides)
        return cls(items, negatives, logits.paired, before, raw, seed)

    @property
    def in_log_odds(self) -> float:
        return float(self.items.mean() - self.negatives.mean())

    @property
    def separation(self) -> float:
        """How far apart the two sides' outputs are, in standard deviations."""
        deviation = np.sqrt((self.items.var() + self.negatives.var()) / 2)
        return float(abs(self.in_log_odds) / (deviation + 1e-12))

    @property
    def sides_are_apart(self) -> bool:
        """Whether the sides may be of different classes, so that a class can pass for the concept."""
        return self.separation >= _APART

    @property
    def reaches_examples(self) -> bool:
        """Whether most of the examples get outputs like those that some items or negatives get."""
        both = np.concatenate([self.items, self.negatives])
        reach = both.std() if self.raw else max(_REACH, both.std())
        inside = (self.before.log_odds >= both.min() - reach) & (self.before.log_odds <= both.max() + reach)
        return bool(inside.mean() >= 0.5)

    def _weights(self) -> tuple[Array, Array]:
        """Weigh each side's rows: evenly in the first row, and at random in the others. Twins share their weights."""
        rng = np.random.default_rng([self.seed, 10])
        items, negatives = (
            np.vstack([np.full(len(side), 1 / len(side)), rng.dirichlet(np.ones(len(side)), _DRAWS)])
            for side in (self.items, self.negatives)
        )
        return items, items if self.paired else negatives

    def _matching_shifts(self, of_items: Array, of_negatives: Array) -> Array:
        """Find the shift that brings the items' mean probability to the negatives', as suits a very sure model."""
        tried = self.items[:, None] - _SHIFTS
        curves = np.log(of_items @ expit(tried)) - np.log(of_items @ expit(-tried))
        goals = np.log(of_negatives @ expit(self.negatives)) - np.log(of_negatives @ expit(-self.negatives))
        return np.array([np.interp(-goal, -curve, _SHIFTS) for goal, curve in zip(goals, curves, strict=True)])

    def _estimate(self, shifts: Array, chances: Chances, strengths: Sequence[float]) -> Estimate:
        """`shifts` has the shift of all the items first, and then those of the resamples."""
        fewest = min(len(self.items), len(self.negatives))
        error = shifts[1:].std() * np.sqrt((fewest + 1) / max(1, fewest - 1))  # random weights vary a little too little
        low, high, p = t_test(shifts[0], error, max(1, fewest - 1))
        falls = falls_by(self.before, shifts[0], self.raw)
        cases = [falls_by(self.before, shift, self.raw) for shift in (low, high)]
        cases += [strength * falls for strength in strengths]
        ends = [float(np.mean(has * case)) for has in (chances.fewest, chances.most) for case in cases]
        return Estimate(chances.likeliest * falls, min(ends), max(ends), p)

    def whole(self, chances: Chances, strengths: Sequence[float] = NEARLY_EXACT) -> list[Estimate]:
        """Credit the concept with all of the gap: in mean probability, and without twins also in mean log-odds."""
        of_items, of_negatives = self._weights()
        shifts = [] if self.raw else [self._matching_shifts(of_items, of_negatives)]
        if self.raw or not self.paired:
            shifts.append(of_items @ self.items - of_negatives @ self.negatives)
        return [self._estimate(each, chances, strengths) for each in shifts]

    def own(self, along_cav: Array, separation: float, chances: Chances) -> Estimate:
        """Credit the concept only with the fall in log-odds `along_cav`, as far as the probe knows more than the class.

        `separation` is the probe's. A probe cancels what varies within the sides. It cannot cancel a class that one
        side has to itself, so it earns only the share of its separation that the outputs alone do not give.
        """
        known = 1 - (self.separation / max(separation, 1e-6)) ** 2 if not self.sides_are_apart else 0.0
        shifts = max(0.0, known) * along_cav
        falls = falls_by(self.before, shifts, self.raw)
        ends = [float(np.mean(has * falls)) for has in (chances.fewest, chances.most)]
        ends.append(float(np.mean(chances.likeliest * falls_by(self.before, along_cav, self.raw))))
        return Estimate(chances.likeliest * falls, min(ends), max(ends), 0.0)
