"""One model under audit, ready to run on the examples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from icswidget.auditing.truth import Truth
from icswidget.cav.bank import ConceptBank
from icswidget.cav.definitions.base import CavConcept
from icswidget.cav.engine import Engine, require_readable
from icswidget.cav.options import Fitting
from icswidget.cues.album import shows_pictures
from icswidget.cues.subjects import subject_layer
from icswidget.data.dataset import Allowance, ChangedError, Dataset
from icswidget.data.modalities.tables import TABLES
from icswidget.data.tables.attributes import BLANK, Attributes
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.layer_choice import NoLayerError, choose_layer, segmented_layer
from icswidget.effects.concept import ConceptDefinition, apply_edits
from icswidget.effects.runner import joined_predictions, layer_predictions
from icswidget.explaining.arguments import read_concepts
from icswidget.interventions.intervention import Edited
from icswidget.models.layers import NO_LAYER, Site, has_layers, require_no_layer_named
from icswidget.models.model import Model, Prediction
from icswidget.models.setup import bind_model
from icswidget.models.torch_model import ModelSetup, TorchModel
from icswidget.support.progress import warn
from icswidget.support.statistics import Array
from icswidget.support.wording import without_folders

_ENTRY_BYTES = 400  # what a kept prediction takes beyond its logits
_KEPT_BYTES = 512 * 2**20  # of activations, since those of one class are looked at again for another's concepts


@dataclass(frozen=True, eq=False)
class AuditedModel:
    name: str
    setup: ModelSetup
    model: Model
    swapped_in: Model  # the same, as it runs swapped cues. It takes a table's rows many at a time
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
        require_no_layer_named(setup.module, [layer])
        definitions, negatives = read_concepts(
            None if isinstance(concepts, dict) and not concepts else concepts,
            options["negatives"],
            setup.preprocessor,
            progress,
            has_layers(setup.module),
        )
        if any(isinstance(definition, CavConcept) for definition in definitions.values()):
            fitting = Fitting.among(options)
            first = None if has_layers(setup.module) else examples
            engine = Engine.fit(setup, definitions, negatives, fitting, [layer], progress, Allowance(), first)
            model, bank = engine.model, engine.bank
            _require_suited(model, examples)
            audited = cls(
                name, setup, model, model, engine.layers[-1], progress, None, definitions, bank.data, bank=bank
            )
        else:
            whole = bind_model(setup, examples)
            _require_suited(whole, examples)
            model, layer, obstacle = _with_layer(whole, examples, layer, finding=concepts is None)
            data = [dataset for definition in definitions.values() for dataset in definition.data]
            audited = cls(name, setup, model, model, layer, progress, obstacle, definitions, data)
        estimator = getattr(setup.module, "__self__", setup.module)
        return replace(audited, edited=apply_edits(definitions, examples, audited.model.preprocessor, estimator))

    @property
    def layered(self) -> TorchModel | None:
        """The model, if its layers can be read."""
        return self.model if isinstance(self.model, TorchModel) and self.layer != NO_LAYER else None

    @property
    def engine(self) -> Engine | None:
        return Engine(self.model, self.bank, (self.layer,), self.progress) if self.bank else None

    def reading_for(self, concepts: Iterable[FoundConcept], examples: Dataset) -> Self:
        """Get ready to place those of these concepts that were found in it, and the subjects of pictures."""
        model = self.layered
        if model is None:
            return self
        dictionaries = [concept.dictionary for concept in concepts]
        layers = {dictionary.layer: None for dictionary in dictionaries if dictionary.weights == model.weights}
        sites = [model.site(layer) for layer in layers if layer != self.layer]
        for_subjects = subject_layer(model, examples) if shows_pictures(examples, model.preprocessor) else None
        optional = [for_subjects.site] if for_subjects else []
        return replace(self, model=model.with_heads(sites, optional)) if sites or optional else self

    def with_truth(self, examples: Dataset, truth: Truth) -> Self:
        bank = self.bank
        if bank and not truth.is_multilabel:
            bank = _with_labels(bank, examples, truth.labels.array)
        model = self.model.with_class_names(truth.class_names)
        swapped_in = model.without_heads() if isinstance(model, TorchModel) and examples.modality is TABLES else model
        return replace(self, model=model, swapped_in=swapped_in, bank=bank)

    def prepare(self, examples: int, changed: int, executor: Any) -> None:
        for layer, cache in self.layered.activations.caches.items() if self.layered else ():
            cache.capacity = _KEPT_BYTES if layer == self.layer else _KEPT_BYTES // 2
        self.model.expect(examples + self.model.choose_precision(changed, executor))

    def predict(self, examples: Dataset, positions: Sequence[int]) -> Prediction:
        """Run the audit's examples at these positions. Each label, and each cue, comes back to the same ones."""
        cache = self.model.cache
        rows: dict[int, Any] = {position: cache.get((AuditedModel, position)) for position in positions}
        if unknown := [position for position, row in rows.items() if row is None]:
            predictions = layer_predictions(self.model, examples.part(unknown), self.layer, self.progress)
            logits, classes = joined_predictions(predictions)
            for position, row, answer in zip(unknown, logits.numpy(), classes.tolist(), strict=True):
                rows[position] = row.copy(), answer
                cache.put((AuditedModel, position), rows[position], _ENTRY_BYTES + row.nbytes)
        values, answers = zip(*(rows[position] for position in positions), strict=True)
        return Prediction(torch.from_numpy(np.stack(values)), np.array(answers))

    def release(self) -> None:
        for cache in self.layered.activations.caches.values() if self.layered else ():
            cache.clear()
        self.model.cache.clear()


def _require_suited(model: Model, examples: Dataset) -> None:
    require_readable(model, examples)
    model.preprocessor.require_order_of(examples)
    if model.adapter.kind == "raw":
        raise ValueError(
            "An audit needs a classifier, and this model's outputs are plain numbers. Say what they are with output=, "
            "or call ics.intervene with each target instead."
        )


def _with_layer(model: Model, examples: Dataset, layer: Any, finding: bool) -> tuple[Model, str, str | None]:
    """Give the model with a layer to read, that layer's name, and the cause if no concepts can be found in it."""
    if layer is not None:
        assert isinstance(model, TorchModel)
        site = segmented_layer(model, examples, layer).site if finding else model.site(layer)
        return model.with_heads([site], []), site.name, None
    cause = "That needs the layers of a torch module."
    if isinstance(model, TorchModel) and has_layers(model.setup.module):
        try:
            site, obstacle = _site_to_find_in(model, examples) if finding else (model.site(None), None)
            return model.with_heads([site], []), site.name, obstacle
        except ValueError as error:
            if isinstance(error, ChangedError | MemoryError):
                raise
            cause = without_folders(str(error))
    model.check_repeatable(examples)
    if not model.deterministic:
        warn("The model is not deterministic in eval mode, so every count and effect includes its own noise.")
    return model, NO_LAYER, cause if finding else None


def _site_to_find_in(model: TorchModel, examples: Dataset) -> tuple[Site, str | None]:
    """If no layer suits, give the default one and the cause."""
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
