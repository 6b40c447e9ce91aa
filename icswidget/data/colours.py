"""Model-ready pictures in the colours that a person would see."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from PIL import Image

from icswidget.data.samples import Sample, as_planes, main_input

GREY = 128.0  # on the scale from 0 to 255
_STANDARDISED = 4  # standard deviations; a picture that was centred on its data's mean colour stays within them
_LEAST_CONTRAST = 1e-6  # between black and white; less is rounding, and cannot be divided by


@dataclass(frozen=True)
class Normalisation:
    """What `preprocess` makes of black and of white, and whether it puts blue first."""

    black: torch.Tensor
    white: torch.Tensor
    blue_first: bool


def find_normalisation(prepare: Callable[[Image.Image], Sample], height: int, width: int) -> Normalisation | None:
    """Read it off three plain pictures. None if it cannot be undone, as when each is scaled by its own spread."""
    colours = []
    try:
        for colour in ("black", "white", "red"):
            planes = as_planes(main_input(prepare(Image.new("RGB", (width, height), colour))))
            assert planes is not None
            colours.append(_visible(planes)[:, planes.shape[1] // 2, planes.shape[2] // 2, None, None])
    except ValueError:
        return None
    black, white, red = colours
    blue_first = len(red) == 3 and int((red - black).abs().argmax()) == 2
    return Normalisation(black, white, blue_first) if (white - black).abs().min() > _LEAST_CONTRAST else None


def neutral_level(low: float, high: float) -> float:
    """Mid-grey, on the first of the usual scales that holds all values from `low` to `high`."""
    if low >= 0 and high <= 1:
        return 0.5
    if low < 0 < high or max(-low, high) <= _STANDARDISED:
        return 0.0
    if low >= 0 and high <= 255:
        return GREY
    return (high if high > 0 else low) / 2


def as_picture(planes: torch.Tensor, undo: Normalisation | None, like: torch.Tensor | None = None) -> Image.Image:
    """(C, H, W) as an RGB picture. Values in no known range are stretched, by the range of `like`."""

    def denormalised(values: torch.Tensor) -> torch.Tensor:
        if undo is None:
            return _visible(values)
        values = ((_visible(values) - undo.black) / (undo.white - undo.black)).clamp(0, 1)
        return values.flip(0) if undo.blue_first else values

    planes = denormalised(planes)
    low, high = (planes if like is None else denormalised(like)).aminmax()
    if low < 0 or high > 1:
        planes = (planes - low) / (high - low).clamp(min=1e-12)
    pixels = planes.clamp(0, 1).expand(3, -1, -1).permute(1, 2, 0) * 255
    return Image.fromarray(pixels.round().byte().numpy())


def _visible(planes: torch.Tensor) -> torch.Tensor:
    planes = planes.detach().cpu().float()
    return planes if len(planes) == 3 else planes.mean(0, keepdim=True)
