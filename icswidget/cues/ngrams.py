"""Runs of tokens that are common in some texts and rare in others, each grown to its full form."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from icswidget.data.modalities.text import UNSPACED
from icswidget.support.progress import checkpoint

# Neither can be a token of a text, since a token holds no space.
SLOT = " "  # stands for a few tokens that vary, such as a name
_DIGITS = "\t"  # stands in a token for digits that vary

_LETTER = rf"[^\W{UNSPACED}]"
_TOKEN = re.compile(rf"{_LETTER}+(?:['\u2019]{_LETTER}+)*|\S")
_LONGEST_SEED = 3  # tokens
_LONGEST = 80  # tokens that a run grows to
_LONGEST_SLOT = 4  # tokens
_SLOT_LETTERS = 60
_KEPT = 0.85  # of the texts with a run, which must also have it one token longer
_COMMON = 0.1  # of the texts; a number that fewer have is taken to vary
_FEWEST = 4  # texts that have a run
_MOST_GROWN = 30
_EDGE = 0.1  # of a text, at its start or its end
_EDGE_TOKENS = 3  # which a short text's edge has,
_WIDEST_EDGE = 0.2  # up to this share of it
_NEARLY_ALL = 0.8

Tokens = tuple[str, ...]


class Occurrence(NamedTuple):
    text: int
    start: int  # in tokens
    end: int


class Run(NamedTuple):
    """A phrase, as the class's texts have it."""

    tokens: Tokens
    form: str  # its commonest spelling
    place: float  # where in a text it usually first stands: exactly 0 or 1 if that is nearly always at an end
    last_place: float  # the same for the last time that it stands there
    copies: int  # in a text that has it
    rest: int  # the tokens that such a text usually has beside it
    spaces: tuple[str, str]  # before it and after it

    @property
    def outline(self) -> str:
        """Its form on one line, with an ellipsis for each slot, and a code for each invisible character."""
        parts = [tuple(part) for is_slot, part in groupby(self.tokens, SLOT.__eq__) if not is_slot]
        match = re.fullmatch(".+?".join(f"({pattern_of(part).pattern})" for part in parts), self.form, re.DOTALL)
        line = " ".join((" \u2026 ".join(match.groups()) if match else self.form).split())
        return "".join(letter if letter.isprintable() else f"<U+{ord(letter):04X}>" for letter in line)


@lru_cache(maxsize=256)
def pattern_of(tokens: Tokens) -> re.Pattern[str]:
    """Match these tokens as whole ones, with any spaces between them."""

    def is_word(token: str) -> bool:
        return bool(re.match(f"{_LETTER}|{_DIGITS}", token))

    def escaped(token: str) -> str:
        if token in ("'", "\u2019"):  # between letters, it is a part of a word
            return f"(?!(?<={_LETTER}).{_LETTER}){token}"
        return f".{{1,{_SLOT_LETTERS}}}?" if token == SLOT else r"\d+".join(map(re.escape, token.split(_DIGITS)))

    parts = [rf"(?<!{_LETTER})(?<!{_LETTER}['\u2019])" if is_word(tokens[0]) else "", escaped(tokens[0])]
    for previous, token in pairwise(tokens):
        parts += [r"\s++" if is_word(previous) and is_word(token) else r"\s*+", escaped(token)]
    parts.append(rf"(?!['\u2019]?{_LETTER})" if is_word(tokens[-1]) else "")
    return re.compile("".join(parts), re.DOTALL)


class _Tokenised:
    def __init__(self, texts: Sequence[str], common: set[str] | None = None) -> None:
        """Digits stay as they are only in the `common` tokens, which by default are those of these texts."""
        self.texts = texts
        matches = [list(_TOKEN.finditer(text)) for text in texts]
        self.spans = [[match.span() for match in of_text] for of_text in matches]
        literal = [[match[0] for match in of_text] for of_text in matches]
        counts = Counter(token for tokens in literal for token in set(tokens))
        if common is None:
            common = {token for token, count in counts.items() if count >= max(_FEWEST, _COMMON * len(texts))}
        self.common = common
        self.claimed: set[tuple[int, int]] = set()  # by text and position: the tokens of the runs found so far
        general = {token: token if token in common else re.sub(r"\d+", _DIGITS, token) for token in counts}
        self.tokens = [[general[token] for token in tokens] for tokens in literal]

    def counts(self) -> Counter[Tokens]:
        """Count the texts that hold each short run."""
        counts: Counter[Tokens] = Counter()
        for tokens in self.tokens:
            checkpoint()
            for length in range(1, _LONGEST_SEED + 1):
                counts.update(set(zip(*(tokens[shift:] for shift in range(length)), strict=False)))
        return counts

    def at(self, text: int, position: int) -> str | None:
        is_free = 0 <= position < len(self.tokens[text]) and (text, position) not in self.claimed
        return self.tokens[text][position] if is_free else None


def _texts_of(occurrences: Sequence[Occurrence]) -> int:
    return len({occurrence.text for occurrence in occurrences})


