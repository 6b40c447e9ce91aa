"""The cue of what lies around the subject, such as snow behind wolves."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage, signal

from icswidget.cues.cue import Change, Changes, Cue, Exchange, Kind
from icswidget.cues.marks import find_marks
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.cues.style import style_measures
from icswidget.cues.subjects import Subject, Subjects, ridge
from icswidget.cues.survey import Contrast, Sides, Survey, separation, sets_apart
from icswidget.models.model import Model
from icswidget.support.statistics import Array
from icswidget.support.wording import class_words

# How like its own picture's edge a subject may be. The middle of a scene is only more of the same.
_MOST_LIKENESS = 0.36  # for the mean of the two sides' medians
_MOST_LIKENESS_SIDE = 0.48  # for either side's median
_MOST_LIKENESS_EACH = 0.6  # for one picture, which is otherwise left out
_THIN_BARS = 0.04  # of a side, over all four edges
_DARK_CORNERS = -0.7  # the log of their brightness against the middle's
_MOST_FRAMED = 0.6  # of a side's pictures
_AREAS = 0.02, 0.7  # of a picture, for its subject
_WIDEST_REACH = 0.85  # that leaves enough of a picture's surroundings to fill the gap with
_FEWEST = 6  # pictures of each side that have a subject
_COARSE = 32  # cells along a side, in which a gap is matched with what could fill it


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


def _moved(subjects: Subjects, index: int, donor: int) -> Image.Image:
    """Put one picture's subject in another's surroundings."""
    album = subjects.album
    subject, replaced = subjects.at([index, donor])
    empty = subjects.survey.measured(
        (subjects, _emptied, donor), lambda: np.asarray(_emptied(album.picture(donor), replaced))
    )
    picture = album.picture(index)
    return Image.composite(
        picture, Image.fromarray(empty), _mask(subject.outline, picture.size, Image.Resampling.BILINEAR)
    )


def _edges(subjects: Subjects, examples: Sequence[int]) -> Array:
    return np.stack([subject.edge for subject in subjects.at(examples)])


def _scores(subjects: Subjects, fitted: Sides, examples: Sequence[int]) -> Array:
    """Say how much each example's edge is like those of the class. 0 is halfway to those of the others."""
    own, others = (_edges(subjects, side) for side in fitted)
    middle = (own.mean(0) + others.mean(0)) / 2
    weights = ridge(np.concatenate([own, others]) - middle, np.repeat([1.0, 0.0], [len(own), len(others)]))
    return (_edges(subjects, examples) - middle) @ weights


class SurroundingsCue(Cue, frozen=True, tag="surroundings"):
    """It holds nothing but its class, since any examples of that class bring its surroundings with them."""

    kind = Kind.SURROUNDINGS

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """The control is the same move, into the surroundings of another example of the same class."""
        subjects = Subjects.of(survey, model)
        own, others = _with_subjects(subjects, sides)

        def into(examples: list[int], donors: list[int]) -> Change:
            donor_of = {index: donors[row % len(donors)] for row, index in enumerate(examples)}
            return lambda index: _moved(subjects, index, donor_of[index])

        def control(index: int) -> Image.Image:
            return _moved(subjects, index, _classmate(subjects, index))

        taken = Changes(own, into(own, others), control)
        given = Changes(others, into(others, own), control)
        return Exchange(subjects.album, taken, given, np.resize(survey.labels[others], len(own)).tolist())

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        return (_scores(Subjects.of(survey, model), survey.contrast(self.target).fitted, examples) > 0).astype(float)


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
                name = f"the surroundings of {class_words(survey.class_names[contrast.target])}"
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
