"""A model, some examples and a class, and the outputs for those examples before and after a change."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit

from icswidget.data.dataset import Dataset
from icswidget.effects.effect import EffectRules, Outputs
from icswidget.effects.runner import PredictedBatch, Runner, no_progress
from icswidget.interventions.intervention import Edited
from icswidget.models.classes import find_class
from icswidget.models.model import Model, Prediction
from icswidget.models.outputs import Versus
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array

_ROUNDING = 5e-6  # float32 moves the log-odds by this share of their size, with the rest of the batch
_MOST_ROUNDING = 1e-4  # a cap on that, as a share of the examples' own spread
_COARSE_ROUNDING = 1e-2  # TensorFloat-32, which GPUs use, moves them by this share at most


@dataclass(frozen=True, eq=False)
class Experiment:
    """A model, some examples and a class, with the outputs that every intervention is set against."""

    runner: Runner
    examples: Dataset
    target: int
    before: Outputs
    rules: EffectRules
    seed: int
    coarse: bool = False  # only large changes matter, so no pass is spent on telling small ones from rounding
    absence: int | None = None  # if set, a label's answer is the target where that is on, and else this class
    tests: int = 1  # about how many effects will have their p-values corrected together
    sequential: bool = False  # a recheck is spared where it could change nothing, and ends once it is clear
    stopped: bool = False  # the test ended early for want of an effect, so it gets no control and no p-value
    _exact_sizes: set[int] = field(default_factory=set)  # of batches that were seen to round like the first pass

    @property
    def model(self) -> Model:
        return self.runner.model

    def running(self, **changes: Any) -> "Experiment":
        """Change how the model is run, such as its `executor` or the progress bar to `advance`."""
        return replace(self, runner=replace(self.runner, **changes))

    @property
    def uncounted(self) -> "Experiment":
        """The same, for passes that no progress bar can foresee."""
        return self.running(advance=no_progress)

    @property
    def in_float32(self) -> "Experiment":
        return self.running(may_lower=False)

    def on(self, examples: Dataset, before: Outputs) -> "Experiment":
        """Ask the same of other examples."""
        return replace(self, examples=examples, before=before)

    def outputs_of(self, prediction: Prediction) -> Outputs:
        outputs = Outputs.of(prediction, self.model.adapter, self.target)
        if self.absence is None:
            return outputs
        return outputs._replace(predicted=np.where(outputs.value > 0.5, self.target, self.absence))

    def decisions(self, outputs: Outputs) -> Array:
        """Give each example's class. Where labels are independent, it is the target if that is on, and else -1."""
        if self.model.adapter.exclusive:
            return outputs.predicted
        return np.where(outputs.value > 0.5, self.target, -1)


def outputs_before(
    model: Model, predictions: Iterable[Prediction], target: int | None, versus: Any = None
) -> tuple[int, Outputs]:
    """Give the class to report on, by default the one predicted most often, and the examples' outputs for it."""
    spool = Spool()  # the logits wait here until the class is known
    batches = [(spool.write(logits.numpy()), classes) for logits, classes in predictions]
    if target is None:
        target = int(np.bincount(np.concatenate([classes for _, classes in batches])).argmax())
    target = target_versus(model, target, versus)
    parts = []
    for place, classes in batches:
        prediction = Prediction(torch.from_numpy(spool.read(place)), classes)
        parts.append(Outputs.of(prediction, model.adapter, target))
    return target, Outputs(*map(np.concatenate, zip(*parts, strict=True)))


def target_versus(model: Model, target: int, versus: Any) -> int:
    """Set the target against the class `versus` alone, if that is given."""
    if versus is None:
        return target
    if not model.adapter.exclusive:
        raise ValueError("versus needs classes that exclude one another, and this model's do not. Leave it out.")
    other = find_class(versus, model.class_names, "versus")
    if other == target:
        raise ValueError(f"The target and versus are both {model.class_names[other]!r}. Name two different classes.")
    return Versus.of(target, other)


