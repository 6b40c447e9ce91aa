"""The space that a layer's CAVs live in."""

import math
from collections.abc import Sequence

import torch
from msgspec import Struct

from icswidget.models.head import Head
from icswidget.models.layers import by_position, position_shape
from icswidget.support.records import Index


class Space(Struct, frozen=True):
    """Pooled, a CAV is one vector of channels, tiled over P positions and divided by sqrt(P) to keep its length."""

    layer: str
    channel: Index | None  # the axis in one example's activation; None without positions, or when it is not known
    pooled: bool

    def features(self, a: torch.Tensor) -> torch.Tensor:
        """(n, ...) to (n, d). Its product with a CAV, times `gain`, is the product with the tiled CAV."""
        return by_position(a, self.channel).mean(1) if self.pooled else a.flatten(1) if a.ndim > 1 else a[:, None]

    def gain(self, shape: Sequence[int]) -> float:
        return math.sqrt(math.prod(position_shape(tuple(shape), self.channel))) if self.pooled else 1.0

    def spread(self, vectors: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
        """CAVs (k, d) as directions among activations: (k, *shape)."""
        if not self.pooled or self.channel is None:
            return vectors.reshape(-1, *shape)
        view = [size if axis == self.channel else 1 for axis, size in enumerate(shape)]
        return (vectors / self.gain(shape)).reshape(-1, *view).expand(-1, *shape)

    def resized(self, a: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
        """One activation at another size: its mean at every position, but a sequence keeps its first (class) token."""
        if a.shape == tuple(shape):
            return a
        if self.channel is None or a.ndim != len(shape) or a.shape[self.channel] != shape[self.channel]:
            raise ValueError(
                f"At the layer {self.layer!r} activations have different shapes, {tuple(a.shape)} and {tuple(shape)}. "
                "Make preprocess give every input one size."
            )
        rows, positions = by_position(a[None], self.channel)[0], position_shape(tuple(shape), self.channel)
        sequence = len(positions) == 1 and len(rows) > 1
        result = (rows[1:] if sequence else rows).mean(0).repeat(*positions, 1)
        if sequence:
            result[0] = rows[0]
        return result.movedim(-1, self.channel)


def space_of(head: Head, pooled: bool, channel_axis: int | None) -> Space:
    """`channel_axis` counts the batch axis, as the user sees the tensor."""
    call, ndim = head.site.call, head.ndim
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
    return Space(head.name, axis - (axis > head.axis), pooled)
