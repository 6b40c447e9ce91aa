"""From the arguments of `audit` to what all its classes share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import nn

from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.rules import AuditRules
from icswidget.cav.baselines import named_baseline
from icswidget.cav.baselines.inputs import OWN_BASELINE
from icswidget.cav.options import Fitting, ScoreOptions
from icswidget.cav.probes import check_probe
from icswidget.cues.album import shows_pictures
from icswidget.cues.survey import Survey
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.fitting import MIN_EXAMPLES, shuffled
from icswidget.discovery.masks import DEFAULT_COUNT, check_count
from icswidget.effects.effect import MissingReason
from icswidget.effects.result import Caveat
from icswidget.explaining.arguments import torch_setup
from icswidget.interventions.columns import column_name, columns_of, has_columns
from icswidget.interventions.edits.base import Edit, EditIntervention
from icswidget.interventions.edits.offered import ready_made_edits
from icswidget.interventions.edits.tables import ShuffleColumn
from icswidget.interventions.intervention import Edited, Editing
from icswidget.models.classes import are_nameless, declared_names
from icswidget.models.labels import are_multi_hot, read_labels
from icswidget.models.labels.values import Labels
from icswidget.models.module_copy import plain_torch
from icswidget.models.reading import read_examples
from icswidget.support.statistics import Array
from icswidget.support.wording import first_few

ONE_MODEL = "model"
PER_MODEL = ("preprocess", "class_names", "output", "modality", "batch_size", "layer")
MOST_COLUMNS = 40  # of a table, each of which gets an edit
_FEWEST_AUDITED = 3
_LEAST_DIFFERENT = 0.75  # of the examples; real sets have a few copies


@dataclass(frozen=True, eq=False)
class Plan:
    """What all the classes of an audit share."""

    models: Sequence[AuditedModel]
    examples: Dataset
    truth: Labels
    order: Sequence[int]  # the different examples, shuffled
    count: int | None  # of the concepts to find in each class, unless they were given
    found: Mapping[str, FoundConcept]  # that were given
    edits: Mapping[str, Edit]  # that are run unasked
    columns_left_out: int  # of a table, which get no edit
    fitting: Fitting
    options: ScoreOptions
    baseline: Any
    baseline_name: str
    thorough: bool  # every concept is tested in full
    progress: bool
    rules: AuditRules = field(default_factory=AuditRules)
    _edited: dict[tuple[str, str], Edited | Caveat] = field(default_factory=dict)

    @cached_property
    def labels(self) -> Array:
        return self.truth.array

    @property
    def seed(self) -> int:
        return self.fitting.seed

    @property
    def class_names(self) -> Sequence[str]:
        return self.models[0].model.class_names

    @cached_property
    def has_pictures(self) -> bool:
        return shows_pictures(self.examples, self.models[0].model.preprocessor)

    @cached_property
    def survey(self) -> Survey:
        preprocessor = self.models[0].model.preprocessor
        return Survey(self.examples, preprocessor, self.labels, self.order, self.class_names, self.seed)

    @cached_property
    def different(self) -> int:
        """How many of the examples are no copy of an earlier one."""
        return len(set(self.examples.copies()))

    @property
    def fewest(self) -> int:
        """Examples that a class needs. With no edit to try, they must be enough to find concepts in."""
        return MIN_EXAMPLES if self.count and not self.edits else _FEWEST_AUDITED

    @cached_property
    def sizes(self) -> dict[int, int]:
        classes, counts = np.unique(self.labels[self.labels >= 0], return_counts=True)
        return dict(zip(classes.tolist(), counts.tolist(), strict=True))

    @cached_property
    def targets(self) -> list[int]:
        return [target for target, size in self.sizes.items() if size >= self.fewest]

    def name_among_two(self, audited: AuditedModel) -> str | None:
        return audited.name if len(self.models) > 1 else None

    def edited(self, audited: AuditedModel, name: str, edit: Edit) -> Edited | Caveat:
        """Give all the examples after an edit, or why it cannot be made. They are made only when they are read."""
        if name in audited.edited:
            return audited.edited[name]
        key = audited.name, name
        if key not in self._edited:
            try:
                self._edited[key] = EditIntervention(name, edit).apply(self.examples, audited.model.preprocessor)
            except (ValueError, TypeError) as error:
                self._edited[key] = MissingReason.FAILED.of(error=str(error))
        return self._edited[key]

    def owner_of(self, name: str) -> AuditedModel:
        """Find the model that a given concept was found in."""
        for audited in self.models:
            if audited.model.weights == self.found[name].dictionary.weights:
                return audited
        raise ValueError(
            f"The concept {name!r} was found in a model that is not in this audit, or with other weights. Pass "
            'that model too, as in {"old": a, "new": b}, or leave out the concepts to have them found.'
        )

    def require_work(self) -> None:
        for name in self.found:
            self.owner_of(name)
        if self.different < _LEAST_DIFFERENT * len(self.examples):
            raise ValueError(
                f"The {len(self.examples):,} examples are copies of only {self.different:,} different ones, as after "
                "oversampling. The accuracy's interval would be far too narrow. Give each example once."
            )
        if not self.targets:
            raise ValueError(
                f"No class has as many as {self.fewest} examples, which is too few to audit. "
                f"Give {MIN_EXAMPLES} of each at the very least, and 40 or more for a sound result."
            )


def plan_of(given: Any, examples: Any, concepts: Any, labels: Any, arguments: Mapping[str, Any]) -> Plan:
    """What can be checked without running a model is checked first."""
    modules = _named_models(given)
    options = ScoreOptions.among(arguments)
    baseline = named_baseline(arguments["baseline"])
    if concepts is not None and arguments["n"] is not None:
        raise TypeError("n is the number of concepts to find. Leave out either n or the concepts.")
    count = check_count(DEFAULT_COUNT if arguments["n"] is None else arguments["n"])
    check_probe(arguments["probe"])
    fitting = Fitting.among(arguments)
    by_model = {name: _options_of(name, modules, arguments) for name in modules}
    setups = {name: torch_setup(module, by_model[name]) for name, module in modules.items()}

    dataset = read_examples(examples, next(iter(setups.values())).preprocessor)
    _require_labelled(dataset, labels)
    declared = {name: declared_names(setup.module, setup.class_names) for name, setup in setups.items()}
    if known := {name: names for name, names in declared.items() if names}:
        _true_classes(dataset, labels, _shared_classes(known))
    found, others = _split(concepts)

    with plain_torch():
        models = [
            AuditedModel.of(name, setup, dataset, others, by_model[name]).reading_for(found.values(), dataset)
            for name, setup in setups.items()
        ]
    class_names = _shared_classes({audited.name: audited.model.class_names for audited in models})
    edits, left_out = _unasked_edits(dataset, models[0].model.preprocessor) if concepts is None else ({}, 0)
    truth = _true_classes(dataset, labels, class_names)
    plan = Plan(
        models=[audited.with_labels(dataset, truth.array, class_names) for audited in models],
        examples=dataset,
        truth=truth,
        order=shuffled(dataset, fitting.seed),
        count=count if concepts is None else None,
        found=found,
        edits=edits,
        columns_left_out=left_out,
        fitting=fitting,
        options=options,
        baseline=arguments["baseline"],
        baseline_name=baseline.name if baseline else OWN_BASELINE,
        thorough=bool(arguments["thorough"]),
        progress=arguments["progress"],
    )
    plan.require_work()
    return plan


def _split(concepts: Any) -> tuple[dict[str, FoundConcept], Any]:
    """Set apart the concepts from `discover`, which belong to one model."""
    if not isinstance(concepts, Mapping):
        return {}, concepts
    if not concepts:
        raise ValueError("concepts is empty. Give at least one, or leave it out to have them found.")
    found = {name: concept for name, concept in concepts.items() if isinstance(concept, FoundConcept)}
    return found, {name: concept for name, concept in concepts.items() if name not in found}


def _unasked_edits(examples: Dataset, preprocessor: Preprocessor) -> tuple[Mapping[str, Edit], int]:
    """Give the ready-made edits with one for each column of a table, and the number of columns that are left out."""
    editing = Editing("", examples, preprocessor)
    columns = list(columns_of(editing, most=1)) if has_columns(editing) else []
    by_column = {column_name(name): ShuffleColumn(name) for name in columns[:MOST_COLUMNS]}
    return {**ready_made_edits(examples, preprocessor), **by_column}, len(columns[MOST_COLUMNS:])


def _named_models(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) or isinstance(given, nn.Module):
        if isinstance(given, list | tuple):
            raise TypeError('To compare two models, name them: ics.audit({"old": a, "new": b}, examples).')
        return {ONE_MODEL: given}
    if not 1 <= len(given) <= 2 or not all(isinstance(name, str) and name.strip() for name in given):
        raise ValueError(
            f'An audit takes one model, or two by name, as in {{"old": a, "new": b}}, and this dict has the keys '
            f"[{first_few([*map(repr, given)])}]. For more, audit them in pairs."
        )
    return dict(given)


def _options_of(name: str, models: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Some options may be a dict by the models' names."""
    own = dict(options)
    for key in PER_MODEL:
        if isinstance(value := options[key], Mapping) and any(model in value for model in models):
            if odd := [other for other in value if other not in models]:
                raise ValueError(f"{key} is given by model, and {odd[0]!r} is none of {list(models)}. Correct it.")
            own[key] = value.get(name, "auto" if key == "output" else None)
    return own


