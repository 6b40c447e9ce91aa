"""The formats that a text can have: how each is measured, given to a text, and taken from it."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from icswidget.data.modalities.text import word_spans

_LEAST_SHARE = 0.005  # of a rule's places; rewriting fewer is not worth it
_LEAST_MARK_GAP = 0.25  # between the shares of two sets of texts that have some punctuation
_MOST_REPEATS = 10  # of a text that is lengthened

FormatKey = str | tuple[str, str]  # a name in `FORMATS`, or some punctuation and that which it stands for


class Step(NamedTuple):
    """How much of a rule to apply."""

    share: float  # of the places that it can be applied in
    form: str  # what is written there, unless the rule says


class Format(ABC):
    is_natural: bool  # what a text says can account for it, as joy does for exclamation marks

    @abstractmethod
    def measure(self, text: str) -> float:
        """Say how much of it a text has."""

    @abstractmethod
    def steps(self, having: Sequence[str], lacking: Sequence[str]) -> tuple[list[Step], list[Step]]:
        """Learn from texts of both sorts how to give it, and how to take it."""

    @abstractmethod
    def apply(self, text: str, steps: Sequence[Step], giving: bool) -> str: ...


class Rule(NamedTuple):
    """Two ways to write one thing. The group in each pattern is the place that is rewritten."""

    marked: str
    plain: str
    # Without these, a place gets the spelling that is commonest on the other side.
    to_marked: Callable[[str], str] | None = None
    to_plain: Callable[[str], str] | None = None


@dataclass(frozen=True)
class Spelling(Format):
    """A format that shows in many places of a text."""

    rules: Sequence[Rule]
    is_natural: bool = False

    def measure(self, text: str) -> float:
        marked = sum(len(re.findall(rule.marked, text)) for rule in self.rules)
        plain = sum(len(re.findall(rule.plain, text)) for rule in self.rules)
        return marked / (marked + plain) if marked else 0.0

    def steps(self, having: Sequence[str], lacking: Sequence[str]) -> tuple[list[Step], list[Step]]:
        overall = float(np.mean([self.measure(text) for text in having]))
        give, take = [], []
        for rule in self.rules:
            marked, _, inside = _usage(rule, having, overall)
            _, plain, outside = _usage(rule, lacking, 0.0)
            gap = max(0.0, inside - outside)
            give.append(Step(gap / (1 - outside) if gap else 0.0, marked))
            take.append(Step(gap / inside if gap else 0.0, plain))
        return give, take

    def apply(self, text: str, steps: Sequence[Step], giving: bool) -> str:
        for rule, step in zip(self.rules, steps, strict=True):
            pattern, convert = (rule.plain, rule.to_marked) if giving else (rule.marked, rule.to_plain)
            text = _rewritten(text, pattern, step, convert)
        return text


def _usage(rule: Rule, texts: Sequence[str], if_unused: float) -> tuple[str, str, float]:
    """Give the commonest marked spelling in these texts, the commonest plain one, and the share that is marked."""
    marked, plain = (Counter(x for text in texts for x in re.findall(side, text)) for side in (rule.marked, rule.plain))
    places = marked.total() + plain.total()
    first, second = (max(counts, key=counts.__getitem__, default="") for counts in (marked, plain))
    return first, second, marked.total() / places if places else if_unused


def _rewritten(text: str, pattern: str, step: Step, convert: Callable[[str], str] | None) -> str:
    """Rewrite the step's share of the places, evenly spread."""
    spans = [match.span(1) for match in re.finditer(pattern, text)] if step.share >= _LEAST_SHARE else []
    count = min(len(spans), math.ceil(step.share * len(spans)))
    pieces = []
    done = 0
    for number in range(count):
        start, end = spans[(2 * number + 1) * len(spans) // (2 * count)]
        pieces += [text[done:start], convert(text[start:end]) if convert else step.form]
        done = end
    return "".join(pieces) + text[done:]


@dataclass(frozen=True)
class Length(Format):
    """A text is shortened by cutting off its end, and lengthened by repeating it."""

    sign: int  # 1 for long texts, and -1 for short ones
    is_natural: bool = True

    def measure(self, text: str) -> float:
        return self.sign * len(word_spans(text))

    def steps(self, having: Sequence[str], lacking: Sequence[str]) -> tuple[list[Step], list[Step]]:
        inside, outside = (max(1.0, abs(float(np.median([*map(self.measure, side)])))) for side in (having, lacking))
        return [Step(inside / outside, "")], [Step(outside / inside, "")]

    def apply(self, text: str, steps: Sequence[Step], giving: bool) -> str:
        factor = min(steps[0].share, _MOST_REPEATS)
        repeated = " ".join([text] * math.ceil(factor))
        ends = [end for _, end in word_spans(repeated)]
        count = max(1, round(factor * len(word_spans(text))))
        return repeated[: ends[count - 1]] if count < len(ends) else repeated


_ALPHABETS = "".join(map(chr, range(0x530)))  # Latin, Greek and Cyrillic
_UPPER = f"[{''.join(filter(str.isupper, _ALPHABETS))}]"
_LOWER = f"[{''.join(filter(str.islower, _ALPHABETS))}]"
_APOSTROPHE = r"(?<=\w)(['\u2019])(?=\w)"
_NEGATED = r"(?:do|does|did|is|was|are|were|has|have|had|could|would|should|ca|wo|ai)n"
# Where an English contraction lacks its apostrophe: it has a space instead, or it is run together.
_SPLIT = r"(?<=\w)(?= (?:s|t|ll|ve|re|m|d)\b(?![.'\u2019]\w))"
_JOINED = rf"\b(?:{_NEGATED}(?=t\b)|(?:that|there|what|he|she)(?=s\b)|i(?=m\b|ve\b)|(?:you|they)(?=[rv]e\b))"
_SENTENCE_START = r"(?:^|(?<=[.!?]\s))"
_AFTER_SENTENCE = r"(?<=[.!?])({})(?=\S)"
_AFTER_WORD = r"(?<=[^\s.!?])({})(?=\S)"
_TAGS = r"(?:\s?(?:</?[A-Za-z][^<>]{0,80}>|&nbsp;))++\s?"
_START = r"^()(?=[^\s<])"
_END = r"(?<=[^\s>])()\Z"
_MARK = r"[^\w\s]"
_NOWHERE = "(?!)()"
_FULL_STOP = r"(?<=\w)(\.)(?=\s|\Z)"


def _between_words(marked: str) -> list[Rule]:
    return [Rule(place.format(marked), place.format(" ")) for place in (_AFTER_SENTENCE, _AFTER_WORD)]


def _anywhere(marked: str) -> list[Rule]:
    """Something is given at the end of a text, and taken from wherever it stands."""
    return [Rule(rf"(\s?(?:{marked}))", r"()\Z")]


def substitution(mark: str, usual: str) -> Format:
    """Make the format of writing one run of punctuation for another."""
    marked, plain = (rf"(?<!{_MARK})({re.escape(run)})(?!{_MARK})" for run in (mark, usual))
    return Spelling([Rule(marked, plain)])


def likeliest_substitution(own: Sequence[str], others: Sequence[str]) -> tuple[str, str] | None:
    """Find the punctuation that is most typical of some texts, if they lack about as much of another sort."""
    inside, outside = ([Counter(re.findall(f"{_MARK}+", text)) for text in side] for side in (own, others))
    having, others_having = (Counter(chain.from_iterable(side)) for side in (inside, outside))
    mark = max(having, key=lambda run: having[run] / len(own) - others_having[run] / len(others), default=None)
    if mark is None or having[mark] / len(own) - others_having[mark] / len(others) < _LEAST_MARK_GAP:
        return None
    marked = [text for text, counts in zip(own, inside, strict=True) if mark in counts]
    here, there = (_per_letter(side) for side in (marked, others))
    usual = max(there, key=lambda run: there[run] - here.get(run, 0), default=mark)
    gained = here[mark] - there.get(mark, 0)
    return (mark, usual) if there.get(usual, 0) - here.get(usual, 0) >= gained / 2 > 0 else None


def _per_letter(texts: Sequence[str]) -> dict[str, float]:
    whole = " ".join(texts)
    return {run: count / len(whole) for run, count in Counter(re.findall(f"{_MARK}+", whole)).items()}


FORMATS: dict[str, Format] = {
    "missing apostrophes": Spelling([Rule(f"(?i)(?:{_SPLIT}|{_JOINED})( ?)", _APOSTROPHE)]),
    "curly quotes and dashes": Spelling(
        [
            Rule("([\u2018\u2019])", "(')"),
            Rule("(\u201c)", r'(?<!\S)(")'),
            Rule("(\u201d)", r'(?<=\S)(")'),
            Rule("([\u2013\u2014])", r"(--|(?<= )-(?= ))"),
        ]
    ),
    "escaped or garbled characters": Spelling(
        [
            Rule(r"(&#(?:0?39|x27|8217);|&apos;|\\'|''|\xe2\u20ac\u2122|(?<=\w)\ufffd)", _APOSTROPHE),
            Rule(r'(&quot;|&#34;|\\"|""|``)', r'(?<![\\"])(")(?!")'),
        ]
    ),
    "double spaces": Spelling(_between_words("  ++")),
    "line breaks": Spelling(_between_words(r" ?(?:\r?\n|\\n)\s*+")),
    "unusual separators": Spelling(_between_words(r" ?[\t\xa0\u2000-\u200b\u202f\u3000_|~]++ ?")),
    "spaces at the start or end": Spelling([Rule(r"^(\s++)", _START), Rule(r"(?<=\S)(\s++)\Z", _END)]),
    "spaces before punctuation": Spelling(
        [
            Rule(r"(?<=\S)( ++)(?=[,.!?;:)])", r"(?<=\S)()(?=[,.!?;:)])"),
            Rule(r"(?<=\w)( )(?=n't\b)", r"(?<=\w)()(?=n't\b)"),
            Rule(r"(?<=\w)( ' ?)(?=\w{1,2}\b)", r"(?<=\w)(?<! n)(')(?=\w{1,2}\b)"),
        ]
    ),
    "missing spaces after punctuation": Spelling(
        [Rule(rf"(?<=\w\w[{marks}])()(?=[^\W\d])", rf"(?<=\w\w[{marks}])( )(?=\w)") for marks in (",;:", ".!?")]
    ),
    "missing punctuation": Spelling(
        [
            Rule(r"^[^,.;:!?]*+(?<=\w)()\Z", r"([.!?]++)\Z"),
            Rule(_NOWHERE, r'([,.;:!?"()]++(?=\s|\Z)|(?<!\S)["(])'),
        ]
    ),
    "no full stop at the end": Spelling([Rule(r"(?<=\w)()\s*+\Z", r"(?<=\w)([.!?]++)\s*+\Z")]),
    "repeated punctuation": Spelling([Rule(r"(?<=\w)([.!?]{2,}+|\u2026)", _FULL_STOP)], is_natural=True),
    "exclamation marks": Spelling([Rule("(!++)", _FULL_STOP)], is_natural=True),
    "markup": Spelling([Rule(f"^({_TAGS})", _START), Rule(rf"({_TAGS})\Z", _END), *_between_words(_TAGS)]),
    "words in capitals": Spelling(
        [
            Rule(
                rf"\b({_UPPER}{{2,}}+(?:['\u2019]{_UPPER}+)?)\b",
                rf"\b(?=\w*{_LOWER})([\w'\u2019]+)",
                str.upper,
                str.lower,
            )
        ],
        is_natural=True,
    ),
    "no capitals": Spelling(
        [
            Rule(f"{_SENTENCE_START}({_LOWER})", f"{_SENTENCE_START}({_UPPER})", str.lower, str.upper),
            Rule(r"\b(i)\b", f"({_UPPER})", str.lower, str.upper),
        ]
    ),
    "a capital on every word": Spelling(
        [Rule(rf"(?<=[\w,] )({_UPPER})(?={_LOWER}|\b)", rf"(?<=\s)({_LOWER})", str.upper, str.lower)], is_natural=True
    ),
    "links": Spelling(_anywhere(r"https?://\S+|www\.\S+"), is_natural=True),
    "mentions and hashtags": Spelling(_anywhere(r"(?<![\w&])[@#]\w+"), is_natural=True),
    "emoji": Spelling(_anywhere("[\u2600-\u27bf\U0001f300-\U0001faff]+\ufe0f?|[:;]-?[()D](?!\\w)"), is_natural=True),
    "short texts": Length(-1),
    "long texts": Length(1),
}
