"""Where a layer's cells really lie on the input.

A convolution with a stride of 2 and the usual padding centres its outputs on every other input, starting at the first.
So the cells of a ResNet lie nearly half a cell above and to the left of where an even tiling would put them.
"""

import numpy as np
from torch import nn

from icswidget.models.layers import Site
from icswidget.models.network import Network
from icswidget.support.statistics import Array

_SLIDING = (nn.modules.conv._ConvNd, nn.modules.pooling._MaxPoolNd, nn.modules.pooling._AvgPoolNd)


def displacement(network: Network, site: Site, positions: tuple[int, ...]) -> Array:
    """For each axis, how far the cells' centres lie past those of an even tiling, as a share of the side.

    Each change of size on the way counts once. One that no module makes is taken to be even.
    """
    rank, steps = len(positions), dict[tuple[int, ...], Array]()
    for call in network.trace.calls.values():
        module, given, made = network.modules[call.id[0]], call.input_shape, call.shape
        if call.end > site.time or not isinstance(module, _SLIDING) or not given or not made or len(made) != rank + 2:
            continue
        before, after = np.array(given[2:]), np.array(made[2:])
        on_the_way = call.inputs <= site.call.inputs and (after >= positions).all() and (after < before).any()
        if on_the_way and not getattr(module, "transposed", False):
            kernel, stride, padding, dilation = (
                np.array(0 if isinstance(value := getattr(module, name, 1), str) else value)
                for name in ("kernel_size", "stride", "padding", "dilation")
            )
            middle = (after - 1) / 2 * stride + (kernel - 1) / 2 * dilation - padding
            steps.setdefault(given[2:], (middle - (before - 1) / 2) / before)
    return sum(steps.values(), np.zeros(rank))
