"""What a REVEL widget shows, and what each request makes of it."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from icswidget.comparing import readings
from icswidget.comparing.metrics import on_radar
from icswidget.comparing.result import RevelResult, is_sweep, parts_of, revel_details_of
from icswidget.support.progress import Cancelled, Pace
from icswidget.support.wording import plural
from icswidget.widgets import how_to_read
from icswidget.widgets.jobs import Salvaged
from icswidget.widgets.protocol import Change, Item, PageData, Refresh, Request, State
from icswidget.widgets.revel import overview, protocol, view
from icswidget.widgets.revel.protocol import Earlier, RevelState, Settings
from icswidget.widgets.revel.session import RevelSession
from icswidget.widgets.snapshot import Snapshot, what_changed
from icswidget.widgets.wire import PAGE, as_csv, plain

_HEAT_VALUES_EXPORTED = 400_000  # past this, a page holds the heat maps of each example's likeliest classes only
_OVERVIEWS_EXPORTED = 10


@dataclass(frozen=True, eq=False)
class RevelSnapshot(Snapshot):
    result: RevelResult
    shown: RevelResult  # the same, or one setting of a sweep
    state: RevelState
    session: RevelSession | None  # with a model

    @classmethod
    def of(
        cls, result: RevelResult, session: RevelSession | None, example: int | None, setting: int = -1
    ) -> "RevelSnapshot":
        """A sweep opens at its last setting."""
        if not is_sweep(result):
            return cls(result, result, _state(result, session, example), session)
        parts = list(parts_of(result).values())
        state = _state(parts[setting], None, example)
        state["sweep"] = plain(overview.sweep_of(result, setting % len(parts)))
        return cls(result, parts[setting], state, None)

    @classmethod
    def unfinished(cls, so_far: RevelResult, count: int) -> "RevelSnapshot":
        """Of a first run over this many examples."""
        state = _state(so_far, None, 0, partial=True)
        state["count"] = state["planned"] = count
        return cls(so_far, so_far, state, None)

    @property
    def _live(self) -> RevelSession:
        if self.session is None:
            raise ValueError("This widget has no model, so it cannot compute. Make one with ics.compare.")
        return self.session

    def traits(self, example: int | None) -> Mapping[str, Any]:
        return {"example": example and min(example, self.state["count"] - 1)}

    @contextmanager
    def changed(self, request: Change, example: int | None, show: Callable[[State], None]) -> Iterator["RevelSnapshot"]:
        if isinstance(request, protocol.Show) and self.state["sweep"]:
            yield self.of(self.result, None, example, int(request.name))
            return
        session, pace = self._live, Pace()
        settings = (isinstance(request, protocol.Run) and request.settings) or session.shown.settings

        def draw(so_far: RevelResult, planned: int) -> None:
            state = _state(so_far, self._live, example, partial=True)
            state.update({"key": f"{self.state['key']}+{state['key']}", "settings": settings, "planned": planned})
            show(state)

        def partial(so_far: Callable[[], RevelResult], planned: int) -> None:
            pace.when_due(lambda: draw(so_far(), planned))

        match request:
            case protocol.Run():
                session = session.run(settings, request.example, partial)
            case protocol.Show(name):
                session = session.showing(name)
            case Refresh():
                session = session.refreshed(partial)
        new = self.of(session.shown.result, session, example)
        try:
            yield new
        except Cancelled:
            if session.shown in self._live.comparisons:
                raise
            raise Salvaged(new) from None

    def answer(self, request: Request[Any]) -> Any:
        match request:
            case protocol.Page(of):
                return _items(self.shown, self.session, of[: 4 * PAGE])
            case protocol.Scene(of):
                return view.scene(self.shown, of)
            case protocol.Heat(of):
                example, target = map(int, of.split(":"))
                return view.heats(self.shown, example, [target])[0]
            case protocol.Overall(of):
                return overview.overview(self.shown, of)
            case protocol.WhatIf(example, off, target):
                return view.what_if(self.result, example, self._live.answer(example, off), target)
            case protocol.Estimate(settings, example):
                return self._live.estimate(settings, example)

    def outdated(self) -> str | None:
        if self.session is None:
            return None
        subject = self.session.shown.subject
        if subject is not self.session.subject:
            return "These results are from before the model or the data changed."
        return what_changed(subject.version, subject.data)

    def page(self, example: int | None) -> PageData:
        sweep = self.state["sweep"]
        others = [one["value"] for one in sweep["settings"] if one["value"] != sweep["shown"]] if sweep else []
        snapshots = [self, *(self.of(self.result, None, example, int(name)) for name in others)]
        answers = {
            f"{one.state['key']}/{key}": answer
            for one in snapshots
            for key, answer in _answers(one, _HEAT_VALUES_EXPORTED // len(snapshots)).items()
        }
        answers[f"{self.state['key']}/csv/"] = as_csv(self.table())
        states = [{**one.state, "items": [], "earlier": []} for one in snapshots]
        return {"example": example, "outdated": self.outdated(), "states": states, "answers": answers, "previews": []}

    def table(self) -> pd.DataFrame:
        return view.table(self.result)

    def still(self, example: int | None) -> Any:
        return self.result.plot(example if example in self.state["done"] and not self.state["sweep"] else None)

    def without_model(self) -> "RevelSnapshot":
        return replace(self, session=None)


def _answers(snapshot: RevelSnapshot, values: int) -> dict[str, Any]:
    """What an exported page may be asked, with heat maps of about this many values."""
    result, session, state = snapshot.shown, snapshot.session, snapshot.state
    details = revel_details_of(result)
    items = _items(result, session, range(state["count"]) if session else list(details))
    found: dict[str, Any] = {f"page/{item['index']}": item for item in items}
    for index, detail in details.items():
        found[f"scene/{index}"] = view.scene(result, index)
        methods = len(detail.runs)  # each has two maps, and each pair a sentence that takes the room of 50 values
        each = len(details) * methods * (2 * detail.runs[0].weights.shape[1] + 25 * (methods - 1))
        targets = np.argsort(-detail.logits, kind="stable")[: max(5, values // each)].tolist()
        maps = view.heats(result, index, targets)
        found |= {f"heat/{index}:{target}": one for target, one in zip(targets, maps, strict=True)}
    classes = list(dict.fromkeys([*state["likely"], *range(len(state["classes"]))]))[:_OVERVIEWS_EXPORTED]
    return found | {f"overall/{target}": overview.overview(result, target) for target in classes if state["count"] > 1}


def _items(result: RevelResult, session: RevelSession | None, indices: Sequence[int]) -> list[Item]:
    if session:
        subject = session.shown.subject
        return [{"index": i, "name": subject.dataset.names[i], "preview": subject.previews[i]} for i in indices]
    held = [i for i in indices if i in result.examples.index]
    return [{"index": i, "name": result.examples.at[i, "name"], "preview": view.preview(result, i)} for i in held]


def _earlier(session: RevelSession) -> list[Earlier]:
    return [
        {
            "name": one.name,
            "label": f"{plural(len(one.finished), 'example')} at {readings.settings_in_words(one.result)}"
            + ("" if one.subject is session.subject else ", before the model or the data changed"),
            "settings": one.settings if one.subject is session.subject else None,
        }
        for one in session.comparisons[1:]
    ]


def _state(result: RevelResult, session: RevelSession | None, example: int | None, partial: bool = False) -> RevelState:
    done, features = result.examples.index.tolist(), result.settings["features"]
    count = len(session.shown.subject.dataset) if session else max(done) + 1
    saved: Settings = {"features": features, "evaluations": None, "methods": []}
    scenes = {"all": None, **({str(example): example} if example in done else {})}
    state: RevelState = {
        "kind": "revel",
        "key": uuid.uuid4().hex,
        "live": session is not None,
        "partial": partial,
        "count": count,
        "done": done,
        "planned": len(done),
        "likely": overview.likely_classes(result),
        "sweep": None,
        "classes": list(revel_details_of(result).class_names),
        "settings": session.shown.settings if session else saved,
        "howToRead": how_to_read.REVEL,
        "described": readings.settings_in_words(result),
        "remarks": readings.remarks_on_settings(result),
        "splits": [
            {"value": name, "label": readings.features_label(name, result)}
            for name in (session.splits if session else [features])
        ],
        "finer": session.finer if session else None,
        "budget": result.cost["evaluations"].iat[0],
        "repeats": (result.scores.groupby("example")["repeat"].max().min() + 1, result.settings["repeats"]),
        "metrics": [
            {"label": m.label, "help": readings.help_on(m), "hasNull": m.has_null} for m in on_radar(result.scores)
        ],
        "notes": list(result.notes),
        "scenes": {key: view.scene(result, index, not partial) for key, index in scenes.items()},
        "earlier": _earlier(session) if session else [],
        "items": _items(result, session, (range(count) if session else done)[: PAGE if count > 1 else 0]),
    }
    return plain(state)