def _extended(own: _Tokenised, occurrences: list[Occurrence], step: int) -> tuple[Tokens, list[Occurrence]] | None:
    """Find the token that nearly all the texts have next, to the right or the left. A slot may come before it."""
    for distances in (range(1), range(1, _LONGEST_SLOT + 1)):
        by_token: defaultdict[str, dict[Occurrence, Occurrence]] = defaultdict(dict)
        for occurrence in occurrences:
            text, start, end = occurrence
            for distance in distances:
                position = end + distance if step > 0 else start - 1 - distance
                token = own.at(text, position)
                if token is None:
                    break
                by_token[token].setdefault(occurrence, Occurrence(text, min(start, position), max(end, position + 1)))
        longest = {token: list(longer.values()) for token, longer in by_token.items()}
        best = max(longest, key=lambda token: _texts_of(longest[token]), default=None)
        if best is None or _texts_of(longest[best]) < _KEPT * _texts_of(occurrences):
            continue
        if len(distances) == 1:
            return (best,), longest[best]
        if _KEPT * len(occurrences) <= _texts_of(occurrences):  # what a text has ten times can have any neighbour
            return (SLOT, best)[::step], longest[best]
    return None


def _grown(own: _Tokenised, tokens: Tokens, occurrences: list[Occurrence]) -> tuple[Tokens, list[Occurrence]]:
    fewest = _KEPT**2 * _texts_of(occurrences)
    for step in (1, -1):
        while len(tokens) < _LONGEST and (more := _extended(own, occurrences, step)):
            added, longer = more
            ends_a_sentence = step < 0 and added[0] in ".!?" and tokens[0] not in ".!?"  # the one before it
            if _texts_of(longer) < fewest or ends_a_sentence:
                break
            tokens = tokens + added if step > 0 else added + tokens
            occurrences = longer
    return tokens, occurrences


def _commonest(values: Sequence[str]) -> str:
    return Counter(values).most_common(1)[0][0] if values else " "


def _places(own: _Tokenised, by_text: dict[int, list[Occurrence]]) -> tuple[float, float]:
    lengths = np.array([len(own.tokens[text]) for text in by_text])
    before = np.array([found[0].start for found in by_text.values()]) / lengths
    after = 1 - np.array([found[-1].end for found in by_text.values()]) / lengths
    first, last = np.clip([np.median(before), 1 - np.median(after)], _EDGE, 1 - _EDGE).tolist()
    edge = np.clip(_EDGE_TOKENS / lengths, _EDGE, _WIDEST_EDGE)
    starts, ends = (np.mean(distance <= edge) >= _NEARLY_ALL for distance in (before, after))
    if starts:
        return 0.0, 1.0 if ends else last
    return (1.0, 1.0) if ends else (first, last)


def _as_run(own: _Tokenised, tokens: Tokens, occurrences: list[Occurrence]) -> Run:
    by_text = defaultdict(list)
    forms, before, after = [], [], []
    for occurrence in occurrences:
        text, spans = own.texts[occurrence.text], own.spans[occurrence.text]
        start, end = spans[occurrence.start][0], spans[occurrence.end - 1][1]
        by_text[occurrence.text].append(occurrence)
        forms.append(text[start:end])
        if occurrence.start:
            before.append(text[spans[occurrence.start - 1][1] : start])
        if occurrence.end < len(spans):
            after.append(text[end : spans[occurrence.end][0]])
    form = _commonest(forms)
    copies = int(np.median([len(pattern_of(tokens).findall(own.texts[text])) for text in by_text]))
    rest = int(np.median([len(own.tokens[text]) - (end - start) for text, start, end in occurrences]))
    return Run(tokens, form, *_places(own, by_text), max(1, copies), rest, (_commonest(before), _commonest(after)))


def telling_runs(own_texts: Sequence[str], other_texts: Sequence[str], least_gap: float) -> Iterator[Run]:
    """Give the runs that are commoner in a class's texts than in others, from the widest gap on. None overlap."""
    own = _Tokenised(own_texts)
    inside, outside = own.counts(), _Tokenised(other_texts, own.common).counts()

    def gap(seed: Tokens, count: int) -> float:
        return count / len(own_texts) - outside[seed] / len(other_texts)

    gaps = {seed: gap(seed, count) for seed, count in inside.items() if count >= _FEWEST}
    seeds = sorted((seed for seed in gaps if gaps[seed] >= least_gap), key=lambda seed: (-gaps[seed], len(seed), seed))
    places = defaultdict(list)
    for text, tokens in enumerate(own.tokens):
        for position, token in enumerate(tokens):
            places[token].append((text, position))

    grown = 0
    for seed in seeds:
        checkpoint()
        occurrences = [
            Occurrence(text, start, start + len(seed))
            for text, start in places[seed[0]]
            if tuple(own.tokens[text][start : start + len(seed)]) == seed
            and own.claimed.isdisjoint((text, start + shift) for shift in range(len(seed)))
        ]
        if _texts_of(occurrences) < _FEWEST or gap(seed, _texts_of(occurrences)) < max(least_gap, gaps[seed] / 2):
            continue
        longest, occurrences = _grown(own, seed, occurrences)
        own.claimed.update((text, position) for text, start, end in occurrences for position in range(start, end))
        yield _as_run(own, longest, occurrences)
        grown += 1
        if grown == _MOST_GROWN:
            return
