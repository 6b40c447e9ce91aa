"""The state of an explainer: a bound model and a concept bank. Every change makes a new state and leaves the old."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from icswidget.cav.bank import BankedConcept, ConceptBank
from icswidget.cav.definitions.base import not_in_file
from icswidget.cav.items import Items, Negatives
from icswidget.cav.options import Fitting
from icswidget.cav.reading import Reading
from icswidget.cav.space import space_of
from icswidget.data.dataset import Allowance, Dataset
from icswidget.effects.concept import ConceptDefinition
from icswidget.models.canary import Canary
from icswidget.models.fingerprint import saved_hash
from icswidget.models.labels import are_multi_hot
from icswidget.models.layers import has_positions, spatial_site
from icswidget.models.private import plain_torch
from icswidget.models.torch_model import ModelSetup, TorchModel
from icswidget.support.progress import checkpoint, warn

_REFITTING = {
    "weights": "The model's weights changed after the CAVs were fitted, so they are being fitted again.",
    "hooks": "The model's forward hooks have changed since the CAVs were fitted, so they are being fitted again.",
}


@dataclass(frozen=True)
class SavedModel:
    """What a file knows of the model that its CAVs were fitted to."""

    weights: str
    witness: Canary | None
    class_names: Sequence[str]

    def require_weights(self, setup: ModelSetup) -> None:
        if saved_hash(setup.module) != self.weights:
            raise ValueError(
                "The model's weights changed after these CAVs were fitted, and a loaded explainer does not have "
                "the items to fit them again. Make a new ConceptExplainer."
            )


@dataclass(frozen=True, eq=False)
class Loaded:
    """The state of an explainer from a file. It is bound to its model when it first gets items to run it on."""

    setup: ModelSetup
    bank: ConceptBank
    layers: tuple[str, ...]
    saved: SavedModel

    def up_to_date(self, dataset: Dataset | None) -> "Engine":
        if dataset is None:
            raise ValueError("A loaded explainer has not seen its model's inputs yet. Explain an example first.")
        self.saved.require_weights(self.setup)
        if self.saved.witness:
            self.saved.witness.require_same(self.setup)
        return Engine(self.setup.bind(dataset), self.bank, (), True, self.saved).with_layers(self.layers)


@dataclass(frozen=True, eq=False)
class Unbound:
    """The state of an explainer whose concepts are all edits. It has no items to run its model on until it explains."""

    setup: ModelSetup
    bank: ConceptBank
    wanted: Sequence[Any]  # the layers, as they were given
    progress: bool

    @classmethod
    def of(
        cls, setup: ModelSetup, concepts: Mapping[str, ConceptDefinition], fitting: Fitting, layers: Any, progress: bool
    ) -> "Unbound":
        banked = {name: BankedConcept(dataset) for name, dataset in concepts.items()}
        return cls(setup, ConceptBank(fitting, banked, None), layers, progress)

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(layer for layer in self.wanted if isinstance(layer, str))

    def up_to_date(self, dataset: Dataset | None) -> "Engine":
        if dataset is None:
            raise ValueError(
                "This explainer holds only edits, and has not run its model yet. Explain an example first."
            )
        concepts, fitting = dict(self.bank.definitions), self.bank.fitting
        return Engine.fit(self.setup, concepts, None, fitting, self.wanted, self.progress, Allowance(), dataset)


@dataclass(frozen=True, eq=False)
class Engine:
    """The bank has been read by this model at all of `layers`, and has its directions there."""

    model: TorchModel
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
        """The model is first run on the concepts' items, or if there are none, on `example`."""
        data = [dataset for concept in concepts.values() for dataset in concept.data] + (
            [negatives] if negatives else []
        )
        for dataset in data:
            dataset.keep_copies(allowance)
        model = setup.bind(data[0] if data or not example else example)
        common = Negatives.unread(negatives, model.setup.preprocessor, fitting.seed) if negatives else None
        bank = ConceptBank(fitting, {name: _unread(dataset, model) for name, dataset in concepts.items()}, common)
        return cls(model, bank, (), progress, None, allowance).with_layers(layers)

    @property
    def setup(self) -> ModelSetup:
        return self.model.setup

    def up_to_date(self, dataset: Dataset | None = None) -> "Engine":
        """For the model as it is now. If that has not changed, this very engine."""
        if not (change := self.model.version.change()):
            return self
        if self.saved and self.bank.from_file:
            return Loaded(self.setup, self.bank, self.layers, self.saved).up_to_date(dataset or self.model.first_item)
        if change in _REFITTING:
            warn(_REFITTING[change])
        negatives = self.bank.negatives.dataset if self.bank.negatives else None
        return self._fitted_again(dict(self.bank.definitions), negatives, self.allowance)

    def renewed(self) -> "Engine":
        """With the concepts' and the negatives' data as it is now. If none has changed, this very engine."""
        concepts = {name: dataset.renewed() for name, dataset in self.bank.definitions}
        old = self.bank.negatives.dataset if self.bank.negatives else None
        negatives = old and old.renewed()
        if negatives is old and list(concepts.items()) == self.bank.definitions:
            return self
        if not self.bank.from_file:
            return self._fitted_again(concepts, negatives, Allowance())
        kept = self.bank.concepts
        banked = {k: kept[k] if kept[k].definition is v else _unread(v, self.model) for k, v in concepts.items()}
        return replace(self, bank=replace(self.bank, concepts=banked))._filled()

    def as_multi_label(self) -> "Engine":
        if not self.model.network.adapter.exclusive:
            return self
        if self.bank.from_file:
            raise ValueError(
                "Some example has several labels, and this explainer was saved for classes that exclude one another. "
                'Make a new ConceptExplainer with output="multilabel".'
            )
        negatives = self.bank.negatives.dataset if self.bank.negatives else None
        told = replace(self, model=self.model.with_setup(replace(self.setup, multi_hot=True)))
        return told._fitted_again(dict(self.bank.definitions), negatives, self.allowance)

    def _fitted_again(
        self, concepts: Mapping[str, ConceptDefinition], negatives: Dataset | None, allowance: Allowance
    ) -> "Engine":
        fitting, example = self.bank.fitting, self.model.first_item
        return Engine.fit(self.setup, concepts, negatives, fitting, self.layers, self.progress, allowance, example)

    def with_layer(self, layer: Any) -> tuple["Engine", str]:
        """An engine that has this layer, and the layer's own name. None stands for the default."""
        if layer is None or (isinstance(layer, str) and layer in self.layers):
            return self, layer or self.layers[-1]
        if (name := self.model.site(layer).name) in self.layers:
            return self, name
        if self.bank.from_file:
            raise not_in_file(name)
        return self.with_layers([name]), name

    def with_layers(self, layers: Sequence[Any]) -> "Engine":
        """A layer with no positions brings along the nearest earlier one that has some, to draw maps from."""
        trace, fitting = self.model.network.trace, self.bank.fitting
        sites = list({site.name: site for site in map(self.model.site, layers)}.values())
        flat = [site for site in sites if not has_positions(site.call, trace.rows) or site.before]
        for_maps = [earlier for site in flat if (earlier := spatial_site(trace, site)) and earlier not in sites]
        model, spaces = self.model.with_heads(sites, for_maps), dict(self.bank.spaces)
        heads = model.activations.heads
        spaces |= {
            site.name: space_of(heads[site.name], fitting.pool == "mean", fitting.channel_axis) for site in sites
        }
        for site in for_maps:
            if site.name in heads and site.name not in spaces:
                with suppress(ValueError):
                    spaces[site.name] = space_of(heads[site.name], True, None)
        bank = replace(self.bank, spaces={name: spaces[name] for name in spaces if name in heads}).to(
            model.network.home
        )
        names = (*self.layers[:-1], *(site.name for site in sites), *self.layers[-1:])  # the default stays the default
        return replace(self, model=model, bank=bank, layers=names)._filled()

    def with_concept(self, name: str, dataset: ConceptDefinition) -> "Engine":
        for data in dataset.data:
            data.keep_copies(self.allowance)
        engine = replace(self, bank=self.bank.with_concept(name, _unread(dataset, self.model)))
        return engine.with_negatives(None if self.bank.negatives else dataset.stand_in_negatives)

    def with_negatives(self, dataset: Dataset | None) -> "Engine":
        """As the common negatives. With None, those that there are stay."""
        if dataset is None:
            return self._filled()
        dataset.keep_copies(self.allowance)
        negatives = Negatives.unread(dataset, self.setup.preprocessor, self.bank.fitting.seed)
        return replace(self, bank=replace(self.bank, negatives=negatives))._filled()

    def reading_at(self, layers: Iterable[str]) -> "Engine":
        """With activations at these layers too, though no concept is fitted there."""
        new = [self.model.site(layer) for layer in layers if layer not in self.layers]
        return replace(self, model=self.model.with_heads(new, [])) if new else self

    def _filled(self) -> "Engine":
        """With all items read and all directions found. All are read first, to meet a bad one before any fit."""
        origins = [definition.found._origin for _, definition in self.bank.definitions if definition.found]
        engine = self.reading_at({layer: None for weights, layer in origins if weights == self.model.weights})
        bank, activations = self.bank, engine.model.activations
        reading = Reading(
            activations, list(bank.spaces.values()), bank.fitting.augment, bank.fitting.seed, self.progress
        )
        for seen in {id(items.seen): items.seen for items in bank.item_sets}.values():
            reading.seen.update(seen)
        activations.expect(max(bank.unread(layer) - len(activations.caches[layer]) for layer in self.layers))
        negatives = bank.negatives and bank.negatives.with_baseline(reading)
        annotated: dict[Dataset | None, Items] = {}  # the columns of a table share their items
        for one in bank.concepts.values():
            if one.definition.attribute and one.items.dataset and one.items.dataset not in annotated:
                annotated[one.items.dataset] = one.items.read(reading, with_logits=True)
        for items in annotated.values():  # they serve as the common negatives too, if the user gave none
            negatives = negatives and replace(negatives, training=negatives.training.taken_from(items))
        negatives = negatives and replace(negatives, training=negatives.training.read(reading))
        concepts = {
            name: BankedConcept(
                one.definition,
                one.items.taken_from(shared)
                if (shared := annotated.get(one.items.dataset))
                else one.items.read(reading),
                one.own_negatives and one.own_negatives.read(reading),
                dict(one.found),
                dict(one.extended),
            )
            for name, one in bank.concepts.items()
        }
        bank = replace(bank, concepts=concepts, negatives=negatives)
        bank.fit(self.layers, self.progress)
        return replace(engine, bank=bank)


