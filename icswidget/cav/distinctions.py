"""What sets a concept's items apart from its negatives: the columns of a table, or the words of a text.

This describes the data, and says nothing of the model. It lets a person see what the probes had to go by.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from icswidget.cav.bank import ConceptBank
from icswidget.cav.record import Distinction
from icswidget.data.dataset import ChangedError, Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.tables.column_rules import best_rule
from icswidget.interventions.columns import column_name, has_columns, read_columns_of
from icswidget.interventions.edited import Editing
from icswidget.support.statistics import Array, adjust

_SHOWN = 6
_LOADED = 400  # items of a source, spread evenly over it, unless it is a table that is held whole
_ALPHA = 0.05
_RAREST = 8  # a word in fewer texts could hardly pass the test, and would only make it harder for the others
Content: TypeAlias = pd.DataFrame | list[set[str]] | None


class Distinctions(Sequence[list[Distinction] | None]):
    """For each concept, found when first asked for. It is None if the items are neither rows nor texts, or are gone."""

    def __init__(self, bank: ConceptBank, preprocessor: Preprocessor) -> None:
        common = bank.negatives and bank.negatives.dataset
        self._concepts, self._common, self._preprocessor = (
            [one.definition for one in bank.concepts.values()],
            common,
            preprocessor,
        )
        self._found: dict[int, list[Distinction] | None] = {}
        self._read: dict[Dataset, tuple[Array, Content]] = {}

    def __len__(self) -> int:
        return len(self._concepts)

    def __getitem__(self, index: Any) -> Any:
        concept = self._concepts[index]
        if index not in self._found:
            try:
                self._found[index] = self._find(index) if concept.items else getattr(concept, "distinctions", None)
            except ChangedError:
                return None
        return self._found[index]

    def _find(self, index: int) -> list[Distinction] | None:
        concept = self._concepts[index]
        assert concept.items is not None
        positions, ours = self._content(concept.items)
        if concept.attribute:
            has = concept.attribute.has[positions]
            ours, theirs = (_rows(ours, has == side) for side in (1, 0))
        else:
            negatives = concept.negatives or self._common
            theirs = self._content(negatives)[1] if negatives else None
        if ours is None or theirs is None or type(ours) is not type(theirs) or not len(ours) or not len(theirs):
            return None
        found = _by_word(ours, theirs) if isinstance(ours, list) else _by_column(ours, theirs)
        return sorted(found, key=lambda one: -abs(one["items"] - one["negatives"]))[:_SHOWN]

    def _content(self, dataset: Dataset) -> tuple[Array, Content]:
        if dataset not in self._read:
            whole = dataset.table is not None
            positions = np.linspace(0, len(dataset) - 1, len(dataset) if whole else min(_LOADED, len(dataset))).astype(
                int
            )
            editing = Editing("", dataset if whole else dataset.take(positions.tolist()), self._preprocessor)
            content: Content = None
            if has_columns(editing):
                content = read_columns_of(editing).reset_index(drop=True)
            elif all(isinstance(part, str) for part in editing.parts.values()):
                items = (dataset.modality.parts(dataset.load(i), self._preprocessor) for i in positions.tolist())
                content = [set(re.findall(r"\w+", " ".join(parts.values()).lower())) for parts in items]
            self._read[dataset] = positions, content
        return self._read[dataset]


def _rows(content: Content, chosen: Array) -> Content:
    if isinstance(content, list):
        return [words for words, wanted in zip(content, chosen, strict=True) if wanted]
    return None if content is None else content[chosen]


def _by_column(ours: pd.DataFrame, theirs: pd.DataFrame) -> Iterator[Distinction]:
    """Each column's best rule, if chance seldom gives any column such a gap (by Dvoretzky, Kiefer and Wolfowitz)."""
    table = pd.concat([ours, theirs], join="inner", ignore_index=True)
    inside = np.arange(len(table)) < len(ours)
    chance = math.sqrt(math.log(2 * max(1, table.shape[1]) / _ALPHA) / 2 * (1 / len(ours) + 1 / len(theirs)))
    for name, column in table.items():
        if (rule := best_rule(column, inside)).holds is not None:
            having, lacking = (float(rule.holds[side].mean()) for side in (inside, ~inside))
            if having - lacking > chance:
                yield _distinction(str(name), f"{column_name(name)} {rule.words}", having, lacking)


def _by_word(ours: list[set[str]], theirs: list[set[str]]) -> Iterator[Distinction]:
    """The words that are commoner on one side by Fisher's exact test, with the false discovery rate held down."""
    from scipy.stats import hypergeom

    having, lacking = (Counter(word for words in side for word in words) for side in (ours, theirs))
    words = sorted(word for word, count in (having + lacking).items() if count >= _RAREST)
    inside, outside = (np.array([side[word] for word in words], dtype=int) for side in (having, lacking))
    null = hypergeom(len(ours) + len(theirs), inside + outside, len(ours))
    p = np.minimum(1, 2 * np.minimum(null.cdf(inside), null.sf(inside - 1)))
    for word, adjusted in zip(words, adjust(p, "bh"), strict=True):
        if adjusted <= _ALPHA:
            yield _distinction(word, f"has \u201c{word}\u201d", having[word] / len(ours), lacking[word] / len(theirs))


def _distinction(name: str, rule: str, items: float, negatives: float) -> Distinction:
    return {"name": name, "rule": rule, "items": items, "negatives": negatives}
