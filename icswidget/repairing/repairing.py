"""The work of `repair`: reading the pairs, fitting a correction, and measuring it on examples that it has not seen."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from icswidget.auditing.cue_tests import obstacle_from
from icswidget.cues.finders import AnyCue
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.effects.result import Caveat
from icswidget.effects.runner import Runner
from icswidget.interventions.edits.base import Edit
from icswidget.models.torch_model import TorchModel
from icswidget.repairing.last_layer import FeatureModel, ModelCopy
from icswidget.repairing.outcome import Change, RepairRecord, RepairSettings, Scores, beats_guessing
from icswidget.repairing.refit import Correction, Pairs, Readings, fit_correction
from icswidget.repairing.shortcuts import Shortcut
from icswidget.repairing.trial import FEWEST_CHANGED, Trial, Version
from icswidget.support.progress import track
from icswidget.support.statistics import Array
from icswidget.support.versions import versions

_FOLDS = 4
_FEWEST_OF_LARGER_SIDE = 200
_MOST_VALUES = 25_000_000  # features and logits, over all the inputs. It bounds the time and the memory of the fits
_ALWAYS_USED = 100  # examples
_VERIFIED = 4  # examples, that the new model is run on


class UnusableError(Exception):
    def __init__(self, name: str, obstacle: Caveat) -> None:
        self.name = name
        self.obstacle = obstacle


class _Swapped(NamedTuple):
    cue: AnyCue | None
    pairs: list[Pairs]


def repair_model(
    trial: Trial, shortcuts: Mapping[str, Shortcut | Edit], executor: Any, progress: bool
) -> tuple[nn.Module, RepairRecord]:
    assert isinstance(trial.model, TorchModel)
    model = FeatureModel(trial.model)
    copy = ModelCopy(trial.setup.module, model.layer_name)
    labelled = trial.labelled
    most = max(_ALWAYS_USED, _MOST_VALUES // model.classes // (1 + len(shortcuts)))
    examples = np.sort(labelled[:most])
    trial = trial.on(set(examples.tolist()))
    if len(trial.truth.sizes) < 2:
        raise ValueError("The examples are all of one class, so a repair's cost could not be seen. Add other classes.")

    with track("Running the model", len(examples), progress) as advance:
        _, given = _read(Runner(model, executor, advance), trial.as_given(examples.tolist()))
    scale = model.scale_of(given)
    notes = [*trial.notes, *trial.label_notes(examples, given.logits.argmax(1))]
    if len(examples) < len(labelled):
        notes.append(f"The repair used {len(examples):,} of the {len(labelled):,} examples, drawn at random.")

    swapped = {}
    with track("Swapping the cues", len(shortcuts), progress) as advance:
        for name, shortcut in shortcuts.items():
            swapped[name] = _swapped(trial, Runner(model, executor), examples, name, shortcut)
            advance(1)
    data = _Data(trial, examples, given, swapped, model.layer.bias is not None)
    folds = data.folds()
    with track("Fitting the last layer", _FOLDS + 1, progress) as advance:
        corrections = []
        for fold in range(_FOLDS + 1):  # the last leaves no example out
            corrections.append(data.fitted(folds != fold))
            advance(1)

    weights = copy.correct(*model.in_layer_terms(corrections[-1], scale))
    some = np.arange(min(_VERIFIED, len(examples)))
    copy.verify(trial.setup, trial.examples.part(examples[some].tolist()), corrections[-1].logits(given.at(some)))
    settings = RepairSettings(layer=model.layer_name, model=model.kind, seed=trial.survey.seed, versions=versions())
    return copy.module, RepairRecord(settings, notes, *data.measured(corrections[:-1], folds), weights)


def _read(runner: Runner, version: Version) -> tuple[Array, Readings]:
    """Run the examples that a change alters, and give their positions too."""
    model = runner.model
    assert isinstance(model, FeatureModel)
    rows = []
    outputs = [np.empty((0, model.classes), np.float32)]
    with closing(runner.stream(version.edited.dataset, version.edited.altered)) as batches:
        for batch in batches:
            rows += batch.positions
            outputs.append(batch.prediction.logits.float().numpy())
    return np.array(version.examples, int)[rows], Readings(*np.split(np.concatenate(outputs), [model.outputs], 1))


def _swapped(trial: Trial, runner: Runner, examples: Array, name: str, shortcut: Shortcut | Edit) -> _Swapped:
    try:
        swaps = trial.swaps(name, shortcut, _FEWEST_OF_LARGER_SIDE)
        read = [_read(runner, version) for version in swaps.swapped]
    except (UntestableError, ValueError) as error:
        raise UnusableError(name, obstacle_from(error)) from error
    changed = len({position for positions, _ in read for position in positions.tolist()})
    if changed < FEWEST_CHANGED:
        raise UnusableError(name, Obstacle.FEW_PAIRS.of(changed=changed, fewest=FEWEST_CHANGED))
    return _Swapped(swaps.cue, [Pairs(np.searchsorted(examples, positions), after) for positions, after in read])


def _as_two_classes(readings: Readings, label: int) -> Readings:
    """One label of a multi-label model, after its absence."""
    return readings._replace(logits=readings.logits[:, [label]] * [-0.5, 0.5])


@dataclass(frozen=True, eq=False)
class _Data:
    """All that the model has been run on. A row is a place among `examples`."""

    trial: Trial
    examples: Array
    given: Readings
    swapped: Mapping[str, _Swapped]
    has_bias: bool

    @property
    def classes(self) -> Array:
        """As (problems, rows)."""
        return self.trial.truth.by_problem[:, self.examples]

    def pairs_for(self, problem: int) -> list[Pairs]:
        """A cue is of its own label alone, and an edit is of all."""
        truth = self.trial.truth
        swaps = [one for one in self.swapped.values() if not one.cue or truth.problem(one.cue.target) == problem]
        return [pairs for one in swaps for pairs in one.pairs]

    def folds(self) -> Array:
        """Deal each class's examples into the folds."""
        shuffled = np.searchsorted(self.examples, self.trial.survey.order)
        folds = np.empty(len(shuffled), int)
        folds[shuffled[np.argsort(self.classes[0, shuffled], kind="stable")]] = np.arange(len(folds)) % _FOLDS
        return folds

    def fitted(self, is_used: Array) -> Correction:
        classes = np.where(is_used, self.classes, -1)
        if not self.trial.truth.is_multilabel:
            return fit_correction(self.given, classes[0], self.pairs_for(0), self.has_bias)
        by_label = []
        for label, of_label in enumerate(classes):
            pairs = [Pairs(rows, _as_two_classes(changed, label)) for rows, changed in self.pairs_for(label)]
            has = np.where(of_label < 0, -1, of_label == label)
            by_label.append(fit_correction(_as_two_classes(self.given, label), has, pairs, self.has_bias))
        return Correction(*(np.array([on - off for off, on in parts]) for parts in zip(*by_label, strict=True)))

    def measured(
        self, corrections: Sequence[Correction], folds: Array
    ) -> tuple[Change, Change, dict[str, Change], dict[str, Change], bool]:
        """Answer each input with the correction that was fitted without its example."""
        trial = self.trial

        def answers(rows: Array, readings: Readings) -> list[Array]:
            after = np.empty_like(readings.logits)
            for fold, correction in enumerate(corrections):
                after[folds[rows] == fold] = correction.logits(readings.at(folds[rows] == fold))
            return [trial.answers(logits, logits.argmax(1)) for logits in (readings.logits, after)]

        def scores(rows: Array, both: list[Array], cue: AnyCue | None) -> Scores:
            return Scores(rows, *(trial.are_right(answer, self.examples[rows], cue) for answer in both))

        everyone = np.arange(len(self.examples))
        as_given = answers(everyone, self.given)
        by_shortcut = {
            name: Scores.joined([scores(rows, answers(rows, changed), cue) for rows, changed in pairs])
            for name, (cue, pairs) in self.swapped.items()
        }
        by_problem = []
        for problem, classes in enumerate(self.classes):
            members = {int(target): np.flatnonzero(classes == target) for target in np.unique(classes[classes >= 0])}
            by_class = {
                trial.truth.class_names[target]: Scores(
                    rows, *(one[rows, problem] == target for one in as_given)
                ).change
                for target, rows in members.items()
            }
            by_problem += [by_class] if self.pairs_for(problem) else []
        only = next(iter(self.swapped.values())).cue if len(by_problem) == 1 else None
        return (
            scores(everyone, as_given, only).change,
            Scores.joined(list(by_shortcut.values())).change,
            {name: one.change for name, one in by_shortcut.items()},
            {name: change for by_class in by_problem for name, change in by_class.items()},
            all(beats_guessing(list(by_class.values())) for by_class in by_problem if len(by_class) > 1),
        )
