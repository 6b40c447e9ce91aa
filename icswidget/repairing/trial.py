"""A model and labelled examples, in which shortcuts can be swapped."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from icswidget.auditing.planning import example_order, require_labelled
from icswidget.auditing.truth import Truth
from icswidget.cues.album import shows_pictures
from icswidget.cues.cue import Change, Kind
from icswidget.cues.finders import PICTURE_KINDS
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.cues.subjects import subject_layer
from icswidget.cues.survey import Sides, Survey, dealt
from icswidget.data.dataset import Dataset
from icswidget.interventions.edits.base import Edit, EditIntervention
from icswidget.interventions.intervention import Edited
from icswidget.models.labels import are_multi_hot
from icswidget.models.model import Model
from icswidget.models.reading import read_examples
from icswidget.models.setup import open_model
from icswidget.models.torch_model import ModelSetup, TorchModel
from icswidget.repairing.shortcuts import Shortcut
from icswidget.support.progress import warn
from icswidget.support.statistics import Array

FEWEST_CHANGED = 10  # examples that a shortcut must alter, to be tested or repaired


class Version(NamedTuple):
    """Some of the examples after one change."""

    examples: list[int]  # their positions
    edited: Edited

    def among(self, examples: Array) -> "Version":
        rows = np.flatnonzero(np.isin(self.examples, examples)).tolist()
        return Version([self.examples[row] for row in rows], self.edited.part(rows))


class Swaps(NamedTuple):
    """All that is done to test one shortcut."""

    sides: list[tuple[Version | None, Version | None]]  # each one's swap and control. An edit has no control
    problem: int | None  # of the truth's. A cue is of one label of a multi-label model, and an edit is of all


@dataclass(frozen=True, eq=False)
class Trial:
    setup: ModelSetup
    model: Model
    examples: Dataset
    truth: Truth
    survey: Survey
    copies: int  # examples that repeat an earlier one, and so are not in the survey

    @classmethod
    def of(cls, setup: ModelSetup, given: Any, labels: Any, seed: int) -> Self:
        examples = read_examples(given, setup.preprocessor)
        require_labelled(examples, labels)
        setup = replace(setup, multi_hot=are_multi_hot(labels, examples))
        model = open_model(setup, examples)
        model.preprocessor.require_order_of(examples)
        if model.adapter.kind == "raw":
            raise ValueError(
                "This needs a classifier, and the model's outputs are plain numbers. Say what they are with output=."
            )
        truth = Truth.of(labels, examples, model.class_names, model.adapter.exclusive)
        order = example_order(examples, seed)
        survey = Survey(examples, model.preprocessor, truth.classes(0), order, truth.class_names, seed)
        return cls(setup, model, examples, truth, survey, len(examples) - len(order))

    @property
    def labelled(self) -> list[int]:
        """The different examples that have a label, shuffled."""
        unlabelled = set(self.truth.unlabelled)
        return [index for index in self.survey.order if index not in unlabelled]

    @property
    def notes(self) -> list[str]:
        examples, model = self.examples, self.model
        notes = [*examples.notes, *examples.modality.notes(examples, model.preprocessor), *model.adapter.notes]
        if unlabelled := len(self.truth.unlabelled):
            notes.append(warn(f"{unlabelled:,} of the {len(examples):,} examples have no label, and are left out."))
        if self.copies:
            notes.append(f"{self.copies:,} of the examples are copies of others, and are counted once.")
        if not model.deterministic:
            notes.append(warn("The model is not deterministic in eval mode, so every count includes its own noise."))
        return notes

    def label_notes(self, examples: Array, predicted: Array) -> list[str]:
        """Set the labels against the model's answers for these examples, in case they were matched wrongly."""
        labels = self.truth.labels
        if self.truth.is_multilabel:
            return list(labels.notes)
        return labels.take(examples.tolist()).checked(predicted, self.truth.class_names)

    def as_given(self, examples: Sequence[int]) -> Version:
        dataset = self.examples.part(examples)
        return Version(list(examples), Edited(dataset, np.ones(len(examples), bool), dataset))

    def on(self, examples: Collection[int]) -> Self:
        """Leave out all but these."""
        return replace(self, survey=replace(self.survey, order=[i for i in self.survey.order if i in examples]))

    def swaps(self, name: str, shortcut: Shortcut | Edit, fewest: int) -> Swaps:
        """The larger side of a cue is cut down to the size of the smaller, or to `fewest` if that is more."""
        if isinstance(shortcut, Edit):
            return self._of_edit(name, shortcut)
        cue = shortcut.cue_for(self.truth.class_names, self.truth.outputs)
        survey = replace(self.survey, labels=self.truth.classes(cue.target))
        if cue.kind in PICTURE_KINDS and not shows_pictures(self.examples, survey.preprocessor):
            raise ValueError("It is a cue of pictures, and the examples hold none.")
        model = self._finding_subjects() if cue.kind is Kind.SURROUNDINGS else self.model
        medium, own, others, _ = cue.exchange(survey, model, _balanced_sides(survey, cue.target, fewest))

        def version(examples: list[int], change: Change | None) -> Version | None:
            return Version(examples, medium.edited(examples, change)) if change else None

        sides = [(version(some, swap), version(some, control)) for some, swap, control in (own, others)]
        return Swaps(sides, self.truth.problem(cue.target))

    def _of_edit(self, name: str, edit: Edit) -> Swaps:
        estimator = getattr(self.setup.module, "__self__", self.setup.module)
        edited = EditIntervention(name, edit, estimator).apply(self.examples, self.model.preprocessor)
        examples = self.labelled
        versions = edited.versions.rotations if edited.versions else [edited]
        return Swaps([(Version(examples, version.part(examples)), None) for version in versions], None)

    def _finding_subjects(self) -> Model:
        """Give the model with the layer that shows where a picture's subject is, if it has one."""

        def prepare() -> Model:
            model = self.model
            if isinstance(model, TorchModel) and (layer := subject_layer(model, self.examples)):
                return model.with_heads([], [layer.site])
            return model

        return self.survey.learned(Model, prepare)

    def answers(self, logits: Array, classes: Array) -> Array:
        """Give the class that each example gets in each of the truth's problems, as (examples, problems)."""
        if not self.truth.is_multilabel:
            return classes[:, None]
        return np.arange(self.truth.outputs) + self.truth.outputs * (logits <= 0)

    def are_right(self, answers: Array, examples: Array, problem: int | None) -> Array:
        """With no problem named, an example must be right in all those that it has a label for."""
        true = self.truth.by_problem[:, examples].T
        right = (answers == true) | (true < 0)
        return right.all(1) if problem is None else right[:, problem]


def _balanced_sides(survey: Survey, target: int, fewest: int) -> Sides:
    own = survey.members(target)
    others = [survey.members(other) for other in survey.classes if other != target]
    if not own:
        raise ValueError(f"No example is of its class, {survey.class_names[target]!r}. Add some.")
    if not others:
        raise UntestableError(Obstacle.NO_OTHER_CLASS)
    count = max(fewest, min(len(own), sum(map(len, others))))
    return Sides(own[:count], dealt(others, count))
