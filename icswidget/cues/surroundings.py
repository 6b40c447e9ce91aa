"""The cue of what lies around the subject, such as snow behind wolves.

The surroundings go with a class if a probe on the pictures' edges tells its held-out examples from the others, with an
AUC of 0.7 or more. They are not tested in these cases:

- There is no subject. The middle of a landscape or a street is as like its edge as the rest is. The audit can also take
  a very small subject in a busy place for none.
- Bars or dark corners hide the edges of most of one side's pictures. The whole scene would pass for a subject.
- The pictures reach the model in mixed sizes. Files of any sizes are fine if `preprocess` makes them alike.
- The model has no layer with a grid of positions.
"""

import io
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage, signal

from icswidget.cues.cue import Change, Changes, Cue, Exchange, Kind
from icswidget.cues.marks import find_marks
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.cues.style import style_measures
from icswidget.cues.subjects import Subject, Subjects, ridge
from icswidget.cues.survey import Contrast, Sides, Survey, paired, separation, sets_apart
from icswidget.data.small_copies import scaled
from icswidget.models.model import Model
from icswidget.support.statistics import Array

# How like its own picture's edge a subject may be. The middle of a scene is only more of the same.
_MOST_LIKENESS = 0.36  # for the mean of the two sides' medians
_MOST_LIKENESS_SIDE = 0.48  # for either side's median
_MOST_LIKENESS_EACH = 0.6  # for one picture, which is otherwise left out
_THIN_BARS = 0.04  # of a side, over all four edges
_DARK_CORNERS = -0.7  # the log of their brightness against the middle's
_MOST_FRAMED = 0.6  # of a side's pictures
_AREAS = 0.02, 0.7  # of a picture, for its subject
_WIDEST_REACH = 0.85  # that leaves enough of a picture's surroundings to fill the gap with
_FOLDS = 5
_FEWEST = 6  # pictures of each side that have a subject
_COARSE = 32  # cells along a side, in which a gap is matched with what could fill it
_BACKDROPS = 16  # that are kept of each side
_BACKDROP_SIDE = 224  # the most pixels along the shorter side of one
_BACKDROP_QUALITY = 90


def _is_plain(subject: Subject) -> bool:
    is_sized = _AREAS[0] <= subject.outline.mean() <= _AREAS[1] and subject.reach.mean() <= _WIDEST_REACH
    return bool(is_sized and subject.likeness <= _MOST_LIKENESS_EACH)


def _with_subjects(subjects: Subjects, sides: Sides) -> Sides:
    """Keep the pictures whose subject is plain to see."""
    kept = []
    for side in sides:
        found = subjects.at(side)
        kept.append([index for index, subject in zip(side, found, strict=True) if _is_plain(subject)])
        if len(kept[-1]) < _FEWEST:
            raise UntestableError(Obstacle.NO_SUBJECT)
    return Sides(*kept)


def _mask(values: Array, size: tuple[int, int], resampling: Image.Resampling) -> Image.Image:
    return Image.fromarray(np.uint8(255 * values)).resize(size, resampling)


def _emptied(picture: Image.Image, subject: Subject) -> Image.Image:
    """Fill the subject's place with shifted copies of the rest, which keeps the look of the surroundings."""
    gap = np.asarray(_mask(subject.reach, (_COARSE, _COARSE), Image.Resampling.BOX)) > 0
    rest = ~gap if not gap.all() else np.pad(np.zeros((_COARSE - 2,) * 2, bool), 1, constant_values=True)
    gap = ~rest
    while gap.any():
        overlap = signal.fftconvolve(gap, rest[::-1, ::-1].astype(float)).round()
        shift = np.array(np.unravel_index(overlap.argmax(), overlap.shape)) - (_COARSE - 1)
        filled = gap & ndimage.shift(rest, shift, order=0)
        moved = np.roll(np.asarray(picture), (shift * picture.size[::-1] / _COARSE).round().astype(int), (0, 1))
        picture = Image.composite(
            Image.fromarray(moved), picture, _mask(filled, picture.size, Image.Resampling.NEAREST)
        )
        gap = gap & ~filled
        rest = rest | filled
    return picture


def _backdrop(subjects: Subjects, donor: int) -> Image.Image:
    """Give a picture's surroundings, with its subject gone."""

    def empty() -> Array:
        return np.asarray(_emptied(subjects.album.picture(donor), subjects.at([donor])[0]))

    return Image.fromarray(subjects.survey.measured((_emptied, subjects.album, donor), empty))


def _moved(subjects: Subjects, index: int, backdrop: Image.Image) -> Image.Image:
    picture = subjects.album.picture(index)
    outline = _mask(subjects.at([index])[0].outline, picture.size, Image.Resampling.BILINEAR)
    return Image.composite(picture, backdrop.resize(picture.size), outline)


def _packed(backdrop: Image.Image) -> Array:
    file = io.BytesIO()
    scaled(backdrop, min(_BACKDROP_SIDE, *backdrop.size)).save(file, "JPEG", quality=_BACKDROP_QUALITY, subsampling=0)
    return np.frombuffer(file.getvalue(), np.uint8)


def opened_backdrop(packed: Array) -> Image.Image:
    """Its pixels are decoded only when they are used."""
    return Image.open(io.BytesIO(packed.tobytes()), formats=["JPEG"])


def _edges(subjects: Subjects, examples: Sequence[int]) -> Array:
    return np.stack([subject.edge for subject in subjects.at(examples)])


