"""Finding each item's row in a table of annotations or labels: by its file's name, or else by position."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.data.pictures import has_picture_suffix
from icswidget.support.wording import first_few, plural

INDEX = -1  # in the place of a column's position
Parts = tuple[str, ...]
RowName = Callable[[int], str]


class Match(NamedTuple):
    rows: list[int]  # for each item, the position of its row
    key: int | None  # the position of the column of file names, or INDEX
    notes: tuple[str, ...] = ()


class _Fit(NamedTuple):
    """The rows that fit a file best."""

    rows: Sequence[int]
    folders: int  # how many of its folders they name too


class _Names:
    """A column of file names, in which files are looked up by the end of their path, with or without their suffix."""

    def __init__(self, cells: Sequence[Any]) -> None:
        self.cells = cells
        self.parts = [_parts(_whole(cell)) for cell in cells]
        self._by_end: dict[Parts, list[int]] = defaultdict(list)
        self.bare: dict[str, list[int]] = defaultdict(list)  # the rows that name no folder
        for row, parts in enumerate(self.parts):
            if len(parts) == 1:
                self.bare[parts[0]].append(row)
            folded = tuple(part.casefold() for part in parts)
            for start in range(len(folded)):
                self._by_end[folded[start:]].append(row)

    def fit(self, file: Parts) -> _Fit | None:
        """Those with most of its folders come first, and among them those with its exact name."""
        folders = tuple(part.casefold() for part in file[:-1])
        for start in range(len(file)):
            for name in (file[-1], PurePosixPath(file[-1]).stem):
                if rows := self._by_end.get((*folders[start:], name.casefold())):
                    return _Fit(self._closest(rows, name, len(file) - start), len(folders) - start)
        return None

    def _closest(self, rows: list[int], name: str, depth: int) -> list[int]:
        if len(rows) > 16:  # these name other folders, and the file is refused
            return rows
        rows = [row for row in rows if len(self.parts[row]) == depth] or rows
        return [row for row in rows if self.parts[row][-1] == name] or rows


def _whole(cell: Any) -> str:
    """A spreadsheet may turn the file name 17 into 17.0."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _parts(name: str) -> Parts:
    path = unicodedata.normalize("NFC", name.strip()).replace("\\", "/")
    return tuple(part for part in path.split("/") if part not in ("", "."))


def names_pictures(cells: Any) -> bool:
    """Whether a column or an index holds the names of picture files."""
    first = list(cells[:20])
    return 2 * sum(has_picture_suffix(str(cell).strip()) for cell in first) > len(first)


def _columns_of_names(table: pd.DataFrame) -> dict[int, Sequence[Any]]:
    """A column of 0 and 1 can fit the files 0.png and 1.png, but a column of names has hardly any value twice."""
    columns = {position: table.iloc[:, position] for position in range(table.shape[1])}
    if table.index.name is not None or not pd.api.types.is_numeric_dtype(table.index):
        columns[INDEX] = table.index.to_series()
    return {
        position: column.tolist()
        for position, column in columns.items()
        if 2 * column.iloc[:2000].astype(str).nunique() > min(len(column), 2000)
    }


def match_by_name(items: Dataset, table: pd.DataFrame, row: RowName, what: str) -> Match | None:
    """None if the table does not name the items' files. `what` is the table in messages, such as "annotations"."""
    columns, paths = _columns_of_names(table), items.files()
    of_pictures = [position for position, cells in columns.items() if names_pictures(cells)]
    if paths is None:
        if of_pictures and items.entries:
            raise ValueError(
                f"The {what} name files, such as {columns[of_pictures[0]][0]!r}, and which file each item of "
                f"{items.title} comes from cannot be told. Pass the folder or a list of the paths. If the rows are in "
                "the items' order, leave the file names out."
            )
        return None
    files = [_parts(path.as_posix()) for path in paths]
    names = {position: _Names(cells) for position, cells in columns.items()}
    fits = {position: [column.fit(file) for file in files] for position, column in names.items()}
    hits = {position: sum(map(bool, found)) for position, found in fits.items()}
    # Row numbers can fit such files too, so a column that has suffixes is trusted first.
    ranks = {key: (any("." in str(cell) for cell in columns[key][:20]), count) for key, count in hits.items() if count}
    if not ranks and of_pictures:
        raise ValueError(
            f"The {what} name files, such as {columns[of_pictures[0]][0]!r}, and none of them is among {items.title}, "
            f"such as {paths[0].name!r}. Check the folder and the names."
        )
    if not ranks:
        return None
    key = max(ranks, key=lambda position: ranks[position])
    rows = _rows(items, paths, names[key], fits[key], row, what)
    taken = set(rows)
    if not (spare := [position for position in range(len(table)) if position not in taken]):
        return Match(rows, key)
    first = PurePosixPath(*names[key].parts[spare[0]][-1:]).name
    note = f"In the {what}, {plural(len(spare), 'row')} for files that are not among {items.title} were passed over"
    return Match(rows, key, (f"{note}, such as {first!r}." if first else f"{note}.",))


