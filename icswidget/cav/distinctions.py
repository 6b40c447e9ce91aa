"""What sets a concept's items apart from its negatives: the columns of a table, or the words of a text.

This describes the data, and says nothing of the model. It lets a person see what the probes had to go by.

Each column gets the one rule that best divides the two sides. It is listed if the gap between the shares is larger than
chance gives any column, at the level 0.05, by the bound of Dvoretzky, Kiefer and Wolfowitz. Words that occur in eight
or more texts are tested with Fisher's exact test, at a false discovery rate of 0.05. A DataFrame is used whole, and of
any other source, 400 evenly spaced items.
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
from icswidget.effects.concept import ConceptDefinition
from icswidget.interventions.columns import column_name, has_columns, read_columns_of
from icswidget.interventions.intervention import Editing
from icswidget.support.statistics import Array, adjust

_SHOWN = 6
_LOADED = 400  # items of a source, spread evenly over it, unless it is a table that is held whole
_ALPHA = 0.05
_RAREST = 8  # a word in fewer texts could hardly pass the test, and would only make it harder for the others
Content: TypeAlias = pd.DataFrame | list[set[str]] | None


class Distinctions(Sequence[list[Distinction] | None]):
    """For each concept, found when first asked for. It is None if the items are neither rows nor texts, or are gone."""

    def __init__(self, bank: ConceptBank, preprocessor: Preprocessor) -> None:
        self._concepts = [definition for _, definition in bank.definitions]
        self._common_negatives = bank.negative_data
        self._preprocessor = preprocessor
        self._by_concept: dict[int, list[Distinction] | None] = {}
        self._contents: dict[Dataset, tuple[Array, Content]] = {}

    def __len__(self) -> int:
        return len(self._concepts)

    def __getitem__(self, index: Any) -> Any:
        if index not in self._by_concept:
            try:
                self._by_concept[index] = self._find(self._concepts[index])
            except ChangedError:
                return None
        return self._by_concept[index]

    def _find(self, concept: ConceptDefinition) -> list[Distinction] | None:
        if not concept.items:
            return getattr(concept, "distinctions", None)
        positions, having = self._content(concept.items)
        if concept.attribute:
            has = concept.attribute.has[positions]
            lacking = _rows(having, has == 0)
            having = _rows(having, has == 1)
        else:
            negatives = concept.negatives or self._common_negatives
            lacking = self._content(negatives)[1] if negatives else None
        if having is None or lacking is None or type(having) is not type(lacking):
            return None
        if not len(having) or not len(lacking):
            return None
        distinctions = _by_word(having, lacking) if isinstance(having, list) else _by_column(having, lacking)
        return sorted(distinctions, key=lambda shares: -abs(shares["items"] - shares["negatives"]))[:_SHOWN]

    def _content(self, dataset: Dataset) -> tuple[Array, Content]:
        """Give the positions of the items that are looked at, and their rows or words."""
        if dataset not in self._contents:
            whole = dataset.table is not None
            count = len(dataset) if whole else min(_LOADED, len(dataset))
            positions = np.linspace(0, len(dataset) - 1, count).astype(int)
            editing = Editing("", dataset if whole else dataset.take(positions.tolist()), self._preprocessor)
            content: Content = None
            if has_columns(editing):
                content = read_columns_of(editing).reset_index(drop=True)
            elif all(isinstance(part, str) for part in editing.parts.values()):
                items = (dataset.modality.parts(dataset.load(i), self._preprocessor) for i in positions.tolist())
                content = [set(re.findall(r"\w+", " ".join(parts.values()).lower())) for parts in items]
            self._contents[dataset] = positions, content
        return self._contents[dataset]


def _rows(content: Content, chosen: Array) -> Content:
    if isinstance(content, list):
        return [words for words, wanted in zip(content, chosen, strict=True) if wanted]
    return None if content is None else content[chosen]


def _by_column(items: pd.DataFrame, negatives: pd.DataFrame) -> Iterator[Distinction]:
    """Yield each column's best rule, if chance seldom gives any column such a gap (Dvoretzky, Kiefer, Wolfowitz)."""
    table = pd.concat([items, negatives], join="inner", ignore_index=True)
    inside = np.arange(len(table)) < len(items)
    chance = math.sqrt(math.log(2 * max(1, table.shape[1]) / _ALPHA) / 2 * (1 / len(items) + 1 / len(negatives)))
    for name, column in table.items():
        if (rule := best_rule(column, inside)).holds is not None:
            having, lacking = (float(rule.holds[side].mean()) for side in (inside, ~inside))
            if having - lacking > chance:
                yield _distinction(str(name), f"{column_name(name)} {rule.words}", having, lacking)


def _by_word(items: list[set[str]], negatives: list[set[str]]) -> Iterator[Distinction]:
    """Yield the words that are commoner on one side by Fisher's exact test, holding down the false discovery rate."""
    from scipy.stats import hypergeom

    having, lacking = (Counter(word for words in side for word in words) for side in (items, negatives))
    words = sorted(word for word, count in (having + lacking).items() if count >= _RAREST)
    inside, outside = (np.array([side[word] for word in words], dtype=int) for side in (having, lacking))
    null = hypergeom(len(items) + len(negatives), inside + outside, len(items))
    p = np.minimum(1, 2 * np.minimum(null.cdf(inside), null.sf(inside - 1)))
    for word, adjusted in zip(words, adjust(p, "bh"), strict=True):
        if adjusted <= _ALPHA:
            yield _distinction(
                word, f"has \u201c{word}\u201d", having[word] / len(items), lacking[word] / len(negatives)
            )


def _distinction(name: str, rule: str, items: float, negatives: float) -> Distinction:
    return {"name": name, "rule": rule, "items": items, "negatives": negatives}
