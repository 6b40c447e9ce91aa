"""The widget that compares LIME and SHAP."""

import uuid
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

import numpy as np
import traitlets

from icswidget.revel.result import RevelResult
from icswidget.widgets import revel_view as view
from icswidget.widgets.base import Update, Widget
from icswidget.widgets.jobs import Job
from icswidget.widgets.revel_session import RevelSession
from icswidget.widgets.wire import PAGE, Wire, as_csv, plain

_HEAT_VALUES_EXPORTED = 400_000  # past this, a page holds the heat maps of each example's likeliest classes only


class RevelWidget(Widget):
    """The REVEL metrics on a radar. Takes the arguments of `revel.evaluate`, or a result.

    `example` (None for all of them) follows the view.
    """

    _title = "Which explanation to believe"
    _QUIET = ("whatif", "estimate")
    _SUPERSEDED = ("run",)

    def __init__(self, model: Any, examples: Any = None, methods: Any = None, **options: Any) -> None:
        self._session: RevelSession | None = None
        if isinstance(model, RevelResult):
            if examples is not None or methods is not None or options:
                raise TypeError("A result is shown as it is. To change its examples or options, pass the model.")
            if model._swept:
                raise ValueError("A sweep has many settings and the radar shows one. Use its .plot() or .summary.")
            self._open(self._update(model, None, 0))
        else:
            self._session = session = RevelSession(model, examples, methods, options)
            self._open(
                self._update(session.run(session.settings, range(len(session.source)), None), session.settings, 0)
            )

    @property
    def result(self) -> RevelResult:
        """What the widget shows."""
        return self._shown.result

    def close(self) -> None:
        super().close()
        self._session = None

    @property
    def _live(self) -> RevelSession:
        if self._session is None:
            raise ValueError("This widget has no model, so it cannot compute. Make one with ics.compare.")
        return self._session

    @traitlets.observe("example")
    def _follow(self, change: Any) -> None:
        index, settings = change["new"], self._shown.state["settings"]
        # A choice made in the view waits for its Run button, which shows the cost first.
        if index is not None and index not in self.result._details and "example" not in self._property_lock:
            self._compute_here(
                change, lambda: self._update(self._live.run(settings, [index], self.result), settings, index)
            )

    def _items(self, result: RevelResult, indices: Sequence[int]) -> list[Wire]:
        if session := self._session:
            return [{"index": i, "name": session.source.names[i], "preview": session.previews[i]} for i in indices]
        return [
            {"index": i, "name": result.examples.at[i, "name"], "preview": view.preview(result, i)}
            for i in indices
            if i in result._details
        ]

    def _update(self, result: RevelResult, settings: Wire | None, example: int | None, partial: bool = False) -> Update:
        session, done = self._session, result.examples.index
        count = len(session.source) if session else done.max() + 1
        scenes = {"all": None, **({str(example): example} if example in result._details else {})}
        state = {
            "kind": "revel",
            "key": uuid.uuid4().hex,
            "live": session is not None,
            "partial": partial,
            "count": count,
            "done": done,
            "classes": list(result._class_names),
            "settings": settings or {"features": result.settings["features"], "evaluations": None, "methods": []},
            "splits": session.splits if session else [result.settings["features"]],
            "budget": result.cost["evaluations"].iat[0],
            "repeats": [int(result.scores["repeat"].iat[-1]) + 1, result.settings["repeats"]],
            "notes": list(result.notes),
            "scenes": {key: view.scene(result, index) for key, index in scenes.items()},
            "items": self._items(result, range(min(PAGE, count)) if count > 1 else []),
        }
        return Update(result, plain(state), {})

    def _read_page(self, of: list[int]) -> list[Wire]:
        return self._items(self.result, of[: 4 * PAGE])

    def _read_scene(self, of: int) -> Wire:
        return view.scene(self.result, of)

    def _read_heat(self, of: str) -> Any:
        example, target = map(int, of.split(":"))
        return view.heat(self.result, example, target)

    def _read_csv(self, of: None = None) -> str:
        return as_csv(view.table(self.result))

    def _job_whatif(self, _: Job, example: int, off: list[int], target: int) -> list[Wire]:
        shown = self._shown
        return view.what_if(shown.result, example, *self._live.logits(shown.state["settings"], example, off), target)

    def _scope(self, settings: Wire, example: int | None) -> tuple[list[int], RevelResult | None]:
        """The examples that have yet to run, and the result to add them to."""
        known = self.result if settings == self._shown.state["settings"] else None
        wanted = range(self._count()) if example is None else [example]
        return [index for index in wanted if not known or index not in known._details], known

    def _job_estimate(self, _: Job, settings: Wire, example: int | None) -> str | None:
        todo = self._scope(settings, example)[0]
        return self._live.estimate(settings, todo, self.result) if todo else None

    def _job_run(self, job: Job, settings: Wire, example: int | None) -> Update:
        drawn = 0.0

        def show(so_far: Callable[[], RevelResult]) -> None:
            nonlocal drawn
            if monotonic() - drawn > 0.3:
                job.interim, drawn = self._update(so_far(), settings, example, partial=True).state, monotonic()

        return self._update(self._live.run(settings, *self._scope(settings, example), show), settings, example)

    def _snapshot(self) -> Wire:
        result, state = self.result, self._shown.state
        items = self._items(result, range(state["count"]))
        found: Wire = {f"page/{item['index']}": item for item in items} | {"csv/": self._read_csv()}
        for example, detail in result._details.items():
            found[f"scene/{example}"] = view.scene(result, example)
            each = len(result._details) * len(detail["runs"]) * detail["runs"][0]["weights"].shape[1]
            targets = np.argsort(-detail["logits"], kind="stable")[: max(5, _HEAT_VALUES_EXPORTED // each)]
            maps = view.heats(result, example)
            found |= {f"heat/{example}:{target}": [values[:, target] for values in maps] for target in targets}
        answers = {f"{state['key']}/{key}": answer for key, answer in found.items()}
        return {"states": [{**state, "items": []}], "answers": answers, "previews": []}

    def _still(self) -> Any:
        return self.result.plot(self.example if self.example in self.result._details else None)


def compare(model: Any, examples: Any, methods: Any = None, **options: Any) -> RevelWidget:
    """Show whether to believe LIME or SHAP, or other `methods`. Takes the options of `revel.evaluate`."""
    return RevelWidget(model, examples, methods, **options)
