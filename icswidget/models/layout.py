"""Which axis of an activation holds its channels."""

from typing import Any

import torch
from torch import nn

_CHANNELS_FIRST = (
    nn.modules.conv._ConvNd,
    nn.modules.batchnorm._NormBase,
    nn.GroupNorm,
    nn.MaxPool1d,
    nn.MaxPool2d,
    nn.MaxPool3d,
    nn.AvgPool1d,
    nn.AvgPool2d,
    nn.AvgPool3d,
    nn.AdaptiveAvgPool1d,
    nn.AdaptiveAvgPool2d,
    nn.AdaptiveAvgPool3d,
    nn.AdaptiveMaxPool1d,
    nn.AdaptiveMaxPool2d,
)
_CHANNELS_LAST = (nn.Linear, nn.Embedding, nn.RNNBase, nn.MultiheadAttention)


def _axis_of(module: nn.Module, tensor: torch.Tensor) -> int | None:
    if tensor.ndim < 3:
        return None
    # LayerNorm's subclasses often permute, and one over several axes tells nothing.
    plain_norm = type(module) is nn.LayerNorm and len(module.normalized_shape) == 1
    if isinstance(module, _CHANNELS_LAST) or plain_norm:
        return tensor.ndim - 1
    return 1 if isinstance(module, _CHANNELS_FIRST) else None


class AxisFinder:
    """Follows the channel axis through a pass, from the modules whose layout is known."""

    def __init__(self) -> None:
        self._last: tuple[torch.Size, tuple[int, ...], int] | None = None

    def consumed(self, module: nn.Module, tensor: torch.Tensor, makers: list[Any]) -> int | None:
        if (axis := _axis_of(module, tensor)) is not None:
            for call in makers:
                call.channel_axis = axis if call.channel_axis is None else call.channel_axis
        return makers[0].channel_axis if axis is None and makers else axis

    def produced(self, module: nn.Module, tensor: torch.Tensor, makers: list[Any]) -> int | None:
        axis = _axis_of(module, tensor)
        if axis is None and makers:
            axis = makers[0].channel_axis
        if axis is None and self._last and tensor.ndim > 2:
            shape, strides, known = self._last
            fits = [end for end in (1, tensor.ndim - 1) if tensor.shape[end] == shape[known]]
            if len(fits) == 1:
                axis = fits[0]
            elif tensor.shape == shape and tensor.stride() == strides:
                axis = known
        if axis is None and tensor.ndim == 4:
            _, a, b, c = tensor.shape
            axis = 1 if a != b == c else 3 if a == b != c else None
        if axis is not None:
            self._last = tensor.shape, tensor.stride(), axis
        return axis


def by_position(activations: torch.Tensor, channel: int | None) -> torch.Tensor:
    """(n, ...) as (n, positions, channels). With no channel axis, everything is one position's channels."""
    n = len(activations)
    if channel is None:
        return activations.reshape(n, 1, -1)
    return activations.movedim(channel + 1, -1).reshape(n, -1, activations.shape[channel + 1])


def position_shape(shape: tuple[int, ...], channel: int | None) -> tuple[int, ...]:
    return () if channel is None else shape[:channel] + shape[channel + 1 :]
