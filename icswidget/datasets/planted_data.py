"""Faint shapes with six planted attributes. Any attribute can be left out again, so its true effect is known."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from torch import nn

from icswidget.datasets.training import train
from icswidget.support.checks import choice, integer
from icswidget.support.statistics import Array

_SIDE = 24
ATTRIBUTES = ("stamp", "dot", "frame", "tint", "stripes", "haze")  # three are local, and three cover the picture


@dataclass(frozen=True)
class Planted:
    class_names: ClassVar[tuple[str, ...]] = ("square", "cross", "ring")

    images: Array  # (n, 24, 24, 3) in uint8; `to_tensor` is their preprocess
    labels: Array
    attributes: pd.DataFrame  # a column of 0 and 1 for each attribute


def planted(n: int, *, seed: int = 0, tied: Mapping[str, float] | None = None, without: str | None = None) -> Planted:
    """Pictures of a square, a cross or a ring, each of which has every attribute with a chance of a half.

    `tied` ties attributes to the first class: at 1 only squares have one, at 0 it is independent, and at -1 only the
    other classes have it. `without` gives the very same pictures with one attribute left out.
    """
    ties = dict.fromkeys(ATTRIBUTES, 0.0)
    for name, tie in (tied or {}).items():
        ties[choice("tied", name, ATTRIBUTES)] = tie
        if not -1 <= tie <= 1:
            raise ValueError(f"The tie of {name!r} is {tie}. Use a number from -1 to 1.")
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 3, integer("n", n, 1))
    side = np.where(labels == 0, 1, -1)
    has = pd.DataFrame({name: rng.random(n) < (1 + side * tie) / 2 for name, tie in ties.items()})
    if without is not None:
        has[choice("without", without, ATTRIBUTES)] = False
    images = 0.08 * rng.standard_normal((n, _SIDE, _SIDE, 3), dtype=np.float32)
    images += rng.uniform(0.4, 0.5, (n, 1, 1, 1)) + rng.uniform(0, 0.2, (n, 1, 1, 1)) * _shapes(labels, rng)[..., None]
    stamp, dot, frame, tint, stripes, haze = has.to_numpy().T
    images[tint] += (0.06, 0, -0.06)
    images[stripes, ::2] += 0.07
    images[haze] += 0.15 * (1 - images[haze])
    images[stamp, 2:6, 2:6] = (0.9, 0.1, 0.1)
    images[dot, -5:-3, -5:-3] = (0.1, 0.2, 0.9)
    images[frame[:, None, None] & np.pad(np.zeros((_SIDE - 2,) * 2, bool), 1, constant_values=True)] = 0.2
    return Planted((255 * images.clip(0, 1)).round().astype(np.uint8), labels, has.astype(int))


def _shapes(labels: Array, rng: np.random.Generator) -> Array:
    """A mask (n, side, side) of each label's shape, somewhere near the middle."""
    down, across = np.abs(np.mgrid[:_SIDE, :_SIDE][:, None] - rng.integers(10, 15, (2, len(labels), 1, 1)))
    far, near, radius = np.maximum(down, across), np.minimum(down, across), np.hypot(down, across)
    return np.choose(labels[:, None, None], [far <= 3, (far <= 5) & (near <= 1), np.abs(radius - 4.5) <= 1])


def planted_model(data: Planted, *, epochs: int = 4, seed: int = 0) -> nn.Module:
    """A CNN trained to tell the shapes in `data` apart. Its layers are `block1` to `block3`, and `pool`."""

    def build() -> nn.Module:
        layers: dict[str, nn.Module] = {}
        for number, (before, after, stride) in enumerate([(3, 16, 2), (16, 32, 2), (32, 48, 1)], 1):
            convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
            layers[f"block{number}"] = nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())
        head = {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "classifier": nn.Linear(48, 3)}
        return nn.Sequential(OrderedDict(layers | head))

    inputs = torch.from_numpy(data.images).permute(0, 3, 1, 2) / 255
    return train(build, inputs, torch.from_numpy(data.labels), integer("epochs", epochs, 1), 1e-2, seed)
