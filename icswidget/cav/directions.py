"""A concept's directions at one layer, the null directions that show what chance gives, and the space they live in."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import torch
from msgspec import Struct

from icswidget.models.head import Head
from icswidget.models.layers import by_position, position_shape
from icswidget.support.algebra import times, times_transposed
from icswidget.support.records import Index, Record
from icswidget.support.statistics import Array, permutation_p

T = TypeVar("T")


class Space(Struct, frozen=True):
    """The space that a layer's CAVs live in.

    Pooled, a CAV is one vector of channels, tiled over P positions and divided by sqrt(P) to keep its length.
    """

    layer: str
    channel: Index | None  # the axis in one example's activation; None without positions, or when it is not known
    pooled: bool

    def features(self, a: torch.Tensor) -> torch.Tensor:
        """Turn activations into (n, d). Their product with a CAV, times `gain`, is the product with the tiled CAV."""
        if self.pooled:
            return by_position(a, self.channel).mean(1)
        return a.flatten(1) if a.ndim > 1 else a[:, None]

    def gain(self, shape: Sequence[int]) -> float:
        return math.sqrt(math.prod(position_shape(tuple(shape), self.channel))) if self.pooled else 1.0

    def spread(self, vectors: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
        """Turn CAVs (k, d) into directions among activations: (k, *shape)."""
        if not self.pooled or self.channel is None:
            return vectors.reshape(-1, *shape)
        view = [size if axis == self.channel else 1 for axis, size in enumerate(shape)]
        return (vectors / self.gain(shape)).reshape(-1, *view).expand(-1, *shape)

    def resized(self, a: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
        """Resize one activation, with its mean at every position. A sequence keeps its first (class) token."""
        if a.shape == tuple(shape):
            return a
        if self.channel is None or a.ndim != len(shape) or a.shape[self.channel] != shape[self.channel]:
            raise ValueError(
                f"At the layer {self.layer!r} activations have different shapes, {tuple(a.shape)} and {tuple(shape)}. "
                "Make preprocess give every input one size."
            )
        rows = by_position(a[None], self.channel)[0]
        positions = position_shape(tuple(shape), self.channel)
        sequence = len(positions) == 1 and len(rows) > 1
        result = (rows[1:] if sequence else rows).mean(0).repeat(*positions, 1)
        if sequence:
            result[0] = rows[0]
        return result.movedim(-1, self.channel)


def space_of(head: Head, pooled: bool, channel_axis: int | None) -> Space:
    """Find the space of a head's layer. `channel_axis` counts the batch axis, as the user sees the tensor."""
    call = head.site.call
    ndim = head.ndim
    if ndim <= 2:
        return Space(head.name, None, pooled)
    if channel_axis is not None:
        if not -ndim <= channel_axis < ndim or channel_axis % ndim == head.axis:
            raise ValueError(
                f"channel_axis={channel_axis} is the batch axis of the layer {head.name!r}, "
                f"or none of its {ndim} axes. "
                "Use 1 for channels first, or -1 for channels last."
            )
        axis: int | None = channel_axis % ndim
    else:
        axis = call.input_axis if head.site.before else call.channel_axis
    if axis is None or axis == head.axis:
        if pooled:
            raise ValueError(
                f"Which axis of the layer {head.name!r}, of shape {call.shape} for two inputs, holds its channels "
                'cannot be told. Pass channel_axis=1 (first) or -1 (last), or pool="none".'
            )
        return Space(head.name, None, pooled)
    return Space(head.name, axis - 1 if axis > head.axis else axis, pooled)


class Draws(NamedTuple, Generic[T]):
    """Something of each real direction, and the same of each null one."""

    real: T
    null: T


def map_draws(function: Callable[..., T], *draws: Draws[Any]) -> Draws[T]:
    """Apply a function to the real parts, and then to the null parts."""
    return Draws(function(*(part.real for part in draws)), function(*(part.null for part in draws)))


@dataclass(frozen=True)
class Probes:
    """The evidence of the linear classifiers that some directions came from."""

    offsets: Draws[torch.Tensor]  # x . direction + offset is the distance of features x from the classifier's plane
    auc: Draws[Array]  # on held-out items
    empty: int = 0  # how many were regularised to nothing
    calibration: tuple[float, float] = (0.0, 0.0)  # slope and intercept, from a distance to a log likelihood ratio
    fewest: int = 2  # the number of different items on the smaller side


