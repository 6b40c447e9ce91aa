"""Splitting a text, or a pair of texts, into its words."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from icswidget.data.dataset import Dataset
from icswidget.data.modalities.text import Span, token_ids, token_rooms, word_spans, words_read
from icswidget.data.preprocessor import Preprocessor, is_tokenizer
from icswidget.interventions.features import Drawing, FeatureScheme, Masked, Words, joined
from icswidget.interventions.fill import Fill
from icswidget.interventions.imputers import imputer_named
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.given import ConstantFill
from icswidget.interventions.regions import TextMask
from icswidget.interventions.replacing import replace_words
from icswidget.interventions.splitters.base import Splitter
from icswidget.support.statistics import Array

_LONGEST_WORD = 200  # characters; a longer one that the model's limit cuts is left to the tokenizer


class TextSplitter(Splitter):
    def default_features(self, dataset: Dataset, fill: Fill, divisions: int) -> FeatureScheme:
        return Words()

    def settled_fill(self, dataset: Dataset, features: FeatureScheme, fill: Fill) -> Any:
        return "mean" if fill.value is None else fill.value

    def advice(self, dataset: Dataset, preprocessor: Preprocessor) -> str:
        return "revel.Words()"

    def split(self, example: Dataset, features: FeatureScheme, fill: Fill) -> Masked | None:
        if not isinstance(features, Words):
            return None
        item = example.load(0)
        if isinstance(item, str):
            return _masked_text(item, fill, example.describe(0))
        return _masked_pair(item, fill, example.describe(0))


def _masked_text(text: str, fill: Fill, name: str) -> Masked:
    [room] = token_rooms([text], fill.preprocessor)
    masked = _masked_words(text, room, fill, name)
    tokenizer = fill.preprocessor.tokenizer
    if not is_tokenizer(tokenizer) or tokenizer("")["input_ids"]:
        return masked
    # A tokenizer that adds no tokens of its own makes nothing of a text whose words have all been dropped.
    nothing = tokenizer.bos_token or tokenizer.eos_token or tokenizer.pad_token or tokenizer.unk_token or ""
    return replace(masked, render=lambda masks: [line if line.strip() else nothing for line in masked.render(masks)])


def _masked_pair(pair: tuple[str, str], fill: Fill, name: str) -> Masked:
    rooms = token_rooms(pair, fill.preprocessor)
    parts = {}
    for which, text, room in zip(("first text", "second text"), pair, rooms, strict=True):
        parts[which] = _masked_words(text, room, fill, f"the {which} of {name}")
    masked = joined(parts, lambda lines: list(zip(*lines.values(), strict=True)))
    return replace(masked, other_fill=parts["first text"].other_fill)


def _masked_words(text: str, room: int | None, fill: Fill, name: str) -> Masked:
    """The words that fit in `room` tokens. Others are left out, or they would slide into view as these are removed."""
    tokenizer = fill.preprocessor.tokenizer
    imputer = _imputer(fill, text)
    every = word_spans(text)
    read = words_read(text, every, room, tokenizer)
    if not read:
        raise ValueError(f"There are no words in {name}. Remove it.")
    begin = 0 if read[0] == every[0] else read[0][0]
    body = text[begin : read[-1][1]]
    spans = [(start - begin, end - begin) for start, end in read]
    head = ""
    tail = text[read[-1][1] :]
    notes = []
    if room is not None and len(read) < len(every):
        head, tail = _cut_word(text, read, room, tokenizer)
        notes.append(
            f"The model reads only the {'last' if begin else 'first'} {len(read)} of its {len(every)} words, and only "
            "those are explained."
        )
    if fill.averages:
        notes.append('For text, fill="background" averages nothing: a removed word becomes the word “background”.')
    drawing: Drawing = {"words": [body[start:end] for start, end in spans]}
    drops = isinstance(imputer, ConstantFill) and not imputer.value
    if drops:  # a word then takes the space before it along
        spans = list(itertools.pairwise([0, *(end for _, end in spans)]))

    def line(removed: list[bool]) -> str:
        words = replace_words(body, TextMask(list(itertools.compress(spans, removed))), imputer)
        if drops and removed[0] and not head:
            words = words.lstrip()
        return head + words + tail

    def render(masks: Array) -> list[str]:
        return [line(removed) for removed in np.logical_not(masks).tolist()]

    return Masked("text", len(spans), render, drawing, tuple(notes), 'a word such as fill="<unk>"')


def _imputer(fill: Fill, text: str) -> Imputer:
    if fill.is_named("mean"):
        return ConstantFill(getattr(fill.preprocessor.tokenizer, "mask_token", None) or "")
    if imputer := fill.imputer_for(text):
        return imputer
    if not isinstance(fill.value, str) or imputer_named(fill.value):
        raise ValueError(f'fill={fill.value!r} cannot replace a word. Give a word, or "" to drop removed words.')
    fill.require_one_for_words()
    return ConstantFill(fill.value)


def _cut_word(text: str, spans: list[Span], room: int, tokenizer: Any) -> tuple[str, str]:
    """What the model reads before and after the whole words in `spans`. Its last tokens may be part of another."""
    start = spans[0][0]
    end = spans[-1][1]
    if tokenizer.truncation_side == "left":
        read = token_ids(text, tokenizer)[-room:]
        for first in range(start, max(-1, start - _LONGEST_WORD), -1):
            if token_ids(text[first:], tokenizer)[-room:] == read:
                return text[first:start], text[end:]
        return text[:start], text[end:]
    read = token_ids(text, tokenizer)[:room]
    for last in range(end, end + _LONGEST_WORD):
        if token_ids(text[:last], tokenizer)[:room] == read:
            return "", text[end:last]
    return "", text[end:]
