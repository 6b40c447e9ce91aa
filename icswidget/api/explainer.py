"""`ConceptExplainer`, which fits some concepts once and explains any examples with them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict, TypeVar, Unpack

import torch
from torch import nn

from icswidget.api.concept_result import ConceptResult, LayerSummary, summarise_layers
from icswidget.cav.bank import BankedConcept
from icswidget.cav.baselines import as_baseline, named_baseline
from icswidget.cav.engine import Engine, LoadedState, StateHolder
from icswidget.cav.ics import likeliest_class
from icswidget.cav.maps import concept_maps, map_layer
from icswidget.cav.options import ScoreOptions, check_steps
from icswidget.data.dataset import Dataset
from icswidget.explaining.arguments import new_state, read_concept, require_concepts, require_found_in
from icswidget.explaining.explain import explain, layers_in_order
from icswidget.explaining.record import ConceptRecord
from icswidget.models.classes import find_class
from icswidget.models.fingerprint import saved_hash
from icswidget.models.layers import NO_LAYER, has_layers, require_module
from icswidget.models.module_copy import plain_torch
from icswidget.models.reading import as_one_example, read_examples
from icswidget.models.setup import set_up
from icswidget.report.concepts import noisy_map_sentence
from icswidget.storage import files
from icswidget.storage.explainer import EXPLAINER
from icswidget.storage.explainer_state import loaded_state, saved_explainer
from icswidget.storage.files import PathLike
from icswidget.support.cache import DiskCache
from icswidget.support.checks import integer, nearest, share_options
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.progress import noting, warn
from icswidget.support.statistics import Array, permutation_p

T = TypeVar("T")
_MAP_ALPHA = 0.05  # at which a concept counts as encoded, for the warning about its map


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
    precision: str
    progress: bool
    cache_dir: PathLike | None
    cache_gb: float


class ScoreArguments(TypedDict, total=False):
    """The keyword arguments of `explain`, but for the layer."""

    target: int | str | None
    versus: int | str | None
    baseline: Any
    steps: int | str
    labels: Any
    alpha: float
    correction: str | None
    executor: Any


class ExplainOptions(ScoreArguments, total=False):
    layer: Any


@with_shared_docs
class ConceptExplainer:
    """Learns some concepts in a model once, and can then explain any examples with them.

    `ics.explore` does both steps in one call. Use this class to explain several sets of examples, to compare layers, or
    to save what was fitted.

    Edits and `ics.Annotations` work on any model. The ICS, and concepts of other kinds, need a `torch.nn.Module` that
    is not TorchScript. In any other model they are listed as not tested.

    {about_effects}
    {about_ics}

    Args:
        {model.any, concepts, negatives, layers, fit_options}

    Attributes:
        concepts: The names of the concepts.
        layers: The names of the layers at which they are fitted. The last is the default of `explain`. It is empty for
            a model whose layers cannot be read.

    Example:
        >>> concepts = {"stripes": "concepts/striped", "colour": ics.edits.Greyscale()}
        >>> explainer = ics.ConceptExplainer(model, concepts, negatives="random/", preprocess=processor)
        >>> explainer.explain("photos/zebra", target="zebra").summary
    """

    @noting()
    def __init__(
        self,
        model: Any,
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
        precision: str = "auto",
        progress: bool = True,
        cache_dir: PathLike | None = None,
        cache_gb: float = 2.0,
    ) -> None:
        arguments = dict(locals())
        require_concepts(concepts)
        self._holder = new_state(model, concepts, arguments)

    @property
    def concepts(self) -> list[str]:
        """The names of the concepts, as a list."""
        return list(self._holder.state.bank.concepts)

    @property
    def layers(self) -> list[str]:
        """The names of the layers at which the concepts are fitted, as a list. The last is the default of `explain`."""
        return [layer for layer in self._holder.state.layers if layer != NO_LAYER]

    def _run(self, source: Dataset | None, layer: Any, work: Callable[[Engine, str], T], labels: Any = None) -> T:
        """Do `work` on an engine that is up to date and has `layer`. Keep that engine only if the work succeeds."""
        with self._holder.locked():
            engine = self._holder.engine_for(source, labels)
            with engine.model.working():
                engine, name = engine.with_layer(layer)
                value = work(engine, name)
            self._holder.state = engine
            return value

    def _require_layers(self, what: str, remedy: str = "Call explain for the concepts' effects.") -> None:
        require_module(self._holder.state.setup.module, what, remedy)

    def _examples(self, examples: Any) -> Dataset:
        return read_examples(examples, self._holder.state.setup.preprocessor)

    @noting()
    @with_shared_docs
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
        """Score every concept for one class, on each example and over all of them.

        {about_effects}
        {about_ics}

        Args:
            {examples, layer, score_options}

        Returns:
            A `ConceptResult`. Its `summary` has a row for each concept, and its `local` one for each example and
            concept.

        Example:
            >>> result = explainer.explain("photos/zebra", target="zebra")
            >>> result.summary[["effect", "ics", "verdict"]]
        """
        options = ScoreOptions.among(locals())
        named_baseline(baseline)
        dataset = self._examples(examples)

        def work(engine: Engine, name: str) -> ConceptRecord:
            index = None if target is None else find_class(target, engine.model.class_names)
            with dataset.decoding_once():
                return explain(engine, dataset, name, index, as_baseline(baseline, engine, dataset), options)

        return ConceptResult(self._run(dataset, layer, work, labels))

    @noting()
    @with_shared_docs
    def explain_layers(self, examples: Any, **options: Unpack[ScoreArguments]) -> LayerSummary:
        """Score every concept at each of the explainer's layers, with the p-values corrected over all of them together.

        Trying layers one by one until a concept is significant finds chance results, and this correction guards against
        that.

        {about_ics}

        Args:
            {examples}

        Keyword Args:
            {score_options}

        Returns:
            A DataFrame by (layer, concept), with the columns of a `ConceptResult`'s `summary`. Its `plot()` draws the
            scores by layer, and its `results` maps each layer to its own `ConceptResult`.

        Example:
            >>> explainer = ics.ConceptExplainer(
            ...     model, "concepts/", negatives="random/", layers=["block1", "block2"], preprocess=processor
            ... )
            >>> explainer.explain_layers("photos/zebra", target="zebra").plot()
        """
        if "layer" in options:
            raise TypeError("explain_layers covers all of the explainer's layers. Leave out layer=, or call explain.")
        self._require_layers("explain_layers")
        arguments = share_options(options, self.explain)[0]
        named_baseline(arguments["baseline"])
        scoring = ScoreOptions.among(arguments)
        dataset = self._examples(examples)

        def work(engine: Engine, _: str) -> dict[str, ConceptRecord]:
            baseline = as_baseline(arguments["baseline"], engine, dataset)
            target = arguments["target"]
            index = None if target is None else find_class(target, engine.model.class_names)
            records = {}
            for layer in layers_in_order(engine):
                records[layer] = explain(engine, dataset, layer, index, baseline, scoring, together=len(engine.layers))
                index = records[layer].settings["target"]
            return records

        return summarise_layers(self._run(dataset, None, work, scoring.labels))

    def add_concept(self, name: str, source: Any) -> None:
        """Add a concept, and fit it at the explainer's layers. Of the others, only corrected p-values can change.

        Args:
            name: A name that no other concept has.
            source: What defines the concept: items that show it, an edit, an `ics.Concept`, an `ics.Phrase`, or a
                concept from `ics.discover`.

        Example:
            >>> explainer.add_concept("dots", "concepts/dotted")
        """
        with self._holder.locked():
            state = self._holder.state
            progress = isinstance(state, LoadedState) or state.progress
            preprocessor = state.setup.preprocessor
            has_negatives = bool(state.bank.negatives)
            layered = has_layers(state.setup.module)
            concept = read_concept(state.bank.free(name), source, preprocessor, has_negatives, progress, layered)
            require_found_in(state.setup, {name: concept})
            if not isinstance(state, Engine) and not concept.data:  # there is still nothing to run the model on
                self._holder.state = replace(state, bank=state.bank.with_concept(name, BankedConcept(concept)))
                return
            engine = state.up_to_date(next(iter(concept.data), None))
            with engine.model.working():
                engine = engine.with_concept(name, concept)
            self._holder.state = engine

    def rename_concept(self, name: str, new_name: str) -> None:
        """Give a concept another name. Nothing is fitted again, and earlier results keep the old name.

        Args:
            name: The concept's present name.
            new_name: A name that no other concept has.

        Example:
            >>> explainer.rename_concept("colour", "hue")
        """
        with self._holder.locked():
            self._holder.state = replace(self._holder.state, bank=self._holder.state.bank.renamed(name, new_name))

    def remove_concept(self, name: str) -> None:
        """Remove a concept. The only one that is left cannot be removed.

        Args:
            name: The concept's name.

        Example:
            >>> explainer.remove_concept("dots")
        """
        with self._holder.locked():
            self._holder.state = replace(self._holder.state, bank=self._holder.state.bank.without(name))

    def cav(self, concept: str, layer: Any = None, draw: int = 0) -> torch.Tensor:
        """Get one concept activation vector (CAV): the direction in a layer that points towards a concept.

        Args:
            concept: The name of a concept that has items. One that is only an edit, or that was found, has no CAV.
            layer: The layer, as a name or a module. By default it is the last of the explainer's `layers`.
            draw: Which CAV to return, from 0 to `bootstraps - 1`. Each was fitted on another resample of the items.

        Returns:
            A tensor of unit norm on the CPU. With `pool="mean"` it has a value for each channel, and with `pool="none"`
            it has the shape of one example's activation.

        Example:
            >>> direction = explainer.cav("stripes")
            >>> round(float(direction.norm()), 3)
            1.0
        """

        def work(state: Engine | LoadedState, name: str) -> torch.Tensor:
            directions = state.bank.require_directions(concept, name, progress=False)
            vector = directions.vectors(directions.weights.real[draw : draw + 1])[0]
            return vector.to("cpu", directions.dtype, copy=True).reshape(directions.shape)

        self._require_layers("A CAV")
        state = self._holder.state
        state.bank.known(concept)
        integer("draw", draw, 0, state.bank.fitting.bootstraps - 1)
        if not isinstance(state, LoadedState):
            return self._run(None, layer, work)
        state.saved.require_weights(state.setup)
        if layer is not None and layer not in state.layers:
            raise ValueError(f"This loaded explainer has no layer {layer!r}. {nearest(str(layer), state.layers)}")
        return work(state, layer or state.layers[-1])

    @with_shared_docs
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
        """Show where in one example a concept's Integrated Conceptual Sensitivity (ICS) comes from.

        The ICS says how far the output follows the concept's direction on the way from a baseline to the example, and
        the map splits it by position. It is no outline of the concept. At a layer with no positions, the pattern is
        that of the nearest earlier layer with some, which a warning names.

        Args:
            example: One input, such as a path, a PIL picture, or a tensor with or without a batch axis.
            concept: The name of a concept that has items.
            target: The class to explain, as an index or a name. By default it is the one that the model predicts.
            {layer}
            baseline: What the example is compared with. The default, "average_activation", is the mean activation of
                some negatives. It can also be "black", "white", "noise", "mean", "median", "max_entropy", or inputs of
                your own. The baselines that occlude or forget a concept have no map.
            {steps}

        Returns:
            A NumPy array with a value for each of the layer's positions, which sums to the ICS. It is (height, width)
            over a picture as the model saw it, and runs along a text's tokens or a signal's time.

        Example:
            >>> heat = explainer.concept_map("photos/zebra/01.jpg", "stripes", target="zebra", layer="block2")
            >>> heat.ndim
            2
        """
        self._require_layers("A map")
        state = self._holder.state
        steps = check_steps(steps)
        named_baseline(baseline)
        like = state.torch_model.network.probes[0] if isinstance(state, Engine) else None
        source = as_one_example(example, like, state.setup.preprocessor)

        def work(engine: Engine, name: str) -> Array:
            engine.setup.preprocessor.require_order_of(source)
            start = as_baseline(baseline, engine, source)
            if target is None:
                index = likeliest_class(engine, source, name, 1)
            else:
                index = find_class(target, engine.model.class_names)
            auc = engine.bank.require_directions(concept, name, engine.progress).auc
            heat = concept_maps(engine, source, [concept], name, index, start, steps)[0]
            if permutation_p(auc.real.mean(), auc.null) > _MAP_ALPHA:
                warn(f"{noisy_map_sentence(concept)} Add items, or try another layer.")
            if (drawn := map_layer(engine, name)) != name:
                warn(f"The layer {name!r} has no positions, so the map is drawn from the earlier layer {drawn!r}.")
            return heat

        return self._run(source, layer, work)

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the fitted concepts to one file, which `ConceptExplainer.load` opens.

        The file holds the concept activation vectors (CAVs) and a few small pictures of each concept, but not the
        model. It holds no code either, so an edit that is a function of your own is left out with a warning. An
        explainer whose model has no layers that can be read has no CAVs, and cannot be saved. Its results can.

        An edit that was given as edited examples is left out too, and so is a `ShuffleColumn` that draws from names. A
        concept that lies in the surroundings can only be bounded after loading.

        The file holds this of your data:

        - It has copies of eight items and eight negatives for each concept, and hashes of all.
        - It has the negatives' activations, except at a layer where those are the inputs themselves, or the inputs
          scaled. Someone who has the model may be able to work back from activations to inputs. It has the mean and the
          median of the negatives that make the baseline.
        - It has one test input, by which it knows the model. That is the first concept's first item, or for pictures a
          generated one.
        - For annotations, it has each item's hash, logits and label, and its value in every column, since all are held
          fixed. The rows are in the order of their hashes, and columns that are not among the concepts have no names.
        - For a concept with items, it has the logits of up to 400 items and 400 negatives, the main axes of their
          activations, and the edit that was found. That is 16 negatives' values in each column that sets the items
          apart, a phrase, a style's settings, or up to 12 cut-outs of a mark.
        - For `ShuffleColumn(rows=...)`, it has 200 values with the column's distribution: its categories in proportion,
          or means of five or more neighbouring numbers. The loaded edit draws from those.
        - For concepts that were found in pictures or long signals, it has 251 random sums of each input that they were
          found in, to recognise near-copies. A saved result has these too.

        Args:
            {path}

        Example:
            >>> explainer.save("concepts.ics")
        """
        self._require_layers("A saved explainer holds CAVs, so it", "Save the result of explain instead.")
        state = self._holder.state
        if isinstance(state, LoadedState):
            state.saved.require_weights(state.setup)
            content = saved_explainer(state)
        else:
            content = self._run(None, None, lambda engine, _: saved_explainer(engine))
        EXPLAINER.save(path, content)

    @classmethod
    @with_shared_docs
    def load(
        cls,
        path: PathLike,
        model: nn.Module,
        preprocess: Any = None,
        *,
        precision: str = "auto",
        cache_dir: PathLike | None = None,
        cache_gb: float = 2.0,
    ) -> "ConceptExplainer":
        """Open an explainer that `save` wrote, without fitting its concepts again.

        It is refused if the model or `preprocess` changes the answer for a saved test input by over 2%. An explainer
        that was fitted with a `probe` of your own takes no new concepts. If its layer is the model's input itself, a
        new concept needs negatives of its own.

        Args:
            path: The file to open.
            model: The model that the explainer was made for. One with other weights is refused.
            preprocess: The same `preprocess` as the explainer had, which the file cannot hold.
            {precision, cache_dir, cache_gb}

        Returns:
            A `ConceptExplainer`. It explains new examples and takes new concepts, at the layers that it was saved with.

        Example:
            >>> explainer.save("concepts.ics")
            >>> loaded = ics.ConceptExplainer.load("concepts.ics", model, processor)
            >>> loaded.explain("photos/zebra")
        """
        loaded: LoadedState = files.load(path, {EXPLAINER: loaded_state}, "Open a result with ics.load(path).")
        saved = loaded.setup
        setup = set_up(model, preprocess, saved.class_names, saved.output, None, saved.preprocessor.modality, precision)
        preprocessor = replace(setup.preprocessor, grey=saved.preprocessor.grey, columns=saved.preprocessor.columns)
        folder = None if cache_dir is None else DiskCache(cache_dir, cache_gb)
        loaded = replace(loaded, setup=replace(setup, preprocessor=preprocessor, folder=folder))
        module = require_module(setup.module, "A saved explainer", "Pass the model that it was saved with.")
        if saved_hash(module) != loaded.saved.weights:
            raise ValueError(
                f"The CAVs in {path} were fitted on another model, or on other weights. "
                "Load the weights that they were saved with, or make a new ConceptExplainer."
            )
        if loaded.saved.canary:
            with plain_torch():
                loaded.saved.canary.require_same(loaded.setup)
        return explainer_of(StateHolder(loaded), cls)


def explainer_of(holder: StateHolder, kind: type[ConceptExplainer] = ConceptExplainer) -> ConceptExplainer:
    """Wrap a state that is there already. It is all that an explainer holds."""
    explainer = object.__new__(kind)
    explainer._holder = holder
    return explainer


def holder_of(explainer: ConceptExplainer) -> StateHolder:
    """Give the package an explainer's state. This is no attribute, so that it is no part of the public interface."""
    return explainer._holder
