"""Cues in how a text is written down, such as its apostrophes, spaces, capitals, markup and length.

A format is tested if the share of the class's texts that have it is 25 points above the others'.

What a text says can account for its length, its exclamations, its capitals on words and its links, mentions and emoji.
Length therefore needs a `flipped` of 0.3, and so do the others unless their exclusivity is 0.25 or more. Missing
apostrophes are put back only in English contractions. A phrase that is a mere trace of a format, such as a lone "t", is
not reported beside it.
"""

import re
from collections.abc import Sequence
from functools import reduce
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from icswidget.cues.cue import Changes, Cue, Exchange, Kind
from icswidget.cues.markers import Marker, Relation, find_marker
from icswidget.cues.ngrams import pattern_of
from icswidget.cues.obstacles import UntestableError
from icswidget.cues.phrases import PhraseCue, phrases_of
from icswidget.cues.survey import Contrast, Sides, Survey
from icswidget.cues.typography import FORMATS, Format, FormatKey, Length, Step, likeliest_substitution, substitution
from icswidget.data.identity import digest
from icswidget.models.model import Model
from icswidget.support.progress import checkpoint
from icswidget.support.statistics import Array

_LEAST_GAP = 0.25  # between the shares of the class's texts and of the others' that have a format
_NEARLY_ALL = 0.8  # of the other classes' texts, which must have a format for its lack to be a cue
_MOST_MEASURED = 100  # texts of each side, in each half
_MOST_TRACED = 40  # texts, in which a phrase is seen to be a trace of a format


class FormatCue(Cue, frozen=True, tag="format"):
    field: str  # which of an example's texts it is of
    format: FormatKey
    marker: Marker  # of the format's measure. Its shares are of the texts that have the format, against the rest
    give: list[Step]
    take: list[Step]
    lacking: bool = False  # the other classes have the format, and this one alone does not

    kind = Kind.FORMAT

    @property
    def is_length(self) -> bool:
        return isinstance(format_of(self.format), Length)

    def may_be_natural(self, surroundings_differ: bool) -> bool:
        return self.is_length or (format_of(self.format).is_natural and not self.marker.shares.is_exclusive)

    def given(self, text: str) -> str:
        return format_of(self.format).apply(text, self.take if self.lacking else self.give, not self.lacking)

    def taken(self, text: str) -> str:
        return format_of(self.format).apply(text, self.give if self.lacking else self.take, self.lacking)

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """The control moves each side further its own way, as it does for a picture's style."""
        corpus = survey.corpus(self.field)
        give, take = corpus.changing(self.given), corpus.changing(self.taken)
        return Exchange(corpus, Changes(sides.own, take, give), Changes(sides.others, give, take))

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        has = self.marker.holds(_measures(survey, self.format, survey.corpus(self.field).texts(examples)))
        return (has != self.lacking).astype(float)


TextCue = TypeVar("TextCue", FormatCue, PhraseCue)


def format_of(key: FormatKey) -> Format:
    return FORMATS[key] if isinstance(key, str) else substitution(*key)


def _measures(survey: Survey, key: FormatKey, texts: Sequence[str]) -> pd.Series:
    """Every class comes back to the same texts of the others."""
    form = format_of(key)

    def measure(text: str) -> Array:
        return survey.measured((key, digest(text)), lambda: np.array(form.measure(text), float))

    checkpoint()
    return pd.Series(np.array([measure(text) for text in texts]))


class _Texts(NamedTuple):
    """A class's texts and the others', in the fitted half and in the held-out one."""

    own: list[str]
    others: list[str]
    own_held_out: list[str]
    others_held_out: list[str]

    @property
    def turned(self) -> "_Texts":
        return _Texts(self.others, self.own, self.others_held_out, self.own_held_out)


