"""A concept's directions at one layer, and the null directions that show what chance gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch

from icswidget.support.algebra import times, times_transposed
from icswidget.support.statistics import Array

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


@dataclass(frozen=True)
class Directions:
    """Unit vectors in float64: `bootstraps` real ones, and `permutations` times as many null ones."""

    weights: Draws[torch.Tensor]  # (draws, d), or with a basis (draws, n)
    basis: torch.Tensor | None = None  # (n, d): wide directions are kept as sums of its rows
    probes: Probes | None = None
    notes: tuple[str, ...] = ()  # each follows "The concept <name>"
    shape: tuple[int, ...] = (-1,)  # the shape and type in which the user gets one
    dtype: torch.dtype = torch.float32
    seconds: float = 0.0  # what they took to find; it feeds estimates of time, never a result

    def to(self, device: torch.device) -> "Directions":
        def moved(values: torch.Tensor) -> torch.Tensor:
            return values.to(device)

        probes = self.probes and replace(self.probes, offsets=each(moved, self.probes.offsets))
        basis = None if self.basis is None else moved(self.basis)
        return replace(self, weights=each(moved, self.weights), basis=basis, probes=probes)

    def project(self, x: torch.Tensor) -> Draws[torch.Tensor]:
        """(m, d) on every direction: (m, draws)."""
        x = x.to(self.weights.real.device)
        coordinates = x.double() if self.basis is None else times_transposed(x, self.basis)
        return each(lambda weights: coordinates @ weights.T, self.weights)

    def vectors(self, weights: torch.Tensor) -> torch.Tensor:
        """Rows of `self.weights`, or sums of them, written out: (m, d)."""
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
        """Missing if the directions came from no probes."""
        return self.probes.auc if self.probes else each(lambda weights: np.full(len(weights), np.nan), self.weights)
