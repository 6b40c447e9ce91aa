"""The columns of a table of annotations, read as yes and no or as categories."""

import ast
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from icswidget.support import limits
from icswidget.support.statistics import Array

BLANK = -1
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "?"}
_ANSWERS = dict.fromkeys(("1", "yes", "y", "true", "t"), 1) | dict.fromkeys(("0", "-1", "no", "n", "false", "f"), 0)
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")  # some programs curl them as one types
_OFTEN = 0.2  # of a column's cells; so many NA could well be a category
_CELLS_A_CATEGORY = 4  # on average; values that come more seldom are names or remarks
_STRAY = 0.05  # a smaller share of other numbers among yes and no are slips
_LABEL_BINS = 10  # for labels that are measurements
_AS_CATEGORIES = "or make it a column of categories with table[column].astype('category')"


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


class CodedColumn(NamedTuple):
    name: str
    codes: Array
    levels: dict[str, int]  # of its concepts, by their names


class NoConceptError(ValueError):
    """A column cannot be a concept, so it is passed over. The message says what it holds."""


def read_column(name: str, column: pd.Series, row_name: Callable[[int], str], from_file: bool) -> list[CodedColumn]:
    """Code a column as yes and no, or as categories. It gives several if its cells list several things each."""
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    texts = _with_empty_blanks(name, [_spelled(value) for value in column], declared, from_file)
    if not declared:
        listed = _as_lists(name, texts)
        if listed:
            return listed
    cells = _Cells(name, texts, row_name, declared)
    cells.require_variety()
    if cells.are_yes_or_no():
        return [CodedColumn(name, np.array([*cells.answers, BLANK])[cells.codes], {name: 1})]
    cells.require_categories()
    return [CodedColumn(name, cells.codes, {f"{name}={value}": level for level, value in enumerate(cells.values)})]


def read_classes(labels: Sequence[Any]) -> Array:
    """Number the labels from 0. They need not be the model's classes, as they only group the items."""
    texts = [_label_text(label) for label in labels]
    values = [_number(text) if text else np.nan for text in texts]
    are_measurements = None not in values and any(value and value % 1 > 0 for value in values)
    if are_measurements:
        bins = pd.qcut(pd.Series(values), _LABEL_BINS, labels=False, duplicates="drop")
        return bins.fillna(BLANK).to_numpy(int)
    _, codes = _categories(texts)
    return codes


def is_blank(cells: Sequence[Any]) -> bool:
    return not any(map(_text, cells))


# One cell.


def _spelled(value: Any) -> str:
    """Give a cell in one spelling, whatever type it came in."""
    if isinstance(value, str) and value.startswith(("['", '["', "[]")):  # a list, as pandas writes one
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value)
    if isinstance(value, list | tuple | set | np.ndarray):
        return "|".join(sorted(map(_spelled, value))) or "none"
    if pd.isna(value):
        return ""
    text = unicodedata.normalize("NFKC", str(value)).replace("\N{MINUS SIGN}", "-")
    text = " ".join(text.split())
    text = "".join(filter(str.isprintable, text))
    number = _number(text)
    return str(int(number)) if number is not None and number.is_integer() else text


def _text(value: Any) -> str:
    """Spell a cell, and give an empty text for a blank."""
    text = _spelled(value)
    return "" if text.casefold() in _BLANKS else text


def _label_text(label: Any) -> str:
    if isinstance(label, list | tuple):  # a one-hot label is one value, and no list of things
        label = str(label)
    return label if isinstance(label, str) and label == "NA" else _text(label)


def _key(text: str) -> str:
    return text.casefold().translate(_STRAIGHT_QUOTES).removesuffix(".") or text


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", ".") if text.endswith((",0", ",00")) else text)
    except ValueError:
        return None


def _is_number(text: str) -> bool:
    return _number(text.replace(",", ".")) is not None


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text.isalpha()


# One column.


def _categories(texts: Sequence[str], as_spelled: bool = False) -> tuple[list[str], Array]:
    """List the categories, and give each text its number.

    Names that differ only in case, in curly quotes or by a final full stop are one, under its commonest spelling.
    """
    variants = Counter(map(_key, set(texts)))

    def category_of(text: str) -> str:
        is_code = len(text) == 2 and variants[_key(text)] > 2 and _key(text) not in _ANSWERS  # such as AA, Aa and aa
        return text if as_spelled or is_code else _key(text)

    spellings: dict[str, str] = {}
    for text, _ in Counter(filter(None, texts)).most_common():
        spellings.setdefault(category_of(text), text)
    ordered = sorted(spellings, key=lambda category: (_key(category), category))
    numbers = {category: number for number, category in enumerate(ordered)}
    codes = {text: numbers.get(category_of(text), BLANK) for text in set(texts)}
    return [spellings[category] for category in ordered], np.array([codes[text] for text in texts])


def _with_empty_blanks(name: str, texts: list[str], declared: bool, from_file: bool) -> list[str]:
    """Empty the blank cells. R writes NA for one, but among other categories it may be North America or sodium."""
    values = {text for text in texts if text.casefold() not in _BLANKS}
    are_answers = all(_key(value) in _ANSWERS or _number(value) is not None for value in values)
    if declared and not are_answers:
        return texts
    if not are_answers and any(len(value) > 1 for value in values):
        are_codes = 2 * sum(len(value) <= 2 or value.isupper() for value in values) > len(values)
        if are_codes or not from_file:
            values |= {"NA", "Na"}
        elif texts.count("NA") > _OFTEN * len(texts) and len(values) <= len(texts) / _CELLS_A_CATEGORY:
            raise ValueError(
                f"The annotations' column {name!r} has 'NA' in {texts.count('NA'):,} rows, which could be a category "
                "or a missing value. Write the category in full, or leave those cells empty."
            )
    return [text if text in values else "" for text in texts]


