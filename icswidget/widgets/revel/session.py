"""The work behind a REVEL widget. A session never changes: each run returns a new one."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from icswidget.comparing import evaluation
from icswidget.comparing.assembly import Finished
from icswidget.comparing.budgets import finer_grid
from icswidget.comparing.details import Answer
from icswidget.comparing.filling import with_types_of
from icswidget.comparing.methods import LeverageShap, Lime, Method, RevelLime, RevelShap, Shap, labelled
from icswidget.comparing.result import RevelResult
from icswidget.comparing.running import Completed, run
from icswidget.comparing.study import Study
from icswidget.data.dataset import Dataset
from icswidget.data.fill import own_copy
from icswidget.data.masking import Features, Grid
from icswidget.data.previews import Previews
from icswidget.data.reading import read_examples
from icswidget.interventions import splitting
from icswidget.models.private import plain_torch
from icswidget.models.version import ModelVersion
from icswidget.support.checks import integer
from icswidget.support.progress import duration, warn
from icswidget.support.randomness import seeded_draws
from icswidget.widgets.revel.protocol import Settings
from icswidget.widgets.snapshot import require_unchanged
from icswidget.widgets.wire import plain

_EARLIER_KEPT = 12
_OFFERED = [Lime(), Shap(), LeverageShap(), RevelLime(), RevelShap(), RevelShap(local=True)]
# Hears of the result so far, and of how many examples the finished one will have.
Partial = Callable[[Callable[[], RevelResult], int], None]


@dataclass(frozen=True, eq=False)
class Subject:
    """One version of the model and of the data."""

    study: Study
    dataset: Dataset
    version: ModelVersion
    previews: Previews

    @classmethod
    def open(cls, model: Any, examples: Any, methods: dict[str, Method], options: Mapping[str, Any]) -> "Subject":
        examples = with_types_of(examples, options["background"])
        dataset = read_examples(examples, evaluation.setup_of(model, options).preprocessor)
        study = evaluation.prepare(model, dataset, methods, [options["features"]], [options["evaluations"]], options)[0]
        with plain_torch():
            return cls(study, dataset, study.model.version(dataset), Previews(dataset, study.model.preprocessor))

    @property
    def data(self) -> list[Dataset]:
        return [dataset for dataset in (self.dataset, self.study.fill.background) if dataset]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The examples that have been run on one subject, at one choice of settings."""

    subject: Subject
    settings: Settings
    completed: Completed
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def result(self) -> RevelResult:
        return self.completed.result

    @property
    def finished(self) -> Sequence[Finished]:
        return self.completed.finished

    @property
    def done(self) -> set[int]:
        return {one.example for one in self.finished}


