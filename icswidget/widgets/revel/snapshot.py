"""What a REVEL widget shows, and what each request makes of it."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from icswidget.api.revel_result import RevelResult, comparison_of
from icswidget.comparing.explanations import ExampleDetail
from icswidget.comparing.result import MethodComparison
from icswidget.report import comparison_captions as captions
from icswidget.report.captions import EARLIER_RUN, HOW_TO_READ_COMPARISON
from icswidget.report.comparison import comparison_notes
from icswidget.support.progress import Cancelled, Pace
from icswidget.widgets.export import keyed
from icswidget.widgets.jobs import Salvaged
from icswidget.widgets.protocol import ChangeRequest, Item, PageData, Refresh, Request, State, interim_key
from icswidget.widgets.revel import protocol
from icswidget.widgets.revel.curve import sweep_curve
from icswidget.widgets.revel.drawing import preview
from icswidget.widgets.revel.overview import likely_classes, overview
from icswidget.widgets.revel.protocol import Earlier, RevelState, Settings
from icswidget.widgets.revel.session import RevelSession
from icswidget.widgets.revel.table import exported_table
from icswidget.widgets.revel.view import ComparisonView, what_if
from icswidget.widgets.snapshot import Snapshot, what_changed
from icswidget.widgets.wire import MOST_FETCHED, PAGE, as_csv, plain

_HEAT_VALUES_EXPORTED = 400_000  # past this, a page holds the heat maps of each example's likeliest classes only
_FEWEST_HEATS_EXPORTED = 5  # for each example: the classes that the view lists as likely
_SENTENCE_VALUES = 80  # a map's sentences take the room of so many values
_PAIR_VALUES = 12
_OVERVIEWS_EXPORTED = 10  # each reads every explanation


@dataclass(frozen=True, eq=False)
class RevelSnapshot(Snapshot):
    result: RevelResult
    shown: MethodComparison  # the result's record, or one setting of a sweep
    state: RevelState
    session: RevelSession | None  # with a model

    @classmethod
    def of(
        cls, result: RevelResult, session: RevelSession | None, example: int | None, setting: int = -1
    ) -> "RevelSnapshot":
        """Show a result. A sweep opens at its last setting."""
        comparison = comparison_of(result)
        if not comparison.is_sweep:
            return cls(result, comparison, _state(comparison, session, example), session)
        parts = list(comparison.parts.values())
        state = _state(parts[setting], None, example, swept=True)
        state["notes"] = plain(comparison_notes(comparison.replace(notes=comparison.notes_at(parts[setting]))))
        state["sweep"] = plain(sweep_curve(comparison, setting % len(parts)))
        return cls(result, parts[setting], state, None)

    @classmethod
    def unfinished(cls, so_far: MethodComparison, count: int) -> "RevelSnapshot":
        """Show a first run over this many examples while it goes on."""
        state = _state(so_far, None, 0, partial=True)
        state["count"] = count
        state["planned"] = count
        return cls(RevelResult(so_far), so_far, state, None)

    @property
    def _live(self) -> RevelSession:
        if self.session is None:
            raise ValueError("This widget has no model, so it cannot compute. Make one with ics.compare.")
        return self.session

    @property
    def view(self) -> ComparisonView:
        return ComparisonView(self.shown, swept=self.state["sweep"] is not None)

    def traits(self, example: int | None) -> Mapping[str, Any]:
        return {"example": None if example is None else min(example, self.state["count"] - 1)}

    @contextmanager
    def changed(
        self, request: ChangeRequest, example: int | None, show: Callable[[State], None]
    ) -> Iterator["RevelSnapshot"]:
        if isinstance(request, protocol.Show) and self.state["sweep"]:
            yield self.of(self.result, None, example, int(request.name))
            return
        session = self._changed_session(request, example, show)
        new = self.of(session.shown.result, session, example)
        try:
            yield new
        except Cancelled:
            if session.shown in self._live.runs:
                raise
            raise Salvaged(new) from None

    def _changed_session(
        self, request: ChangeRequest, example: int | None, show: Callable[[State], None]
    ) -> RevelSession:
        session = self._live
        settings = session.shown.settings
        if isinstance(request, protocol.Run) and request.settings:
            settings = request.settings
        pace = Pace()

        def draw(so_far: MethodComparison, planned: int) -> None:
            state = _state(so_far, session, example, partial=True)
            state.update({"key": interim_key(self.state, state), "settings": settings, "planned": planned})
            show(state)

        def draw_when_due(so_far: Callable[[], MethodComparison], planned: int) -> None:
            pace.when_due(lambda: draw(so_far(), planned))

        match request:
            case protocol.Run():
                return session.run(settings, request.example, draw_when_due)
            case protocol.Show(name):
                return session.showing(name)
            case Refresh():
                return session.refreshed(draw_when_due)
        return session

    def answer(self, request: Request[Any]) -> Any:
        match request:
            case protocol.RevelPage(of):
                return _items(self.shown, self.session, of[:MOST_FETCHED])
            case protocol.Scene(of):
                return self.view.explained(of)
            case protocol.Heat(of):
                example, target = map(int, of.split(":"))
                return self.view.maps(example, [target])[0]
            case protocol.Overall(of):
                return overview(self.shown, of)
            case protocol.WhatIf(example, off, target):
                return what_if(self.shown, example, self._live.answer(example, off), target)
            case protocol.Estimate(settings, example):
                return self._live.estimate(settings, example)

    def outdated(self) -> str | None:
        if self.session is None:
            return None
        prepared = self.session.shown.prepared
        if prepared is not self.session.prepared:
            return EARLIER_RUN
        return what_changed(prepared.version, prepared.datasets)

    def page(self, example: int | None) -> PageData:
        snapshots = [self]
        if sweep := self.state["sweep"]:
            others = [option["value"] for option in sweep["settings"] if option["value"] != sweep["shown"]]
            snapshots += [self.of(self.result, None, example, int(name)) for name in others]
        answers: dict[str, Any] = {}
        for snapshot in snapshots:
            answers |= keyed(snapshot.state, _exported_answers(snapshot, _HEAT_VALUES_EXPORTED // len(snapshots)))
        answers |= keyed(self.state, {"csv/": as_csv(self.table())})
        states = [{**snapshot.state, "items": [], "earlier": []} for snapshot in snapshots]
        return {"example": example, "outdated": self.outdated(), "states": states, "answers": answers, "previews": []}

    def table(self) -> pd.DataFrame:
        return exported_table(comparison_of(self.result))

    def still(self, example: int | None) -> Any:
        has_maps = example in self.state["done"] and not self.state["sweep"]
        return self.result.plot(example if has_maps else None)

    def without_model(self) -> "RevelSnapshot":
        return replace(self, session=None)


def _exported_answers(snapshot: RevelSnapshot, values: int) -> dict[str, Any]:
    """Answer what an exported page may be asked, with heat maps of about this many values."""
    comparison = snapshot.shown
    state = snapshot.state
    indices = range(state["count"]) if snapshot.session else list(comparison.details)
    answers: dict[str, Any] = {f"page/{item['index']}": item for item in _items(comparison, snapshot.session, indices)}
    for index, detail in comparison.details.items():
        answers[f"scene/{index}"] = snapshot.view.explained(index)
        targets = _exported_classes(detail, values // len(comparison.details))
        for target, maps in zip(targets, snapshot.view.maps(index, targets), strict=True):
            answers[f"heat/{index}:{target}"] = maps
    if state["count"] > 1 and comparison.has_versus:
        answers["overall/"] = overview(comparison, None)
    elif state["count"] > 1:
        classes = list(dict.fromkeys([*state["likely"], *range(len(state["classes"]))]))
        for target in classes[:_OVERVIEWS_EXPORTED]:
            answers[f"overall/{target}"] = overview(comparison, target)
    return answers


def _exported_classes(detail: ExampleDetail, values: int) -> list[int]:
    """Choose as many of an example's likeliest classes as have room. Each method has two maps, and each pair a line."""
    methods = len(detail.runs)
    pairs = methods * (methods - 1) // 2
    values_per_class = 2 * methods * detail.runs[0].feature_count + _PAIR_VALUES * pairs + _SENTENCE_VALUES
    count = max(_FEWEST_HEATS_EXPORTED, values // values_per_class)
    likeliest = np.argsort(-detail.logits, kind="stable")[:count].tolist()
    return list(dict.fromkeys([detail.explained_class, *(detail.pair or ()), *likeliest]))


def _items(comparison: MethodComparison, session: RevelSession | None, indices: Sequence[int]) -> list[Item]:
    if session:
        prepared = session.shown.prepared
        return [{"index": i, "name": prepared.dataset.names[i], "preview": prepared.previews[i]} for i in indices]
    names = comparison.examples["name"]
    held = [i for i in indices if i in names.index]
    return [{"index": i, "name": names.at[i], "preview": preview(comparison, i)} for i in held]


def _earlier(session: RevelSession) -> list[Earlier]:
    entries: list[Earlier] = []
    for run in session.runs[1:]:
        is_outdated = run.prepared is not session.prepared
        label = captions.earlier_run_label(run.completed.comparison, is_outdated)
        entries.append({"name": run.name, "label": label, "settings": None if is_outdated else run.settings})
    return entries


def _state(
    comparison: MethodComparison,
    session: RevelSession | None,
    example: int | None,
    partial: bool = False,
    swept: bool = False,
) -> RevelState:
    done = comparison.examples.index.tolist()
    settings: Settings
    listed: Sequence[int]
    if session:
        count = len(session.shown.prepared.dataset)
        settings = session.shown.settings
        splits = list(session.splits)
        listed = range(count)
    else:
        count = max(done) + 1
        settings = {"features": comparison.splits[0], "evaluations": None, "methods": []}
        splits = comparison.splits
        listed = done
    view = ComparisonView(comparison, swept, finished=not partial)
    finished_repeats = comparison.scores.groupby("example")["repeat"].max().min() + 1
    state: RevelState = {
        "kind": "revel",
        "key": uuid.uuid4().hex,
        "live": session is not None,
        "partial": partial,
        "count": count,
        "done": done,
        "planned": len(done),
        "likely": likely_classes(comparison),
        "sweep": None,
        "classes": list(comparison.class_names),
        "settings": settings,
        "howToRead": HOW_TO_READ_COMPARISON,
        "described": captions.setting_and_methods_label(comparison),
        "remarks": captions.settings_captions(comparison),
        "splits": [{"value": split, "label": captions.features_label(split, comparison)} for split in splits],
        "finer": session.finer if session else None,
        "budget": comparison.cost["evaluations"].iat[0],
        "repeats": (finished_repeats, comparison.settings["repeats"]),
        "notes": list(comparison_notes(comparison)),
        "advice": view.advice(),
        "explained": view.explained(example) if example is not None and example in done else None,
        "earlier": _earlier(session) if session else [],
        "items": _items(comparison, session, listed[:PAGE]) if count > 1 else [],
    }
    return plain(state)
