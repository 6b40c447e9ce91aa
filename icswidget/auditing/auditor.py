"""The work of an audit, class by class. A finished class is kept, so the work can stop and go on."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from icswidget.auditing import remarks
from icswidget.auditing.classes import ClassWork, Finished
from icswidget.auditing.crossing import crossings
from icswidget.auditing.plan import Plan, plan_of
from icswidget.auditing.records import Crossing
from icswidget.auditing.result import AuditResult
from icswidget.auditing.staging import PASSES_EACH
from icswidget.auditing.subjects import Subject
from icswidget.data.dataset import Dataset
from icswidget.data.streams import collect
from icswidget.models.private import plain_torch
from icswidget.models.version import ModelVersion
from icswidget.storage.audit import SavedAuditSettings
from icswidget.support.progress import Notes, noting, track, warn
from icswidget.support.statistics import Array
from icswidget.support.versions import versions

_HOPELESS = 3  # classes that fail before any has finished
_CHECKED, _FEWEST_CHECKED = 300, 5  # examples on which our matching of the labels is checked: in all, and of each class


@dataclass(eq=False)
class Auditor:
    plan: Plan
    limits: Sequence[str]  # what is known from the start not to be tested
    again: Callable[[Dataset], "Auditor"]  # with the models as they are now
    notes: Notes = field(default_factory=dict)  # the warnings so far
    failures: dict[int | None, Exception] = field(default_factory=dict)  # of the last run, by class; None for mistakes
    finished: dict[int, Finished] = field(default_factory=dict)
    crossings: list[Crossing] | None = None  # once every class has been tried
    unaudited: dict[str, pd.DataFrame] = field(default_factory=dict)  # by model: classes that have too few examples

    @classmethod
    def of(cls, models: Any, examples: Any, concepts: Any, labels: Any, options: Mapping[str, Any]) -> "Auditor":
        """The arguments are those of `audit`."""
        labels = collect(labels, "labels") if isinstance(labels, Iterator) else labels
        with noting() as notes:
            plan = plan_of(models, examples, concepts, labels, options)
            limits = [*map(warn, remarks.about_examples(plan)), *remarks.about_reach(plan)]
        return cls(plan, limits, lambda renewed: cls.of(models, renewed, concepts, labels, options), notes)

    @property
    def versions(self) -> list[ModelVersion]:
        return [subject.engine.model.version for subject in self.plan.subjects]

    @property
    def data(self) -> list[Dataset]:
        return [self.plan.examples, *self.plan.subjects[0].engine.bank.data]

    @property
    def complete(self) -> bool:
        return self.crossings is not None and not self.failures

    def up_to_date(self) -> "Auditor":
        """For the models and the data as they are now. If none has changed, this very one."""
        with plain_torch():
            same = not any(version.change() for version in self.versions) and not any(one.change() for one in self.data)
        return self if same else self.again(self.plan.examples.renewed())

    def run(self, step: Callable[[], None]) -> None:
        """Audit the classes that are left. `step` is called after each but the last.

        An error costs only its own class. It is raised if no class can be finished.
        """
        plan = self.plan
        todo = [target for target in plan.targets if target not in self.finished]
        sizes = np.bincount(plan.labels[plan.labels >= 0])
        self.failures, self.crossings = {}, None
        with plain_torch(), noting(self.notes), ExitStack() as stack:
            for subject in plan.subjects:
                stack.callback(subject.release)
                stack.enter_context(subject.engine.model.working())
                subject.prepare(
                    int(sizes[todo].sum() * (1 + PASSES_EACH * bool(plan.count or plan.found) + len(subject.edited)))
                )
            if plan.truth.inference and not self.finished:
                self._check_labels()
            with track("Auditing the classes", int(sizes[todo].sum()), plan.progress) as advance:
                for target in todo:
                    with self._surviving(target):
                        self.finished[target] = ClassWork(plan, target).run()
                    advance(int(sizes[target]))
                    if not self.finished and len(self.failures) == min(len(todo), _HOPELESS):
                        raise next(iter(self.failures.values()))
                    if self.finished and target != todo[-1]:
                        step()
            with self._surviving(None):
                self._examine_mistakes()

    @contextmanager
    def _surviving(self, target: int | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures[target] = error
            traceback.clear_frames(error.__traceback__)  # they hold the class's pictures and activations

    def _check_labels(self) -> None:
        """On a few examples of each class, before the long work. Their activations are kept for it."""
        plan = self.plan
        each = max(_FEWEST_CHECKED, _CHECKED // len(plan.sizes))
        by_class = defaultdict[int, list[int]](list)
        for index in plan.order:
            by_class[plan.labels[index]].append(index)
        for subject in plan.subjects:
            predicted: dict[int, int] = {}
            for target in plan.sizes:
                some = by_class[target][:each]
                with suppress(Exception):  # it is met again in that class, and reported there
                    answers = subject.logits(plan.examples.take(some)).argmax(1).tolist()
                    predicted.update(zip(some, answers, strict=True))
            plan.truth.take(predicted).checked(np.array(list(predicted.values())), plan.class_names)

    def _examine_mistakes(self) -> None:
        plan = self.plan
        if len(rest := np.flatnonzero((plan.labels >= 0) & ~np.isin(plan.labels, plan.targets))):
            self.unaudited = {subject.name: self._predictions(subject, rest) for subject in plan.subjects}
        places = range(len(plan.subjects))
        self.crossings = [crossing for place in places for crossing in crossings(plan, self.finished, place)]

    @property
    def unfinished(self) -> list[str]:
        """Sentences on what is left to do, and why."""
        return [] if self.complete else list(remarks.about_stopping(self.plan, list(self.finished), self.failures))

    def _predictions(self, subject: Subject, positions: Array) -> pd.DataFrame:
        logits = subject.logits(self.plan.examples.take(positions))
        values = subject.engine.model.network.adapter.values(logits).numpy()
        of_labels = values[range(len(values)), self.plan.labels[positions]]
        return pd.DataFrame({"predicted": values.argmax(1), "probability": of_labels}, positions)

    def result(self) -> AuditResult:
        """Of the classes that are finished."""
        plan, first = self.plan, self.plan.subjects[0].engine
        done = [self.finished[target] for target in sorted(self.finished)]
        tables = {}
        for place, subject in enumerate(plan.subjects):
            parts = [
                one.audits[place].result.examples[["predicted", "probability"]].set_axis(one.audits[place].positions)
                for one in done
            ]
            table = pd.concat([*parts, self.unaudited.get(subject.name)]).sort_index()
            table.insert(0, "label", plan.labels[table.index])
            table.insert(0, "name", [plan.examples.names[index] for index in table.index])
            tables[subject.name] = table
        settings: SavedAuditSettings = {
            "models": {subject.name: type(subject.engine.setup.module).__name__ for subject in plan.subjects},
            "n": plan.count,
            "alpha": plan.scoring.alpha,
            "correction": plan.scoring.correction,
            "seed": plan.seed,
            "quantity": done[0].audits[0].result.settings["quantity"],
            "complete": self.complete,
            **first.model.activations.accelerator.runtime,
            "versions": versions("captum"),
        }
        return AuditResult(
            [one.audits[place] for place in range(len(plan.subjects)) for one in done],
            self.crossings or [],
            pd.concat(tables, names=["model", "example"]),
            plan.class_names,
            [
                *self.unfinished,
                *self.limits,
                *remarks.merged([one.limits for one in done], plan.class_names, sorted(self.finished)),
            ],
            list(dict.fromkeys([*plan.examples.notes, *plan.truth.notes, *self.notes])),
            settings,
        )
