"""Raw text: single texts, and pairs of sentences."""

import bisect
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch

from icswidget.data.display import CUT, Preview, shortened
from icswidget.data.modality import Modality, Upload
from icswidget.data.preprocessor import Preprocessor, Readable, blaming_preprocess, is_tokenizer
from icswidget.data.samples import Sample, main_input
from icswidget.support.progress import warn

# These scripts are written without spaces, so each character stands alone, with the vowels and marks that it carries:
# Thai and Lao, Burmese, Khmer, Japanese and Chinese.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_BEFORE = "[\u0e40-\u0e44\u0ec0-\u0ec4]"  # vowels that are written ahead of their consonant
_AFTER = "[\u1039\u17d2].|[\u0e30-\u0e3a\u0e47-\u0e4e\u0eb0-\u0ebc\u0ec8-\u0ece\u102b-\u103e\u17b4-\u17d3]"
_WORD = re.compile(f"{_BEFORE}?[{UNSPACED}](?:{_AFTER})*|[^\\s{UNSPACED}]+")
_SPECIAL_TOKENS = 16  # more than any tokenizer adds
_TITLE_LETTERS = 80  # the most of a text that stands for its name
_BETWEEN = " \N{DOUBLE VERTICAL LINE} "  # the two texts of a pair, where they are shown
Span = tuple[int, int]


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
    tokenizer = preprocessor.tokenizer
    read = []
    for text, room in zip(texts, token_rooms(texts, preprocessor), strict=True):
        every = word_spans(text)
        spans = words_read(text, every, room, tokenizer)
        kept = text[spans[0][0] : spans[-1][1]] if spans else ""
        marked = f"\u2026 {kept}" if tokenizer.truncation_side == "left" else kept + CUT
        read.append(text if spans == every else marked)
    return read


class Text(Modality):
    """A loaded item is a string."""

    name = "text"
    preprocess_advice = "preprocess=AutoTokenizer.from_pretrained(name)"
    functions_take_raw = True
    varies_in_length = True
    upload: ClassVar[Upload | None] = "texts"

    def holds(self, item: Any, as_text: bool) -> bool:
        return as_text and isinstance(item, str)

    def title_of(self, item: Any) -> str | None:
        text = _BETWEEN.join(_texts(item))
        if not text.strip():
            return None
        return text if len(text) <= _TITLE_LETTERS else text[: _TITLE_LETTERS - 1] + "…"

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        return [example] if self.holds(example, is_tokenizer(preprocess)) else example

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        with blaming_preprocess(name):
            if is_tokenizer(preprocessor.preprocess):
                encoding = preprocessor.tokenize(*_texts(item))
                sample = {key: torch.tensor(value, device="cpu") for key, value in encoding.items()}
            elif not callable(preprocessor.preprocess):
                sample = {"": preprocessor.transformed([item])[0].double()}
            else:
                sample = preprocessor.call(item, batched_ndim=2)
        if not main_input(sample).numel():
            raise ValueError(f"The model gets no tokens for {name}, as the text is empty. Remove it.")
        return sample

    def preview(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> Preview:
        texts = _as_read(_texts(dataset.load(index)), preprocessor)
        return {"text": _BETWEEN.join(map(shortened, texts))}

    def notes(self, dataset: Readable, preprocessor: Preprocessor) -> list[str]:
        if not is_tokenizer(preprocessor.preprocess):
            return []
        cut = sum(_is_cut(_texts(dataset.load(index)), preprocessor) for index in range(len(dataset)))
        kept = "end" if preprocessor.preprocess.truncation_side == "left" else "start"
        which = "A text" if cut == 1 else f"Each of {cut:,} texts"
        note = f"{which} of {dataset.title} is longer than the model's {preprocessor.token_limit} tokens"
        return [warn(f"{note}, so only its {kept} is read.")] if cut else []

    def words(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> list[tuple[str, list[int]]]:
        ids = main_input(preprocessor.sample(dataset, index)).tolist()
        tokenizer = preprocessor.tokenizer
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
                start, end = encoding.word_to_chars(word, sequence_index=text)
                words.append((texts[text][start:end].strip(), [position]))
        return words


class Pairs(Text):
    """A loaded item is a tuple of two texts, which the tokenizer joins."""

    name = "sentence pair"
    upload = None

    def holds(self, item: Any, as_text: bool) -> bool:
        return as_text and is_pair(item)

    def load(self, item: Any, name: str) -> Any:
        return tuple(item)

    def parts(self, item: Any, preprocessor: Preprocessor) -> dict[Any, Any]:
        return dict(enumerate(item))

    def with_parts(self, item: Any, edited: Mapping[Any, Any]) -> Any:
        return tuple(edited.get(place, text) for place, text in enumerate(item))


def text_as_read(item: Any, preprocessor: Preprocessor) -> str:
    """Give a text as its preview shows it, but however long the part is that the model reads."""
    return _BETWEEN.join(_as_read(_texts(item), preprocessor))


def word_spans(text: str) -> list[Span]:
    """Where each word starts and ends. A word is what stands between spaces, with its punctuation."""
    return [match.span() for match in _WORD.finditer(text)]


def token_ids(text: str, tokenizer: Any) -> list[int]:
    """The ids of all of a text's own tokens."""
    return list(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def token_rooms(texts: Sequence[str], preprocessor: Preprocessor) -> list[int | None]:
    """How many tokens the model reads of a text, or of each of a pair. The longer of two is shortened first."""
    tokenizer = preprocessor.tokenizer
    if not is_tokenizer(tokenizer):
        return [None for _ in texts]
    if len(texts) == 1:
        return [preprocessor.token_limit - len(tokenizer("")["input_ids"])]
    if tokenizer.is_fast:
        owners = preprocessor.tokenize(*texts).sequence_ids()
        return [owners.count(0), owners.count(1)]
    ids = [token_ids(text, tokenizer) for text in texts]
    over = sum(map(len, ids)) + tokenizer.num_special_tokens_to_add(pair=True) - preprocessor.token_limit
    return [len(kept) for kept in tokenizer.truncate_sequences(*ids, num_tokens_to_remove=over)[:2]]


def words_read(text: str, spans: list[Span], room: int | None, tokenizer: Any) -> list[Span]:
    """The words that fit in `room` tokens, from the end of the text that the tokenizer keeps."""
    if room is None:
        return spans
    if tokenizer.truncation_side == "left":
        count = bisect.bisect_right(spans[::-1], room, key=lambda span: len(token_ids(text[span[0] :], tokenizer)))
        return spans[len(spans) - count :]
    count = bisect.bisect_right(spans, room, key=lambda span: len(token_ids(text[: span[1]], tokenizer)))
    return spans[:count]


TEXTS = Text()
PAIRS = Pairs()