def outputs_after(experiment: Experiment, edited: Edited, positions: list[int]) -> Outputs:
    """Run the model on changed versions of the examples at `positions`. A change within rounding counts as none."""
    before = experiment.before.at(positions)
    after = experiment.before.at(positions)
    if not positions:
        return after
    rounding = _Rounding.of(before)
    with closing(experiment.runner.stream(edited.dataset, edited.altered)) as batches:
        for batch in batches:
            first = before.at(batch.positions)
            outputs, moved = _beyond_rounding(experiment, edited, batch, first, rounding)
            after.write(np.array(batch.positions)[moved], outputs.at(moved))
            after.predicted[batch.positions] = outputs.predicted
    return after


class _Rounding(NamedTuple):
    """How far float32 moves the log-odds of some examples."""

    typical: float  # their size
    deviation: float

    @classmethod
    def of(cls, outputs: Outputs) -> "_Rounding":
        finite = np.nan_to_num(outputs.log_odds, posinf=0, neginf=0)
        return cls(np.abs(finite).mean(), finite.std())

    def scale(self, logits: torch.Tensor, outputs: Outputs, target: int) -> Array:
        """The log-odds are the target's logit less that of all the others together, so those two set the rounding."""
        return np.maximum(np.abs(logits[:, target].numpy()) + np.abs(outputs.log_odds), self.typical)

    def exceeded(self, outputs: Outputs, others: Outputs, scale: Array) -> Array:
        allowed = np.minimum(_ROUNDING * scale, _MOST_ROUNDING * max(1.0, self.deviation))
        return ~_are_within(outputs.log_odds, others.log_odds, allowed)


def _are_within(first: Array, second: Array, gaps: Array) -> Array:
    """Before NumPy 2, `isclose` cannot take a gap for each value where some values are infinite."""
    with np.errstate(invalid="ignore"):
        return (first == second) | (np.abs(first - second) <= np.minimum(gaps, np.finfo(float).max))


def _beyond_rounding(
    experiment: Experiment, edited: Edited, batch: PredictedBatch, first: Outputs, rounding: _Rounding
) -> tuple[Outputs, Array]:
    """Give a batch's outputs, and mark those that really moved from the `first` pass over the unchanged examples."""
    runner = experiment.runner
    outputs = experiment.outputs_of(batch.prediction)
    scale = rounding.scale(batch.prediction.logits, outputs, experiment.target)
    moved = rounding.exceeded(outputs, first, scale)
    if not batch.from_cache and moved.any() and _may_be_rounding(experiment, outputs, first, scale):
        again = experiment.outputs_of(runner.predict_again(edited.original, batch.positions))
        if rounding.exceeded(again, first, scale).any():  # this batch rounds otherwise, so compare like with like
            outputs = experiment.outputs_of(runner.predict_again(edited.dataset, batch.positions))
            return shifted(first, again, outputs, experiment.rules.raw), rounding.exceeded(outputs, again, scale)
        experiment._exact_sizes.add(len(batch.positions))
    runner.remember(batch)
    return outputs, moved


def _may_be_rounding(experiment: Experiment, outputs: Outputs, first: Outputs, scale: Array) -> bool:
    """Say whether a batch moved so little that a device's coarse arithmetic, in another batch, may account for it."""
    if experiment.coarse or len(scale) in experiment._exact_sizes:
        return False
    coarse = max(_COARSE_ROUNDING, experiment.model.rounding) * np.nan_to_num(scale, posinf=0)
    return bool(_are_within(outputs.log_odds, first.log_odds, coarse).all())


def shifted(first: Outputs, again: Outputs, changed: Outputs, raw: bool) -> Outputs:
    """Move the `first` outputs by as much as the intervention moved them when they were run `again`."""
    with np.errstate(invalid="ignore"):  # the log-odds may be infinite
        log_odds = changed.log_odds + np.nan_to_num(first.log_odds - again.log_odds, posinf=0, neginf=0)
    predicted = np.where(changed.predicted == again.predicted, first.predicted, changed.predicted)
    return Outputs(log_odds if raw else expit(log_odds), log_odds, predicted)
