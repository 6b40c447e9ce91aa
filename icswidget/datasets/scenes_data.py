"""BAM-style data: digits pasted on crops of photographs, each chosen independently of the other.

The digits are scikit-learn's (Alpaydin and Kaynak); the photographs are scikit-image's, CC0 or public domain.
"""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import nn

from icswidget.datasets.training import TRAINING_SEED_OFFSET, train
from icswidget.support.checks import choice, integer
from icswidget.support.statistics import Array

_SIDE = 48  # pixels, of a picture
_OBJECT = 16  # and of the digit in it
_PHOTOGRAPH_HEIGHT = 160  # to which the photographs are shrunk before they are cropped
_INK = (255, 240, 40)
_PHOTOGRAPHS = {
    "brick": "brick",
    "grass": "grass",
    "coffee": "coffee",
    "cat": "chelsea",
    "rocket": "rocket",
    "space": "hubble_deep_field",
}


@dataclass(frozen=True)
class Scenes:
    """Pictures of a digit on a photograph, with what each one shows. `datasets.objects_in_scenes` returns it.

    Attributes:
        images: A uint8 array (n, 48, 48, 3) of raw pictures, whose `preprocess` is `datasets.to_tensor`.
        objects: An array with each picture's digit, from 0 to 5.
        scenes: An array with the index of each picture's photograph.
        boxes: An array (n, 4) with each digit's left, top, right and bottom, in pixels.
        object_names: The names of the digits, by index.
        scene_names: The names of the photographs, by index.

    Example:
        >>> data = ics.datasets.objects_in_scenes(20)
        >>> on_grass = data.images[data.scenes == data.scene_names.index("grass")]
    """

    object_names: ClassVar[tuple[str, ...]] = ("zero", "one", "two", "three", "four", "five")
    scene_names: ClassVar[tuple[str, ...]] = tuple(_PHOTOGRAPHS)

    images: Array  # (n, 48, 48, 3) in uint8; `to_tensor` is their preprocess
    objects: Array
    scenes: Array
    boxes: Array  # each object's left, top, right and bottom


@cache
def _materials() -> tuple[list[Array], Any]:
    """Load the shrunken photographs, and the digits."""
    from skimage import data
    from sklearn.datasets import load_digits

    photographs = []
    for name in _PHOTOGRAPHS.values():
        photograph = Image.fromarray(getattr(data, name)()).convert("RGB")
        width = photograph.width * _PHOTOGRAPH_HEIGHT // photograph.height
        photographs.append(np.asarray(photograph.resize((width, _PHOTOGRAPH_HEIGHT))))
    return photographs, load_digits()


def objects_in_scenes(n: int, *, seed: int = 0, tied: float = 0.0, pasted: bool = True) -> Scenes:
    """Make pictures of an object in a scene: one of six handwritten digits, pasted on a crop of one of six photographs.

    Object and scene are chosen independently, so a model that predicts one has no use for the other.

    Args:
        n: How many pictures to make.
        seed: The seed of the pictures.
        tied: The share of pictures in which object k is put in scene k, as a shortcut for a model to learn.
        pasted: Whether to paste the objects. With False, the same scenes are left bare.

    Returns:
        An object whose `images` are a uint8 array (n, 48, 48, 3), with `datasets.to_tensor` as their `preprocess`.
        `objects` and `scenes` hold indices into `object_names` and `scene_names`, and `boxes` has each object's left,
        top, right and bottom.

    Example:
        >>> ics.datasets.objects_in_scenes(8, tied=0.5).images.shape
        (8, 48, 48, 3)
    """
    photographs, digits = _materials()
    rng = np.random.default_rng(seed)
    objects, scenes = rng.integers(0, len(photographs), (2, integer("n", n, 1)))
    scenes = np.where(rng.random(n) < tied, objects, scenes)
    corners = rng.integers(0, _SIDE - _OBJECT + 1, (n, 2))
    images = np.empty((n, _SIDE, _SIDE, 3), dtype=np.uint8)
    for image, digit, scene, (left, top) in zip(images, objects, scenes, corners, strict=True):
        y, x = (rng.integers(0, side - _SIDE + 1) for side in photographs[scene].shape[:2])
        image[:] = photographs[scene][y : y + _SIDE, x : x + _SIDE]
        # It is drawn even for a bare scene, so that the later scenes are the same.
        glyph = digits.images[rng.choice(np.flatnonzero(digits.target == digit))]
        if pasted:
            _paste(glyph, image[top : top + _OBJECT, left : left + _OBJECT])
    return Scenes(images, objects, scenes, np.hstack([corners, corners + _OBJECT]))


def _paste(glyph: Array, patch: Array) -> None:
    """Write a digit, whose values run from 0 to 16, over a part of a picture."""
    enlarged = Image.fromarray(glyph.astype(np.float32) / 16).resize((_OBJECT, _OBJECT), Image.Resampling.BICUBIC)
    opacity = (1.4 * np.asarray(enlarged) - 0.15).clip(0, 1)[..., None]
    patch[:] = patch * (1 - opacity) + opacity * np.array(_INK)


def scenes_model(predicts: str, *, data: Scenes | None = None, epochs: int = 6, seed: int = 0) -> nn.Module:
    """Train a small convolutional network on pictures from `datasets.objects_in_scenes`.

    Args:
        predicts: What it learns to predict: "object" or "scene".
        data: The pictures to train on. By default 4,000 are made, with objects and scenes independent.
        epochs: How many times to go through them.
        seed: The seed of the training, and of the default data.

    Returns:
        A `torch.nn.Module` in eval mode that gives the logits of six classes. Its layers are `block1` to `block4`, and
        `pool`, and its `preprocess` is `datasets.to_tensor`.

    Example:
        >>> data = ics.datasets.objects_in_scenes(100)
        >>> model = ics.datasets.scenes_model("scene", data=data, epochs=1)  # a quick and rough one
        >>> edits = {"the digit": ics.edits.Cover(data.boxes)}
        >>> ics.intervene(model, data.images, edits, preprocess=ics.datasets.to_tensor)
    """
    choice("predicts", predicts, ("object", "scene"))
    data = data or objects_in_scenes(4000, seed=seed + TRAINING_SEED_OFFSET)

    def build() -> nn.Module:
        layers: dict[str, nn.Module] = {}
        # Each position sees 18 pixels around its own centre, about an object's size. With a wider view, a unit
        # fires beside the object that it detects, and a concept's map is displaced with it.
        for number, (before, after, kernel) in enumerate([(3, 16, 4), (16, 32, 4), (32, 64, 3), (64, 64, 1)], 1):
            stride = 2 if kernel == 4 else 1
            convolution = nn.Conv2d(before, after, kernel, stride, padding=(kernel - 1) // 2, bias=False)
            layers[f"block{number}"] = nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())
        head = {
            "pool": nn.AdaptiveAvgPool2d(1),
            "flatten": nn.Flatten(),
            "classifier": nn.Linear(64, len(_PHOTOGRAPHS)),
        }
        return nn.Sequential(OrderedDict(layers | head))

    inputs = torch.from_numpy(data.images).permute(0, 3, 1, 2) / 255
    labels = torch.from_numpy(data.objects if predicts == "object" else data.scenes)
    return train(build, inputs, labels, integer("epochs", epochs, 1), rate=1e-2, seed=seed)
