"""BARS (Goyal et al., 2019): noisy pictures of one red or green, horizontal or vertical bar."""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from icswidget.datasets.training import train
from icswidget.support.checks import choice, integer


@dataclass(frozen=True)
class Bars:
    images: torch.Tensor  # (n, 3, size, size), model-ready
    orientation: torch.Tensor  # 0 horizontal, 1 vertical
    colour: torch.Tensor  # 0 green, 1 red


def bars(n: int, *, size: int = 100, seed: int = 0, orientation: int | None = None, colour: int | None = None) -> Bars:
    """Orientation and colour are independent. Fixing one leaves all else as the seed has it: a counterfactual."""
    n, size = integer("n", n, 1), integer("size", size, 10)
    rng, width = np.random.default_rng(seed), size // 10
    vertical, red = rng.integers(0, 2, (2, n))
    if orientation is not None:
        vertical[:] = integer("orientation", orientation, 0, 1)
    if colour is not None:
        red[:] = integer("colour", colour, 0, 1)
    starts = rng.integers(0, size - width + 1, n)
    images = rng.standard_normal((n, 3, size, size), dtype=np.float32)
    images *= 0.05
    for image, start, upright, channel in zip(images, starts, vertical, 1 - red, strict=True):
        (image[channel].T if upright else image[channel])[start : start + width] += 1
    return Bars(torch.from_numpy(images.clip(0, 1, out=images)), torch.from_numpy(vertical), torch.from_numpy(red))


def bars_model(predicts: str, *, size: int = 100, seed: int = 0) -> nn.Module:
    """An MLP trained to predict "orientation" or "colour". Its hidden layers are `relu1`, `relu2` and `relu3`."""
    choice("predicts", predicts, ("orientation", "colour"))
    data = bars(2000, size=size, seed=seed + 1_000_003)

    def build() -> nn.Module:
        layers: dict[str, nn.Module] = {"flatten": nn.Flatten()}
        for number, (before, after) in enumerate([(3 * size * size, 128), (128, 64), (64, 32)], 1):
            layers |= {
                f"fc{number}": nn.Linear(before, after),
                f"relu{number}": nn.ReLU(),
                f"drop{number}": nn.Dropout(0.5),
            }
        return nn.Sequential(OrderedDict(layers, classifier=nn.Linear(32, 2)))

    return train(build, data.images, getattr(data, predicts), 8, 2e-3, seed)
