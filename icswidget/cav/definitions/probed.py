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
from icswidget.cav.probes import fit_cavs
from icswidget.cav.resampling import resample, training_rows
from icswidget.data.dataset import Dataset
from icswidget.data.pictures import list_pictures
from icswidget.data.preprocessor import Preprocessor
from icswidget.effects.concept import Concept, read_edit
from icswidget.models.reading import as_dataset
from icswidget.support import limits

_SIDES = ("positives", "positive", "pos"), ("negatives", "negative", "neg")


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
        common = training.common_negatives
        assert common is not None
        return probe_directions(training, training.items, common.training, set(common.baseline.identities))


def _with_folders_apart(concept: Concept) -> tuple[Concept, tuple[str, ...]]:
    """A concept's folder may hold its negatives in a subfolder, as banks of concepts do. They are no items of it."""
    if (
        not isinstance(concept.examples, str | os.PathLike)
        or not (folder := Path(concept.examples).expanduser()).is_dir()
    ):
        return concept, ()
    inside = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    having, lacking = (next((inside[name] for name in names if name in inside), None) for names in _SIDES)
    if lacking is None:
        return concept, ()
    items = [path for path in list_pictures(folder) if not path.is_relative_to(lacking)]
    examples = having if having and all(path.is_relative_to(having) for path in items) else items
    if concept.negatives is not None:
        return replace(concept, examples=examples), (
            f"leaves out its subfolder {lacking.name!r}, for the negatives given.",
        )
    return replace(concept, examples=examples, negatives=lacking), ()


def probe_directions(
    training: Training, items: Items, negatives: Items, in_baseline: set[str]
) -> Directions | Untested:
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
    ours, theirs, notes = training_rows(name, items, negatives, in_baseline, fitting.augment)
    families = [(True, items.families[i]) for i in ours] + [(False, negatives.families[i]) for i in theirs]
    numbers = {family: number for number, family in enumerate(dict.fromkeys(families))}
    groups = np.array([numbers[family] for family in families])
    size = 8 * len(groups) * fitting.bootstraps * (1 + fitting.permutations)
    limits.require_memory(size, f"Resampling the concept {name!r}", "Use fewer items or fewer permutations.")
    labels = np.arange(len(groups)) < len(ours)
    draws = resample(labels, groups, fitting.bootstraps, fitting.permutations, fitting.seed)
    features = torch.cat([positive[ours], negative[theirs].to(positive)]).to(training.device)
    try:
        found = fit_cavs(features, draws, fitting.probe, fitting.seed, training.progress)
    except ValueError as error:
        raise type(error)(f"Cannot fit the concept {name!r} at the layer {space.layer!r}: {error}") from error
    return replace(
        found, notes=tuple(notes), shape=(-1,) if space.pooled else items.shapes[space], dtype=positive.dtype
    )


def _differ_unseen(items: Items, negatives: Items, in_baseline: set[str]) -> bool:
    """Whether the two sides differ as the user gave them, and are the same once `preprocess` has been applied."""
    ours, theirs = set(items.identities), set(negatives.identities)
    if not items.dataset or not negatives.dataset or len(theirs) < 2 or not theirs <= ours <= theirs | in_baseline:
        return False
    keys = [{dataset.key(index) for index in range(len(dataset))} for dataset in (items.dataset, negatives.dataset)]
    return not keys[0] & keys[1]


def read_items(data: Any, title: str, preprocessor: Preprocessor, least: int) -> Dataset:
    dataset = as_dataset(data, title, preprocessor)
    if len(dataset) < least:
        raise ValueError(
            f"{title} has only {len(dataset)} item{'s' * (len(dataset) > 1)}. Give it {least} at the very least, "
            "and 20 or more for a sound result."
        )
    if len(dataset) > limits.CONCEPT_ITEMS:
        raise ValueError(
            f"{title} has {len(dataset):,} items, over the limit of {limits.CONCEPT_ITEMS:,}. Use a sample."
        )
    return dataset
