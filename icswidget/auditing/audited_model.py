"""One model under audit, ready to run on the examples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from icswidget.cav.bank import ConceptBank
from icswidget.cav.definitions.base import CavConcept
from icswidget.cav.engine import Engine
from icswidget.cav.options import Fitting
from icswidget.cues.album import shows_pictures
from icswidget.cues.subjects import subject_layer
from icswidget.data.dataset import Allowance, Dataset
from icswidget.data.tables.attributes import BLANK, Attributes
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.layer_choice import NoLayerError, choose_layer, segmented_layer
from icswidget.effects.concept import ConceptDefinition, apply_edits
from icswidget.effects.runner import joined_predictions, layer_predictions
from icswidget.explaining.arguments import read_concepts
from icswidget.interventions.intervention import Edited
from icswidget.models.layers import Site
from icswidget.models.model import Prediction
from icswidget.models.torch_model import ModelSetup, TorchModel
from icswidget.support.statistics import Array

_KEPT_BYTES = 512 * 2**20  # of activations, since those of one class are looked at again for another's concepts


@dataclass(frozen=True, eq=False)
class AuditedModel:
    name: str
    model: TorchModel
    layer: str  # where its examples are read: that of the ICS, or that in which concepts are found
    progress: bool
    obstacle: str | None = None  # why no concepts can be found in it
    concepts: Mapping[str, ConceptDefinition] = field(default_factory=dict)  # the user's, but for found ones
    concept_data: Sequence[Dataset] = ()  # all that those were read from
    edited: Mapping[str, Edited] = field(default_factory=dict)  # all the examples, after each of the user's edits
    bank: ConceptBank | None = None  # if some concept has items or annotations

    @classmethod
    def of(cls, name: str, setup: ModelSetup, examples: Dataset, concepts: Any, options: Mapping[str, Any]) -> Self:
        """With `concepts` of None, they are to be found. `options` are those of `audit`, for this model."""
        layer, progress = options["layer"], options["progress"]
        definitions, negatives = read_concepts(
            None if isinstance(concepts, dict) and not concepts else concepts,
            options["negatives"],
            setup.preprocessor,
            progress,
        )
        if any(isinstance(definition, CavConcept) for definition in definitions.values()):
            engine = Engine.fit(setup, definitions, negatives, Fitting.among(options), [layer], progress, Allowance())
            _require_suited(engine.model, examples)
            audited = cls(
                name, engine.model, engine.layers[-1], progress, None, definitions, engine.bank.data, bank=engine.bank
            )
        else:
            model = setup.bind(examples)
            _require_suited(model, examples)
            site, obstacle = _site_to_find_in(model, examples, layer) if concepts is None else (model.site(layer), None)
            data = [dataset for definition in definitions.values() for dataset in definition.data]
            audited = cls(name, model.with_heads([site], []), site.name, progress, obstacle, definitions, data)
        return replace(audited, edited=apply_edits(definitions, examples, audited.model.preprocessor))

    @property
    def engine(self) -> Engine | None:
        return Engine(self.model, self.bank, (self.layer,), self.progress) if self.bank else None

    def reading_for(self, concepts: Iterable[FoundConcept], examples: Dataset) -> Self:
        """Get ready to place those of these concepts that were found in it, and the subjects of pictures."""
        model = self.model
        dictionaries = [concept.dictionary for concept in concepts]
        layers = {dictionary.layer: None for dictionary in dictionaries if dictionary.weights == model.weights}
        sites = [model.site(layer) for layer in layers if layer != self.layer]
        for_subjects = subject_layer(model, examples) if shows_pictures(examples, model.preprocessor) else None
        optional = [for_subjects.site] if for_subjects else []
        return replace(self, model=model.with_heads(sites, optional)) if sites or optional else self

    def with_labels(self, examples: Dataset, labels: Array, class_names: Sequence[str]) -> Self:
        bank = _with_labels(self.bank, examples, labels) if self.bank else None
        return replace(self, model=self.model.with_class_names(class_names), bank=bank)

    def prepare(self, passes: int) -> None:
        for layer, cache in self.model.activations.caches.items():
            cache.capacity = _KEPT_BYTES if layer == self.layer else _KEPT_BYTES // 2
        self.model.expect(passes)

    def predict(self, examples: Dataset) -> Prediction:
        return joined_predictions(layer_predictions(self.model, examples, self.layer, self.progress))

    def release(self) -> None:
        for cache in (*self.model.activations.caches.values(), self.model.cache):
            cache.clear()


def _require_suited(model: TorchModel, examples: Dataset) -> None:
    model.preprocessor.require_preprocess(examples.modality, examples.title)
    model.preprocessor.require_order_of(examples)
    if not model.adapter.exclusive:
        raise ValueError(
            "An audit needs classes that exclude one another, and this model has independent labels or plain "
            "numbers. Call ics.explore with each target instead."
        )


def _site_to_find_in(model: TorchModel, examples: Dataset, layer: Any) -> tuple[Site, str | None]:
    """If no layer suits, give the default one and the cause."""
    if layer is not None:
        return segmented_layer(model, examples, layer).site, None
    try:
        return choose_layer(model, examples).site, None
    except NoLayerError as error:
        return model.site(None), error.cause


def _with_labels(bank: ConceptBank, examples: Dataset, labels: Array) -> ConceptBank:
    """Give annotated pictures the audit's labels, so that what merely goes with a class is not taken for a cue.

    The label of a row or a text is often a judgement of its very attributes, so holding it fixed is left to the user.
    """
    concepts = dict(bank.concepts)
    labelled: dict[Attributes, Attributes] = {}
    for name, concept in bank.concepts.items():
        attribute = concept.definition.attribute
        items = concept.definition.items
        if attribute is None or items is None or attribute.table.labels is not None or not items.holds_pictures:
            continue
        if attribute.table not in labelled:
            labelled[attribute.table] = replace(attribute.table, labels=_labels_of(items, examples, labels))
        definition = replace(concept.definition, attribute=replace(attribute, table=labelled[attribute.table]))
        concepts[name] = replace(concept, definition=definition)
    return replace(bank, concepts=concepts)


def _labels_of(items: Dataset, examples: Dataset, labels: Array) -> Array | None:
    """An item has the label of the example that it is, or else that of its subfolder."""
    by_key = {examples.key(index): label for index, label in enumerate(labels)}
    by_folder = {folder: label for folder, label in zip(examples.folders or (), labels, strict=False) if folder}
    in_folders = [by_folder.get(name.partition("/")[0], BLANK) for name in items.names]
    found = np.array([by_key.get(items.key(index), label) for index, label in enumerate(in_folders)])
    return found if np.mean(found != BLANK) >= 0.5 else None
