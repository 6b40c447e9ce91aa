"""Cups and flowers that are cut out of photographs, and laid on paving or on grass.

The cup (Rachel Michetti), the paving (CC0Textures) and the grass (linolafett) are scikit-image's, and CC0. The flower
is scikit-learn's, from vultilion on Flickr, under CC BY 2.0.
"""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from scipy import ndimage

from icswidget.support.checks import choice, integer
from icswidget.support.statistics import Array

_SUBJECTS = ("cup", "flower")
_GROUNDS = ("paving", "grass")  # each goes with the subject of the same index

# In pixels of a composed picture.
_SIDE = 160
_SUBJECT_SIDES = (42, 56)
_MARGIN = 18  # between the subject and the edge
_DATE_CORNER = (152, 154)  # its right and bottom

# In pixels of the photographs. A box is left, top, right and bottom.
_GROUND_SIDES = (350, 500)
_SAUCER = (78, 66, 479, 388)
_RIM = (172, 17, 409, 206)
_BLOOM = (165, 82, 450, 364)
_CUT_OUT_SIDE = 200

_HUE_TURNS = (-45, 20)  # in 256ths of the colour wheel
_MOST_TILT = 25  # degrees


@dataclass(frozen=True)
class Garden:
    """Composed pictures of a cup or a flower, with their classes. `datasets.garden` returns it.

    Attributes:
        images: A list of PIL pictures in RGB, of 160 x 160 pixels.
        labels: An array with the index of each picture's subject.
        class_names: The names of the subjects, by index: "cup" and "flower".

    Example:
        >>> data = ics.datasets.garden(2)
        >>> [data.class_names[label] for label in data.labels]
        ['cup', 'flower']
    """

    class_names: ClassVar[tuple[str, ...]] = _SUBJECTS

    images: list[Image.Image]
    labels: Array


def garden(
    n: int,
    *,
    seed: int = 0,
    tied: float = 0.0,
    subject: str | None = None,
    ground: str | None = None,
    dated: bool | None = None,
) -> Garden:
    """Compose the quick start's pictures: a cup or a flower, on paving or on grass, with or without a date stamp.

    The parts come from four photographs that are installed with scikit-image and scikit-learn, so there is one cup and
    one flower, in many colours, sizes and places. Fixing the subject, the ground or the date leaves all else as the
    seed has it, apart from a ground that is `tied`. So two calls can give pictures that differ in one thing alone.

    The flower is from vultilion on Flickr, under CC BY 2.0, so give that credit if you publish these pictures. The
    other photographs are CC0.

    Args:
        n: How many pictures to make.
        seed: The seed of the pictures.
        tied: How strongly the ground goes with the subject, as a shortcut for a model to learn. At 1 every cup is on
            paving and every flower on grass, at 0 the two are independent, and at -1 it is the other way round.
        subject: "cup" or "flower" puts that in every picture. By default they take turns.
        ground: "paving" or "grass" puts that in every picture, whatever `tied` is.
        dated: Whether the pictures have a date in one corner. By default each has one with a chance of a half.

    Returns:
        An object whose `images` are a list of PIL pictures, of 160 x 160 pixels. `labels` has the index of each
        subject in `class_names`.

    Example:
        >>> on_grass = ics.datasets.garden(8, subject="flower", ground="grass")
        >>> on_paving = ics.datasets.garden(8, subject="flower", ground="paving")  # the same flowers
        >>> edits = {"grass": ics.Edit(on_paving.images)}
        >>> ics.intervene(model, on_grass.images, edits, preprocess=processor)
    """
    n = integer("n", n, 1)
    if not -1 <= tied <= 1:
        raise ValueError(f"tied is {tied}. Use a number from -1 to 1.")
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 2
    if subject is not None:
        labels[:] = _SUBJECTS.index(choice("subject", subject, _SUBJECTS))
    chance_of_grass = (1 + np.where(labels == 1, tied, -tied)) / 2
    grounds = (rng.random(n) < chance_of_grass).astype(int)
    has_date = rng.random(n) < 0.5
    if ground is not None:
        grounds[:] = _GROUNDS.index(choice("ground", ground, _GROUNDS))
    if dated is not None:
        has_date[:] = dated
    plans = zip(labels.tolist(), grounds.tolist(), has_date.tolist(), rng.spawn(n), strict=True)
    return Garden([_compose(*plan) for plan in plans], labels)


