"""What a concept widget shows, and what each request makes of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from icswidget.api.concept_result import ConceptResult
from icswidget.api.discover import Discovery
from icswidget.cav.baselines import BASELINES, named_baseline
from icswidget.cav.engine import Engine, StateHolder
from icswidget.cav.options import ScoreOptions
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.effects.effect import PREVIEWS_KEPT
from icswidget.explaining.discover import with_found_changed
from icswidget.explaining.explain import Show
from icswidget.explaining.record import ConceptRecord
from icswidget.models.classes import find_class
from icswidget.models.reading import read_examples
from icswidget.report.concepts import with_readings
from icswidget.support.progress import Pace, track
from icswidget.widgets.concepts import finding, phrases, protocol, removing, view
from icswidget.widgets.concepts.protocol import Choices, ConceptState, EditChoices
from icswidget.widgets.concepts.session import ConceptSession, Settings
from icswidget.widgets.early import drawing_early
from icswidget.widgets.protocol import Change, PageData, Read, Refresh, Request, State
from icswidget.widgets.snapshot import Snapshot
from icswidget.widgets.wire import PAGE, as_csv, plain

_MAPS_EXPORTED = 24


@dataclass(frozen=True, eq=False)
class ConceptSnapshot(Snapshot):
    result: ConceptResult
    record: ConceptRecord
    state: ConceptState
    previews: Sequence[Preview]
    live: tuple[ConceptSession, Settings] | None = None  # with a model
    as_given: Mapping[str, Any] = field(default_factory=dict)  # settings as the user wrote them, such as a class's name
    select: int | None = None  # an example that has just been added
    removal: removing.Removal | None = None  # what Undo would take back

    @classmethod
    def of_result(cls, result: ConceptRecord, so_far: Sequence[Preview] | None = None) -> "ConceptSnapshot":
        """`so_far` holds the previews of a result whose checks are still filling in."""
        layer, baseline = result.settings["layer"], result.settings["baseline"]
        label = next((known.label for known in BASELINES if known.name == baseline), baseline)
        choices: Choices = {
            "layers": [{"name": layer, "cost": None}],
            "baselines": [{"value": baseline, "label": label}],
            "mapLayer": None,
            "noMap": None,
            "accepts": None,
            "edits": None,
            "finding": None,
            "phrases": None,
        }
        previews = so_far or result.previews
        return cls(
            ConceptResult(result),
            result,
            view.state(result, previews, choices, live=False, example=0, partial=bool(so_far)),
            previews,
        )

    @classmethod
    def first(cls, cell: StateHolder, examples: Any, arguments: Mapping[str, Any]) -> "ConceptSnapshot":
        """`arguments` are those of `explain`."""
        named_baseline(arguments["baseline"])
        options, dataset = ScoreOptions.among(arguments), read_examples(examples, cell.state.setup.preprocessor)
        with cell.locked():
            engine = cell.engine_for(dataset, arguments["labels"])
            given = {name: arguments[name] for name in ("target", "layer", "baseline")}
            with engine.model.working():
                session = ConceptSession.start(cell, engine, dataset, options)
                snapshot = cls._of(*session.explained(**_with_index(given, engine)), given, 0)
            snapshot.commit()
        return snapshot

    @classmethod
    def discovered(
        cls,
        cell: StateHolder,
        dataset: Dataset,
        arguments: Mapping[str, Any],
        count: int,
        layer: Any,
        negatives: Dataset | None,
    ) -> "ConceptSnapshot":
        """As `first`, for an explainer with no concepts yet. They are drawn in the cell as soon as they are found."""
        given = {name: arguments[name] for name in ("target", "layer", "baseline")}
        with cell.locked(), drawing_early() as offer:
            engine = cell.engine_for(dataset, arguments["labels"])
            wanted = _with_index(given, engine)
            with engine.model.working():
                session = ConceptSession.start(cell, engine, dataset, ScoreOptions.among(arguments))
                session = session.using(finding.from_nothing(engine, dataset, count, layer))
                previews = session.memory.previews
                session, settings, result = session.explained(
                    **wanted, show=lambda so_far: offer(lambda: cls.of_result(with_readings(so_far()), previews))
                )
                # Nothing on show needs the negatives, so they are read last.
                session = session.using(session.engine.with_negatives(negatives))
                snapshot = cls._of(session, settings, result, given, None)
            snapshot.commit()
        return snapshot

    @classmethod
    def _of(
        cls,
        session: ConceptSession,
        settings: Settings,
        result: ConceptRecord,
        as_given: Mapping[str, Any],
        example: int | None,
    ) -> "ConceptSnapshot":
        choices = session.choices(settings, result)
        state = view.state(result, session.memory.previews, choices, live=True, example=example)
        named = {k: v for k, v in as_given.items() if v is not None and (k != "layer" or isinstance(v, str))}
        return cls(ConceptResult(result), result, state, session.memory.previews, (session, settings), named)

    @cached_property
    def public(self) -> ConceptResult:
        return ConceptResult(self.record)

    def commit(self) -> None:
        """Hand the explainer this snapshot's engine."""
        session, settings = self._live
        session.cell.state = session.engine
        session.remember(settings, self.record)

    @property
    def _live(self) -> tuple[ConceptSession, Settings]:
        if self.live is None:
            raise ValueError("This widget has no model, so it cannot compute. Make one from an explainer.")
        return self.live

    def traits(self, example: int | None) -> Mapping[str, Any]:
        selected = self.select or (example and min(example, self.state["count"] - 1))
        settings = {name: self.record.settings[name] for name in ("target", "layer", "baseline")}
        return {**settings, **self.as_given, "example": selected}

    @contextmanager
    def changed(
        self, request: Change, example: int | None, show: Callable[[State], None]
    ) -> Iterator["ConceptSnapshot"]:
        before, (target, layer, baseline) = self._live
        asked = request.settings if isinstance(request, protocol.Explain) else {}
        wanted = {"target": target, "layer": layer, "baseline": baseline.name, **asked}
        with before.cell.locked():
            latest, refreshing = before.cell.state, isinstance(request, Refresh)
            engine = (latest.renewed() if refreshing and isinstance(latest, Engine) else latest).up_to_date(None)
            with engine.model.working():
                session, select = before.caught_up(engine, refreshing), None
                dataset, count = session.gallery.dataset, finding.count_to_find(engine, request)
                removal = self.removal if asked else None
                _require_distinct(request, engine)
                match request:
                    case protocol.AddPhrase():
                        session = session.using(phrases.with_phrase(engine, before.gallery.dataset, request))
                    case protocol.Merge(names):
                        session = session.using(finding.merged(engine, names))
                    case protocol.Keep(name, kept):
                        session = session.using(replace(engine, bank=with_found_changed(engine.bank, name, kept=kept)))
                    case protocol.Paste():
                        session = session.pasting()
                    case protocol.Suggest():
                        session = session.using(phrases.with_suggestions(engine, self.record, self.previews))
                    case protocol.Layer(name):
                        session, settings, result = session.explained(target, name, baseline.name)
                        session.remember(settings, result)  # it is of use only once the engine has this layer
                    case protocol.Add():
                        session = session.with_concept(request, before.gallery.dataset)
                    case protocol.Measure():
                        session = session.with_edit(request)
                    case protocol.Rename(name, to):
                        session = session.using(replace(engine, bank=engine.bank.renamed(name, to)))
                    case protocol.Remove(name):
                        session, removal = removing.without_concept(session, name)
                    case protocol.Omit(position, of):
                        if of != self.state["key"] or session.gallery is not before.gallery:
                            raise ValueError("The examples have changed meanwhile. Refresh, and choose it again.")
                        session, removal = removing.without_example(session, position)
                    case protocol.Undo() if self.removal:
                        session = self.removal.undo(session)
                    case protocol.Examples():
                        session, select = session.with_examples(request), len(session.gallery.dataset)
                if count:
                    session = session.using(finding.found_again(session.engine, dataset, count))
                done = session.explained(**wanted, show=self._filling_in(session, show) if count else None)
                snapshot = self._of(*done, {**self.as_given, **asked}, select or example)
                snapshot.state["removed"] = plain(removal and removal.sentence)
            yield (snapshot := replace(snapshot, select=select, removal=removal))
            snapshot.commit()

    def _filling_in(self, session: ConceptSession, show: Callable[[State], None]) -> Show:
        pace = Pace()

        def draw(result: ConceptRecord) -> None:
            state = self.of_result(result, session.memory.previews).state.copy()
            state["key"], state["live"] = f"{self.state['key']}+{state['key']}", True
            show(state)

        return lambda so_far: pace.when_due(lambda: draw(with_readings(so_far())))

    def answer(self, request: Request[Any]) -> Any:
        match request:
            case Read():
                return read(self.record, self.previews, request)
            case protocol.Maps(of):
                session, settings = self._live
                return session.maps(settings, [of])[0]
            case protocol.Search():
                return phrases.matches(self._live[0].engine, self._live[0].gallery.dataset, request)
            case protocol.Grid():
                return view.grid(
                    self.live[0].by_layer(self.live[1]) if self.live else {self.state["layer"]: self.record}
                )

    def outdated(self) -> str | None:
        return self.live and self.live[0].outdated(self.live[1][2])

    def page(self, example: int | None) -> PageData:
        """The result on show, and those that are remembered for other classes, layers and baselines."""
        previews, shown, answers = list(self.previews), [(self.record, self.state)], dict[str, Any]()
        if self.live:
            session, settings = self.live
            others = {
                other: (result, view.state(result, (), session.choices(other, result), live=True, example=None))
                for other, result in list(session.memory.results.items())
                if other != settings and other[1] in session.engine.layers and other[2] in session.baselines.values()
            }
            shown += others.values()
            wanted = {*range(min(_MAPS_EXPORTED, len(previews))), example or 0} if self.state["mapLayer"] else set()
            with track("Drawing maps", len(wanted), session.engine.progress) as advance, suppress(ValueError):
                session.maps(settings, sorted(wanted), advance)
            keys = {settings: self.state["key"]} | {other: state["key"] for other, (_, state) in others.items()}
            maps = list(session.memory.maps.items())
            answers = {f"{keys[of]}/maps/{index}": found for (of, index), found in maps if of in keys}
        for result, state in shown:
            same = {
                s["layer"]: r for r, s in shown if (s["target"], s["baseline"]) == (state["target"], state["baseline"])
            }
            found = {
                **{f"page/{i}": view.scored(result, i) for i in range(len(previews))},
                **{f"order/{i}": view.order(result, i) for i, order in enumerate(state["orders"]) if order is None},
                **{f"detail/{i}": view.detail(result, i, previews) for i in range(len(result.summary))},
                "grid/": view.grid({x["name"]: same[x["name"]] for x in state["layers"] if x["name"] in same}),
                "csv/": as_csv(view.table(result)),
            }
            answers |= {f"{state['key']}/{key}": answer for key, answer in found.items()}
        answers |= {  # an edited example is the same for every class, layer and baseline
            f"{self.state['key']}/after/{i},{concept}": row.previews[i]
            for concept, row in enumerate(self.record.rows)
            for i in {*range(PREVIEWS_KEPT), example or 0}
            if i < len(row.previews)
        }
        states = [{**state, "items": [], "edits": _without_values(state["edits"])} for _, state in shown]
        return {
            "example": example,
            "outdated": self.outdated(),
            "states": states,
            "answers": answers,
            "previews": previews,
        }

    def table(self) -> pd.DataFrame:
        return view.table(self.record)

    def still(self, example: int | None) -> Any:
        if any(self.record.regions) and self.record.summary["ics"].isna().all():
            return Discovery(self.record).plot()
        return self.result.plot()

    def without_model(self) -> "ConceptSnapshot":
        return replace(self, live=None, removal=None)


