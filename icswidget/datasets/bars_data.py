"""BARS (Goyal et al., 2019): noisy pictures of one red or green, horizontal or vertical bar."""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from icswidget.datasets.training import TRAINING_SEED_OFFSET, train
from icswidget.support.checks import choice, integer


@dataclass(frozen=True)
class Bars:
    """Pictures of one bar each, with the two things that vary in them. `datasets.bars` returns it.

    Attributes:
        images: A float tensor (n, 3, size, size) from 0 to 1, which is ready for `bars_model` with no `preprocess`.
        orientation: A tensor with 0 for each horizontal bar and 1 for each vertical one.
        colour: A tensor with 0 for each green bar and 1 for each red one.

    Example:
        >>> data = ics.datasets.bars(20)
        >>> red = data.images[data.colour == 1]
    """

    images: torch.Tensor  # (n, 3, size, size), model-ready
    orientation: torch.Tensor  # 0 horizontal, 1 vertical
    colour: torch.Tensor  # 0 green, 1 red


def bars(n: int, *, size: int = 100, seed: int = 0, orientation: int | None = None, colour: int | None = None) -> Bars:
    """Make the BARS data: noisy pictures of one bar, which is red or green, and horizontal or vertical.

    Orientation and colour are independent. Fixing one leaves all else as the seed has it, so two calls can give
    pictures that differ in that one thing alone.

    Args:
        n: How many pictures to make.
        size: The side of a picture in pixels, which must be 10 or more.
        seed: The seed of the pictures.
        orientation: 0 makes every bar horizontal, and 1 vertical. By default each is drawn at random.
        colour: 0 makes every bar green, and 1 red. By default each is drawn at random.

    Returns:
        An object with three tensors. `images` is (n, 3, size, size) and needs no `preprocess`, and `orientation` and
        `colour` have a 0 or a 1 for each picture.

    Example:
        >>> ics.datasets.bars(8, colour=1).images.shape
        torch.Size([8, 3, 100, 100])
    """
    n = integer("n", n, 1)
    size = integer("size", size, 10)
    rng = np.random.default_rng(seed)
    width = size // 10
    vertical, red = rng.integers(0, 2, (2, n))
    if orientation is not None:
        vertical[:] = integer("orientation", orientation, 0, 1)
    if colour is not None:
        red[:] = integer("colour", colour, 0, 1)
    starts = rng.integers(0, size - width + 1, n)
    images = rng.standard_normal((n, 3, size, size), dtype=np.float32)
    images *= 0.05
    for image, start, upright, channel in zip(images, starts, vertical, 1 - red, strict=True):
        if upright:
            image[channel, :, start : start + width] += 1
        else:
            image[channel, start : start + width] += 1
    images.clip(0, 1, out=images)
    return Bars(torch.from_numpy(images), torch.from_numpy(vertical), torch.from_numpy(red))


def bars_model(predicts: str, *, size: int = 100, seed: int = 0) -> nn.Module:
    """Train a small fully connected network on pictures from `datasets.bars`.

    Args:
        predicts: What it learns to predict: "orientation" or "colour".
        size: The side of its pictures in pixels.
        seed: The seed of its training data and of the training.

    Returns:
        A `torch.nn.Module` in eval mode that gives the logits of two classes. Its hidden layers are `relu1`, `relu2`
        and `relu3`.

    Example:
        >>> model = ics.datasets.bars_model("colour", size=10)
        >>> ics.intervene(model, ics.datasets.bars(20, size=10, colour=1).images, {"colour": ics.edits.Greyscale()})
    """
    choice("predicts", predicts, ("orientation", "colour"))
    data = bars(2000, size=size, seed=seed + TRAINING_SEED_OFFSET)

    def build() -> nn.Module:
        layers: dict[str, nn.Module] = {"flatten": nn.Flatten()}
        for number, (before, after) in enumerate([(3 * size * size, 128), (128, 64), (64, 32)], 1):
            layers |= {
                f"fc{number}": nn.Linear(before, after),
                f"relu{number}": nn.ReLU(),
                f"drop{number}": nn.Dropout(0.5),
            }
        return nn.Sequential(OrderedDict(layers, classifier=nn.Linear(32, 2)))

    return train(build, data.images, getattr(data, predicts), epochs=8, rate=2e-3, seed=seed)