def _shared_classes(names: Mapping[str, Sequence[str]]) -> list[str]:
    """A model whose classes have no names takes those of the other."""
    models = list(names.items())
    first, ours = models[0]
    second, theirs = models[-1]
    remedy = "Two models are compared class by class, so they need the same classes in the same order."
    if len(ours) != len(theirs):
        raise ValueError(
            f"The model {first!r} has {len(ours):,} classes and {second!r} has {len(theirs):,}. {remedy} Audit each "
            "alone, or wrap one so that it returns the other's classes."
        )
    named = [list(own) for own in (ours, theirs) if not are_nameless(own)]
    if named and named[0] != named[-1]:
        at = next(index for index, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b)
        raise ValueError(
            f"Class {at} is {ours[at]!r} in the model {first!r} and {theirs[at]!r} in {second!r}. {remedy} If only "
            "the names differ, pass one list as class_names=. Otherwise wrap one model to reorder its outputs."
        )
    return named[0] if named else list(ours)


def _require_labelled(examples: Dataset, labels: Any) -> None:
    if labels is None and not examples.labels and not examples.folders:
        raise ValueError(
            "An audit needs each example's true class. Pass labels=, or a folder with a subfolder for each class. "
            "To look at examples with no labels, call ics.explore."
        )
    if are_multi_hot(labels, examples):
        raise ValueError(
            "Some example has several labels, and an audit needs classes that exclude one another. Call ics.explore "
            "with each target instead."
        )


def _true_classes(examples: Dataset, labels: Any, names: Sequence[str]) -> Labels:
    found = read_labels(labels, examples, names, needed=True)
    if found is None or (found.array < 0).all():
        raise ValueError("None of the examples has one label. An audit needs each example's true class.")
    return found
