"""An explainer's state as the content of a file, and back."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from icswidget.cav.bank import BankedConcept, ConceptBank
from icswidget.cav.definitions.base import ConceptFromFile
from icswidget.cav.definitions.discovered import DiscoveredConcept
from icswidget.cav.directions import Directions, Draws, Probes, Untested, each
from icswidget.cav.distinctions import Distinctions
from icswidget.cav.engine import Engine, Loaded, SavedModel
from icswidget.cav.items import Fitting, Items, Negatives
from icswidget.cav.space import Space
from icswidget.data.attributes import Attribute, Attributes
from icswidget.data.dataset import ChangedError
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.saving import (
    dictionaries_of,
    dump_dictionary,
    dump_found,
    restore_dictionary,
    restore_found,
)
from icswidget.interventions.edits.saving import dump_edit, restore_edit
from icswidget.models.canary import Canary, canary_of, modality_named
from icswidget.models.fingerprint import saved_hash
from icswidget.models.torch_model import ModelSetup
from icswidget.storage import explainer as schema
from icswidget.storage.labels import dump_label, restore_label
from icswidget.storage.parts import Distinction
from icswidget.support.progress import warn
from icswidget.support.versions import versions

_COMPARED = 12  # negatives, to see whether their activations are their inputs


def dump_fitting(fitting: Fitting) -> schema.SavedFitting:
    return {
        "pool": "mean" if fitting.pool == "mean" else "none",
        "channel_axis": fitting.channel_axis,
        "probe": fitting.probe_name,
        "augment": fitting.augment,
        "bootstraps": fitting.bootstraps,
        "permutations": fitting.permutations,
        "seed": fitting.seed,
    }


def dump_explainer(state: Engine | Loaded) -> schema.SavedExplainer:
    """Whatever needs the concepts' own items is computed first, as they are not saved."""
    bank, preprocessor = state.bank, state.setup.preprocessor
    columns = preprocessor.columns and [dump_label(label) for label in preprocessor.columns]
    if isinstance(state, Loaded) or (state.saved and bank.from_file):
        model = state.saved
    else:
        model = SavedModel(saved_hash(state.setup.module), canary_of(state.model), state.model.class_names)
    assert model is not None
    for layer in state.layers:  # a loaded explainer cannot draw the further nulls that many concepts need
        bank.tested(
            layer,
            bank.fitting.nulls_for(len(bank.concepts), 0.05, "holm"),
            isinstance(state, Engine) and state.progress,
        )
    tables = {one.definition.attribute.table: one.items for one in bank.concepts.values() if one.definition.attribute}
    progress, dictionaries = isinstance(state, Loaded) or state.progress, dictionaries_of(bank.found.values())
    return {
        "fitting": dump_fitting(bank.fitting),
        "layers": state.layers,
        "spaces": [{"layer": s.layer, "channel": s.channel, "pooled": s.pooled} for s in bank.spaces.values()],
        "negatives": _dump_negatives(bank.negatives, bank, preprocessor) if bank.negatives else None,
        "concepts": {
            name: _dump_concept(name, bank, list(tables), apart, progress)
            for name, apart in zip(bank.concepts, Distinctions(bank, preprocessor), strict=True)
        },
        "dictionaries": [dump_dictionary(dictionary) for dictionary in dictionaries],
        "annotations": [_dump_annotations(table, items, bank) for table, items in tables.items()],
        "weights": model.weights,
        "witness": _dump_witness(model.witness) if model.witness else None,
        "class_names": model.class_names,
        "output": "multilabel" if state.setup.multi_hot else state.setup.output,  # type: ignore[typeddict-item]
        "modality": dict(preprocessor.modality)
        if isinstance(preprocessor.modality, Mapping)
        else preprocessor.modality,
        "grey": preprocessor.grey,
        "columns": columns,
        "versions": versions(),
    }


