"""The effect of a swap of terms, for which each text is run in several versions."""

from collections.abc import Sequence

import numpy as np

from icswidget.effects.effect import Effect, Outputs, TermMean
from icswidget.effects.experiment import Experiment, outputs_after
from icswidget.effects.measure import falls_between, measure
from icswidget.effects.paired import paired_test
from icswidget.interventions.intervention import Edited
from icswidget.support.progress import checkpoint


def measure_swap(experiment: Experiment, edited: Edited, positions: Sequence[int]) -> Effect:
    """Measure every version of `edited`, which holds the examples at `positions`.

    An example's output after the edit is the mean over the rotations. Its answer changes if it does in any version.
    """
    assert edited.versions is not None
    experiment = experiment.in_float32  # the versions are set against one another too
    effect = measure(experiment, edited, positions)  # of the first rotation, which shows the texts that hold a term
    assert effect.after is not None
    rows = [row for row, position in enumerate(positions) if effect.has[position]]
    if not rows:
        return effect
    holding = [positions[row] for row in rows]
    rotations, by_term = edited.versions.part(rows)

    runs = _Runs(experiment.uncounted, holding)
    runs.note(rotations[0], effect.after.at(holding))
    rotated = [runs.outputs(version) for version in rotations]
    with_term = {term: runs.outputs(version) for term, version in by_term.items()}

    before = experiment.before.at(holding)
    predicted, flips = _changed_answers(experiment, before, [*rotated, *with_term.values()])
    falls = [falls_between(before, outputs) for outputs in rotated]
    fall = np.mean([each.value for each in falls], axis=0)
    log_odds_fall = np.mean([each.log_odds for each in falls], axis=0)
    after = Outputs(*(array.copy() for array in effect.after))
    after.value[holding] = before.value - fall
    after.log_odds[holding] = before.log_odds - log_odds_fall
    after.predicted[holding] = predicted
    local = effect.local.copy()
    local[holding] = fall

    raw = experiment.rules.raw
    copies = experiment.examples.take(list(positions)).copies()
    low, high, p = paired_test(local[list(positions)], experiment.seed, np.inf if raw else 1.0, copies)
    return effect.replace(
        local=local,
        low=low,
        high=high,
        p=p,
        log_odds=float(log_odds_fall.sum()) / len(positions),
        after=after,
        flip_rate=np.nan if raw else flips / len(positions),
        destination=None,  # the answers go wherever each term sends them
        terms=[TermMean(term, float(outputs.value.mean())) for term, outputs in with_term.items()],
    )


def _changed_answers(experiment: Experiment, before: Outputs, versions: Sequence[Outputs]) -> tuple[np.ndarray, int]:
    """Give each text's class in the first version that changes its answer, and count the texts that have one."""
    decisions = experiment.decisions(before)
    differs = np.array([experiment.decisions(version) != decisions for version in versions])
    classes = np.array([version.predicted for version in versions])
    predicted = classes[differs.argmax(0), np.arange(len(decisions))]
    return predicted, int(differs.any(0).sum())


class _Runs:
    """Runs versions of the examples at `positions`. Most rotations are also a term's version, and are run only once."""

    def __init__(self, experiment: Experiment, positions: list[int]) -> None:
        self._experiment = experiment
        self._positions = positions
        self._known: dict[tuple[int, bytes], Outputs] = {}  # by row and content

    def note(self, version: Edited, outputs: Outputs) -> None:
        for row, key in enumerate(self._keys(version)):
            self._known[key] = outputs.at([row])

    def outputs(self, version: Edited) -> Outputs:
        keys = self._keys(version)
        rows = [row for row, key in enumerate(keys) if key not in self._known]
        if rows:
            outputs = outputs_after(self._experiment, version.part(rows), [self._positions[row] for row in rows])
            for place, row in enumerate(rows):
                self._known[keys[row]] = outputs.at([place])
        return Outputs(*map(np.concatenate, zip(*(self._known[key] for key in keys), strict=True)))

    def _keys(self, version: Edited) -> list[tuple[int, bytes]]:
        checkpoint()
        return [(row, version.dataset.key(row)) for row in range(len(self._positions))]
