"""The work behind a concept widget: an explainer, its examples, and the results so far."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from icswidget.concepts import baselines
from icswidget.concepts.explainer import ConceptExplainer
from icswidget.concepts.explaining import read_labels
from icswidget.concepts.maps import concept_maps, map_layer
from icswidget.concepts.result import ConceptResult
from icswidget.inputs.modalities.pictures import PICTURES
from icswidget.inputs.previews import Previews
from icswidget.inputs.reading import Texts, as_source
from icswidget.inputs.sources import Source, Store
from icswidget.models.classes import find_class
from icswidget.models.layers import Site, landmarks
from icswidget.support.progress import duration
from icswidget.widgets.wire import Wire, uploads

_RESULTS_KEPT = 24


class ConceptSession:
    def __init__(self, explainer: ConceptExplainer, examples: Any, options: Mapping[str, Any]) -> None:
        """`options` are those of `explain`."""
        self.explainer, self.source = explainer, explainer._source(examples)
        self.options = {name: value for name, value in options.items() if name not in ("target", "layer", "baseline")}
        self.options["labels"] = read_labels(options["labels"], self.source, explainer._names)
        self.previews = Previews(self.source, explainer._feeder)
        self.results: OrderedDict[tuple[int, str, str], ConceptResult] = OrderedDict()
        self._named: dict[str, Any] = {}  # the baselines that a label alone does not define
        self._revision = explainer._revision

    def baseline(self, label: str) -> Any:
        return self._named.get(label, label)

    def explain(self, target: Any, layer: Any, baseline: Any) -> ConceptResult:
        explainer, label = self.explainer, baselines.baseline_label(baseline)
        with explainer._ready(self.source):
            if self._revision != explainer._revision:
                self.results, self._revision = OrderedDict(), explainer._revision
            if label not in baselines.NAMES and self._named.get(label) is not baseline:
                self.results = OrderedDict((key, kept) for key, kept in self.results.items() if key[2] != label)
            layer = explainer._layer(layer)
            index = None if target is None else find_class(target, explainer._names)
            result = None if index is None else self.results.get((index, layer, label))
            result = result or explainer.explain(
                self.source, target=index, layer=layer, baseline=baseline, **self.options
            )
            if label not in baselines.NAMES:
                self._named[label] = baseline
            key = result.settings["target"], layer, label
            self.results[key] = result
            self.results.move_to_end(key)
            if len(self.results) > _RESULTS_KEPT:
                self.results.popitem(last=False)
            return result

    def _sites(self) -> list[Site]:
        library = self.explainer._library
        own = [library.encoder.heads[layer].site for layer in self.explainer.layers]
        offered = landmarks(library.encoder.network.trace) if library.sources() else []
        return sorted({site.name: site for site in (*offered, *own)}.values(), key=lambda site: site.time)

    def ready_layers(self) -> list[str]:
        entries = self.explainer._library.entries.values()
        own = (site.name for site in self._sites() if site.name in self.explainer.layers)
        return [layer for layer in own if all(layer in entry.cavs for entry in entries)]

    def _cost(self, site: Site) -> str:
        """Reading every item again, fitting, and about 100 passes of the head for each example."""
        library = self.explainer._library
        calls = library.encoder.network.trace.calls.values()
        share = sum(c.multiply_adds for c in calls if c.end > site.time) / max(1, sum(c.multiply_adds for c in calls))
        passes = library.unread(site.name) + len(self.source) * (1 + 100 * share)
        return duration(passes * library.encoder.seconds_per_item + library.seconds_per_fit * len(library.entries))

    def choices(self, result: ConceptResult) -> Wire:
        library, ready = self.explainer._library, self.ready_layers()
        removal = result.settings["baseline"].startswith("concept_")
        return {
            "layers": [
                {"name": site.name, "cost": None if site.name in ready else self._cost(site)} for site in self._sites()
            ],
            "baselines": [name for name in (*baselines.NAMES, *self._named) if not baselines.obstacle(name, library)],
            "mapLayer": None if removal else map_layer(library, result.settings["layer"]),
            "accepts": self.source.modality.name,
        }

    def maps(self, result: ConceptResult, index: int) -> Wire:
        """Every concept's map of one example, on one scale."""
        settings, example = result.settings, self.source.take([index])
        with self.explainer._ready(example) as library:
            if self._revision != self.explainer._revision:
                raise ValueError(
                    "The model or the concepts have changed since these scores. Call refresh() on the widget."
                )
            baseline = self.baseline(settings["baseline"])
            maps = concept_maps(
                library,
                example,
                result.summary.index,
                settings["layer"],
                settings["target"],
                baseline,
                settings["steps"],
            )
        words = self.source.modality.words(self.source, index, self.explainer._feeder)
        if words and maps[0].shape == (sum(len(tokens) for _, tokens in words),):
            maps = [np.array([found[tokens].sum() for _, tokens in words]) for found in maps]
        elif maps[0].ndim != 2 or "image" not in self.previews[index]:
            raise ValueError(
                f"This layer's positions, {maps[0].shape}, do not lie on the example. concept_map returns them."
            )
        return {
            "words": words and [word for word, _ in words],
            "shape": maps[0].shape,
            "values": [(found.ravel() / (np.abs(found).max() or 1)).round(2) for found in maps],
        }

    def _dropped(self, files: Sequence[Mapping[str, str]], texts: Sequence[str], title: str) -> list[Source]:
        pictures = uploads(files)
        dropped = (
            [Source.of(title, PICTURES, Store(pictures), [picture.name for picture in pictures])] if pictures else []
        )
        return dropped + ([as_source(Texts(texts), title)] if texts else [])

    def add_concept(self, name: str, examples: Sequence[int], boxes: Sequence[Wire], files: Any, texts: Any) -> None:
        title = f"the concept {name!r}"
        crops = [
            self.source.modality.crop(self.source, box["example"], self.explainer._feeder, box["edges"])
            for box in boxes
        ]
        parts = [
            self.source.take(examples),
            Source.of(title, self.source.modality, Store(crops), [f"box {i + 1}" for i in range(len(crops))]),
        ]
        self.explainer.add_concept(
            name, sum([*parts, *self._dropped(files, texts, title)], Source(title, self.source.modality, [], []))
        )
        if boxes:
            self.explainer._library.entries[name].notes.append(
                "was cut from the very examples being explained, which flatters its score."
            )

    def with_examples(self, files: Any, texts: Any) -> "ConceptSession":
        """A session with these examples after the present ones."""
        source, labels = sum(self._dropped(files, texts, "examples"), self.source), self.options["labels"]
        labels = labels and [*labels, *[None] * (len(source) - len(labels))]
        session = ConceptSession(self.explainer, source, {**self.options, "labels": labels})
        session._named = self._named
        return session
