"""Cues that are spread over the whole picture, such as a colour cast or compression.

A style is tested if one of its measures sets the class apart, with an AUC of 0.7 or more that holds on the held-out
examples.

Styles and marks are swapped in the pictures as they were given, before `preprocess`. Compression leaves no blocks to
measure in a picture that was resized afterwards. Tensors work too, in grey or RGB. Their lowest and highest values are
then taken for black and white.

The control moves each side as far in its own direction. In a class with surroundings of its own, any style may be only
what the pictures show, except the narrow ones: bars, bands, noise and compression.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from icswidget.cues.album import Album
from icswidget.cues.cue import Change, Changes, Cue, Exchange, Kind
from icswidget.cues.styles import STYLES
from icswidget.cues.styles.base import Setting
from icswidget.cues.survey import Contrast, Sides, Survey, separation, sets_apart
from icswidget.models.model import Model
from icswidget.support.records import Index
from icswidget.support.statistics import Array

_ALONE = 0.9  # the AUC of a class that differs from all the others, and not just from some
_NEARLY_AS_GOOD = 0.08  # in AUC; within that, the plainer trait gives the cue its name


class StyleCue(Cue, frozen=True, tag="style"):
    style: str  # in `STYLES`
    trait: Index
    usual: tuple[float, float]  # the trait's median in the class, and in the others
    give: Setting | None
    take: Setting | None

    kind = Kind.STYLE

    @property
    def specificity(self) -> float:
        return 1.25 if STYLES[self.style].is_narrow else 1.0

    def may_be_natural(self, surroundings_differ: bool) -> bool:
        style = STYLES[self.style]
        return style.is_natural or (surroundings_differ and not style.is_narrow)

    def _change(self, album: Album, setting: Setting | None) -> Change | None:
        if setting is None:
            return None
        style = STYLES[self.style]
        read = album.original if style.needs_original else album.picture
        return lambda index: style.apply(read(index), setting)

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """The control moves each side further its own way. That is as harsh, and speaks for no other class."""
        give, take = (self._change(survey.album, setting) for setting in (self.give, self.take))
        return Exchange(survey.album, Changes(sides.own, take, give), Changes(sides.others, give, take))

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        own, others = np.abs(style_measures(survey, self.style, examples)[:, [self.trait]] - self.usual).T
        return (own < others).astype(float)


def style_measures(survey: Survey, style: str, examples: Sequence[int]) -> Array:
    def measure(index: int) -> Array:
        return survey.measured((style, index), lambda: STYLES[style].measure(survey.album.view(index)))

    return np.array([measure(index) for index in examples])


def find_styles(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> Iterator[StyleCue]:
    for name, style in STYLES.items():
        if style.resizes and not survey.album.can_resize:
            continue
        if cue := _style_cue(survey, contrast, name):
            yield cue


def _style_cue(survey: Survey, contrast: Contrast, name: str) -> StyleCue | None:
    style = STYLES[name]
    own, others = (style_measures(survey, name, side) for side in contrast.fitted)
    fitted = separation(own, others)[: len(style.traits)]
    held_out = separation(*(style_measures(survey, name, side) for side in contrast.held_out))[: len(style.traits)]
    is_telling = sets_apart(fitted, held_out) | sets_apart(1 - fitted, 1 - held_out)
    if not is_telling.any():
        return None
    strength = is_telling * np.abs(fitted - 0.5)
    place = int(np.argmax(strength >= strength.max() - _NEARLY_AS_GOOD))
    trait = style.traits[place]
    inside, outside = _typical(own, others, place), _typical(others, own, place)
    # To lack another class's style is no cue of its own, unless this class stands against several that all have it.
    is_ordinary = abs(inside[place] - trait.usual) < abs(outside[place] - trait.usual)
    if is_ordinary and (len(survey.classes) == 2 or abs(fitted[place] - 0.5) < _ALONE - 0.5):
        return None
    own_views, other_views = ([survey.album.view(index) for index in side] for side in contrast.fitted)
    give = style.setting(other_views, outside, inside)
    take = style.setting(own_views, inside, outside)
    if inside[place] == outside[place] or (give is None and take is None):
        return None
    words = trait.high if fitted[place] > 0.5 else trait.low
    return StyleCue(words, contrast.target, name, place, (float(inside[place]), float(outside[place])), give, take)


def _typical(side: Array, other_side: Array, trait: int) -> Array:
    """Give a side's median measures. If that is the other side's too, few have the trait, and theirs is taken."""
    differing = side[:, trait] != np.median(other_side[:, trait])
    is_rare = np.median(side[:, trait]) == np.median(other_side[:, trait])
    if is_rare and differing.mean() > np.mean(other_side[:, trait] != np.median(side[:, trait])):
        return np.median(side[differing], 0)
    return np.median(side, 0)
