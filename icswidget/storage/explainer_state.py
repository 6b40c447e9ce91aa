"""An explainer's state as the content of a file, and back. A file holds no code, and none of the concepts' items."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from icswidget.cav.bank import BankedConcept, ConceptBank
from icswidget.cav.definitions.base import ConceptFromFile
from icswidget.cav.directions import Directions, Draws, Probes, Space, Untested, map_draws
from icswidget.cav.distinctions import Distinctions
from icswidget.cav.engine import Engine, LoadedState, SavedModel
from icswidget.cav.item_effects.learning import complete_profiles
from icswidget.cav.items import Items, Negatives
from icswidget.cav.options import Fitting
from icswidget.cav.record import Distinction
from icswidget.data.dataset import ChangedError
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.tables.attributes import Attribute, Attributes
from icswidget.discovery.dictionary import Dictionary, FoundConcept
from icswidget.effects.concept import ConceptDefinition
from icswidget.explaining.discover import found_in
from icswidget.interventions.edits.saving import dump_edit, restore_edit
from icswidget.models.canary import Canary, canary_of, modality_named
from icswidget.models.fingerprint import saved_hash
from icswidget.models.torch_model import ModelSetup
from icswidget.storage.column_names import dump_label, restore_label
from icswidget.storage.explainer import (
    OutputName,
    SavedAnnotations,
    SavedCanary,
    SavedConcept,
    SavedDirections,
    SavedExplainer,
    SavedNegatives,
    SavedProbes,
)
from icswidget.storage.profiles import loaded_profile, saved_profile
from icswidget.storage.regions import SavedFound
from icswidget.support.progress import warn
from icswidget.support.versions import versions

_COMPARED = 12  # negatives, to see whether their activations are their inputs


def saved_explainer(state: Engine | LoadedState) -> SavedExplainer:
    """Whatever needs the concepts' own items is computed first, as they are not saved."""
    bank = state.bank
    preprocessor = state.setup.preprocessor
    columns = [dump_label(label) for label in preprocessor.columns] if preprocessor.columns else None
    model = _saved_model(state)
    progress = isinstance(state, Engine) and state.progress
    for layer in state.layers:  # a loaded explainer cannot draw the further nulls that many concepts need
        bank.directions_with_nulls(layer, bank.usual_nulls, progress)
        if isinstance(state, Engine):
            complete_profiles(state, layer)
    tables = bank.annotation_tables
    dictionaries = list(dict.fromkeys(concept.dictionary for concept in found_in(bank).values()))
    concepts = {
        name: _saved_concept(name, bank, list(tables), dictionaries, distinctions, progress)
        for name, distinctions in zip(bank.concepts, Distinctions(bank, preprocessor), strict=True)
    }
    modality = preprocessor.modality
    return SavedExplainer(
        fitting=bank.fitting.settings,
        layers=state.layers,
        spaces=list(bank.spaces.values()),
        negatives=_saved_negatives(bank.negatives, bank, preprocessor) if bank.negatives else None,
        concepts=concepts,
        annotations=[_saved_annotations(table, items, bank) for table, items in tables.items()],
        dictionaries=[dictionary.for_saving() for dictionary in dictionaries],
        weights=model.weights,
        canary=_saved_canary(model.canary) if model.canary else None,
        class_names=model.class_names,
        output="multilabel" if state.setup.multi_hot else cast(OutputName, state.setup.output),
        modality=dict(modality) if isinstance(modality, Mapping) else modality,
        grey=preprocessor.grey,
        columns=columns,
        versions=versions(),
    )


def _saved_model(state: Engine | LoadedState) -> SavedModel:
    if isinstance(state, LoadedState):
        return state.saved
    if state.saved and state.bank.from_file:
        return state.saved
    return SavedModel(saved_hash(state.setup.module), canary_of(state.torch_model), state.model.class_names)


def _saved_canary(canary: Canary) -> SavedCanary:
    return SavedCanary(canary.modality.name, canary.item, canary.input, canary.logits)


