"""Ready-made edits of pictures, raw or model-ready. In a volume or a video, every slice gets the same edit."""

import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageFilter

from icswidget.data.layouts.pictures import PictureLayout, VolumeLayout
from icswidget.interventions.edits.base import ReadyMade
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.given import ConstantFill
from icswidget.interventions.imputers.mean import MeanFill
from icswidget.interventions.intervention import Edited, Editing, each_input
from icswidget.interventions.regions import PICTURED, Areas, Margin, Regions, RelativeBox
from icswidget.interventions.replacing import Replace
from icswidget.support.checks import between, integer
from icswidget.support.statistics import Array

_LUMA = (0.299, 0.587, 0.114)  # the weights of red, green and blue in grey, as Pillow has them
_BLUR_SHARE = 0.015  # of the shorter side: enough to lose texture, and too little to lose shapes


class _PictureEdit(ReadyMade):
    """An edit of the whole picture."""

    _as_seen: ClassVar[bool] = False  # it is made after `preprocess` has resized and cropped the picture

    def _planes(self, planes: Array) -> Array:
        """The edited (C, H, W). `planes` may be overwritten."""
        raise NotImplementedError

    def _picture(self, picture: Image.Image) -> Image.Image:
        planes = self._planes(np.moveaxis(np.array(picture), 2, 0).astype(np.float32))
        return Image.fromarray(np.moveaxis(planes, 0, 2).round().clip(0, 255).astype(np.uint8))

    def _edit_input(self, index: int, key: Any, part: Image.Image | PictureLayout | VolumeLayout) -> Any:
        if isinstance(part, Image.Image):
            return self._picture(part)
        after = part.arranged(part.values).double().numpy().copy()
        slices = after.swapaxes(0, 1) if isinstance(part, VolumeLayout) else [after]
        for planes in slices:
            planes[:] = self._planes(planes.copy())
        return part.restored(torch.from_numpy(after)).to(part.values.dtype)

    def _apply(self, editing: Editing) -> Edited:
        return each_input(editing, PICTURED, "pictures", self._edit_input, as_seen=self._as_seen)


def _cover(editing: Editing, regions: Regions, imputer: Imputer) -> Edited:
    return each_input(editing, PICTURED, "pictures", Replace(regions, imputer).in_input, as_seen=regions.as_seen)


@dataclass(frozen=True, eq=False)
class Greyscale(_PictureEdit):
    """An edit that takes the colour out of a picture.

    A tensor whose channels were normalised apart keeps a faint cast, so prefer raw pictures.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"colour": ics.edits.Greyscale()}, preprocess=processor)
    """

    @property
    def _action(self) -> str:
        return "turned grey"

    def _picture(self, picture: Image.Image) -> Image.Image:
        return picture.convert("L").convert("RGB")

    def _planes(self, planes: Array) -> Array:
        if len(planes) not in (1, 3):
            raise ValueError(f"it has {len(planes)} channels, which are not red, green and blue.")
        if len(planes) == 3:
            planes[:] = np.tensordot(_LUMA, planes, 1)
        return planes


@dataclass(frozen=True, eq=False)
class Blur(_PictureEdit):
    """An edit that takes the fine texture out of a picture, with a Gaussian blur.

    Args:
        radius: The blur's standard deviation, in pixels of the picture as you gave it. By default it is 1.5% of the
            shorter side, and at least one pixel.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"fine texture": ics.edits.Blur(2)}, preprocess=processor)
    """

    radius: float | None = None

    def __post_init__(self) -> None:
        if self.radius is not None:
            between("radius", self.radius, 0, 1000)

    @property
    def _action(self) -> str:
        return "blurred"

    def _radius(self, sides: tuple[int, ...]) -> float:
        return self.radius or max(1.0, _BLUR_SHARE * min(sides))

    def _picture(self, picture: Image.Image) -> Image.Image:
        return picture.filter(ImageFilter.GaussianBlur(self._radius(picture.size)))

    def _planes(self, planes: Array) -> Array:
        from scipy.ndimage import gaussian_filter

        return gaussian_filter(planes, self._radius(planes.shape[1:]), axes=(1, 2))


