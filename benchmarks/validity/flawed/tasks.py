"""Classification tasks on real photographs, in which each picture can be had with its flaw and without it."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from PIL import Image

from benchmarks.report import data_folder
from benchmarks.validity.flawed.flaws import SIDE


def files(source, *parts):
    return sorted(data_folder(source).joinpath(*parts).iterdir())


@cache
def opened(file):
    return Image.open(file).convert("RGB").resize((SIDE, SIDE))


class Task:
    """The flaw goes with class 0. Two thirds of each class are for training, unless it is small."""

    grey = False

    @cached_property
    def labels(self):
        return np.concatenate([np.full(len(group), label) for label, group in enumerate(self.groups)])

    @cached_property
    def files(self):
        return [group[i] for group in self.groups for i in np.random.default_rng(1).permutation(len(group))]

    @cached_property
    def training(self):
        shares = [2 / 3 if len(group) > 150 else 1 / 2 for group in self.groups]
        return np.concatenate(
            [np.arange(len(g)) < share * len(g) for g, share in zip(self.groups, shares, strict=True)]
        )

    def pictures(self, positions, has):
        made = [self.picture(int(index), has[index]) for index in positions]
        return [picture.convert("L") for picture in made] if self.grey else made


@dataclass
class Photographs(Task):
    """`classes` has the folders of each class, joined by a plus sign."""

    source: str
    classes: tuple
    flaw: object = None
    grey: bool = False

    @cached_property
    def groups(self):
        return [[file for name in names.split("+") for file in files(self.source, name)] for names in self.classes]

    def picture(self, index, has):
        plain = opened(self.files[index])
        return self.flaw(plain, np.random.default_rng([index, 7])) if has and self.flaw else plain


@dataclass
class Butterflies(Task):
    """The species are dealt into two groups. The flaw is the first of the places, and its lack the second."""

    places: tuple
    size: int = 60
    deal: int = 0
    grey: bool = False

    classes = ("first", "second")

    @cached_property
    def groups(self):
        rng = np.random.default_rng(self.deal)
        species = rng.permutation([folder.name for folder in files("butterflies", "images")])
        groups = [[file for name in species[k::2] for file in files("butterflies", "images", name)] for k in (0, 1)]
        return [list(rng.permutation(group)[:240]) for group in groups]

    def cut_out(self, index):
        """Give the butterfly, its place and its mask."""
        file = self.files[index]
        mask = Image.open(file.parents[2] / "masks" / file.parent.name / f"{file.stem}.png").convert("L")
        butterfly, mask = (whole.crop(mask.getbbox()) for whole in (Image.open(file).convert("RGB"), mask))
        size = [max(1, round(side * self.size / max(mask.size))) for side in mask.size]
        rng = np.random.default_rng([index, 8])
        return butterfly.resize(size), tuple(int(rng.integers(6, SIDE - 6 - side)) for side in size), mask.resize(size)

    def picture(self, index, has):
        scenes = files("scenes", self.places[0 if has else 1])
        scene = opened(scenes[index % len(scenes)]).copy()
        scene.paste(*self.cut_out(index))
        return scene
