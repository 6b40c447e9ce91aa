"""Labelled examples, split so that each class can be contrasted with the others on some and tested on the rest."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, cycle, islice, zip_longest
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from icswidget.cues.album import Album
from icswidget.cues.corpus import ColumnCorpus, Corpus, InputCorpus
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.cues.rows import Rows
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.small_copies import SmallCopies
from icswidget.interventions.columns import column_name
from icswidget.interventions.intervention import Editing
from icswidget.support.cache import Cache
from icswidget.support.statistics import Array
from icswidget.support.wording import class_words

T = TypeVar("T")

_FEWEST_RECIPIENTS = 20  # that a small class is swapped with, if there are as many
_POOL = 120  # examples of all classes, from which is learned what they are like in general
_KEPT_BYTES = 256 * 2**20
_ENTRY_BYTES = 300
_LEAST_SEPARATION = 0.7  # the AUC by which a measure must set a class apart
_LEAST_CONFIRMED = 0.65  # the same on the held-out examples


class Sizes(NamedTuple):
    """How much is looked at. Texts and rows are cheaper to run than pictures."""

    fitted: int  # the most examples of each side
    swapped: int  # likewise
    fewest: int = 16  # different examples, in a class and outside it
    pooled: int = 0  # examples of each class, where that makes more than the usual pool
    columns: int = 40  # that are tested in full


FOR_PICTURES = Sizes(30, 60)
FOR_TEXTS = Sizes(200, 100, pooled=6)
FOR_ROWS = Sizes(300, 200, fewest=3, pooled=6)


class Sides(NamedTuple):
    """Examples of one class and of the others, by their positions."""

    own: list[int]
    others: list[int]


class Contrast(NamedTuple):
    """One class against the others."""

    target: int
    fitted: Sides  # in which cues are found
    held_out: Sides  # in which they are confirmed and swapped

    @property
    def all(self) -> Sides:
        return Sides(self.held_out.own + self.fitted.own, self.held_out.others + self.fitted.others)


def separation(own: Array, others: Array) -> Array:
    """Give the AUC of each column: the chance that an example of the class has more than one of another."""
    return (1 + np.sign(own[:, None] - others).mean((0, 1))) / 2


def sets_apart(fitted: Array, held_out: Array) -> Array:
    """Say, from its two separations, whether a measure is higher in the class."""
    return (fitted >= _LEAST_SEPARATION) & (held_out >= _LEAST_CONFIRMED)


def paired(examples: Sequence[int], donors: Sequence[T]) -> dict[int, T]:
    """Give each example the next of the donors, starting again when they run out."""
    return dict(zip(examples, cycle(donors), strict=False))


def dealt(hands: Sequence[Sequence[int]], count: int) -> list[int]:
    """Take one from each in turn."""
    return list(islice((index for index in chain(*zip_longest(*hands)) if index is not None), count))


@dataclass(frozen=True, eq=False)
class Survey:
    examples: Dataset
    preprocessor: Preprocessor
    labels: Array  # -1 where there is none
    order: Sequence[int]  # the different examples, shuffled
    class_names: Sequence[str]
    seed: int
    sizes: Sizes = FOR_PICTURES
    hidden: set[Any] = field(default_factory=set)  # the columns that no model reads, as far as that is known yet
    copies: SmallCopies | None = None  # if large pictures are to be changed in smaller copies
    _learned: dict[Hashable, Any] = field(default_factory=dict)
    _measured: Cache[Any] = field(default_factory=lambda: Cache(_KEPT_BYTES))

    def class_words(self, target: int) -> str:
        return class_words(self.class_names[target], self.class_names)

    @property
    def album(self) -> Album:
        return self.learned(Album, lambda: Album(self.examples, self.preprocessor, self.order, False, self.copies))

    @property
    def rows(self) -> Rows:
        return self.learned(Rows, lambda: Rows(self.examples, self.preprocessor, self.hidden))

    @property
    def corpora(self) -> dict[str, Corpus]:
        """Each of an example's texts, by its name. They are its inputs that are text, and its columns of free text."""
        return self.learned(Corpus, self._find_corpora)

    def _find_corpora(self) -> dict[str, Corpus]:
        editing = Editing("", self.examples, self.preprocessor)
        corpora: dict[str, Corpus] = {}
        for key, part in editing.parts.items():
            if isinstance(part, str):
                name = f"text {key + 1}" if isinstance(key, int) else key
                corpora[name] = InputCorpus(self.examples, self.preprocessor, key)
        if editing.has_input(pd.DataFrame):
            for column in self.rows.text_columns:
                corpora[column_name(column)] = ColumnCorpus(self.examples, self.rows, column)
        return corpora

    def corpus(self, name: str) -> Corpus:
        if name not in self.corpora:
            raise ValueError(f"The examples have no text{f' {name!r}' if name else ''}.")
        return self.corpora[name]

    @cached_property
    def _halves(self) -> dict[int, tuple[list[int], list[int]]]:
        """Each class's fitted and held-out examples. The classes are in a shuffled order too."""
        by_class = defaultdict(list)
        for index in self.order:
            if self.labels[index] >= 0:
                by_class[int(self.labels[index])].append(index)
        cuts = {target: min(self.sizes.fitted, len(members) // 2) for target, members in by_class.items()}
        return {target: (members[: cuts[target]], members[cuts[target] :]) for target, members in by_class.items()}

    @property
    def classes(self) -> list[int]:
        return sorted(self._halves)

    def members(self, target: int) -> list[int]:
        fitted, held_out = self._halves.get(target, ([], []))
        return fitted + held_out

    @cached_property
    def pool(self) -> list[int]:
        """Examples of all the classes alike, for what is learned with no labels."""
        count = max(_POOL, self.sizes.pooled * len(self._halves))
        return dealt([self.members(target) for target in self._halves], count)

    def contrast(self, target: int) -> Contrast:
        """It holds a bounded number of examples, so that the work grows with the classes and not with their pairs."""
        return self.learned((Contrast, target), lambda: self._contrast(target))

    def _contrast(self, target: int) -> Contrast:
        fitted, held_out = self._halves.get(target, ([], []))
        others = [halves for other, halves in self._halves.items() if other != target]
        if not others:
            raise UntestableError(Obstacle.NO_OTHER_CLASS)
        if min(len(fitted) + len(held_out), sum(map(len, chain(*others)))) < self.sizes.fewest:
            raise UntestableError(Obstacle.TOO_FEW_TO_CONTRAST, fewest=self.sizes.fewest)
        held_out = held_out[: self.sizes.swapped]
        recipients = dealt([second for _, second in others], max(len(held_out), _FEWEST_RECIPIENTS))
        unlike = dealt([first for first, _ in others], self.sizes.fitted)
        if len(unlike) < max(1, self.sizes.fewest // 2 - 1):  # the others are classes of one example each
            raise UntestableError(Obstacle.TOO_FEW_TO_CONTRAST, fewest=self.sizes.fewest)
        return Contrast(target, Sides(fitted, unlike), Sides(held_out, recipients))

    def learned(self, key: Hashable, learn: Callable[[], T]) -> T:
        """Give what all the classes share, which is learned when the first needs it."""
        if key not in self._learned:
            self._learned[key] = learn()
        return self._learned[key]

    def release(self) -> None:
        """Let go of what was kept only for speed. It is learned again, and alike, if the work goes on."""
        self._learned.clear()
        self._measured.clear()
        if self.copies:
            self.copies.release()

    def recalled(self, key: Hashable) -> Any:
        """Look up something of one example's in a bounded cache."""
        return self._measured.get(key)

    def keep(self, key: Hashable, value: Any) -> Any:
        self._measured.put(key, value, _ENTRY_BYTES + value.nbytes)
        return value

    def measured(self, key: Hashable, measure: Callable[[], Array]) -> Array:
        value = self.recalled(key)
        return self.keep(key, measure()) if value is None else value