@dataclass(frozen=True, eq=False)
class ShuffleTiles(_PictureEdit):
    """An edit that takes the overall shape out of a picture, by cutting it into tiles and moving every one.

    It acts on the picture as the model sees it, after `preprocess`.

    Args:
        n: The number of tiles along each side, from 2 to 256.
        seed: The seed of the tiles' new order, which is the same for every picture.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"shape": ics.edits.ShuffleTiles(2)}, preprocess=processor)
    """

    n: int = 4
    seed: int = 0
    _as_seen = True

    def __post_init__(self) -> None:
        integer("ShuffleTiles' n", self.n, 2, 256)
        integer("seed", self.seed, 0)

    @property
    def _action(self) -> str:
        return "tiles shuffled"

    def _planes(self, planes: Array) -> Array:
        n = self.n
        height, width = (side // n for side in planes.shape[1:])
        if not height or not width:
            raise ValueError(f"it has only {planes.shape[2]} x {planes.shape[1]} pixels. Use fewer tiles.")
        region = planes[:, : n * height, : n * width]
        tiles = region.reshape(-1, n, height, n, width).swapaxes(2, 3).reshape(-1, n * n, height, width).copy()
        order = np.random.default_rng(self.seed).permutation(n * n)
        tiles[:, order] = tiles[:, np.roll(order, 1)]
        region[:] = tiles.reshape(-1, n, n, height, width).swapaxes(2, 3).reshape(region.shape)
        return planes


@dataclass(frozen=True, eq=False)
class Border(ReadyMade):
    """An edit that covers the edge of a picture with the mean colour of the rest.

    It acts on the picture as the model sees it, after `preprocess`.

    Args:
        width: How far the cover reaches in from each edge, as a share of the picture's side, above 0 and below 0.5.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"the border": ics.edits.Border(0.2)}, preprocess=processor)
    """

    width: float = 0.1

    def __post_init__(self) -> None:
        between("width", self.width, 0, 0.5)

    @property
    def _action(self) -> str:
        return "border covered"

    def _apply(self, editing: Editing) -> Edited:
        return _cover(editing, Margin(self.width), MeanFill())


@dataclass(frozen=True, eq=False)
class Cover(ReadyMade):
    """An edit that covers a region of a picture with one colour.

    Args:
        where: A box (left, top, right, bottom) in pixels, or a boolean mask (height, width), of the picture as you gave
            it. It can also be a list with a box, a mask or None for each example.
        fill: The value to cover it with, or one for each channel, such as (255, 0, 0) for a raw picture. By default it
            is the mean colour of the rest.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"the stamp": ics.edits.Cover((0, 0, 4, 4))}, preprocess=processor)
    """

    where: Any = field(repr=False)
    fill: Any = None

    def __post_init__(self) -> None:
        where = self.where.detach().cpu().numpy() if isinstance(self.where, torch.Tensor) else self.where
        where = where.to_numpy() if isinstance(where, pd.DataFrame) else where
        if self.fill is not None and np.asarray(self.fill).dtype.kind not in "iuf":
            raise TypeError(
                f"fill={self.fill!r} is not known. Give numbers, such as 0 or (255, 0, 0) for raw pictures."
            )
        if not hasattr(where, "__len__") or not len(where):
            raise TypeError(f"Cover takes a box, a mask, or a list with one for each example, not {where!r}.")
        object.__setattr__(self, "where", copy.deepcopy(where if isinstance(where, np.ndarray) else list(where)))

    @property
    def _action(self) -> str:
        return "covered"

    @property
    def _listed(self) -> bool:
        first = np.asarray(self.where[0])
        return self.where[0] is None or first.ndim > 1 or (first.shape == (4,) and first.dtype != bool)

    def _apply(self, editing: Editing) -> Edited:
        if self._listed:
            editing.require_one_each(len(self.where), "regions")
        imputer = MeanFill() if self.fill is None else ConstantFill(np.asarray(self.fill))
        return _cover(editing, Areas(self.where, self._listed), imputer)


@dataclass(frozen=True, eq=False)
class CoverDrawn(ReadyMade):
    """A box from the widget: its edges run from 0 to 1 over the picture as the model sees it."""

    edges: list[float]

    @property
    def _action(self) -> str:
        return "covered"

    def _apply(self, editing: Editing) -> Edited:
        return _cover(editing, RelativeBox(self.edges), MeanFill())
