"""Text. A unit is a word, which is covered by dropping it; in token ids, it is a token, which is masked."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from icswidget.data.dataset import Dataset
from icswidget.data.layouts.rows import Tokens
from icswidget.data.modalities.base import Modality
from icswidget.data.modalities.text import UNSPACED
from icswidget.data.preprocessor import is_tokenizer
from icswidget.data.samples import Sample, main_input
from icswidget.discovery.dictionary import ComponentMap
from icswidget.discovery.segmenters.base import Patch, Segmenter, Units
from icswidget.interventions.edited import seen_modality
from icswidget.support.cache import Cache
from icswidget.support.progress import muted
from icswidget.support.statistics import Array

_WORD_OR_MARK = re.compile(f"[{UNSPACED}]|[^\\W{UNSPACED}]+(?:['\u2019][^\\W{UNSPACED}]+)*|\\S")


class _Word(NamedTuple):
    text: int  # which of a pair
    start: int
    end: int
    tokens: list[int]


@dataclass(eq=False)
class WordSegmenter(Segmenter):
    _words: Cache[list[_Word]] = field(default_factory=lambda: Cache(2**24))

    unit = "word"
    always_centred = True

    def _texts(self, index: int) -> list[str]:
        return list(self.dataset.modality.parts(self.dataset.load(index), self.preprocessor).values())

    def _item(self, texts: list[str]) -> Any:
        return tuple(texts) if texts[1:] else texts[0]

    def _ids(self, texts: list[str], index: int) -> list[int]:
        with muted():  # the user has been told of a text that is too long
            sample = self.preprocessor.prepare(self.dataset.modality, self._item(texts), self.dataset.describe(index))
        return main_input(sample).tolist()

    def _read(self, index: int) -> list[_Word]:
        """The words that the model reads."""
        if (words := self._words.get(index)) is None:
            fast = is_tokenizer(self.preprocessor.preprocess) and self.preprocessor.preprocess.is_fast
            words = [word for word in (self._by_offsets if fast else self._by_trial)(index) if word.tokens]
            if not words:
                raise ValueError(
                    f"No word of {self.dataset.describe(index)} can be matched with the model's tokens. Remove the "
                    "text if it is empty. Otherwise, make preprocess give one token for each word, or pass a tokenizer."
                )
            self._words.put(index, words, 200 * len(words))
        return words

    def _by_offsets(self, index: int) -> list[_Word]:
        texts = self._texts(index)
        with muted():
            encoding = self.preprocessor.tokenize(*texts).encodings[0]
        words = [
            _Word(which, *match.span(), [])
            for which, text in enumerate(texts)
            for match in _WORD_OR_MARK.finditer(text)
        ]
        at = {(word.text, letter): word for word in words for letter in range(word.start, word.end)}
        for token, (which, span) in enumerate(zip(encoding.sequence_ids, encoding.offsets, strict=True)):
            for start in {at[which, letter].start for letter in range(*span) if (which, letter) in at}:
                at[which, start].tokens.append(token)
        return words

    def _by_trial(self, index: int) -> list[_Word]:
        """For any other `preprocess`: a word's tokens are those that appear when the text grows by that word."""
        text, *second = self._texts(index)
        spans = [match.span() for match in re.finditer(r"\S+", text)]
        if second or not spans:
            return []

        def ids(part: str) -> list[int]:
            try:
                return self._ids([part], index)
            except ValueError:  # its words may all be ones that `preprocess` drops
                return []

        tokens = _added(growing := [ids(text[:end]) for _, end in spans])
        if not all(tokens):  # it may keep the end of a long text
            mirrored = _added([ids(text[start:])[::-1] for start, _ in spans[::-1]])[::-1]
            mirrored = [[len(growing[-1]) - 1 - token for token in some] for some in mirrored]
            tokens = max(tokens, mirrored, key=lambda found: sum(map(bool, found)))
        return [_Word(0, *span, some) for span, some in zip(spans, tokens, strict=True)]

    def words(self, index: int) -> list[str]:
        texts = self._texts(index)
        return [texts[word.text][word.start : word.end] for word in self._read(index)]

    def carried(self, regions: ComponentMap, index: int, to: Self) -> ComponentMap:
        """A word of the other tokenizer's takes the concept of the letters that it is made of."""
        ours = zip(self._read(index), regions.labels, strict=True)
        at = {(word.text, letter): label for word, label in ours for letter in range(word.start, word.end)}
        labels = [at.get((word.text, (word.start + word.end) // 2), -1) for word in to._read(index)]
        units = to.units(index, np.zeros((len(to._ids(to._texts(index), index)), 1)), None)
        return ComponentMap(np.array(labels, np.int8), regions.strength, *units[1:])

    def units(self, index: int, activation: Array, alike: Hashable) -> Units:
        words, owners = self._read(index), np.full(len(activation), -1)
        for place, word in enumerate(words):
            owners[word.tokens] = place
        values = np.stack([activation[word.tokens].mean(0) for word in words])
        return Units(values, (len(owners),), self.words(index), owners.tolist())

    def _without(self, patch: Patch) -> Any:
        """Words past the model's limit go too, or they would slide into view. Of each text, one word always stays."""
        texts, words = self._texts(patch.example), self._read(patch.example)
        for which, text in enumerate(texts):
            own = [(word, gone) for word, gone in zip(words, patch.units, strict=True) if word.text == which]
            if any(gone for _, gone in own):
                first, *rest = [word for word, gone in own if not gone] or [own[-1][0]]
                texts[which] = text[first.start : first.end] + "".join(
                    _closed(text[before.end : word.start]) + text[word.start : word.end]
                    for before, word in zip([first, *rest], rest, strict=False)
                )
        return self._item(texts)

    def covered(self, patches: Sequence[Patch]) -> Dataset:
        return self._made(self, patches, self._without)

    def pasted(self, patches: Sequence[Patch], onto: Self) -> Dataset:
        def make(patch: Patch) -> Any:
            ours, theirs, words = self._texts(patch.example), onto._texts(patch.partner), self._read(patch.example)
            for word in [word for word, chosen in zip(words, patch.units, strict=True) if chosen][::-1]:
                theirs[word.text] = f"{ours[word.text][word.start : word.end]} {theirs[word.text]}"
            return self._item(theirs)

        return self._made(onto, patches, make)


def _closed(gap: str) -> str:
    """What lies between two words that stay. Dropped words leave a space, unless their script has none."""
    return gap if not gap.strip() else "" if re.fullmatch(f"[{UNSPACED}]+", gap) else " "


def _added(growing: list[list[int]]) -> list[list[int]]:
    """The positions in the last list of ids that each list adds to the one before it."""

    def shared(a: list[int], b: list[int]) -> int:
        return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))

    # Padding shows as a run at either end of the first list, which is of one word.
    pad = next((ids[0] for ids in (growing[0], growing[0][::-1]) if len(ids) > 1 and ids[0] == ids[1]), None)
    real = [[place for place, token in enumerate(ids) if token != pad] or [0, -1] for ids in growing]
    growing = [ids[places[0] : places[-1] + 1] for ids, places in zip(growing, real, strict=True)]
    whole, offset = growing[-1], real[-1][0]
    ends = np.maximum.accumulate([shared(ids, whole) for ids in growing]).tolist()
    if last := ends.index(len(whole)):  # later words are past the limit, and one token may end every text
        closed = growing[last - 1][ends[last - 1] :] == whole[-1:] and len(whole) > ends[last - 1] + 1
        ends[last:] = [len(whole) - closed] * (len(ends) - last)
    return [list(range(offset + start, offset + end)) for start, end in zip([0, *ends], ends, strict=False)]


@dataclass(eq=False)
class TokenSegmenter(Segmenter):
    """Texts that the user has tokenized."""

    unit = "word"
    always_centred = True

    @property
    def edited_modality(self) -> Modality:
        return seen_modality(self.dataset.modality)

    def _read(self, index: int) -> tuple[Sample, Tokens, Array]:
        sample = self.preprocessor.sample(self.dataset, index)
        tokens = self.dataset.modality.layouts(sample, self.preprocessor)[self.key]
        assert isinstance(tokens, Tokens)
        if not len(places := np.flatnonzero(tokens.ordinary)):
            raise ValueError(f"There are only special tokens in {self.dataset.describe(index)}. Remove it.")
        return sample, tokens, places

    def units(self, index: int, activation: Array, alike: Hashable) -> Units:
        _, tokens, places = self._read(index)
        owners, words = np.full(len(activation), -1), tokens.words
        owners[places] = range(len(places))
        return Units(activation[places], (len(owners),), [words[place] for place in places], owners.tolist())

    def covered(self, patches: Sequence[Patch]) -> Dataset:
        def make(patch: Patch) -> Sample:
            sample, tokens, places = self._read(patch.example)
            if tokens.blank is None:
                raise ValueError("The tokenizer has no token to mask with. Pass the texts themselves as examples.")
            chosen = torch.from_numpy(places[patch.units]).to(tokens.values.device)
            return {**sample, self.key: tokens.values.index_fill(0, chosen, tokens.blank)}

        return self._made(self, patches, make)

    def pasted(self, patches: Sequence[Patch], onto: Self) -> Dataset:
        def make(patch: Patch) -> Sample:
            (_, ours, places), (sample, theirs, room) = self._read(patch.example), onto._read(patch.partner)
            ids, chosen = theirs.values.clone(), places[patch.units][: len(room)]
            ids[room[: len(chosen)]] = ours.values[chosen].to(ids)
            return {**sample, self.key: ids}

        return self._made(onto, patches, make)
