"""A concept's directions at one layer, and the null directions that show what chance gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import torch

from icswidget.support.algebra import times, times_transposed
from icswidget.support.records import Record
from icswidget.support.statistics import Array, permutation_p

T = TypeVar("T")


class Draws(NamedTuple, Generic[T]):
    """Something of each real direction, and the same of each null one."""

    real: T
    null: T


def each(function: Callable[..., T], *draws: Draws[Any]) -> Draws[T]:
    """`function` of the real parts, and of the null parts."""
    return Draws(function(*(part.real for part in draws)), function(*(part.null for part in draws)))


@dataclass(frozen=True)
class Probes:
    """The evidence of the linear classifiers that some directions came from."""

    offsets: Draws[torch.Tensor]  # x . direction + offset is the distance of features x from the classifier's plane
    auc: Draws[Array]  # on held-out items
    empty: int = 0  # how many were regularised to nothing
    calibration: tuple[float, float] = (0.0, 0.0)  # slope and intercept, from a distance to a log likelihood ratio
    fewest: int = 2  # the number of different items on the smaller side


class Untested(Record, frozen=True):
    """In the place of the directions of a concept that has none, and so has no ICS."""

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

    def to(self, device: torch.device) -> "Directions":
        def moved(values: torch.Tensor) -> torch.Tensor:
            return values.to(device)

        probes = self.probes and replace(self.probes, offsets=each(moved, self.probes.offsets))
        basis, shifts = (None if values is None else moved(values) for values in (self.basis, self.shifts))
        return replace(self, weights=each(moved, self.weights), basis=basis, probes=probes, shifts=shifts)

    def with_nulls(self, count: int, further: Sequence["Directions"] = ()) -> "Directions":
        """With the first `count` of its own null directions and of those of `further` fits to the same items."""
        assert self.probes is not None

        def joined(of: Callable[[Any], Draws[Any]], join: Callable[[list[Any]], Any]) -> Draws[Any]:
            null = join([of(part).null for part in (self, *further)]) if further else of(self).null
            return Draws(of(self).real, null[:count])

        offsets, auc = joined(lambda d: d.probes.offsets, torch.cat), joined(lambda d: d.auc, np.concatenate)
        probes = replace(self.probes, offsets=offsets, auc=auc)
        return replace(self, weights=joined(lambda d: d.weights, torch.cat), probes=probes)

    def beats_first_nulls(self, count: int) -> bool:
        """Whether its AUC is above that of all of them. Only then can further nulls change a verdict."""
        return bool(permutation_p(self.auc.real.mean(), self.auc.null[:count]) * (1 + count) < 1.5)

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in (*self.weights, self.basis, self.shifts) if values is not None)

    def coordinates(self, x: torch.Tensor) -> torch.Tensor:
        """(m, d) in the form whose products with `weights` are those with the directions."""
        x = x.to(self.weights.real.device)
        return x.double() if self.basis is None else times_transposed(x, self.basis)

    def project(self, x: torch.Tensor) -> Draws[torch.Tensor]:
        """(m, d) on every direction: (m, draws)."""
        coordinates = self.coordinates(x)
        return each(lambda weights: coordinates @ weights.T, self.weights)

    def vectors(self, weights: torch.Tensor) -> torch.Tensor:
        """Rows of `self.weights`, or sums of them, written out: (m, d)."""
        return weights if self.basis is None else times(weights, self.basis)

    @cached_property
    def mean(self) -> torch.Tensor:
        return self.vectors(self.weights.real.mean(0, keepdim=True))[0]

    @cached_property
    def shift(self) -> torch.Tensor:
        assert self.shifts is not None
        return self.vectors(self.shifts[:1])[0]

    @property
    def stability(self) -> float:
        """The mean cosine between two of the real directions."""
        n = len(self.weights.real)
        return float((n * self.mean.square().sum() - 1) / (n - 1)) if n > 1 else np.nan

    @property
    def auc(self) -> Draws[Array]:
        """Missing if the directions came from no probes."""
        return self.probes.auc if self.probes else each(lambda weights: np.full(len(weights), np.nan), self.weights)
