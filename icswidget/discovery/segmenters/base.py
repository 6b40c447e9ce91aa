"""What discovery may ask of a kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from icswidget.data.dataset import Dataset
from icswidget.data.identity import digest
from icswidget.data.modality import Modality
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.dictionary import ComponentMap, Dictionary, Group, Tally, grown
from icswidget.interventions.imputers.covering import PictureFill
from icswidget.interventions.regions import Mask, Regions, stretched
from icswidget.interventions.replacing import Replace
from icswidget.support.statistics import Array

Unit = Literal["cell", "word", "column"]

_PEAK = 0.05  # the share of an example's units from which a concept's strength is taken


class Units(NamedTuple):
    """An example's activation, unit by unit, with the fields of `ComponentMap` that say where the units are."""

    values: Array  # (*units, channels)
    sides: tuple[int, ...]
    words: Sequence[str] = ()
    owners: Sequence[int] = ()

    @property
    def rows(self) -> Array:
        return self.values.reshape(-1, self.values.shape[-1])


class Patch(NamedTuple):
    """Some units of one example."""

    example: int
    units: Array
    partner: int = 0  # the example that it is pasted onto, or for a table, the row whose values cover it


@dataclass(eq=False)
class Segmenter(ABC):
    """How a layer's positions lie on the examples of one dataset, and how to cover them there. It runs no model."""

    dataset: Dataset
    preprocessor: Preprocessor
    key: str = ""  # the model's argument that the positions lie on

    unit: ClassVar[Unit]
    always_centred: ClassVar[bool] = False

    @property
    def label(self) -> str:
        """With an item's key, it tells apart all that a set of units can mean."""
        return self.key

    @property
    def edited_modality(self) -> Modality:
        return self.dataset.modality

    @abstractmethod
    def units(self, index: int, activation: Array, alike: Hashable) -> Units:
        """Split an activation, whose channels come last. `alike` is equal for examples of one shape."""

    @abstractmethod
    def covering(self, patches: Sequence[Patch]) -> Replace:
        """What takes each patch out of its example."""

    @abstractmethod
    def pasting(self, patches: Sequence[Patch], onto: Self) -> Replace:
        """What puts each patch into its partner."""

    def filling(self, fill: PictureFill) -> Self:
        """The same, but covering any pictures with this fill."""
        return self

    def second_way(self) -> Self | None:
        """The same, but covering with another fill, if this one's may itself upset the model."""
        return None

    def covered(self, patches: Sequence[Patch]) -> Dataset:
        """For each patch, its example without it. An item's key is known without making the item."""
        edited = self._replaced(self.covering(patches), patches, self, [patch.example for patch in patches])
        return edited.with_keys(lambda index: self._key(patches[index], None))

    def pasted(self, patches: Sequence[Patch], onto: Self) -> Dataset:
        """For each patch, its partner in `onto` with it. An item's key is known without making the item."""
        edited = self._replaced(self.pasting(patches, onto), patches, onto, [patch.partner for patch in patches])
        return edited.with_keys(lambda index: self._key(patches[index], onto))

    def _item(self, index: int) -> Any:
        """An example in the `edited_modality`."""
        return self.dataset.load(index)

    def _replaced(self, replacement: Replace, patches: Sequence[Patch], owner: Self, indices: list[int]) -> Dataset:
        """The replacement, made in these examples of the `owner`'s. Each is named after its patch's example."""
        names = [self.dataset.names[patch.example] for patch in patches]
        items = Dataset.lazy(self.dataset.title, owner.edited_modality, names, lambda i: owner._item(indices[i]))
        return replacement.apply(items, owner.preprocessor).dataset

    def _key(self, patch: Patch, onto: Self | None) -> bytes:
        """A key from all that the item is made of. Its `preprocess` is left out, so it holds for one model."""
        content = [type(self).__name__, self.label, onto is None, self.dataset.key(patch.example), patch.units]
        if onto is not None:
            content += [onto.label, onto.dataset.key(patch.partner)]
        elif self.unit == "column":
            content.append(self.dataset.key(patch.partner))
        return digest(content)

    def takes(self, index: int, onto: Self, partner: int) -> bool:
        """Whether a patch of this example can be pasted onto that one."""
        return True

    def counterpart(self, preprocessor: Preprocessor) -> Self:
        """The same examples, as another model gets them."""
        return type(self)(self.dataset, preprocessor, self.key)

    def carried(self, regions: ComponentMap, index: int, to: Self) -> ComponentMap:
        """An example's regions on its `counterpart`. A ValueError says why they cannot be placed there."""
        return regions

    def release(self) -> None:  # noqa: B027
        """Let go of what was kept only for speed."""

    def elsewhere(self, units: Array, rng: np.random.Generator) -> Array:
        """The control: as many units, and as far as possible other ones."""
        chosen = np.zeros_like(units)
        chosen[np.argsort(units + rng.random(len(units)))[: units.sum()]] = True
        return chosen

    def all_alike(self, indices: Sequence[int]) -> bool:
        """Whether these examples, though not equal, are one and the same but for noise."""
        return False

    def groups(self, indices: Sequence[int], labels: Array, n: int) -> Sequence[Group]:
        """Where the unit is a whole example: what sets apart those of each component."""
        return ()

    def tallies(self, group: Group, inside: Array) -> Sequence[Tally]:
        """Count the examples that each of a group's clauses holds for. `inside` marks the group's own."""
        return ()

    def regions(self, units: Units, dictionary: Dictionary) -> ComponentMap:
        amounts = dictionary.factors.amounts(units.rows)
        labels = strongest(amounts)
        winning = np.where(labels[:, None] == np.arange(amounts.shape[1]), amounts, 0)
        peak = max(1, round(_PEAK * len(labels)))
        strength = np.sort(winning, axis=0)[-peak:].mean(0)
        grid = units.values.shape[:-1]
        if dictionary.floors is not None:
            floors = np.stack([stretched(floor, grid).ravel() for floor in dictionary.floors])
            labels[_intensity(units.rows, amounts) < floors[labels, range(len(labels))]] = -1
        labels = labels.reshape(grid)
        # All are widened from their cores, before any is drawn over another.
        widened = {member: grown(labels == member, halo) for member, halo in enumerate(dictionary.halos) if halo}
        for member, region in widened.items():
            labels[region] = member
        return ComponentMap(labels, strength, units.sides, units.words, units.owners)


@dataclass(frozen=True, eq=False)
class PatchRegions(Regions):
    """A region for each patch."""

    patches: Sequence[Patch]
    place: Callable[[Patch, Any], Mask | None]  # from a patch and the key of an input, to its mask there

    def mask(self, index: int, key: Any, part: Any) -> Mask | None:
        return self.place(self.patches[index], key)


def strongest(amounts: Array) -> Array:
    """Each unit's strongest component, or -1 if it has none."""
    return np.where(amounts.max(1) > 0, amounts.argmax(1), -1).astype(np.int8)


def _intensity(rows: Array, amounts: Array) -> Array:
    """Each unit's amount of its strongest component, at the activation's own scale."""
    return amounts.max(1) * np.linalg.norm(rows, axis=1)
