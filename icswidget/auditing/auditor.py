"""The work of an audit, class by class. A finished class is kept, so the work can stop and go on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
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
from icswidget.inputs.sources import Source
from icswidget.inputs.streams import collect
from icswidget.models.private import plain_torch
from icswidget.models.version import ModelVersion
from icswidget.storage.audit import SavedAuditSettings
from icswidget.support.progress import track, warn
from icswidget.support.statistics import Array
from icswidget.support.versions import versions


@dataclass(eq=False)
class Auditor:
    plan: Plan
    limits: Sequence[str]  # what is known from the start not to be tested
    again: Callable[[Source], "Auditor"]  # with the models as they are now
    finished: dict[int, Finished] = field(default_factory=dict)
    crossings: list[Crossing] | None = None  # once all classes are finished
    unaudited: dict[str, pd.DataFrame] = field(default_factory=dict)  # by model: classes that have too few examples

    @classmethod
    def of(cls, models: Any, examples: Any, concepts: Any, labels: Any, options: Mapping[str, Any]) -> "Auditor":
        """The arguments are those of `audit`."""
        labels = collect(labels, "labels") if isinstance(labels, Iterator) else labels
        plan = plan_of(models, examples, concepts, labels, options)
        limits = [*map(warn, remarks.about_examples(plan)), *remarks.about_reach(plan)]
        return cls(plan, limits, lambda renewed: cls.of(models, renewed, concepts, labels, options))

    @property
    def versions(self) -> list[ModelVersion]:
        return [subject.engine.model.version for subject in self.plan.subjects]

    @property
    def data(self) -> list[Source]:
        return [self.plan.examples, *self.plan.subjects[0].engine.bank.data]

    @property
    def complete(self) -> bool:
        return self.crossings is not None

    def up_to_date(self) -> "Auditor":
        """For the models and the data as they are now. If none has changed, this very one."""
        with plain_torch():
            same = not any(version.change() for version in self.versions) and not any(one.change() for one in self.data)
        return self if same else self.again(self.plan.examples.renewed())

    def run(self, step: Callable[[], None]) -> None:
        """Audit the classes that are left. `step` is called after each but the last."""
        plan = self.plan
        todo = [target for target in plan.targets if target not in self.finished]
        sizes = np.bincount(plan.labels[plan.labels >= 0])
        with plain_torch(), ExitStack() as stack:
            for subject in plan.subjects:
                stack.callback(subject.release)
                stack.enter_context(subject.engine.model.working())
                subject.prepare(
                    int(sizes[todo].sum() * (1 + PASSES_EACH * bool(plan.count or plan.found) + len(subject.edited)))
                )
            with track("Auditing the classes", int(sizes[todo].sum()), plan.progress) as advance:
                for target in todo:
                    self.finished[target] = ClassWork(plan, target).run()
                    advance(int(sizes[target]))
                    if target != todo[-1]:
                        step()
            if len(rest := np.flatnonzero((plan.labels >= 0) & ~np.isin(plan.labels, plan.targets))):
                self.unaudited = {subject.name: self._predictions(subject, rest) for subject in plan.subjects}
            self.crossings = [
                one for place in range(len(plan.subjects)) for one in crossings(plan, self.finished, place)
            ]

    def _predictions(self, subject: Subject, positions: Array) -> pd.DataFrame:
        logits = subject.logits(self.plan.examples.take(positions))
        values = subject.engine.model.network.reader.values(logits).numpy()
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
            **first.model.encoder.accelerator.runtime,
            "versions": versions("captum"),
        }
        unfinished = [] if self.complete else [remarks.about_stopping(plan, list(self.finished))]
        return AuditResult(
            [one.audits[place] for place in range(len(plan.subjects)) for one in done],
            self.crossings or [],
            pd.concat(tables, names=["model", "example"]),
            plan.class_names,
            [
                *unfinished,
                *self.limits,
                *remarks.merged([one.limits for one in done], plan.class_names, sorted(self.finished)),
            ],
            settings,
        )
