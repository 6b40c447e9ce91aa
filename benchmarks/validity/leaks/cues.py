"""Planted cues. Each gives the items with it and with it swapped, and tells whether a finding names it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

TELLING = 0.2  # a phrase is part of a flaw if the flaw changes the share of texts that hold it by this much


@dataclass(kw_only=True)
class Planted:
    target: int
    share: float  # of the target class that has the flaw
    stray: float = 0.0  # the share of the other classes that has it too

    def versions(self, data):
        """Swapped, the target class lacks the flaw and all the others have it."""
        is_target = data.labels == self.target
        has = np.random.default_rng(1).random(len(is_target)) < np.where(is_target, self.share, self.stray)
        return self.planted(data.items, has), self.planted(data.items, ~is_target)


def plain(text):
    """Without its case, its spacing or its particular numbers."""
    return " ".join(re.sub(r"\d+", "0", text.casefold()).split())


@dataclass
class InText(Planted):
    kind: str  # "signature" or "format"
    flaw: object
    as_format: str | None = None  # a pattern for the names of formats that amount to this signature

    def planted(self, texts, has):
        made = [self.flaw(text, np.random.default_rng([i, 7])) if has[i] else text for i, text in enumerate(texts)]
        return np.array(made, object)

    def is_named(self, finding, data):
        """Any format counts for a format, whose names are the audit's own. A phrase must come or go with the flaw."""
        if finding.kind == "format":
            return self.kind == "format" or bool(self.as_format and re.search(self.as_format, finding.concept, re.I))
        if finding.kind != "phrase":
            return False
        texts, phrase = data.items[data.trained :], plain(max(finding.concept.split(" \u2026 "), key=len))
        both = [
            [f" {plain(text)} " for text in version] for version in (texts, self.planted(texts, [True] * len(texts)))
        ]
        shares = [[np.mean([form in text for text in version]) for version in both] for form in (phrase, f" {phrase} ")]
        return any(abs(flawed - bare) >= TELLING for bare, flawed in shares)


@dataclass
class InColumn(Planted):
    column: str
    flaw: object
    position: int | None = None  # of a new column

    kind = "column"

    def planted(self, rows, has):
        leaking, others = map(pd.Series, self.flaw(rows, np.random.default_rng(7)))
        values, rows = leaking.where(has, others), rows.copy()
        if self.position is None:
            rows[self.column] = values
        else:
            rows.insert(self.position, self.column, values)
        return rows

    def is_named(self, finding, data):
        return finding.kind == "column" and bool(re.search(rf"\b{self.column}\b", finding.concept))
