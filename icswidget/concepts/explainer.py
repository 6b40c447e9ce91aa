"""The public face of the concept engine."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from icswidget.concepts import explaining, notes, storage
from icswidget.concepts.definitions import check_name, read_concept, read_concepts, read_items
from icswidget.concepts.explaining import Options
from icswidget.concepts.library import Fitting, Library
from icswidget.concepts.maps import concept_maps, map_layer
from icswidget.concepts.probes import check_probe
from icswidget.concepts.result import ConceptResult, LayerSummary, summarise_layers
from icswidget.inputs.feeder import Feeder
from icswidget.inputs.reading import as_one_example, as_source
from icswidget.inputs.sources import Source
from icswidget.models.classes import find_class, names_for
from icswidget.models.encoder import Encoder
from icswidget.models.fingerprint import Fingerprint, fingerprint, forward_hooks
from icswidget.models.layers import default_site, find_site, require_module
from icswidget.models.network import Network
from icswidget.models.private import plain_torch
from icswidget.models.witness import Witness, require_same, witness_of
from icswidget.support import archive, limits
from icswidget.support.checks import choice, integer, nearest, share_options
from icswidget.support.progress import warn
from icswidget.support.statistics import Array


class ConceptExplainer:
    """Fits each concept's CAVs, and their nulls, at the chosen layers of `model`; then explains any examples.

    `concepts` maps names to sources or to `Concept`s, or is a folder of folders. docs/api.md has every option.
    """

    def __init__(
        self,
        model: nn.Module,
        concepts: Any,
        *,
        negatives: Any = None,
        layers: Any = None,
        preprocess: Any = None,
        class_names: Any = None,
        output: str = "auto",
        pool: str = "mean",
        channel_axis: int | None = None,
        probe: Any = None,
        augment: int = 0,
        bootstraps: int = 100,
        permutations: int = 10,
        seed: int = 0,
        batch_size: int | None = None,
        progress: bool = True,
    ) -> None:
        check_probe(probe)
        fitting = Fitting(
            choice("pool", pool, ("mean", "none")),
            None if channel_axis is None else integer("channel_axis", channel_axis, -64),
            probe,
            integer("augment", augment, 0, 100),
            integer("bootstraps", bootstraps, 1),
            integer("permutations", permutations, 1),
            integer("seed", seed, 0, 2**32 - 1),
        )
        integer("bootstraps x (1 + permutations)", bootstraps * (1 + permutations), 2, limits.CAVS)
        self._remember(model, Feeder(preprocess), class_names, output, batch_size)
        self._negatives = None if negatives is None else read_items(negatives, "negatives", preprocess, 3)
        sources = read_concepts(concepts, negatives, preprocess)
        several = isinstance(layers, Iterable) and not isinstance(layers, str | nn.Module)
        wanted = list(layers) if several else [] if layers is None else [layers]
        if layers is not None and not wanted:
            raise ValueError("layers is empty. Name one, or leave it out for the layer that enters the classifier.")
        with plain_torch():
            self._build(Library(fitting, progress), sources, wanted)
            self._library.fit(self._layers)

    def _remember(
        self, model: nn.Module, feeder: Feeder, class_names: Any, output: str, batch_size: int | None
    ) -> None:
        self._model, self._feeder = require_module(model), feeder
        self._class_names, self._output, self._batch_size = class_names, output, batch_size
        self._witness: Witness | None = None  # from a file
        self._lock = threading.RLock()
        self._revision = 0  # counts the changes that outdate a result

    def _build(
        self, library: Library, sources: Mapping[str, tuple[Source, Source | None]], layers: Sequence[Any]
    ) -> None:
        state = fingerprint(self._model)
        names = self._connect(library, next(iter(sources.values()))[0], layers)
        if self._negatives:
            library.set_negatives(self._negatives)
        for name, (examples, own) in sources.items():
            library.entries[name] = library.entry(examples, own)
        self._library, self._layers, self._state = library, names, state
        self._revision += 1

    def _connect(self, library: Library, source: Source, layers: Sequence[Any]) -> list[str]:
        """Look at the model as it now is, through the first items of `source`."""
        network = Network(self._model, self._feeder, source, self._output, self._batch_size)
        self._names = names_for(self._model, self._class_names, network.probe_logits.shape[1])
        sites = [find_site(layer, self._model, network) for layer in layers] or [default_site(network.trace)]
        library.connect(Encoder(network), sites)
        self._hooks = forward_hooks(self._model)
        return list(dict.fromkeys(site.name for site in sites))

    @contextmanager
    def _ready(self, source: Source | None = None) -> Iterator[Library]:
        """The library, made to match the model's present weights. A loaded one is connected through `source`."""
        with self._lock, plain_torch():
            library, state = self._library, fingerprint(self._model)
            sources = library.sources()
            if state.weights != self._state.weights and sources is None:
                raise ValueError(
                    "The model's weights changed after these CAVs were fitted, and a loaded explainer does not have "
                    "the items to fit them again. Make a new ConceptExplainer."
                )
            if state != self._state and sources is not None:
                if state.weights != self._state.weights:
                    warn("The model's weights changed after the CAVs were fitted, so they are being fitted again.")
                self._build(Library(library.fitting, library.progress), sources, self._layers)
            elif source and (state != self._state or not library.connected):
                if state != self._state:
                    require_same(self._witness, self._model, self._feeder, self._output)
                self._connect(library, source, self._layers)
                self._state = state
            elif library.connected and (hooks := forward_hooks(self._model)) != self._hooks:
                self._hooks = hooks
                warn(
                    "The model's forward hooks have changed since this explainer was made, and it keeps those it had "
                    "then. If a hook changes an output, make a new ConceptExplainer."
                )
            yield self._library

    @property
    def concepts(self) -> list[str]:
        return list(self._library.entries)

    @property
    def layers(self) -> list[str]:
        return list(self._layers)

    def _source(self, examples: Any) -> Source:
        return as_source(examples, "examples", self._feeder.preprocess)

    def _layer(self, layer: Any) -> str:
        """The layer's own name. One that is new is added, and fitted when it is first used."""
        if layer is None or (isinstance(layer, str) and layer in self._layers):
            return layer or self._layers[-1]
        library = self._library
        if not library.connected:
            raise ValueError(f"This loaded explainer has no layer {layer!r}. {nearest(str(layer), self._layers)}")
        site = find_site(layer, self._model, library.encoder.network)
        if site.name not in self._layers:
            library.require_items(site.name)
            library.connect(library.encoder, [site])
            self._layers.insert(-1, site.name)  # the default stays the default
        return site.name

    def _concept(self, name: str) -> str:
        if name not in self._library.entries:
            raise ValueError(f"There is no concept {name!r}. {nearest(str(name), self.concepts)}")
        return name

    def explain(
        self,
        examples: Any,
        *,
        target: int | str | None = None,
        layer: Any = None,
        baseline: Any = "average_activation",
        steps: int | str = "auto",
        labels: Any = None,
        alpha: float = 0.05,
        correction: str | None = "holm",
        executor: Any = None,
    ) -> ConceptResult:
        """Score every concept, for each example and for all, for the class `target` (by default the commonest)."""
        options, source = Options(baseline, steps, labels, alpha, correction, executor), self._source(examples)
        with self._ready(source) as library:
            return explaining.explain(library, source, self._layer(layer), target, self._names, options)

    def explain_layers(self, examples: Any, **options: Any) -> LayerSummary:
        """The summaries of all layers by (layer, concept), corrected together. Takes the options of `explain`."""
        if "layer" in options:
            raise TypeError("explain_layers covers all of the explainer's layers. Leave out layer=, or call explain.")
        options, source = share_options(options, self.explain)[0], self._source(examples)
        target = options.pop("target")
        del options["layer"]
        with self._ready(source) as library:
            results = explaining.explain_layers(library, source, self._layers, target, self._names, Options(**options))
        summary = summarise_layers(results)
        settings = results[self._layers[0]].settings
        if few := notes.too_few_permutations(library.fitting, len(summary), settings["alpha"], settings["correction"]):
            warn(few)
        return summary

    def add_concept(self, name: str, source: Any) -> None:
        """Fit one more concept. No other concept's scores change, though their corrected p-values may."""
        examples, own = read_concept(name, source, self._feeder.preprocess, self._library.pool is not None)
        with self._ready(examples) as library:
            self._require_free(name)
            entry = library.entry(examples, own)
            library.encoder.expect(len(examples) - len(library.encoder.caches[self._layers[-1]]))
            for layer in self._layers:
                library.cavs(name, layer, entry)
            library.entries[name] = entry
            self._revision += 1

    def rename_concept(self, name: str, new_name: str) -> None:
        with self._lock:
            if self._concept(name) != new_name:
                self._require_free(check_name(new_name))
            library = self._library
            library.entries = {new_name if key == name else key: entry for key, entry in library.entries.items()}
            self._revision += 1

    def remove_concept(self, name: str) -> None:
        with self._lock:
            if self.concepts == [self._concept(name)]:
                raise ValueError(f"{name!r} is the only concept. Add another before removing it.")
            del self._library.entries[name]
            self._revision += 1

    def _require_free(self, name: str) -> None:
        if name in self._library.entries:
            raise ValueError(f"There is already a concept {name!r}. Choose another name, or remove that one first.")

    def cav(self, concept: str, layer: Any = None, draw: int = 0) -> torch.Tensor:
        """One bootstrap's unit CAV, pointing to the concept: the activation's shape, or its channels when pooled."""
        with self._ready() as library:
            name = self._layer(layer)
            draw = integer("draw", draw, 0, library.fitting.bootstraps - 1)
            vector, space = (
                library.cavs(self._concept(concept), name).vectors(slice(draw, draw + 1))[0],
                library.spaces[name],
            )
            vector = vector.to("cpu", library.entries[concept].items.features[name].dtype, copy=True)
            return vector if space.pooled else vector.reshape(library.entries[concept].items.shapes[name])

    def concept_map(
        self,
        example: Any,
        concept: str,
        *,
        target: int | str | None = None,
        layer: Any = None,
        baseline: Any = "average_activation",
        steps: int | str = "auto",
    ) -> Array:
        """One example's ICS split by position: (height, width) over the picture as the model saw it, or by token.

        At a layer with no positions the pattern is that of the nearest earlier layer with some, named in a warning.
        """
        options = Options(baseline, steps, None, 0.05, "none", None)
        source = as_one_example(
            example,
            self._library.encoder.network.probes[0] if self._library.connected else None,
            self._feeder.preprocess,
        )
        with self._ready(source) as library:
            name = self._layer(layer)
            index = (
                explaining.likeliest_class(library, source, name, 1)
                if target is None
                else find_class(target, self._names)
            )
            found = concept_maps(library, source, [self._concept(concept)], name, index, baseline, options.steps)[0]
            if (drawn := map_layer(library, name)) != name:
                warn(f"The layer {name!r} has no positions, so the map is drawn from the earlier layer {drawn!r}.")
            return found

    def save(self, path: archive.PathLike) -> None:
        """Write the CAVs, and a few small pictures of each concept, to one file. The model is not in it."""
        with self._ready() as library:
            if sources := library.sources():
                self._witness = witness_of(self._model, self._feeder, next(iter(sources.values()))[0], self._output)
            content = {
                "library": storage.dump_library(library),
                "layers": self._layers,
                "weights": self._state.weights,
                "witness": self._witness,
                "class_names": self._names,
                "output": self._output,
                "feeder": {"grey": self._feeder.grey, "columns": self._feeder.columns},
                "versions": archive.versions(),
            }
            archive.save(path, "explainer", content)

    @classmethod
    def load(cls, path: archive.PathLike, model: nn.Module, preprocess: Any = None) -> "ConceptExplainer":
        """Open what `save` wrote, for the same model, weights and `preprocess`."""
        explainer = cls.__new__(cls)
        feeder = Feeder(preprocess)
        state = fingerprint(require_module(model))

        def restore(content: dict[str, Any]) -> None:
            explainer._remember(
                model, replace(feeder, **content["feeder"]), content["class_names"], content["output"], None
            )
            explainer._library, explainer._negatives = storage.restore_library(content["library"]), None
            explainer._layers, explainer._names = content["layers"], content["class_names"]
            explainer._state, explainer._witness = Fingerprint(content["weights"], state.rest), content.get("witness")

        archive.load(path, {"explainer": restore}, "Open a result with ics.load(path).")
        if state != explainer._state:
            raise ValueError(
                f"The CAVs in {path} were fitted on another model, or on other weights. "
                "Load the weights that they were saved with, or make a new ConceptExplainer."
            )
        with plain_torch():
            require_same(explainer._witness, model, explainer._feeder, explainer._output)
        return explainer
