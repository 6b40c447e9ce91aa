"""The columns of a table of annotations, read as yes and no or as categories."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from icswidget.support import limits
from icswidget.support.statistics import Array

BLANK = -1
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "?"}
_ANSWERS = dict.fromkeys(("1", "yes", "y", "true", "t"), 1) | dict.fromkeys(("0", "-1", "no", "n", "false", "f"), 0)
_LABEL_BINS = 10  # for labels that are measurements
RowName = Callable[[int], str]


@dataclass(frozen=True, eq=False)
class Attributes:
    """A row for each item, in the items' order."""

    columns: Sequence[str]
    codes: Array  # (items, columns): 0 for no and 1 for yes, or a category's number, or BLANK
    labels: Array | None  # each item's class as a number, or BLANK


@dataclass(frozen=True, eq=False)
class Attribute:
    """One concept in a table: the items that have this `level` in this `column`."""

    table: Attributes
    column: int
    level: int

    @property
    def has(self) -> Array:
        """For each item: 1, 0, or NaN where it is blank."""
        codes = self.table.codes[:, self.column]
        return np.where(codes == BLANK, np.nan, codes == self.level)


def _text(value: Any) -> str:
    """A cell in one spelling, whatever type it came in. A blank is empty."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).replace("\N{MINUS SIGN}", "-").split())
    text = "".join(filter(str.isprintable, text))
    number = _number(text)
    if text.casefold() in _BLANKS:
        return ""
    return str(int(number)) if number is not None and number.is_integer() else text


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", ".") if text.endswith((",0", ",00")) else text)
    except ValueError:
        return None


def is_blank(cells: Sequence[Any]) -> bool:
    return not any(map(_text, cells))


def _categories(texts: Sequence[str]) -> tuple[list[str], Array]:
    """Names that differ only in case, or by a final full stop, are one category under its commonest spelling."""

    def key(text: str) -> str:
        return text.casefold().removesuffix(".") or text

    spellings: dict[str, str] = {}
    for text, _ in Counter(filter(None, texts)).most_common():
        spellings.setdefault(key(text), text)
    numbers = {name: number for number, name in enumerate(sorted(spellings))}
    return [spellings[name] for name in numbers], np.array([numbers.get(key(text), BLANK) for text in texts])


def read_column(name: str, column: pd.Series, row: RowName) -> tuple[Array, dict[str, int]]:
    """The column's codes, and its concepts by name with their levels."""
    spelled = {value: _text(value) for value in set(map(str, column))}
    texts = ["" if gone else spelled[str(value)] for value, gone in zip(column, column.isna(), strict=True)]
    names, codes = _categories(texts)
    answers = [_ANSWERS.get(category.casefold().removesuffix(".")) for category in names]

    def first(level: int) -> str:
        return f"{names[level]!r} in {row(int(np.argmax(codes == level)))}"

    start, declared = f"The annotations' column {name!r}", isinstance(column.dtype, pd.CategoricalDtype)
    if len(names) < 2 or set(answers) in ({0}, {1}):
        found = f"only the value {' or '.join(map(repr, names))}" if names else "no values"
        blanks = " If its blanks mean no, write that in them." * bool(names and (codes == BLANK).any())
        raise ValueError(f"{start} has {found}, so there is nothing to compare. Remove the column.{blanks}")
    as_categories = "or make it a column of categories with table[column].astype('category')"
    if {"0", "-1"} <= set(names):
        if not declared:
            raise ValueError(
                f"{start} has both {first(names.index('-1'))} and {first(names.index('0'))}, so which of them means no "
                f"cannot be told. Leave the uncertain cells blank, {as_categories}."
            )
    elif None not in answers:
        return np.array([*answers, BLANK])[codes], {name: 1}
    counts = np.bincount(codes[codes != BLANK])
    if len(names) > limits.CATEGORIES or (not declared and len(names) > max(2, counts.sum() / 2)):
        raise ValueError(
            f"{start} has {len(names):,} different values, such as {first(0)}, so it holds names or measurements and "
            "no concept. Remove the column, or turn it into yes and no or into a few categories."
        )
    if not declared:
        odd = [level for level, answer in enumerate(answers) if answer is None]
        numeric = [level for level in odd if _number(names[level].replace(",", ".")) is not None]
        if numeric and (len(numeric) == len(odd) or counts[numeric].sum() > counts.sum() / 2):
            raise ValueError(
                f"{start} has the number {first(numeric[0])}, which is neither yes nor no. "
                f"Correct it, or compare the column with a threshold, {as_categories}."
            )
        # A lone letter may be short for anything: F goes with M as well as with T.
        plain = [level for level, answer in enumerate(answers) if answer is not None and not _is_letter(names[level])]
        if counts[plain].sum() > counts.sum() / 2 or {0, 1} <= set(answers) or (plain and len(names) == 2):
            raise ValueError(
                f"{start} holds yes or no, but also {first(odd[0])}. Correct that cell or leave it blank, "
                f"{as_categories}."
            )
    return codes, {f"{name}={category}": level for level, category in enumerate(names)}


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text.isalpha()


def read_classes(labels: Sequence[Any]) -> Array:
    """Labels as numbers from 0. They need not be the model's classes, as they only group the items."""
    texts = [_text(label) for label in labels]
    values = [_number(text) if text else np.nan for text in texts]
    if None not in values and any(value and value % 1 > 0 for value in values):  # measurements
        bins = pd.qcut(pd.Series(values), _LABEL_BINS, labels=False, duplicates="drop")
        return bins.fillna(BLANK).to_numpy(int)
    return _categories(texts)[1]
