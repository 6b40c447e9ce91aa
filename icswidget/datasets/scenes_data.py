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

from icswidget.datasets.training import train
from icswidget.support.checks import choice, integer
from icswidget.support.statistics import Array

_SIDE, _OBJECT = 48, 16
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
    from skimage import data
    from sklearn.datasets import load_digits

    photographs = [Image.fromarray(getattr(data, name)()).convert("RGB") for name in _PHOTOGRAPHS.values()]
    return [np.asarray(p.resize((p.width * 160 // p.height, 160))) for p in photographs], load_digits()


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
        glyph = digits.images[rng.choice(np.flatnonzero(digits.target == digit))].astype(np.float32) / 16
        ink = np.asarray(Image.fromarray(glyph).resize((_OBJECT, _OBJECT), Image.Resampling.BICUBIC))
        ink = (1.4 * ink - 0.15).clip(0, 1)[..., None] * pasted
        patch = image[top : top + _OBJECT, left : left + _OBJECT]
        patch[:] = patch * (1 - ink) + ink * np.array([255, 240, 40])
    return Scenes(images, objects, scenes, np.hstack([corners, corners + _OBJECT]))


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
    data = data or objects_in_scenes(4000, seed=seed + 1_000_003)

    def build() -> nn.Module:
        layers: dict[str, nn.Module] = {}
        # Each position sees 18 pixels around its own centre, about an object's size. With a wider view, a unit
        # fires beside the object that it detects, and a concept's map is displaced with it.
        for number, (before, after, kernel) in enumerate([(3, 16, 4), (16, 32, 4), (32, 64, 3), (64, 64, 1)], 1):
            convolution = nn.Conv2d(before, after, kernel, 2 if kernel == 4 else 1, (kernel - 1) // 2, bias=False)
            layers[f"block{number}"] = nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())
        head = {
            "pool": nn.AdaptiveAvgPool2d(1),
            "flatten": nn.Flatten(),
            "classifier": nn.Linear(64, len(_PHOTOGRAPHS)),
        }
        return nn.Sequential(OrderedDict(layers | head))

    inputs = torch.from_numpy(data.images).permute(0, 3, 1, 2) / 255
    labels = torch.from_numpy(data.objects if predicts == "object" else data.scenes)
    return train(build, inputs, labels, integer("epochs", epochs, 1), 1e-2, seed)
