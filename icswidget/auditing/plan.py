"""What all the classes of an audit share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.grouping import Grouping
from icswidget.auditing.rules import AuditRules
from icswidget.auditing.truth import Truth
from icswidget.cav.options import Fitting, ScoreOptions
from icswidget.cues.cue import Kind
from icswidget.cues.survey import Survey
from icswidget.data.dataset import Dataset
from icswidget.data.decoded import Decoded
from icswidget.data.layouts.rows import RowLayout
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.fitting import MIN_EXAMPLES
from icswidget.effects.effect import MissingReason, Outputs
from icswidget.effects.experiment import Experiment
from icswidget.effects.result import Caveat
from icswidget.effects.runner import Runner
from icswidget.interventions.edits.base import Edit, EditIntervention
from icswidget.interventions.intervention import Edited, Editing

_FEWEST_AUDITED = 3
_LEAST_DIFFERENT = 0.75  # of the examples; real sets have a few copies


@dataclass(frozen=True, eq=False)
class Plan:
    models: Sequence[AuditedModel]
    examples: Dataset
    decoded: Decoded  # what is kept of them
    truth: Truth
    groupings: Sequence[Grouping]
    survey: Survey  # of the first label, if there are several
    kinds: Sequence[Kind]  # of the cues that the examples can have
    count: int | None  # of the concepts to find in each class, unless they were given
    found: Mapping[str, FoundConcept]  # that were given
    edits: Mapping[str, Edit]  # that are run unasked
    fitting: Fitting
    options: ScoreOptions
    baseline: Any
    baseline_name: str
    thorough: bool  # every concept is tested in full
    progress: bool
    given_options: Sequence[str]  # the names of those that say how the model and the examples are read
    rules: AuditRules = field(default_factory=AuditRules)
    _edited: dict[tuple[str, str], Edited | Caveat] = field(default_factory=dict)

    @property
    def order(self) -> Sequence[int]:
        return self.survey.order

    @property
    def seed(self) -> int:
        return self.fitting.seed

    @property
    def class_names(self) -> Sequence[str]:
        return self.truth.class_names

    @property
    def has_pictures(self) -> bool:
        return Kind.STYLE in self.kinds

    @cached_property
    def pastes(self) -> bool:
        """Whether found concepts are pasted onto other classes. That is for inputs in which no cues can be looked for.

        Bare token ids have columns, but those say little of a text.
        """
        parts = Editing("", self.examples, self.survey.preprocessor).parts.values()
        are_codes = all(isinstance(part, RowLayout) and part.codes for part in parts)
        return bool(self.finds_concepts or self.found) and (are_codes or not self.kinds)

    @property
    def finds_concepts(self) -> bool:
        return bool(self.count) and any(audited.layered for audited in self.models)

    @cached_property
    def columns(self) -> int:
        """How many the examples have."""
        return self.survey.rows.table.shape[1] if Kind.COLUMN in self.kinds else 0

    def survey_for(self, target: int) -> Survey:
        """The labels' surveys share what they learn."""
        if not self.truth.is_multilabel:
            return self.survey
        return self.survey.learned((Survey, target), lambda: replace(self.survey, labels=self.truth.classes(target)))

    def experiment(self, audited: AuditedModel, target: int, positions: Sequence[int]) -> Experiment:
        """Run the examples at these positions as they are, to set changes of them against."""
        model = audited.model
        prediction = audited.predict(self.examples, positions)
        before = Outputs.of(prediction, model.adapter, target)
        runner = Runner(model, cache=model.cache)
        examples = self.examples.part(positions)
        rules = self.options.rules(model)
        absence = self.truth.absence(target)
        experiment = Experiment(runner, examples, target, before, rules, self.seed, absence=absence, tests=self.tests)
        return experiment.on(examples, experiment.outputs_of(prediction))

    def is_cheap(self, target: int) -> bool:
        """Say whether a class's passes are too cheap to be worth much saving."""
        dearest = max(audited.model.multiply_adds for audited in self.models)
        return self.thorough or dearest * self.rules.passes_each * self.sizes[target] <= self.rules.cheap

    @cached_property
    def tests(self) -> int:
        """About how many concepts are tested in all, which is fewer than are corrected together."""
        found = (self.count or 0) * self.finds_concepts + len(self.found)
        return max(1, len(self.targets) * len(self.models) * (found + len(self.edits) + len(self.models[0].concepts)))

    @cached_property
    def different(self) -> int:
        """How many of the examples are no copy of an earlier one."""
        return len(set(self.examples.copies()))

    def _has_work(self, target: int) -> bool:
        """With no edit to try, a class needs enough examples to find concepts in, or others to swap columns with."""
        size = self.sizes[target]
        others = int((self.truth.classes(target) >= 0).sum()) - size
        if self.count and not self.edits and not (self.columns and others >= _FEWEST_AUDITED):
            return self.finds_concepts and size >= MIN_EXAMPLES
        return size >= _FEWEST_AUDITED

    @cached_property
    def sizes(self) -> dict[int, int]:
        """Of the classes that have examples. The absences of labels are left out."""
        return {target: size for target, size in self.truth.sizes.items() if target < self.truth.outputs}

    @cached_property
    def targets(self) -> list[int]:
        return [target for target in self.sizes if self._has_work(target)]

    def name_among_two(self, audited: AuditedModel) -> str | None:
        return audited.name if len(self.models) > 1 else None

    def edited(self, audited: AuditedModel, name: str, edit: Edit) -> Edited | Caveat:
        """Give all the examples after an edit, or why it cannot be made. They are made only when they are read."""
        if name in audited.edited:
            return audited.edited[name]
        key = audited.name, name
        if key not in self._edited:
            examples = self.survey.copies.dataset if self.survey.copies else self.examples
            try:
                self._edited[key] = EditIntervention(name, edit).apply(examples, audited.model.preprocessor)
            except (ValueError, TypeError) as error:
                self._edited[key] = MissingReason.FAILED.of(error=str(error))
        return self._edited[key]

    def owner_of(self, name: str) -> AuditedModel:
        """Find the model that a given concept was found in."""
        for audited in self.models:
            if audited.layered and audited.layered.weights == self.found[name].dictionary.weights:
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
        if self.targets:
            return
        fewest = MIN_EXAMPLES if self.finds_concepts and not self.edits and not self.columns else _FEWEST_AUDITED
        if max(self.sizes.values(), default=0) >= fewest:
            raise ValueError(
                "There is nothing to test in these examples. Pass concepts=, or rows of two classes or more."
            )
        raise ValueError(
            f"No class has as many as {fewest} examples, which is too few to audit. "
            f"Give {MIN_EXAMPLES} of each at the very least, and 40 or more for a sound result."
        )
