"""The columns of a table of annotations, read as yes and no or as categories."""

import ast
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from icswidget.support import limits
from icswidget.support.statistics import Array

BLANK = -1
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "?"}
_ANSWERS = dict.fromkeys(("1", "yes", "y", "true", "t"), 1) | dict.fromkeys(("0", "-1", "no", "n", "false", "f"), 0)
_OFTEN = 0.2  # of a column's cells
_STRAY = 0.05  # a smaller share of other numbers among yes and no are slips
_AS_CATEGORIES = "or make it a column of categories with table[column].astype('category')"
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


def _spelled(value: Any) -> str:
    """A cell in one spelling, whatever type it came in."""
    if isinstance(value, str) and value.startswith(("['", '["', "[]")):  # a list, as pandas writes one
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value)
    if isinstance(value, list | tuple | set | np.ndarray):
        return "|".join(sorted(map(_spelled, value))) or "none"
    if pd.isna(value):
        return ""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).replace("\N{MINUS SIGN}", "-").split())
    text = "".join(filter(str.isprintable, text))
    number = _number(text)
    return str(int(number)) if number is not None and number.is_integer() else text


def _text(value: Any) -> str:
    """A blank is empty."""
    text = _spelled(value)
    return "" if text.casefold() in _BLANKS else text


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", ".") if text.endswith((",0", ",00")) else text)
    except ValueError:
        return None


def is_blank(cells: Sequence[Any]) -> bool:
    return not any(map(_text, cells))


def _key(text: str) -> str:
    return text.casefold().removesuffix(".") or text


def _categories(texts: Sequence[str], as_spelled: bool = False) -> tuple[list[str], Array]:
    """Names that differ only in case, or by a final full stop, are one category under its commonest spelling."""
    variants = Counter(map(_key, set(texts)))

    def key(text: str) -> str:
        is_code = len(text) == 2 and variants[_key(text)] > 2 and _key(text) not in _ANSWERS  # such as AA, Aa and aa
        return text if as_spelled or is_code else _key(text)

    spellings: dict[str, str] = {}
    for text, _ in Counter(filter(None, texts)).most_common():
        spellings.setdefault(key(text), text)
    numbers = {name: number for number, name in enumerate(sorted(spellings, key=lambda name: (_key(name), name)))}
    codes = {text: numbers.get(key(text), BLANK) for text in set(texts)}
    return [spellings[name] for name in numbers], np.array([codes[text] for text in texts])


class NoConceptError(ValueError):
    """A column cannot be a concept, so it is passed over. The message says what it holds."""


class Column(NamedTuple):
    name: str
    codes: Array
    levels: dict[str, int]  # of its concepts, by their names


@dataclass
class _Cells:
    """One column of the table, on its way to being read."""

    name: str
    texts: list[str]
    row: RowName
    declared: bool  # the user has made it a column of categories

    def __post_init__(self) -> None:
        self.values, self.codes = _categories(self.texts)
        self.answers = [_ANSWERS.get(_key(value)) for value in self.values]
        if self.declared and None in self.answers:
            self.values, self.codes = _categories(self.texts, as_spelled=True)
            self.answers = [_ANSWERS.get(_key(value)) for value in self.values]
        self.counts = np.bincount(self.codes[self.codes != BLANK], minlength=len(self.values))

    def first(self, level: int) -> str:
        return f"{self.values[level]!r} in {self.row(int(np.argmax(self.codes == level)))}"

    def refusal(self, problem: str) -> ValueError:
        return ValueError(f"The annotations' column {self.name!r} {problem}")


def read_column(name: str, column: pd.Series, row: RowName, from_file: bool) -> list[Column]:
    """There are several if its cells list several things each."""
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    texts = _without_blanks(name, [_spelled(value) for value in column], declared, from_file)
    if not declared and (lists := _as_lists(name, texts)):
        return lists
    cells = _Cells(name, texts, row, declared)
    _require_variety(cells)
    if _is_yes_or_no(cells):
        return [Column(name, np.array([*cells.answers, BLANK])[cells.codes], {name: 1})]
    _require_categories(cells)
    return [Column(name, cells.codes, {f"{name}={value}": level for level, value in enumerate(cells.values)})]


def _without_blanks(name: str, texts: list[str], declared: bool, from_file: bool) -> list[str]:
    """R writes NA for a missing value, but among other categories it may be North America or sodium."""
    values = {text for text in texts if text.casefold() not in _BLANKS}
    are_answers = all(_key(value) in _ANSWERS or _number(value) is not None for value in values)
    are_words = not are_answers and any(len(value) > 1 for value in values)
    are_codes = 2 * sum(len(value) <= 2 or value.isupper() for value in values) > len(values)
    if declared and not are_answers:
        return texts
    if are_words and (are_codes or not from_file):
        values |= {"NA", "Na"}
    elif are_words and texts.count("NA") > _OFTEN * len(texts) and len(values) <= len(texts) / 4:
        raise ValueError(
            f"The annotations' column {name!r} has 'NA' in {texts.count('NA'):,} rows, which could be a category or "
            "a missing value. Write the category in full, or leave those cells empty."
        )
    return [text if text in values else "" for text in texts]


