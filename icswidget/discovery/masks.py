"""Finding concepts in some examples: the masks that they have there, and which examples may check them."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import torch

from icswidget.data.copies import kinship
from icswidget.data.dataset import Dataset, Lazy, Store
from icswidget.data.identity import digest
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.dictionary import ComponentMap, Dictionary, FoundConcept, Tally
from icswidget.discovery.fitting import LocatedExample, fit_dictionary, locate, shuffled
from icswidget.discovery.layer_choice import SegmentedLayer, segmented_layer
from icswidget.discovery.regions import ConceptRegions
from icswidget.discovery.segmenters.base import Patch, Segmenter
from icswidget.models.torch_model import TorchModel
from icswidget.support import limits
from icswidget.support.checks import integer
from icswidget.support.progress import warn
from icswidget.support.wording import plural

MOST_CHECKED = 200

Pair = tuple[Patch, Patch]  # a region, and its control


@dataclass(frozen=True, eq=False)
class ConceptMasks:
    dictionary: Dictionary
    segmenter: Segmenter
    located: Sequence[LocatedExample]
    seed: int

    @classmethod
    def of(
        cls, model: TorchModel, dictionary: Dictionary, examples: Dataset, seed: int, progress: bool
    ) -> "ConceptMasks":
        layer = segmented_layer(model, examples, dictionary.layer, bool(dictionary.groups))
        return cls(
            dictionary, layer.segmenter.filling(dictionary.fill), locate(model, layer, dictionary, progress), seed
        )

    def carried_to(self, preprocessor: Preprocessor) -> "ConceptMasks":
        """Place the same regions of the same examples as a model with this preprocessor gets them."""
        segmenter = self.segmenter.counterpart(preprocessor)
        located = [
            example._replace(regions=self.segmenter.carried(example.regions, index, segmenter))
            for index, example in enumerate(self.located)
        ]
        return ConceptMasks(self.dictionary, segmenter, located, self.seed)

    @cached_property
    def maps(self) -> list[ComponentMap]:
        return [example.regions for example in self.located]

    @property
    def present(self) -> list[int]:
        """The components that lie in any of the examples."""
        labels = {label for component_map in self.maps for label in np.unique(component_map.labels).tolist()}
        return sorted(labels - {-1})

    @cached_property
    def order(self) -> list[int]:
        return shuffled(self.segmenter.dataset, self.seed)

    @cached_property
    def took_part(self) -> list[bool]:
        """Whether each example shaped the dictionary."""
        fitted = set(self.dictionary.fitted_to)
        return [example.identity in fitted for example in self.located]

    @cached_property
    def held_out(self) -> list[int]:
        """Examples that took no part in the fit, and are no near-copy of one that did, or of each other."""
        fitted = self.dictionary.fitted_to
        fresh = [index for index in self.order if not self.took_part[index]][: 2 * MOST_CHECKED]
        sketches: list[torch.Tensor | None] = [None] * len(fitted)
        if self.dictionary.sketches is not None:
            sketches = list(torch.tensor(self.dictionary.sketches, device="cpu"))
        sketches += [self.located[index].sketch for index in fresh]
        identities = [*fitted, *(self.located[index].identity for index in fresh)]
        families = kinship(identities, sketches).families
        taken = set(families[: len(fitted)])
        chosen = []
        for index, family in zip(fresh, families[len(fitted) :], strict=True):
            if family not in taken:
                chosen.append(index)
                taken.add(family)
        return chosen[:MOST_CHECKED]

    def regions(self, concept: FoundConcept) -> ConceptRegions:
        segmenter = self.segmenter
        examples = segmenter.dataset
        name = examples.modality.shown_as(examples.load(0), segmenter.key, segmenter.preprocessor)
        return ConceptRegions(concept, segmenter.unit, name, self.maps, tallies=self._tallies(concept))

    def _tallies(self, concept: FoundConcept) -> list[Sequence[Tally]]:
        if not self.dictionary.groups:
            return []
        group_of_row = np.array([component_map.labels.max() for component_map in self.maps])
        groups = self.dictionary.groups
        return [self.segmenter.tallies(groups[member], group_of_row == member) for member in concept.members]

    def patches(self, concept: FoundConcept, examples: Sequence[int]) -> list[Pair]:
        """Give the region and its control, for each of these examples that has the concept."""
        donors = [0]  # only a table's regions are covered with another example's values
        if self.dictionary.groups:
            donors = [index for index in self.order if not self.maps[index].of(concept).any()]
        if not donors:
            return []
        pairs = []
        for index in examples:
            units = self.maps[index].of(concept)
            if not units.any():
                continue
            own_seed = int.from_bytes(digest([self.segmenter.dataset.key(index), concept.members]))
            rng = np.random.default_rng([self.seed, own_seed])
            donor = donors[rng.integers(len(donors))]
            pairs.append((Patch(index, units, donor), Patch(index, self.segmenter.elsewhere(units, rng), donor)))
        return pairs

    def without(self, concept: FoundConcept) -> Dataset:
        """Give every example with the concept covered. Each is made only when it is looked at."""
        examples = self.segmenter.dataset

        def covered(index: int) -> Any:
            pairs = self.patches(concept, [index])
            patch = pairs[0][0] if pairs else Patch(index, np.zeros_like(self.maps[index].labels, bool))
            return self.segmenter.covered([patch]).load(0)

        items = Store(Lazy(len(self.maps), covered), private=True)
        return Dataset.of(examples.title, self.segmenter.edited_modality, items, examples.names)


DEFAULT_COUNT = 6


def check_count(n: object) -> int:
    return integer("n, the number of concepts,", n, 2, limits.DISCOVERED)


def find_concepts(
    model: TorchModel, layer: SegmentedLayer, n: int, seed: int, progress: bool
) -> tuple[list[FoundConcept], ConceptMasks]:
    """Give the concepts that the examples hold, with the most stable first. The model must read the layer."""
    dictionary = fit_dictionary(model, layer, n, seed, progress)
    masks = ConceptMasks(dictionary, layer.segmenter, locate(model, layer, dictionary, progress), seed)
    present = masks.present
    if not present:
        raise ValueError(
            f"At the layer {dictionary.layer!r} the examples are all alike: they fall into one group. "
            "Give examples that differ, or choose another layer with layer=."
        )
    if len(present) < n:
        warn(f"These examples hold only {plural(len(present), 'concept')} at the layer {dictionary.layer!r}, not {n}.")
    present.sort(key=lambda member: -dictionary.stability[member])
    return [FoundConcept(dictionary, (member,)) for member in present], masks


def is_numbered(name: str) -> bool:
    """Say whether a concept still has the name that it was found under. In an audit, that may end in its model's."""
    return re.fullmatch(r"concept \d+( of .*)?", name) is not None


def numbered(concepts: Sequence[FoundConcept], taken: Container[str] = ()) -> dict[str, FoundConcept]:
    """Name them "concept 1" and so on, passing over names that are `taken`."""
    names = (f"concept {number}" for number in count(1))
    free = (name for name in names if name not in taken)
    return dict(zip(free, concepts, strict=False))
