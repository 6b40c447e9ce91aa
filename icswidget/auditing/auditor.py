"""The work of an audit, class by class. A finished class is kept, so the work can stop and go on."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.caveats import about_examples, about_reach, about_stopping, merged_limits
from icswidget.auditing.classes import FinishedClass, audit_class
from icswidget.auditing.cost import warn_if_slow
from icswidget.auditing.cue_tests import obstacle_from
from icswidget.auditing.findings import conclude
from icswidget.auditing.groups import count_groups
from icswidget.auditing.mistakes import foreign_presences
from icswidget.auditing.plan import Plan
from icswidget.auditing.planning import plan_of, unread_by_all
from icswidget.auditing.provenance import folder_of, identity_of
from icswidget.auditing.proxies import group_uses
from icswidget.auditing.records import AuditRecord, AuditSettings, ClassRecord, ForeignPresence, GroupUse
from icswidget.cues.default_class import DefaultTest, look_for_default
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.data.dataset import Dataset
from icswidget.data.sources.streams import collect
from icswidget.effects.result import Caveat
from icswidget.effects.runner import Runner
from icswidget.models.module_copy import plain_torch
from icswidget.models.torch_model import TorchModel
from icswidget.models.version import ModelVersion
from icswidget.support.progress import Notes, noting, track
from icswidget.support.versions import versions, with_precision

_USUAL_PASSES = 4  # for each example, that cues and unasked concepts take
_HOPELESS = 3  # classes that fail before any has finished
_CHECKED = 300  # examples on which our matching of the labels is checked,
_FEWEST_CHECKED = 5  # with at least this many of each class


@dataclass(eq=False)
class Auditor:
    plan: Plan
    again: Callable[[Dataset], "Auditor"]  # with the models as they are now
    identities: dict[str, str]  # by model
    warnings: Notes = field(default_factory=dict)
    began: date = field(default_factory=date.today)
    failures: dict[int | None, Exception] = field(default_factory=dict)  # of the last run, by class; None for mistakes
    finished: dict[int, FinishedClass] = field(default_factory=dict)
    defaults: dict[str, DefaultTest] = field(default_factory=dict)  # by model
    default_obstacle: Caveat = field(default_factory=Obstacle.NOT_REACHED.of)
    group_uses: list[GroupUse] = field(default_factory=list)
    presences: list[ForeignPresence] | None = None  # once every class has been tried
    unaudited: dict[str, pd.DataFrame] = field(default_factory=dict)  # by model: the classes that are only counted

    @classmethod
    def of(cls, models: Any, examples: Any, concepts: Any, labels: Any, options: Mapping[str, Any]) -> "Auditor":
        """The arguments are those of `audit`."""
        if isinstance(labels, Iterator):
            labels = collect(labels, "labels")
        with noting() as warnings:
            plan = plan_of(models, examples, concepts, labels, options)
        identities = {audited.name: identity_of(audited.model) for audited in plan.models}
        return cls(plan, lambda renewed: cls.of(models, renewed, concepts, labels, options), identities, warnings)

    @property
    def versions(self) -> list[ModelVersion]:
        return [audited.model.version for audited in self.plan.models]

    @property
    def data(self) -> list[Dataset]:
        return [self.plan.examples, *self.plan.models[0].concept_data]

    @property
    def complete(self) -> bool:
        return self.presences is not None and not self.failures

    def up_to_date(self) -> "Auditor":
        """Start again for the models and the data as they are now. If none has changed, give this very auditor."""
        with plain_torch():
            changed = any(version.change() for version in self.versions) or any(data.change() for data in self.data)
        return self.again(self.plan.examples.renewed()) if changed else self

    @contextmanager
    def decoding_once(self) -> Iterator[None]:
        """Wrap a run, and the drawing of its result."""
        plan = self.plan
        plan.decoded.listener = plan.survey.copies.keep if plan.survey.copies else None
        try:
            with plan.examples.decoding_once(plan.decoded):
                yield
        finally:
            plan.decoded.clear()
            plan.survey.release()

    def run(self, step: Callable[[], None]) -> None:
        """Audit the classes that are left. `step` is called after each but the last.

        An error costs only its own class. It is raised if no class can be finished.
        """
        plan = self.plan
        todo = [target for target in plan.targets if target not in self.finished]
        examples = sum(plan.sizes[target] for target in todo)
        passes_for_cues = _USUAL_PASSES if plan.count or plan.found or plan.kinds else 0
        self.failures = {}
        self.presences = None
        with plain_torch(), ExitStack() as stack:
            if not self.finished:
                warn_if_slow(plan)
            stack.enter_context(noting(self.warnings))
            for audited in plan.models:
                stack.callback(audited.release)
                stack.enter_context(audited.model.working())
                audited.prepare(examples, examples * (passes_for_cues + len(audited.edited)), plan.options.executor)
            plan.survey.hidden.update(unread_by_all(plan.models, plan.examples))
            if plan.truth.labels.inference and not self.finished:
                self._check_labels()
            with track("Auditing the classes", examples, plan.progress) as advance:
                for target in todo:
                    with self._surviving(target):
                        self.finished[target] = audit_class(plan, target)
                    advance(plan.sizes[target])
                    if not self.finished and len(self.failures) == min(len(todo), _HOPELESS):
                        raise next(iter(self.failures.values()))
                    if self.finished and target != todo[-1]:
                        step()
            with self._surviving(None):
                self._look_for_default_classes()
                self._examine_groups()
                self._examine_mistakes()

    @contextmanager
    def _surviving(self, target: int | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures[target] = error
            traceback.clear_frames(error.__traceback__)  # they hold the class's pictures and activations

    def _check_labels(self) -> None:
        """Run a few examples of each class, before the long work. Their activations are kept for it."""
        plan = self.plan
        each = max(_FEWEST_CHECKED, _CHECKED // len(plan.sizes))
        by_class: defaultdict[int, list[int]] = defaultdict(list)
        for index in plan.order:
            by_class[plan.truth.labels.classes[index]].append(index)
        for audited in plan.models:
            predicted: dict[int, int] = {}
            for target in plan.sizes:
                sample = by_class[target][:each]
                with suppress(Exception):  # it is met again in that class, and reported there
                    predicted.update(zip(sample, audited.predict(plan.examples, sample).classes, strict=True))
            plan.truth.labels.take(predicted).checked(np.array(list(predicted.values())), plan.class_names)

    def _look_for_default_classes(self) -> None:
        plan = self.plan
        if not plan.has_pictures:
            return
        try:
            if plan.truth.is_multilabel:
                raise UntestableError(Obstacle.MULTILABEL)
            self.defaults = {one.name: look_for_default(plan.survey, Runner(one.model)) for one in plan.models}
        except (UntestableError, ValueError) as error:
            self.default_obstacle = obstacle_from(error)

    def _examine_groups(self) -> None:
        plan = self.plan
        if plan.columns:
            self.group_uses = [use for audited in plan.models for use in group_uses(plan, audited)]

    def _examine_mistakes(self) -> None:
        plan = self.plan
        if rest := [target for target in plan.truth.sizes if target not in plan.targets]:
            self.unaudited = {one.name: pd.concat(self._counted(one, target) for target in rest) for one in plan.models}
        presences: list[ForeignPresence] = []
        for place in range(len(plan.models)):
            presences += foreign_presences(plan, self.finished, place)
        self.presences = presences

    def _counted(self, audited: AuditedModel, target: int) -> pd.DataFrame:
        """Give the answers for a class that is too small to audit, or that is the absence of a label."""
        truth = self.plan.truth
        positions = truth.members(target)
        value, _, predicted = self.plan.experiment(audited, target % truth.outputs, positions).before
        probability = value if target < truth.outputs else 1 - value
        return pd.DataFrame({"label": target, "predicted": predicted, "probability": probability}, positions)

    @property
    def unfinished(self) -> list[Caveat]:
        """What is left to do, and why."""
        return [] if self.complete else list(about_stopping(self.plan, list(self.finished), self.failures))

    def record(self) -> AuditRecord:
        """Conclude from the classes that are finished."""
        plan = self.plan
        finished = dict(sorted(self.finished.items()))
        classes = [of_class.records[place] for place in range(len(plan.models)) for of_class in finished.values()]
        settings: AuditSettings = {
            "models": {audited.name: audited.model.kind for audited in plan.models},
            "n": plan.count,
            "alpha": plan.options.alpha,
            "correction": plan.options.correction,
            "seed": plan.seed,
            "quantity": classes[0].concepts.settings["quantity"],
            "complete": self.complete,
            **with_precision(plan.models[0].model.runtime, _precisions(classes)),
            "versions": versions("captum"),
            "date": self.began.isoformat(),
            "data": folder_of(plan.examples),
            "identities": self.identities,
        }
        of_classes = merged_limits((plan.class_names[target], done.limits) for target, done in finished.items())
        tables = {audited.name: self._examples_table(audited.name, classes) for audited in plan.models}
        examples = pd.concat(tables, names=["model", "example"])
        record = AuditRecord(
            settings=settings,
            notes=[*plan.examples.notes, *plan.truth.labels.notes, *self.warnings],
            rules=plan.rules,
            class_names=plan.class_names,
            examples=examples,
            classes=classes,
            presences=self.presences or [],
            kinds=plan.kinds,
            defaults=self.defaults,
            default_obstacle=self.default_obstacle if plan.has_pictures and not self.defaults else None,
            is_multilabel=plan.truth.is_multilabel,
            group_counts=count_groups(plan.groupings, examples),
            group_uses=self.group_uses,
            options=plan.given_options,
            torch_models=[audited.name for audited in plan.models if isinstance(audited.model, TorchModel)],
            not_tested=[*self.unfinished, *about_examples(plan), *about_reach(plan), *of_classes],
        )
        return conclude(record)

    def _examples_table(self, model: str, classes: Sequence[ClassRecord]) -> pd.DataFrame:
        parts = [
            of_class.concepts.examples[["label", "predicted", "probability"]].set_axis(of_class.positions)
            for of_class in classes
            if of_class.model == model
        ]
        table = pd.concat([*parts, self.unaudited.get(model)]).sort_index(kind="stable")
        table.insert(0, "name", [self.plan.examples.names[index] for index in table.index])
        return table


def _precisions(classes: Sequence[ClassRecord]) -> Iterator[str | None]:
    for of_class in classes:
        for cell in of_class.cells:
            swap = cell.test.swap
            yield cell.effect.precision or (swap.given.precision if swap and swap.given else None)
