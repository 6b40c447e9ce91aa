"""Finding each item's row in a table of annotations or labels: by its file's name, or else by position.

The work is linear in the files and the rows, however many files share a name. A row is named only for a message.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.data.pictures import has_picture_suffix
from icswidget.support.wording import first_few, plural

INDEX = -1  # in the place of a column's position
_FIRST_CELLS = 20  # these show what kind of name a column holds
_CELLS_FOR_VARIETY = 2000  # these show whether a column's values repeat
_MOST_RIVALS = 16  # rows for one file; more of them name other folders, and are not worth comparing
Parts = tuple[str, ...]  # of a path
RowName = Callable[[int], str]  # names the row at a position, in a message


class RowMatch(NamedTuple):
    rows: list[int]  # for each item, the position of its row
    key: int | None  # the position of the column of file names, or INDEX
    notes: tuple[str, ...] = ()


def match_rows(items: Dataset, table: pd.DataFrame, row_name: RowName, ordered: bool) -> RowMatch:
    """Match the rows of annotations. Items that are not `ordered` must be matched by name."""
    if match := match_by_name(items, table, row_name, "annotations"):
        return match
    if not ordered and items.files():
        raise ValueError(
            f"No column of the annotations names a file of {items.title}, such as {items.names[0]!r}. Add a column "
            f"with each row's file name, or check the folder. The columns are {list(table.columns)[:8]}."
        )
    items.require_order("the rows of the table")
    if len(table) == len(items):
        return RowMatch(list(range(len(items))), None)
    if len(table) < len(items):
        unpaired = f"{items.describe(len(table))} has no row"
    else:
        unpaired = f"{row_name(len(items))} has no item"
    raise ValueError(
        f"The annotations have {len(table):,} rows for {len(items):,} items, so {unpaired}. "
        "Give a row for each item, in the same order."
    )


# By position.


def index_clash(ours: pd.Index, theirs: pd.Index) -> int | None:
    """Find the first position at which two indexes pair their rows otherwise than position does.

    An index that just counts from 0 says nothing, unless the other holds the same numbers in another order.
    """
    if len(ours) != len(theirs) or ours.equals(theirs):
        return None
    counting = any(index.equals(pd.RangeIndex(len(index))) for index in (ours, theirs))
    if counting and set(ours) != set(theirs):
        return None
    for position, (our_label, their_label) in enumerate(zip(ours, theirs, strict=True)):
        if our_label != their_label:
            return position
    return None


def require_same_order(items: Dataset, other: Any, what: str) -> None:
    """Refuse a DataFrame or a Series that goes with the rows of `items`, if its index has them in another order."""
    if items.table is None or not isinstance(other, pd.DataFrame | pd.Series):
        return
    at = index_clash(items.table.index, other.index)
    if at is not None:
        raise ValueError(
            f"The {what} have the row {other.index.tolist()[at]!r} in the place of {items.describe(at)}. To match them "
            "by index, pass them with .loc[items.index]; to match them by position, with .set_axis(items.index)."
        )


# By name.


def names_pictures(cells: Iterable[Any]) -> bool:
    """Tell whether a column or an index holds the names of picture files."""
    first = list(islice(cells, _FIRST_CELLS))
    return 2 * sum(has_picture_suffix(str(cell).strip()) for cell in first) > len(first)


def match_by_name(items: Dataset, table: pd.DataFrame, row_name: RowName, what: str) -> RowMatch | None:
    """Give None if the table does not name the items' files. `what` is the table in messages, such as "labels"."""
    columns = _columns_of_names(table)
    picture_names = next((cells for cells in columns.values() if names_pictures(cells)), None)
    paths = items.files()
    if paths is None:
        if picture_names and items.entries:
            raise ValueError(
                f"The {what} name files, such as {picture_names[0]!r}, and which file each item of "
                f"{items.title} comes from cannot be told. Pass the folder or a list of the paths. If the rows are in "
                "the items' order, leave the file names out."
            )
        return None

    files = [_parts(path.as_posix()) for path in paths]
    names = {position: _FileNames(cells, files) for position, cells in columns.items()}
    fitting = [position for position, column in names.items() if column.hits]
    if not fitting:
        if picture_names:
            raise ValueError(
                f"The {what} name files, such as {picture_names[0]!r}, and none of them is among {items.title}, "
                f"such as {paths[0].name!r}. Check the folder and the names."
            )
        return None
    # Row numbers can fit such files too, so a column that has suffixes is trusted first.
    key = max(fitting, key=lambda position: (names[position].has_suffixes, names[position].hits))
    assignment = _Assignment(items, paths, names[key], row_name, what)
    rows = assignment.rows()
    return RowMatch(rows, key, assignment.notes(rows))


def _columns_of_names(table: pd.DataFrame) -> dict[int, Sequence[Any]]:
    """A column of 0 and 1 can fit the files 0.png and 1.png, but a column of names has hardly any value twice."""
    columns = {position: table.iloc[:, position] for position in range(table.shape[1])}
    if table.index.name is not None or not pd.api.types.is_numeric_dtype(table.index):
        columns[INDEX] = table.index.to_series()
    return {position: column.tolist() for position, column in columns.items() if _seldom_repeats(column)}


def _seldom_repeats(column: pd.Series) -> bool:
    first = column.iloc[:_CELLS_FOR_VARIETY]
    return 2 * first.astype(str).nunique() > len(first)


