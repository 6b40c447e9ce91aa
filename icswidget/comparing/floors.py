"""What a probability of exactly 0 is read as. It has no logit, and it only says "less than the model can tell"."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import torch

from icswidget.models.estimators import count_votes
from icswidget.models.model import Model
from icswidget.models.outputs import Zeros
from icswidget.support.references import models_behind
from icswidget.support.statistics import Array

_CERTAIN = math.log(1e-6)  # where nothing shows how fine the model's probabilities are
_FEWEST_STEPS = 3  # a sigmoid that saturates also gives only 0, 1/2 and 1
_MOST_STEPS = 10_000  # finer steps are not told from rounding
_ENOUGH_VALUES = 20  # with so many different probabilities, the smallest says how fine they are
_HIGHEST = math.log(0.005)  # of a floor that is taken from the smallest probability
_ROUNDING = 2e-7  # of a probability in float32


class Floor(NamedTuple):
    """What 0 is read as."""

    logarithm: float
    votes: int | None = None  # the number of steps from 0 to 1, if the model's probabilities come in steps
    clips: bool = False  # whether smaller probabilities are raised to it, so that none counts as less than 0

    @property
    def is_underflow(self) -> bool:
        return self.votes is None and self.logarithm < _CERTAIN

    @property
    def is_default(self) -> bool:
        """Whether nothing showed how fine the model's probabilities are."""
        return self.votes is None and self.logarithm == _CERTAIN


EXACT = Floor(-700.0)  # for probabilities that are shown, and not fitted


def _half_a_vote(votes: int, clips: bool = False) -> Floor:
    return Floor(math.log(0.5 / votes), votes, clips)


def floor_of(model: Model) -> Floor:
    """Choose a floor by the scikit-learn estimators that the model is, or that its function calls."""
    counts = [count_votes(estimator) for estimator in models_behind(getattr(model, "model", None))]
    known = [count for count in counts if count is not None]
    return _half_a_vote(max(known)) if known else Floor(_CERTAIN)


@dataclass
class FlooredZeros(Zeros):
    """Reads 0 as the floor, and keeps what the other probabilities, in whatever order, show of a better one."""

    floor: Floor = EXACT
    steps: int | None = 1  # all probabilities so far are multiples of 1 / steps
    values: set[float] = field(default_factory=set)  # of their logarithms, until there are enough

    def __post_init__(self) -> None:
        self.stand_in = self.floor.logarithm

    def finite(self, logs: torch.Tensor) -> torch.Tensor:
        if self.steps is not None or len(self.values) < _ENOUGH_VALUES:
            distinct = np.unique(logs.detach().cpu().double().numpy())
            if len(self.values) < _ENOUGH_VALUES:
                self.values.update(distinct[:_ENOUGH_VALUES].tolist())
            if self.steps is not None:
                self.steps = _common_steps(distinct, self.steps)
        finite = super().finite(logs)
        return finite.clamp(min=self.stand_in) if self.floor.clips else finite

    def better_floor(self) -> Floor | None:
        """Find the floor to start again with, if the probabilities have shown this one to be wrong."""
        if not self.met:
            return None
        if self.floor.votes is not None:
            # A leaf that holds several classes casts a part of a vote.
            return _half_a_vote(self.floor.votes, clips=True) if self.least < self.stand_in else None
        if self.least < self.stand_in:
            return Floor(self.least - math.log(2))
        if self.steps is not None and self.steps >= _FEWEST_STEPS:
            return _half_a_vote(self.steps)
        if len(self.values) >= _ENOUGH_VALUES:
            return Floor(max(_CERTAIN, min(self.least - math.log(2), _HIGHEST)))
        return None


def _common_steps(logarithms: Array, steps: int) -> int | None:
    """Find the least multiple of `steps` by which all these probabilities are whole numbers of steps, if any."""
    if not (logarithms <= _ROUNDING).all():  # they are logits
        return None
    values = np.exp(logarithms)
    while True:
        nearest = np.round(values * steps) / steps
        apart = values[~np.isclose(values, nearest, rtol=0, atol=_ROUNDING)]
        if not len(apart):
            return steps
        fraction = Fraction(float(apart[0])).limit_denominator(_MOST_STEPS)
        finer = math.lcm(steps, fraction.denominator)
        if finer == steps or finer > _MOST_STEPS:
            return None
        steps = finer
