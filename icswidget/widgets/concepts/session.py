"""The work behind a concept widget. A session never changes: each method that edits returns a new one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from icswidget.api.concept_result import ConceptResult, record_of
from icswidget.cav.baselines import BASELINES, as_baseline
from icswidget.cav.baselines.base import Baseline
from icswidget.cav.baselines.inputs import own_baseline
from icswidget.cav.engine import Engine, StateHolder
from icswidget.cav.maps import NO_MAP, map_layer
from icswidget.cav.options import ScoreOptions
from icswidget.data.dataset import Dataset, Store
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.previews import Previews
from icswidget.data.sources.reader import Texts
from icswidget.explaining.arguments import read_concept
from icswidget.explaining.explain import KnownEdits, Show, explain, layers_in_order
from icswidget.explaining.record import ConceptRecord
from icswidget.explaining.untested import with_example_measured
from icswidget.models.classes import class_at
from icswidget.models.labels import read_labels
from icswidget.models.layers import Site, landmarks, require_module
from icswidget.models.reading import as_dataset
from icswidget.report import captions
from icswidget.report.traits import traits_of
from icswidget.support.cache import Cache
from icswidget.support.progress import duration, warn
from icswidget.widgets.concepts.definitions import edit_choices, phrase_choices
from icswidget.widgets.concepts.finding import find_choices, with_merged
from icswidget.widgets.concepts.gallery import Gallery
from icswidget.widgets.concepts.maps import example_maps
from icswidget.widgets.concepts.protocol import Add, Choices, ExampleMaps, Examples, LayerChoice, Reasons
from icswidget.widgets.concepts.view import fixed_choices
from icswidget.widgets.concepts.why import REASONS_KEPT, compared, reasons, true_class
from icswidget.widgets.snapshot import require_unchanged, what_changed
from icswidget.widgets.wire import uploaded_pictures

_RESULTS_KEPT = 24
_MAPS_KEPT = 200
_HEAD_PASSES = 100  # about so many for each example's integral


class Selection(NamedTuple):
    """What is explained."""

    target: int
    layer: str
    baseline: Baseline


@dataclass(frozen=True, eq=False)
class SessionCache:
    """Finished answers for one version of the model, one set of concepts and one gallery. None can go stale."""

    previews: Previews
    effects: KnownEdits = field(default_factory=dict)
    results: Cache[ConceptResult] = field(default_factory=lambda: Cache(_RESULTS_KEPT))  # by selection
    maps: Cache[ExampleMaps] = field(default_factory=lambda: Cache(_MAPS_KEPT))  # by selection and example
    reasons: Cache[Reasons] = field(default_factory=lambda: Cache(REASONS_KEPT))  # likewise

    def without_results(self) -> "SessionCache":
        """Keep what outlasts a change of concepts."""
        return SessionCache(self.previews, self.effects)


class Undoable(NamedTuple):
    """A merge, or the removal of a concept or an example."""

    sentence: str
    undo: Callable[["ConceptSession"], "ConceptSession"]


@dataclass(frozen=True, eq=False)
class ConceptSession:
    holder: StateHolder
    engine: Engine
    gallery: Gallery
    options: ScoreOptions
    baselines: Mapping[str, Baseline]  # by name; the user's own among them
    cache: SessionCache
    paste_onto: Dataset | bool = False

    @classmethod
    def start(cls, holder: StateHolder, engine: Engine, examples: Dataset, options: ScoreOptions) -> "ConceptSession":
        labels = read_labels(options.labels, examples, engine.model.class_names)
        gallery = Gallery(examples, labels, own_labels=options.labels is None)
        baselines = {baseline.name: baseline for baseline in BASELINES}
        cache = SessionCache(Previews(examples, engine.setup.preprocessor))
        return cls(holder, engine, gallery, options, baselines, cache)

    def _same_as(self, engine: Engine) -> bool:
        ours = self.engine
        return engine.model.version is ours.model.version and engine.bank.definitions == ours.bank.definitions

    def using(self, engine: Engine, gallery: Gallery | None = None) -> "ConceptSession":
        """Switch to this engine and gallery, and keep as much of the cache as holds for them too."""
        gallery = gallery or self.gallery
        cache = self.cache
        if gallery is not self.gallery or engine.model.version is not self.engine.model.version:
            cache = SessionCache(Previews(gallery.dataset, engine.setup.preprocessor))
        elif not self._same_as(engine):
            cache = cache.without_results()
        return replace(self, engine=engine, gallery=gallery, cache=cache)

    def caught_up(self, engine: Engine, refreshing: bool) -> "ConceptSession":
        """Switch to this engine, and to the examples and the user's baseline as they are now."""
        gallery = self.gallery.renewed(engine.model.class_names, refreshing)
        if gallery is not self.gallery and not refreshing:
            warn("The examples changed after they were first read, so they have been read again.")
        baselines = dict(self.baselines)
        for name, baseline in self.baselines.items():
            if baseline.data and (items := baseline.data.renewed(refreshing)) is not baseline.data:
                baselines[name] = own_baseline(items)
        return replace(self, baselines=baselines).using(engine, gallery)

    def outdated(self, baseline: Baseline) -> str | None:
        if self.holder.state.bank.definitions != self.engine.bank.definitions:
            return captions.CONCEPTS_CHANGED
        data = [self.gallery.given, *self.engine.bank.data]
        if baseline.data:
            data.append(baseline.data)
        return what_changed(self.engine.model.version, data)

    def explained(
        self, target: Any, layer: Any, baseline: Any, show: Show | None = None
    ) -> tuple["ConceptSession", Selection, ConceptResult]:
        """Explain with these arguments of `explain`. A new result is not cached until it is adopted.

        `show` is for newly found concepts. It is offered the result so far, and they are sorted once they are checked.
        """
        if isinstance(baseline, str) and baseline in self.baselines:
            baseline = self.baselines[baseline]
        else:
            baseline = as_baseline(baseline, self.engine, self.gallery.dataset)
        if target is not None:
            target = class_at(target, self.engine.model.class_names)
        engine, layer = self.engine.with_layer(layer)
        result = self.cache.results.get((target, layer, baseline))
        if result is None:
            result = self._explain(engine, target, layer, baseline, known_edits=self.cache.effects, show=show)
        record = record_of(result)
        if show:
            engine = replace(engine, bank=engine.bank.only(record.names))
        session = replace(self, engine=engine, baselines={**self.baselines, baseline.name: baseline})
        return session, Selection(record.settings["target"], layer, baseline), result

    def _explain(
        self, engine: Engine, target: int | None, layer: str, baseline: Baseline, **further: Any
    ) -> ConceptResult:
        examples = self.gallery.dataset
        options = replace(self.options, labels=self.gallery.all_labels)
        with examples.decoding_once():
            record = explain(engine, examples, layer, target, baseline, options, paste_onto=self.paste_onto, **further)
        return ConceptResult(record)

    def with_concept(self, request: Add, shown: Dataset) -> "ConceptSession":
        """Add a concept from its items. `shown` holds the examples as they were when they were ticked and drawn on."""
        require_module(self.engine.setup.module, "A concept of items", "Add it as an edit.")
        title = f"the concept {request.name!r}"
        preprocessor = self.engine.setup.preprocessor
        modality = shown.modality
        crops = [modality.crop(shown, box["example"], preprocessor, box["edges"]) for box in request.boxes]
        boxes = Dataset.of(title, modality, Store(crops, private=True), [f"box {i + 1}" for i in range(len(crops))])
        parts = [shown.take(request.examples).portable(), boxes, *_uploaded(request, title)]
        name = self.engine.bank.free(request.name)
        items = sum(parts, Dataset(title, modality, [], []))
        concept = read_concept(name, items, preprocessor, bool(self.engine.bank.negatives))
        if crops:
            concept = replace(concept, notes=(captions.CUT_FROM_EXAMPLES,))
        return self.using(self.engine.with_concept(request.name, concept))

    def without_concept(self, name: str) -> tuple["ConceptSession", Undoable]:
        bank = self.engine.bank
        smaller = bank.without(name)
        concept = bank.concepts[name]
        place = list(bank.concepts).index(name)
        version = self.engine.model.version

        def undo(session: ConceptSession) -> ConceptSession:
            engine = session.engine
            names = list(engine.bank.concepts)
            names.insert(place, name)
            if engine.model.version is version:  # its features still hold, and one from a file has no others
                engine = replace(engine, bank=engine.bank.with_concept(name, concept)).with_negatives(None)
            else:
                engine = engine.with_concept(name, concept.definition)
            return session.using(replace(engine, bank=engine.bank.only(names)))

        return self.using(replace(self.engine, bank=smaller)), Undoable(captions.concept_removed(name), undo)

    def with_merged(self, names: Sequence[str], to: str) -> tuple["ConceptSession", Undoable]:
        before = self.engine.bank
        engine, name = with_merged(self.engine, names, to)

        def undo(session: ConceptSession) -> ConceptSession:
            bank = session.engine.bank
            present = {key: concept for key, concept in bank.concepts.items() if key != name}
            concepts = present | {part: before.concepts[part] for part in names}
            in_order = [*(key for key in before.concepts if key in concepts), *concepts]
            return session.using(replace(session.engine, bank=replace(bank, concepts=concepts).only(in_order)))

        return self.using(engine), Undoable(captions.concepts_merged(name), undo)

    def with_examples(self, request: Examples) -> "ConceptSession":
        added = (*self.gallery.added, *_uploaded(request, "examples"))
        return self.using(self.engine, replace(self.gallery, added=added))

    def without_example(self, example: int) -> tuple["ConceptSession", Undoable]:
        before = self.gallery
        smaller = before.without(example)

        def undo(session: ConceptSession) -> ConceptSession:
            # If the data has changed meanwhile, the positions no longer hold, and all examples come back.
            omitted = before.omitted if session.gallery.given.names == before.given.names else ()
            return session.using(session.engine, replace(session.gallery, omitted=omitted))

        return self.using(self.engine, smaller), Undoable(captions.example_omitted(before.dataset.names[example]), undo)

    def with_pasting(self) -> "ConceptSession":
        """Paste onto the negatives, or with none, onto the examples that are of other classes."""
        negatives = self.engine.bank.negatives and self.engine.bank.negatives.dataset
        return replace(self, paste_onto=negatives or True, cache=self.cache.without_results())

    def by_layer(self, selection: Selection) -> dict[str, ConceptRecord]:
        """Explain the same class and baseline at each of the explainer's layers."""
        with self.holder.locked():
            latest = self.holder.state
            session = self.using(latest) if isinstance(latest, Engine) and self._same_as(latest) else self
            results = session.at_each_layer(selection.target, selection.baseline)
        return {layer: record_of(result) for layer, result in results.items()}

    def at_each_layer(self, target: int, baseline: Baseline) -> dict[str, ConceptResult]:
        engine = self.engine
        layers = layers_in_order(engine)
        if self._nulls_for(len(layers)) != self._nulls_for(1):
            # So many cells need further nulls, which the results of single layers do not have.
            require_unchanged(engine.model.version)
            with engine.model.working():
                return {layer: self._explain(engine, target, layer, baseline, together=len(layers)) for layer in layers}
        cached = {layer: self.cache.results.get(Selection(target, layer, baseline)) for layer in layers}
        results = {layer: result for layer, result in cached.items() if result is not None}
        if len(results) < len(layers):
            require_unchanged(engine.model.version)
            with engine.model.working():
                results = {layer: self.explained(target, layer, baseline)[2] for layer in layers}
            for layer, result in results.items():
                self.cache.results.put(Selection(target, layer, baseline), result)
        return results

    def _nulls_for(self, layers: int) -> int:
        bank = self.engine.bank
        return bank.fitting.nulls_for(layers * len(bank.concepts), self.options.alpha, self.options.correction)

    def measured(self, record: ConceptRecord, example: int) -> ConceptRecord:
        """Fill in the effects on one example that the tests left out."""
        model = self.engine.model
        with self.holder.locked():
            require_unchanged(model.version)
            with model.working():
                return with_example_measured(record, model, example)

    def why(self, selection: Selection, record: ConceptRecord, example: int, first: bool) -> Reasons:
        if known := self.cache.reasons.get((selection, example)):
            return known
        engine = self.engine
        examples = self.gallery.dataset
        negatives = engine.bank.negatives and engine.bank.negatives.dataset
        traits = traits_of(self.measured(record, example), example)
        truth = true_class(record, example) if engine.model.adapter.exclusive else selection.target
        with self.holder.locked(), engine.model.version.unchanged():
            one = examples.part([example])
            seed = engine.bank.fitting.seed
            answer = reasons(
                compared(engine.setup, engine.model, one, truth, negatives or examples, seed, first), traits
            )
        if not first:
            self.cache.reasons.put((selection, example), answer)
        return answer

    def maps(
        self, selection: Selection, indices: Sequence[int], advance: Callable[[int], object] = lambda _: None
    ) -> list[ExampleMaps]:
        """Compute every concept's map for each of these examples."""
        by_example = {index: self.cache.maps.get((selection, index)) for index in indices}
        if missing := [index for index, maps in by_example.items() if maps is None]:
            computed = {}
            examples = self.gallery.dataset
            with self.holder.locked():
                require_unchanged(self.engine.model.version)
                with self.engine.model.working():
                    for index in missing:
                        computed[index] = example_maps(self.engine, examples, index, *selection, self.options)
                        advance(1)
                for index, maps in computed.items():
                    self.cache.maps.put((selection, index), maps)
            by_example.update(computed)
        return [maps for maps in by_example.values() if maps]

    def choices(self, selection: Selection, record: ConceptRecord) -> Choices:
        engine = self.engine
        examples = self.gallery.dataset
        edits = edit_choices(engine, examples)
        if not engine.has_layers:
            return {**fixed_choices(record), "accepts": examples.modality.upload, "edits": edits}
        has_map = selection.baseline.has_map
        mapped_layer = None
        if has_map and engine.bank.scored(selection.layer, False):
            mapped_layer = map_layer(engine, selection.layer)
        why_no_map = captions.NO_POSITIONS if has_map else NO_MAP
        return {
            "layers": self._layer_choices(),
            "baselines": [
                {"value": name, "label": baseline.label}
                for name, baseline in self.baselines.items()
                if baseline is selection.baseline or not baseline.obstacle(engine)
            ],
            "mapLayer": mapped_layer,
            "noMap": None if mapped_layer else why_no_map,
            "accepts": examples.modality.upload,
            "edits": edits,
            "finding": find_choices(engine, record, bool(self.paste_onto)),
            "phrases": phrase_choices(engine, examples),
        }

    def _layer_choices(self) -> list[LayerChoice]:
        engine = self.engine
        fitted = [engine.torch_model.activations.heads[name].site for name in engine.layers]
        offered = [] if engine.bank.from_file else landmarks(engine.torch_model.network.trace)
        sites = {site.name: site for site in (*offered, *fitted)}
        return [
            {"name": site.name, "cost": None if site.name in engine.layers else self._cost(site)}
            for site in sorted(sites.values(), key=lambda site: site.time)
        ]

    def _cost(self, site: Site) -> str:
        """Estimate the time to read every item again, to fit, and to run the head for each example."""
        engine = self.engine
        calls = engine.torch_model.network.trace.calls.values()
        total = max(1, sum(call.multiply_adds for call in calls))
        head_share = sum(call.multiply_adds for call in calls if call.end > site.time) / total
        passes = engine.bank.unread(site.name) + len(self.gallery.dataset) * (1 + _HEAD_PASSES * head_share)
        fitting = sum(directions.seconds for directions in engine.bank.scored(engine.layers[-1], False).values())
        return duration(passes * engine.torch_model.activations.seconds_per_item + fitting)


def _uploaded(request: Add | Examples, title: str) -> list[Dataset]:
    datasets = []
    if pictures := uploaded_pictures(request.files):
        names = [picture.name for picture in pictures]
        datasets.append(Dataset.of(title, PICTURES, Store(pictures, private=True), names))
    if request.texts:
        datasets.append(as_dataset(Texts(request.texts), title))
    return datasets