def _parts(name: Any) -> Parts:
    if isinstance(name, float) and name.is_integer():  # a spreadsheet may turn the file name 17 into 17.0
        name = int(name)
    path = unicodedata.normalize("NFC", str(name).strip()).replace("\\", "/")
    return tuple(part for part in path.split("/") if part not in ("", "."))


class _Fit(NamedTuple):
    """The rows that fit a file best."""

    rows: Sequence[int]
    folders: int  # how many of its folders they name too


class _FileNames:
    """A column of file names, in which files are looked up by the end of their path, with or without their suffix."""

    def __init__(self, cells: Sequence[Any], files: Sequence[Parts]) -> None:
        self.cells = cells
        self.parts = [_parts(cell) for cell in cells]
        self.has_suffixes = any("." in str(cell) for cell in cells[:_FIRST_CELLS])
        self._rows_by_end: dict[Parts, list[int]] = defaultdict(list)
        for row, parts in enumerate(self.parts):
            folded = tuple(part.casefold() for part in parts)
            for start in range(len(folded)):
                self._rows_by_end[folded[start:]].append(row)
        self.fits = [self._fit(file) for file in files]
        self.hits = len(files) - self.fits.count(None)

    def is_bare(self, row: int) -> bool:
        """Tell whether the row names no folder."""
        return len(self.parts[row]) == 1

    def _fit(self, file: Parts) -> _Fit | None:
        """Prefer the rows with most of the file's folders, and among them those with its exact name."""
        folders = tuple(part.casefold() for part in file[:-1])
        spellings = (file[-1], PurePosixPath(file[-1]).stem)
        for start in range(len(file)):
            for name in spellings:
                if rows := self._rows_by_end.get((*folders[start:], name.casefold())):
                    return _Fit(self._closest(rows, name, len(file) - start), len(folders) - start)
        return None

    def _closest(self, rows: list[int], name: str, depth: int) -> list[int]:
        if len(rows) > _MOST_RIVALS:
            return rows
        rows = [row for row in rows if len(self.parts[row]) == depth] or rows
        return [row for row in rows if self.parts[row][-1] == name] or rows


@dataclass(frozen=True)
class _Assignment:
    """Gives each file one row of a column of names, and refuses the table if that cannot be done in just one way."""

    items: Dataset
    paths: Sequence[Path]
    names: _FileNames
    row_name: RowName
    what: str

    def rows(self) -> list[int]:
        fits = self._credible_fits()
        owners = self._owners(fits)
        self._require_no_bare_twins(fits, owners)
        row_of = {self.paths[index]: row for row, index in owners.items()}
        lacking = [repr(self.items.names[index]) for index, path in enumerate(self.paths) if path not in row_of]
        if lacking:
            raise ValueError(
                f"The {self.what} have no row for {first_few(lacking)} of {self.items.title}. Add a row for each or "
                "correct its name, or pass a list of those files alone that have one."
            )
        return [row_of[path] for path in self.paths]

    def notes(self, rows: Iterable[int]) -> tuple[str, ...]:
        """Say how many rows are for no file."""
        spare = set(range(len(self.names.cells))) - set(rows)
        if not spare:
            return ()
        parts = self.names.parts[min(spare)]
        count = plural(len(spare), "row")
        note = f"In the {self.what}, {count} for files that are not among {self.items.title} were passed over"
        return (f"{note}, such as {parts[-1]!r}." if parts else f"{note}.",)

    def _credible_fits(self) -> dict[int, _Fit]:
        """Where the table names the files' own folders, a row that names another folder is about another file."""
        fits = {index: fit for index, fit in enumerate(self.names.fits) if fit}
        if not any(fit.folders for fit in fits.values()):
            return fits
        return {index: fit for index, fit in fits.items() if fit.folders or self.names.is_bare(fit.rows[0])}

    def _owners(self, fits: dict[int, _Fit]) -> dict[int, int]:
        """Give each row to the item that it names most fully."""
        owners: dict[int, int] = {}
        for index in sorted(fits, key=lambda index: -fits[index].folders):
            rows, folders = fits[index]
            if len(rows) > 1:
                raise self._named_twice(rows[-1], rows[0])
            owner = owners.setdefault(rows[0], index)
            if self.paths[owner] != self.paths[index] and fits[owner].folders == folders:
                both = f"{self.items.names[owner]!r} and {self.items.names[index]!r}"
                raise ValueError(
                    f"{self._quote(rows[0])}, which fits both {both}. Write it with its folder and its suffix."
                )
        return owners

    def _require_no_bare_twins(self, fits: dict[int, _Fit], owners: dict[int, int]) -> None:
        """Refuse a second row for a file that has its name alone, with no folder."""
        unowned: dict[str, int] = {}
        for row, parts in enumerate(self.names.parts):
            if row not in owners and self.names.is_bare(row):
                unowned.setdefault(parts[0], row)
        for index, fit in fits.items():
            twin = unowned.get(self.paths[index].name)
            if twin is not None:
                raise self._named_twice(twin, fit.rows[0])

    def _named_twice(self, row: int, other: int) -> ValueError:
        return ValueError(f"{self._quote(row)}, as {self.row_name(other)} does. Keep one row for each file.")

    def _quote(self, row: int) -> str:
        return f"In the {self.what}, {self.row_name(row)} names the file {self.names.cells[row]!r}"
