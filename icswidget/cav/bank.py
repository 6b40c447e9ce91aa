"""The concept bank: named concepts with their features and directions. It runs no model, and it is never changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np
import torch

from icswidget.cav.definitions.base import CavConcept, ConceptFromFile, Training
from icswidget.cav.directions import Directions, Untested
from icswidget.cav.items import Items, Negatives
from icswidget.cav.options import ROUND, Fitting
from icswidget.cav.space import Space
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.data.tables.attributes import Attributes
from icswidget.effects.concept import ConceptDefinition
from icswidget.support.checks import check_name, nearest
from icswidget.support.limits import require_memory
from icswidget.support.progress import duration, track, warn

_FEWER = "Use fewer concepts or fewer items."


@dataclass(frozen=True, eq=False)
class BankedConcept:
    definition: ConceptDefinition
    items: Items = field(default_factory=Items)
    own_negatives: Items | None = None
    # Directions follow from the features alone, so they are found when first needed and then remembered.
    found: dict[Space, Directions | Untested] = field(default_factory=dict)
    extended: dict[Space, Directions] = field(default_factory=dict)  # the same with further nulls, for many tests


@dataclass(frozen=True, eq=False)
class ConceptBank:
    """Each edit returns a new bank."""

    fitting: Fitting
    concepts: Mapping[str, BankedConcept]
    negatives: Negatives | None
    spaces: Mapping[str, Space] = field(default_factory=dict)  # by layer, also those that maps are drawn from
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))  # where the statistics run

    @property
    def definitions(self) -> list[tuple[str, ConceptDefinition]]:
        """Equal for two banks that hold the same concepts under the same names, whatever they are fitted to."""
        return [(name, concept.definition) for name, concept in self.concepts.items()]

    @property
    def annotation_tables(self) -> dict[Attributes, Items]:
        """Each table that some of the concepts come from, with its items."""
        annotated = [(concept.definition.attribute, concept.items) for concept in self.concepts.values()]
        return {attribute.table: items for attribute, items in annotated if attribute}

    @property
    def from_file(self) -> bool:
        """Whether some part came from a file, and so cannot be fitted again."""
        saved = any(isinstance(concept.definition, ConceptFromFile) for concept in self.concepts.values())
        return saved or (self.negatives is not None and self.negatives.dataset is None)

    @property
    def data(self) -> list[Dataset]:
        """All that the concepts were read from. Annotated concepts share their items, which are listed once."""
        common = [self.negatives.dataset] if self.negatives and self.negatives.dataset else []
        own = [dataset for concept in self.concepts.values() for dataset in concept.definition.data]
        return list(dict.fromkeys(own + common))

    @property
    def item_sets(self) -> list[Items]:
        """All that probes are fitted to."""
        sets = [items for concept in self.concepts.values() for items in (concept.items, concept.own_negatives)]
        return [items for items in (*sets, self.negatives and self.negatives.training) if items]

    def unread(self, layer: str) -> int:
        """How many passes of the model it would take, at most, to fit the concepts at this layer."""
        unread = {items.dataset for items in self.item_sets if self.spaces.get(layer) not in items.features}
        return sum(len(dataset or ()) for dataset in unread) * (1 + self.fitting.augment)

    def _fit(self, name: str, space: Space, fitting: Fitting, progress: bool) -> Directions | Untested:
        concept, began = self.concepts[name], perf_counter()
        if not isinstance(concept.definition, CavConcept):
            return Untested(concept.definition.why_no_cav)
        given = concept.items, concept.own_negatives, self.negatives, fitting
        found = concept.definition.directions(Training(name, space, *given, self.device, progress))
        return found and replace(found.to(self.device), seconds=perf_counter() - began)

    def directions(self, name: str, layer: str, progress: bool) -> Directions | Untested:
        concept, space = self.concepts[self.known(name)], self.spaces[layer]
        if space not in concept.found:
            found = self._fit(name, space, self.fitting, progress)
            for note in found.notes if found and not concept.found else ():
                warn(f"The concept {name!r} {note}")
            concept.found[space] = found
        return concept.found[space]

    def scored(self, layer: str, progress: bool) -> dict[str, Directions]:
        """The concepts that have directions at this layer, and so get an ICS."""
        return {name: found for name in self.concepts if (found := self.directions(name, layer, progress))}

    def required(self, name: str, layer: str, progress: bool) -> Directions:
        if isinstance(found := self.directions(name, layer, progress), Untested):
            raise ValueError(f"The concept {name!r} has no CAV and no map: {found.reason}.")
        return found

    def fit(self, layers: Sequence[str], progress: bool) -> None:
        """Find all directions at these layers. The first fit shows what time and memory the rest will take."""
        todo = [
            (name, layer)
            for name, concept in self.concepts.items()
            for layer in layers
            if self.spaces[layer] not in concept.found
        ]
        while todo and not (first := self.directions(*todo.pop(0), progress)):
            pass
        if not todo or not first:
            return
        require_memory(len(todo) * first.nbytes, f"Fitting {len(self.concepts):,} concepts", _FEWER)
        seconds, nulls = len(todo) * first.seconds, self.fitting.nulls_for(len(self.concepts), 0.05, "holm")
        further = f", then up to {duration(seconds * (nulls / self.fitting.nulls - 1))} for further nulls"
        label = f"Fitting concept vectors (about {duration(seconds)}{further * (nulls > self.fitting.nulls)})"
        with track(label, len(todo), progress) as advance:
            for name, layer in todo:
                self.directions(name, layer, progress)
                advance(1)

    def tested(self, layer: str, nulls: int, progress: bool) -> list[Directions | Untested]:
        """All concepts' directions. One whose AUC beats all of its first nulls gets further ones, up to `nulls`."""
        space, first = self.spaces[layer], self.fitting.nulls
        found = {name: self.directions(name, layer, progress) for name in self.concepts}
        wanting = {name: one for name, one in found.items() if nulls > first and one and one.beats_first_nulls(first)}
        have = {name: self.concepts[name].extended.get(space, one) for name, one in wanting.items()}
        todo = {
            name: range(len(one.weights.null), nulls, ROUND)
            for name, one in have.items()
            if len(one.weights.null) < nulls and self.concepts[name].items.dataset
        }
        one_round = replace(self.fitting, bootstraps=ROUND // 10, permutations=10)
        growth = {name: (nulls - todo[name].start) / first for name in todo}
        size = sum(have[name].weights.null[:first].nbytes * by for name, by in growth.items())
        require_memory(size, f"Drawing further nulls for {len(todo):,} concepts", _FEWER)
        label = f"Drawing further nulls (about {duration(sum(have[name].seconds * by for name, by in growth.items()))})"
        with track(label, sum(map(len, todo.values())), progress and bool(todo)) as advance:
            for name, starts in todo.items():
                rounds = []
                for start in starts:
                    seed = int(np.random.SeedSequence([self.fitting.seed, start]).generate_state(1)[0])
                    rounds.append(self._fit(name, space, replace(one_round, seed=seed), False))
                    advance(1)
                have[name] = have[name].with_nulls(nulls, [one for one in rounds if one])
                self.concepts[name].extended[space] = have[name]
        return [have[name].with_nulls(nulls) if name in have else one for name, one in found.items()]

    def negative_previews(self, name: str) -> Sequence[Preview]:
        negatives = self.concepts[name].own_negatives or (self.negatives and self.negatives.training)
        return negatives.previews if negatives else ()

    def known(self, name: str) -> str:
        if name not in self.concepts:
            raise ValueError(f"There is no concept {name!r}. {nearest(str(name), self.concepts)}")
        return name

    def free(self, name: str) -> str:
        if check_name(name) in self.concepts:
            raise ValueError(f"There is already a concept {name!r}. Choose another name, or remove that one first.")
        return name

    def with_concept(self, name: str, concept: BankedConcept) -> "ConceptBank":
        return replace(self, concepts={**self.concepts, self.free(name): concept})

    def renamed(self, name: str, new_name: str) -> "ConceptBank":
        if self.known(name) != new_name:
            self.free(new_name)
        return replace(self, concepts={new_name if key == name else key: one for key, one in self.concepts.items()})

    def without(self, name: str) -> "ConceptBank":
        if list(self.concepts) == [self.known(name)]:
            raise ValueError(f"{name!r} is the only concept. Add another before removing it.")
        return replace(self, concepts={key: concept for key, concept in self.concepts.items() if key != name})

    def only(self, names: Iterable[str]) -> "ConceptBank":
        """These concepts, in this order."""
        return replace(self, concepts={name: self.concepts[name] for name in names})

    def with_cavs_only(self) -> "ConceptBank":
        """Leave out the concepts that are only an edit, or that were found."""
        return self.only(name for name, definition in self.definitions if isinstance(definition, CavConcept))

    def to(self, device: torch.device) -> "ConceptBank":
        concepts = {
            name: replace(
                concept,
                found={space: found and found.to(device) for space, found in concept.found.items()},
                extended={space: found.to(device) for space, found in concept.extended.items()},
            )
            for name, concept in self.concepts.items()
        }
        return replace(self, concepts=concepts, device=device)
