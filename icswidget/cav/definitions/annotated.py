"""Concepts given by the columns of a table of annotations. They share one reading of its items."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from icswidget.cav.definitions.base import CavConcept, Training
from icswidget.cav.definitions.probed import probe_directions
from icswidget.cav.directions import Directions, Untested
from icswidget.cav.probes import TooFewItemsError
from icswidget.data.dataset import Dataset
from icswidget.data.pictures import has_picture_suffix
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.sources.reader import Texts
from icswidget.data.sources.streams import collect
from icswidget.data.tables.attributes import (
    Attribute,
    Attributes,
    CodedColumn,
    NoConceptError,
    is_blank,
    read_classes,
    read_column,
)
from icswidget.data.tables.matching import RowName, index_clash, match_rows, names_pictures, require_same_order
from icswidget.data.tables.spreadsheets import as_pandas, read_csv
from icswidget.models.classes import folder_classes
from icswidget.models.reading import as_dataset
from icswidget.support import limits
from icswidget.support.checks import nearest
from icswidget.support.progress import muted, warn

_TITLE = "the annotated items"
_NAMES_SHOWN = 12  # in the repr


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

    A column is read by what it holds:

    - 0/1, -1/1, yes/no, y/n, true/false or t/f make one concept, with the column's name.
    - A few other words, or anything with the dtype `category`, make a concept of each category, such as "sex=Female".
      To take it out means to give the item the other categories, each as often as it occurs. Case and a final full stop
      are ignored, unless the dtype is `category`.
    - Lists, such as "Effusion|Mass", make a concept of each listed thing. Semicolons and commas separate too, if what
      they join also stands alone in other cells.
    - An empty cell, "NA", "n/a", "NaN", "null" or "?" is not known, and the item is left out for that concept alone.
      "NA" is a category in a DataFrame, and in a file beside codes such as "EU".
    - File names match rows to files, in any order, with or without the folder and the suffix. A file with no row is an
      error.
    - Ids, remarks, measurements and columns of one value are passed over, with a note. To use one, compare it with a
      threshold, or give it the dtype `category`.
    - -1 beside 0 or blanks, only 1 and blanks, or a slip among yes and no is an error.

    A CSV file may be in UTF-8, UTF-16 or a usual Windows code page. A code page does not state itself, so outside
    Western European languages check the concepts' names, or save as UTF-8. Commas, semicolons, tabs, bars or spaces may
    separate its cells. Titles above the columns' names, Excel's `sep=` line, and empty rows and columns are passed
    over.

    With no `negatives`, a fifth of the annotated items makes the baseline, and the rest serve as negatives for other
    concepts.

    Args:
        items: The annotated items, best a few hundred of the same kind as the examples, in any form that examples take.
        table: A DataFrame, or the path of a CSV file. Rows are matched to files by a column of file names, and to other
            items by position. Rows for files that are not there are passed over and named in a note.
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
        items = as_pandas(items)
        table = as_pandas(table)
        labels = as_pandas(labels)
        self._items = _with_text_marked(collect(items, _TITLE) if hasattr(items, "__next__") else items)
        self._from_file = isinstance(table, str | os.PathLike)
        self._table = read_csv(table) if self._from_file else _as_frame(table)
        self._label_column: int | None = None
        self._labels: Any = None
        if isinstance(labels, str | int):
            self._label_column = _find_label_column(self._table, labels)
        elif isinstance(labels, pd.Series):
            self._labels = labels.copy()
        elif labels is not None:
            self._labels = _listed(labels)

        with muted():  # the items are read again when the model is known
            dataset = as_dataset(self._items, _TITLE)
        if isinstance(labels, pd.Series) and not self._from_file and not _are_by_file(labels, dataset):
            _require_same_rows(self._table.index, labels.index)
        concepts, notes = read_annotations(self, dataset)
        self._names = dict.fromkeys(concepts)
        for note in notes:
            warn(note)

    def __getitem__(self, name: str) -> Annotated:
        if name not in self._names:
            raise KeyError(f"The annotations have no concept {name!r}. {nearest(str(name), list(self._names))}")
        return Annotated(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        shown = list(self._names)[:_NAMES_SHOWN]
        if len(self) > _NAMES_SHOWN:
            shown.append("…")
        return f"Annotations of {len(self)} concepts: {', '.join(shown)}"


def _with_text_marked(items: Any) -> Any:
    """Take strings for paths if the first is a file or is named like a picture. No `preprocess` is at hand to tell."""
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


def _find_label_column(table: pd.DataFrame, name: str | int) -> int:
    names = [str(column).strip() for column in table.columns]
    wanted = str(name).strip()
    if wanted in names:
        return names.index(wanted)
    alike = [position for position, other in enumerate(names) if other.casefold() == wanted.casefold()]
    if len(alike) != 1:
        raise ValueError(f"labels={name!r} is no column of the annotations. {nearest(str(name), names)}")
    return alike[0]


def _listed(labels: Any) -> list[Any]:
    values = labels.to_numpy() if isinstance(labels, pd.DataFrame) else labels
    return [label.tolist() if hasattr(label, "tolist") else label for label in values]


def _are_by_file(labels: Any, items: Dataset) -> bool:
    """Tell whether the labels are indexed by the names of the items' files."""
    return isinstance(labels, pd.Series) and names_pictures(labels.index) and bool(items.files())


