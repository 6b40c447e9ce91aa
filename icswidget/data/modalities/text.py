"""Raw text: single texts, and pairs of sentences."""

import bisect
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch

from icswidget.data.dataset import Dataset
from icswidget.data.fill import Fill
from icswidget.data.masking import Features, Masked, Words, joined
from icswidget.data.modalities.base import Modality, Upload
from icswidget.data.preprocessor import Preprocessor, blaming_preprocess, is_tokenizer
from icswidget.data.previews import CUT, Preview, shortened
from icswidget.data.samples import Sample, main_input
from icswidget.support.progress import warn
from icswidget.support.statistics import Array

# These scripts are written without spaces, so each character stands alone, with the vowels and marks that it carries:
# Thai and Lao, Burmese, Khmer, Japanese and Chinese.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_BEFORE = "[\u0e40-\u0e44\u0ec0-\u0ec4]"  # vowels that are written ahead of their consonant
_AFTER = "[\u1039\u17d2].|[\u0e30-\u0e3a\u0e47-\u0e4e\u0eb0-\u0ebc\u0ec8-\u0ece\u102b-\u103e\u17b4-\u17d3]"
_WORD = re.compile(f"{_BEFORE}?[{UNSPACED}](?:{_AFTER})*|[^\\s{UNSPACED}]+")
_SPECIAL_TOKENS = 16  # more than any tokenizer adds
Span = tuple[int, int]
_LONGEST_WORD = 200  # characters; a longer one that the model's limit cuts is left to the tokenizer


def is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and all(isinstance(part, str) for part in item)


def _texts(item: Any) -> tuple[str, ...]:
    return (item,) if isinstance(item, str) else tuple(item)


def _is_cut(texts: Sequence[str], preprocessor: Preprocessor) -> bool:
    if sum(len(text.encode(errors="replace")) for text in texts) + _SPECIAL_TOKENS <= preprocessor.token_limit:
        return False  # a token holds a byte at the least
    return len(preprocessor.tokenizer(*texts, verbose=False)["input_ids"]) > preprocessor.token_limit


def _as_read(texts: Sequence[str], preprocessor: Preprocessor) -> Sequence[str]:
    """Without the words that lie past the model's limit."""
    if not is_tokenizer(preprocessor.preprocess) or not _is_cut(texts, preprocessor):
        return texts
    tokenizer, read = preprocessor.tokenizer, []
    rooms = (
        _rooms((texts[0], texts[1]), preprocessor)
        if texts[1:]
        else [preprocessor.token_limit - len(tokenizer("")["input_ids"])]
    )
    for text, room in zip(texts, rooms, strict=True):
        every = [match.span() for match in _WORD.finditer(text)]
        spans = _words_read(text, every, room or 0, tokenizer)
        kept = text[spans[0][0] : spans[-1][1]] if spans else ""
        marked = f"\u2026 {kept}" if tokenizer.truncation_side == "left" else kept + CUT
        read.append(text if spans == every else marked)
    return read


