"""The work of an audit, class by class. A finished class is kept, so the work can stop and go on."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from icswidget.auditing import remarks, shortcuts, subjects
from icswidget.auditing.candidates import unasked_edits, words_in
from icswidget.auditing.classes import ClassWork, Finished, Plan
from icswidget.auditing.records import Crossing
from icswidget.auditing.result import AuditResult
from icswidget.auditing.staging import PASSES_EACH
from icswidget.auditing.subjects import Subject
from icswidget.concepts.baselines import named_baseline
from icswidget.concepts.discovery.checking import MOST_CHECKED, Survey
from icswidget.concepts.discovery.dictionary import FoundConcept
from icswidget.concepts.discovery.discovering import DEFAULT_COUNT, check_count
from icswidget.concepts.discovery.fitting import shuffled
from icswidget.concepts.discovery.surfaces.words import Words
from icswidget.concepts.explaining import Options
from icswidget.inputs.reading import read_examples
from icswidget.inputs.sources import Source
from icswidget.models.classes import declared_names
from icswidget.models.private import plain_torch
from icswidget.models.version import ModelVersion
from icswidget.storage.audit import SavedAuditSettings
from icswidget.support.progress import track, warn
from icswidget.support.versions import versions

_SCORING = ("baseline", "steps", "alpha", "correction", "executor", "n", "thorough")
_CROSSED, _FEWEST_MISTAKES = 10, 3  # the largest confusions, whose examples are searched for the other class's concepts


@dataclass(eq=False)
class Auditor:
    plan: Plan
    limits: Sequence[str]  # what is known from the start not to be tested
    again: Callable[[Source], "Auditor"]  # with the models as they are now
    finished: dict[int, Finished] = field(default_factory=dict)
    crossings: list[Crossing] | None = None  # once all classes are finished
    unaudited: dict[str, pd.DataFrame] = field(default_factory=dict)  # by model: classes that have too few examples

    @classmethod
    def of(cls, given: Any, examples: Any, concepts: Any, labels: Any, options: Mapping[str, Any]) -> "Auditor":
        """The arguments are those of `audit`. What can be checked without running a model is checked first."""
        models = subjects.named_models(given)
        scoring = Options(options["steps"], None, options["alpha"], options["correction"], options["executor"])
        named_baseline(options["baseline"])
        if concepts is not None and options["n"] is not None:
            raise TypeError("n is the number of concepts to find. Leave out either n or the concepts.")
        count = check_count(DEFAULT_COUNT if options["n"] is None else options["n"])
        fitting = {key: value for key, value in options.items() if key not in _SCORING}
        own = {name: subjects.options_of(name, models, fitting) for name in models}
        setups = {name: subjects.setup_of(model, own[name]) for name, model in models.items()}
        source = read_examples(examples, next(iter(setups.values())).feeder)
        subjects.require_labelled(source, labels)
        declared = {name: declared_names(setup.module, setup.class_names) for name, setup in setups.items()}
        if known := {name: names for name, names in declared.items() if names}:
            subjects.true_classes(source, labels, subjects.shared_classes(known))
        found, rest = _split(concepts)
        with plain_torch():
            all_of = [Subject.of(name, model, source, rest, own[name]) for name, model in models.items()]
            all_of = [subject.reading_for(list(found.values())) for subject in all_of]
        names = subjects.shared_classes({subject.name: subject.engine.model.class_names for subject in all_of})
        all_of = [
            replace(one, engine=replace(one.engine, model=replace(one.engine.model, class_names=names)))
            for one in all_of
        ]
        edits, left_out = unasked_edits(source, all_of[0].engine.setup.feeder) if concepts is None else ({}, 0)
        truth, order = subjects.true_classes(source, labels, names), shuffled(source, options["seed"])
        plan = Plan(
            all_of,
            source,
            truth,
            order,
            None if concepts is not None else count,
            found,
            edits,
            scoring,
            options["baseline"],
            bool(options["thorough"]),
        )
        plan.require_work()
        for message in remarks.about_examples(plan):
            warn(message)
        limits = [*remarks.about_examples(plan), *remarks.about_reach(plan, left_out)]
        return cls(plan, limits, lambda renewed: cls.of(given, renewed, concepts, labels, options))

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
            self.unaudited = {subject.name: self._unaudited(subject) for subject in plan.subjects}
            self.crossings = [one for place in range(len(plan.subjects)) for one in self._crossings(place)]

    def _unaudited(self, subject: Subject) -> pd.DataFrame:
        plan = self.plan
        positions = np.flatnonzero((plan.labels >= 0) & ~np.isin(plan.labels, plan.targets))
        table = pd.DataFrame({"predicted": 0, "probability": 0.0}, index=positions)
        if len(positions):
            values = subject.engine.model.network.reader.values(subject.logits(plan.examples.take(positions))).numpy()
            table["predicted"], table["probability"] = (
                values.argmax(1),
                values[range(len(values)), plan.labels[positions]],
            )
        return table

    def _crossings(self, place: int) -> Iterator[Crossing]:
        plan, subject = self.plan, self.plan.subjects[place]
        audits = {target: one.audits[place] for target, one in self.finished.items()}
        mistakes = Counter(
            (target, int(other)) for target, one in audits.items() for other in one.predicted if other != target
        )
        largest = [pair for pair, count in mistakes.most_common() if count >= _FEWEST_MISTAKES and pair[1] in audits]
        for target, other in largest[:_CROSSED]:
            positions = audits[target].positions
            sample = np.sort(shuffled(plan.examples.take(positions), plan.seed)[:MOST_CHECKED])
            source, survey = plan.examples.part(positions[sample].tolist()), None
            for cell in audits[other].cells:
                has, finding = np.full(len(positions), np.nan), cell.finding
                try:
                    if word := cell.trial.word:
                        surface = Words(source, subject.engine.setup.feeder)
                        has[sample] = [word in words_in(surface, index) for index in range(len(sample))]
                    elif finding and finding.concept.dictionary is self.finished[other].dictionaries.get(subject.name):
                        survey = survey or Survey.of(
                            subject.engine.model, finding.concept.dictionary, source, plan.seed, False
                        )
                        there = survey.unchecked(finding.concept, "")[0]
                        has[sample] = shortcuts.presence(there, finding)
                    else:
                        continue
                except ValueError:  # the same has kept concepts from being found in this class, and is reported there
                    continue
                yield Crossing(subject.name, target, other, cell.name, has)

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
            table = pd.concat(
                [*parts, *(rest for rest in [self.unaudited.get(subject.name)] if rest is not None and len(rest))]
            ).sort_index()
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
            first.model.class_names,
            [
                *unfinished,
                *self.limits,
                *remarks.merged([one.limits for one in done], first.model.class_names, sorted(self.finished)),
            ],
            settings,
        )


def _split(concepts: Any) -> tuple[dict[str, FoundConcept], Any]:
    """The concepts from `discover`, which belong to one model, and the rest."""
    if not isinstance(concepts, Mapping):
        return {}, concepts
    if not concepts:
        raise ValueError("concepts is empty. Give at least one, or leave it out to have them found.")
    found = {name: one for name, one in concepts.items() if isinstance(one, FoundConcept)}
    return found, {name: one for name, one in concepts.items() if name not in found}
