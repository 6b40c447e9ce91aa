"""Raw text."""

import bisect
import re
from dataclasses import dataclass
from typing import Any

import torch

from icswidget.inputs.feeder import Feeder, blaming_preprocess, is_tokenizer
from icswidget.inputs.modalities.base import Features, Masked, Modality
from icswidget.inputs.modalities.fill import Fill
from icswidget.inputs.previews import LETTERS, Preview
from icswidget.inputs.samples import Sample, main_input
from icswidget.inputs.sources import Source
from icswidget.support.statistics import Array

# Chinese and Japanese are written without spaces, so each of their characters stands alone.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")


@dataclass(frozen=True)
class Words(Features):
    """What stands between spaces, with its punctuation."""


class Text(Modality):
    name = "text"
    preprocess_advice = "preprocess=AutoTokenizer.from_pretrained(name)"
    functions_take_raw = varies_in_length = True
    upload = "texts"
    splitting_advice = "revel.Words()"

    def holds(self, item: Any, as_text: bool) -> bool:
        return as_text and isinstance(item, str)

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        return [example] if self.holds(example, is_tokenizer(preprocess)) else example

    def prepare(self, feeder: Feeder, item: Any, name: str) -> Sample:
        with blaming_preprocess(name):
            if is_tokenizer(feeder.preprocess):
                return {key: torch.tensor(value) for key, value in feeder.tokenize(item).items()}
            if not callable(feeder.preprocess):
                return {"": feeder.transformed([item])[0].double()}
            return feeder.call(item, batched_ndim=2)

    def smaller(self, item: Any) -> list[Any]:
        return [" ".join(item.split()[:12])]

    def for_watching(self, item: Any) -> Any:
        return " ".join([item] * (1 + 600 // max(1, len(item.split()))))  # long enough to meet a limit on length

    def preview(self, source: Source, index: int, feeder: Feeder) -> Preview:
        return {"text": source.load(index)[:LETTERS]}

    def words(self, source: Source, index: int, feeder: Feeder) -> list[tuple[str, list[int]]]:
        ids, tokenizer, text = main_input(feeder.sample(source, index)).tolist(), feeder.preprocess, source.load(index)
        if not is_tokenizer(tokenizer):
            split = text.split()
            return [(split[i] if len(split) == len(ids) else f"token {i}", [i]) for i in range(len(ids))]
        tokens = tokenizer.convert_ids_to_tokens(ids)
        if not tokenizer.is_fast:
            return [(token, [i]) for i, token in enumerate(tokens)]
        encoding = feeder.tokenize(text)
        words: list[tuple[str, list[int]]] = []
        owners = encoding.word_ids()
        for position, owner in enumerate(owners):
            if owner is not None and position and owners[position - 1] == owner:
                words[-1][1].append(position)
            else:
                label = tokens[position] if owner is None else text[slice(*encoding.word_to_chars(owner))].strip()
                words.append((label, [position]))
        return words

    def default_features(self, source: Source, feeder: Feeder, divisions: int) -> Features:
        return Words()

    def mask(self, example: Source, features: Features, fill: Fill) -> Masked | None:
        if not isinstance(features, Words):
            return None
        text, feeder, note = example.load(0), fill.feeder, None
        if not isinstance(fill.value, str) or fill.is_named("blur"):
            raise ValueError(f'fill={fill.value!r} cannot replace a word. Give a word, or "" to drop removed words.')
        blank = (getattr(feeder.preprocess, "mask_token", None) or "") if fill.is_named("mean") else fill.value
        spans = [match.span() for match in _WORD.finditer(text)]
        if is_tokenizer(feeder.preprocess):
            # Words past the limit would otherwise slide into view as earlier ones are removed.
            def tokens(span: tuple[int, int]) -> int:
                return len(feeder.preprocess(text[: span[1]], verbose=False)["input_ids"])

            if (read := bisect.bisect_right(spans, feeder.token_limit, key=tokens)) < len(spans):
                note = f"The model reads only the first {read} of its {len(spans)} words, and only those are explained."
                spans = spans[:read]
        if not spans:
            raise ValueError(f"There are no words in {example.describe(0)}. Remove it.")
        words = [text[start:end] for start, end in spans]
        gaps = [text[before:start] for before, (start, _) in zip([0, *(end for _, end in spans)], spans, strict=False)]
        tail = "" if note else text[spans[-1][1] :]

        def line(mask: Array) -> str:
            parts = zip(gaps, words, mask, strict=True)
            joined = "".join(gap + (word if kept else blank) for gap, word, kept in parts if kept or blank)
            return (joined if mask[0] or blank else joined.lstrip()) + tail

        def render(masks: Array) -> list[str]:
            return [line(mask) for mask in masks]

        return Masked("text", len(words), render, {"words": words}, note, 'a word such as fill="<unk>"')


TEXTS = Text()
