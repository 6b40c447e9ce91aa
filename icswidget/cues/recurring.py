"""The search for something small that recurs in one class's pictures, and not in the others'."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from icswidget.cues.descriptors import Edges, Texture
from icswidget.discovery.dictionary import unit_length
from icswidget.support.progress import checkpoint
from icswidget.support.records import Record
from icswidget.support.statistics import Array

_IN_CLASS = 0.62  # the quantile of the class's likenesses that stands for a mark, so two in five must have it
_OUTSIDE = 0.7  # the same for the others, so that a few of them may have it too
_NEIGHBOURS = 64  # places around the best part, which are tried as further parts of the mark
_MOSTLY = 0.8  # of the pictures, in which another part must lie near the best one
_AS_GOOD = 0.5  # the share of the best part's gap that another part needs
_SAME = 0.8  # the cosine above which two parts are one
_UNRELATED = 0.4  # and that below which they may be of different things
_LEADS = 3
_THRESHOLD = 0.45  # of the way from a part's likeness outside the class to that in it
_MOST_PARTS = 32
_TELLING_PARTS = 3  # that decide whether a picture has the mark
_FEWEST_ALIGNED = 8  # pictures, in which a mark's extent is sought
_NEARLY_EVERY = 0.1  # the quantile over them of how busy a pixel is
_AS_BUSY = 0.6  # a share of that at the best part
_JOINED = 6  # pixels; parts that come as close belong together


class Pattern(Record, frozen=True):
    """The parts of a mark, with the most telling first."""

    descriptor: Edges | Texture
    templates: np.ndarray
    thresholds: np.ndarray  # the likeness above which a place holds each part
    extent: np.ndarray | None  # the pixels around the first part that the mark always takes up, if it is rigid

    def region(self, maps: Array, size: tuple[int, int]) -> Array:
        """Mark the pixels of a searched picture that it takes up. None are marked if it is not there."""
        descriptor = self.descriptor
        excess = descriptor.likeness(maps, self.templates) - self.thresholds[:, None]
        telling = excess[:_TELLING_PARTS]
        if np.sort(excess.max(1))[-_TELLING_PARTS:].mean() <= 0:
            return np.zeros(size[::-1], bool)
        centres = self._over_pixels(excess.max(0), maps, size) > 0
        region = ndimage.maximum_filter(centres, descriptor.reach - descriptor.stride + 1)
        if self.extent is not None and excess[0].max() > 0:
            region |= _placed(self.extent, int(excess[0].argmax()), region.shape)
        groups, count = ndimage.label(ndimage.maximum_filter(region, _JOINED + 1))
        peaks = ndimage.maximum(self._over_pixels(telling.max(0), maps, size), groups, range(1, count + 1))
        return region & (groups == 1 + np.argmax(peaks))

    def _over_pixels(self, places: Array, maps: Array, size: tuple[int, int]) -> Array:
        return np.asarray(Image.fromarray(places.reshape(maps.shape[1:])).resize(size, Image.Resampling.NEAREST))


def _around(values: Array, place: int, radius: int) -> Array:
    """Cut out the square around a flat place, with NaN beyond the picture's edges."""
    down, across = np.unravel_index(place, values.shape)
    padded = np.pad(values, radius, constant_values=np.nan)
    return padded[down : down + 2 * radius + 1, across : across + 2 * radius + 1]


def _placed(square: Array, place: int, shape: tuple[int, ...]) -> Array:
    """Lay a square of marks on a picture, with its centre at a flat place."""
    down, across = np.unravel_index(place, shape)
    radius = len(square) // 2
    canvas = np.zeros(np.add(shape, 2 * radius), bool)
    canvas[down : down + len(square), across : across + len(square)] = square
    return canvas[radius:-radius, radius:-radius]


class Levels(NamedTuple):
    """Each template's usual likeness to the best place of a picture, in the class and outside it."""

    own: Array
    others: Array

    @property
    def gap(self) -> Array:
        return self.own - self.others

    @property
    def best_first(self) -> Array:
        return np.argsort(-self.gap, kind="stable")


def _best(cosines: Array) -> Array:
    """Give each row's largest value, and below those their places."""
    places = cosines.argmax(1)
    return np.stack([cosines[np.arange(len(places)), places], places])


def _distinct(templates: Array, order: Array, count: int, most_alike: float = _SAME) -> list[int]:
    """Take templates in this order, and pass over any that is like one that was taken."""
    chosen: list[int] = []
    for index in order.tolist():
        if len(chosen) < count and (templates[chosen] @ templates[index] < most_alike).all():
            chosen.append(index)
    return chosen