def _array(tensor: torch.Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    return tensor.detach().cpu().numpy()


def _saved_negatives(negatives: Negatives, bank: ConceptBank, preprocessor: Preprocessor) -> SavedNegatives:
    def by_layer(values: Mapping[Space, torch.Tensor]) -> dict[str, np.ndarray]:
        return {layer: _array(values[space]) for layer, space in bank.spaces.items() if space in values}

    try:
        for kind in ("mean", "median"):
            negatives.typical_input(kind, preprocessor)
    except ChangedError as error:
        warn(f"The file will lack the mean and median baselines. {error}")
    except ValueError:
        pass  # these items have no mean, and the baseline will say so
    training = negatives.training
    features = by_layer(training.features)
    return SavedNegatives(
        previews=training.previews,
        identities=training.identities,
        families=training.families,
        mean_output=None if negatives.mean_output is None else _array(negatives.mean_output),
        features={layer: rows for layer, rows in features.items() if not _are_inputs(rows, training, preprocessor)},
        baseline_identities=negatives.baseline.identities,
        averages=by_layer(negatives.averages),
        typical={kind: {key: _array(x) for key, x in sample.items()} for kind, sample in negatives.typical.items()},
        logits=None if training.logits is None else _array(training.logits),
    )


def _are_inputs(features: np.ndarray, items: Items, preprocessor: Preprocessor) -> bool:
    """In a linear model, what enters the classifier is the item itself, or it scaled. A file must not hold that."""
    if items.dataset is None:
        return False
    inputs = []
    for index in range(min(len(items.dataset), _COMPARED)):
        try:
            sample = preprocessor.sample(items.dataset, index)
        except ChangedError:
            return False
        if sum(part.numel() for part in sample.values()) != features.shape[1]:
            return False
        inputs.append(np.concatenate([_array(part).ravel() for part in sample.values()]))
    ours = np.array(inputs, float)
    ours -= ours.mean(0)
    theirs = features[: len(inputs)] - features[: len(inputs)].mean(0)
    sizes = np.linalg.norm(ours, axis=0) * np.linalg.norm(theirs, axis=0)
    return bool(np.all(np.abs((ours * theirs).sum(0)) >= 0.999 * sizes - 1e-9))


def _saved_concept(
    name: str,
    bank: ConceptBank,
    tables: list[Attributes],
    dictionaries: list[Dictionary],
    distinctions: list[Distinction] | None,
    progress: bool,
) -> SavedConcept:
    concept = bank.concepts[name]
    definition = concept.definition
    by_layer: dict[str, Directions | Untested] = {}
    for layer, space in bank.spaces.items():
        with suppress(ValueError):  # only a layer that is kept for maps can fail here, and its maps will say why
            by_layer[layer] = concept.extended.get(space) or bank.directions(name, layer, progress)
    first = next(iter(by_layer.values()))
    notes = [*(first.notes if first else ()), *definition.notes]
    edit = dump_edit(definition.edit) if definition.edit else None
    if definition.edit and not edit:
        notes.append("was saved without its edit, since a file holds no code, examples or names. Add it again.")
        warn(f"The concept {name!r} {notes[-1]}")
    attribute = definition.attribute
    found = definition.found
    return SavedConcept(
        previews=concept.items.previews,
        negative_previews=bank.negative_previews(name),
        distinctions=distinctions,
        identities=() if attribute else concept.items.identities,
        notes=notes,
        directions={layer: _saved_directions(directions) for layer, directions in by_layer.items() if directions},
        untested={layer: untested for layer, untested in by_layer.items() if isinstance(untested, Untested)},
        edit=edit,
        attribute=(tables.index(attribute.table), attribute.column, attribute.level) if attribute else None,
        found=SavedFound.of(found, dictionaries) if isinstance(found, FoundConcept) else None,
        profiles={space.layer: saved_profile(name, profile) for space, profile in concept.profiles.items()},
    )


def _saved_annotations(table: Attributes, items: Items, bank: ConceptBank) -> SavedAnnotations:
    """Adjusting needs every column, but neither the rows' order nor the names of columns that are no concepts."""
    assert items.logits is not None
    attributes = (concept.definition.attribute for concept in bank.concepts.values())
    used = {attribute.column for attribute in attributes if attribute and attribute.table is table}
    order = np.argsort(np.array(items.identities[: len(table.codes)]), kind="stable")
    return SavedAnnotations(
        columns=[name if place in used else f"column {place + 1}" for place, name in enumerate(table.columns)],
        codes=table.codes[order].astype(np.int16),
        labels=None if table.labels is None else table.labels[order],
        logits=_array(items.logits)[order],
        identities=[items.identities[row] for row in order],
        families=[items.families[row] for row in order],
    )


def _saved_directions(directions: Directions) -> SavedDirections:
    probes = None
    if directions.probes:
        offsets = map_draws(_array, directions.probes.offsets)
        fit = directions.probes
        probes = SavedProbes(
            offsets.real, offsets.null, fit.auc.real, fit.auc.null, fit.empty, fit.calibration, fit.fewest
        )
    return SavedDirections(
        real=_array(directions.weights.real),
        null=_array(directions.weights.null),
        shifts=None if directions.shifts is None else _array(directions.shifts),
        basis=None if directions.basis is None else _array(directions.basis),
        shape=directions.mean.reshape(directions.shape).shape,
        precision="float64" if directions.dtype == torch.float64 else "float32",
        probes=probes,
    )


def loaded_state(saved: SavedExplainer) -> LoadedState:
    """Its setup has no model and no `preprocess` yet."""
    spaces = {space.layer: space for space in saved.spaces}
    fitting = Fitting(**saved.fitting)
    tables = []
    for table in saved.annotations:
        items = Items(identities=table.identities, families=table.families, logits=torch.from_numpy(table.logits))
        tables.append((Attributes(table.columns, table.codes, table.labels), items))
    concepts = {}
    for name, concept in saved.concepts.items():
        if concept.found:
            concepts[name] = BankedConcept(ConceptDefinition(found=concept.found.concept(saved.dictionaries)))
        else:
            concepts[name] = _loaded_concept(concept, spaces, tables, fitting.nulls)
    negatives = _loaded_negatives(saved.negatives, spaces) if saved.negatives else None
    columns = [restore_label(label) for label in saved.columns] if saved.columns else None
    preprocessor = Preprocessor(grey=saved.grey, columns=columns, modality=saved.modality)
    setup = ModelSetup(None, preprocessor, saved.class_names, saved.output, None)
    canary = None
    if saved.canary:
        modality = modality_named(saved.canary.kind)
        canary = Canary(modality, saved.canary.item, list(saved.canary.input), list(saved.canary.logits))
    bank = ConceptBank(fitting, concepts, negatives, spaces)
    return LoadedState(setup, bank, tuple(saved.layers), SavedModel(saved.weights, canary, saved.class_names))


def _tensor(array: np.ndarray | None) -> torch.Tensor | None:
    return None if array is None else torch.from_numpy(array)


def _loaded_negatives(saved: SavedNegatives, spaces: Mapping[str, Space]) -> Negatives:
    def by_space(arrays: Mapping[str, np.ndarray]) -> dict[Space, torch.Tensor]:
        return {spaces[layer]: torch.from_numpy(array) for layer, array in arrays.items()}

    training = Items(None, saved.previews, saved.identities, by_space(saved.features), families=saved.families)
    return Negatives(
        dataset=None,
        training=replace(training, logits=_tensor(saved.logits)),
        baseline=Items(identities=saved.baseline_identities),
        averages=by_space(saved.averages),
        typical={
            kind: {key: torch.from_numpy(x) for key, x in sample.items()} for kind, sample in saved.typical.items()
        },
        mean_output=_tensor(saved.mean_output),
    )


def _loaded_concept(
    saved: SavedConcept, spaces: Mapping[str, Space], tables: list[tuple[Attributes, Items]], nulls: int
) -> BankedConcept:
    items = Items(identities=saved.identities)
    attribute = None
    if saved.attribute:
        place, column, level = saved.attribute
        table, items = tables[place]
        attribute = Attribute(table, column, level)
    edit = restore_edit(saved.edit) if saved.edit else None
    concept = BankedConcept(
        ConceptFromFile(notes=tuple(saved.notes), edit=edit, attribute=attribute, distinctions=saved.distinctions),
        replace(items, previews=saved.previews),
        Items(None, saved.negative_previews),
        {spaces[layer]: untested for layer, untested in saved.untested.items()},
        profiles={spaces[layer]: loaded_profile(profile) for layer, profile in saved.profiles.items()},
    )
    for layer, saved_directions in saved.directions.items():
        directions = _loaded_directions(saved_directions)
        if len(directions.weights.null) > nulls:
            concept.extended[spaces[layer]] = directions
            directions = directions.with_nulls(nulls)
        concept.directions[spaces[layer]] = directions
    return concept


def _loaded_directions(saved: SavedDirections) -> Directions:
    probes = None
    if fit := saved.probes:
        offsets = map_draws(torch.from_numpy, Draws(fit.real_offsets, fit.null_offsets))
        probes = Probes(offsets, Draws(fit.real_auc, fit.null_auc), fit.empty, fit.calibration, fit.fewest)
    return Directions(
        map_draws(torch.from_numpy, Draws(saved.real, saved.null)),
        _tensor(saved.basis),
        probes,
        shape=tuple(saved.shape),
        dtype=getattr(torch, saved.precision),
        shifts=_tensor(saved.shifts),
    )
