"""What a found concept is, in a few words, since its number tells a reader nothing."""

import numpy as np

from icswidget.discovery.masks import is_numbered
from icswidget.discovery.regions import ConceptRegions
from icswidget.support.statistics import Array

_LOOKED_AT = 20  # examples, in which it is strongest
_WORDS = 3
_IN_ONE_ZONE = 0.5  # of a region, for it to be named by one ninth of the picture
_ON_ONE_SIDE = 0.6  # or by one third
_IN_THE_MIDDLE = 0.22  # twice the middle ninth's share of the picture
_AROUND = 0.05  # in the middle ninth, for a region that keeps to the edges
_BULK = (0.1, 0.9)  # the quantiles of time that bound a stretch
_WIDEST_STRETCH = 0.5  # of a signal
_CORNERS = {(0, 0): "top left", (0, 2): "top right", (2, 0): "bottom left", (2, 2): "bottom right"}


def title_of(name: str, regions: ConceptRegions | None) -> str:
    """Give what to call a concept where there is room for one name. One that the user has named keeps that name."""
    return (_content(regions) if regions and is_numbered(name) else None) or name


def label_of(name: str, regions: ConceptRegions | None) -> str:
    """Name a concept as it stands in a sentence, such as "concept 1 (top left region)"."""
    title = title_of(name, regions)
    return name if title == name else f"{name} ({title})"


def _content(regions: ConceptRegions) -> str | None:
    if regions.groups:
        return _group(regions)
    if regions.unit == "word":
        return ", ".join(f"\u201c{word}\u201d" for word in regions.typical_words[:_WORDS])
    masks = [regions.units(index) for index in regions.best(_LOOKED_AT)]
    if not masks:
        return None
    if masks[0].ndim > 1:
        return f"{_place(masks)} region"
    return _stretch(masks, regions.maps[0].sides[-1], "time" if regions.unit == "cell" else "positions")


def _group(regions: ConceptRegions) -> str | None:
    """The layer decides which rows are in a group, so a clause that some of them break says how many it holds for."""
    tally = next((tallies[0] for tallies in regions.tallies if tallies and tallies[0].rows), None)
    if tally is None:
        return next((f"more often, {group.description}" for group in regions.groups if group.description), None)
    return tally.words if tally.inside == tally.rows else f"{tally.words} in {tally.inside:,} of {tally.rows:,} rows"


def _zones(mask: Array) -> Array:
    """Share a region out among the nine parts of a picture. A volume is seen from the front."""
    plane = mask.reshape(-1, *mask.shape[-2:]).sum(0)
    height, width = plane.shape
    by_zone = plane.repeat(3, 0).repeat(3, 1).reshape(3, height, 3, width).sum((1, 3))
    return by_zone / by_zone.sum()


def _place(masks: list[Array]) -> str:
    zones = np.mean([_zones(mask) for mask in masks], axis=0)
    for zone, corner in _CORNERS.items():
        if zones[zone] >= _IN_ONE_ZONE:
            return corner
    sides = {"top": zones[0], "bottom": zones[2], "left": zones[:, 0], "right": zones[:, 2]}
    side = max(sides, key=lambda name: sides[name].sum())
    if sides[side].sum() >= _ON_ONE_SIDE:
        return side
    if zones[1, 1] >= _IN_THE_MIDDLE:
        return "middle"
    return "outer" if zones[1, 1] < _AROUND else "scattered"


def _stretch(masks: list[Array], length: int, axis: str) -> str:
    starts = np.concatenate([np.flatnonzero(mask) / len(mask) for mask in masks])
    ends = np.concatenate([(np.flatnonzero(mask) + 1) / len(mask) for mask in masks])
    start = np.quantile(starts, _BULK[0], method="lower")
    end = np.quantile(ends, _BULK[1], method="higher")
    if end - start > _WIDEST_STRETCH:
        return "scattered stretches"
    return f"{axis} {round(start * length):,} to {round(end * length):,}"
