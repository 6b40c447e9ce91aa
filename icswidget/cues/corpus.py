"""The examples' texts, wherever in an example they stand, and the way to put changed ones back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

import numpy as np

from icswidget.cues.rows import Rows
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.intervention import Edited

TextChange = Callable[[int], str]

_BEFORE = 60  # letters that an excerpt shows ahead of the first change,
_AFTER = 160  # and from there on


class Corpus(ABC):
    """One text of each example."""

    examples: Dataset

    @abstractmethod
    def text(self, index: int) -> str: ...

    @abstractmethod
    def _with_texts(self, examples: Sequence[int], texts: list[str]) -> Edited: ...

    def texts(self, examples: Sequence[int]) -> list[str]:
        return [self.text(index) for index in examples]

    def changing(self, change: Callable[[str], str]) -> TextChange:
        """A text that would be left blank stays as it is, since few models can take one."""

        def changed(index: int) -> str:
            text = self.text(index)
            after = change(text) if text else text
            return after if after.strip() else text

        return changed

    def edited(self, examples: Sequence[int], change: TextChange) -> Edited:
        return self._with_texts(examples, [change(index) for index in examples])

    def previews(self, example: int, change: TextChange, _: Preprocessor) -> tuple[Preview, Preview]:
        """Show the part around the first change. If they can, the two excerpts end at the same word."""
        before, after = self.text(example), change(example)
        at = next((at for at, (a, b) in enumerate(zip_longest(before, after)) if a != b), 0)
        start = before.rfind(" ", 0, max(0, at - _BEFORE)) + 1 if at > _BEFORE else 0
        start = max(start, at - 2 * _BEFORE)
        old, new = before[start : at + 2 * _AFTER], after[start : at + 2 * _AFTER]
        shared = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        ends = [(a + size, b + size, size) for a, b, size in shared if size and max(a, b) < at - start + _AFTER]
        old_end, new_end, size = ends[-1] if ends else (0, 0, 0)
        spare = min(size, max(0, max(old_end, new_end) - (at - start + _AFTER)))
        if not spare:
            return _excerpt(before, start, at + _AFTER), _excerpt(after, start, at + _AFTER)
        return _excerpt(before, start, start + old_end - spare), _excerpt(after, start, start + new_end - spare)


def _excerpt(text: str, start: int, end: int) -> Preview:
    return {"text": ("\u2026" if start else "") + text[start:end] + ("\u2026" if end < len(text) else "")}


@dataclass(frozen=True, eq=False)
class InputCorpus(Corpus):
    """The text that is an example, or one of its inputs."""

    examples: Dataset
    preprocessor: Preprocessor
    key: Any

    def text(self, index: int) -> str:
        return self.examples.modality.parts(self.examples.load(index), self.preprocessor)[self.key]

    def _with_texts(self, examples: Sequence[int], texts: list[str]) -> Edited:
        original = self.examples.part(examples)

        def make(row: int) -> Any:
            return original.modality.with_parts(original.load(row), {self.key: texts[row]})

        altered = np.array([new != old for new, old in zip(texts, self.texts(examples), strict=True)])
        dataset = Dataset.lazy(f"{original.title}, with a cue swapped", original.modality, original.names, make)
        return Edited.of(dataset, altered, original)


@dataclass(frozen=True, eq=False)
class ColumnCorpus(Corpus):
    """A column of free text. A missing cell reads as empty, and stays missing."""

    examples: Dataset
    rows: Rows
    column: Any

    def text(self, index: int) -> str:
        value = self.rows.table[self.column].iat[index]
        return value if isinstance(value, str) else ""

    def _with_texts(self, examples: Sequence[int], texts: list[str]) -> Edited:
        pairs = zip(texts, self.rows.values(self.column, examples), strict=True)
        return self.rows.with_values(examples, {self.column: [new or old for new, old in pairs]})