def _array(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().cpu().numpy()


def _dump_negatives(negatives: Negatives, bank: ConceptBank, preprocessor: Preprocessor) -> schema.SavedNegatives:
    def by_layer(values: Mapping[Space, torch.Tensor]) -> dict[str, np.ndarray]:
        return {layer: _array(values[space]) for layer, space in bank.spaces.items() if space in values}

    try:
        for kind in ("mean", "median"):
            negatives.typical_input(kind, preprocessor)
    except ChangedError as error:
        warn(f"The file will lack the mean and median baselines. {error}")
    except ValueError:
        pass  # these items have no mean, and the baseline will say so
    return {
        "previews": negatives.training.previews,
        "identities": negatives.training.identities,
        "families": negatives.training.families,
        "mean_output": None if negatives.mean_output is None else _array(negatives.mean_output),
        "features": {
            layer: features
            for layer, features in by_layer(negatives.training.features).items()
            if not _are_inputs(features, negatives.training, preprocessor)
        },
        "baseline_identities": negatives.baseline.identities,
        "averages": by_layer(negatives.averages),
        "typical": {kind: {k: _array(v) for k, v in sample.items()} for kind, sample in negatives.typical.items()},
    }


def _are_inputs(features: np.ndarray, items: Items, preprocessor: Preprocessor) -> bool:
    """In a linear model, what enters the classifier is the item itself, or it scaled. A file must not hold that."""
    if items.dataset is None:
        return False
    with suppress(ChangedError):
        first = preprocessor.sample(items.dataset, 0)
        if sum(part.numel() for part in first.values()) != features.shape[1]:
            return False
        samples = (preprocessor.sample(items.dataset, index) for index in range(min(len(items.dataset), _COMPARED)))
        inputs = np.stack([np.concatenate([_array(part).ravel() for part in sample.values()]) for sample in samples])
        ours, theirs = (values - values.mean(0) for values in (inputs.astype(float), features[: len(inputs)]))
        sizes = np.linalg.norm(ours, axis=0) * np.linalg.norm(theirs, axis=0)
        return bool(np.all(np.abs((ours * theirs).sum(0)) >= 0.999 * sizes - 1e-9))
    return False


def _dump_concept(
    name: str, bank: ConceptBank, tables: list[Attributes], apart: list[Distinction] | None, progress: bool
) -> schema.SavedConcept:
    concept, found = bank.concepts[name], dict[str, Directions | Untested]()
    for layer, space in bank.spaces.items():
        with suppress(ValueError):  # only a layer that is kept for maps can fail here, and its maps will say why
            found[layer] = concept.extended.get(space) or bank.directions(name, layer, progress)
    dataset, first = concept.definition, next(iter(found.values()))
    notes, attribute = [*(first.notes if first else ()), *dataset.notes], dataset.attribute
    edit = dump_edit(dataset.edit) if dataset.edit else None
    if dataset.edit and not edit:
        notes.append("was saved without its edit, since a file holds no code, examples or names. Add it again.")
        warn(f"The concept {name!r} {notes[-1]}")
    return {
        "previews": concept.items.previews,
        "negative_previews": bank.negative_previews(name),
        "distinctions": apart,
        "identities": () if attribute else concept.items.identities,
        "notes": notes,
        "directions": {layer: _dump_directions(one) for layer, one in found.items() if one},
        "untested": {
            layer: {"reason": one.reason, "unseen": one.unseen}
            for layer, one in found.items()
            if isinstance(one, Untested)
        },
        "edit": edit,
        "attribute": (tables.index(attribute.table), attribute.column, attribute.level) if attribute else None,
        "found": dump_found(dataset.found, dictionaries_of(bank.found.values())) if dataset.found else None,
    }


def _dump_annotations(table: Attributes, items: Items, bank: ConceptBank) -> schema.SavedAnnotations:
    """Adjusting needs every column, but neither the rows' order nor the names of columns that are no concepts."""
    assert items.logits is not None
    attributes = (concept.definition.attribute for concept in bank.concepts.values())
    used = {attribute.column for attribute in attributes if attribute and attribute.table is table}
    order = np.argsort(np.array(items.identities[: len(table.codes)]), kind="stable")
    return {
        "columns": [name if place in used else f"column {place + 1}" for place, name in enumerate(table.columns)],
        "codes": table.codes[order].astype(np.int16),
        "labels": None if table.labels is None else table.labels[order],
        "logits": _array(items.logits)[order],
        "identities": [items.identities[row] for row in order],
        "families": [items.families[row] for row in order],
    }


def _dump_directions(directions: Directions) -> schema.SavedDirections:
    return {
        "real": _array(directions.weights.real),
        "null": _array(directions.weights.null),
        "shifts": None if directions.shifts is None else _array(directions.shifts),
        "basis": None if directions.basis is None else _array(directions.basis),
        "shape": directions.mean.reshape(directions.shape).shape,
        "precision": "float64" if directions.dtype == torch.float64 else "float32",
        "probes": _dump_probes(directions.probes) if directions.probes else None,
    }


def _dump_probes(probes: Probes) -> schema.SavedProbes:
    return {
        "real_offsets": _array(probes.offsets.real),
        "null_offsets": _array(probes.offsets.null),
        "real_auc": probes.auc.real,
        "null_auc": probes.auc.null,
        "empty": probes.empty,
        "calibration": probes.calibration,
        "fewest": probes.fewest,
    }


def _dump_witness(witness: Canary) -> schema.SavedWitness:
    return {"kind": witness.modality.name, "item": witness.item, "input": witness.input, "logits": witness.logits}


def restore_explainer(saved: schema.SavedExplainer) -> Loaded:
    """Its setup has no model and no `preprocess` yet."""
    spaces = {space["layer"]: Space(space["layer"], space["channel"], space["pooled"]) for space in saved["spaces"]}

    def by_space(arrays: dict[str, np.ndarray]) -> dict[Space, torch.Tensor]:
        return {spaces[layer]: torch.from_numpy(array) for layer, array in arrays.items()}

    tables = [
        (
            Attributes(one["columns"], one["codes"], one["labels"]),
            Items(identities=one["identities"], families=one["families"], logits=torch.from_numpy(one["logits"])),
        )
        for one in saved["annotations"]
    ]
    nulls = saved["fitting"]["bootstraps"] * saved["fitting"]["permutations"]
    dictionaries = [restore_dictionary(dictionary) for dictionary in saved["dictionaries"]]
    concepts = {
        name: BankedConcept(DiscoveredConcept(found=restore_found(one["found"], dictionaries)), Items(), None)
        if one["found"]
        else _restore_concept(one, spaces, tables, nulls)
        for name, one in saved["concepts"].items()
    }
    common, fit, seen = saved["negatives"], saved["fitting"], saved["witness"]
    negatives = common and Negatives(
        None,
        Items(None, common["previews"], common["identities"], by_space(common["features"]), {}, common["families"]),
        Items(identities=common["baseline_identities"]),
        by_space(common["averages"]),
        {kind: {k: torch.from_numpy(v) for k, v in sample.items()} for kind, sample in common["typical"].items()},
        None if common["mean_output"] is None else torch.from_numpy(common["mean_output"]),
    )
    fitting = Fitting(
        fit["pool"],
        fit["channel_axis"],
        fit["probe"],
        fit["augment"],
        fit["bootstraps"],
        fit["permutations"],
        fit["seed"],
    )
    columns = [restore_label(label) for label in saved["columns"]] if saved["columns"] else None
    preprocessor = Preprocessor(grey=saved["grey"], columns=columns, modality=saved["modality"])
    setup = ModelSetup(None, preprocessor, saved["class_names"], saved["output"], None)
    witness = seen and Canary(modality_named(seen["kind"]), seen["item"], list(seen["input"]), list(seen["logits"]))
    bank = ConceptBank(fitting, concepts, negatives, spaces)
    return Loaded(setup, bank, tuple(saved["layers"]), SavedModel(saved["weights"], witness, saved["class_names"]))


def _restore_concept(
    saved: schema.SavedConcept, spaces: Mapping[str, Space], tables: list[tuple[Attributes, Items]], nulls: int
) -> BankedConcept:
    items, attribute = Items(identities=saved["identities"]), None
    if place := saved["attribute"]:
        attribute, items = Attribute(tables[place[0]][0], *place[1:]), tables[place[0]][1]
    edit = restore_edit(saved["edit"]) if saved["edit"] else None
    concept = BankedConcept(
        ConceptFromFile(
            notes=tuple(saved["notes"]), edit=edit, attribute=attribute, distinctions=saved["distinctions"]
        ),
        replace(items, previews=saved["previews"]),
        Items(None, saved["negative_previews"]),
        {spaces[layer]: Untested(one["reason"], one["unseen"]) for layer, one in saved["untested"].items()},
    )
    for layer, directions in saved["directions"].items():
        found = concept.found[spaces[layer]] = _restore_directions(directions)
        if len(found.weights.null) > nulls:
            concept.extended[spaces[layer]], concept.found[spaces[layer]] = found, found.with_nulls(nulls)
    return concept


def _restore_directions(saved: schema.SavedDirections) -> Directions:
    found = saved["probes"]
    probes = found and Probes(
        each(torch.from_numpy, Draws(found["real_offsets"], found["null_offsets"])),
        Draws(found["real_auc"], found["null_auc"]),
        found["empty"],
        found["calibration"],
        found["fewest"],
    )
    return Directions(
        each(torch.from_numpy, Draws(saved["real"], saved["null"])),
        None if saved["basis"] is None else torch.from_numpy(saved["basis"]),
        probes,
        shape=tuple(saved["shape"]),
        dtype=getattr(torch, saved["precision"]),
        shifts=None if saved["shifts"] is None else torch.from_numpy(saved["shifts"]),
    )
