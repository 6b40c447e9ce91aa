"""Random copies of a picture: flips, contrast, brightness, hue and saturation."""

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from icswidget.inputs.sources import Lazy, Source, digest


def augmented(source: Source, copies: int, seed: int) -> Source:
    """`copies` altered versions of each picture in turn."""

    def fetch(index: int) -> Image.Image:
        picture = source.load(index // copies)
        # Seeded by content: a picture has the same copies wherever it stands.
        return _alter(picture, np.random.default_rng([seed, index % copies, int.from_bytes(digest(picture)[:4])]))

    names = [name for name in source.names for _ in range(copies)]
    return Source(source.title, "picture", Lazy(len(names), fetch), names)


def _alter(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    if rng.random() < 0.5:
        picture = ImageOps.mirror(picture)
    for enhancer in (ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Color):
        picture = enhancer(picture).enhance(rng.uniform(0.75, 1.25))
    hue, saturation, value = picture.convert("HSV").split()
    turn = int(rng.integers(-12, 13))
    return Image.merge("HSV", (hue.point(lambda h: (h + turn) % 256), saturation, value)).convert("RGB")