class HeldOut(NamedTuple):
    """The rows that some probes were fitted to, and how far apart the probes put the two sides when held out."""

    items: list[int]
    negatives: list[int]
    gap: float
    separation: float  # the gap, in standard deviations


class Untested(Record, frozen=True):
    """Stands for the directions of a concept that has none, and so has no ICS. It is false."""

    reason: str
    unseen: bool = False  # its items and its negatives are the same to the model

    def __bool__(self) -> Literal[False]:
        return False


@dataclass(frozen=True)
class Directions:
    """Unit vectors in float64: `bootstraps` real ones, and `permutations` times as many null ones or more."""

    weights: Draws[torch.Tensor]  # (draws, d), or with a basis (draws, n)
    basis: torch.Tensor | None = None  # (n, d): wide directions are kept as sums of its rows
    probes: Probes | None = None
    notes: tuple[str, ...] = ()  # each follows "The concept <name>"
    shape: tuple[int, ...] = (-1,)  # the shape and type in which the user gets one
    dtype: torch.dtype = torch.float32
    seconds: float = 0.0  # what they took to find; it feeds estimates of time, never a result
    # In the form of `weights`: the items' mean features less the negatives', for all of them and for each resample.
    shifts: torch.Tensor | None = None
    held_out: HeldOut | None = None  # a file does not keep it

    def to(self, device: torch.device) -> "Directions":
        def moved(values: torch.Tensor) -> torch.Tensor:
            return values.to(device)

        probes = self.probes and replace(self.probes, offsets=map_draws(moved, self.probes.offsets))
        basis, shifts = (None if values is None else moved(values) for values in (self.basis, self.shifts))
        return replace(self, weights=map_draws(moved, self.weights), basis=basis, probes=probes, shifts=shifts)

    def with_nulls(self, count: int, further: Sequence["Directions"] = ()) -> "Directions":
        """Keep the first `count` of its own null directions and of those of `further` fits to the same items."""
        assert self.probes is not None
        weights, offsets, auc = self.weights.null, self.probes.offsets.null, self.auc.null
        if further:
            weights = torch.cat([weights, *(fit.weights.null for fit in further)])
            offsets = torch.cat([offsets, *(fit.probes.offsets.null for fit in further if fit.probes)])
            auc = np.concatenate([auc, *(fit.auc.null for fit in further)])
        probes = replace(
            self.probes, offsets=Draws(self.probes.offsets.real, offsets[:count]), auc=Draws(self.auc.real, auc[:count])
        )
        return replace(self, weights=Draws(self.weights.real, weights[:count]), probes=probes)

    def beats_first_nulls(self, count: int) -> bool:
        """Tell whether its AUC is above that of all of them. Only then can further nulls change a verdict."""
        return bool(permutation_p(self.auc.real.mean(), self.auc.null[:count]) * (1 + count) < 1.5)

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in (*self.weights, self.basis, self.shifts) if values is not None)

    def coordinates(self, x: torch.Tensor) -> torch.Tensor:
        """Put (m, d) in the form whose products with `weights` are those with the directions."""
        x = x.to(self.weights.real.device)
        return x.double() if self.basis is None else times_transposed(x, self.basis)

    def project(self, x: torch.Tensor) -> Draws[torch.Tensor]:
        """Project (m, d) on every direction, giving (m, draws)."""
        coordinates = self.coordinates(x)
        return map_draws(lambda weights: coordinates @ weights.T, self.weights)

    def vectors(self, weights: torch.Tensor) -> torch.Tensor:
        """Write out rows of `self.weights`, or sums of them, as (m, d)."""
        return weights if self.basis is None else times(weights, self.basis)

    @cached_property
    def mean(self) -> torch.Tensor:
        return self.vectors(self.weights.real.mean(0, keepdim=True))[0]

    @property
    def stability(self) -> float:
        """The mean cosine between two of the real directions."""
        n = len(self.weights.real)
        return float((n * self.mean.square().sum() - 1) / (n - 1)) if n > 1 else np.nan

    @property
    def auc(self) -> Draws[Array]:
        """The probes' AUC, which is NaN if the directions came from no probes."""
        if self.probes:
            return self.probes.auc
        return map_draws(lambda weights: np.full(len(weights), np.nan), self.weights)