@dataclass(frozen=True, eq=False)
class RevelSession:
    model: Any
    options: Mapping[str, Any]  # the arguments of `evaluate`
    methods: Mapping[str, Method]  # all that the view offers, as are the `splits`
    splits: Mapping[str, Features]
    fine: Grid | None  # if the model is large
    subject: Subject  # the latest
    comparisons: tuple[Comparison, ...] = ()  # the one on show comes first

    @classmethod
    def start(
        cls,
        model: Any,
        examples: Any,
        methods: Any,
        options: Mapping[str, Any],
        partial: Partial,
    ) -> "RevelSession":
        given, options = labelled(methods), {**options, "fill": own_copy(options["fill"])}
        subject = Subject.open(model, examples, given, options)
        has_sigma = any(isinstance(method, RevelLime) for method in given.values())
        offered = dict(given)
        for label, method in labelled(_OFFERED).items():
            if method not in given.values() and not (has_sigma and isinstance(method, RevelLime)):
                offered.setdefault(label, method)
        split, dataset = subject.study.features[0], subject.dataset
        choices = splitting.feature_choices(dataset, subject.study.model.preprocessor)
        splits = [*choices, split] if type(split) in map(type, choices) else [split]
        settings: Settings = {
            "features": repr(split),
            "evaluations": subject.study.evaluations[0],
            "methods": [
                {"label": label, "on": label in given, "sigma": method.sigma if isinstance(method, RevelLime) else None}
                for label, method in offered.items()
            ],
        }
        with plain_torch():
            fine = finer_grid(dataset, subject.study.model, subject.study.fill)
        session = cls(model, options, offered, {repr(split): split for split in splits}, fine, subject)
        return session.with_run(plain(settings), range(len(dataset)), partial)

    @property
    def finer(self) -> str | None:
        """The grid to offer in place of the one on show."""
        shown, fine = self.splits[self.shown.settings["features"]], self.fine
        return (
            repr(fine) if fine and repr(fine) in self.splits and isinstance(shown, Grid) and shown.n < fine.n else None
        )

    @property
    def shown(self) -> Comparison:
        return self.comparisons[0]

    def _study(self, subject: Subject, settings: Settings) -> Study:
        methods: dict[str, Method] = {}
        for choice in settings["methods"]:
            label, method, sigma = choice["label"], self.methods[choice["label"]], choice["sigma"]
            if isinstance(method, RevelLime) and sigma is not None and sigma != plain(method.sigma):
                label = str(method := RevelLime(sigma))
            methods |= {label: method} if choice["on"] else {}
        if not methods:
            raise ValueError("Choose at least one method.")
        budget = None if settings["evaluations"] is None else integer("evaluations", settings["evaluations"], 0)
        return replace(
            subject.study, methods=methods, features=[self.splits[settings["features"]]], evaluations=[budget]
        )

    def _known(self, settings: Settings) -> Comparison | None:
        return next((one for one in self.comparisons if one.subject is self.subject and one.settings == settings), None)

    def _caught_up(self, refreshing: bool) -> "RevelSession":
        """With the model and the data as they are now."""
        old = self.subject
        data = [dataset.renewed(refreshing) for dataset in old.data]
        if data == old.data and not old.version.change():
            return self
        if not refreshing:
            warn("The model or the data has changed, so this run starts afresh. The earlier results are kept apart.")
        options = {**self.options, "background": data[1] if data[1:] else None}
        with nullcontext() if old.study.model.deterministic else seeded_draws(0):
            return replace(self, subject=Subject.open(self.model, data[0], dict(old.study.methods), options))

    def run(self, settings: Settings, example: int | None, partial: Partial) -> "RevelSession":
        session = self._caught_up(refreshing=False)
        count = len(session.subject.dataset)
        wanted = range(count) if example is None else [integer("example", example, 0, count - 1)]
        return session.with_run(settings, wanted, partial)

    def refreshed(self, partial: Partial) -> "RevelSession":
        """The examples on show, and any that are missing from it, with the model and the data as they are now."""
        session, old = self._caught_up(refreshing=True), self.shown
        count, done = len(session.subject.dataset), sorted({*old.done, *old.completed.missing})
        some = [index for index in done if index < count] if len(done) < len(old.subject.dataset) else []
        return session.with_run(old.settings, some or range(count), partial)

    def with_run(self, settings: Settings, wanted: Sequence[int], partial: Partial) -> "RevelSession":
        """Examples that have been run with these settings are not run again, and those with others are kept."""
        subject, known = self.subject, self._known(settings)
        done = known.done if known else set()
        if not (todo := [index for index in wanted if index not in done]):
            assert known is not None
            return self.showing(known.name)
        with subject.version.unchanged():
            completed = run(
                self._study(subject, settings),
                subject.dataset,
                todo,
                executor=self.options["executor"],
                progress=self.options["progress"],
                known=known.completed if known else None,
                partial=lambda so_far: partial(so_far, len(done) + len(todo)),
            )
        new = Comparison(subject, settings, completed)
        earlier = [one for one in self.comparisons if not (one.settings == settings and one.done <= new.done)]
        if len(earlier) > _EARLIER_KEPT:
            earlier.remove(min(reversed(earlier), key=lambda one: len(one.finished)))
        return replace(self, comparisons=(new, *earlier))

    def showing(self, name: str) -> "RevelSession":
        return replace(self, comparisons=tuple(sorted(self.comparisons, key=lambda one: one.name != name)))

    def estimate(self, settings: Settings, example: int | None) -> str | None:
        """How long a run would take. None if there is nothing to run."""
        dataset, known, cost = self.subject.dataset, self._known(settings), self.shown.result.cost
        done = known.done if known else set()
        todo = [index for index in (range(len(dataset)) if example is None else [example]) if index not in done]
        if not todo:
            return None
        with plain_torch():
            distinct = self._study(self.subject, settings).passes(dataset.take(todo[:1]))[0]
        return duration(distinct * len(todo) * cost["seconds"].sum() / max(1, cost["masks"].sum()))

    def answer(self, index: int, off: Sequence[int]) -> Answer:
        """What the model on show says without these features."""
        subject = self.shown.subject
        study, example = self._study(subject, self.shown.settings), subject.dataset.take([index])
        floors = {finished.example: finished.floor for finished in self.shown.finished}
        require_unchanged(subject.version)
        with plain_torch(), subject.version.unchanged():
            study.read_zeros_as(floors.get(index) or study.floor)
            game = study.game(example, study.features[0])
            return game.answer(~np.isin(np.arange(game.masked.count), off))
