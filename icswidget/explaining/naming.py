"""Suggesting names for discovered concepts: SigLIP picks from a list of everyday words."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from icswidget.cav import siglip
from icswidget.data.dataset import Dataset, Store
from icswidget.data.display import Preview, Shown, decode_picture, dimmed
from icswidget.data.modalities.pictures import PICTURES
from icswidget.discovery.regions import ConceptRegions
from icswidget.support.statistics import Array

_LOOKED_AT = 5  # examples of each concept
_SHARED = 0.5  # this share of a word's mean score over the concepts is taken off, since all show the class a little
_EVERYDAY = (
    "sky, clouds, snow, ice, water, sand, soil, rocks, mountains, grass, leaves, trees, tree trunks, flowers, fire, "
    "darkness, a road, a floor, a wall, a ceiling, a roof, windows, a door, a tower, arches, a building, a fence, a "
    "table, a bed, a carpet, a room, a crowd, a person, a person's face, hands, arms, hair, skin, clothes, a collar, "
    "sleeves, buttons, shoes, a hat, an animal's face, an animal's body, eyes, ears, a nose, a mouth, whiskers, legs, "
    "paws, a tail, fur, feathers, wings, a beak, a fish, an insect, food, a plate, a vehicle, wheels, lights, a "
    "machine, a screen, knobs, a handle, tubes, ropes, a net, a ball, a box, writing, a logo, a sign, a watermark, "
    "stripes, dots, a grid, fabric, metal, wood, bricks, glass, a shadow, a plain background, a blurred background"
)


def suggested_names(
    concepts: Mapping[str, ConceptRegions],
    previews: Sequence[Preview],
    words: Sequence[str],
    encoder: str,
    progress: bool,
) -> dict[str, str]:
    """Give each concept a different name, from `words` and the everyday ones."""
    from scipy.optimize import linear_sum_assignment

    best = {name: regions.best(_LOOKED_AT) for name, regions in concepts.items()}
    best = {name: examples for name, examples in best.items() if examples}
    pairs = [(concepts[name], example) for name, examples in best.items() for example in examples]
    if not pairs or not all(regions.in_pictures and "image" in regions.shown(previews[i]) for regions, i in pairs):
        raise ValueError("Names can be suggested for concepts in pictures only. Name these by what they hold.")
    pictures = [_close_up(regions.shown(previews[i]), regions.units(i)) for regions, i in pairs]
    dataset = Dataset.of("the concepts", PICTURES, Store(pictures, private=True), list(map(str, range(len(pictures)))))
    words = list(dict.fromkeys([*words, *_EVERYDAY.split(", ")]))
    scores = siglip.siglip(encoder).log_odds(dataset, [siglip.caption(word) for word in words], progress)
    ends = np.cumsum([len(examples) for examples in best.values()])
    means = np.array([of_concept.mean(0) for of_concept in np.split(scores, ends[:-1])])
    _, chosen = linear_sum_assignment(means - _SHARED * means.mean(0), maximize=True)
    return {name: words[index].removeprefix("a ").removeprefix("an ") for name, index in zip(best, chosen, strict=True)}


def _close_up(preview: Shown, cells: Array) -> Image.Image:
    """Crop to the largest connected part of the region, with the rest of the picture faded."""
    from scipy.ndimage import find_objects, label

    parts = label(cells)[0]
    down, across = find_objects(parts)[np.bincount(parts[cells]).argmax() - 1]
    edges = np.array([across.start, down.start, across.stop, down.stop]) / np.tile(cells.shape[::-1], 2)
    return dimmed(preview, cells).crop(tuple(edges * np.tile(decode_picture(preview).size, 2)))
