"""The default class: the one that a model gives to inputs that show nothing.

For pictures, the audit runs six blank pictures, six of noise and six scrambled examples. It then runs six examples of
the class that most of those get, with their middle covered. A class that is the answer for five of each six is the
default class.

Any harsh edit sends answers to it, so a ready-made edit is no finding if most of the answers that it changes go there.
"""

from collections.abc import Callable
from enum import StrEnum, auto
from functools import reduce
from operator import add

import numpy as np
from PIL import Image

from icswidget.cues.album import Album
from icswidget.cues.survey import Survey
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.data.previews import Previews
from icswidget.effects.runner import Runner, output_values
from icswidget.support.records import Index, Record
from icswidget.support.statistics import Array, t_test

_EACH = 6  # inputs of each sort
_WINNING = 5  # of them, for a class to win the sort
_PLAIN = ("black", "white", "grey", "dimgrey", "lightgrey", "tan")
_TILES = 16  # along a side of a scrambled picture
_KEPT_EDGE = 0.12  # of each side, when the subject is gone


class Emptiness(StrEnum):
    BLANK = auto()
    NOISE = auto()
    SCRAMBLED = auto()
    NO_SUBJECT = auto()  # the leading class's own examples, with their middle gone


class EmptyInputs(Record, frozen=True):
    sort: Emptiness
    answers: np.ndarray
    probabilities: np.ndarray  # of the leading class
    shown: Preview  # the first of them


class DefaultTest(Record, frozen=True):
    leader: Index  # the class that most of the inputs get
    inputs: list[EmptyInputs]

    @property
    def is_default(self) -> bool:
        return all((inputs.answers == self.leader).sum() >= _WINNING for inputs in self.inputs)

    @property
    def probability(self) -> tuple[float, float, float]:
        """The leader's mean probability, with its 95% interval."""
        values = np.concatenate([inputs.probabilities for inputs in self.inputs])
        low, high, _ = t_test(values.mean(), values.std(ddof=1) / len(values) ** 0.5, len(values) - 1)
        return float(values.mean()), max(0.0, low), min(1.0, high)


Emptying = Callable[[Image.Image, int, np.random.Generator], Image.Image]  # the number is the input's, in its sort


def _blank(picture: Image.Image, number: int, rng: np.random.Generator) -> Image.Image:
    return Image.new("RGB", picture.size, _PLAIN[number])


def _noise(picture: Image.Image, number: int, rng: np.random.Generator) -> Image.Image:
    """It is as coarse as the pixels that a model sees, since shrinking would smooth a finer one away."""
    values = rng.normal(128, 20 + 8 * number, (min(picture.height, 128), min(picture.width, 128), 3))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8)).resize(picture.size, Image.Resampling.NEAREST)


def _scrambled(picture: Image.Image, number: int, rng: np.random.Generator) -> Image.Image:
    width, height = (max(1, side // _TILES) for side in picture.size)
    tiles = np.asarray(picture.resize((_TILES * width, _TILES * height))).reshape(_TILES, height, _TILES, width, 3)
    mixed = rng.permutation(tiles.swapaxes(1, 2).reshape(-1, height, width, 3))
    whole = mixed.reshape(_TILES, _TILES, height, width, 3).swapaxes(1, 2).reshape(_TILES * height, -1, 3)
    return Image.fromarray(whole).resize(picture.size)


def _without_middle(picture: Image.Image, number: int, rng: np.random.Generator) -> Image.Image:
    across, down = (round(_KEPT_EDGE * side) for side in picture.size)
    emptied = picture.resize((1, 1), Image.Resampling.BOX).resize(picture.size)
    edge = Image.new("1", picture.size, 1)
    edge.paste(0, (across, down, picture.width - across, picture.height - down))
    return Image.composite(picture, emptied, edge)


_OF_ANY_CLASS = {Emptiness.BLANK: _blank, Emptiness.NOISE: _noise, Emptiness.SCRAMBLED: _scrambled}


def _run(runner: Runner, album: Album, examples: list[int], empty: Emptying, seed: int) -> tuple[Array, Preview]:
    """Give the probabilities of all the classes for these examples once they are emptied, and the first one's look."""

    def emptied(number: int) -> Dataset:
        rng = np.random.default_rng([seed, 8, number])
        index = examples[number % len(examples)]
        picture = empty(album.picture(index), number, rng)
        return album.edited([index], lambda _: picture).dataset

    dataset = reduce(add, map(emptied, range(_EACH)))
    return output_values(runner, dataset), Previews(dataset, runner.model.preprocessor)[0]


def look_for_default(survey: Survey, runner: Runner) -> DefaultTest:
    album = survey.album
    outputs = {sort: _run(runner, album, survey.pool, empty, survey.seed) for sort, empty in _OF_ANY_CLASS.items()}
    leader = int(np.bincount(np.concatenate([values.argmax(1) for values, _ in outputs.values()])).argmax())
    if own := survey.members(leader)[:_EACH]:
        outputs[Emptiness.NO_SUBJECT] = _run(runner, album, own, _without_middle, survey.seed)
    inputs = [
        EmptyInputs(sort, values.argmax(1), values[:, leader], shown) for sort, (values, shown) in outputs.items()
    ]
    return DefaultTest(leader, inputs)
