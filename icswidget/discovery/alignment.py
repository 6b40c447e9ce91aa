"""Where a layer's cells really lie on the input.

A convolution with a stride of 2 and the usual padding centres its outputs on every other input, starting at the first,
so a ResNet's cells lie nearly half a cell above and to the left of an even tiling. With no padding, they keep away from
the edges.
"""

from typing import NamedTuple

import numpy as np
from torch import nn

from icswidget.models.layers import Site
from icswidget.models.network import Network
from icswidget.support.statistics import Array

_SLIDING = (nn.modules.conv._ConvNd, nn.modules.pooling._MaxPoolNd, nn.modules.pooling._AvgPoolNd)


class Centres(NamedTuple):
    """For each axis, in the input's positions: the centre of the first cell, and the step to the next."""

    start: Array
    step: Array

    def then(self, kernel: Array, stride: Array, padding: Array) -> "Centres":
        return Centres(self.start + ((kernel - 1) / 2 - padding) * self.step, self.step * stride)

    def aligned(self, cells: Array, sides: tuple[int, ...]) -> Array:
        """The activations at the centres of an even tiling of the input, interpolated from those around them."""
        for axis, (start, step, side) in enumerate(zip(self.start, self.step, sides, strict=True)):
            count = cells.shape[axis]
            if abs(start + (count - 1) / 2 * step - (side - 1) / 2) > step:
                continue  # the model resizes its input, so these centres are those of another size
            at = (((np.arange(count) + 0.5) * side / count - 0.5 - start) / step).clip(0, count - 1)
            part = (at % 1).astype(cells.dtype).reshape(-1, *[1] * (cells.ndim - axis - 1))
            cells = (1 - part) * cells.take(at.astype(int), axis) + part * cells.take(np.ceil(at).astype(int), axis)
        return cells


def centres_of(network: Network, site: Site, sides: tuple[int, ...], positions: tuple[int, ...]) -> Centres:
    """`sides` and `positions` are the sizes of the traced input, and of the layer's grid for it."""
    centres, size = Centres(np.zeros(len(sides)), np.ones(len(sides))), np.array(sides)

    def reaching(new: Array) -> Centres:
        """A change of size that no module made is taken for pooling if it is large, and else for padding or a crop."""
        stride = np.maximum(1, size / new)
        stride = np.where(size // np.maximum(1, size // new) == new, np.maximum(1, size // new), stride)
        pooled = stride >= 1.5
        return centres.then(np.where(pooled, stride, 1), np.where(pooled, stride, 1), ~pooled * ((new - size) // 2))

    for call in network.trace.calls.values():
        module, given, made = network.modules[call.id[0]], call.input_shape, call.shape
        if call.end > site.time or not isinstance(module, _SLIDING) or not given or len(made or ()) != len(sides) + 2:
            continue
        after = np.array((made or ())[2:])
        on_the_way = call.inputs <= site.call.inputs and (after >= positions).all() and (after <= size).all()
        if on_the_way and (after < size).any() and not getattr(module, "transposed", False):
            kernel, stride, dilation = (
                np.array(getattr(module, key, 1)) for key in ("kernel_size", "stride", "dilation")
            )
            reach, padding = (kernel - 1) * dilation + 1, getattr(module, "padding", 0)
            padding = {"same": (reach - 1) // 2, "valid": 0}[padding] if isinstance(padding, str) else padding
            centres, size = reaching(np.array(given[2:])).then(reach, stride, np.array(padding)), after
    return reaching(np.array(positions))
