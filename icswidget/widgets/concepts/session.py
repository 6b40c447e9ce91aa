"""The work behind a concept widget. A session never changes: each method that edits returns a new one."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from icswidget.cav.baselines import BASELINES, as_baseline
from icswidget.cav.baselines.base import Baseline
from icswidget.cav.baselines.inputs import own_baseline
from icswidget.cav.engine import Engine, StateHolder
from icswidget.cav.maps import NO_MAP, concept_maps, map_layer, mapped_input
from icswidget.cav.options import ScoreOptions
from icswidget.data.dataset import Dataset, Store
from icswidget.data.layouts.base import Field
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.previews import Previews
from icswidget.data.sources.reader import Texts
from icswidget.effects.measure import against
from icswidget.explaining.arguments import read_concept
from icswidget.explaining.explain import KnownEdits, Show, explain, layers_in_order
from icswidget.explaining.record import ConceptRecord
from icswidget.models.classes import class_at
from icswidget.models.labels import read_labels
from icswidget.models.layers import Site, landmarks
from icswidget.models.reading import as_dataset
from icswidget.report.concepts import with_readings
from icswidget.support.progress import duration, warn
from icswidget.widgets.concepts.editing import edit_choices, requested_edit
from icswidget.widgets.concepts.finding import find_choices
from icswidget.widgets.concepts.gallery import Gallery
from icswidget.widgets.concepts.phrases import phrase_choices
from icswidget.widgets.concepts.protocol import Add, Choices, ExampleMaps, Examples, Measure
from icswidget.widgets.snapshot import require_unchanged, what_changed
from icswidget.widgets.wire import uploads

_RESULTS_KEPT, _MAPS_KEPT = 24, 200
Settings = tuple[int, str, Baseline]  # the class, the layer and the baseline


@dataclass(frozen=True, eq=False)
class Memory:
    """Finished answers for one version of the model, one set of concepts and one gallery. None can go stale."""

    previews: Previews
    effects: KnownEdits = field(default_factory=dict)  # like the previews, these outlast a change of concepts
    results: OrderedDict[Settings, ConceptRecord] = field(default_factory=OrderedDict)
    maps: OrderedDict[tuple[Settings, int], ExampleMaps] = field(default_factory=OrderedDict)


@dataclass(frozen=True, eq=False)
class ConceptSession:
    cell: StateHolder
    engine: Engine
    gallery: Gallery
    options: ScoreOptions
    baselines: Mapping[str, Baseline]  # by name; the user's own among them
    memory: Memory
    paste_onto: Dataset | bool = False

    @classmethod
    def start(cls, cell: StateHolder, engine: Engine, examples: Dataset, options: ScoreOptions) -> "ConceptSession":
        gallery = Gallery(
            examples, read_labels(options.labels, examples, engine.model.class_names), options.labels is None
        )
        baselines = {baseline.name: baseline for baseline in BASELINES}
        return cls(cell, engine, gallery, options, baselines, Memory(Previews(examples, engine.setup.preprocessor)))

    def _same_as(self, engine: Engine) -> bool:
        ours = self.engine
        return engine.model.version is ours.model.version and engine.bank.definitions == ours.bank.definitions

    def using(self, engine: Engine, gallery: Gallery | None = None) -> "ConceptSession":
        """What is remembered is kept only if it holds for this engine and gallery too."""
        gallery, memory = gallery or self.gallery, self.memory
        if gallery is not self.gallery or engine.model.version is not self.engine.model.version:
            memory = Memory(Previews(gallery.dataset, engine.setup.preprocessor))
        elif not self._same_as(engine):
            memory = Memory(memory.previews, memory.effects)
        return replace(self, engine=engine, gallery=gallery, memory=memory)

    def caught_up(self, engine: Engine, refreshing: bool) -> "ConceptSession":
        """With this engine, and with the examples and the user's baseline as they are now."""
        gallery, baselines = self.gallery.renewed(engine.model.class_names, refreshing), dict(self.baselines)
        if gallery is not self.gallery and not refreshing:
            warn("The examples changed after they were first read, so they have been read again.")
        for name, old in self.baselines.items():
            if old.data and (items := old.data.renewed(refreshing)) is not old.data:
                baselines[name] = own_baseline(items)
        return replace(self, baselines=baselines).using(engine, gallery)

    def outdated(self, baseline: Baseline) -> str | None:
        if self.cell.state.bank.definitions != self.engine.bank.definitions:
            return "The explainer's concepts have changed since these results were computed."
        data = [self.gallery.given, *self.engine.bank.data, *([baseline.data] if baseline.data else [])]
        return what_changed(self.engine.model.version, data)

    def explained(
        self, target: Any, layer: Any, baseline: Any, show: Show | None = None
    ) -> tuple["ConceptSession", Settings, ConceptRecord]:
        """The arguments are those of `explain`. The result is not remembered until it is adopted.

        `show` is for newly found concepts. It is offered the result so far, and they are sorted once they are checked.
        """
        dataset, known = self.gallery.dataset, isinstance(baseline, str) and self.baselines.get(baseline)
        start = known or as_baseline(baseline, self.engine, dataset)
        index = None if target is None else class_at(target, self.engine.model.class_names)
        engine, name = self.engine.with_layer(layer)
        result = None if index is None else self.memory.results.get((index, name, start))
        if result is None:
            options = replace(self.options, labels=self.gallery.all_labels)
            result = with_readings(
                explain(
                    engine,
                    dataset,
                    name,
                    index,
                    start,
                    options,
                    paste_onto=self.paste_onto,
                    known_edits=self.memory.effects,
                    show=show,
                )
            )
        engine = replace(engine, bank=engine.bank.only(result.names)) if show else engine
        session = replace(self, engine=engine, baselines={**self.baselines, start.name: start})
        return session, (result.settings["target"], name, start), result

    def remember(self, settings: Settings, result: ConceptRecord) -> None:
        _keep(self.memory.results, settings, result, _RESULTS_KEPT)

    def with_concept(self, request: Add, shown: Dataset) -> "ConceptSession":
        """`shown` holds the examples as they were when they were ticked and drawn on."""
        title, preprocessor, modality = f"the concept {request.name!r}", self.engine.setup.preprocessor, shown.modality
        crops = [modality.crop(shown, box["example"], preprocessor, box["edges"]) for box in request.boxes]
        boxes = Dataset.of(title, modality, Store(crops, private=True), [f"box {i + 1}" for i in range(len(crops))])
        parts = [shown.take(request.examples).portable(), boxes, *_uploaded(request, title)]
        bank = self.engine.bank
        concept = read_concept(
            bank.free(request.name), sum(parts, Dataset(title, modality, [], [])), preprocessor, bool(bank.negatives)
        )
        if crops:
            concept = replace(
                concept, notes=("was cut from the very examples being explained, which flatters its score.",)
            )
        return self.using(self.engine.with_concept(request.name, concept))

    def with_edit(self, request: Measure) -> "ConceptSession":
        edit = requested_edit(request, self.gallery.dataset, self.engine.setup.preprocessor)
        return self.using(
            self.engine.with_concept(
                request.name, read_concept(request.name, edit, self.engine.setup.preprocessor, False)
            )
        )

    def pasting(self) -> "ConceptSession":
        """Onto the negatives, or with none, onto the examples that are of other classes."""
        negatives = self.engine.bank.negatives and self.engine.bank.negatives.dataset
        return replace(self, paste_onto=negatives or True, memory=Memory(self.memory.previews, self.memory.effects))

    def with_examples(self, request: Examples) -> "ConceptSession":
        return self.using(
            self.engine, replace(self.gallery, added=(*self.gallery.added, *_uploaded(request, "examples")))
        )

    def by_layer(self, settings: Settings) -> dict[str, ConceptRecord]:
        """The same class and baseline at each of the explainer's layers."""
        target, _, baseline = settings
        with self.cell.locked():
            latest = self.cell.state
            session = self.using(latest) if isinstance(latest, Engine) and self._same_as(latest) else self
            layers = layers_in_order(session.engine)
            bank, options = (
                session.engine.bank,
                replace(self.options, labels=self.gallery.all_labels),
            )
            tests = [count * len(bank.concepts) for count in (1, len(layers))]
            if len({bank.fitting.nulls_for(count, options.alpha, options.correction) for count in tests}) > 1:
                # So many cells need further nulls, which the results of single layers do not have.
                require_unchanged(self.engine.model.version)
                with self.engine.model.working():
                    given = session.engine, self.gallery.dataset
                    return {
                        layer: with_readings(
                            explain(
                                *given,
                                layer,
                                target,
                                baseline,
                                options,
                                together=len(layers),
                                paste_onto=self.paste_onto,
                            )
                        )
                        for layer in layers
                    }
            known = {layer: self.memory.results.get((target, layer, baseline)) for layer in layers}
            results = {layer: result for layer, result in known.items() if result}
            if len(results) < len(layers):
                require_unchanged(self.engine.model.version)
                with self.engine.model.working():
                    results = {layer: session.explained(target, layer, baseline)[2] for layer in layers}
                for layer, result in results.items():
                    self.remember((target, layer, baseline), result)
        return results

    def maps(self, settings: Settings, indices: Sequence[int], advance: Any = lambda _: None) -> list[ExampleMaps]:
        """For each of these examples, every concept's map."""
        found = {index: self.memory.maps.get((settings, index)) for index in indices}
        if todo := [index for index, maps in found.items() if maps is None]:
            with self.cell.locked():
                require_unchanged(self.engine.model.version)
                with self.engine.model.working():
                    for index in todo:
                        found[index] = self._maps(settings, index)
                        advance(1)
                for index in todo:
                    _keep(self.memory.maps, (settings, index), found[index], _MAPS_KEPT)
        return [maps for maps in found.values() if maps]

    def _maps(self, settings: Settings, index: int) -> ExampleMaps:
        (target, layer, baseline), dataset = settings, self.gallery.dataset
        names = list(self.engine.bank.scored(layer, False))
        target = against(self.engine.model, target, self.options.versus)
        maps = concept_maps(self.engine, dataset.take([index]), names, layer, target, baseline, self.options.steps)
        preprocessor, shape = self.engine.setup.preprocessor, maps[0].shape
        key, layout = mapped_input(self.engine, dataset.take([index]), map_layer(self.engine, layer) or layer) or (
            "",
            None,
        )
        words = None if isinstance(layout, Field) else dataset.modality.words(dataset, index, preprocessor)
        if words and shape == (sum(len(tokens) for _, tokens in words),):
            maps = [np.array([found[tokens].sum() for _, tokens in words]) for found in maps]
        elif not (maps := [shown for found in maps if layout and (shown := layout.shown_map(found)) is not None]):
            raise ValueError(f"This layer's positions, {shape}, do not lie on one input. concept_map returns them.")
        values = {
            name: (one.ravel() / (np.abs(one).max() or 1)).round(2) for name, one in zip(names, maps, strict=True)
        }
        return {
            "input": dataset.modality.shown_as(dataset.load(index), key, preprocessor),
            "words": [word for word, _ in words] if words else None,
            "shape": list(maps[0].shape),
            "values": [values[name].tolist() if name in values else None for name in self.engine.bank.concepts],
        }

    def choices(self, settings: Settings, result: ConceptRecord) -> Choices:
        engine, (_, layer, baseline) = self.engine, settings
        own = [engine.model.activations.heads[name].site for name in engine.layers]
        offered = [] if engine.bank.from_file else landmarks(engine.model.network.trace)
        sites = sorted({site.name: site for site in (*offered, *own)}.values(), key=lambda site: site.time)
        drawn = map_layer(engine, layer) if baseline.has_map and engine.bank.scored(layer, False) else None
        no_positions = "No layer up to this one has positions, so there is no map."
        return {
            "layers": [{"name": s.name, "cost": None if s.name in engine.layers else self._cost(s)} for s in sites],
            "baselines": [
                {"value": name, "label": b.label}
                for name, b in self.baselines.items()
                if b is baseline or not b.obstacle(engine)
            ],
            "mapLayer": drawn,
            "noMap": None if drawn else no_positions if baseline.has_map else NO_MAP,
            "accepts": self.gallery.dataset.modality.upload,
            "edits": edit_choices(self.gallery.dataset, engine.setup.preprocessor),
            "finding": find_choices(engine, result, bool(self.paste_onto)),
            "phrases": phrase_choices(engine, self.gallery.dataset),
        }

    def _cost(self, site: Site) -> str:
        """Reading every item again, fitting, and about 100 passes of the head for each example."""
        engine = self.engine
        calls = engine.model.network.trace.calls.values()
        share = sum(c.multiply_adds for c in calls if c.end > site.time) / max(1, sum(c.multiply_adds for c in calls))
        passes = engine.bank.unread(site.name) + len(self.gallery.dataset) * (1 + 100 * share)
        fitting = sum(directions.seconds for directions in engine.bank.scored(engine.layers[-1], False).values())
        return duration(passes * engine.model.activations.seconds_per_item + fitting)


def _uploaded(request: Add | Examples, title: str) -> list[Dataset]:
    pictures = uploads(request.files)
    dropped = (
        [Dataset.of(title, PICTURES, Store(pictures, private=True), [p.name for p in pictures])] if pictures else []
    )
    return dropped + ([as_dataset(Texts(request.texts), title)] if request.texts else [])


def _keep(memory: OrderedDict[Any, Any], key: Any, value: Any, most: int) -> None:
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > most:
        memory.popitem(last=False)
