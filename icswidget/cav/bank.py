"""The concept bank: named concepts with their features and directions. It holds no model, and it is never changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np
import torch

from icswidget.cav.definitions.base import CavConcept, ConceptFromFile, Training
from icswidget.cav.directions import Directions, Space, Untested
from icswidget.cav.item_effects.profile import Profile
from icswidget.cav.items import FeatureReader, Items, Negatives
from icswidget.cav.options import NULLS_PER_ROUND, Fitting
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.tables.attributes import Attributes
from icswidget.effects.concept import ConceptDefinition
from icswidget.models.layers import NO_LAYER, NO_LAYER_CAUSE
from icswidget.models.model import Model
from icswidget.support.checks import check_name, nearest
from icswidget.support.limits import require_memory
from icswidget.support.progress import duration, track, warn

_FEWER = "Use fewer concepts or fewer items."


@dataclass(frozen=True, eq=False)
class BankedConcept:
    """A concept's definition, with the features of its items and its directions."""

    definition: ConceptDefinition
    items: Items = field(default_factory=Items)
    own_negatives: Items | None = None
    # Directions follow from the features alone, so they are fitted when first needed and then remembered.
    directions: dict[Space, Directions | Untested] = field(default_factory=dict)
    extended: dict[Space, Directions] = field(default_factory=dict)  # the same with further nulls, for many tests
    profiles: dict[Space, Profile] = field(default_factory=dict)  # for the effect of a concept that has only items

    @classmethod
    def unread(cls, definition: ConceptDefinition, preprocessor: Preprocessor) -> "BankedConcept":
        """Make one whose items have previews, but no features yet."""
        if definition.attribute and definition.items:
            sides = [definition.items.take(np.flatnonzero(definition.attribute.has == side)) for side in (1, 0)]
            having, lacking = (Items.unread(side, preprocessor).previews for side in sides)
            return cls(definition, Items(definition.items, having), Items(None, lacking))
        items = Items.unread(definition.items, preprocessor)
        negatives = Items.unread(definition.negatives, preprocessor) if definition.negatives else None
        return cls(definition, items, negatives)

    def to(self, device: torch.device) -> "BankedConcept":
        directions = {space: fit and fit.to(device) for space, fit in self.directions.items()}
        extended = {space: fit.to(device) for space, fit in self.extended.items()}
        return replace(self, directions=directions, extended=extended)