def _without_values(edits: EditChoices | None) -> EditChoices | None:
    """A page makes no edits, so it needs none of the values that are suggested for a column."""
    return edits and {**edits, "columns": [{**column, "values": []} for column in edits["columns"]]}


def _with_index(given: Mapping[str, Any], engine: Engine) -> dict[str, Any]:
    """The user's settings, with the target as an index. In a widget, a number is always one."""
    target = given["target"]
    return {**given, "target": None if target is None else find_class(target, engine.model.class_names)}


def _require_distinct(request: Change, engine: Engine) -> None:
    """On a page, names that differ only in their spaces look the same."""
    if isinstance(request, protocol.Add | protocol.AddPhrase | protocol.Measure | protocol.Rename):
        name = request.to if isinstance(request, protocol.Rename) else request.name
        for other in engine.bank.concepts:
            if other not in (name, request.name) and other.split() == name.split():
                engine.bank.free(other)


def read(result: ConceptRecord, previews: Sequence[Preview], request: Read[Any]) -> Any:
    """What needs no model. An audit answers these for each of its classes."""
    match request:
        case protocol.Page(of):
            return [view.item(result, index, previews) for index in of[: 4 * PAGE]]
        case protocol.Order(of):
            return view.order(result, of)
        case protocol.Detail(of):
            return view.detail(result, of, previews)
        case protocol.After((example, concept)):
            return view.after(result, example, concept)
