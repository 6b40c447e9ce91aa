"""Finding each item's row in a table of annotations: by its file's name, or else by position."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from icswidget.inputs.sources import Source

Parts = tuple[str, ...]


class Match(NamedTuple):
    rows: list[int]  # for each item, the position of its row
    key: int | None  # the position of the column of file names


class _Files:
    """Looks files up by the end of their path, with or without their suffix."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._parts = [_parts(path.as_posix()) for path in paths]
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for index, parts in enumerate(self._parts):
            for name in {parts[-1].casefold(), PurePosixPath(parts[-1]).stem.casefold()}:
                self._by_name[name].append(index)

    def named(self, cell: Any) -> list[int]:
        """The files that this cell fits best: those with most of its folders, and then those with its exact name."""
        wanted = _parts(str(cell))
        candidates = self._by_name.get(wanted[-1].casefold(), []) if wanted else []

        def fit(index: int) -> tuple[int, bool]:
            parts = self._parts[index]
            agree = [a.casefold() == b.casefold() for a, b in zip(wanted[-2::-1], parts[-2::-1], strict=False)]
            return [*agree, False].index(False), wanted[-1] == parts[-1]

        fits = [fit(index) for index in candidates]
        best = max(fits, default=None)
        return [index for index, found in zip(candidates, fits, strict=True) if found == best]


def _parts(name: str) -> Parts:
    return PurePosixPath(unicodedata.normalize("NFC", name.strip()).replace("\\", "/")).parts


def match_rows(
    items: Source, paths: Sequence[Path] | None, table: pd.DataFrame, row: Callable[[int], str], ordered: bool
) -> Match:
    """`paths` are the items' files, and `row` names a row. Items that are not `ordered` must be matched by name."""
    if paths:
        files = _Files(paths)
        columns = [table.iloc[:, position] for position in range(table.shape[1])]
        # A column of 0 and 1 can fit the files 0.png and 1.png, but a column of names has hardly any value twice.
        keys = {i: cells for i, cells in enumerate(columns) if 2 * cells.astype(str).nunique() > len(cells)}
        if not pd.api.types.is_numeric_dtype(table.index):
            keys[-1] = table.index.to_series()
        hits = {i: sum(bool(files.named(cell)) for cell in cells) for i, cells in keys.items()}
        # Row numbers can fit such files too, so a column that has suffixes is trusted first.
        ranks = {i: (any("." in str(cell) for cell in keys[i][:20]), count) for i, count in hits.items() if count}
        if ranks:
            key = max(ranks, key=lambda i: ranks[i])
            return Match(_by_name(items, files, keys[key].tolist(), row), key if key >= 0 else None)
        if not ordered:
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


def _by_name(items: Source, files: _Files, cells: Sequence[Any], row: Callable[[int], str]) -> list[int]:
    rows: dict[int, int] = {}
    for position, cell in enumerate(cells):
        found, start = files.named(cell), f"In the annotations, {row(position)} names the file {cell!r}"
        if not found:
            raise ValueError(f"{start}, which is not among {items.title}. Correct the name, or remove that row.")
        if len(found) > 1:
            both = " and ".join(repr(items.names[index]) for index in found[:2])
            raise ValueError(f"{start}, which fits both {both}. Write it with its folder and its suffix.")
        if rows.setdefault(found[0], position) != position:
            raise ValueError(f"{start}, as {row(rows[found[0]])} does. Keep one row for each file.")
    if lacking := [index for index in range(len(items)) if index not in rows]:
        others = f", nor for {len(lacking) - 1:,} more" * (len(lacking) > 1)
        raise ValueError(
            f"The annotations have no row for {items.describe(lacking[0])}{others}. "
            "Add a row for each, or pass a list of the annotated files alone."
        )
    return [rows[index] for index in range(len(items))]


def index_clash(ours: pd.Index, theirs: pd.Index) -> int | None:
    """Rows are paired by position. This is the first position at which their indexes pair them otherwise, if any does.

    An index that just counts from 0 says nothing, unless the other holds the same numbers in another order.
    """
    counting = any(index.equals(pd.RangeIndex(len(index))) for index in (ours, theirs))
    if len(ours) != len(theirs) or ours.equals(theirs) or (counting and set(ours) != set(theirs)):
        return None
    return next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b), None)


def require_same_order(items: Source, other: Any, what: str) -> None:
    """For a DataFrame or a Series that goes with the rows of `items`."""
    indexed = isinstance(other, pd.DataFrame | pd.Series)
    if indexed and items.table is not None and (at := index_clash(items.table.index, other.index)) is not None:
        raise ValueError(
            f"The {what} have the row {other.index.tolist()[at]!r} in the place of {items.describe(at)}. To match them "
            "by index, pass them with .loc[items.index]; to match them by position, with .set_axis(items.index)."
        )
