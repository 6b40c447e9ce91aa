"""The one way to measure an effect: run the model on each example as it is, and as an intervention leaves it."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit

from icswidget.data.dataset import Dataset
from icswidget.effects.effect import Destination, Effect, EffectRules, Evidence, Outputs
from icswidget.effects.paired import Falls, controlled_p, paired_test
from icswidget.effects.runner import PredictedBatch, Runner
from icswidget.interventions.intervention import Edited
from icswidget.models.classes import find_class
from icswidget.models.model import Model, Prediction
from icswidget.models.outputs import Versus
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array

_SUREST = 40.0  # the log-odds that stand for a probability of exactly 0 or 1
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
    _exact_sizes: set[int] = field(default_factory=set)  # of batches that were seen to round like the first pass

    @property
    def model(self) -> Model:
        return self.runner.model

    def running(self, **changes: Any) -> "Experiment":
        """Change how the model is run, such as its `executor` or the progress bar to `advance`."""
        return replace(self, runner=replace(self.runner, **changes))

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


def measure(
    experiment: Experiment,
    edited: Edited,
    positions: Sequence[int] | None = None,
    *,
    control: Edited | None = None,
    averaged: Sequence[int] | None = None,
) -> Effect:
    """Measure what an intervention does to the class.

    Args:
        experiment: The model, the examples and the class.
        edited: Some of the examples after the intervention. One that it leaves alone is not run again.
        positions: Which of the examples those are. By default they are all.
        control: The same examples after an intervention that should mean nothing. The effect must then beat it.
        averaged: The examples to average over, if they are more than `positions`. The further ones are unchanged.
    """
    n = len(experiment.examples)
    positions = list(range(n) if positions is None else positions)
    averaged = positions if averaged is None else list(averaged)
    before = experiment.before
    after = _copy_at(before, averaged)
    _write(after, positions, outputs_after(experiment, edited, positions))
    has = np.full(n, np.nan)  # NaN if not tested, 0 if unchanged, 1 if changed
    has[averaged] = 0
    has[positions] = np.array(edited.altered, float)

    effect = effect_of_outputs(experiment, after, has, averaged)
    if control is None:
        return effect

    controlled = _copy_at(before, averaged)
    _write(controlled, positions, outputs_after(experiment, control, positions))
    least = 0 if experiment.rules.raw else experiment.rules.least_covered
    falls, control_falls = (falls_between(before.at(averaged), side.at(averaged)) for side in (after, controlled))
    p = controlled_p(falls, control_falls, (effect.low, effect.high), least, experiment.seed)
    return effect.replace(p=p, control=before.value - controlled.value)


def effect_of_outputs(
    experiment: Experiment, after: Outputs, has: Array, averaged: Sequence[int] | None = None
) -> Effect:
    """Set the outputs `after` an intervention against the first ones, over the examples `averaged` or over all."""
    averaged = list(range(len(has)) if averaged is None else averaged)
    first, second = experiment.before.at(averaged), after.at(averaged)
    falls = falls_between(first, second)
    bound = np.inf if experiment.rules.raw else 1.0
    low, high, p = paired_test(falls.value, experiment.seed, bound, experiment.examples.take(averaged).copies())
    return Effect(
        Evidence.MEASURED,
        local=experiment.before.value - after.value,
        has=has,
        low=low,
        high=high,
        p=p,
        log_odds=float(falls.log_odds.mean()),
        after=after,
        flip_rate=_flip_rate(experiment, first, second),
        destination=_destination(experiment, first, second),
    )


def among_all(effect: Effect, positions: list[int], count: int) -> Effect:
    """Put an effect that was measured on some examples in the places that they have among `count`."""
    assert effect.after is not None
    local, has = np.full((2, count), np.nan)
    local[positions] = effect.local
    has[positions] = effect.has
    after = _missing(count)
    _write(after, positions, effect.after)
    return effect.replace(local=local, has=has, after=after)


def _missing(count: int) -> Outputs:
    return Outputs(np.full(count, np.nan), np.full(count, np.nan), np.full(count, -1))


def _copy_at(outputs: Outputs, positions: list[int]) -> Outputs:
    """Copy the outputs at these positions, and leave the others missing."""
    copied = _missing(len(outputs.value))
    _write(copied, positions, outputs.at(positions))
    return copied


def _write(outputs: Outputs, positions: Any, new: Outputs) -> None:
    for whole, part in zip(outputs, new, strict=True):
        whole[positions] = part


def falls_between(before: Outputs, after: Outputs) -> Falls:
    start, end = (np.nan_to_num(side.log_odds, posinf=_SUREST, neginf=-_SUREST) for side in (before, after))
    return Falls(before.value - after.value, start - end)


def falls_by(before: Outputs, shifts: Array | float, raw: bool) -> Array:
    """Give how far the outputs fall when their log-odds fall by `shifts`."""
    if raw:
        return shifts + np.zeros_like(before.log_odds)
    return expit(before.log_odds) - expit(before.log_odds - shifts)


def _flip_rate(experiment: Experiment, before: Outputs, after: Outputs) -> float:
    if experiment.rules.raw:
        return np.nan
    return float(np.mean(experiment.decisions(before) != experiment.decisions(after)))


def _destination(experiment: Experiment, before: Outputs, after: Outputs) -> Destination | None:
    answers = after.predicted[after.predicted != before.predicted]
    if experiment.rules.raw or not experiment.model.adapter.exclusive or not len(answers):
        return None
    counts = np.bincount(answers)
    commonest = int(counts.argmax())
    return Destination(commonest, experiment.model.class_names[commonest], int(counts[commonest]), len(answers))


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
            _write(after, np.array(batch.positions)[moved], outputs.at(moved))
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
        return ~np.isclose(outputs.log_odds, others.log_odds, rtol=0, atol=allowed)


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
            return _shifted(first, again, outputs, experiment.rules.raw), rounding.exceeded(outputs, again, scale)
        experiment._exact_sizes.add(len(batch.positions))
    runner.remember(batch)
    return outputs, moved


def _may_be_rounding(experiment: Experiment, outputs: Outputs, first: Outputs, scale: Array) -> bool:
    """Say whether a batch moved so little that a device's coarse arithmetic, in another batch, may account for it."""
    if experiment.coarse or len(scale) in experiment._exact_sizes:
        return False
    coarse = max(_COARSE_ROUNDING, experiment.model.rounding) * np.nan_to_num(scale, posinf=0)
    return bool(np.allclose(outputs.log_odds, first.log_odds, rtol=0, atol=coarse))


def _shifted(first: Outputs, again: Outputs, changed: Outputs, raw: bool) -> Outputs:
    """Move the `first` outputs by as much as the intervention moved them when they were run `again`."""
    with np.errstate(invalid="ignore"):  # the log-odds may be infinite
        log_odds = changed.log_odds + np.nan_to_num(first.log_odds - again.log_odds, posinf=0, neginf=0)
    predicted = np.where(changed.predicted == again.predicted, first.predicted, changed.predicted)
    return Outputs(log_odds if raw else expit(log_odds), log_odds, predicted)
