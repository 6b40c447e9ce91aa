"""A concept given by items that show it. Its directions are those of probes that tell the items from negatives."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from icswidget.cav.definitions.base import CavConcept, Training
from icswidget.cav.directions import Directions, Untested
from icswidget.cav.items import Items, require_width
from icswidget.cav.probes import fit_cavs, resample, training_rows
from icswidget.data.dataset import Dataset
from icswidget.data.pictures import list_pictures
from icswidget.data.preprocessor import Preprocessor
from icswidget.effects.concept import Concept, read_edit
from icswidget.models.reading import as_dataset
from icswidget.support import limits

_POSITIVE_FOLDERS = ("positives", "positive", "pos")
_NEGATIVE_FOLDERS = ("negatives", "negative", "neg")


class ProbedConcept(CavConcept):
    @classmethod
    def parse(cls, name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool) -> Self:
        concept, notes = _with_folders_apart(given if isinstance(given, Concept) else Concept(given))
        items = read_items(concept.examples, f"the concept {name!r}", preprocessor, 2)
        edit = None if concept.edit is None else read_edit(name, concept.edit, preprocessor)
        if concept.negatives is not None:
            return cls(items, read_items(concept.negatives, f"the negatives of {name!r}", preprocessor, 2), notes, edit)
        if not has_negatives:
            raise ValueError(
                f"The concept {name!r} has nothing to be told apart from. Pass negatives= (items like its own, but "
                "without the concept), or give it its own with ics.Concept(examples, negatives=...)."
            )
        return cls(items, None, notes, edit)

    def directions(self, training: Training) -> Directions | Untested:
        if training.own_negatives:
            return probe_directions(training, training.items, training.own_negatives, set())
        assert training.common_negatives is not None
        return probe_directions(training, training.items, training.common_negatives.training, training.in_baseline)


def _with_folders_apart(concept: Concept) -> tuple[Concept, tuple[str, ...]]:
    """Take a subfolder of negatives, as banks of concepts have, out of the concept's items. Give any note too."""
    if not isinstance(concept.examples, str | os.PathLike):
        return concept, ()
    folder = Path(concept.examples).expanduser()
    if not folder.is_dir():
        return concept, ()
    subfolders = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    having = next((subfolders[name] for name in _POSITIVE_FOLDERS if name in subfolders), None)
    lacking = next((subfolders[name] for name in _NEGATIVE_FOLDERS if name in subfolders), None)
    if lacking is None:
        return concept, ()
    items = [path for path in list_pictures(folder) if not path.is_relative_to(lacking)]
    examples = having if having and all(path.is_relative_to(having) for path in items) else items
    if concept.negatives is None:
        return replace(concept, examples=examples, negatives=lacking), ()
    note = f"leaves out its subfolder {lacking.name!r}, for the negatives given."
    return replace(concept, examples=examples), (note,)


def probe_directions(
    training: Training, items: Items, negatives: Items, in_baseline: set[str]
) -> Directions | Untested:
    """Fit real and null probes that tell these items from these negatives."""
    name, space, fitting = training.name, training.space, training.fitting
    if isinstance(fitting.probe, str):
        raise ValueError(
            f"This loaded explainer's CAVs came from {fitting.probe}, which a file cannot hold, so "
            f"{name!r} cannot be fitted alike. Make a new ConceptExplainer."
        )
    if space not in negatives.features:
        raise ValueError(
            f"This explainer was loaded from a file, which does not hold its negatives at the layer {space.layer!r}. "
            f"Give {name!r} negatives of its own, with ics.Concept(examples, negatives=...)."
        )
    positive, negative = items.features[space], negatives.features[space]
    require_width(positive.shape[1], negative.shape[1], f"the concept {name!r}", space.layer)
    if _differ_unseen(items, negatives, in_baseline):
        return Untested("the model gets the very same inputs for its items as for its negatives", unseen=True)

    item_rows, negative_rows, notes = training_rows(name, items, negatives, in_baseline, fitting.augment)
    families = [(True, items.families[row]) for row in item_rows]
    families += [(False, negatives.families[row]) for row in negative_rows]
    numbers = {family: number for number, family in enumerate(dict.fromkeys(families))}
    groups = np.array([numbers[family] for family in families])
    size = 8 * len(groups) * fitting.bootstraps * (1 + fitting.permutations)
    limits.require_memory(size, f"Resampling the concept {name!r}", "Use fewer items or fewer permutations.")
    labels = np.arange(len(groups)) < len(item_rows)
    draws = resample(labels, groups, fitting.bootstraps, fitting.permutations, fitting.seed)
    features = torch.cat([positive[item_rows], negative[negative_rows].to(positive)]).to(training.device)
    try:
        directions = fit_cavs(features, draws, fitting.probe, fitting.seed, training.progress)
    except ValueError as error:
        raise type(error)(f"Cannot fit the concept {name!r} at the layer {space.layer!r}: {error}") from error
    shape = (-1,) if space.pooled else items.shapes[space]
    held_out = directions.held_out and directions.held_out._replace(items=item_rows, negatives=negative_rows)
    return replace(directions, notes=tuple(notes), shape=shape, dtype=positive.dtype, held_out=held_out)


def _differ_unseen(items: Items, negatives: Items, in_baseline: set[str]) -> bool:
    """Tell whether the two sides differ as the user gave them, and are the same once `preprocess` has been applied."""
    item_inputs = set(items.identities)
    negative_inputs = set(negatives.identities)
    are_same = negative_inputs <= item_inputs <= negative_inputs | in_baseline
    if not items.dataset or not negatives.dataset or len(negative_inputs) < 2 or not are_same:
        return False
    keys = [{dataset.key(index) for index in range(len(dataset))} for dataset in (items.dataset, negatives.dataset)]
    return keys[0].isdisjoint(keys[1])


def read_items(data: Any, title: str, preprocessor: Preprocessor, least: int) -> Dataset:
    dataset = as_dataset(data, title, preprocessor)
    if len(dataset) < least:
        noun = "items" if len(dataset) > 1 else "item"
        raise ValueError(
            f"{title} has only {len(dataset)} {noun}. Give it {least} at the very least, "
            "and 20 or more for a sound result."
        )
    if len(dataset) > limits.CONCEPT_ITEMS:
        raise ValueError(
            f"{title} has {len(dataset):,} items, over the limit of {limits.CONCEPT_ITEMS:,}. Use a sample."
        )
    return dataset