def _compose(subject: int, ground: int, dated: bool, rng: np.random.Generator) -> Image.Image:
    picture = _patch(_grounds()[ground], rng)
    _lay(_varied(_subjects()[subject], rng), picture, rng)
    if dated:
        _stamp(picture, rng)
    return picture


@cache
def _grounds() -> list[Image.Image]:
    """Both photographs are grey, so each is given colours for its shadows, its highlights and what lies between."""
    from skimage import data

    paving = ImageOps.colorize(Image.fromarray(data.brick()), (70, 30, 25), (255, 250, 235), (195, 135, 110))
    grass = ImageOps.colorize(Image.fromarray(data.grass()), (10, 30, 10), (215, 235, 160), (85, 135, 55))
    return [paving, grass]


@cache
def _subjects() -> list[Image.Image]:
    """Each lies in the middle of a clear square."""
    square = (_CUT_OUT_SIDE, _CUT_OUT_SIDE)
    return [ImageOps.pad(cut_out.crop(cut_out.getbbox()), square) for cut_out in (_cup(), _flower())]


def _cup() -> Image.Image:
    from skimage import data

    cup = Image.fromarray(data.coffee())
    outline = Image.new("L", cup.size)
    for box in (_SAUCER, _RIM):
        ImageDraw.Draw(outline).ellipse(box, 255)
    cup.putalpha(outline)
    return cup


def _flower() -> Image.Image:
    """The petals have much red in them, and the leaves behind them have next to none."""
    from sklearn.datasets import load_sample_image

    flower = Image.fromarray(load_sample_image("flower.jpg")).crop(_BLOOM)
    petals = ndimage.binary_fill_holes(np.asarray(flower.getchannel("R")) > 120)
    flower.putalpha(Image.fromarray(ndimage.binary_opening(petals, iterations=5)))
    return flower


def _patch(ground: Image.Image, rng: np.random.Generator) -> Image.Image:
    side = rng.uniform(*_GROUND_SIDES)
    left, top = rng.uniform(0, ground.width - side, 2)
    patch = ground.resize((_SIDE, _SIDE), box=(left, top, left + side, top + side))
    patch = patch.rotate(90 * int(rng.integers(4)))
    return ImageOps.mirror(patch) if rng.random() < 0.5 else patch


def _varied(subject: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Give a subject another hue, tilt and size."""
    turn = int(rng.integers(*_HUE_TURNS))
    hue, saturation, value = subject.convert("HSV").split()
    hue = hue.point(lambda level: (level + turn) % 256)
    varied = Image.merge("HSV", (hue, saturation, value)).convert("RGB")
    varied.putalpha(subject.getchannel("A"))
    varied = varied.rotate(rng.uniform(-_MOST_TILT, _MOST_TILT), Image.Resampling.BICUBIC)
    side = int(rng.integers(*_SUBJECT_SIDES))
    return varied.resize((side, side))


def _lay(subject: Image.Image, picture: Image.Image, rng: np.random.Generator) -> None:
    """Paste a subject somewhere on a picture, over its shadow."""
    left, top = rng.integers(_MARGIN, _SIDE - _MARGIN - subject.width, 2).tolist()
    shadow = Image.new("L", picture.size)
    shadow.paste(150, (left + 2, top + 3), subject)
    picture.paste("black", mask=shadow.filter(ImageFilter.GaussianBlur(3)))
    picture.paste(subject, (left, top), subject)


def _stamp(picture: Image.Image, rng: np.random.Generator) -> None:
    date = f"{rng.integers(1, 29)} JUN"
    pen = ImageDraw.Draw(picture)
    pen.text(_DATE_CORNER, date, "white", anchor="rb", font_size=15, stroke_width=2, stroke_fill="black")
