"""Crops of scikit-image's cat (Stefan van der Walt, CC0) and of other free photographs."""

from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from PIL import Image

# Centres (x, y) in the 451 x 300 photograph, and the range of a crop's side.
_PARTS = {
    "eyes": ([(172, 115), (317, 135)], (70, 100)),
    "nose": ([(262, 242)], (70, 100)),
    "fur": ([(245, 45), (60, 190), (105, 245), (50, 70), (385, 215)], (55, 80)),
}
_OTHERS = ("coffee", "rocket", "hubble_deep_field", "coins", "immunohistochemistry", "retina", "clock", "cell")
_JITTER = 6  # pixels: the standard deviation of a crop's centre


@dataclass(frozen=True)
class Cat:
    """Crops of a cat and of other photographs, all of them PIL pictures in RGB. `datasets.cat` returns it.

    Attributes:
        picture: The photograph of the cat.
        examples: Eight examples to explain: the photograph, and then wide crops of it.
        concepts: A dict with 20 crops for each of "eyes", "nose", "fur", "brick" and "grass".
        negatives: 56 crops of other photographs, which show none of those.
        views: 24 crops of the photograph, which are enough to find concepts in.

    Example:
        >>> cat = ics.datasets.cat()
        >>> list(cat.concepts)
        ['eyes', 'nose', 'fur', 'brick', 'grass']
    """

    picture: Image.Image
    examples: list[Image.Image]  # the photograph, then wide crops of it
    concepts: dict[str, list[Image.Image]]
    negatives: list[Image.Image]
    views: list[Image.Image]  # enough crops of the photograph to find concepts in


def cat(*, seed: int = 0) -> Cat:
    """Get crops of a photograph of a cat, and of other free photographs.

    Crops of one photograph show how the tool works. They are no finding about the model.

    Args:
        seed: The seed of the crops.

    Returns:
        An object of PIL pictures. `picture` is the photograph, and `examples` adds seven wide crops to it. `concepts`
        has 20 crops for each of five concepts, `negatives` has crops of other photographs, and `views` has enough crops
        of the cat to find concepts in.

    Example:
        >>> cat = ics.datasets.cat()
        >>> eyes = {"eyes": cat.concepts["eyes"]}
        >>> ics.explore(model, cat.examples, eyes, negatives=cat.negatives, preprocess=processor)
    """
    from skimage import data

    rng = np.random.default_rng(seed)

    def read(name: str) -> Image.Image:
        return Image.fromarray(getattr(data, name)()).convert("RGB")

    def crop(picture: Image.Image, side: float, centre: tuple[int, int] | None = None) -> Image.Image:
        room = np.array(picture.size) - side
        if centre is None:
            corner = rng.uniform(0, room)
        else:
            corner = np.clip(centre + rng.normal(0, _JITTER, 2) - side / 2, 0, room)
        part = picture.crop((*corner.astype(int), *(corner + side).astype(int)))
        return part.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else part

    picture = read("chelsea")
    concepts = {}
    for name, (centres, sides) in _PARTS.items():
        concepts[name] = [crop(picture, rng.uniform(*sides), centre) for centre in islice(cycle(centres), 20)]
    for name in ("brick", "grass"):
        texture = read(name)
        concepts[name] = [crop(texture, rng.uniform(120, 260)) for _ in range(20)]
    negatives = []
    for other in map(read, _OTHERS):
        negatives += [crop(other, rng.uniform(0.25, 0.8) * min(other.size)) for _ in range(7)]
    wide_crops = [crop(picture, rng.uniform(215, 295)) for _ in range(7)]
    views = [crop(picture, rng.uniform(170, 295)) for _ in range(24)]
    return Cat(picture, [picture, *wide_crops], concepts, negatives, views)