def _as_lists(name: str, texts: Sequence[str]) -> list[CodedColumn]:
    """Give a column of yes and no for each thing, if the cells are lists such as "Effusion|Mass"."""
    filled = [text for text in texts if text]
    for separator in "|;,":
        parts_of = {text: _split(text, separator) for text in set(filled)}
        if not _joins_things(separator, parts_of):
            continue
        things, _ = _categories(list(chain.from_iterable(parts_of[text] for text in filled)))
        if len(things) <= min(limits.CATEGORIES, len(texts) / 2):
            return _column_for_each(name, things, texts, parts_of)
    return []


def _split(text: str, separator: str) -> list[str]:
    return [part.strip() for part in text.split(separator) if part.strip()]


def _joins_things(separator: str, parts_of: dict[str, list[str]]) -> bool:
    joined = set(chain.from_iterable(parts for parts in parts_of.values() if len(parts) > 1))
    if not joined or any(map(_is_number, joined)):
        return False
    # A comma is as likely to be part of a name, unless what it joins also stands alone.
    return separator == "|" or len(joined & parts_of.keys()) >= 2


def _column_for_each(
    name: str, things: Sequence[str], texts: Sequence[str], parts_of: dict[str, list[str]]
) -> list[CodedColumn]:
    keys_of = {text: set(map(_key, parts)) for text, parts in parts_of.items()}
    columns = []
    for thing in things:
        key = _key(thing)
        codes = np.array([int(key in keys_of[text]) if text else BLANK for text in texts])
        if (codes == 0).any():
            concept = f"{name}={thing}"
            columns.append(CodedColumn(concept, codes, {concept: 1}))
    return columns


class _Cells:
    """One column's cells as categories, with the checks on what they can stand for."""

    def __init__(self, name: str, texts: list[str], row_name: Callable[[int], str], declared: bool) -> None:
        self._name = name
        self._row_name = row_name
        self._declared = declared  # the user has made it a column of categories
        self.values, self.codes = _categories(texts)
        if declared and any(_key(value) not in _ANSWERS for value in self.values):
            self.values, self.codes = _categories(texts, as_spelled=True)
        self.answers = [_ANSWERS.get(_key(value)) for value in self.values]  # 1, 0, or None for any other value
        self._has_blanks = bool((self.codes == BLANK).any())

    def require_variety(self) -> None:
        if len(self.values) > 1 and set(self.answers) not in ({0}, {1}):
            return
        if not self.values:
            raise NoConceptError("is empty")
        values = " or ".join(map(repr, self.values))
        is_mark = self.answers[0] == 1 or (self.answers[0] is None and len(self.values[0]) == 1)
        if is_mark and self._has_blanks:
            raise self._refusal(f"has only the value {values} and blanks. If its blanks mean no, write that in them.")
        raise NoConceptError(f"has only the value {values}")

    def are_yes_or_no(self) -> bool:
        if None in self.answers:
            return False
        has_zero = "0" in self.values
        if "-1" not in self.values or not (has_zero or self._has_blanks):
            return True
        if self._declared:
            return False
        other = self._first_cell(self.values.index("0")) if has_zero else "blanks"
        raise self._refusal(
            f"has both {self._first_cell(self.values.index('-1'))} and {other}, so which of them means no cannot be "
            f"told. Write 0 for no and leave the uncertain cells blank, {_AS_CATEGORIES}."
        )

    def require_categories(self) -> None:
        values, answers = self.values, self.answers
        counts = np.bincount(self.codes[self.codes != BLANK], minlength=len(values))
        filled = counts.sum()
        is_mostly_blank = 2 * filled < len(self.codes)
        most = filled / 2 if is_mostly_blank else max(2, filled / 2)
        if len(values) > limits.CATEGORIES or (not self._declared and len(values) > most):
            raise NoConceptError(f"has {len(values):,} different values, as names, remarks or measurements have")
        if self._declared:
            return
        others = [level for level, answer in enumerate(answers) if answer is None]
        numeric = counts[[level for level in others if _is_number(values[level])]].sum()
        if numeric > max(1, _STRAY * filled) and 2 * numeric > counts[others].sum():
            raise NoConceptError("holds other numbers than yes and no")
        # A lone letter may be short for anything: F goes with M as well as with T.
        clear = [level for level, answer in enumerate(answers) if answer is not None and not _is_letter(values[level])]
        if counts[clear].sum() > filled / 2 or {0, 1} <= set(answers) or (clear and len(values) == 2):
            raise self._refusal(
                f"holds yes or no, but also {self._first_cell(others[0])}. Correct that cell or leave it blank, "
                f"{_AS_CATEGORIES}."
            )

    def _first_cell(self, level: int) -> str:
        return f"{self.values[level]!r} in {self._row_name(int(np.argmax(self.codes == level)))}"

    def _refusal(self, problem: str) -> ValueError:
        return ValueError(f"The annotations' column {self._name!r} {problem}")
