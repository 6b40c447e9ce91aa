"""A concept given by items that show it. Its directions are those of probes that tell the items from negatives."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from icswidget.concepts.directions import Directions
from icswidget.concepts.items import require_width
from icswidget.concepts.probes import fit_cavs
from icswidget.concepts.resampling import resample, training_rows
from icswidget.concepts.sources.base import ConceptSource, Training, not_in_file
from icswidget.inputs.reading import as_source
from icswidget.inputs.sources import Source
from icswidget.support import limits


@dataclass(frozen=True, eq=False)
class Concept:
    """One thing against another: `examples` are told from these `negatives`, and not from the common ones."""

    examples: Any
    negatives: Any = None


class ProbedConcept(ConceptSource):
    @classmethod
    def parse(cls, name: str, given: Any, preprocess: Any, has_negatives: bool) -> Self:
        concept = given if isinstance(given, Concept) else Concept(given)
        items = read_items(concept.examples, f"the concept {name!r}", preprocess, 2)
        if concept.negatives is not None:
            return cls(items, read_items(concept.negatives, f"the negatives of {name!r}", preprocess, 2))
        if not has_negatives:
            raise ValueError(
                f"The concept {name!r} has nothing to be told apart from. Pass negatives= (assorted items without the "
                "concept), or give it its own with ics.Concept(examples, negatives=...)."
            )
        return cls(items)

    def directions(self, training: Training) -> Directions:
        name, space, fitting, items = training.name, training.space, training.fitting, training.items
        if isinstance(fitting.probe, str):
            raise ValueError(
                f"This loaded explainer's CAVs came from {fitting.probe}, which a file cannot hold, so "
                f"{name!r} cannot be fitted alike. Make a new ConceptExplainer."
            )
        negatives, in_baseline = training.own_negatives, set[str]()
        if negatives is None:
            assert training.common_negatives is not None
            negatives = training.common_negatives.training
            in_baseline = set(training.common_negatives.baseline.identities)
        if space not in negatives.features:
            raise not_in_file(space.layer)
        positive, negative = items.features[space], negatives.features[space]
        require_width(positive.shape[1], negative.shape[1], f"the concept {name!r}", space.layer)
        ours, theirs, notes = training_rows(name, items.identities, negatives.identities, in_baseline, fitting.augment)
        identities = [items.identities[i] for i in ours] + [negatives.identities[i] for i in theirs]
        numbers = {identity: number for number, identity in enumerate(dict.fromkeys(identities))}
        groups = np.array([numbers[identity] for identity in identities])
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


def read_items(data: Any, title: str, preprocess: Any, least: int) -> Source:
    source = as_source(data, title, preprocess)
    if len(source) < least:
        raise ValueError(
            f"{title} has only {len(source)} item{'s' * (len(source) > 1)}. Give it {least} at the very least, "
            "and 20 or more for a sound result."
        )
    if len(source) > limits.CONCEPT_ITEMS:
        raise ValueError(
            f"{title} has {len(source):,} items, over the limit of {limits.CONCEPT_ITEMS:,}. Use a sample."
        )
    return source
