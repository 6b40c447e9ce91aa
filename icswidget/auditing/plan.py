"""From the arguments of `audit` to what all its classes share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from icswidget.api.discover import DEFAULT_COUNT, check_count
from icswidget.api.explainer import setup_of
from icswidget.auditing import subjects
from icswidget.auditing.annotated import with_labels
from icswidget.auditing.candidates import unasked_edits
from icswidget.auditing.subjects import Subject
from icswidget.cav.baselines import named_baseline
from icswidget.data.dataset import Dataset
from icswidget.data.reading import read_examples
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.fitting import FEWEST, shuffled
from icswidget.explaining.explain import Options
from icswidget.interventions.edited import Edited, Editing
from icswidget.interventions.edits.base import Edit
from icswidget.models.classes import declared_names
from icswidget.models.estimators import known_categories
from icswidget.models.labels.values import Labels
from icswidget.models.private import plain_torch
from icswidget.support.statistics import Array

_FEWEST_AUDITED = 3
_LEAST_DIFFERENT = 0.75  # of the examples; real sets have a few copies
_NOT_FOR_FITTING = ("baseline", "steps", "alpha", "correction", "executor", "n", "thorough")


@dataclass(frozen=True, eq=False)
class Plan:
    """What all the classes of an audit share."""

    subjects: Sequence[Subject]
    examples: Dataset
    truth: Labels
    order: Sequence[int]  # the different examples, shuffled
    count: int | None  # of the concepts to find in each class, unless they were given
    found: Mapping[str, FoundConcept]  # that were given
    edits: Mapping[str, Edit]  # that are run unasked
    columns_left_out: int  # of a table, which get no edit
    scoring: Options
    baseline: Any
    thorough: bool  # every concept is tested in full

    @cached_property
    def labels(self) -> Array:
        return self.truth.array

    @property
    def seed(self) -> int:
        return self.subjects[0].engine.bank.fitting.seed

    @property
    def progress(self) -> bool:
        return self.subjects[0].engine.progress

    @property
    def class_names(self) -> Sequence[str]:
        return self.subjects[0].engine.model.class_names

    @property
    def fewest(self) -> int:
        """Examples that a class needs. With no edit to try, they must be enough to find concepts in."""
        return FEWEST if self.count and not self.edits else _FEWEST_AUDITED

    @cached_property
    def sizes(self) -> dict[int, int]:
        classes, counts = np.unique(self.labels[self.labels >= 0], return_counts=True)
        return dict(zip(classes.tolist(), counts.tolist(), strict=True))

    @cached_property
    def targets(self) -> list[int]:
        return [target for target, size in self.sizes.items() if size >= self.fewest]

    @cached_property
    def edited(self) -> list[dict[str, Edited | str]]:
        """For each model, all the examples after each edit. They are made only when they are read."""
        return [
            {**{name: self.apply(subject, name, edit) for name, edit in self.edits.items()}, **subject.edited}
            for subject in self.subjects
        ]

    def apply(self, subject: Subject, name: str, edit: Edit) -> Edited | str:
        preprocessor = subject.engine.setup.preprocessor
        try:
            return edit._apply(Editing(name, self.examples, preprocessor, known_categories(preprocessor.preprocess)))
        except (ValueError, TypeError) as error:
            return str(error)

    def owner_of(self, name: str) -> Subject:
        weights = self.found[name].dictionary.weights
        if not (owners := [subject for subject in self.subjects if subject.engine.model.weights == weights]):
            raise ValueError(
                f"The concept {name!r} was found in a model that is not in this audit, or with other weights. Pass "
                'that model too, as in {"old": a, "new": b}, or leave out the concepts to have them found.'
            )
        return owners[0]

    def require_work(self) -> None:
        for name in self.found:
            self.owner_of(name)
        if (different := len(set(self.examples.copies()))) < _LEAST_DIFFERENT * len(self.examples):
            raise ValueError(
                f"The {len(self.examples):,} examples are copies of only {different:,} different ones, as after "
                "oversampling. The accuracy's interval would be far too narrow. Give each example once."
            )
        if not self.targets:
            raise ValueError(
                f"No class has as many as {self.fewest} examples, which is too few to audit. Give {FEWEST} of each "
                "at the very least, and 40 or more for a sound result."
            )


def plan_of(given: Any, examples: Any, concepts: Any, labels: Any, options: Mapping[str, Any]) -> Plan:
    """What can be checked without running a model is checked first."""
    models = subjects.named_models(given)
    scoring = Options(options["steps"], None, options["alpha"], options["correction"], options["executor"])
    named_baseline(options["baseline"])
    if concepts is not None and options["n"] is not None:
        raise TypeError("n is the number of concepts to find. Leave out either n or the concepts.")
    count = check_count(DEFAULT_COUNT if options["n"] is None else options["n"])
    fitting = {key: value for key, value in options.items() if key not in _NOT_FOR_FITTING}
    own = {name: subjects.options_of(name, models, fitting) for name in models}
    setups = {name: setup_of(model, own[name]) for name, model in models.items()}
    dataset = read_examples(examples, next(iter(setups.values())).preprocessor)
    subjects.require_labelled(dataset, labels)
    declared = {name: declared_names(setup.module, setup.class_names) for name, setup in setups.items()}
    if known := {name: names for name, names in declared.items() if names}:
        subjects.true_classes(dataset, labels, subjects.shared_classes(known))
    found, rest = _split(concepts)
    with plain_torch():
        bound = [
            Subject.of(name, model, dataset, rest, own[name]).reading_for(list(found.values()))
            for name, model in models.items()
        ]
    names = subjects.shared_classes({subject.name: subject.engine.model.class_names for subject in bound})
    edits, left_out = unasked_edits(dataset, bound[0].engine.setup.preprocessor) if concepts is None else ({}, 0)
    truth = subjects.true_classes(dataset, labels, names)
    bound = [replace(subject, engine=with_labels(subject.engine, dataset, truth.array)) for subject in bound]
    plan = Plan(
        subjects=[subject.with_class_names(names) for subject in bound],
        examples=dataset,
        truth=truth,
        order=shuffled(dataset, options["seed"]),
        count=count if concepts is None else None,
        found=found,
        edits=edits,
        columns_left_out=left_out,
        scoring=scoring,
        baseline=options["baseline"],
        thorough=bool(options["thorough"]),
    )
    plan.require_work()
    return plan


def _split(concepts: Any) -> tuple[dict[str, FoundConcept], Any]:
    """The concepts from `discover`, which belong to one model, and the rest."""
    if not isinstance(concepts, Mapping):
        return {}, concepts
    if not concepts:
        raise ValueError("concepts is empty. Give at least one, or leave it out to have them found.")
    found = {name: one for name, one in concepts.items() if isinstance(one, FoundConcept)}
    return found, {name: one for name, one in concepts.items() if name not in found}
