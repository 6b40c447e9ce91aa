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
_FEWEST_STEPS, _MOST_STEPS = 3, 10_000  # a sigmoid that saturates also gives only 0, 1/2 and 1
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
    def statement(self) -> str:
        if self.is_underflow:
            return (
                "The model gives probabilities of exactly 0 beside others below 1e-6, so 0 is read as half the "
                "smallest of those. For exact weights, make it return logits or log-probabilities."
            )
        start = "A probability of exactly 0 has no logit, and is read as"
        if self.votes is not None:
            return f"{start} half a vote in {self.votes:,}, which is {0.5 / self.votes:.3g}."
        if self.logarithm == _CERTAIN:
            return f"{start} 1e-6."
        return f"{start} half the example's smallest other probability, or as 0.005 if that is less."


EXACT = Floor(-700.0)  # for probabilities that are shown, and not fitted


def _half_a_vote(votes: int, clips: bool = False) -> Floor:
    return Floor(math.log(0.5 / votes), votes, clips)


def floor_of(model: Model) -> Floor:
    """By the scikit-learn estimators that the model is, or that its function calls."""
    counts = [count_votes(model) for model in models_behind(getattr(model, "model", None))]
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
            self.values.update(distinct[:_ENOUGH_VALUES].tolist() if len(self.values) < _ENOUGH_VALUES else ())
            self.steps = _common_steps(distinct, self.steps) if self.steps else None
        finite = super().finite(logs)
        return finite.clamp(min=self.stand_in) if self.floor.clips else finite

    def better_floor(self) -> Floor | None:
        """The floor to start again with, if the probabilities have shown this one to be wrong."""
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
    """The least multiple of `steps` by which all these probabilities are whole numbers of steps, if there is one."""
    if not (logarithms <= _ROUNDING).all():  # they are logits
        return None
    values = np.exp(logarithms)
    while len(apart := values[~np.isclose(values, np.round(values * steps) / steps, rtol=0, atol=_ROUNDING)]):
        finer = math.lcm(steps, Fraction(float(apart[0])).limit_denominator(_MOST_STEPS).denominator)
        if finer == steps or finer > _MOST_STEPS:
            return None
        steps = finer
    return steps
