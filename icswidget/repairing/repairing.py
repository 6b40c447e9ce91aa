"""The work of `repair`: reading the pairs, fitting a correction, and measuring it on examples that it has not seen."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from icswidget.auditing.cue_tests import obstacle_from
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.effects.result import Caveat
from icswidget.effects.runner import Runner
from icswidget.interventions.edits.base import Edit
from icswidget.models.torch_model import TorchModel
from icswidget.repairing.last_layer import FeatureModel, ModelCopy
from icswidget.repairing.outcome import RepairRecord, RepairSettings, measured
from icswidget.repairing.pairs import FOLDS, PairedExamples, Swapped
from icswidget.repairing.refit import Pairs, Readings
from icswidget.repairing.shortcuts import Shortcut
from icswidget.repairing.trial import FEWEST_CHANGED, Trial, Version
from icswidget.support.progress import track
from icswidget.support.statistics import Array
from icswidget.support.versions import versions

_FEWEST_OF_LARGER_SIDE = 200
_MOST_VALUES = 25_000_000  # features and logits, over all the inputs. It bounds the time and the memory of the fits
_LABELS_AT_FULL_SIZE = 4
_ALWAYS_USED = 100  # examples
_VERIFIED = 4  # examples, that the new model is run on


class UnusableError(Exception):
    def __init__(self, name: str, obstacle: Caveat) -> None:
        self.name = name
        self.obstacle = obstacle


def repair_model(
    trial: Trial, shortcuts: Mapping[str, Shortcut | Edit], executor: Any, progress: bool
) -> tuple[nn.Module, RepairRecord]:
    assert isinstance(trial.model, TorchModel)
    model = FeatureModel(trial.model)
    copy = ModelCopy(trial.setup.module, model.layer_name)
    labelled = trial.labelled
    examples = np.sort(labelled[: _most_examples(model, trial, shortcuts)])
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
    data = PairedExamples(trial, examples, given, swapped, model.layer.bias is not None)
    folds = data.folds()
    with track("Fitting the last layer", FOLDS + 1, progress) as advance:
        corrections = []
        for fold in range(FOLDS + 1):  # the last leaves no example out
            corrections.append(data.fitted(folds != fold))
            advance(1)

    weights = copy.correct(*model.in_layer_terms(corrections[-1], scale))
    some = np.arange(min(_VERIFIED, len(examples)))
    copy.verify(
        replace(trial.setup, output=model.adapter.kind),
        trial.examples.part(examples[some].tolist()),
        corrections[-1].logits(given.at(some)),
    )
    settings = RepairSettings(layer=model.layer_name, model=model.kind, seed=trial.survey.seed, versions=versions())
    return copy.module, RepairRecord(settings, notes, measured(data, corrections[:-1], folds), weights)


def _most_examples(model: FeatureModel, trial: Trial, shortcuts: Mapping[str, Shortcut | Edit]) -> int:
    """An edit is of every label of a multi-label model, and each label has fits of its own."""
    has_edits = any(isinstance(shortcut, Edit) for shortcut in shortcuts.values())
    rounds = math.ceil(len(trial.truth.by_problem) / _LABELS_AT_FULL_SIZE) if has_edits else 1
    return max(_ALWAYS_USED, _MOST_VALUES // (model.classes * (1 + len(shortcuts)) * rounds))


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


def _swapped(trial: Trial, runner: Runner, examples: Array, name: str, shortcut: Shortcut | Edit) -> Swapped:
    try:
        swaps = trial.swaps(name, shortcut, _FEWEST_OF_LARGER_SIDE)
        read = [_read(runner, version) for version, _ in swaps.sides if version]
    except (UntestableError, ValueError) as error:
        raise UnusableError(name, obstacle_from(error)) from error
    changed = len({position for positions, _ in read for position in positions.tolist()})
    if changed < FEWEST_CHANGED:
        raise UnusableError(name, Obstacle.FEW_PAIRS.of(changed=changed, fewest=FEWEST_CHANGED))
    return Swapped(swaps.problem, [Pairs(np.searchsorted(examples, positions), after) for positions, after in read])