def _require_same_rows(table: pd.Index, labels: pd.Index) -> None:
    at = index_clash(table, labels)
    if at is not None:
        raise ValueError(
            f"The labels have the row {labels.tolist()[at]!r} where the annotations have {table.tolist()[at]!r}. "
            "Pass labels.loc[table.index], or a list to go by position."
        )


def annotated_items(annotations: Annotations, preprocessor: Preprocessor) -> Dataset:
    """Read the items for a model. Their subfolders are kept only if some are named for its classes."""
    items = as_dataset(annotations._items, _TITLE, preprocessor)
    folders = set(filter(None, items.folders or ()))
    names = list(preprocessor.arguments.class_names) or [str(index) for index in range(len(folders) + 1)]
    if any(index is not None for index in folder_classes(folders, names).values()):
        return items
    return replace(items, folders=None)


class MatchedAnnotations(NamedTuple):
    concepts: dict[str, Attribute]  # with the table's rows in the order of the items
    notes: list[str]


def read_annotations(annotations: Annotations, items: Dataset) -> MatchedAnnotations:
    """Match the table's rows to the items, and read its columns as concepts."""
    if len(items) > limits.CONCEPT_ITEMS:
        raise ValueError(f"There are {len(items):,} annotated items, over the limit of {limits.CONCEPT_ITEMS:,}.")
    table = annotations._table
    labels = annotations._labels
    from_file = annotations._from_file
    if from_file and (items.files() or len(table) != len(items)):  # spreadsheets leave empty rows
        table = table[[not is_blank(cells) for cells in table.to_numpy()]]
    if labels is not None and len(labels) != len(table) and not _are_by_file(labels, items):
        raise ValueError(f"There are {len(labels):,} labels for the table's {len(table):,} rows. Give one for each.")
    index = table.index.tolist()

    def row_name(position: int) -> str:
        return f"line {index[position]}" if from_file else f"row {index[position]!r}"

    match = match_rows(items, table, row_name, _has_order(annotations._items))
    if not from_file:
        require_same_order(items, table, "annotations")
    classes = _classes_of(annotations, items, table, match.rows)

    rest = [position for position in range(table.shape[1]) if position not in (match.key, annotations._label_column)]
    columns, notes = _read_columns(table.iloc[match.rows, rest], lambda item: row_name(match.rows[item]), from_file)
    attributes = Attributes(
        columns=[column.name for column in columns],
        codes=np.column_stack([column.codes for column in columns]),
        labels=read_classes(classes) if classes else None,
    )
    concepts = {}
    for position, column in enumerate(columns):
        for name, level in column.levels.items():
            concepts[name] = Attribute(attributes, position, level)
    return MatchedAnnotations(concepts, [*match.notes, *notes])


def _has_order(source: Any) -> bool:
    """Tell whether the user chose the order of the items, so that rows can be matched to them by position."""
    return not isinstance(source, str | os.PathLike | set)


def _classes_of(annotations: Annotations, items: Dataset, table: pd.DataFrame, rows: list[int]) -> list[Any] | None:
    """Give each item's label: from the table, from the argument, or else its own."""
    labels = annotations._labels
    if annotations._label_column is not None:
        classes = table.iloc[rows, annotations._label_column].tolist()
    elif _are_by_file(labels, items):
        match = match_rows(items, labels.to_frame()[[]], "label {}".format, _has_order(annotations._items))
        classes = labels.iloc[match.rows].tolist()
    elif labels is not None:
        listed = _listed(labels)
        classes = [listed[row] for row in rows]
    else:
        classes = _own_classes(items)
    if classes and is_blank(classes):
        raise ValueError("All the annotations' labels are blank. Fill them in, or leave out labels=.")
    return classes


def _own_classes(items: Dataset) -> list[Any] | None:
    """Joined datasets may each number their classes in their own way, so names are used where there are any."""
    if not items.labels:
        return list(items.folders) if items.folders else None
    labels = _listed(items.read_labels())
    entries = items.entries or ()
    listings = {entry.listing for entry in entries}
    if len({tuple(listing.classes.items()) for listing in listings}) < 2:
        return labels
    return [
        entry.listing.classes.get(label, label) if entry.number in (None, label) else label
        for entry, label in zip(entries, labels, strict=True)
    ]


