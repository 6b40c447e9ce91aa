"""Concepts from a table of attributes."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from icswidget.data.attributes import (
    Attribute,
    Attributes,
    Column,
    NoConceptError,
    RowName,
    is_blank,
    read_classes,
    read_column,
)
from icswidget.data.dataset import Dataset
from icswidget.data.frames import as_pandas
from icswidget.data.matching import index_clash, match_rows, names_pictures, require_same_order
from icswidget.data.pictures import has_picture_suffix
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.reading import Texts, as_dataset
from icswidget.data.spreadsheets import read_csv
from icswidget.data.streams import collect
from icswidget.models.classes import folder_classes
from icswidget.support import limits
from icswidget.support.checks import nearest
from icswidget.support.progress import muted, warn

_TITLE = "the annotated items"


@dataclass(frozen=True)
class Annotated:
    """One concept of some annotations."""

    annotations: "Annotations"
    name: str


class Annotations(Mapping[str, Annotated]):
    """Concepts from a table that has a row for each item and a column for each concept. Pass it as `concepts`.

    Each concept's effect, which is how far the class's probability would fall without it, is estimated with the other
    columns and the label held fixed. So annotate whatever goes with the concept too. To use only some of the concepts,
    or to add others, treat this object as a dict.

    Args:
        items: The annotated items, best a few hundred of the same kind as the examples, in any form that examples take.
        table: A DataFrame, or the path of a CSV file. Rows are matched to files by a column of file names, and to other
            items by position. A cell holds 0/1, -1/1, yes/no or true/false, or is blank if it is not known. A column of
            categories gives a concept for each, named like "sex=Female". Columns that cannot be concepts, and rows for
            files that are not there, are passed over and named in a note.
        labels: The name of the column with each item's class, or a class for each row. Give it when the class is a
            thing in the item apart from its attributes, such as the animal in a photograph. By default the items' own
            labels are used, which for a folder are its subfolders if those are named for classes.

    Example:
        >>> annotations = ics.Annotations("annotated/", "attributes.csv", labels="animal")
        >>> list(annotations)
        ['striped', 'outdoors']
        >>> concepts = {**annotations, "colour": ics.edits.Greyscale()}
        >>> ics.explore(model, "photos/zebra", concepts, preprocess=processor)
    """

    def __init__(self, items: Any, table: Any, labels: Any = None) -> None:
        items, table, labels = as_pandas(items), as_pandas(table), as_pandas(labels)
        self._items = _with_text_marked(collect(items, _TITLE) if hasattr(items, "__next__") else items)
        self._from_file = isinstance(table, str | os.PathLike)
        self._table = read_csv(table) if self._from_file else _as_frame(table)
        self._label_column = self._find(labels) if isinstance(labels, str | int) else None
        self._labels: Any = None
        if labels is not None and self._label_column is None:
            self._labels = labels.copy() if isinstance(labels, pd.Series) else _listed(labels)
        with muted():  # the items are read again when the model is known
            dataset = as_dataset(self._items, _TITLE)
        if (
            isinstance(labels, pd.Series)
            and not self._from_file
            and not (names_pictures(labels.index) and dataset.files())
        ):
            _require_same_rows(self._table.index, labels.index)
        concepts, notes = read_annotations(self, dataset)
        self._names = list(concepts)
        for note in notes:
            warn(note)

    def __getitem__(self, name: str) -> Annotated:
        if name not in self._names:
            raise KeyError(f"The annotations have no concept {name!r}. {nearest(str(name), self._names)}")
        return Annotated(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Annotations of {len(self)} concepts: {', '.join(self._names[:12])}{', …' * (len(self) > 12)}"

    def _find(self, name: str | int) -> int:
        names = [str(column).strip() for column in self._table.columns]
        wanted = str(name).strip()
        alike = [i for i, other in enumerate(names) if other.casefold() == wanted.casefold()]
        if wanted not in names and len(alike) != 1:
            raise ValueError(f"labels={name!r} is no column of the annotations. {nearest(str(name), names)}")
        return names.index(wanted) if wanted in names else alike[0]


def _require_same_rows(table: pd.Index, labels: pd.Index) -> None:
    if (at := index_clash(table, labels)) is not None:
        raise ValueError(
            f"The labels have the row {labels.tolist()[at]!r} where the annotations have {table.tolist()[at]!r}. "
            "Pass labels.loc[table.index], or a list to go by position."
        )


def _with_text_marked(items: Any) -> Any:
    """Strings are paths if the first is a file or is named like a picture. No `preprocess` is at hand to tell."""
    if isinstance(items, list | tuple | pd.Series | np.ndarray) and len(items):
        first = next(iter(items))
        if isinstance(first, str) and not has_picture_suffix(first) and not os.path.isfile(os.path.expanduser(first)):
            return Texts(items)
    return items


def _as_frame(table: Any) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame | pd.Series | Mapping):
        raise TypeError(
            f"The annotations' table is a {type(table).__name__}. "
            "Pass a DataFrame with a named column for each concept, or the path of a CSV file."
        )
    return pd.DataFrame(table).copy()


def _listed(labels: Any) -> list[Any]:
    values = labels.to_numpy() if isinstance(labels, pd.DataFrame) else labels
    return [label.tolist() if hasattr(label, "tolist") else label for label in values]


def annotated_items(annotations: Annotations, preprocessor: Preprocessor) -> Dataset:
    items = as_dataset(annotations._items, _TITLE, preprocessor)
    folders = set(filter(None, items.folders or ()))
    names = list(preprocessor.arguments.class_names) or [str(index) for index in range(len(folders) + 1)]
    name_classes = set(folder_classes(folders, names).values()) - {None}
    return items if name_classes else replace(items, folders=None)


class Read(NamedTuple):
    concepts: dict[str, Attribute]  # with the table's rows in the order of the items
    notes: list[str]


def read_annotations(annotations: Annotations, items: Dataset) -> Read:
    table, labels = annotations._table, annotations._labels
    if len(items) > limits.CONCEPT_ITEMS:
        raise ValueError(f"There are {len(items):,} annotated items, over the limit of {limits.CONCEPT_ITEMS:,}.")
    if annotations._from_file and (items.files() or len(table) != len(items)):  # spreadsheets leave empty rows
        table = table[[not is_blank(cells) for cells in table.to_numpy()]]
    by_file = isinstance(labels, pd.Series) and names_pictures(labels.index) and items.files()
    if labels is not None and not by_file and len(labels) != len(table):
        raise ValueError(f"There are {len(labels):,} labels for the table's {len(table):,} rows. Give one for each.")

    def row(position: int) -> str:
        return f"line {table.index[position]}" if annotations._from_file else f"row {table.index.tolist()[position]!r}"

    ordered = not isinstance(annotations._items, str | os.PathLike | set)
    match = match_rows(items, table, row, ordered)
    if not annotations._from_file:
        require_same_order(items, table, "annotations")
    if annotations._label_column is not None:
        classes = table.iloc[match.rows, annotations._label_column].tolist()
    elif by_file:
        classes = labels.iloc[match_rows(items, labels.to_frame()[[]], "label {}".format, ordered).rows].tolist()
    elif labels is not None:
        listed = _listed(labels)
        classes = [listed[position] for position in match.rows]
    else:
        classes = _own_classes(items)
    if classes and is_blank(classes):
        raise ValueError("All the annotations' labels are blank. Fill them in, or leave out labels=.")
    rest = [place for place in range(table.shape[1]) if place not in (match.key, annotations._label_column)]
    columns, notes = _read_columns(table.iloc[match.rows, rest], lambda at: row(match.rows[at]), annotations._from_file)
    stacked = np.column_stack([column.codes for column in columns])
    attributes = Attributes([column.name for column in columns], stacked, read_classes(classes) if classes else None)
    concepts = {
        name: Attribute(attributes, place, level)
        for place, column in enumerate(columns)
        for name, level in column.levels.items()
    }
    return Read(concepts, [*match.notes, *notes])


def _own_classes(items: Dataset) -> list[Any] | None:
    """Joined datasets may each number their classes in their own way, so names are used where there are any."""
    if not items.labels:
        return list(items.folders) if items.folders else None
    labels, entries = _listed(items.read_labels()), items.entries or ()
    listings = {entry.listing for entry in entries}
    if len({tuple(listing.classes.items()) for listing in listings}) < 2:
        return labels
    return [
        entry.listing.classes.get(label, label) if entry.number in (None, label) else label
        for entry, label in zip(entries, labels, strict=True)
    ]


def _read_columns(table: pd.DataFrame, row: RowName, from_file: bool) -> tuple[list[Column], list[str]]:
    """Those that can be concepts, and a note on the others. Every column that is unclear is named in one error."""
    columns, passed_over, problems = list[Column](), list[str](), list[str]()
    for label, cells in table.items():
        name = " ".join(str(label).split())
        if _is_row_number(name, cells):
            continue
        if not name:
            passed_over.append("one column has no name")
            continue
        try:
            columns += read_column(name, cells, row, from_file)
        except NoConceptError as reason:
            passed_over.append(f"{name!r} {reason}")
        except ValueError as error:
            problems.append(str(error))
    for names in ([column.name for column in columns], [name for column in columns for name in column.levels]):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            problems.append(f"The annotations name {twice[0]!r} twice. Rename or remove one of the two columns.")
    if problems:
        raise ValueError("\n".join(dict.fromkeys(problems)))
    reasons = (
        f"{'; '.join(passed_over)}. To make a concept of one, turn it into yes and no, or give it the dtype category."
    )
    if not columns:
        found = f" that can be a concept: {reasons}" if passed_over else " besides file names and labels. Add some."
        raise ValueError(f"The annotations have no column{found}")
    return columns, [f"Some columns of the annotations are passed over: {reasons}"] if passed_over else []


def _is_row_number(name: str, column: pd.Series) -> bool:
    """Whether this is the index that pandas writes as a column with no name."""
    return bool(re.fullmatch(r"(Unnamed: \d+)?", name)) and column.is_unique and all(str(v).isdigit() for v in column)
