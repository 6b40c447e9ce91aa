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
    """Pictures of faint shapes, with the attributes that were planted in them. `datasets.planted` returns it.

    Attributes:
        images: A uint8 array (n, 24, 24, 3) of raw pictures, whose `preprocess` is `datasets.to_tensor`.
        labels: An array with the index of each picture's shape.
        attributes: A DataFrame with a row for each picture, and 1 where it has an attribute and 0 where not. `stamp`,
            `dot` and `frame` each have a place, and `tint`, `stripes` and `haze` cover the whole picture.
        class_names: The names of the shapes, by index: "square", "cross" and "ring".

    Example:
        >>> data = ics.datasets.planted(100)
        >>> annotations = ics.Annotations(data.images, data.attributes, labels=data.labels)
    """

    class_names: ClassVar[tuple[str, ...]] = ("square", "cross", "ring")

    images: Array  # (n, 24, 24, 3) in uint8; `to_tensor` is their preprocess
    labels: Array
    attributes: pd.DataFrame  # a column of 0 and 1 for each attribute


def planted(n: int, *, seed: int = 0, tied: Mapping[str, float] | None = None, without: str | None = None) -> Planted:
    """Make pictures of a faint square, cross or ring, with six attributes whose true effects can be measured.

    The attributes are "stamp", "dot", "frame", "tint", "stripes" and "haze". A picture has each with a chance of a
    half, unless it is `tied`.

    Args:
        n: How many pictures to make.
        seed: The seed of the pictures.
        tied: A mapping from attributes to how strongly each goes with the first class, as a shortcut for a model to
            learn. At 1 only squares have it, at 0 it is independent, and at -1 only the other classes have it.
        without: An attribute to leave out. The pictures are otherwise the very same as with that seed.

    Returns:
        An object whose `images` are a uint8 array (n, 24, 24, 3), with `datasets.to_tensor` as their `preprocess`.
        `labels` has the index of each shape in `class_names`, and `attributes` is a DataFrame of 0 and 1.

    Example:
        >>> data = ics.datasets.planted(100, tied={"stamp": 1})
        >>> set(data.labels[data.attributes["stamp"] == 1].tolist())  # only squares have the stamp
        {0}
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
    background = rng.uniform(0.4, 0.5, (n, 1, 1, 1))
    contrast = rng.uniform(0, 0.2, (n, 1, 1, 1))
    images += background + contrast * _shapes(labels, rng)[..., None]
    _plant(images, has)
    return Planted((255 * images.clip(0, 1)).round().astype(np.uint8), labels, has.astype(int))


def _shapes(labels: Array, rng: np.random.Generator) -> Array:
    """Make a mask (n, side, side) of each label's shape, somewhere near the middle."""
    centres = rng.integers(10, 15, (2, len(labels), 1, 1))
    down, across = np.abs(np.mgrid[:_SIDE, :_SIDE][:, None] - centres)
    further = np.maximum(down, across)
    square = further <= 3
    cross = (further <= 5) & (np.minimum(down, across) <= 1)
    ring = np.abs(np.hypot(down, across) - 4.5) <= 1
    return np.choose(labels[:, None, None], [square, cross, ring])


def _plant(images: Array, has: pd.DataFrame) -> None:
    """Draw each attribute into the pictures that have it."""
    stamp, dot, frame, tint, stripes, haze = has.to_numpy().T
    border = np.ones((_SIDE, _SIDE), bool)
    border[1:-1, 1:-1] = False
    images[tint] += (0.06, 0, -0.06)
    images[stripes, ::2] += 0.07
    images[haze] += 0.15 * (1 - images[haze])
    images[stamp, 2:6, 2:6] = (0.9, 0.1, 0.1)
    images[dot, -5:-3, -5:-3] = (0.1, 0.2, 0.9)
    images[frame[:, None, None] & border] = 0.2


def planted_model(data: Planted, *, epochs: int = 4, seed: int = 0) -> nn.Module:
    """Train a small convolutional network to tell apart the shapes from `datasets.planted`.

    Args:
        data: The pictures to train on, as `datasets.planted` returns them.
        epochs: How many times to go through them.
        seed: The seed of the training.

    Returns:
        A `torch.nn.Module` in eval mode that gives the logits of three classes. Its layers are `block1` to `block3`,
        and `pool`, and its `preprocess` is `datasets.to_tensor`.

    Example:
        >>> model = ics.datasets.planted_model(ics.datasets.planted(300, tied={"stamp": 0.9}))
        >>> data, plain = ics.datasets.planted(20, seed=1), ics.datasets.planted(20, seed=1, without="stamp")
        >>> edits = {"the stamp": ics.Edit(plain.images)}
        >>> ics.intervene(model, data.images, edits, target=0, preprocess=ics.datasets.to_tensor)
    """

    def build() -> nn.Module:
        layers: dict[str, nn.Module] = {}
        for number, (before, after, stride) in enumerate([(3, 16, 2), (16, 32, 2), (32, 48, 1)], 1):
            convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
            layers[f"block{number}"] = nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())
        head = {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "classifier": nn.Linear(48, 3)}
        return nn.Sequential(OrderedDict(layers | head))

    inputs = torch.from_numpy(data.images).permute(0, 3, 1, 2) / 255
    return train(build, inputs, torch.from_numpy(data.labels), integer("epochs", epochs, 1), rate=1e-2, seed=seed)
