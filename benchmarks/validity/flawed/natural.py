"""Data sets as they were published, with nothing planted."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.validity.flawed import models
from benchmarks.validity.flawed.tasks import files


class Natural(NamedTuple):
    model: object
    examples: list
    labels: np.ndarray
    names: list


def read(source, *parts):
    folders = [folder for folder in files(source, *parts) if folder.is_dir()]
    return {folder.name: [Image.open(file).convert("RGB") for file in sorted(folder.iterdir())] for folder in folders}


def labelled(by_class):
    pictures = [picture for group in by_class.values() for picture in group]
    return pictures, np.repeat(range(len(by_class)), [len(group) for group in by_class.values()])


def with_new_head(by_class, trained):
    """A head on ResNet-18 learns from this many pictures of each class, and the others are the examples."""
    rng = np.random.default_rng(0)
    by_class = {name: [group[i] for i in rng.permutation(len(group))] for name, group in by_class.items()}
    model = models.refitted("ResNet-18", *labelled({name: group[:trained] for name, group in by_class.items()}))
    return Natural(model, *labelled({name: group[trained:] for name, group in by_class.items()}), list(by_class))


def actions():
    return with_new_head(read("bar", "train"), 70)


def garments():
    return with_new_head(read("clothing_cc0"), 22)


def wolves():
    training, test = (read("husky_wolf", part) for part in ("train", "test"))
    return with_new_head({name: training[name] + test[name] for name in training}, 20)