def _unread(dataset: ConceptDefinition, model: TorchModel) -> BankedConcept:
    preprocessor = model.setup.preprocessor
    if dataset.attribute and dataset.items:
        sides = [dataset.items.take(np.flatnonzero(dataset.attribute.has == side)) for side in (1, 0)]
        having, lacking = (Items.unread(side, preprocessor).previews for side in sides)
        return BankedConcept(dataset, Items(dataset.items, having), Items(None, lacking))
    return BankedConcept(
        dataset,
        Items.unread(dataset.items, preprocessor),
        Items.unread(dataset.negatives, preprocessor) if dataset.negatives else None,
    )


@dataclass(eq=False)
class EngineCell:
    """The one place where an explainer's state is exchanged. The explainer and its widgets share it."""

    state: Engine | Loaded | Unbound
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def engine_for(self, examples: Dataset | None, labels: Any = None) -> Engine:
        """Up to date, and reading the outputs as independent labels if the examples' labels are multi-hot."""
        state = self.state
        if examples is None or state.setup.output != "auto" or not are_multi_hot(labels, examples):
            return state.up_to_date(examples)
        if isinstance(state, Unbound):
            return replace(state, setup=replace(state.setup, multi_hot=True)).up_to_date(examples)
        return state.up_to_date(examples).as_multi_label()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held for all work, since the private copy of the model can run only one pass at a time."""
        while not self._lock.acquire(timeout=0.05):
            checkpoint()
        try:
            with plain_torch():
                yield
        finally:
            self._lock.release()
