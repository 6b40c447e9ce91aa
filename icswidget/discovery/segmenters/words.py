"""Text. A unit is a word, which is covered by dropping it; in token ids, it is a token, which is masked."""

import itertools
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from icswidget.data.layouts.base import Layout
from icswidget.data.layouts.rows import TokenLayout
from icswidget.data.modalities.text import UNSPACED
from icswidget.data.modality import Modality
from icswidget.data.preprocessor import is_tokenizer
from icswidget.data.samples import Sample, main_input
from icswidget.discovery.dictionary import ComponentMap
from icswidget.discovery.segmenters.base import Patch, PatchRegions, Segmenter, Units
from icswidget.discovery.segmenters.token_matching import tokens_of_words
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.given import ConstantFill, DonorFill
from icswidget.interventions.intervention import seen_modality
from icswidget.interventions.regions import TextMask
from icswidget.interventions.replacing import Replace
from icswidget.support.cache import Cache
from icswidget.support.progress import muted
from icswidget.support.statistics import Array

_WORD_OR_MARK = re.compile(f"[{UNSPACED}]|[^\\W{UNSPACED}]+(?:['\u2019][^\\W{UNSPACED}]+)*|\\S")
_KEPT_BYTES = 2**24  # of texts whose words have been matched, each of which is covered many times
_WORD_BYTES = 200  # about what a `_Word` takes


class _Word(NamedTuple):
    """A word's place in an example, and the positions of its tokens."""

    text: int  # which of a pair
    start: int
    end: int
    tokens: list[int]