def _format_cue(survey: Survey, key: FormatKey, texts: _Texts, target: int, field: str) -> FormatCue | None:
    own, others = (_measures(survey, key, side) for side in texts[:2])
    marker = find_marker(own, others, [Relation.AT_LEAST])
    if marker.relation is not Relation.AT_LEAST or marker.shares.gap < _LEAST_GAP:
        return None
    own_held_out, others_held_out = (_measures(survey, key, side) for side in texts[2:])
    if marker.counted(own_held_out, others_held_out).shares.gap < max(_LEAST_GAP, marker.shares.gap / 2):
        return None
    having = list(compress(texts.own, marker.holds(own)))
    lacking = list(compress(texts.others, ~marker.holds(others)))
    marker = marker.counted(pd.concat([own, own_held_out]), pd.concat([others, others_held_out]))
    name = key if isinstance(key, str) else "\u201c{}\u201d in place of \u201c{}\u201d".format(*key)
    return FormatCue(name, target, field, key, marker, *format_of(key).steps(having, lacking))


def _signatures(survey: Survey, target: int, field: str) -> list[PhraseCue]:
    try:
        phrases = phrases_of(survey, survey.contrast(target), field)
    except UntestableError:  # the class is too small
        return []
    return [cue for cue in phrases if cue.is_fixed and _has_words(cue)]


def _formats(survey: Survey, contrast: Contrast, field: str) -> list[FormatCue]:
    """A signature's own capitals or marks are no format, so the texts are measured without it."""
    corpus = survey.corpus(field)

    def bare(index: int) -> str:
        signatures = _signatures(survey, int(survey.labels[index]), field)
        return reduce(lambda text, cue: cue.deleted(text), signatures, corpus.text(index))

    texts = _Texts(
        *([bare(index) for index in side[:_MOST_MEASURED]] for side in (*contrast.fitted, *contrast.held_out))
    )
    cues = []
    for name in FORMATS:
        cue = _format_cue(survey, name, texts, contrast.target, field)
        if cue is None and len(survey.classes) > 2:
            cue = _as_lack(_format_cue(survey, name, texts.turned, contrast.target, field))
        if cue:
            cues.append(cue)
    pair = likeliest_substitution(texts.own, texts.others)
    if pair and not _erasing(re.compile(re.escape(pair[0])), texts.own, cues):
        cues += filter(None, [_format_cue(survey, pair, texts, contrast.target, field)])
    return cues


def _as_lack(of_the_others: FormatCue | None) -> FormatCue | None:
    if not of_the_others or of_the_others.is_length or of_the_others.marker.shares.inside < _NEARLY_ALL:
        return None
    return of_the_others.replace(name=f"the lack of {of_the_others.name}", lacking=True)


def _erasing(pattern: re.Pattern[str], texts: Sequence[str], formats: Sequence[FormatCue]) -> list[FormatKey]:
    """List the formats that something goes with when they are taken, as a lone "t" does with missing apostrophes."""
    having = [text for text in texts if pattern.search(text)]

    def erases(cue: FormatCue) -> bool:
        return 2 * sum(bool(pattern.search(cue.taken(text))) for text in having) < len(having)

    return [cue.format for cue in formats if not cue.is_length and erases(cue)]


def _has_words(cue: PhraseCue) -> bool:
    """Markup and bare punctuation are formats, even where they keep their place."""
    return bool(re.search(r"\w", re.sub(r"</?\w[^<>]*>?|&#?\w+;?", "", cue.run.form)))


def _formats_of(survey: Survey, contrast: Contrast, field: str) -> list[FormatCue]:
    return survey.learned(("formats", contrast.target, field), lambda: _formats(survey, contrast, field))


def _in_field(cues: Sequence[TextCue], survey: Survey) -> list[TextCue]:
    """Where an example has several texts, a cue's name says which."""
    several = len(survey.corpora) > 1
    return [cue.replace(name=f"{cue.name} (in {cue.field})") if several else cue for cue in cues]


def find_formats(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> list[FormatCue]:
    return _in_field([cue for field in survey.corpora for cue in _formats_of(survey, contrast, field)], survey)


def find_phrases(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> list[PhraseCue]:
    """Each notes the formats that it may be a mere trace of."""
    cues = []
    for field in survey.corpora:
        texts = survey.corpus(field).texts(contrast.fitted.own[:_MOST_TRACED])
        formats = _formats_of(survey, contrast, field)
        for cue in phrases_of(survey, contrast, field):
            is_signature = cue.run.place in (0, 1) and _has_words(cue)
            cues.append(
                cue if is_signature else cue.replace(trace_of=_erasing(pattern_of(cue.run.tokens), texts, formats))
            )
    return _in_field(cues, survey)
