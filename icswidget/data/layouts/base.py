"""What the rest of icswidget may ask of one model-ready input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch

from icswidget.data.colours import neutral_level
from icswidget.data.fill import Fill
from icswidget.data.masking import Drawing, Features, Grid
from icswidget.data.preprocessor import Use
from icswidget.data.previews import Shown
from icswidget.support import limits
from icswidget.support.statistics import Array

Extent = Callable[[], tuple[float, float]]  # finds an input's lowest and highest value in all the examples


class Split(NamedTuple):
    """An input in features."""

    segments: torch.Tensor  # broadcasts against the input, and holds each value's feature, or -1 for none
    fill: torch.Tensor  # the input with every feature removed
    drawing: Drawing


@dataclass(frozen=True, eq=False)
class Layout(ABC):
    """One input's values, with what their axes mean."""

    values: torch.Tensor

    name: ClassVar[str]  # as `modality=` takes it
    splitting_advice: ClassVar[str] = "revel.Columns()"
    feature_choices: ClassVar[Sequence[Features]] = ()  # what the widget offers

    @classmethod
    def suits(cls, x: torch.Tensor, use: Use | None) -> bool:
        """Whether the input's shape, and what the model first does to it, show that it has this layout."""
        return False

    @classmethod
    def of(cls, x: torch.Tensor, use: Use | None) -> Self | None:
        """None if an input of this shape cannot have this layout."""
        return cls(x)

    @abstractmethod
    def preview(self) -> Shown: ...

    @abstractmethod
    def default_features(self, divisions: int) -> Features:
        """`divisions` is how many parts along each side of a picture the model's cost allows."""

    def default_fill(self, fill: Fill, extent: Extent) -> str | float:
        """It owes nothing to the example itself, or what it shares with the example could never be removed."""
        return "mean"

    @abstractmethod
    def split(self, features: Features, fill: Fill) -> Split | None:
        """None if these features do not suit it."""

    def laid_on(self, found: torch.Tensor) -> torch.Tensor:
        """A map over a layer's positions, with the axes of this input if it can be given them."""
        return found

    def shown_map(self, found: Array) -> Array | None:
        """What `laid_on` returned, as it is drawn over the preview. None if it does not lie on the input."""
        return None


@dataclass(frozen=True, eq=False)
class Field(Layout):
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

    def over_channels(self, segments: Array) -> torch.Tensor:
        """The feature of each position, in a shape that broadcasts against the input."""
        shape = [size if axis in self.axes else 1 for axis, size in enumerate(self.values.shape)]
        return torch.tensor(segments, device="cpu").reshape(shape)

    def blocks(self, grid: Grid) -> Array:
        """The feature of each position."""
        n, sides = grid.n, self.sides
        if n > min(sides):
            size = " x ".join(map(str, sides[::-1] if len(sides) == 2 else sides)) + "-point" * (len(sides) == 1)
            raise ValueError(f"{grid} is finer than the {size} {self.name}. Use Grid({min(sides)}) or less.")
        if n ** len(sides) > limits.FEATURES:
            raise ValueError(
                f"{grid} makes {n ** len(sides):,} features of a {self.name}, over the limit of {limits.FEATURES:,}. "
                f"Use Grid({round(limits.FEATURES ** (1 / len(sides)))}) or less."
            )
        return np.asarray(
            np.ravel_multi_index(np.ix_(*(np.arange(side) * n // side for side in sides)), [n] * len(sides))
        )

    def default_fill(self, fill: Fill, extent: Extent) -> str | float:
        return neutral_level(*extent()) if fill.background is None else "mean"

    def filled(self, fill: Fill) -> torch.Tensor:
        """The input with every feature removed."""
        arranged = self.arranged(self.values).double()
        if fill.is_named("mean") and fill.background is None:
            filled = arranged.mean(tuple(range(1, arranged.ndim)), keepdim=True).expand_as(arranged)
        elif fill.is_named("blur"):
            from scipy.ndimage import gaussian_filter

            filled = torch.tensor(gaussian_filter(arranged.numpy(), (0, *self.blur_radii)), device="cpu")
        else:
            return fill.as_values(self.values).to(self.values.dtype)
        return self.restored(filled).to(self.values.dtype)

    @property
    def blur_radii(self) -> list[float]:
        return [side / 12 for side in self.sides]