def _as_lists(name: str, texts: Sequence[str]) -> list[Column]:
    """A column of yes and no for each thing, if the cells are lists such as "Effusion|Mass"."""
    different = set(filter(None, texts))
    for separator in "|;,":
        parts = {text: [part.strip() for part in text.split(separator) if part.strip()] for text in different}
        joined = {part for found in parts.values() if len(found) > 1 for part in found}
        # A comma is as likely to be part of a name, unless what it joins also stands alone.
        if not joined or (separator != "|" and len(joined & different) < 2) or any(map(_is_number, joined)):
            continue
        things = _categories([part for text in texts if text for part in parts[text]])[0]
        if len(things) > min(limits.CATEGORIES, len(texts) / 2):
            continue
        held = {text: set(map(_key, found)) for text, found in parts.items()}
        columns = []
        for thing in things:
            codes = np.array([int(_key(thing) in held[text]) if text else BLANK for text in texts])
            if (codes == 0).any():
                columns.append(Column(f"{name}={thing}", codes, {f"{name}={thing}": 1}))
        return columns
    return []


def _require_variety(cells: _Cells) -> None:
    if len(cells.values) > 1 and set(cells.answers) not in ({0}, {1}):
        return
    if not cells.values:
        raise NoConceptError("is empty")
    values = " or ".join(map(repr, cells.values))
    is_mark = cells.answers[0] == 1 or (cells.answers[0] is None and len(cells.values[0]) == 1)
    if is_mark and (cells.codes == BLANK).any():
        raise cells.refusal(f"has only the value {values} and blanks. If its blanks mean no, write that in them.")
    raise NoConceptError(f"has only the value {values}")


def _is_yes_or_no(cells: _Cells) -> bool:
    if "-1" in cells.values and cells.declared:
        return None not in cells.answers and "0" not in cells.values and BLANK not in cells.codes
    if "-1" in cells.values and None not in cells.answers and ("0" in cells.values or BLANK in cells.codes):
        other = cells.first(cells.values.index("0")) if "0" in cells.values else "blanks"
        raise cells.refusal(
            f"has both {cells.first(cells.values.index('-1'))} and {other}, so which of them means no cannot be told. "
            f"Write 0 for no and leave the uncertain cells blank, {_AS_CATEGORIES}."
        )
    return None not in cells.answers


def _require_categories(cells: _Cells) -> None:
    values, answers, counts = cells.values, cells.answers, cells.counts
    mostly_blank = 2 * counts.sum() < len(cells.codes)
    most = counts.sum() / 2 if mostly_blank else max(2, counts.sum() / 2)
    if len(values) > limits.CATEGORIES or (not cells.declared and len(values) > most):
        raise NoConceptError(f"has {len(values):,} different values, as names, remarks or measurements have")
    if cells.declared:
        return
    odd = [level for level, answer in enumerate(answers) if answer is None]
    numeric = [level for level in odd if _is_number(values[level])]
    if counts[numeric].sum() > max(1, _STRAY * counts.sum()) and 2 * counts[numeric].sum() > counts[odd].sum():
        raise NoConceptError("holds other numbers than yes and no")
    # A lone letter may be short for anything: F goes with M as well as with T.
    plain = [level for level, answer in enumerate(answers) if answer is not None and not _is_letter(values[level])]
    if counts[plain].sum() > counts.sum() / 2 or {0, 1} <= set(answers) or (plain and len(values) == 2):
        raise cells.refusal(
            f"holds yes or no, but also {cells.first(odd[0])}. Correct that cell or leave it blank, {_AS_CATEGORIES}."
        )


def _is_number(text: str) -> bool:
    return _number(text.replace(",", ".")) is not None


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text.isalpha()


def _whole(label: Any) -> Any:
    """A one-hot label is one value, and no list of things."""
    return str(label) if isinstance(label, list | tuple) else label


def read_classes(labels: Sequence[Any]) -> Array:
    """Labels as numbers from 0. They need not be the model's classes, as they only group the items."""
    texts = [_spelled(label) if label == "NA" else _text(label) for label in map(_whole, labels)]
    values = [_number(text) if text else np.nan for text in texts]
    if None not in values and any(value and value % 1 > 0 for value in values):  # measurements
        bins = pd.qcut(pd.Series(values), _LABEL_BINS, labels=False, duplicates="drop")
        return bins.fillna(BLANK).to_numpy(int)
    return _categories(texts)[1]
