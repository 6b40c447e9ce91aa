"""Where a layer's cells really lie: on the model's input, and on the raw picture that the input was made of.

A convolution with a stride of 2 and the usual padding centres its outputs on every other input, starting at the first,
so a ResNet's cells lie nearly half a cell above and to the left of an even tiling. With no padding, they keep away from
the edges.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import nn

from icswidget.data.layouts.base import GridLayout
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.preprocessor import Preprocessor
from icswidget.models.layers import Site
from icswidget.models.network import Network
from icswidget.support.statistics import Array

_SLIDING = (nn.modules.conv._ConvNd, nn.modules.pooling._MaxPoolNd, nn.modules.pooling._AvgPoolNd)
_POOLING = 1.5  # a grid that shrinks by this factor or more was pooled, and not cropped
_SLACK = 0.02  # of a picture's side; frames that differ by less are the same but for rounding
_FINER = 3  # times as many cells, for a grid whose edges no longer fall on the old ones
_FULL_CONTRAST = 0.99  # of the greatest; a pixel with less is padding, or is blended with it


class Centres(NamedTuple):
    """For each axis, in the input's positions: the centre of the first cell, and the step to the next."""

    start: Array
    step: Array

    def then(self, kernel: Array, stride: Array, padding: Array) -> "Centres":
        return Centres(self.start + ((kernel - 1) / 2 - padding) * self.step, self.step * stride)

    def resized(self, old: Array, new: Array) -> "Centres":
        """A change of size that no module made is taken for pooling if it is large, and else for padding or a crop."""
        whole_stride = np.maximum(1, old // new)
        stride = np.where(old // whole_stride == new, whole_stride, np.maximum(1, old / new))
        pooled = stride >= _POOLING
        stride = np.where(pooled, stride, 1)
        return self.then(stride, stride, np.where(pooled, 0, (new - old) // 2))

    def aligned(self, cells: Array, sides: tuple[int, ...]) -> Array:
        """The activations at the centres of an even tiling of the input, interpolated from those around them."""
        for axis, (start, step, side) in enumerate(zip(self.start, self.step, sides, strict=True)):
            count = cells.shape[axis]
            if abs(start + (count - 1) / 2 * step - (side - 1) / 2) > step:
                continue  # the model resizes its input, so these centres are those of another size
            middles = (np.arange(count) + 0.5) * side / count - 0.5
            at = ((middles - start) / step).clip(0, count - 1)
            below = cells.take(at.astype(int), axis)
            above = cells.take(np.ceil(at).astype(int), axis)
            weight = (at % 1).astype(cells.dtype).reshape(-1, *[1] * (cells.ndim - axis - 1))
            cells = (1 - weight) * below + weight * above
        return cells


def centres_of(network: Network, site: Site, sides: tuple[int, ...], positions: tuple[int, ...]) -> Centres:
    """Follow the grid from the traced input, of size `sides`, to the layer, where it has the size `positions`."""
    centres = Centres(np.zeros(len(sides)), np.ones(len(sides)))
    size = np.array(sides)
    for call in network.trace.calls.values():
        module = network.modules[call.id[0]]
        if call.end > site.time or not isinstance(module, _SLIDING) or getattr(module, "transposed", False):
            continue
        if not call.input_shape or not call.shape or len(call.shape) != len(sides) + 2:
            continue
        after = np.array(call.shape[2:])
        on_the_way = call.inputs <= site.call.inputs and (after >= positions).all() and (after <= size).all()
        if on_the_way and (after < size).any():
            centres = centres.resized(size, np.array(call.input_shape[2:])).then(*_window(module))
            size = after
    return centres.resized(size, np.array(positions))


def _window(module: nn.Module) -> tuple[Array, Array, Array]:
    """The reach, the stride and the padding of a convolution or a pooling."""
    kernel, stride, dilation = (np.array(getattr(module, key, 1)) for key in ("kernel_size", "stride", "dilation"))
    reach = (kernel - 1) * dilation + 1
    padding = getattr(module, "padding", 0)
    if isinstance(padding, str):
        padding = (reach - 1) // 2 if padding == "same" else 0
    return reach, stride, np.array(padding)


class Frame(NamedTuple):
    """Down and across: where the model's input starts in the raw picture, and how far it reaches, as shares of that."""

    start: Array
    reach: Array
    sides: tuple[int, ...]


def frame_of(preprocessor: Preprocessor, key: str, size: tuple[int, int]) -> Frame | None:
    """The part of a raw picture that a model sees. None if `preprocess` does more than resize, crop, pad and scale.

    It is read off ramps of grey that go through `preprocess`.
    """

    def prepared(levels: Array | float) -> Array:
        picture = Image.fromarray((255 * np.broadcast_to(levels, size[::-1])).round().astype(np.uint8))
        sample = preprocessor.prepare(PICTURES, picture.convert("RGB"), "a ramp of grey")
        layout = PICTURES.layouts(sample, preprocessor)[key]
        assert isinstance(layout, GridLayout)
        return layout.arranged(layout.values).cpu().double().numpy().mean(0)

    black = prepared(0.0)
    white = prepared(1.0)
    contrast = np.abs(white - black)
    if black.ndim != 2 or not contrast.max() > 0:
        return None
    inside = contrast > _FULL_CONTRAST * contrast.max()  # padding does not change with the picture
    lines = []
    for axis, ramp in enumerate((_middles(size[1])[:, None], _middles(size[0]))):
        at = _middles(black.shape[axis])[np.nonzero(inside)[axis]]
        shares = (prepared(ramp) - black)[inside] / (white - black)[inside]
        reach, start = np.polyfit(at, shares, 1)
        straight = np.abs(start + reach * at - shares).mean() < (_SLACK + 1 / ramp.size) / 2  # give or take a pixel
        if not straight or abs(reach) < _SLACK:
            return None
        lines.append((start, reach))
    start, reach = np.transpose(lines)
    return Frame(start, reach, black.shape)


def _middles(count: int) -> Array:
    return (np.arange(count) + 0.5) / count


def reframed(labels: Array, old: Frame, new: Frame) -> Array:
    """The labels of a grid over `old`, on a grid over `new`. What lies outside the old frame gets -1."""
    if np.allclose([old.start, old.reach], [new.start, new.reach], rtol=0, atol=_SLACK):
        return labels
    cells = []
    for axis, count in enumerate(labels.shape):
        raw = new.start[axis] + new.reach[axis] * _middles(min(_FINER * count, new.sides[axis]))
        old_cells = np.floor((raw - old.start[axis]) / old.reach[axis] * count)
        cells.append(old_cells.clip(-1, count).astype(int) + 1)
    return np.pad(labels, 1, constant_values=-1)[np.ix_(*cells)]
