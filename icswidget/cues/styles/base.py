"""What is asked of a style: some measures, and an operation that moves them to a goal."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image

from icswidget.cues.album import View
from icswidget.data.identity import digest
from icswidget.support.statistics import Array

Setting = list[float]


class Trait(NamedTuple):
    """What it means for one measure to be low or high."""

    low: str
    high: str
    usual: float  # in ordinary photographs


class Style(ABC):
    traits: ClassVar[tuple[Trait, ...]]  # of its first measures, with the plainest first
    resizes: ClassVar[bool] = False
    needs_original: ClassVar[bool] = False  # it would do something else to a smaller copy of a picture
    is_natural: ClassVar[bool] = False  # classes often differ in it by what they show
    is_narrow: ClassVar[bool] = False  # it has one cause, and is seldom the side effect of another style

    @abstractmethod
    def measure(self, view: View) -> Array: ...

    @abstractmethod
    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        """Find what takes these pictures from their median measures to others. None if nothing does."""

    @abstractmethod
    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image: ...


def generator_for(picture: Image.Image) -> np.random.Generator:
    """A picture gets the same random numbers wherever it stands."""
    return np.random.default_rng(int.from_bytes(digest(picture.resize((8, 8), Image.Resampling.NEAREST).tobytes())))