@dataclass(frozen=True, eq=False)
class ConceptBank:
    """The concepts of one explainer. Each change returns a new bank."""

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
    def negative_data(self) -> Dataset | None:
        """The common negatives as they were given. A bank from a file lacks them."""
        return self.negatives.dataset if self.negatives else None

    @property
    def data(self) -> list[Dataset]:
        """All that the concepts were read from. Annotated concepts share their items, which are listed once."""
        datasets = [dataset for concept in self.concepts.values() for dataset in concept.definition.data]
        if self.negative_data:
            datasets.append(self.negative_data)
        return list(dict.fromkeys(datasets))

    @property
    def item_sets(self) -> list[Items]:
        """All that probes are fitted to."""
        sets = [items for concept in self.concepts.values() for items in (concept.items, concept.own_negatives)]
        return [items for items in (*sets, self.negatives and self.negatives.training) if items]

    def unread(self, layer: str) -> int:
        """Count the passes of the model that it would take, at most, to fit the concepts at this layer."""
        unread = {items.dataset for items in self.item_sets if self.spaces.get(layer) not in items.features}
        return sum(len(dataset or ()) for dataset in unread) * (1 + self.fitting.augment)

    def read(self, reader: FeatureReader) -> "ConceptBank":
        """Give all items the features that they lack in the reader's spaces."""
        for by_key in {id(items.by_key): items.by_key for items in self.item_sets}.values():
            reader.known.update(by_key)  # once each, since hundreds of annotated concepts may share one
        negatives = self.negatives and self.negatives.with_baseline(reader)

        annotated: dict[Dataset | None, Items] = {}  # the columns of a table share their items
        for concept in self.concepts.values():
            dataset = concept.items.dataset
            if concept.definition.attribute and dataset and dataset not in annotated:
                annotated[dataset] = concept.items.read(reader)

        if negatives:
            training = negatives.training
            for items in annotated.values():  # they serve as the common negatives too, if the user gave none
                training = training.taken_from(items)
            negatives = replace(negatives, training=training.read(reader))

        concepts = {}
        for name, concept in self.concepts.items():
            shared = annotated.get(concept.items.dataset)
            concepts[name] = BankedConcept(
                concept.definition,
                concept.items.taken_from(shared) if shared else concept.items.read(reader),
                concept.own_negatives and concept.own_negatives.read(reader),
                dict(concept.directions),
                dict(concept.extended),
                dict(concept.profiles),
            )
        return replace(self, concepts=concepts, negatives=negatives)

    def with_outputs(self, model: Model, progress: bool) -> "ConceptBank":
        """Give the annotated items their logits. That is all that a model with no layers can tell of any item."""
        annotated: dict[Dataset | None, Items] = {}  # the columns of a table share their items
        concepts = dict(self.concepts)
        for name, concept in self.concepts.items():
            items = concept.items
            if concept.definition.attribute and items.logits is None:
                if items.dataset not in annotated:
                    annotated[items.dataset] = items.with_outputs(model, progress)
                concepts[name] = replace(concept, items=items.taken_from(annotated[items.dataset]))
        return replace(self, concepts=concepts)

    def _fit(self, name: str, space: Space, fitting: Fitting, progress: bool) -> Directions | Untested:
        concept = self.concepts[name]
        if not isinstance(concept.definition, CavConcept):
            return Untested(concept.definition.why_no_cav)
        began = perf_counter()
        training = Training(
            name, space, concept.items, concept.own_negatives, self.negatives, fitting, self.device, progress
        )
        directions = concept.definition.directions(training)
        if not directions:
            return directions
        return replace(directions.to(self.device), seconds=perf_counter() - began)

    def directions(self, name: str, layer: str, progress: bool) -> Directions | Untested:
        """Give a concept's directions, and fit them if that has not been done. Its first fit gives its warnings."""
        concept = self.concepts[self.known(name)]
        if layer == NO_LAYER:
            return Untested(NO_LAYER_CAUSE)
        space = self.spaces[layer]
        if space not in concept.directions:
            directions = self._fit(name, space, self.fitting, progress)
            if directions and not concept.directions:
                for note in directions.notes:
                    warn(f"The concept {name!r} {note}")
            concept.directions[space] = directions
        return concept.directions[space]

    def scored(self, layer: str, progress: bool) -> dict[str, Directions]:
        """Give the directions of the concepts that have some at this layer, and so get an ICS."""
        by_name = {name: self.directions(name, layer, progress) for name in self.concepts}
        return {name: directions for name, directions in by_name.items() if directions}

    def require_directions(self, name: str, layer: str, progress: bool) -> Directions:
        directions = self.directions(name, layer, progress)
        if isinstance(directions, Untested):
            raise ValueError(f"The concept {name!r} has no CAV and no map: {directions.reason}.")
        return directions

    def fit(self, layers: Sequence[str], progress: bool) -> None:
        """Find all directions at these layers. The first fit shows what time and memory the rest will take."""
        todo = [
            (name, layer)
            for name, concept in self.concepts.items()
            for layer in layers
            if self.spaces[layer] not in concept.directions
        ]
        first = None
        while todo and not first:
            first = self.directions(*todo.pop(0), progress)
        if not todo or not first:
            return
        require_memory(len(todo) * first.nbytes, f"Fitting {len(self.concepts):,} concepts", _FEWER)
        seconds = len(todo) * first.seconds
        estimate = f"about {duration(seconds)}"
        growth = self.usual_nulls / self.fitting.nulls - 1
        if growth > 0:
            estimate += f", then up to {duration(seconds * growth)} for further nulls"
        with track(f"Fitting concept vectors ({estimate})", len(todo), progress) as advance:
            for name, layer in todo:
                self.directions(name, layer, progress)
                advance(1)

    @property
    def usual_nulls(self) -> int:
        """The most nulls that a concept gets under the default `alpha` and `correction`."""
        return self.fitting.nulls_for(len(self.concepts), 0.05, "holm")

    def directions_with_nulls(self, layer: str, nulls: int, progress: bool) -> list[Directions | Untested]:
        """Give all concepts' directions. One whose AUC beats all of its first nulls gets more, up to `nulls`."""
        space = self.spaces[layer]
        first = self.fitting.nulls
        by_name = {name: self.directions(name, layer, progress) for name in self.concepts}
        promising = {
            name: self.concepts[name].extended.get(space, directions)
            for name, directions in by_name.items()
            if nulls > first and directions and directions.beats_first_nulls(first)
        }
        too_few = {
            name: directions
            for name, directions in promising.items()
            if len(directions.weights.null) < nulls and self.concepts[name].items.dataset
        }
        self._draw_further_nulls(too_few, space, nulls, progress)
        for name, directions in promising.items():
            by_name[name] = self.concepts[name].extended.get(space, directions).with_nulls(nulls)
        return list(by_name.values())

    def _draw_further_nulls(self, so_far: Mapping[str, Directions], space: Space, nulls: int, progress: bool) -> None:
        """Extend these concepts' directions to `nulls`, in rounds that each have their own seed."""
        first = self.fitting.nulls
        starts = {
            name: range(len(directions.weights.null), nulls, NULLS_PER_ROUND) for name, directions in so_far.items()
        }
        growth = {name: (nulls - starts[name].start) / first for name in so_far}
        size = sum(so_far[name].weights.null[:first].nbytes * growth[name] for name in so_far)
        seconds = sum(so_far[name].seconds * growth[name] for name in so_far)
        require_memory(size, f"Drawing further nulls for {len(so_far):,} concepts", _FEWER)
        one_round = replace(self.fitting, bootstraps=NULLS_PER_ROUND // 10, permutations=10)
        label = f"Drawing further nulls (about {duration(seconds)})"
        with track(label, sum(map(len, starts.values())), progress and bool(so_far)) as advance:
            for name, directions in so_far.items():
                rounds = []
                for start in starts[name]:
                    seed = int(np.random.SeedSequence([self.fitting.seed, start]).generate_state(1)[0])
                    if further := self._fit(name, space, replace(one_round, seed=seed), progress=False):
                        rounds.append(further)
                    advance(1)
                self.concepts[name].extended[space] = directions.with_nulls(nulls, rounds)

    def negative_previews(self, name: str) -> Sequence[Preview]:
        negatives = self.concepts[name].own_negatives or (self.negatives and self.negatives.training)
        return negatives.previews if negatives else ()

    def known(self, name: str) -> str:
        """Return the name, or refuse it if no concept has it."""
        if name not in self.concepts:
            raise ValueError(f"There is no concept {name!r}. {nearest(str(name), self.concepts)}")
        return name

    def free(self, name: str) -> str:
        """Return the name, or refuse it if a new concept cannot have it."""
        if check_name(name) in self.concepts:
            raise ValueError(f"There is already a concept {name!r}. Choose another name, or remove that one first.")
        return name

    def with_concept(self, name: str, concept: BankedConcept) -> "ConceptBank":
        return replace(self, concepts={**self.concepts, self.free(name): concept})

    def renamed(self, name: str, new_name: str) -> "ConceptBank":
        if self.known(name) != new_name:
            self.free(new_name)
        concepts = {new_name if key == name else key: concept for key, concept in self.concepts.items()}
        return replace(self, concepts=concepts)

    def without(self, name: str) -> "ConceptBank":
        if list(self.concepts) == [self.known(name)]:
            raise ValueError(f"{name!r} is the only concept. Add another before removing it.")
        return self.only(key for key in self.concepts if key != name)

    def only(self, names: Iterable[str]) -> "ConceptBank":
        """Keep these concepts, in this order."""
        return replace(self, concepts={name: self.concepts[name] for name in names})

    def with_cavs_only(self) -> "ConceptBank":
        """Leave out the concepts that are only an edit, or that were found."""
        return self.only(name for name, definition in self.definitions if isinstance(definition, CavConcept))

    def to(self, device: torch.device) -> "ConceptBank":
        concepts = {name: concept.to(device) for name, concept in self.concepts.items()}
        return replace(self, concepts=concepts, device=device)
