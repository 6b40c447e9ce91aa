"""Cues that are small things put on a picture: watermarks, date stamps, ink, rulers and tags.

Marks are found in the pixels, at up to 128 along the shorter side, and without the model. Small windows of the class's
pictures are matched against all the others, both pixel for pixel and by their mix of colours and textures. A window is
kept if it recurs in the class far more exactly than outside it, and the parts that lie around it are added. So is
whatever is busy beside it in every picture, such as the digits of a clock. A class can have two marks.

An eye or a wheel recurs too, but less exactly, and foliage recurs in any amount. So a mark must be nearly the same from
picture to picture, and take up a steady area of a quarter at most. Something that lies alone on an empty ground, such
as a digit, is the subject and no mark.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from icswidget.cues.album import pixels
from icswidget.cues.cue import Changes, Cue, Exchange, Kind
from icswidget.cues.descriptors import Edges, Texture, searched
from icswidget.cues.recurring import Pattern, Search
from icswidget.cues.stamps import Stamp, filled, shift_away, stretched_over
from icswidget.cues.survey import Contrast, Sides, Survey
from icswidget.models.model import Model
from icswidget.support.statistics import Array

Found = Sequence[tuple[Image.Image, Array]]  # pictures that have a mark, each with its region

_NAMES = "the mark", "a second mark"
_CONFIRMING = 30  # held-out pictures of each side
_RAREST = 0.2  # share of its class
_COMMONER = 2  # times as common as in the others, beyond that
_MOST_STAMPS = 12
_FEWEST_STAMPS = 3
_LARGEST = 0.25  # of a picture
_LARGEST_OF_TINY = 0.4  # of one that had to be enlarged, where a region's margin is most of it
_MOST_VARIED = 2.2  # the ratio of its area's quartiles; foliage and waves recur too, in any amount
_ALL = 0.9  # of a class, but for a few in which it is missed
_STANDING_OUT = 15  # levels
_EMPTY, _NEARLY_EMPTY = 0.04, 0.2  # shares of the rest of a picture that do so
_STEADY = 0.06  # of a side: the spread of a mark's place, if it keeps one
_MIDDLE = 0.15  # of a side, from the centre


def _maps(survey: Survey, descriptor: Edges | Texture, examples: Sequence[int]) -> list[Array]:
    def maps(index: int) -> Array:
        return survey.measured((descriptor, index), lambda: descriptor.maps(searched(survey.album.view(index).reduced)))

    return [maps(index) for index in examples]


def _region(survey: Survey, pattern: Pattern, index: int) -> Array:
    def locate() -> Array:
        size = searched(survey.album.view(index).reduced).size
        return pattern.region(_maps(survey, pattern.descriptor, [index])[0], size)

    return survey.measured((pattern, index), locate)


class MarkCue(Cue, frozen=True, tag="mark"):
    pattern: Pattern
    stamps: Sequence[Stamp]

    kind = Kind.MARK

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """An example that is already as the swap would leave it stays as it is."""
        album = survey.album
        stamps = {index: self.stamps[row % len(self.stamps)] for row, index in enumerate(sides.others)}

        def take(index: int, elsewhere: bool = False) -> Image.Image:
            picture = album.picture(index)
            region = _region(survey, self.pattern, index)
            if elsewhere:
                region = np.roll(region, shift_away(region), (0, 1))
            return filled(picture, stretched_over(region, picture)) if region.any() else picture

        def give(index: int, elsewhere: bool = False) -> Image.Image:
            picture = album.picture(index)
            stamp = stamps[index]
            if _region(survey, self.pattern, index).any():
                return picture
            return stamp.onto(picture, stamp.control if elsewhere else stamp.mark)

        own = Changes(sides.own, take, lambda index: take(index, elsewhere=True))
        return Exchange(album, own, Changes(sides.others, give, lambda index: give(index, elsewhere=True)))

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        return np.array([_region(survey, self.pattern, index).any() for index in examples], float)


class _Lead(NamedTuple):
    gap: float  # on held-out pictures
    search: Search
    part: Array


def _descriptors(survey: Survey) -> tuple[Texture, Edges]:
    pictures = [searched(survey.album.view(index).reduced) for index in survey.pool]
    return Texture.fit(pictures, np.random.default_rng([survey.seed, 6])), Edges()


def _leads(survey: Survey, contrast: Contrast, rng: np.random.Generator) -> list[_Lead]:
    """List the parts that recur in the held-out pictures too, with the most telling first."""
    leads = []
    for descriptor in survey.learned("descriptors", lambda: _descriptors(survey)):
        search = Search(descriptor, *(_maps(survey, descriptor, side) for side in contrast.fitted))
        parts = search.best_parts(rng)
        own, others = (_maps(survey, descriptor, side[:_CONFIRMING]) for side in contrast.held_out)
        levels = Search(descriptor, own, others).levels(parts)
        recurs = (levels.gap >= descriptor.least_gap) & (levels.own + levels.gap >= descriptor.least_sum)
        leads += [_Lead(levels.gap[row], search, parts[[row]]) for row in np.flatnonzero(recurs)]
    return sorted(leads, key=lambda lead: -lead.gap)


def find_marks(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> list[MarkCue]:
    """They are kept, since the finder of surroundings asks for them too."""
    return survey.learned(("marks", contrast.target), lambda: list(_marks(survey, contrast)))


def _marks(survey: Survey, contrast: Contrast) -> Iterator[MarkCue]:
    rng = np.random.default_rng([survey.seed, 7, contrast.target])
    names = [f"{mark} on {survey.class_words(contrast.target)}" for mark in _NAMES]
    tried: list[list[Array]] = []  # each pattern's regions in the fitted pictures
    for _, search, part in _leads(survey, contrast, rng):
        if not names or any(search.lies_in(part, regions) for regions in tried):
            continue
        pattern = search.whole_pattern(part, rng)
        regions = {index: _region(survey, pattern, index) for index in contrast.fitted.own}
        found = [(survey.album.view(index).reduced, region) for index, region in regions.items() if region.any()]
        if len(found) < _FEWEST_STAMPS or not _is_small(found):
            continue
        own, others = (_share_with(survey, pattern, side) for side in contrast.held_out)
        if own < _COMMONER * others + _RAREST:
            continue
        tried.append(list(regions.values()))
        if not _is_the_subject(found, (own + len(found) / len(regions)) / 2):
            stamps = [Stamp.of(*pair) for pair in _most_typical(found)]
            yield MarkCue(names.pop(0), contrast.target, pattern, stamps)


def _share_with(survey: Survey, pattern: Pattern, examples: Sequence[int]) -> float:
    return float(np.mean([_region(survey, pattern, index).any() for index in examples]))


def _is_small(found: Found) -> bool:
    low, middle, high = np.quantile([region.mean() for _, region in found], [0.25, 0.5, 0.75])
    picture, region = found[0]
    return bool(
        middle <= (_LARGEST if picture.height >= len(region) else _LARGEST_OF_TINY) and high <= _MOST_VARIED * low
    )


def _clutter(picture: Image.Image, region: Array) -> float:
    """Give the share of the rest of a picture that stands out from its ground."""
    rest = ndimage.gaussian_filter(pixels(searched(picture)), (2, 2, 0))[~region]
    return float(np.mean(np.abs(rest - np.median(rest, 0)).max(1) > _STANDING_OUT)) if len(rest) else 0.0


def _is_the_subject(found: Found, prevalence: float) -> bool:
    """A digit or a road sign recurs too, but its picture shows nothing else, and it lies in the middle.

    So is anything on a nearly empty ground that moves about, and that all of the class has.
    """
    clutter = np.median([_clutter(*pair) for pair in found])
    centres = np.array([np.divide(ndimage.center_of_mass(region), region.shape) for _, region in found]) - 0.5
    is_central = np.median(np.abs(centres).max(1)) <= _MIDDLE
    moves = np.median(np.abs(centres - np.median(centres, 0)).max(1)) > _STEADY
    return bool((is_central and clutter <= _EMPTY) or (moves and prevalence >= _ALL and clutter <= _NEARLY_EMPTY))


def _most_typical(found: Found) -> Found:
    """A region that is unusually small has missed part of the mark, and a large one has taken in something else."""
    areas = np.array([region.mean() for _, region in found])
    order = np.argsort(np.abs(areas - np.quantile(areas, 0.6)), kind="stable")
    return [found[index] for index in order[: min(_MOST_STAMPS, max(_FEWEST_STAMPS, len(found) // 2))]]
