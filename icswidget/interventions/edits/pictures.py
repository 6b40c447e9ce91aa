"""Ready-made edits of pictures, raw or model-ready. In a volume or a video, every slice gets the same edit."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, get_args

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageFilter

from icswidget.data.layouts.pictures import PictureLayout, VolumeLayout
from icswidget.interventions.edits import second_ways
from icswidget.interventions.edits.base import ReadyMade
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.covering import CoveringFill, PictureFill
from icswidget.interventions.imputers.given import ConstantFill
from icswidget.interventions.intervention import Edited, Editing, Way, each_input
from icswidget.interventions.regions import PICTURED, Areas, Margin, Regions, RelativeBox
from icswidget.interventions.replacing import Replace
from icswidget.support.checks import between, integer
from icswidget.support.statistics import Array

_LUMA = (0.299, 0.587, 0.114)  # the weights of red, green and blue in grey, as Pillow has them
_BLUR_SHARE = 0.015  # of the shorter side: enough to lose texture, and too little to lose shapes


def _planes_of(picture: Image.Image) -> Array:
    return np.moveaxis(np.array(picture), 2, 0).astype(np.float32)


def _picture_of(planes: Array) -> Image.Image:
    return Image.fromarray(np.moveaxis(planes, 0, 2).round().clip(0, 255).astype(np.uint8))


def _each_picture(
    editing: Editing,
    on_planes: Callable[[Array], Array],
    on_picture: Callable[[Image.Image], Image.Image] | None = None,
    *,
    as_seen: bool,
) -> Edited:
    """Edit whole pictures. `on_planes` may overwrite its (C, H, W), and gets raw pictures too without `on_picture`."""

    def edit(index: int, key: Any, part: Image.Image | PictureLayout | VolumeLayout) -> Any:
        if isinstance(part, Image.Image):
            return on_picture(part) if on_picture else _picture_of(on_planes(_planes_of(part)))
        after = part.arranged(part.values).double().numpy().copy()
        slices = after.swapaxes(0, 1) if isinstance(part, VolumeLayout) else [after]
        for planes in slices:
            planes[:] = on_planes(planes.copy())
        return part.restored(torch.from_numpy(after)).to(part.values.dtype)

    return each_input(editing, PICTURED, "pictures", edit, as_seen=as_seen)


class _PictureEdit(ReadyMade):
    """An edit of the whole picture, which has a sham."""

    _as_seen: ClassVar[bool] = False  # it is made after `preprocess` has resized and cropped the picture
    _way: ClassVar[Way]  # of its sham

    def _planes(self, planes: Array) -> Array:
        """The edited (C, H, W). `planes` may be overwritten."""
        raise NotImplementedError

    def _picture(self, picture: Image.Image) -> Image.Image:
        return _picture_of(self._planes(_planes_of(picture)))

    def _sham(self, planes: Array, edited: Array) -> Array:
        """The sham's (C, H, W), from the picture's before and after the edit."""
        raise NotImplementedError

    def _sham_planes(self, planes: Array) -> Array:
        return self._sham(planes, self._planes(planes.copy()))

    def _sham_picture(self, picture: Image.Image) -> Image.Image:
        return _picture_of(self._sham(_planes_of(picture), _planes_of(self._picture(picture))))

    def _apply(self, editing: Editing) -> Edited:
        edited = _each_picture(editing, self._planes, self._picture, as_seen=self._as_seen)
        sham = _each_picture(editing, self._sham_planes, self._sham_picture, as_seen=self._as_seen)
        return edited.checked_by(self._way, sham)


def _is_named(fill: Any) -> bool:
    return isinstance(fill, str) and fill in get_args(PictureFill)


def _cover(editing: Editing, regions: Regions, imputer: Imputer) -> Edited:
    return each_input(editing, PICTURED, "pictures", Replace(regions, imputer).in_input, as_seen=regions.as_seen)


def _cover_both_ways(editing: Editing, regions: Regions, fill: PictureFill) -> Edited:
    """Cover with one fill, and have the other check it. A volume has only the mean."""
    edited = _cover(editing, regions, CoveringFill(fill))
    if not editing.has_input(Image.Image | PictureLayout):
        return edited
    return edited.checked_by(Way.OTHER_FILL, _cover(editing, regions, CoveringFill(fill, second=True)))


@dataclass(frozen=True, eq=False)
class Greyscale(_PictureEdit):
    """An edit that takes the colour out of a picture.

    A tensor whose channels were normalised apart keeps a faint cast, so prefer raw pictures. An effect is clear only
    if it beats that of doubling the colours' strength.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"colour": ics.edits.Greyscale()}, preprocess=processor)
    """

    _way = Way.COLOUR_DOUBLED

    @property
    def _action(self) -> str:
        return "turned grey"

    def _sham(self, planes: Array, edited: Array) -> Array:
        return second_ways.with_colour_doubled(planes, edited)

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

    An effect is clear only if it beats that of adding as much fine texture.

    Args:
        radius: The blur's standard deviation, in pixels of the picture as you gave it. By default it is 1.5% of the
            shorter side, and at least one pixel.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"fine texture": ics.edits.Blur(2)}, preprocess=processor)
    """

    radius: float | None = None
    _way = Way.TEXTURE_ADDED

    def __post_init__(self) -> None:
        if self.radius is not None:
            between("radius", self.radius, 0, 1000)

    @property
    def _action(self) -> str:
        return "blurred"

    def _sham(self, planes: Array, edited: Array) -> Array:
        return second_ways.with_texture_added(planes, edited)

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

    It acts on the picture as the model sees it, after `preprocess`. An effect is clear only if it beats that of making
    the same seams with the tiles left in their order.

    Args:
        n: The number of tiles along each side, from 2 to 256.
        seed: The seed of the tiles' new order, which is the same for every picture.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"shape": ics.edits.ShuffleTiles(2)}, preprocess=processor)
    """

    n: int = 4
    seed: int = 0
    _as_seen = True
    _way = Way.TILES_SLIPPED

    def __post_init__(self) -> None:
        integer("ShuffleTiles' n", self.n, 2, 256)
        integer("seed", self.seed, 0)

    @property
    def _action(self) -> str:
        return "tiles shuffled"

    def _sham(self, planes: Array, edited: Array) -> Array:
        return second_ways.with_tiles_slipped(planes, self.n)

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
    """An edit that covers the edge of a picture.

    It acts on the picture as the model sees it, after `preprocess`. An effect is clear only if cropping the edge off
    agrees with it.

    Args:
        width: How far the cover reaches in from each edge, as a share of the picture's side, above 0 and below 0.5.
        fill: What takes the edge's place. "mirror" mirrors the rest of the picture outwards, and "mean" is the mean
            colour of the rest. A volume, a video and an edge of over three quarters of the picture get the mean.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"the border": ics.edits.Border(0.2)}, preprocess=processor)
    """

    width: float = 0.1
    fill: PictureFill = "mirror"

    def __post_init__(self) -> None:
        between("width", self.width, 0, 0.5)
        if not _is_named(self.fill):
            raise ValueError(f'fill={self.fill!r} is not known. Give "mirror" or "mean".')

    @property
    def _action(self) -> str:
        return "border covered"

    def _cropped(self, planes: Array) -> Array:
        return second_ways.cropped(planes, *Margin(self.width).depths(*planes.shape[1:]))

    def _apply(self, editing: Editing) -> Edited:
        covered = _cover(editing, Margin(self.width), CoveringFill(self.fill))
        return covered.checked_by(Way.CROPPED, _each_picture(editing, self._cropped, as_seen=True))


@dataclass(frozen=True, eq=False)
class Cover(ReadyMade):
    """An edit that covers a region of a picture.

    Args:
        where: A box (left, top, right, bottom) in pixels, or a boolean mask (height, width), of the picture as you gave
            it. It can also be a list with a box, a mask or None for each example.
        fill: What takes its place. The default is "mirror", which mirrors its surroundings into it, and "mean" is the
            mean colour of the rest. With either, an effect is clear only if the other agrees with it. A volume, a
            video and a region of over three quarters of the picture get the mean. It can also be a value, or one for
            each channel, such as (255, 0, 0) for a raw picture.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"the stamp": ics.edits.Cover((0, 0, 4, 4))}, preprocess=processor)
    """

    where: Any = field(repr=False)
    fill: Any = None

    def __post_init__(self) -> None:
        where = self.where.detach().cpu().numpy() if isinstance(self.where, torch.Tensor) else self.where
        where = where.to_numpy() if isinstance(where, pd.DataFrame) else where
        if self.fill is not None and not _is_named(self.fill) and np.asarray(self.fill).dtype.kind not in "iuf":
            raise TypeError(
                f'fill={self.fill!r} is not known. Give "mirror", "mean", or numbers, such as 0 or (255, 0, 0) for raw '
                "pictures."
            )
        if not hasattr(where, "__len__") or not len(where):
            raise TypeError(f"Cover takes a box, a mask, or a list with one for each example, not {where!r}.")
        object.__setattr__(self, "where", copy.deepcopy(where if isinstance(where, np.ndarray) else list(where)))

    @property
    def _action(self) -> str:
        return "covered" if self._removes else "a region painted over"

    @property
    def _removes(self) -> bool:
        """A colour of the user's choice may as well add a mark."""
        return self.fill is None or _is_named(self.fill)

    @property
    def _listed(self) -> bool:
        first = np.asarray(self.where[0])
        return self.where[0] is None or first.ndim > 1 or (first.shape == (4,) and first.dtype != bool)

    def _apply(self, editing: Editing) -> Edited:
        if self._listed:
            editing.require_one_each(len(self.where), "regions")
        areas = Areas(self.where, self._listed)
        if self.fill is None or _is_named(self.fill):
            return _cover_both_ways(editing, areas, self.fill or "mirror")
        return _cover(editing, areas, ConstantFill(np.asarray(self.fill)))


@dataclass(frozen=True, eq=False)
class CoverDrawn(ReadyMade):
    """A box from the widget: its edges run from 0 to 1 over the picture as the model sees it."""

    edges: list[float]
    fill: PictureFill = "mirror"

    @property
    def _action(self) -> str:
        return "covered"

    def _apply(self, editing: Editing) -> Edited:
        return _cover_both_ways(editing, RelativeBox(self.edges), self.fill)