@dataclass(frozen=True, eq=False)
class Search:
    descriptor: Edges | Texture
    own: Sequence[Array]  # the maps of the class's pictures
    others: Sequence[Array]

    def _matches(self, pictures: Sequence[Array], templates: Array) -> tuple[Array, Array]:
        """Give the likeness and the place of each template's best match, as (pictures, templates)."""
        checkpoint()
        cosines = self.descriptor.matcher(templates)
        best = [np.concatenate([_best(part) for part in cosines(maps)], axis=1) for maps in pictures]
        likeness, places = np.stack(best, axis=1)
        return likeness.astype(np.float32), places.astype(int)

    def levels(self, templates: Array, pictures: int | None = None) -> Levels:
        own, others = (self._matches(side[:pictures], templates)[0] for side in (self.own, self.others))
        return Levels(np.quantile(own, _IN_CLASS, 0, method="lower"), np.quantile(others, _OUTSIDE, 0))

    def _drawn(self, maps: Array, count: int, rng: np.random.Generator, weights: Array | float = 1) -> Array:
        chances = (self.descriptor.interest(maps) * weights).ravel() + 1e-12
        return self.descriptor.templates(maps, rng.choice(len(chances), count, p=chances / chances.sum()))

    def _refined(self, candidates: Sequence[Array], count: int) -> Array:
        """Average the best candidates with their better matches. That keeps a mark, and loses what lay behind it."""
        templates = np.concatenate(candidates)
        templates = templates[_distinct(templates, self.levels(templates, self.descriptor.screened).best_first, count)]
        for _ in range(2):
            likeness, places = self._matches(self.own, templates)
            is_better = likeness >= np.median(likeness, 0)
            matches = np.stack([self.descriptor.templates(*pair) for pair in zip(self.own, places, strict=True)])
            templates = unit_length((matches * is_better[..., None]).sum(0))
        return templates

    def best_parts(self, rng: np.random.Generator) -> Array:
        """Give the few templates that most set the class apart. They may belong to different things."""
        sources = self.own[-self.descriptor.screened :]
        each = self.descriptor.candidates // len(sources)
        templates = self._refined([self._drawn(maps, each, rng) for maps in sources], self.descriptor.kept)
        return templates[_distinct(templates, self.levels(templates).best_first, _LEADS, _UNRELATED)]

    def lies_in(self, part: Array, regions: Sequence[Array]) -> bool:
        """Say whether a template's matches in the class's pictures are mostly inside these regions of theirs."""
        inside = []
        for maps, region, (place,) in zip(self.own, regions, self._matches(self.own, part)[1], strict=True):
            down, across = np.array(np.unravel_index(place, maps.shape[1:])) * self.descriptor.stride
            if region.any():
                inside.append(region[down, across])
        return bool(inside) and bool(np.mean(inside) > 0.5)

    def _nearness(self, maps: Array, place: int) -> Array:
        """It falls from 1 at a flat place to 0 where nothing can belong to the same mark."""
        shape = maps.shape[1:]
        offsets = np.indices(shape) - np.reshape(np.unravel_index(place, shape), (2, 1, 1))
        return (1 - np.hypot(*offsets) / (self.descriptor.near * min(shape))).clip(0)

    def _stay_near(self, templates: Array, anchors: Array, likeness: Array) -> Array:
        """Mark the templates that match near the anchor in the pictures that surely have it, as its own parts do."""
        cosines = self.descriptor.matcher(templates)
        is_near = []
        for index in np.flatnonzero(likeness >= np.median(likeness)).tolist():
            maps = self.own[index]
            by_place = np.concatenate(list(cosines(maps)))
            nearby = by_place[:, self._nearness(maps, anchors[index]).ravel() > 0]
            is_near.append(nearby.max(1) >= by_place.max(1) - 1e-3)
        return np.mean(is_near, 0) >= _MOSTLY

    def whole_pattern(self, part: Array, rng: np.random.Generator) -> Pattern:
        """Add the other parts of a mark, from around the best matches of this one."""
        likeness, places = (column[:, 0] for column in self._matches(self.own, part))
        candidates = []
        for index in np.argsort(-likeness, kind="stable")[:4].tolist():
            nearness = self._nearness(self.own[index], places[index])
            candidates.append(self._drawn(self.own[index], self.descriptor.candidates // 4, rng, nearness))
        templates = np.concatenate([part, self._refined(candidates, _NEIGHBOURS)])
        levels = self.levels(templates)
        is_part = (levels.gap >= _AS_GOOD * levels.gap[0]) & self._stay_near(templates, places, likeness)
        order = levels.best_first
        chosen = _distinct(templates, order[is_part[order] | (order == 0)], _MOST_PARTS)
        thresholds = (levels.others + _THRESHOLD * levels.gap)[chosen]
        extent = self._extent(templates[chosen[:1]], thresholds[0]) if isinstance(self.descriptor, Edges) else None
        return Pattern(self.descriptor, templates[chosen], thresholds.astype(np.float32), extent)

    def _extent(self, part: Array, threshold: float) -> Array | None:
        """Find what is busy around a part in nearly every picture. Digits that change are still never calm."""
        likeness, places = (column[:, 0] for column in self._matches(self.own, part))
        radius = min(self.own[0].shape[1:]) * 3 // 4
        having = np.flatnonzero(likeness > threshold).tolist()
        if len(having) < _FEWEST_ALIGNED:
            return None
        busy = [_around(ndimage.uniform_filter(self.own[index][0] ** 2, 5), places[index], radius) for index in having]
        steady = np.quantile(np.nan_to_num(busy), _NEARLY_EVERY, 0)
        centre = steady[radius - 3 : radius + 4, radius - 3 : radius + 4].mean()
        is_busy = ndimage.maximum_filter(steady >= _AS_BUSY * centre, 5)
        groups, _ = ndimage.label(ndimage.maximum_filter(is_busy, _JOINED + 1))
        return is_busy & (groups == groups[radius, radius])
