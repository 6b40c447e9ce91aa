"""Matching words with tokens where `preprocess` gives no offsets.

A word's tokens are those that appear when the text grows by that word. To grow a long text from its start would cost
the square of its length, so a few words at a time are grown from just before them. The whole text's tokens show
whether that gave the same tokens. Where it did not, those words are grown from the start after all.

A text of over 1,000 words is refused if its tokens depend on their position or on distant words.
"""

import itertools
from collections.abc import Callable, Sequence

from icswidget.data.modalities.text import Span

Tokenize = Callable[[str], list[int]]

MOST_IRREGULAR_WORDS = 1_000  # of a text that must be grown from its start; that tokenizes half a million words
_OPENING = 32  # words that are always grown from the start, which is no dearer for so few
_BLOCK = 8  # words that are grown from one place
_CONTEXT = 2  # words on either side of a block, since the first and the last word of a text may get other tokens
_SPARE_BLOCKS = 8  # that any text may grow from its start, as it must where the model's limit cuts it


def tokens_of_words(text: str, spans: Sequence[Span], tokenize: Tokenize, name: str) -> list[list[int]]:
    """For each word, its positions in the text's tokens. `name` names the text in a refusal."""
    count = len(spans)
    whole = tokenize(text[: spans[-1][1]])

    def forwards(first: int, last: int) -> list[int]:
        start = spans[first][0] if first else 0
        return tokenize(text[start : spans[last][1]])

    def backwards(first: int, last: int) -> list[int]:
        end = spans[-1 - first][1] if first else len(text)
        return tokenize(text[spans[-1 - last][0] : end])[::-1]

    for may_give_up in (True, False):
        from_start = _Growth(forwards, count, name).tokens(may_give_up)
        if from_start and all(from_start):
            return from_start
        matchings = [from_start] if from_start else []
        # It may keep the end of a long text.
        if from_end := _Growth(backwards, count, name).tokens(may_give_up):
            matchings.append([[len(whole) - 1 - place for place in places] for places in from_end[::-1]])
        if matchings:
            break
    return max(matchings, key=lambda matching: sum(map(bool, matching)))


class _Growth:
    """A text that grows word by word, from one of its ends."""

    def __init__(self, tokenize: Callable[[int, int], list[int]], count: int, name: str) -> None:
        self._tokenize = tokenize  # from the first and the last of some words, to their tokens
        self._count = count
        self._name = name
        self._padding = _padding_in(tokenize(0, 0))
        self._offset, self._whole = self._unpadded(tokenize(0, count - 1))

    def _unpadded(self, ids: list[int]) -> tuple[int, list[int]]:
        """The tokens without the padding at either end, and where they start."""
        places = [place for place, token in enumerate(ids) if token != self._padding]
        return (places[0], ids[places[0] : places[-1] + 1]) if places else (0, [])

    def _ids(self, first: int, last: int) -> list[int]:
        return self._unpadded(self._tokenize(first, last))[1]

    def tokens(self, may_give_up: bool) -> list[list[int]] | None:
        """The positions that each word adds. None if it gives up, since `preprocess` does not keep this end."""
        reached = self._reached(may_give_up)
        if reached is None:
            return None
        total = len(self._whole)
        ends = list(itertools.accumulate(reached, max))
        last = ends.index(total)
        if last:  # later words are past the limit, and one token may end every text
            before = ends[last - 1]
            is_closed = self._ids(0, last - 1)[before:] == self._whole[-1:] and total > before + 1
            if is_closed:
                total -= 1
        ends[last:] = [total] * (self._count - last)
        return [list(range(self._offset + start, self._offset + end)) for start, end in itertools.pairwise([0, *ends])]

    def _reached(self, may_give_up: bool) -> list[int] | None:
        """For each word until all are reached: how many of the whole text's tokens the text up to it starts with."""
        reached: list[int] = []
        spare = _SPARE_BLOCKS
        for first in range(0, self._count, _BLOCK):
            block = range(first, min(first + _BLOCK, self._count))
            if first >= _OPENING:
                if nearby := self._grown_nearby(block, reached[-1]):
                    reached += nearby
                    continue
                spare -= 1
            if spare < 0:
                if may_give_up and 2 * reached[-1] < len(self._ids(0, first - 1)):
                    return None  # most of the tokens so far are not those that the whole text starts with
                self._require_short()
            for word in block:
                reached.append(_shared(self._ids(0, word), self._whole))
                if reached[-1] == len(self._whole):
                    return reached
        return reached

    def _grown_nearby(self, block: range, start: int) -> list[int] | None:
        """What the block's words reach, from `start`. None if they get other tokens here than in the whole text."""
        first = block.start - _CONTEXT
        growing = [self._ids(first, word) for word in range(block.start - 1, block.stop)]
        window = self._window(first, block[-1], len(growing[-1]))
        before, *ends = (_shared(ids, window) for ids in growing)
        furthest = max(before, *ends)
        near_the_limit = start + len(window) - before >= len(self._whole) or len(window) >= len(self._whole)
        if near_the_limit or window[before:furthest] != self._whole[start : start + furthest - before]:
            return None
        return [start + end - before for end in ends]

    def _window(self, first: int, last: int, length: int) -> list[int]:
        """The tokens of these words, which are `length` many, and of enough later words to add to them."""
        ahead = _CONTEXT
        while True:
            end = min(last + ahead, self._count - 1)
            window = self._ids(first, end)
            if len(window) > length or end == self._count - 1:
                return window
            ahead *= 2

    def _require_short(self) -> None:
        if self._count > MOST_IRREGULAR_WORDS:
            raise ValueError(
                f"The {self._count:,} words of {self._name} cannot be matched with the model's tokens, since "
                "preprocess gives a word other tokens in a part of the text than in all of it. That is followed for at "
                f"most {MOST_IRREGULAR_WORDS:,} words. Shorten the text, or pass a fast tokenizer as preprocess=."
            )


def _padding_in(ids: list[int]) -> int | None:
    """The id of the padding, which shows as a run at either end of the tokens of one word."""
    if len(ids) > 1 and ids[0] == ids[1]:
        return ids[0]
    if len(ids) > 1 and ids[-1] == ids[-2]:
        return ids[-1]
    return None


def _shared(ids: list[int], others: list[int]) -> int:
    """How many tokens the two start with in common."""
    for place, (token, other) in enumerate(zip(ids, others, strict=False)):
        if token != other:
            return place
    return min(len(ids), len(others))