def _scores(subjects: Subjects, fitted: Sides, examples: Sequence[int]) -> Array:
    """Say how much each example's edge is like those of the class. 0 is halfway to those of the others."""
    own, others = (_edges(subjects, side) for side in fitted)
    middle = (own.mean(0) + others.mean(0)) / 2
    weights = ridge(np.concatenate([own, others]) - middle, np.repeat([1.0, 0.0], [len(own), len(others)]))
    return (_edges(subjects, examples) - middle) @ weights


class SurroundingsCue(Cue, frozen=True, tag="surroundings"):
    """With no backdrops of its own, it borrows those of the examples that it is swapped between."""

    own: Sequence[np.ndarray] = ()  # backdrops of its class, as the bytes of JPEG files
    others: Sequence[np.ndarray] = ()  # and those of the other classes

    kind = Kind.SURROUNDINGS

    def with_samples(self, survey: Survey, model: Model, sides: Sides) -> Self:
        """An example whose edge looks like the other side's is passed over, as long as half are left."""
        subjects = Subjects.of(survey, model)
        fitted = survey.contrast(self.target).fitted

        def backdrops(side: list[int], way: int) -> list[Array]:
            scores = way * _scores(subjects, fitted, side)
            typical = np.compress(scores >= min(0, np.median(scores)), side).tolist()
            return [_packed(_backdrop(subjects, donor)) for donor in typical[:_BACKDROPS]]

        own, others = _with_subjects(subjects, sides)
        return self.replace(own=backdrops(own, 1), others=backdrops(others, -1))

    def without_samples(self) -> Self:
        return self.replace(own=(), others=())

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """The control is the same move, into other surroundings of the example's own class."""
        subjects = Subjects.of(survey, model)
        own, others = _with_subjects(subjects, sides)

        def borrowing(examples: list[int], donors: list[int]) -> Change:
            donor_of = paired(examples, donors)
            return lambda index: _moved(subjects, index, _backdrop(subjects, donor_of[index]))

        def onto(examples: list[int], backdrops: Sequence[Array]) -> Change:
            backdrop_of = paired(examples, backdrops)
            return lambda index: _moved(subjects, index, opened_backdrop(backdrop_of[index]))

        def among_classmates(index: int) -> Image.Image:
            return _moved(subjects, index, _backdrop(subjects, _classmate(subjects, index)))

        if self.own:
            control = onto(others, self.others) if len(survey.classes) == 2 else among_classmates
            taken = Changes(own, onto(own, self.others), onto(own, self.own))
            return Exchange(subjects.album, taken, Changes(others, onto(others, self.own), control))
        taken = Changes(own, borrowing(own, others), among_classmates)
        given = Changes(others, borrowing(others, own), among_classmates)
        return Exchange(subjects.album, taken, given, np.resize(survey.labels[others], len(own)).tolist())

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        """An example is judged by a fit that it took no part in, since one that it did would repeat its label."""
        subjects = Subjects.of(survey, model)
        fitted = survey.contrast(self.target).fitted
        folds = {example: place % _FOLDS for side in fitted for place, example in enumerate(side)}
        scores = np.zeros(len(examples))
        for fold in {folds.get(example) for example in examples}:
            rest = Sides(*([example for example in side if folds[example] != fold] for side in fitted))
            places = [place for place, example in enumerate(examples) if folds.get(example) == fold]
            scores[places] = _scores(subjects, rest, [examples[place] for place in places])
        return (scores > 0).astype(float)


def _classmate(subjects: Subjects, index: int) -> int:
    """Find the next example of the same class that has a subject. With none, an example is its own."""
    members = subjects.survey.members(subjects.survey.labels[index])
    place = members.index(index)
    following = members[place + 1 : place + 1 + _FEWEST] + members[: min(place, _FEWEST)]
    return next((other for other in following if _is_plain(subjects.at([other])[0])), index)


def find_surroundings(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> Iterator[SurroundingsCue]:
    """One model that shows them to go with the class is enough for both to be tested."""
    failures = []
    for model in models:
        try:
            if _go_with_the_class(Subjects.of(survey, model), contrast):
                name = f"the surroundings of {survey.class_words(contrast.target)}"
                yield SurroundingsCue(name, contrast.target)
                return
        except UntestableError as failure:
            failures.append(failure)
    if len(failures) == len(models):
        raise failures[0]


def _require_visible_edges(survey: Survey, contrast: Contrast) -> None:
    """Within a frame, the whole picture would pass for a subject."""
    for side in contrast.fitted:
        bars, vignetting = (style_measures(survey, style, side)[:, 0] for style in ("bars", "vignetting"))
        if np.mean((bars > _THIN_BARS) | (vignetting < _DARK_CORNERS)) > _MOST_FRAMED:
            raise UntestableError(Obstacle.EDGES_HIDDEN)


def _require_subjects(subjects: Subjects, contrast: Contrast) -> None:
    """A mark stands out as a subject does, so a side that has one cannot vouch for the pictures."""
    survey = subjects.survey
    usual = []
    for fitted, held_out in zip(contrast.fitted, contrast.held_out, strict=True):
        target, *more = set(survey.labels[fitted].tolist())
        if more or not find_marks(survey, survey.contrast(target), ()):
            usual.append(np.median([subject.likeness for subject in subjects.at(fitted + held_out)]))
    if not usual or np.mean(usual) > _MOST_LIKENESS or max(usual) > _MOST_LIKENESS_SIDE:
        raise UntestableError(Obstacle.NO_SUBJECT)
    _with_subjects(subjects, contrast.held_out)


def _go_with_the_class(subjects: Subjects, contrast: Contrast) -> bool:
    _require_visible_edges(subjects.survey, contrast)
    _require_subjects(subjects, contrast)
    apart = separation(*(_scores(subjects, contrast.fitted, side) for side in contrast.held_out))
    return bool(sets_apart(apart, apart))
