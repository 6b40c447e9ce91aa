"""The examples as 8-bit RGB pictures, whatever form they were given in, and the way back to that form."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.data.dataset import Dataset
from icswidget.data.display import Normalisation, Preview, as_picture
from icswidget.data.layouts.pictures import PictureLayout
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.modality import Modality
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.previews import Previews
from icswidget.data.small_copies import REDUCED_SIDE, Kept, SmallCopies, middle_of, scaled
from icswidget.interventions.intervention import Edited, items_to_edit
from icswidget.support.cache import Cache
from icswidget.support.progress import checkpoint
from icswidget.support.statistics import Array

_KEPT_BYTES = 96 * 2**20
_RANGED = 64  # examples, whose lowest and highest values are taken for black and white


class View(NamedTuple):
    """As much of a picture as it takes to measure it, however large it is."""

    reduced: Image.Image
    detail: Image.Image  # the middle, pixel for pixel
    size: tuple[int, int]

    @classmethod
    def of(cls, picture: Image.Image) -> "View":
        return cls.from_kept(Kept(picture, middle_of(picture), picture.size))

    @classmethod
    def from_kept(cls, kept: Kept) -> "View":
        return cls(scaled(kept.picture, min(REDUCED_SIDE, *kept.picture.size)), kept.middle, kept.size)


def pixels(picture: Image.Image) -> Array:
    return np.asarray(picture, np.float32)


def in_grey(picture: Image.Image) -> Array:
    return pixels(picture.convert("L"))


def from_pixels(values: Array) -> Image.Image:
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


def _picture_key(item: Any, modality: Modality, preprocessor: Preprocessor) -> list[Any]:
    """Give the key of an item's first input that is a picture, in a list that is otherwise empty."""
    parts = modality.parts(item, preprocessor)
    return [key for key, part in parts.items() if isinstance(part, Image.Image | PictureLayout)][:1]


def shows_pictures(examples: Dataset, preprocessor: Preprocessor) -> bool:
    return bool(_picture_key(examples.load(0), examples.modality, preprocessor))


class Album:
    """With `as_seen` the pictures are those that the model gets, and otherwise those that the user gave.

    With `copies`, large pictures are changed in those.
    """

    def __init__(
        self,
        examples: Dataset,
        preprocessor: Preprocessor,
        order: Sequence[int],
        as_seen: bool,
        copies: SmallCopies | None = None,
    ) -> None:
        self.examples = examples
        self._copies = copies
        self._preprocessor = preprocessor
        self._modality, self._read = items_to_edit(examples, preprocessor, as_seen)
        self._pictures: Cache[Image.Image] = Cache(_KEPT_BYTES)
        self._views: Cache[View] = Cache(_KEPT_BYTES)
        item = self._read(order[0])
        keys = _picture_key(item, self._modality, preprocessor)
        if not keys:
            raise UntestableError(Obstacle.NO_LAYER)  # preprocess makes something else of them, such as features
        self._key = keys[0]
        first = self._part(item)
        self._levels = self._black_and_white(first, order) if isinstance(first, PictureLayout) else None

    @property
    def can_resize(self) -> bool:
        """Whether `preprocess` is still to come, so that a picture may change its size."""
        return self._levels is None

    def _part(self, item: Any) -> Any:
        return self._modality.parts(item, self._preprocessor)[self._key]

    def _black_and_white(self, first: PictureLayout, order: Sequence[int]) -> Normalisation:
        channels = len(first.arranged(first.values))
        if channels not in (1, 3):
            raise UntestableError(Obstacle.ODD_CHANNELS, channels=channels)
        if first.undo:
            return first.undo
        layouts = (self._part(self._read(index)) for index in order[:_RANGED])
        ends = [layout.arranged(layout.values).cpu().float().flatten(1).aminmax(dim=1) for layout in layouts]
        black = torch.stack([low for low, _ in ends]).amin(0)[:, None, None]
        white = torch.stack([high for _, high in ends]).amax(0)[:, None, None]
        if black.min() >= 0:  # it was only scaled, so its channels share one range
            black, white = torch.zeros_like(black), torch.full_like(white, float(white.max()))
        return Normalisation(black, torch.where(white > black, white, black + 1), blue_first=False)

    def _as_picture(self, part: Any) -> Image.Image:
        return part if isinstance(part, Image.Image) else as_picture(part.arranged(part.values), self._levels)

    def picture(self, index: int) -> Image.Image:
        """It is shared, so change a copy."""
        if self._copies:
            return self._copies.at(index)
        picture = self._pictures.get(index)
        if picture is None:
            checkpoint()
            picture = self._as_picture(self._part(self._read(index)))
            self._pictures.put(index, picture, 4 * picture.width * picture.height)
        return picture

    def original(self, index: int) -> Image.Image:
        """Give a picture at its own size, however large."""
        return self._copies.original(index) if self._copies else self.picture(index)

    def view(self, index: int) -> View:
        view = self._views.get(index)
        if view is None:
            view = View.from_kept(self._copies.kept(index)) if self._copies else View.of(self.picture(index))
            self._views.put(index, view, sum(4 * part.width * part.height for part in (view.reduced, view.detail)))
        return view

    def _item(self, index: int, after: Image.Image) -> Any:
        """Put a changed picture in the example's own form. Numbers move by as much as the pixels did."""
        if self._modality is PICTURES:
            return after
        item = self._read(index)
        if self._levels is None:
            return self._modality.with_parts(item, {self._key: after})
        layout = self._part(item)
        planes = layout.arranged(layout.values).cpu()
        change = torch.from_numpy(pixels(after) - pixels(self.picture(index))).movedim(2, 0) / 255
        if len(planes) == 1:
            change = change.mean(0, keepdim=True)
        elif self._levels.blue_first:
            change = change.flip(0)
        changed = layout.restored(planes + change * (self._levels.white - self._levels.black))
        return self._modality.with_parts(item, {self._key: changed.to(layout.values).contiguous()})

    def edited(self, examples: Sequence[int], change: Callable[[int], Image.Image]) -> Edited:
        """Give these examples after a change, which is made when they are read."""
        original = self.examples.part(examples)
        altered = np.zeros(len(examples), bool)

        def make(row: int) -> Any:
            after = change(examples[row])
            altered[row] = after != self.picture(examples[row])
            return self._item(examples[row], after)

        dataset = Dataset.lazy(f"{original.title}, with a cue swapped", self._modality, original.names, make)
        return Edited.of(dataset, altered, original)

    def previews(
        self, example: int, change: Callable[[int], Image.Image], preprocessor: Preprocessor
    ) -> tuple[Preview, Preview]:
        before, after = (Previews(self.edited([example], how).dataset, preprocessor) for how in (self.picture, change))
        return before[0], after[0]