class Text(Modality):
    name = "text"
    preprocess_advice = "preprocess=AutoTokenizer.from_pretrained(name)"
    functions_take_raw = varies_in_length = True
    upload: ClassVar[Upload | None] = "texts"

    def holds(self, item: Any, as_text: bool) -> bool:
        return as_text and isinstance(item, str)

    def title_of(self, item: Any) -> str | None:
        text = " \N{DOUBLE VERTICAL LINE} ".join(_texts(item))
        return None if not text.strip() else text if len(text) <= 80 else text[:79] + "…"

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        return [example] if self.holds(example, is_tokenizer(preprocess)) else example

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        with blaming_preprocess(name):
            if is_tokenizer(preprocessor.preprocess):
                sample = {
                    key: torch.tensor(value, device="cpu")
                    for key, value in preprocessor.tokenize(*_texts(item)).items()
                }
            elif not callable(preprocessor.preprocess):
                sample = {"": preprocessor.transformed([item])[0].double()}
            else:
                sample = preprocessor.call(item, batched_ndim=2)
        if not main_input(sample).numel():
            raise ValueError(f"The model gets no tokens for {name}, as the text is empty. Remove it.")
        return sample

    def smaller(self, item: Any) -> list[Any]:
        return [" ".join(item.split()[:12])]

    def for_watching(self, item: Any) -> Any:
        return " ".join([item] * (1 + 600 // max(1, len(item.split()))))  # long enough to meet a limit on length

    def preview(self, dataset: Dataset, index: int, preprocessor: Preprocessor) -> Preview:
        texts = _as_read(_texts(dataset.load(index)), preprocessor)
        return {"text": " \N{DOUBLE VERTICAL LINE} ".join(map(shortened, texts))}

    def notes(self, dataset: Dataset, preprocessor: Preprocessor) -> list[str]:
        if not is_tokenizer(preprocessor.preprocess):
            return []
        cut = sum(_is_cut(_texts(dataset.load(index)), preprocessor) for index in range(len(dataset)))
        kept = "end" if preprocessor.preprocess.truncation_side == "left" else "start"
        which = "A text" if cut == 1 else f"Each of {cut:,} texts"
        note = f"{which} of {dataset.title} is longer than the model's {preprocessor.token_limit} tokens"
        return [warn(f"{note}, so only its {kept} is read.")] if cut else []

    def words(self, dataset: Dataset, index: int, preprocessor: Preprocessor) -> list[tuple[str, list[int]]]:
        ids, tokenizer = main_input(preprocessor.sample(dataset, index)).tolist(), preprocessor.tokenizer
        texts = _texts(dataset.load(index))
        if not is_tokenizer(tokenizer):
            split = " ".join(texts).split()
            return [(split[i] if len(split) == len(ids) else f"token {i}", [i]) for i in range(len(ids))]
        tokens = tokenizer.convert_ids_to_tokens(ids)
        if not tokenizer.is_fast:
            return [(token, [i]) for i, token in enumerate(tokens)]
        encoding = preprocessor.tokenize(*texts)
        words: list[tuple[str, list[int]]] = []
        owners = list(zip(encoding.word_ids(), encoding.sequence_ids(), strict=True))
        for position, (word, text) in enumerate(owners):
            if word is None:
                words.append((tokens[position], [position]))
            elif position and owners[position - 1] == (word, text):
                words[-1][1].append(position)
            else:
                words.append(
                    (texts[text][slice(*encoding.word_to_chars(word, sequence_index=text))].strip(), [position])
                )
        return words

    def default_features(self, dataset: Dataset, fill: Fill, divisions: int) -> Features:
        return Words()

    def splitting_advice(self, dataset: Dataset, preprocessor: Preprocessor) -> str:
        return "revel.Words()"

    def mask(self, example: Dataset, features: Features, fill: Fill) -> Masked | None:
        if not isinstance(features, Words):
            return None
        tokenizer, text = fill.preprocessor.tokenizer, example.load(0)
        room = fill.preprocessor.token_limit - len(tokenizer("")["input_ids"]) if is_tokenizer(tokenizer) else None
        masked = _masked_words(text, room, fill, example.describe(0))
        if not is_tokenizer(tokenizer) or tokenizer("")["input_ids"]:
            return masked
        # A tokenizer that adds no tokens of its own makes nothing of a text whose words have all been dropped.
        nothing = tokenizer.bos_token or tokenizer.eos_token or tokenizer.pad_token or tokenizer.unk_token or ""
        return replace(
            masked, render=lambda masks: [line if line.strip() else nothing for line in masked.render(masks)]
        )


class Pairs(Text):
    """A loaded item is a tuple of two texts, which the tokenizer joins."""

    name = "sentence pair"
    upload = None

    def holds(self, item: Any, as_text: bool) -> bool:
        return as_text and is_pair(item)

    def load(self, item: Any, name: str) -> Any:
        return tuple(item)

    def smaller(self, item: Any) -> list[Any]:
        return [tuple(TEXTS.smaller(text)[0] for text in item)]

    def for_watching(self, item: Any) -> Any:
        return tuple(map(TEXTS.for_watching, item))

    def parts(self, item: Any, preprocessor: Preprocessor) -> dict[Any, Any]:
        return dict(enumerate(item))

    def with_parts(self, item: Any, edited: Mapping[Any, Any]) -> Any:
        return tuple(edited.get(place, text) for place, text in enumerate(item))

    def mask(self, example: Dataset, features: Features, fill: Fill) -> Masked | None:
        if not isinstance(features, Words):
            return None
        pair, rooms = example.load(0), _rooms(example.load(0), fill.preprocessor)
        parts = {
            name: _masked_words(text, room, fill, f"the {name} of {example.describe(0)}")
            for name, text, room in zip(("first text", "second text"), pair, rooms, strict=True)
        }
        found = joined(parts, lambda lines: list(zip(*lines.values(), strict=True)))
        return replace(found, other_fill=parts["first text"].other_fill)


def _rooms(pair: tuple[str, str], preprocessor: Preprocessor) -> list[int | None]:
    """How many tokens of each text the model reads. A tokenizer shortens the longer of the two first."""
    tokenizer = preprocessor.tokenizer
    if not is_tokenizer(tokenizer):
        return [None, None]
    if tokenizer.is_fast:
        owners = preprocessor.tokenize(*pair).sequence_ids()
        return [owners.count(0), owners.count(1)]
    ids = [tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"] for text in pair]
    over = sum(map(len, ids)) + tokenizer.num_special_tokens_to_add(pair=True) - preprocessor.token_limit
    return [len(kept) for kept in tokenizer.truncate_sequences(*ids, num_tokens_to_remove=over)[:2]]


def _words_read(text: str, spans: list[Span], room: int, tokenizer: Any) -> list[Span]:
    """The words that fit in `room` tokens, from the end of the text that the tokenizer keeps."""
    from_end = tokenizer.truncation_side == "left"

    def tokens(span: Span) -> int:
        part = text[span[0] :] if from_end else text[: span[1]]
        return len(tokenizer(part, add_special_tokens=False, verbose=False)["input_ids"])

    count = bisect.bisect_right(spans[::-1] if from_end else spans, room, key=tokens)
    return spans[len(spans) - count :] if from_end else spans[:count]


def _cut_word(text: str, spans: list[Span], room: int, tokenizer: Any) -> tuple[str, str]:
    """What the model reads before and after the whole words in `spans`. Its last tokens may be part of another."""

    def tokens(part: str) -> list[int]:
        return list(tokenizer(part, add_special_tokens=False, verbose=False)["input_ids"])

    start, end = spans[0][0], spans[-1][1]
    if tokenizer.truncation_side == "left":
        read = tokens(text)[-room:]
        firsts = range(start, max(-1, start - _LONGEST_WORD), -1)
        return text[next((first for first in firsts if tokens(text[first:])[-room:] == read), 0) : start], text[end:]
    read = tokens(text)[:room]
    lasts = range(end, end + _LONGEST_WORD)
    return "", text[end : next((last for last in lasts if tokens(text[:last])[:room] == read), None)]


def _masked_words(text: str, room: int | None, fill: Fill, name: str) -> Masked:
    tokenizer = fill.preprocessor.tokenizer
    if not isinstance(fill.value, str) or fill.is_named("blur"):
        raise ValueError(f'fill={fill.value!r} cannot replace a word. Give a word, or "" to drop removed words.')
    fill.require_one_for_words()
    blank = (getattr(tokenizer, "mask_token", None) or "") if fill.is_named("mean") else fill.value
    every = [match.span() for match in _WORD.finditer(text)]
    # Words past the limit are left out, or they would slide into view as others are removed.
    if not (spans := every if room is None else _words_read(text, every, room, tokenizer)):
        raise ValueError(f"There are no words in {name}. Remove it.")
    begin, notes = 0 if spans[0] == every[0] else spans[0][0], tuple[str, ...]()
    if len(spans) < len(every):
        notes = (
            f"The model reads only the {'last' if begin else 'first'} {len(spans)} of its {len(every)} words, and only "
            "those are explained.",
        )
    words = [text[start:end] for start, end in spans]
    gaps = [text[before:start] for before, (start, _) in zip([begin, *(end for _, end in spans)], spans, strict=False)]
    head, tail = "", text[spans[-1][1] :]
    if room is not None and len(spans) < len(every):
        head, tail = _cut_word(text, spans, room, tokenizer)

    def line(mask: Array) -> str:
        parts = zip(gaps, words, mask, strict=True)
        whole = "".join(gap + (word if kept else blank) for gap, word, kept in parts if kept or blank)
        if head:
            return head + whole + tail
        return (whole if mask[0] or blank else whole.lstrip()) + tail

    def render(masks: Array) -> list[str]:
        return [line(mask) for mask in masks]

    if fill.averages:
        notes += ('For text, fill="background" averages nothing: a removed word becomes the word “background”.',)
    return Masked("text", len(words), render, {"words": words}, notes, 'a word such as fill="<unk>"')


TEXTS, PAIRS = Text(), Pairs()