def _rows(
    items: Dataset, paths: Sequence[Path], names: _Names, fits: Sequence[_Fit | None], row: RowName, what: str
) -> list[int]:
    # Where the table names the files' own folders, a row that names another folder is about another file.
    if any(fit and fit.folders for fit in fits):
        fits = [fit if fit and (fit.folders or len(names.parts[fit.rows[0]]) == 1) else None for fit in fits]
    owners: dict[int, tuple[int, _Fit]] = {}
    for index, fit in sorted(enumerate(fits), key=lambda pair: -pair[1].folders if pair[1] else 0):
        if fit is None:
            continue
        start = f"In the {what}, {row(fit.rows[-1])} names the file {names.cells[fit.rows[-1]]!r}"
        if len(fit.rows) > 1:
            raise ValueError(f"{start}, as {row(fit.rows[0])} does. Keep one row for each file.")
        owner, claim = owners.setdefault(fit.rows[0], (index, fit))
        if paths[owner] != paths[index] and claim.folders == fit.folders:
            both = f"{items.names[owner]!r} and {items.names[index]!r}"
            raise ValueError(f"{start}, which fits both {both}. Write it with its folder and its suffix.")
    for index, path in enumerate(paths):  # a second row that has the file's name alone, with no folder
        others = [other for other in names.bare.get(path.name, ()) if other not in owners]
        if others and (fit := fits[index]):
            start = f"In the {what}, {row(others[0])} names the file {names.cells[others[0]]!r}"
            raise ValueError(f"{start}, as {row(fit.rows[0])} does. Keep one row for each file.")
    found = {paths[index]: position for position, (index, _) in owners.items()}
    if lacking := [repr(items.names[index]) for index, path in enumerate(paths) if path not in found]:
        raise ValueError(
            f"The {what} have no row for {first_few(lacking)} of {items.title}. Add a row for each or correct its "
            "name, or pass a list of those files alone that have one."
        )
    return [found[path] for path in paths]


def match_rows(items: Dataset, table: pd.DataFrame, row: RowName, ordered: bool) -> Match:
    """For annotations. Items that are not `ordered` must be matched by name."""
    if match := match_by_name(items, table, row, "annotations"):
        return match
    if not ordered and items.files():
        raise ValueError(
            f"No column of the annotations names a file of {items.title}, such as {items.names[0]!r}. Add a column "
            f"with each row's file name, or check the folder. The columns are {list(table.columns)[:8]}."
        )
    items.require_order("the rows of the table")
    if len(table) != len(items):
        lone = (
            f"{items.describe(len(table))} has no row" if len(table) < len(items) else f"{row(len(items))} has no item"
        )
        raise ValueError(
            f"The annotations have {len(table):,} rows for {len(items):,} items, so {lone}. "
            "Give a row for each item, in the same order."
        )
    return Match(list(range(len(items))), None)


def index_clash(ours: pd.Index, theirs: pd.Index) -> int | None:
    """Rows are paired by position. This is the first position at which their indexes pair them otherwise, if any does.

    An index that just counts from 0 says nothing, unless the other holds the same numbers in another order.
    """
    counting = any(index.equals(pd.RangeIndex(len(index))) for index in (ours, theirs))
    if len(ours) != len(theirs) or ours.equals(theirs) or (counting and set(ours) != set(theirs)):
        return None
    return next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b), None)


def require_same_order(items: Dataset, other: Any, what: str) -> None:
    """For a DataFrame or a Series that goes with the rows of `items`."""
    indexed = isinstance(other, pd.DataFrame | pd.Series)
    if indexed and items.table is not None and (at := index_clash(items.table.index, other.index)) is not None:
        raise ValueError(
            f"The {what} have the row {other.index.tolist()[at]!r} in the place of {items.describe(at)}. To match them "
            "by index, pass them with .loc[items.index]; to match them by position, with .set_axis(items.index)."
        )
