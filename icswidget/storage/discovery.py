"""The schemas of discovered concepts, as they stand in a saved result and in a saved explainer."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

import numpy as np
from msgspec import Meta

from icswidget.storage.parts import INTEGER, require, require_array
from icswidget.support.records import Count, Index

Unit = Literal["cell", "word", "column"]


class SavedDictionary(TypedDict):
    layer: str
    weights: str
    components: np.ndarray  # (components, values)
    centre: np.ndarray | None  # (values / 2,)
    stability: np.ndarray
    fitted_to: Sequence[str]
    sketches: np.ndarray | None  # (fitted_to, values)
    groups: Sequence[tuple[Sequence[str], str]]  # for a table: each component's columns and description
    floors: np.ndarray | None  # (components, *grid)
    halos: Sequence[Annotated[int, Meta(ge=0, le=8)]]  # one for each component, or none


class SavedFound(TypedDict):
    dictionary: Index
    members: Sequence[Index]
    kept: bool
    suggestion: str | None


class SavedRegions(TypedDict):
    """Those of one dictionary, in all the examples."""

    unit: Unit
    input: str
    labels: np.ndarray  # of every example's units, end to end
    shapes: Sequence[Sequence[Count]]  # of each example's units
    sides: Sequence[Sequence[Count]]  # of each example's positions
    strength: np.ndarray  # (examples, components)
    words: Sequence[Sequence[str]]
    owners: np.ndarray  # of every text's tokens, end to end


class SavedFinding(TypedDict):
    concept: SavedFound
    control: np.ndarray
    pasting: tuple[float, float, float, float, float, Count] | None


def require_found(dictionaries: Sequence[SavedDictionary], concepts: Sequence[SavedFound]) -> None:
    for one in dictionaries:
        require_array(one["components"], "a dictionary", None, None)
        n, width = one["components"].shape
        require(
            np.isfinite(one["components"]).all() and {len(one["groups"]), len(one["halos"])} <= {0, n}, "a dictionary"
        )
        require_array(one["stability"], "a dictionary's stability", n)
        if one["sketches"] is not None:
            require_array(one["sketches"], "a dictionary's examples", len(one["fitted_to"]), None)
        if one["floors"] is not None:
            require_array(one["floors"], "a dictionary's floors", n, *[None] * max(1, one["floors"].ndim - 1))
        if one["centre"] is not None:
            require_array(one["centre"], "a dictionary's centre", width // 2)
    for concept in concepts:
        require(max(concept["members"]) < len(dictionaries[concept["dictionary"]]["components"]), "a found concept")


def require_regions(regions: SavedRegions, dictionary: SavedDictionary, examples: int) -> None:
    shapes, sides, words, text = regions["shapes"], regions["sides"], regions["words"], regions["unit"] == "word"
    require(len(shapes) == len(sides) == len(words) == examples, "the number of regions")
    require_array(regions["labels"], "the regions", sum(map(math.prod, shapes)), kinds=INTEGER)
    require_array(regions["strength"], "the concepts' strength", examples, len(dictionary["components"]))
    for shape, side, own in zip(shapes, sides, words, strict=True):
        require(0 < len(shape) == len(side) < 4 and list(shape) * text == [len(own)] * bool(own), "a region's shape")
    if text:
        tokens = [side[0] for side in sides]
        require_array(regions["owners"], "the words' tokens", sum(tokens), kinds=INTEGER)
        most = np.repeat([len(own) for own in words], tokens)
        require(((regions["owners"] >= -1) & (regions["owners"] < most)).all(), "the words' tokens")
