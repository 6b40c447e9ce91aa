"""Changed examples in low precision, with float32 wherever the rounding could decide something.

The unchanged examples are run in low precision too, and only the difference is used. Since their float32 outputs are
known, they also show how large the rounding error is.

These changed examples are run again in float32:

- Every 25th is. If those err by over three times what was expected, the whole effect is measured in float32.
- So is any that did not move at all, and any whose answer leads by under four errors. Counts of answers are therefore
  float32's.
- So are those whose probability is most sensitive, until twice the error of the mean is under 0.004, and under a
  quarter of half its interval. What is left of that error widens the interval, and raises the p-value.
- All are, if the examples move by under two errors, or if the p-value is near the threshold that its correction will
  set.

A job gives up low precision once over half of its changed inputs have had to be run again.
"""

from dataclasses import dataclass, replace

import numpy as np

from icswidget.effects.effect import Outputs
from icswidget.effects.experiment import Experiment, outputs_after, shifted
from icswidget.effects.runner import Runner, no_progress
from icswidget.interventions.intervention import Edited
from icswidget.models.backends.low_precision import ImpreciseError
from icswidget.models.model import Prediction
from icswidget.support.statistics import Array

_FEWEST = 4  # examples, from which the size of the error can be judged
_SAMPLE = slice(9, None, 25)  # of the changed examples, those that are run again in float32 whatever they show
_CLOSE = 4.0  # errors; an answer that leads by fewer is a close call
_SURPRISE = 3.0  # times the error that was expected; beyond it, the changed examples round worse than the others
_LEAST_MOVE = 2.0  # errors; a change that moves the examples by fewer may do nothing at all
_SHARED = 0.01  # the share of the error's variance that is taken to be common to all examples
_MOST_SLACK = 0.004  # in a mean probability
_MOST_OF_INTERVAL = 0.25  # the share of half an interval's width that the slack may reach


@dataclass(frozen=True)
class Estimate:
    """The outputs for some changed examples."""

    after: Outputs
    rough: Array  # marks those that come from low precision
    error: float = 0.0  # the standard error of their log-odds
    precision: str | None = None

    def slopes(self, raw: bool) -> Array:
        """Give how far an error of 1 in its log-odds moves each value. It is 0 for one that comes from float32."""
        return self.rough * (1.0 if raw else self.after.value * (1 - self.after.value))

    def slack(self, raw: bool, count: int) -> float:
        """Give twice the standard error that rounding adds to a mean over so many examples."""
        return float(_slacks(self.slopes(raw), self.error, count)[0]) if self.rough.any() else 0.0


def _slacks(slopes: Array, error: float, count: int) -> Array:
    """Give the slack of all these examples, then of all but the first, and so on."""
    squares, sums = (np.cumsum(values[::-1])[::-1] for values in (slopes**2, slopes))
    return 2 * error * np.sqrt(squares + _SHARED * sums**2) / count


def estimate_after(experiment: Experiment, edited: Edited, positions: list[int], count: int = 0) -> Estimate:
    """Run changed versions of the examples at `positions`. Each is put in the class that float32 would give it.

    With a `count`, the error in a mean over so many examples is also made small beside that mean's interval.
    """
    lowered = experiment.runner.lowered if len(positions) >= _FEWEST else None
    if lowered is None:
        return Estimate(outputs_after(experiment, edited, positions), np.zeros(len(positions), bool))
    try:
        estimate, changed = _checked(experiment, lowered, edited, positions)
        if count:
            estimate = _repeated(
                experiment, edited, positions, estimate, _too_rough(experiment, positions, estimate, count)
            )
    except ImpreciseError:
        experiment.model.count_repeated(len(positions), len(positions))
        return estimate_after(experiment.uncounted.in_float32, edited, positions)
    experiment.model.count_repeated(changed, changed - int(estimate.rough.sum()))
    return estimate if estimate.rough.any() else replace(estimate, precision=None)


def _checked(experiment: Experiment, lowered: Runner, edited: Edited, positions: list[int]) -> tuple[Estimate, int]:
    """Give the estimate, and how many examples the intervention changes."""
    after = experiment.before.at(positions)
    rough = np.zeros(len(positions), bool)
    rows, prediction = lowered.remembered(edited.dataset, edited.altered)
    if prediction is None:
        return Estimate(after, rough), 0
    originals = experiment.examples.part([positions[row] for row in rows])
    remembering = replace(lowered, cache=experiment.model.cache, advance=no_progress)
    _, unchanged = remembering.remembered(originals)
    assert unchanged is not None

    first, again, changed = after.at(rows), experiment.outputs_of(unchanged), experiment.outputs_of(prediction)
    error = 2**0.5 * _size(again.log_odds - first.log_odds)  # each side of a pair has an error of its own
    moves = changed.log_odds - again.log_odds
    if len(rows) < _FEWEST or not _size(moves) > _LEAST_MOVE * error:
        raise ImpreciseError
    after.write(rows, shifted(first, again, changed, experiment.rules.raw)._replace(predicted=changed.predicted))
    rough[rows] = True

    is_doubtful = (moves == 0) | (_leads(experiment, prediction, changed) < _CLOSE * error)
    is_doubtful[_SAMPLE] = True
    estimate = Estimate(after, rough, error, lowered.model.low_precision)
    return _repeated(experiment, edited, positions, estimate, rows[is_doubtful].tolist()), len(rows)


def _size(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _leads(experiment: Experiment, prediction: Prediction, outputs: Outputs) -> Array:
    """Give how far each answer is from being another, in logits."""
    if experiment.rules.raw:
        return np.full(len(outputs.value), np.inf)
    best = prediction.logits.topk(min(2, prediction.logits.shape[1])).values.numpy()
    leads = np.ptp(best, axis=1) if best.shape[1] > 1 else np.full(len(best), np.inf)
    return leads if experiment.model.adapter.exclusive else np.minimum(leads, np.abs(outputs.log_odds))


def _too_rough(experiment: Experiment, positions: list[int], estimate: Estimate, count: int) -> list[int]:
    """Choose the fewest examples whose float32 outputs bring the slack down far enough."""
    raw = experiment.rules.raw
    falls = np.pad(experiment.before.value[positions] - estimate.after.value, (0, count - len(positions)))
    allowed = min(_MOST_OF_INTERVAL * 2 * falls.std() / count**0.5, np.inf if raw else _MOST_SLACK)
    slopes = estimate.slopes(raw)
    steepest = np.argsort(-slopes, kind="stable")
    return sorted(steepest[_slacks(slopes[steepest], estimate.error, count) > allowed].tolist())


def _repeated(
    experiment: Experiment, edited: Edited, positions: list[int], estimate: Estimate, rows: list[int]
) -> Estimate:
    """Put float32's outputs in these rows, and revise the error by what they show."""
    if not rows:
        return estimate
    exact = outputs_after(experiment.uncounted, edited.part(rows), [positions[row] for row in rows])
    error = _size(exact.log_odds - estimate.after.log_odds[rows])
    if not error <= _SURPRISE * estimate.error:
        raise ImpreciseError
    after = estimate.after.at(np.arange(len(positions)))
    after.write(rows, exact)
    rough = estimate.rough.copy()
    rough[rows] = False
    return replace(estimate, after=after, rough=rough, error=max(error, estimate.error))