def _read_columns(table: pd.DataFrame, row_name: RowName, from_file: bool) -> tuple[list[CodedColumn], list[str]]:
    """Give those that can be concepts, and a note on the others. Every column that is unclear is named in one error."""
    columns: list[CodedColumn] = []
    passed_over: list[str] = []
    problems: list[str] = []
    for heading, cells in table.items():
        name = " ".join(str(heading).split())
        if _is_row_number(name, cells):
            continue
        if not name:
            passed_over.append("one column has no name")
            continue
        try:
            columns += read_column(name, cells, row_name, from_file)
        except NoConceptError as reason:
            passed_over.append(f"{name!r} {reason}")
        except ValueError as error:
            problems.append(str(error))
    problems += _repeated_names(columns)
    if problems:
        raise ValueError("\n".join(dict.fromkeys(problems)))

    if not passed_over:
        if not columns:
            raise ValueError("The annotations have no column besides file names and labels. Add some.")
        return columns, []
    remedy = "To make a concept of one, turn it into yes and no, or give it the dtype category."
    reasons = f"{'; '.join(passed_over)}. {remedy}"
    if not columns:
        raise ValueError(f"The annotations have no column that can be a concept: {reasons}")
    return columns, [f"Some columns of the annotations are passed over: {reasons}"]


def _repeated_names(columns: list[CodedColumn]) -> list[str]:
    """Give a message on the first name that two columns share, and on the first that two concepts share."""
    column_names = Counter(column.name for column in columns)
    concept_names = Counter(chain.from_iterable(column.levels for column in columns))
    problems = []
    for counts in (column_names, concept_names):
        if twice := [name for name, count in counts.items() if count > 1]:
            problems.append(f"The annotations name {twice[0]!r} twice. Rename or remove one of the two columns.")
    return problems


def _is_row_number(name: str, column: pd.Series) -> bool:
    """Tell whether this is the index that pandas writes as a column with no name."""
    is_unnamed = bool(re.fullmatch(r"(Unnamed: \d+)?", name))
    return is_unnamed and column.is_unique and all(str(cell).isdigit() for cell in column)


@dataclass(eq=False)
class _ReadTable:
    """Annotations that have been matched with their items, as one model reads them."""

    annotations: Annotations
    items: Dataset
    later: "_ReadTable | None" = None  # of the items as they were when they were last seen to have changed

    def __post_init__(self) -> None:
        self.attributes, notes = read_annotations(self.annotations, self.items)
        self.items = replace(self.items, remarks=tuple(dict.fromkeys([*self.items.remarks, *notes])))

    def renewed(self) -> "_ReadTable":
        if self.later is None and (items := self.items.renewed()) is not self.items:
            self.later = _ReadTable(self.annotations, items if self.items.folders else replace(items, folders=None))
        return self.later.renewed() if self.later else self


@dataclass(frozen=True, eq=False)
class AnnotatedConcept(CavConcept):
    key: str = ""  # its name in the annotations
    table: _ReadTable | None = field(default=None, repr=False)

    @classmethod
    def of(cls, table: _ReadTable, key: str) -> Self:
        if key not in table.attributes:
            raise ValueError(f"The annotated items no longer match the concept {key!r}. Make the Annotations again.")
        return cls(table.items, attribute=table.attributes[key], key=key, table=table)

    @classmethod
    def parse(cls, name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool) -> Self | None:
        if isinstance(given, Annotations):
            raise TypeError(
                f"The concept {name!r} is a whole table of annotations. Pass that as concepts itself, spread it among "
                "others as {**annotations, ...}, or choose one concept as annotations[name]."
            )
        given = read_together({name: given}, preprocessor)[name]
        return given if isinstance(given, cls) else None

    def renewed(self) -> Self:
        assert self.table is not None
        table = self.table.renewed()
        return self if table is self.table else self.of(table, self.key)

    def directions(self, training: Training) -> Directions | Untested:
        assert self.attribute is not None
        has = self.attribute.has
        having, lacking = (training.items.take(np.flatnonzero(has == side), [training.space]) for side in (1, 0))
        try:
            directions = probe_directions(training, having, lacking, training.in_baseline)
        except TooFewItemsError:
            return Untested("too few different items have it, or lack it, to find its direction")
        if not directions:
            return directions
        # Equal rows are natural in a data set, so only a shortage is worth a warning.
        notes = tuple(note for note in directions.notes if "duplicates" not in note)
        return replace(directions, notes=notes)


def read_together(concepts: Mapping[str, Any], preprocessor: Preprocessor) -> dict[str, Any]:
    """Read those of the concepts that come from annotations, each table once. The others stay as they are."""
    tables: dict[int, _ReadTable] = {}
    parsed = dict(concepts)
    for name, given in concepts.items():
        if isinstance(given, Annotated):
            annotations = given.annotations
            if id(annotations) not in tables:
                tables[id(annotations)] = _ReadTable(annotations, annotated_items(annotations, preprocessor))
            parsed[name] = AnnotatedConcept.of(tables[id(annotations)], given.name)
    return parsed
