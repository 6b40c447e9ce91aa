"""Cues in how a text is written down, such as its apostrophes, spaces, capitals, markup and length."""

import re
from collections.abc import Sequence
from functools import reduce
from typing import TypeVar

import numpy as np
import pandas as pd

from icswidget.cues.cue import Changes, Cue, Exchange, Kind
from icswidget.cues.markers import Marker, Relation, find_marker
from icswidget.cues.ngrams import pattern_of
from icswidget.cues.phrases import PhraseCue, phrases_of
from icswidget.cues.survey import Contrast, Sides, Survey
from icswidget.cues.typography import FORMATS, Length, Step
from icswidget.data.identity import digest
from icswidget.models.model import Model
from icswidget.support.progress import checkpoint
from icswidget.support.statistics import Array

_LEAST_GAP = 0.25  # between the shares of the class's texts and of the others' that have a format
_NEARLY_ALL = 0.8  # of the other classes' texts, which must have a format for its lack to be a cue
_MOST_MEASURED = 100  # texts of each side, in each half


class FormatCue(Cue, frozen=True, tag="format"):
    field: str  # which of an example's texts it is of
    format: str  # in `FORMATS`
    marker: Marker  # of the format's measure. Its shares are of the texts that have the format, against the rest
    give: list[Step]
    take: list[Step]
    lacking: bool = False  # the other classes have the format, and this one alone does not

    kind = Kind.FORMAT

    def may_be_natural(self, surroundings_differ: bool) -> bool:
        form = FORMATS[self.format]
        return form.is_natural and (isinstance(form, Length) or not self.marker.shares.is_exclusive)

    def given(self, text: str) -> str:
        return FORMATS[self.format].apply(text, self.take if self.lacking else self.give, not self.lacking)

    def taken(self, text: str) -> str:
        return FORMATS[self.format].apply(text, self.give if self.lacking else self.take, self.lacking)

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """The control moves each side further its own way, as it does for a picture's style."""
        corpus = survey.corpus(self.field)
        give, take = corpus.changing(self.given), corpus.changing(self.taken)
        return Exchange(corpus, Changes(sides.own, take, give), Changes(sides.others, give, take))

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        has = self.marker.holds(_measures(survey, self.format, survey.corpus(self.field).texts(examples)))
        return (has != self.lacking).astype(float)


T = TypeVar("T", FormatCue, PhraseCue)


def _measures(survey: Survey, name: str, texts: Sequence[str]) -> pd.Series:
    """Every class comes back to the same texts of the others."""

    def measure(text: str) -> Array:
        return survey.measured((name, digest(text)), lambda: np.array(FORMATS[name].measure(text), float))

    checkpoint()
    return pd.Series(np.array([measure(text) for text in texts]))


def _format_cue(
    name: str, texts: list[list[str]], measures: list[pd.Series], target: int, field: str
) -> FormatCue | None:
    """Both lists hold the fitted texts of one side and of the other, and then the held-out ones."""
    own, others, own_held, others_held = measures
    marker = find_marker(own, others, [Relation.AT_LEAST])
    if marker.relation is not Relation.AT_LEAST or marker.shares.gap < _LEAST_GAP:
        return None
    if marker.counted(own_held, others_held).shares.gap < max(_LEAST_GAP, marker.shares.gap / 2):
        return None
    having = [text for text, has in zip(texts[0], marker.holds(own), strict=True) if has]
    lacking = [text for text, has in zip(texts[1], marker.holds(others), strict=True) if not has]
    marker = marker.counted(pd.concat([own, own_held]), pd.concat([others, others_held]))
    return FormatCue(name, target, field, name, marker, *FORMATS[name].steps(having, lacking))


def _formats(survey: Survey, contrast: Contrast, field: str) -> list[FormatCue]:
    """A signature's own capitals or marks are no format, so the texts are measured without it."""
    corpus = survey.corpus(field)
    fixed = [cue for cue in phrases_of(survey, contrast, field) if cue.is_fixed and _has_words(cue)]

    def bare(text: str) -> str:
        return reduce(lambda rest, cue: cue.deleted(rest), fixed, text)

    sides = [*contrast.fitted, *contrast.held_out]
    texts = [[bare(text) for text in corpus.texts(side[:_MOST_MEASURED])] for side in sides]
    turned = [1, 0, 3, 2]
    cues = []
    for name, form in FORMATS.items():
        measures = [_measures(survey, name, side) for side in texts]
        if cue := _format_cue(name, texts, measures, contrast.target, field):
            cues.append(cue)
        elif len(survey.classes) > 2 and not isinstance(form, Length):
            cue = _format_cue(name, [texts[i] for i in turned], [measures[i] for i in turned], contrast.target, field)
            if cue and cue.marker.shares.inside >= _NEARLY_ALL:
                cues.append(cue.replace(name=f"the lack of {name}", lacking=True))
    return cues


def _has_words(cue: PhraseCue) -> bool:
    """Markup and bare punctuation are formats, even where they keep their place."""
    return bool(re.search(r"\w", re.sub(r"</?\w[^<>]*>?|&#?\w+;?", "", cue.run.form)))


def _formats_of(survey: Survey, contrast: Contrast, field: str) -> list[FormatCue]:
    return survey.learned(("formats", contrast.target, field), lambda: _formats(survey, contrast, field))


def _in_field(cues: Sequence[T], survey: Survey) -> list[T]:
    """Where an example has several texts, a cue's name says which."""
    several = len(survey.corpora) > 1
    return [cue.replace(name=f"{cue.name} (in {cue.field})") if several else cue for cue in cues]


def find_formats(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> list[FormatCue]:
    return _in_field([cue for field in survey.corpora for cue in _formats_of(survey, contrast, field)], survey)


def find_phrases(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> list[PhraseCue]:
    """Leave out a phrase that is only a trace of a format, as a lone "t" is of missing apostrophes."""
    cues = []
    for field in survey.corpora:
        texts = survey.corpus(field).texts(contrast.fitted.own[:_MOST_MEASURED])
        formats = [cue for cue in _formats_of(survey, contrast, field) if not isinstance(FORMATS[cue.format], Length)]
        versions = [texts, *([cue.taken(text) for text in texts] for cue in formats)]
        for cue in phrases_of(survey, contrast, field):
            counts = [sum(map(bool, map(pattern_of(cue.run.tokens).search, version))) for version in versions]
            if (cue.run.place in (0, 1) and _has_words(cue)) or 2 * min(counts) >= counts[0]:
                cues.append(cue)
    return _in_field(cues, survey)
