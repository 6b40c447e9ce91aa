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
_NEAR = 0.55  # of the shorter side: how far from its best part the rest of a mark may lie
_AS_GOOD = 0.5  # the share of the best part's gap that another part needs
_SAME = 0.8  # the cosine above which two parts are one
_MOST_PARTS = 32
_TELLING_PARTS = 3  # that decide whether a picture has the mark
_JOINED = 6  # pixels; parts that come as close belong together


class Pattern(Record, frozen=True):
    """The parts of a mark, with the most telling first."""

    descriptor: Edges | Texture
    templates: np.ndarray
    thresholds: np.ndarray  # the likeness above which a place holds each part

    def region(self, maps: Array, size: tuple[int, int]) -> Array:
        """Mark the pixels of a searched picture that it takes up. None are marked if it is not there."""
        descriptor = self.descriptor
        excess = descriptor.likeness(maps, self.templates) - self.thresholds[:, None]
        if np.sort(excess.max(1))[-_TELLING_PARTS:].mean() <= 0:
            return np.zeros(size[::-1], bool)
        best = np.asarray(Image.fromarray(excess.max(0).reshape(maps.shape[1:])).resize(size, Image.Resampling.NEAREST))
        region = ndimage.maximum_filter(best > 0, descriptor.reach - descriptor.stride + 1)
        groups, count = ndimage.label(ndimage.maximum_filter(region, _JOINED + 1))
        peaks = ndimage.maximum(best, groups, range(1, count + 1))
        return region & (groups == 1 + np.argmax(peaks))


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


@dataclass(frozen=True, eq=False)
class Search:
    descriptor: Edges | Texture
    own: Sequence[Array]  # the maps of the class's pictures
    others: Sequence[Array]

    def _matches(self, pictures: Sequence[Array], templates: Array) -> tuple[Array, Array]:
        """Give the likeness and the place of each template's best match, as (pictures, templates)."""
        checkpoint()
        every = (self.descriptor.likeness(maps, templates) for maps in pictures)
        likeness, places = zip(*((places.max(1), places.argmax(1)) for places in every), strict=True)
        return np.stack(likeness), np.stack(places)

    def levels(self, templates: Array, pictures: int | None = None) -> Levels:
        own, others = (self._matches(side[:pictures], templates)[0] for side in (self.own, self.others))
        return Levels(np.quantile(own, _IN_CLASS, 0, method="lower"), np.quantile(others, _OUTSIDE, 0))

    def _drawn(self, maps: Array, count: int, rng: np.random.Generator, weights: Array | float = 1) -> Array:
        chances = (self.descriptor.interest(maps) * weights).ravel() + 1e-12
        return self.descriptor.templates(maps, rng.choice(len(chances), count, p=chances / chances.sum()))

    def _refined(self, candidates: Sequence[Array], count: int) -> Array:
        """Average the best candidates with their better matches. That keeps a mark, and loses what lay behind it."""
        templates = np.concatenate(candidates)
        templates = templates[self.levels(templates, self.descriptor.screened).best_first[:count]]
        for _ in range(2):
            likeness, places = self._matches(self.own, templates)
            is_better = likeness >= np.median(likeness, 0)
            matches = np.stack([self.descriptor.templates(*pair) for pair in zip(self.own, places, strict=True)])
            templates = unit_length((matches * is_better[..., None]).sum(0))
        return templates

    def best_part(self, rng: np.random.Generator) -> Array:
        """Give the template that most sets the class apart, as a stack of one."""
        sources = self.own[-self.descriptor.screened :]
        each = self.descriptor.candidates // len(sources)
        templates = self._refined([self._drawn(maps, each, rng) for maps in sources], self.descriptor.kept)
        return templates[self.levels(templates).best_first[:1]]

    def whole_pattern(self, part: Array, rng: np.random.Generator) -> Pattern:
        """Add the other parts of a mark, from around the best matches of this one."""
        likeness, places = (column[:, 0] for column in self._matches(self.own, part))
        candidates = []
        for index in np.argsort(-likeness, kind="stable")[:4].tolist():
            shape = self.own[index].shape[1:]
            offsets = np.indices(shape) - np.reshape(np.unravel_index(places[index], shape), (2, 1, 1))
            nearness = (1 - np.hypot(*offsets) / (_NEAR * min(shape))).clip(0)
            candidates.append(self._drawn(self.own[index], self.descriptor.candidates // 4, rng, nearness))
        templates = np.concatenate([part, self._refined(candidates, _NEIGHBOURS)])
        levels = self.levels(templates)
        first, *rest = levels.best_first.tolist()
        chosen = [first]
        for index in rest:
            is_new = (templates[chosen] @ templates[index]).max() < _SAME
            if is_new and levels.gap[index] >= _AS_GOOD * levels.gap[first] and len(chosen) < _MOST_PARTS:
                chosen.append(index)
        thresholds = (levels.own + levels.others)[chosen] / 2
        return Pattern(self.descriptor, templates[chosen], thresholds.astype(np.float32))
