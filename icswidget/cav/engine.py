"""The state of an explainer: a bound model and a concept bank. Every change makes a new state and leaves the old."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from icswidget.cav.bank import BankedConcept, ConceptBank
from icswidget.cav.definitions.base import not_in_file
from icswidget.cav.directions import space_of
from icswidget.cav.items import FeatureReader, Negatives
from icswidget.cav.options import Fitting
from icswidget.data.dataset import Allowance, Dataset
from icswidget.effects.concept import ConceptDefinition
from icswidget.models.canary import Canary
from icswidget.models.fingerprint import saved_hash
from icswidget.models.function_model import FunctionModel
from icswidget.models.labels import are_multi_hot
from icswidget.models.layers import (
    NO_LAYER,
    has_layers,
    has_positions,
    require_module,
    require_no_layer_named,
    spatial_site,
)
from icswidget.models.model import Model
from icswidget.models.module_copy import plain_torch
from icswidget.models.setup import bind_model
from icswidget.models.torch_model import ModelSetup, TorchModel
from icswidget.support.progress import checkpoint, warn

_REFITTING = {
    "weights": "The model's weights changed after the CAVs were fitted, so they are being fitted again.",
    "hooks": "The model's forward hooks have changed since the CAVs were fitted, so they are being fitted again.",
}


def require_readable(model: Model, dataset: Dataset) -> None:
    """Refuse raw items that there is no `preprocess` for, unless the model takes them as they are."""
    if not (isinstance(model, FunctionModel) and dataset.modality.functions_take_raw):
        model.preprocessor.require_preprocess(dataset.modality, dataset.title)


@dataclass(frozen=True)
class SavedModel:
    """What a file knows of the model that its CAVs were fitted to."""

    weights: str
    canary: Canary | None
    class_names: Sequence[str]

    def require_weights(self, setup: ModelSetup) -> None:
        if saved_hash(setup.module) != self.weights:
            raise ValueError(
                "The model's weights changed after these CAVs were fitted, and a loaded explainer does not have "
                "the items to fit them again. Make a new ConceptExplainer."
            )


@dataclass(frozen=True, eq=False)
class LoadedState:
    """The state of an explainer from a file. It is bound to its model when it first gets items to run it on."""

    setup: ModelSetup
    bank: ConceptBank
    layers: tuple[str, ...]
    saved: SavedModel

    def up_to_date(self, dataset: Dataset | None) -> "Engine":
        """Check that the model is the one that was saved with, and bind it to these items."""
        if dataset is None:
            raise ValueError("A loaded explainer has not seen its model's inputs yet. Explain an example first.")
        self.saved.require_weights(self.setup)
        if self.saved.canary:
            self.saved.canary.require_same(self.setup)
        engine = Engine(self.setup.bind(dataset), self.bank, layers=(), progress=True, saved=self.saved)
        return engine.with_layers(self.layers)


@dataclass(frozen=True, eq=False)
class EditsOnlyState:
    """The state of an explainer whose concepts are all edits. It has no items to run its model on until it explains."""

    setup: ModelSetup
    bank: ConceptBank
    given_layers: Sequence[Any]
    progress: bool

    @classmethod
    def of(
        cls, setup: ModelSetup, concepts: Mapping[str, ConceptDefinition], fitting: Fitting, layers: Any, progress: bool
    ) -> "EditsOnlyState":
        banked = {name: BankedConcept(definition) for name, definition in concepts.items()}
        return cls(setup, ConceptBank(fitting, banked, None), layers, progress)

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(layer for layer in self.given_layers if isinstance(layer, str))

    def up_to_date(self, dataset: Dataset | None) -> "Engine":
        """Bind the model to these items."""
        if dataset is None:
            raise ValueError(
                "This explainer holds only edits, and has not run its model yet. Explain an example first."
            )
        concepts = dict(self.bank.definitions)
        fitting = self.bank.fitting
        return Engine.fit(self.setup, concepts, None, fitting, self.given_layers, self.progress, Allowance(), dataset)


@dataclass(frozen=True, eq=False)
class Engine:
    """A model, and a bank whose concepts it has read and fitted at all of `layers`.

    A model whose layers cannot be read has the one layer `NO_LAYER`. Its bank has no negatives and no directions.
    """

    model: Model
    bank: ConceptBank
    layers: tuple[str, ...]  # the last is the default
    progress: bool
    saved: SavedModel | None = None  # if the bank came from a file
    allowance: Allowance = field(default_factory=Allowance)  # for copies of the concepts' items

    @classmethod
    def fit(
        cls,
        setup: ModelSetup,
        concepts: Mapping[str, ConceptDefinition],
        negatives: Dataset | None,
        fitting: Fitting,
        layers: Sequence[Any],
        progress: bool,
        allowance: Allowance,
        example: Dataset | None = None,
    ) -> "Engine":
        """Bind the model to the concepts' items, or to `example` if there are none, and fit the concepts."""
        data = [dataset for definition in concepts.values() for dataset in definition.data]
        negatives = negatives if has_layers(setup.module) else None
        if negatives:
            data.append(negatives)
        for dataset in data:
            dataset.keep_copies(allowance)
        model = bind_model(setup, data[0] if data or not example else example)
        for dataset in data:
            require_readable(model, dataset)
        preprocessor = model.preprocessor
        common = Negatives.unread(negatives, preprocessor, fitting.seed) if negatives else None
        banked = {name: BankedConcept.unread(definition, preprocessor) for name, definition in concepts.items()}
        return cls(model, ConceptBank(fitting, banked, common), (), progress, allowance=allowance).with_layers(layers)

    @property
    def setup(self) -> ModelSetup:
        assert isinstance(self.model, TorchModel | FunctionModel)
        return self.model.setup

    @property
    def has_layers(self) -> bool:
        return has_layers(self.setup.module)

    @property
    def torch_model(self) -> TorchModel:
        """The model, for work that needs its layers. One that has none is refused."""
        require_module(self.setup.module)
        assert isinstance(self.model, TorchModel)
        return self.model

    @property
    def estimator(self) -> Any:
        """The user's model, which may encode a table's columns itself, and so know their categories."""
        return getattr(self.setup.module, "__self__", self.setup.module)

    def up_to_date(self, dataset: Dataset | None = None) -> "Engine":
        """Fit again if the model has changed. If it has not, return this very engine."""
        change = self.model.version.change()
        if not change:
            return self
        if self.saved and self.bank.from_file:
            loaded = LoadedState(self.setup, self.bank, self.layers, self.saved)
            return loaded.up_to_date(dataset or self.model.first_item)
        if change in _REFITTING and self.has_layers:
            warn(_REFITTING[change])
        return self._refitted(self.setup, dict(self.bank.definitions), self.bank.negative_data, self.allowance)

    def renewed(self) -> "Engine":
        """Fit again if the concepts' or the negatives' data has changed. If none has, return this very engine.

        A function can change in ways that its version does not show, so it is always taken up anew.
        """
        bank = self.bank
        definitions = {name: definition.renewed() for name, definition in bank.definitions}
        negatives = bank.negative_data and bank.negative_data.renewed()
        is_same = negatives is bank.negative_data and list(definitions.items()) == bank.definitions
        if is_same and isinstance(self.model, TorchModel):
            return self
        if not bank.from_file:
            return self._refitted(self.setup, definitions, negatives, Allowance())
        concepts = dict(bank.concepts)
        for name, definition in definitions.items():
            if definition is not concepts[name].definition:
                concepts[name] = BankedConcept.unread(definition, self.setup.preprocessor)
        return replace(self, bank=replace(bank, concepts=concepts))._fitted()

    def as_multi_label(self) -> "Engine":
        """Read the outputs as independent labels, and fit again if they were not read so before."""
        if not self.model.adapter.exclusive:
            return self
        if self.bank.from_file:
            raise ValueError(
                "Some example has several labels, and this explainer was saved for classes that exclude one another. "
                'Make a new ConceptExplainer with output="multilabel".'
            )
        setup = replace(self.setup, multi_hot=True)
        return self._refitted(setup, dict(self.bank.definitions), self.bank.negative_data, self.allowance)

    def _refitted(
        self,
        setup: ModelSetup,
        concepts: Mapping[str, ConceptDefinition],
        negatives: Dataset | None,
        allowance: Allowance,
    ) -> "Engine":
        fitting = self.bank.fitting
        example = self.model.first_item
        return Engine.fit(setup, concepts, negatives, fitting, self.layers, self.progress, allowance, example)

    def with_layer(self, layer: Any) -> tuple["Engine", str]:
        """Give an engine that has this layer, and the layer's own name. None stands for the default."""
        if layer is None or (isinstance(layer, str) and layer in self.layers):
            return self, layer or self.layers[-1]
        require_no_layer_named(self.setup.module, [layer])
        if (name := self.torch_model.site(layer).name) in self.layers:
            return self, name
        if self.bank.from_file:
            raise not_in_file(name)
        return self.with_layers([name]), name

    def with_layers(self, layers: Sequence[Any]) -> "Engine":
        """Fit at these layers too. One with no positions brings along the nearest earlier one with some, for maps."""
        if not self.has_layers:
            require_no_layer_named(self.setup.module, layers)
            return replace(self, layers=(NO_LAYER,))._fitted()
        trace = self.torch_model.network.trace
        fitting = self.bank.fitting
        sites = list({site.name: site for site in map(self.torch_model.site, layers)}.values())
        earlier = [
            spatial_site(trace, site) for site in sites if site.before or not has_positions(site.call, trace.rows)
        ]
        map_sites = [site for site in earlier if site and site not in sites]
        model = self.torch_model.with_heads(sites, map_sites)
        heads = model.activations.heads

        spaces = {name: space for name, space in self.bank.spaces.items() if name in heads}
        for site in sites:
            spaces[site.name] = space_of(heads[site.name], fitting.pool == "mean", fitting.channel_axis)
        for site in map_sites:
            if site.name in heads and site.name not in spaces:
                with suppress(ValueError):
                    spaces[site.name] = space_of(heads[site.name], pooled=True, channel_axis=None)
        bank = replace(self.bank, spaces=spaces).to(model.network.home)
        names = (*self.layers[:-1], *(site.name for site in sites), *self.layers[-1:])  # the default stays the default
        return replace(self, model=model, bank=bank, layers=names)._fitted()

    def with_concept(self, name: str, definition: ConceptDefinition) -> "Engine":
        for dataset in definition.data:
            require_readable(self.model, dataset)
            dataset.keep_copies(self.allowance)
        concept = BankedConcept.unread(definition, self.setup.preprocessor)
        engine = replace(self, bank=self.bank.with_concept(name, concept))
        return engine.with_negatives(None if self.bank.negatives else definition.stand_in_negatives)

    def with_negatives(self, dataset: Dataset | None) -> "Engine":
        """Make these the common negatives. With None, keep the present ones and fit whatever is new."""
        if dataset is None or not self.has_layers:
            return self._fitted()
        require_readable(self.model, dataset)
        dataset.keep_copies(self.allowance)
        negatives = Negatives.unread(dataset, self.setup.preprocessor, self.bank.fitting.seed)
        return replace(self, bank=replace(self.bank, negatives=negatives))._fitted()

    def reading_at(self, layers: Iterable[str]) -> "Engine":
        """Record activations at these layers too, without fitting any concept there."""
        new = [self.torch_model.site(layer) for layer in layers if layer not in self.layers]
        return replace(self, model=self.torch_model.with_heads(new, [])) if new else self

    def _fitted(self) -> "Engine":
        """Read all items and find all directions. All are read first, to meet a bad one before any fit."""
        if not self.has_layers:
            return replace(self, bank=self.bank.with_outputs(self.model, self.progress))
        bank = self.bank
        origins = [definition.found._origin for _, definition in bank.definitions if definition.found]
        found_at = dict.fromkeys(layer for weights, layer in origins if weights == self.torch_model.weights)
        engine = self.reading_at(found_at)
        activations = engine.torch_model.activations
        activations.expect(max(bank.unread(layer) - len(activations.caches[layer]) for layer in self.layers))
        spaces = list(bank.spaces.values())
        bank = bank.read(FeatureReader(activations, spaces, bank.fitting.augment, bank.fitting.seed, self.progress))
        bank.fit(self.layers, self.progress)
        return replace(engine, bank=bank)


@dataclass(eq=False)
class StateHolder:
    """The one place where an explainer's state is exchanged. The explainer and its widgets share it."""

    state: Engine | LoadedState | EditsOnlyState
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def engine_for(self, examples: Dataset | None, labels: Any = None) -> Engine:
        """Give an up-to-date engine, which reads the outputs as independent labels if `labels` are multi-hot."""
        state = self.state
        if examples is None or state.setup.output != "auto" or not are_multi_hot(labels, examples):
            return state.up_to_date(examples)
        if isinstance(state, EditsOnlyState):
            return replace(state, setup=replace(state.setup, multi_hot=True)).up_to_date(examples)
        return state.up_to_date(examples).as_multi_label()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock. All work does, since the private copy of the model can run only one pass at a time."""
        while not self._lock.acquire(timeout=0.05):
            checkpoint()
        try:
            with plain_torch():
                yield
        finally:
            self._lock.release()
