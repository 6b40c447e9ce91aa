"""The public face of the concept engine."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypedDict, TypeVar, Unpack

import torch
from torch import nn

from icswidget.concepts import explaining
from icswidget.concepts.bank import BankedConcept
from icswidget.concepts.baselines import as_baseline, named_baseline
from icswidget.concepts.engine import Engine, EngineCell, Loaded, Unbound
from icswidget.concepts.explaining import Options
from icswidget.concepts.items import Fitting, Items
from icswidget.concepts.maps import NOT_ENCODED_MAP, concept_maps, map_layer
from icswidget.concepts.probes import check_probe
from icswidget.concepts.result import ConceptResult, LayerSummary, summarise_layers
from icswidget.concepts.saving import dump_explainer, restore_explainer
from icswidget.concepts.sources import read_concept, read_concepts
from icswidget.concepts.sources.base import ConceptSource
from icswidget.concepts.sources.probed import read_items
from icswidget.inputs.reading import as_one_example, read_examples
from icswidget.inputs.sources import Allowance, Source
from icswidget.models.bound import ModelSetup
from icswidget.models.classes import find_class
from icswidget.models.fingerprint import saved_hash
from icswidget.models.layers import require_module
from icswidget.models.private import plain_torch
from icswidget.models.setup import set_up
from icswidget.storage import files
from icswidget.storage.explainer import EXPLAINER
from icswidget.storage.files import PathLike
from icswidget.support import limits
from icswidget.support.checks import choice, integer, nearest, share_options
from icswidget.support.folder import Folder
from icswidget.support.progress import warn
from icswidget.support.statistics import Array, permutation_p

T = TypeVar("T")
TO_BE_FOUND = object()  # as `concepts`, for the rest of the package: an explainer that has none yet


class FitOptions(TypedDict, total=False):
    """The keyword arguments of `ConceptExplainer`."""

    negatives: Any
    layers: Any
    preprocess: Any
    class_names: Any
    output: str
    modality: Any
    pool: str
    channel_axis: int | None
    probe: Any
    augment: int
    bootstraps: int
    permutations: int
    seed: int
    batch_size: int | None
    progress: bool
    cache_dir: PathLike | None
    cache_gb: float


class ScoreOptions(TypedDict, total=False):
    """The keyword arguments of `explain`, but for the layer."""

    target: int | str | None
    versus: int | str | None
    baseline: Any
    steps: int | str
    labels: Any
    alpha: float
    correction: str | None
    executor: Any


class ExplainOptions(ScoreOptions, total=False):
    layer: Any


class ConceptExplainer:
    """Fits each concept's CAVs, and their nulls, at the chosen layers of `model`; then explains any examples.

    `concepts` maps each name to a source, an `Edit` or a `Concept`. It can also be `Annotations`, or a folder with a
    subfolder for each concept. docs/api.md has every option.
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
        modality: Any = None,
        pool: str = "mean",
        channel_axis: int | None = None,
        probe: Any = None,
        augment: int = 0,
        bootstraps: int = 100,
        permutations: int = 10,
        seed: int = 0,
        batch_size: int | None = None,
        progress: bool = True,
        cache_dir: PathLike | None = None,
        cache_gb: float = 2.0,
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
        setup = set_up(model, preprocess, class_names, output, batch_size, modality)
        setup = replace(setup, folder=None if cache_dir is None else Folder(cache_dir, cache_gb))
        require_module(setup.module)
        common = None if negatives is None else read_items(negatives, "negatives", setup.feeder, 3)
        sources = {} if concepts is TO_BE_FOUND else read_concepts(concepts, negatives, setup.feeder, progress)
        _require_found_in(setup, sources)
        common = common or next(filter(None, (source.stand_in_negatives for source in sources.values())), None)
        several = isinstance(layers, Iterable) and not isinstance(layers, str | nn.Module)
        wanted = list(layers) if several else [layers]
        if not wanted:
            raise ValueError("layers is empty. Name one, or leave it out for the layer that enters the classifier.")
        if not common and not any(source.data for source in sources.values()):
            self._cell = EngineCell(Unbound.of(setup, sources, fitting, wanted, progress))
            return
        with plain_torch():
            self._cell = EngineCell(Engine.fit(setup, sources, common, fitting, wanted, progress, Allowance()))

    @property
    def concepts(self) -> list[str]:
        return list(self._cell.state.bank.concepts)

    @property
    def layers(self) -> list[str]:
        return list(self._cell.state.layers)

    def _run(self, source: Source | None, layer: Any, work: Callable[[Engine, str], T]) -> T:
        """`work` on an engine that is up to date and has `layer`. That engine is kept only if the work succeeds."""
        with self._cell.locked():
            engine = self._cell.state.up_to_date(source)
            with engine.model.working():
                engine, name = engine.with_layer(layer)
                value = work(engine, name)
            self._cell.state = engine
            return value

    def _examples(self, examples: Any) -> Source:
        return read_examples(examples, self._cell.state.setup.feeder)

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
        versus: int | str | None = None,
    ) -> ConceptResult:
        """Every concept's effect and ICS, for each example and for all. `target` defaults to the commonest class.

        `versus` names a second class, to ask why the model chose the target and not that one. All scores are then of
        the target's probability among those two alone.
        """
        named_baseline(baseline)
        options, source = Options(steps, labels, alpha, correction, executor, versus), self._examples(examples)

        def work(engine: Engine, name: str) -> ConceptResult:
            return explaining.explain(engine, source, name, target, as_baseline(baseline, engine, source), options)

        return self._run(source, layer, work)

    def explain_layers(self, examples: Any, **options: Unpack[ScoreOptions]) -> LayerSummary:
        """The summaries of all layers by (layer, concept), corrected together. Takes the options of `explain`."""
        if "layer" in options:
            raise TypeError("explain_layers covers all of the explainer's layers. Leave out layer=, or call explain.")
        given = share_options(options, self.explain)[0]
        scoring, source = Options.among(given), self._examples(examples)

        def work(engine: Engine, _: str) -> LayerSummary:
            results, target, baseline = {}, given["target"], as_baseline(given["baseline"], engine, source)
            together = replace(scoring, together=len(engine.layers))
            for layer in explaining.layers_in_order(engine):
                results[layer] = explaining.explain(engine, source, layer, target, baseline, together)
                target = results[layer].settings["target"]
            return summarise_layers(results)

        return self._run(source, None, work)

    def add_concept(self, name: str, source: Any) -> None:
        """Add a concept: a source, an `Edit` or a `Concept`. Of the others, only corrected p-values can change."""
        with self._cell.locked():
            state = self._cell.state
            progress, feeder = isinstance(state, Loaded) or state.progress, state.setup.feeder
            concept = read_concept(state.bank.free(name), source, feeder, bool(state.bank.negatives), progress)
            _require_found_in(state.setup, {name: concept})
            if not isinstance(state, Engine) and not concept.data:  # there is still nothing to run the model on
                self._cell.state = replace(
                    state, bank=state.bank.with_concept(name, BankedConcept(concept, Items(), None))
                )
                return
            engine = state.up_to_date(next(iter(concept.data), None))
            with engine.model.working():
                engine = engine.with_concept(name, concept)
            self._cell.state = engine

    def rename_concept(self, name: str, new_name: str) -> None:
        with self._cell.locked():
            self._cell.state = replace(self._cell.state, bank=self._cell.state.bank.renamed(name, new_name))

    def remove_concept(self, name: str) -> None:
        with self._cell.locked():
            self._cell.state = replace(self._cell.state, bank=self._cell.state.bank.without(name))

    def cav(self, concept: str, layer: Any = None, draw: int = 0) -> torch.Tensor:
        """One bootstrap's unit CAV, pointing to the concept: the activation's shape, or its channels when pooled."""

        def work(state: Engine | Loaded, name: str) -> torch.Tensor:
            found = state.bank.required(concept, name, progress=False)
            vector = found.vectors(found.weights.real[draw : draw + 1])[0]
            return vector.to("cpu", found.dtype, copy=True).reshape(found.shape)

        state = self._cell.state
        state.bank.known(concept)
        integer("draw", draw, 0, state.bank.fitting.bootstraps - 1)
        if not isinstance(state, Loaded):
            return self._run(None, layer, work)
        state.saved.require_weights(state.setup)
        if layer is not None and layer not in state.layers:
            raise ValueError(f"This loaded explainer has no layer {layer!r}. {nearest(str(layer), state.layers)}")
        return work(state, layer or state.layers[-1])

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
        state, options = self._cell.state, Options(steps, None, 0.05, "none", None)
        named_baseline(baseline)
        like = state.model.network.probes[0] if isinstance(state, Engine) else None
        source = as_one_example(example, like, state.setup.feeder)

        def work(engine: Engine, name: str) -> Array:
            names, start = engine.model.class_names, as_baseline(baseline, engine, source)
            index = explaining.likeliest_class(engine, source, name, 1) if target is None else find_class(target, names)
            auc = engine.bank.required(concept, name, engine.progress).auc
            found = concept_maps(engine, source, [concept], name, index, start, options.steps)[0]
            if permutation_p(auc.real.mean(), auc.null) > options.alpha:
                warn(f"{NOT_ENCODED_MAP.format(concept)} Add items, or try another layer.")
            if (drawn := map_layer(engine, name)) != name:
                warn(f"The layer {name!r} has no positions, so the map is drawn from the earlier layer {drawn!r}.")
            return found

        return self._run(source, layer, work)

    def save(self, path: PathLike) -> None:
        """Write the CAVs, and a few small pictures of each concept, to one file. The model is not in it."""
        if not isinstance(state := self._cell.state, Loaded):
            content = self._run(None, None, lambda engine, _: dump_explainer(engine))
        else:
            state.saved.require_weights(state.setup)
            content = dump_explainer(state)
        EXPLAINER.save(path, content)

    @classmethod
    def load(
        cls,
        path: PathLike,
        model: nn.Module,
        preprocess: Any = None,
        *,
        cache_dir: PathLike | None = None,
        cache_gb: float = 2.0,
    ) -> "ConceptExplainer":
        """Open what `save` wrote, for the same model, weights and `preprocess`."""
        loaded: Loaded = files.load(path, {EXPLAINER: restore_explainer}, "Open a result with ics.load(path).")
        saved = loaded.setup
        setup = set_up(model, preprocess, saved.class_names, saved.output, None, saved.feeder.modality)
        feeder = replace(setup.feeder, grey=saved.feeder.grey, columns=saved.feeder.columns)
        folder = None if cache_dir is None else Folder(cache_dir, cache_gb)
        loaded = replace(loaded, setup=replace(setup, feeder=feeder, folder=folder))
        if saved_hash(require_module(setup.module)) != loaded.saved.weights:
            raise ValueError(
                f"The CAVs in {path} were fitted on another model, or on other weights. "
                "Load the weights that they were saved with, or make a new ConceptExplainer."
            )
        if loaded.saved.witness:
            with plain_torch():
                loaded.saved.witness.require_same(loaded.setup)
        explainer = object.__new__(cls)  # the constructor would fit; the cell is all that an explainer holds
        explainer._cell = EngineCell(loaded)
        return explainer


def setup_of(model: Any, options: Mapping[str, Any]) -> ModelSetup:
    """From all the options of `ConceptExplainer`, to check other arguments before the long work."""
    return set_up(model, *(options[key] for key in ("preprocess", "class_names", "output", "batch_size", "modality")))


def _require_found_in(setup: ModelSetup, sources: Mapping[str, ConceptSource]) -> None:
    found = {name: source.found.dictionary.weights for name, source in sources.items() if source.found}
    weights = saved_hash(setup.module) if found else None
    for name in (name for name, theirs in found.items() if theirs != weights):
        raise ValueError(
            f"The concept {name!r} was found in another model, or with other weights, and has no meaning in this one. "
            "Call ics.discover on this model."
        )


def cell_of(explainer: ConceptExplainer) -> EngineCell:
    """For the rest of the package. It is no attribute, so that it is no part of the public interface."""
    return explainer._cell
