"""The work behind a REVEL widget. A session never changes: each run returns a new one."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from icswidget.api.revel_result import RevelResult
from icswidget.comparing.budgets import finer_features
from icswidget.comparing.evaluation import prepare, setup_of, with_types_of
from icswidget.comparing.explanations import ModelAnswer
from icswidget.comparing.methods import LeverageShap, Lime, Method, RevelLime, RevelShap, Shap, labelled
from icswidget.comparing.result import MethodComparison
from icswidget.comparing.running import CompletedStudy, run_study
from icswidget.comparing.study import Study
from icswidget.data.dataset import Dataset
from icswidget.data.previews import Previews
from icswidget.interventions import splitting
from icswidget.interventions.features import FeatureScheme, Grid, Superpixels, same_everywhere
from icswidget.interventions.fill import own_copy
from icswidget.models.module_copy import plain_torch
from icswidget.models.reading import read_examples
from icswidget.models.version import ModelVersion
from icswidget.support.checks import integer
from icswidget.support.progress import duration, warn
from icswidget.support.randomness import seeded_draws
from icswidget.widgets.revel.protocol import MethodChoice, Settings
from icswidget.widgets.snapshot import require_unchanged
from icswidget.widgets.wire import plain

_EARLIER_KEPT = 12  # past so many earlier runs, the smallest is dropped, since it is the cheapest to repeat
_OFFERED = [Lime(), Shap(), LeverageShap(), RevelLime(), RevelShap(), RevelShap(local=True)]

# Gets a function that builds the comparison so far, and how many examples the finished one will have.
RunListener = Callable[[Callable[[], MethodComparison], int], None]


@dataclass(frozen=True, eq=False)
class PreparedStudy:
    """A study on one version of the model and of the data."""

    study: Study
    dataset: Dataset
    version: ModelVersion
    previews: Previews

    @classmethod
    def open(cls, model: Any, examples: Any, methods: dict[str, Method], options: Mapping[str, Any]) -> "PreparedStudy":
        examples = with_types_of(examples, options["background"])
        dataset = read_examples(examples, setup_of(model, options).preprocessor)
        study, _ = prepare(model, dataset, methods, [options["features"]], [options["evaluations"]], options)
        with plain_torch():
            return cls(study, dataset, study.model.version, Previews(dataset, study.model.preprocessor))

    @property
    def datasets(self) -> list[Dataset]:
        """The examples, and then the background if there is one."""
        return [dataset for dataset in (self.dataset, self.study.fill.background) if dataset]


@dataclass(frozen=True, eq=False)
class SessionRun:
    """The examples that have been run on one prepared study, at one choice of settings."""

    prepared: PreparedStudy
    settings: Settings
    completed: CompletedStudy
    result: RevelResult
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def done(self) -> set[int]:
        return {finished.example for finished in self.completed.finished}


@dataclass(frozen=True, eq=False)
class RevelSession:
    model: Any
    options: Mapping[str, Any]  # the arguments of `evaluate`
    methods: Mapping[str, Method]  # all that the view offers, as are the `splits`
    splits: Mapping[str, FeatureScheme]
    fine: Grid | Superpixels | None  # if the model is large
    prepared: PreparedStudy  # the latest
    runs: tuple[SessionRun, ...] = ()  # the one on show comes first

    @classmethod
    def start(
        cls, model: Any, examples: Any, methods: Any, options: Mapping[str, Any], listener: RunListener
    ) -> "RevelSession":
        chosen = labelled(methods)
        options = {**options, "fill": own_copy(options["fill"])}
        prepared = PreparedStudy.open(model, examples, chosen, options)
        study = prepared.study
        offered = _offered_methods(chosen)
        splits = _offered_splits(prepared)
        settings: Settings = {
            "features": repr(study.features[0]),
            "evaluations": study.evaluations[0],
            "methods": [_method_choice(label, method, label in chosen) for label, method in offered.items()],
        }
        with plain_torch():
            fine = finer_features(prepared.dataset, study.model, study.fill)
        session = cls(model, options, offered, splits, fine, prepared)
        return session.with_run(plain(settings), range(len(prepared.dataset)), listener)

    @property
    def shown(self) -> SessionRun:
        return self.runs[0]

    @property
    def finer(self) -> str | None:
        """The features to offer in place of those on show. A grid is followed by a grid."""
        shown = self.splits[self.shown.settings["features"]]
        fine = same_everywhere(self.fine) if self.fine and isinstance(shown, Grid) else self.fine
        if not isinstance(shown, Grid | Superpixels) or not isinstance(fine, type(shown)):
            return None
        return repr(fine) if shown.n < fine.n and repr(fine) in self.splits else None

    def run(self, settings: Settings, example: int | None, listener: RunListener) -> "RevelSession":
        session = self._caught_up(refreshing=False)
        count = len(session.prepared.dataset)
        wanted = range(count) if example is None else [integer("example", example, 0, count - 1)]
        return session.with_run(settings, wanted, listener)

    def refreshed(self, listener: RunListener) -> "RevelSession":
        """Run the examples on show, and any that are missing from it, with the present model and data."""
        session = self._caught_up(refreshing=True)
        count = len(session.prepared.dataset)
        asked = sorted({*self.shown.done, *self.shown.completed.missing})
        wanted: Sequence[int] = [index for index in asked if index < count]
        if not wanted or len(asked) >= len(self.shown.prepared.dataset):
            wanted = range(count)
        return session.with_run(self.shown.settings, wanted, listener)

    def with_run(self, settings: Settings, wanted: Sequence[int], listener: RunListener) -> "RevelSession":
        """Run those of the wanted examples that have not been run with these settings, and keep the other runs."""
        known = self._run_at(settings)
        done = known.done if known else set()
        todo = [index for index in wanted if index not in done]
        if not todo:
            assert known is not None
            return self.showing(known.name)
        with self.prepared.version.unchanged():
            completed = run_study(
                self._study(self.prepared, settings),
                self.prepared.dataset,
                todo,
                executor=self.options["executor"],
                progress=self.options["progress"],
                earlier=known.completed if known else None,
                listener=lambda so_far: listener(so_far, len(done) + len(todo)),
            )
        new = SessionRun(self.prepared, settings, completed, RevelResult(completed.comparison))
        earlier = [run for run in self.runs if not (run.settings == settings and run.done <= new.done)]
        if len(earlier) > _EARLIER_KEPT:
            earlier.remove(min(reversed(earlier), key=lambda run: len(run.done)))
        return replace(self, runs=(new, *earlier))

    def showing(self, name: str) -> "RevelSession":
        return replace(self, runs=tuple(sorted(self.runs, key=lambda run: run.name != name)))

    def estimate(self, settings: Settings, example: int | None) -> str | None:
        """Say how long a run would take, or return None if there is nothing to run."""
        dataset = self.prepared.dataset
        known = self._run_at(settings)
        done = known.done if known else set()
        wanted = range(len(dataset)) if example is None else [example]
        todo = [index for index in wanted if index not in done]
        if not todo:
            return None
        with plain_torch():
            work = self._study(self.prepared, settings).workload(dataset.take(todo[:1]))
        # A few features have few masks, and the time then goes to drawing and fitting them again and again.
        each = [
            work.masks * done.mask_seconds + work.drawn * done.draw_seconds for done in self.shown.completed.finished
        ]
        return duration(len(todo) * float(np.median(each)))

    def answer(self, index: int, off: Sequence[int]) -> ModelAnswer:
        """Ask the model on show what it says without these features."""
        prepared = self.shown.prepared
        study = self._study(prepared, self.shown.settings)
        example = prepared.dataset.take([index])
        floors = {finished.example: finished.floor for finished in self.shown.completed.finished}
        require_unchanged(prepared.version)
        with plain_torch(), prepared.version.unchanged():
            study.read_zeros_as(floors.get(index) or study.floor)
            game = study.game(example, study.features[0])
            return game.answer(~np.isin(np.arange(game.masked.count), off))

    def _run_at(self, settings: Settings) -> SessionRun | None:
        for run in self.runs:
            if run.prepared is self.prepared and run.settings == settings:
                return run
        return None

    def _study(self, prepared: PreparedStudy, settings: Settings) -> Study:
        methods: dict[str, Method] = {}
        for choice in settings["methods"]:
            label = choice["label"]
            method = self.methods[label]
            sigma = choice["sigma"]
            if isinstance(method, RevelLime) and sigma is not None and sigma != plain(method.sigma):
                method = RevelLime(sigma)
                label = str(method)
            if choice["on"]:
                methods[label] = method
        if not methods:
            raise ValueError("Choose at least one method.")
        budget = None if settings["evaluations"] is None else integer("evaluations", settings["evaluations"], 0)
        split = self.splits[settings["features"]]
        return replace(prepared.study, methods=methods, features=[split], evaluations=[budget])

    def _caught_up(self, refreshing: bool) -> "RevelSession":
        """Prepare the study again if the model or the data has changed."""
        old = self.prepared
        datasets = [dataset.renewed(refreshing) for dataset in old.datasets]
        if datasets == old.datasets and not old.version.change():
            return self
        if not refreshing:
            warn("The model or the data has changed, so this run starts afresh. The earlier results are kept apart.")
        options = {**self.options, "background": datasets[1] if len(datasets) > 1 else None}
        with nullcontext() if old.study.model.deterministic else seeded_draws(0):
            prepared = PreparedStudy.open(self.model, datasets[0], dict(old.study.methods), options)
        return replace(self, prepared=prepared)


def _offered_methods(chosen: Mapping[str, Method]) -> dict[str, Method]:
    """List the user's methods, and then the built-in ones that are not among them."""
    has_sigma = any(isinstance(method, RevelLime) for method in chosen.values())
    offered = dict(chosen)
    for label, method in labelled(_OFFERED).items():
        is_chosen = method in chosen.values() or (has_sigma and isinstance(method, RevelLime))
        if not is_chosen:
            offered.setdefault(label, method)
    return offered


def _offered_splits(prepared: PreparedStudy) -> dict[str, FeatureScheme]:
    """List the study's way of splitting, after the usual ones if it is of their kind."""
    split = prepared.study.features[0]
    usual = splitting.feature_choices(prepared.dataset, prepared.study.model.preprocessor)
    splits = [*usual, split] if type(split) in map(type, usual) else [split]
    return {repr(split): split for split in splits}


def _method_choice(label: str, method: Method, on: bool) -> MethodChoice:
    return {"label": label, "on": on, "sigma": method.sigma if isinstance(method, RevelLime) else None}
