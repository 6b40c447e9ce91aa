"""What a concept widget shows, and what each request makes of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from icswidget.api.concept_result import ConceptResult, record_of
from icswidget.api.discover import Discovery
from icswidget.cav.baselines import named_baseline
from icswidget.cav.engine import Engine, StateHolder
from icswidget.cav.options import ScoreOptions
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.explaining.discover import with_found_changed
from icswidget.explaining.explain import Show
from icswidget.explaining.record import ConceptRecord
from icswidget.models.classes import find_class
from icswidget.models.reading import read_examples
from icswidget.report.concepts import with_readings
from icswidget.storage.concepts import aligned
from icswidget.support.progress import Pace
from icswidget.widgets.concepts import definitions, finding, protocol, view
from icswidget.widgets.concepts.page import concept_page
from icswidget.widgets.concepts.protocol import ConceptState
from icswidget.widgets.concepts.session import ConceptSession, Selection, Undoable
from icswidget.widgets.concepts.table import concept_table
from icswidget.widgets.early import drawing_early
from icswidget.widgets.protocol import ChangeRequest, PageData, ReadRequest, Refresh, Request, State, interim_key
from icswidget.widgets.snapshot import Snapshot
from icswidget.widgets.wire import plain


@dataclass(frozen=True, eq=False)
class ConceptSnapshot(Snapshot):
    result: ConceptResult
    record: ConceptRecord
    state: ConceptState
    previews: Sequence[Preview]
    live: tuple[ConceptSession, Selection] | None = None  # with a model
    as_given: Mapping[str, Any] = field(default_factory=dict)  # settings as the user wrote them, such as a class's name
    first_added: int | None = None  # of the examples that have just been added
    removal: Undoable | None = None

    @classmethod
    def of_result(cls, result: ConceptResult) -> "ConceptSnapshot":
        record = aligned(record_of(result))
        return cls(result, record, view.stored_state(record, record.previews), record.previews)

    @classmethod
    def unfinished(cls, so_far: ConceptRecord, previews: Sequence[Preview]) -> "ConceptSnapshot":
        """Show a result whose checks are still filling in."""
        result = ConceptResult(so_far)
        record = record_of(result)
        return cls(result, record, view.stored_state(record, previews, partial=True), previews)

    @classmethod
    def first(cls, holder: StateHolder, examples: Any, arguments: Mapping[str, Any]) -> "ConceptSnapshot":
        """Explain with these `arguments` of `explain`."""
        named_baseline(arguments["baseline"])
        options = ScoreOptions.among(arguments)
        dataset = read_examples(examples, holder.state.setup.preprocessor)
        given = {name: arguments[name] for name in Selection._fields}
        with holder.locked():
            engine = holder.engine_for(dataset, arguments["labels"])
            with engine.model.working():
                session = ConceptSession.start(holder, engine, dataset, options)
                session, selection, result = session.explained(**_with_index(given, engine))
                snapshot = cls._of(session, selection, result, given, None)
            snapshot.commit()
        return snapshot

    @classmethod
    def discovered(
        cls,
        holder: StateHolder,
        dataset: Dataset,
        arguments: Mapping[str, Any],
        count: int,
        layer: Any,
        negatives: Dataset | None,
    ) -> "ConceptSnapshot":
        """As `first`, for an explainer with no concepts yet. They are drawn in the cell as soon as they are found."""
        given = {name: arguments[name] for name in Selection._fields}
        with holder.locked(), drawing_early() as offer:
            engine = holder.engine_for(dataset, arguments["labels"])
            wanted = _with_index(given, engine)
            with engine.model.working():
                session = ConceptSession.start(holder, engine, dataset, ScoreOptions.among(arguments))
                session = session.using(finding.with_first_found(engine, dataset, count, layer))
                previews = session.cache.previews

                def show(so_far: Callable[[], ConceptRecord]) -> None:
                    offer(lambda: cls.unfinished(so_far(), previews))

                session, selection, result = session.explained(**wanted, show=show)
                # Nothing on show needs the negatives, so they are read last.
                session = session.using(session.engine.with_negatives(negatives))
                snapshot = cls._of(session, selection, result, given, None)
            snapshot.commit()
        return snapshot

    @classmethod
    def _of(
        cls,
        session: ConceptSession,
        selection: Selection,
        result: ConceptResult,
        as_given: Mapping[str, Any],
        example: int | None,
    ) -> "ConceptSnapshot":
        record = record_of(result)
        previews = session.cache.previews
        state = view.state(record, previews, session.choices(selection, record), live=True, example=example)
        as_given = {name: value for name, value in as_given.items() if value is not None}
        if not isinstance(as_given.get("layer", ""), str):
            del as_given["layer"]  # a module goes by its name
        return cls(result, record, state, previews, (session, selection), as_given)

    def commit(self) -> None:
        """Hand the explainer this snapshot's engine."""
        session, selection = self._live
        session.holder.state = session.engine
        session.cache.results.put(selection, self.result)

    @property
    def _live(self) -> tuple[ConceptSession, Selection]:
        if self.live is None:
            raise ValueError("This widget has no model, so it cannot compute. Make one from an explainer.")
        return self.live

    def traits(self, example: int | None) -> Mapping[str, Any]:
        if self.first_added:
            example = self.first_added
        elif example is not None:
            example = min(example, self.state["count"] - 1)
        settings = {name: self.record.settings[name] for name in ("target", "layer", "baseline")}
        return {**settings, **self.as_given, "example": example}

    @contextmanager
    def changed(
        self, request: ChangeRequest, example: int | None, show: Callable[[State], None]
    ) -> Iterator["ConceptSnapshot"]:
        session, _ = self._live
        refreshing = isinstance(request, Refresh)
        with session.holder.locked():
            latest = session.holder.state
            if refreshing and isinstance(latest, Engine):
                latest = latest.renewed()
            engine = latest.up_to_date(None)
            with engine.model.working():
                snapshot = self._next(session.caught_up(engine, refreshing), request, example, show)
            yield snapshot
            snapshot.commit()

    def _next(
        self, session: ConceptSession, request: ChangeRequest, example: int | None, show: Callable[[State], None]
    ) -> "ConceptSnapshot":
        """Make the change in a session that is up to date, and explain again."""
        before, selection = self._live
        examples = session.gallery.dataset
        count = finding.count_to_find(session.engine, examples, request)
        _require_distinct(request, session.engine)
        asked = request.settings if isinstance(request, protocol.Explain) else {}
        removal = self.removal if asked else None
        first_added = None
        match request:
            case protocol.Remove(name):
                session, removal = session.without_concept(name)
            case protocol.Merge(names, to):
                session, removal = session.with_merged(names, to)
            case protocol.Omit(position, of):
                if of != self.state["key"] or session.gallery is not before.gallery:
                    raise ValueError("The examples have changed meanwhile. Refresh, and choose it again.")
                session, removal = session.without_example(position)
            case protocol.Examples():
                first_added = len(examples)
                session = session.with_examples(request)
            case _:
                session = self._edited(session, request)
        draw = None
        if count:
            shown = self.record if examples.names == before.gallery.dataset.names else None
            session = session.using(finding.with_found_again(session.engine, examples, count, shown))
            draw = self._filling_in(session.cache.previews, show)
        wanted = {"target": selection.target, "layer": selection.layer, "baseline": selection.baseline.name, **asked}
        session, selection, result = session.explained(**wanted, show=draw)
        snapshot = self._of(session, selection, result, {**self.as_given, **asked}, first_added or example)
        snapshot.state["removed"] = plain(removal.sentence) if removal else None
        return replace(snapshot, first_added=first_added, removal=removal)

    def _edited(self, session: ConceptSession, request: ChangeRequest) -> ConceptSession:
        """Make a change that leaves nothing to undo and selects no example."""
        before, selection = self._live
        engine = session.engine
        match request:
            case protocol.Add():
                return session.with_concept(request, before.gallery.dataset)
            case protocol.Measure():
                return session.using(definitions.with_edit(engine, session.gallery.dataset, request))
            case protocol.AddPhrase():
                return session.using(definitions.with_phrase(engine, before.gallery.dataset, request))
            case protocol.Suggest():
                return session.using(finding.with_suggestions(engine, self.record, self.previews))
            case protocol.Keep(name, is_kept):
                return session.using(replace(engine, bank=with_found_changed(engine.bank, name, kept=is_kept)))
            case protocol.Rename(name, to):
                return session.using(replace(engine, bank=engine.bank.renamed(name, to)))
            case protocol.Paste():
                return session.with_pasting()
            case protocol.Undo() if self.removal:
                return self.removal.undo(session)
            case protocol.Layer(name):
                session, at_layer, result = session.explained(selection.target, name, selection.baseline.name)
                session.cache.results.put(at_layer, result)  # it is of use only once the engine has this layer
        return session

    def _filling_in(self, previews: Sequence[Preview], show: Callable[[State], None]) -> Show:
        pace = Pace()

        def draw(so_far: ConceptRecord) -> None:
            state = view.stored_state(with_readings(so_far), previews, partial=True)
            state.update({"key": interim_key(self.state, state), "live": True})
            show(state)

        return lambda so_far: pace.when_due(lambda: draw(so_far()))

    def answer(self, request: Request[Any]) -> Any:
        if isinstance(request, ReadRequest):
            return view.read(self.record, self.previews, request)
        if isinstance(request, protocol.LayerGrid) and self.live is None:
            return view.grid({self.state["layer"]: self.record})
        session, selection = self._live
        match request:
            case protocol.Local(of):
                return view.effect_scores(session.measured(self.record, of), of)
            case protocol.Why(of, first):
                return session.why(selection, self.record, of, first)
            case protocol.Maps(of):
                return session.maps(selection, [of])[0]
            case protocol.Search():
                return definitions.phrase_matches(session.engine, session.gallery.dataset, request)
            case protocol.LayerGrid():
                return view.grid(session.by_layer(selection))

    def outdated(self) -> str | None:
        if self.live is None:
            return None
        session, selection = self.live
        return session.outdated(selection.baseline)

    def page(self, example: int | None) -> PageData:
        page = concept_page(self.record, self.state, self.previews, self.live, example)
        return {**page, "outdated": self.outdated()}

    def table(self) -> pd.DataFrame:
        return concept_table(self.record)

    def still(self, example: int | None) -> Any:
        if any(self.record.regions) and self.record.summary["ics"].isna().all():
            return Discovery(self.record).plot()
        return self.result.plot()

    def without_model(self) -> "ConceptSnapshot":
        return replace(self, live=None, removal=None)


def _with_index(given: Mapping[str, Any], engine: Engine) -> dict[str, Any]:
    """Turn the target among the user's settings into an index. In a widget, a number is always one."""
    target = given["target"]
    return {**given, "target": None if target is None else find_class(target, engine.model.class_names)}


def _require_distinct(request: ChangeRequest, engine: Engine) -> None:
    """On a page, names that differ only in their spaces look the same."""
    if isinstance(request, protocol.Add | protocol.AddPhrase | protocol.Measure | protocol.Rename):
        name = request.to if isinstance(request, protocol.Rename) else request.name
        for taken in engine.bank.concepts:
            if taken not in (name, request.name) and taken.split() == name.split():
                engine.bank.free(taken)  # raises the error for a name that is taken
