"""Cues that are a run of words: a dateline, a signature, a tag, or one telling word.

The search starts from runs of one to three tokens, with their punctuation and case, that are commoner in a class than
outside it. Each is grown for as long as 85% of the texts that have it go on alike, so "Reuters" becomes "(Reuters) -".
Digits may vary, and so may a slot of up to four tokens, as in "Posted by ... on".

"Great" goes with good reviews too, and a model should rest on it. So a phrase can be flagged only if one of these
holds:

- It has a fixed form. It has three words or more, and the share of the class's texts that hold it is 20 points above
  the others'.
- It has a fixed place. It nearly always stands at the start or at the end, and that gap is 35 points.
- It has no stand-ins. Its exclusivity is 0.35 or more, and at most one other phrase comes near that.

A phrase that makes up nearly all of its texts is their subject too. Up to five suspect phrases are tested in each
class, and so are its three most typical ordinary words. Those can be findings, and are never flagged. A topic's one
keyword can pass the third condition.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

from icswidget.cues.corpus import Corpus, TextChange
from icswidget.cues.cue import Changes, Cue, Exchange, Kind
from icswidget.cues.markers import Shares
from icswidget.cues.ngrams import SLOT, Run, pattern_of, telling_runs
from icswidget.cues.survey import Contrast, Sides, Survey, paired
from icswidget.cues.typography import FormatKey
from icswidget.data.modalities.text import word_spans
from icswidget.models.model import Model
from icswidget.support.statistics import Array

_LEAST_GAP = 0.1  # between the shares of the class's texts and of the others' that have a phrase
_GAP_IF_LONG = 0.2  # the same, for a long phrase to be suspect,
_GAP_IF_PLACED = 0.35  # and for one that keeps to the start or the end
_LONG = 3  # words, or tokens if other classes all but lack it
_EXCLUSIVE_IF_LOOSE = 0.35  # the exclusivity that any other phrase needs, to be suspect
_STAND_INS = 2  # other phrases that make a loose one look like the subject,
_NEARLY_AS_EXCLUSIVE = 2 / 3  # if they give the class away this well
_LITTLE_ELSE = 4  # tokens
_MOST_SUSPECT = 5
_MOST_ORDINARY = 3
_NAME_LETTERS = 200
_NEUTRAL_WORDS = 20  # among the 200 commonest, from which a control is made
_SAMPLES = 16  # spellings of a phrase that are kept
_EDGE_WORDS = 4  # the most between a phrase and its end of a text, for them to be a part of it
_NEARLY_ALL = 0.8


class PhraseCue(Cue, frozen=True, tag="phrase"):
    field: str  # which of an example's texts it stands in
    run: Run
    neutral: str  # as many words that go with no class
    shares: Shares
    is_ordinary: bool  # it has stand-ins or other classes use it too, and it has no fixed place or form
    trace_of: Sequence[FormatKey] = ()  # the class's formats that it goes with when they are taken
    samples: Sequence[str] = ()  # as some texts have it, with whatever they put in its slots
    has_edge: bool = False  # it takes in the few words between it and its end of a text, such as a dateline's city

    kind = Kind.PHRASE

    @property
    def is_subject(self) -> bool:
        return self.is_ordinary

    @property
    def is_fixed(self) -> bool:
        """Whether it has a form or a place of its own, as no word of the subject has."""
        shares = self.shares
        tokens = [token for token in self.run.tokens if token != SLOT]
        words = sum(map(_is_word, tokens))
        if shares.gap >= _GAP_IF_LONG and words >= _LONG:
            return True
        if shares.exclusivity >= _GAP_IF_LONG and len(tokens) >= _LONG:
            return True
        return shares.gap >= _GAP_IF_PLACED and self.run.place in (0, 1)

    def _at_edge(self, text: str) -> tuple[int, int] | None:
        """Give its span as far as its end of the text, if that is near."""
        spans = [match.span() for match in pattern_of(self.run.tokens).finditer(text)]
        if spans and self.run.place == 0 and len(word_spans(text[: spans[0][0]])) <= _EDGE_WORDS:
            return 0, spans[0][1]
        if spans and self.run.place == 1 and len(word_spans(text[spans[-1][1] :])) <= _EDGE_WORDS:
            return spans[-1][0], len(text)
        return None

    def with_samples(self, survey: Survey, model: Model, sides: Sides) -> Self:
        matches = list(
            filter(None, map(pattern_of(self.run.tokens).search, survey.corpus(self.field).texts(sides.own)))
        )
        forms = [match[0] for match in matches]
        wholes = [match.string[slice(*span)].strip() for match in matches if (span := self._at_edge(match.string))]
        words, with_edge = (np.median([len(word_spans(one)) for one in some] or [0]) for some in (forms, wholes))
        has_edge = bool(len(wholes) >= _NEARLY_ALL * len(forms) and with_edge > words)
        samples = list(dict.fromkeys(wholes if has_edge else forms))[:_SAMPLES]
        return self.replace(samples=samples, has_edge=has_edge)

    def without_samples(self) -> Self:
        return self.replace(samples=(), has_edge=False)

    def deleted(self, text: str) -> str:
        """The spaces on one side of it go too."""
        if self.has_edge and (span := self._at_edge(text)):
            text = text[span[1] :].lstrip() if self.run.place == 0 else text[: span[0]].rstrip()
        first, *rest = pattern_of(self.run.tokens).split(text)
        for piece in rest:
            if not piece.strip():
                first = first.rstrip() + piece
            else:
                first += piece.lstrip() if not first or first[-1].isspace() else piece
        return first

    def _deleted_elsewhere(self, text: str) -> str:
        """Delete as many other words, from the middle of the longest stretch without it."""
        matches = list(pattern_of(self.run.tokens).finditer(text))
        if not matches:
            return text
        edges = [0, *(edge for match in matches for edge in match.span()), len(text)]
        start, end = max(zip(edges[::2], edges[1::2], strict=True), key=lambda span: span[1] - span[0])
        words = word_spans(text[start:end])
        count = min(len(words) // 2, len(matches) * len(word_spans(self.run.form)))
        if not count:
            return text
        first = (len(words) - count) // 2
        return text[: start + words[first][0]] + text[start + words[first + count][0] :]

    def _inserted(self, text: str, form: str) -> str:
        """Put it where it usually stands, with any further copies evenly spread."""
        # Its first or last word must not run into its neighbour.
        before = self.run.spaces[0] or " " * _is_word(form[0])
        after = self.run.spaces[1] or " " * _is_word(form[-1])
        ends = [end for _, end in word_spans(text)] or [0]
        shares = np.linspace(self.run.place, self.run.last_place, min(self.run.copies, len(ends) + 1))
        for share in shares[::-1].tolist():
            at = ends[min(len(ends) - 1, int(share * len(ends)))]
            text = f"{form}{after}{text}" if share == 0 else f"{text[:at]}{before}{form}{text[at:]}"
        return text

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        corpus = survey.corpus(self.field)
        pattern = pattern_of(self.run.tokens)

        def inserting(forms: Sequence[str]) -> TextChange:
            def change(form: str) -> TextChange:
                return corpus.changing(lambda text: text if pattern.search(text) else self._inserted(text, form))

            changes = paired(sides.others, list(map(change, forms)))
            return lambda index: changes[index](index)

        forms = self.samples or [self.run.form]
        neutral = [" ".join(np.resize(self.neutral.split(), len(word_spans(form)))) for form in self.samples]

        own = Changes(sides.own, corpus.changing(self.deleted), corpus.changing(self._deleted_elsewhere))
        return Exchange(corpus, own, Changes(sides.others, inserting(forms), inserting(neutral or [self.neutral])))

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        return _having(self.run, survey.corpus(self.field).texts(examples)).astype(float)


def _is_word(token: str) -> bool:
    return bool(re.search(r"[\w\t]", token))


def _having(run: Run, texts: Sequence[str]) -> Array:
    pattern = pattern_of(run.tokens)
    return np.array([bool(pattern.search(text)) for text in texts])


def _neutral_words(own: Sequence[str], others: Sequence[str]) -> list[str]:
    """Pick common words that the two sides use about equally often."""
    inside, outside = (Counter(text[a:b] for text in side for a, b in word_spans(text)) for side in (own, others))
    ratio = max(1, inside.total()) / max(1, outside.total())
    common = [word for word, _ in (inside & outside).most_common(10 * _NEUTRAL_WORDS)]
    by_balance = sorted(common, key=lambda word: abs(np.log(inside[word] / outside[word] / ratio)))
    return by_balance[:_NEUTRAL_WORDS] or ["the"]


def _confirmed(corpus: Corpus, field: str, contrast: Contrast) -> list[PhraseCue]:
    """List the phrases that go with the class in the held-out texts too."""
    fitted = [corpus.texts(side) for side in contrast.fitted]
    held_out = [corpus.texts(side) for side in contrast.held_out]
    neutral = _neutral_words(*fitted)
    cues = []
    for run in telling_runs(fitted[0], fitted[1], _LEAST_GAP):
        first, second = ([_having(run, texts) for texts in half] for half in (fitted, held_out))
        if Shares.of(*second).gap < max(_LEAST_GAP, Shares.of(*first).gap / 2):
            continue
        shares = Shares.of(*map(np.concatenate, zip(first, second, strict=True)))
        control = " ".join(np.resize(neutral, len(word_spans(run.form))))
        cues.append(
            PhraseCue(run.outline[:_NAME_LETTERS], contrast.target, field, run, control, shares, is_ordinary=False)
        )
    return cues


def _is_ordinary(cue: PhraseCue, cues: Sequence[PhraseCue]) -> bool:
    if cue.run.rest <= min(_LITTLE_ELSE, len(cue.run.tokens)):  # it is what its texts say, as in a short request
        return True
    if cue.is_fixed:
        return False
    least = _NEARLY_AS_EXCLUSIVE * cue.shares.exclusivity
    stand_ins = [other for other in cues if other is not cue and not other.is_fixed]
    has_stand_ins = sum(other.shares.exclusivity >= least for other in stand_ins) >= _STAND_INS
    return cue.shares.exclusivity < _EXCLUSIVE_IF_LOOSE or has_stand_ins


def phrases_of(survey: Survey, contrast: Contrast, field: str) -> list[PhraseCue]:
    """Give the suspect phrases in one of the examples' texts, and the most typical of the ordinary words."""

    def find() -> list[PhraseCue]:
        found = _confirmed(survey.corpus(field), field, contrast)
        cues = [cue.replace(is_ordinary=_is_ordinary(cue, found)) for cue in found]
        suspect = [cue for cue in cues if not cue.is_ordinary]
        ordinary = [cue for cue in cues if cue.is_ordinary and _is_word(cue.name)]
        return suspect[:_MOST_SUSPECT] + ordinary[:_MOST_ORDINARY]

    return survey.learned(("phrases", contrast.target, field), find)