@dataclass(eq=False)
class WordSegmenter(Segmenter):
    _words: Cache[list[_Word]] = field(default_factory=lambda: Cache(_KEPT_BYTES))

    unit = "word"
    always_centred = True

    def _texts(self, index: int) -> list[str]:
        return list(self.dataset.modality.parts(self.dataset.load(index), self.preprocessor).values())

    def _ids(self, texts: list[str], index: int) -> list[int]:
        item = tuple(texts) if len(texts) > 1 else texts[0]
        with muted():  # the user has been told of a text that is too long
            sample = self.preprocessor.prepare(self.dataset.modality, item, self.dataset.describe(index))
        return main_input(sample).tolist()

    def _read(self, index: int) -> list[_Word]:
        """The words that the model reads."""
        words = self._words.get(index)
        if words is None:
            fast = is_tokenizer(self.preprocessor.preprocess) and self.preprocessor.preprocess.is_fast
            every = self._by_offsets(index) if fast else self._by_trial(index)
            words = [word for word in every if word.tokens]
            if not words:
                raise ValueError(
                    f"No word of {self.dataset.describe(index)} can be matched with the model's tokens. Remove the "
                    "text if it is empty. Otherwise, make preprocess give one token for each word, or pass a tokenizer."
                )
            self._words.put(index, words, _WORD_BYTES * len(words))
        return words

    def _by_offsets(self, index: int) -> list[_Word]:
        """The words, for a tokenizer that says which letters each token is made of."""
        texts = self._texts(index)
        with muted():
            encoding = self.preprocessor.tokenize(*texts).encodings[0]
        words = []
        for which, text in enumerate(texts):
            words += [_Word(which, match.start(), match.end(), []) for match in _WORD_OR_MARK.finditer(text)]
        owners = _owners_of_letters(words)
        for token, (which, span) in enumerate(zip(encoding.sequence_ids, encoding.offsets, strict=True)):
            for owner in {owners[which, letter] for letter in range(*span) if (which, letter) in owners}:
                words[owner].tokens.append(token)
        return words

    def _by_trial(self, index: int) -> list[_Word]:
        """The words, for any other `preprocess`."""
        text, *second = self._texts(index)
        spans = [match.span() for match in re.finditer(r"\S+", text)]
        if second or not spans:
            return []

        def tokenize(part: str) -> list[int]:
            try:
                return self._ids([part], index)
            except ValueError:  # its words may all be ones that `preprocess` drops
                return []

        tokens = tokens_of_words(text, spans, tokenize, self.dataset.describe(index))
        return [_Word(0, start, end, places) for (start, end), places in zip(spans, tokens, strict=True)]

    def words(self, index: int) -> list[str]:
        texts = self._texts(index)
        return [texts[word.text][word.start : word.end] for word in self._read(index)]

    def carried(self, regions: ComponentMap, index: int, to: Self) -> ComponentMap:
        """A word of the other tokenizer's takes the concept of the letters that it is made of."""
        owners = _owners_of_letters(self._read(index))
        labels = []
        for word in to._read(index):
            owner = owners.get((word.text, (word.start + word.end) // 2))
            labels.append(-1 if owner is None else regions.labels[owner])
        token_count = len(to._ids(to._texts(index), index))
        units = to.units(index, np.zeros((token_count, 1)), None)
        return ComponentMap(np.array(labels, np.int8), regions.strength, units.sides, units.words, units.owners)

    def units(self, index: int, activation: Array, alike: Hashable) -> Units:
        words = self._read(index)
        owners = np.full(len(activation), -1)
        for place, word in enumerate(words):
            owners[word.tokens] = place
        values = np.stack([activation[word.tokens].mean(0) for word in words])
        return Units(values, (len(owners),), self.words(index), owners.tolist())

    def _words_in(self, patch: Patch, key: Any, chosen: bool) -> list[_Word]:
        """The words of one text of the patch's example that are in the patch, or else those that are not."""
        words = zip(self._read(patch.example), patch.units, strict=True)
        return [word for word, in_patch in words if word.text == _which(key) and in_patch == chosen]

    def _dropped(self, patch: Patch, key: Any) -> TextMask | None:
        """All but the words that stay, since words past the model's limit would slide into view. One always stays."""
        chosen = self._words_in(patch, key, chosen=True)
        if not chosen:
            return None
        text = self._texts(patch.example)[_which(key)]
        kept = self._words_in(patch, key, chosen=False) or chosen[-1:]
        spans = [(0, kept[0].start)]
        for before, after in itertools.pairwise(kept):
            if text[before.end : after.start].strip():
                spans.append((before.end, after.start))
        spans.append((kept[-1].end, len(text)))
        return TextMask(spans, _one_space)

    def covering(self, patches: Sequence[Patch]) -> Replace:
        return Replace(PatchRegions(patches, self._dropped), ConstantFill(""))

    def pasting(self, patches: Sequence[Patch], onto: Self) -> Replace:
        """The patch's words are put before the partner's."""

        def opening(patch: Patch, key: Any) -> TextMask | None:
            return TextMask([(0, 0)]) if self._words_in(patch, key, chosen=True) else None

        def words(index: int, key: Any) -> str:
            text = self._texts(patches[index].example)[_which(key)]
            return "".join(f"{text[word.start : word.end]} " for word in self._words_in(patches[index], key, True))

        return Replace(PatchRegions(patches, opening), DonorFill(words))


def _which(key: Any) -> int:
    """Which text of a pair an input's key stands for. A lone text is the first."""
    return key or 0


def _owners_of_letters(words: Sequence[_Word]) -> dict[tuple[int, int], int]:
    """By a text's number and a place in it, which of the words lies there."""
    owners = {}
    for place, word in enumerate(words):
        for letter in range(word.start, word.end):
            owners[word.text, letter] = place
    return owners


def _one_space(before: str, dropped: str, after: str) -> tuple[str, str]:
    """Dropped words leave a space between the words that stay, unless their script has none."""
    if before and after and not re.fullmatch(f"[{UNSPACED}]+", dropped):
        return f"{before} ", after
    return before, after


@dataclass(eq=False)
class TokenSegmenter(Segmenter):
    """Texts that the user has tokenized."""

    unit = "word"
    always_centred = True

    @property
    def edited_modality(self) -> Modality:
        return seen_modality(self.dataset.modality)

    def _item(self, index: int) -> Sample:
        return self.preprocessor.sample(self.dataset, index)

    def _read(self, index: int) -> tuple[TokenLayout, Array]:
        """An example's tokens, and the positions of those that are no special ones."""
        tokens = self.dataset.modality.layouts(self._item(index), self.preprocessor)[self.key]
        assert isinstance(tokens, TokenLayout)
        places = np.flatnonzero(tokens.ordinary)
        if not len(places):
            raise ValueError(f"There are only special tokens in {self.dataset.describe(index)}. Remove it.")
        return tokens, places

    def units(self, index: int, activation: Array, alike: Hashable) -> Units:
        tokens, places = self._read(index)
        owners = np.full(len(activation), -1)
        owners[places] = range(len(places))
        words = tokens.words
        return Units(activation[places], (len(owners),), [words[place] for place in places], owners.tolist())

    def covering(self, patches: Sequence[Patch]) -> Replace:
        def mask(patch: Patch, key: Any) -> Array | None:
            if key != self.key:
                return None
            tokens, places = self._read(patch.example)
            return np.isin(range(len(tokens.values)), places[patch.units])

        return Replace(PatchRegions(patches, mask), _MaskToken())

    def pasting(self, patches: Sequence[Patch], onto: Self) -> Replace:
        """The patch's tokens take the place of the partner's first ones."""

        def opening(patch: Patch, key: Any) -> Array | None:
            if key != self.key:
                return None
            theirs, room = onto._read(patch.partner)
            return np.isin(range(len(theirs.values)), room[: patch.units.sum()])

        def ids(index: int, key: Any) -> torch.Tensor:
            ours, places = self._read(patches[index].example)
            return ours.values[places[patches[index].units]]

        return Replace(PatchRegions(patches, opening), DonorFill(ids, _TokensInOrder))


@dataclass(frozen=True, eq=False)
class _TokensInOrder(Imputer):
    """These ids one after another, for as far as the region reaches."""

    ids: torch.Tensor

    def values(self, layout: Layout, mask: Array) -> torch.Tensor:
        return layout.values.masked_scatter(torch.from_numpy(mask), self.ids.to(layout.values))


class _MaskToken(Imputer):
    """The token that stands for a removed one."""

    def values(self, layout: Layout, mask: Array) -> torch.Tensor:
        assert isinstance(layout, TokenLayout)
        if layout.blank is None:
            raise ValueError("The tokenizer has no token to mask with. Pass the texts themselves as examples.")
        return torch.full_like(layout.values, layout.blank)
