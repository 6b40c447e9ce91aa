"""What discovery may ask of a kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from icswidget.data.dataset import Dataset, Lazy, Store
from icswidget.data.modalities.base import Modality
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.dictionary import ComponentMap, Dictionary, Group, grown, stretched
from icswidget.storage.discovery import Unit
from icswidget.support.statistics import Array

_PEAK = 0.05  # the share of an example's units from which a concept's strength is taken


class Units(NamedTuple):
    """An example's activation, unit by unit, with the fields of `Regions` that say where the units are."""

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
    """How a layer's positions lie on the examples of one source, and how to cover them there. It runs no model."""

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
        """`activation` has its channels last. `alike` is equal for examples of one shape."""

    @abstractmethod
    def covered(self, patches: Sequence[Patch]) -> Dataset:
        """For each patch, its example without it."""

    @abstractmethod
    def pasted(self, patches: Sequence[Patch], onto: Self) -> Dataset:
        """For each patch, its partner in `onto` with it."""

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

    def regions(self, units: Units, dictionary: Dictionary) -> ComponentMap:
        amounts = dictionary.factors.amounts(units.rows)
        labels = strongest(amounts)
        own = np.sort(amounts * (labels[:, None] == np.arange(amounts.shape[1])), axis=0)
        strength = own[-max(1, round(_PEAK * len(own))) :].mean(0)
        if dictionary.floors is not None:
            floors = np.stack([stretched(one, units.values.shape[:-1]).ravel() for one in dictionary.floors])
            labels[intensity(units.rows, amounts) < floors[labels, range(len(labels))]] = -1
        labels = labels.reshape(units.values.shape[:-1])
        for member, region in [(i, grown(labels == i, halo)) for i, halo in enumerate(dictionary.halos) if halo]:
            labels[region] = member
        return ComponentMap(labels, strength, *units[1:])

    def _made(self, onto: Self, patches: Sequence[Patch], make: Callable[[Patch], Any]) -> Dataset:
        items = Store(Lazy(len(patches), lambda i: make(patches[i])), private=True)
        names = [self.dataset.names[patch.example] for patch in patches]
        return Dataset.of(f"{self.dataset.title}, with a region covered or pasted", onto.edited_modality, items, names)


def strongest(amounts: Array) -> Array:
    return np.where(amounts.max(1) > 0, amounts.argmax(1), -1).astype(np.int8)


def intensity(rows: Array, amounts: Array) -> Array:
    """Each unit's amount of its strongest component, at the activation's own scale."""
    return amounts.max(1) * np.linalg.norm(rows, axis=1)
