"""The concept widget."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import traitlets
from torch import nn

from icswidget.concepts.explainer import ConceptExplainer
from icswidget.concepts.explaining import Options
from icswidget.concepts.result import ConceptResult
from icswidget.inputs.previews import Preview
from icswidget.inputs.reading import as_source
from icswidget.models.classes import declared_names, find_class
from icswidget.support.checks import share_options
from icswidget.support.progress import checkpoint, track
from icswidget.widgets import concept_view as view
from icswidget.widgets.base import Update, Widget
from icswidget.widgets.concept_session import ConceptSession
from icswidget.widgets.jobs import Job
from icswidget.widgets.wire import PAGE, Wire, as_csv, plain

_MAPS_EXPORTED = 24


class ConceptWidget(Widget):
    """Which concepts a model relied on. Takes a fitted explainer, examples and the options of `explain`; or a result.

    `example` (None for the whole class), `target`, `layer` and `baseline` follow the view. Setting one computes anew.
    """

    target = traitlets.Any().tag(
        sync=True, to_json=lambda value, _: plain(value.item() if hasattr(value, "item") else value)
    )
    layer = traitlets.Any().tag(sync=True, to_json=lambda value, _: value if isinstance(value, str) else None)
    baseline = traitlets.Any().tag(sync=True, to_json=lambda value, _: value if isinstance(value, str) else None)

    _title = "Which concepts the model relied on"
    _QUIET = ("maps",)
    _SUPERSEDED = ("explain", "grid")

    def __init__(self, explainer: ConceptExplainer | ConceptResult, examples: Any = None, **options: Any) -> None:
        self._session: ConceptSession | None = None
        self._maps: dict[tuple[str, int], Wire] = {}
        if isinstance(explainer, ConceptResult):
            if examples is not None or options:
                raise TypeError("A result is shown as it is. To change its examples or options, pass an explainer.")
            self._open(self._update(explainer, 0))
        elif isinstance(explainer, ConceptExplainer):
            options = share_options(options, ConceptExplainer.explain)[0]
            self._session = ConceptSession(explainer, examples, options)
            self._open(self._explained(options["target"], options["layer"], options["baseline"], 0))
        else:
            raise TypeError("ConceptWidget takes a ConceptExplainer or a ConceptResult. For a model, call ics.explore.")

    @property
    def result(self) -> ConceptResult:
        """What the widget shows."""
        return self._shown.result

    @property
    def explainer(self) -> ConceptExplainer | None:
        """Holds the concepts made in the widget too. None for a loaded result, and after `close`."""
        return self._session.explainer if self._session else None

    def refresh(self) -> None:
        """Show changes made in Python to the explainer's concepts or the model's weights."""
        self._recompute({"name": "target", "old": self.target})

    def close(self) -> None:
        super().close()
        self._session = None

    @property
    def _live(self) -> ConceptSession:
        if self._session is None:
            raise ValueError("This widget has no model, so it cannot compute. Make one from an explainer.")
        return self._session

    @property
    def _previews(self) -> Sequence[Preview]:
        return self._session.previews if self._session else self.result._backing.previews

    @traitlets.observe("target", "layer", "baseline")
    def _recompute(self, change: Any) -> None:
        self._compute_here(change, lambda: self._explained(self.target, self.layer, self.baseline, self.example))

    def _explained(self, target: Any, layer: Any, baseline: Any, example: int | None) -> Update:
        update = self._update(self._live.explain(target, layer, baseline), example)
        given = {"target": target, "layer": layer if isinstance(layer, str) else None, "baseline": baseline}
        return replace(
            update, traits=update.traits | {name: value for name, value in given.items() if value is not None}
        )

    def _update(self, result: ConceptResult, example: int | None) -> Update:
        settings, session = result.settings, self._session
        previews = session.previews if session else result._backing.previews
        fixed = {
            "layers": [{"name": settings["layer"], "cost": None}],
            "baselines": [settings["baseline"]],
            "mapLayer": None,
            "accepts": None,
        }
        first = {*range(min(PAGE, len(previews))), example or 0}
        state = {
            **view.overview(result),
            **(session.choices(result) if session else fixed),
            "key": uuid.uuid4().hex,
            "live": session is not None,
            "items": [{**view.item(result, i), "preview": previews[i]} for i in sorted(first)],
        }
        return Update(result, plain(state), {name: settings[name] for name in ("target", "layer", "baseline")})

    def _again(self) -> Update:
        return self._explained(self.target, self.layer, self.baseline, self.example)

    def _read_page(self, of: list[int]) -> list[Wire]:
        return [{**view.item(self.result, i), "preview": self._previews[i]} for i in of[: 4 * PAGE]]

    def _read_order(self, of: int) -> str:
        return view.order(self.result, of)

    def _read_detail(self, of: int) -> Wire:
        return view.detail(self.result, of, self._previews)

    def _read_csv(self, of: None = None) -> str:
        return as_csv(view.table(self.result))

    def _job_explain(self, _: Job, target: int, layer: str, baseline: str) -> Update:
        return self._explained(target, layer, self._live.baseline(baseline), self.example)

    def _job_maps(self, _: Job | None, of: int) -> Wire:
        shown = self._shown
        key = shown.state["key"], of
        if key not in self._maps:
            maps = self._live.maps(shown.result, of)
            self._maps = {**{k: v for k, v in list(self._maps.items())[-200:] if k[0] == key[0]}, key: maps}
        return self._maps[key]

    def _job_layer(self, _: Job, name: str) -> Update:
        self._live.explain(self.result.settings["target"], name, self._live.baseline(self.result.settings["baseline"]))
        return self._again()

    def _job_grid(self, _: Job) -> list[Wire]:
        settings, session = self.result.settings, self._session
        if session is None:
            return view.grid({settings["layer"]: self.result})
        target, baseline = settings["target"], session.baseline(settings["baseline"])
        return view.grid({layer: session.explain(target, layer, baseline) for layer in session.ready_layers()})

    def _edited(self, undo: Callable[[], None]) -> Update:
        """The result after an edit, which is taken back if that fails or is cancelled."""
        try:
            update = self._again()
            checkpoint()
            return update
        except BaseException:
            undo()
            raise

    def _restorer(self) -> Callable[[], None]:
        explainer = self._live.explainer
        entries = dict(explainer._library.entries)

        def undo() -> None:
            if entries.keys() != explainer._library.entries.keys():
                explainer._library.entries = entries
                explainer._revision += 1

        return undo

    def _job_add(
        self, _: Job, name: str, examples: Any = (), boxes: Any = (), files: Any = (), texts: Any = ()
    ) -> Update:
        with self._live.explainer._ready():
            undo = self._restorer()
            self._live.add_concept(name, examples, boxes, files, texts)
            return self._edited(undo)

    def _job_rename(self, _: Job, name: str, to: str) -> Update:
        with self._live.explainer._ready():
            undo = self._restorer()
            self._live.explainer.rename_concept(name, to)
            return self._edited(undo)

    def _job_remove(self, _: Job, name: str) -> Update:
        with self._live.explainer._ready():
            undo = self._restorer()
            self._live.explainer.remove_concept(name)
            return self._edited(undo)

    def _job_examples(self, _: Job, files: Any = (), texts: Any = ()) -> Update:
        before = self._live
        self._session = before.with_examples(files, texts)
        update = self._edited(lambda: setattr(self, "_session", before))
        return replace(update, traits={**update.traits, "example": len(before.source)})

    def _snapshot(self) -> Wire:
        session, shown = self._session, self._shown
        results = [result for result in (session.results.values() if session else ()) if result is not shown.result]
        results = [shown.result, *(r for r in results if r.summary.index.equals(shown.result.summary.index))]
        states = [shown.state, *(self._update(result, 0).state for result in results[1:])]
        previews = list(self._previews)
        answers: Wire = {}
        for result, state in zip(results, states, strict=True):
            same = {
                r.settings["layer"]: r
                for r in results
                if all(r.settings[k] == result.settings[k] for k in ("target", "baseline"))
            }
            found = {
                **{f"page/{i}": view.item(result, i) for i in range(len(previews))},
                **{f"order/{i}": view.order(result, i) for i, order in enumerate(state["orders"]) if order is None},
                **{f"detail/{i}": view.detail(result, i, previews) for i in range(len(result.summary))},
                "grid/": view.grid({x["name"]: same[x["name"]] for x in state["layers"] if x["name"] in same}),
                "csv/": as_csv(view.table(result)),
            }
            answers |= {f"{state['key']}/{key}": answer for key, answer in found.items()}
        if session and shown.state["mapLayer"]:
            wanted = {*range(min(_MAPS_EXPORTED, len(previews))), self.example or 0}
            wanted |= {index for key, index in self._maps if key == shown.state["key"]}
            with (
                track("Drawing maps", len(wanted), session.explainer._library.progress) as advance,
                suppress(ValueError),
            ):
                for index in wanted:
                    answers[f"{shown.state['key']}/maps/{index}"] = self._job_maps(None, index)
                    advance(1)
        return {"states": [{**state, "items": []} for state in states], "answers": answers, "previews": previews}

    def _still(self) -> Any:
        return self.result.plot()


def explore(model: nn.Module, examples: Any, concepts: Any, **options: Any) -> ConceptWidget:
    """Fit the concepts and show which `model` relied on. Takes the options of `ConceptExplainer` and `explain`."""
    fitting, explaining = share_options(options, ConceptExplainer.__init__, ConceptExplainer.explain)
    # What can be checked without the model is checked before the long work.
    Options(**{name: value for name, value in explaining.items() if name not in ("target", "layer")})
    source = as_source(examples, "examples", fitting["preprocess"])
    if isinstance(explaining["target"], str) and (names := declared_names(model, fitting["class_names"])):
        find_class(explaining["target"], names)
    if fitting["layers"] is None:
        fitting["layers"] = explaining["layer"]
    return ConceptWidget(ConceptExplainer(model, concepts, **fitting), source, **explaining)
