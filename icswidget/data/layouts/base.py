"""What the rest of icswidget may ask of one model-ready input."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import torch

from icswidget.data.display import Shown
from icswidget.data.preprocessor import Use
from icswidget.support.statistics import Array


@dataclass(frozen=True, eq=False)
class Layout(ABC):
    """One input's values, with what their axes mean."""

    values: torch.Tensor

    name: ClassVar[str]  # as `modality=` takes it

    @classmethod
    def suits(cls, x: torch.Tensor, use: Use | None) -> bool:
        """Whether the input's shape, and what the model first does to it, show that it has this layout."""
        return False

    @classmethod
    def of(cls, x: torch.Tensor, use: Use | None) -> Self | None:
        """The input with this layout, or None if its shape cannot have it."""
        return cls(x)

    @abstractmethod
    def preview(self) -> Shown: ...

    def laid_on(self, layer_map: torch.Tensor) -> torch.Tensor:
        """A map over a layer's positions, with the axes of this input if it can be given them."""
        return layer_map

    def shown_map(self, layer_map: Array) -> Array | None:
        """What `laid_on` returned, as it is drawn over the preview. None if it does not lie on the input."""
        return None


@dataclass(frozen=True, eq=False)
class GridLayout(Layout):
    """Channels of values that lie along time or in space."""

    axes: tuple[int, ...] = ()  # those of the positions

    def arranged(self, x: torch.Tensor) -> torch.Tensor:
        """Values in the input's shape, as (channels, *positions)."""
        moved = x.movedim(self.axes, tuple(range(-len(self.axes), 0)))
        return moved.reshape(-1, *self.sides)

    def restored(self, arranged: torch.Tensor) -> torch.Tensor:
        """The reverse of `arranged`."""
        channels = [size for axis, size in enumerate(self.values.shape) if axis not in self.axes]
        return arranged.reshape(*channels, *self.sides).movedim(tuple(range(-len(self.axes), 0)), self.axes)

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(self.values.shape[axis] for axis in self.axes)

    def over_channels(self, positions: Array) -> torch.Tensor:
        """A value for each position, in a shape that broadcasts against the input."""
        shape = [size if axis in self.axes else 1 for axis, size in enumerate(self.values.shape)]
        return torch.tensor(positions, device="cpu").reshape(shape)
