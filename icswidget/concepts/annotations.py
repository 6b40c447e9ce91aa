"""Concepts from a table of attributes."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icswidget.inputs.attributes import Attribute, Attributes, is_blank, read_classes, read_column
from icswidget.inputs.feeder import Feeder
from icswidget.inputs.matching import index_clash, match_rows, require_same_order
from icswidget.inputs.modalities.text import is_pair
from icswidget.inputs.pictures import has_picture_suffix
from icswidget.inputs.reading import Texts, as_source
from icswidget.inputs.sources import Source
from icswidget.inputs.spreadsheets import read_csv
from icswidget.inputs.streams import collect
from icswidget.support import limits
from icswidget.support.checks import nearest
from icswidget.support.progress import muted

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
            categories gives a concept for each, named like "sex=Female".
        labels: The name of the column with each item's class, or a class for each row. Give it when the class is a
            thing in the item apart from its attributes, such as the animal in a photograph. By default the items' own
            labels are used, if they have any.

    Example:
        >>> annotations = ics.Annotations("annotated/", "attributes.csv", labels="animal")
        >>> list(annotations)
        ['striped', 'outdoors']
        >>> concepts = {**annotations, "colour": ics.edits.Greyscale()}
        >>> ics.explore(model, "photos/zebra", concepts, preprocess=processor)
    """

    def __init__(self, items: Any, table: Any, labels: Any = None) -> None:
        self._items = _with_text_marked(collect(items, _TITLE) if hasattr(items, "__next__") else items)
        self._from_file = isinstance(table, str | os.PathLike)
        self._table = read_csv(table) if self._from_file else _as_frame(table)
        self._label_column = self._find(labels) if isinstance(labels, str | int) else None
        self._labels = None if labels is None or self._label_column is not None else _listed(labels)
        indexed = isinstance(labels, pd.Series) and not self._from_file
        if indexed and (at := index_clash(self._table.index, labels.index)) is not None:
            raise ValueError(
                f"The labels have the row {labels.index.tolist()[at]!r} where the annotations have "
                f"{self._table.index.tolist()[at]!r}. Pass labels.loc[table.index], or a list to go by position."
            )
        with muted():  # the items are read again when the model is known
            self._names = list(read_annotations(self, as_source(self._items, _TITLE)))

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


def _with_text_marked(items: Any) -> Any:
    """Strings are paths if the first is a file or is named like a picture. No `preprocess` is at hand to tell."""
    if isinstance(items, list | tuple | pd.Series | np.ndarray) and len(items):
        first = next(iter(items))
        if isinstance(first, str) and not has_picture_suffix(first) and not os.path.isfile(os.path.expanduser(first)):
            return Texts(items)
        if is_pair(first) and not has_picture_suffix(first[0]):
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


def annotated_items(annotations: Annotations, feeder: Feeder) -> Source:
    return as_source(annotations._items, _TITLE, feeder)


def read_annotations(annotations: Annotations, items: Source) -> dict[str, Attribute]:
    """Each concept by name, with the table's rows in the order of `items`."""
    table, labels, paths = annotations._table, annotations._labels, _paths(annotations._items, items)
    if len(items) > limits.CONCEPT_ITEMS:
        raise ValueError(f"There are {len(items):,} annotated items, over the limit of {limits.CONCEPT_ITEMS:,}.")
    if annotations._from_file and (paths or len(table) != len(items)):  # spreadsheets leave rows of empty cells
        table = table[[not is_blank(cells) for cells in table.to_numpy()]]
    if labels is not None and len(labels) != len(table):
        raise ValueError(f"There are {len(labels):,} labels for the table's {len(table):,} rows. Give one for each.")

    def row(position: int) -> str:
        return f"line {table.index[position]}" if annotations._from_file else f"row {table.index.tolist()[position]!r}"

    ordered = not isinstance(annotations._items, str | os.PathLike | set)
    rows, key = match_rows(items, paths, table, row, ordered)
    if not annotations._from_file:
        require_same_order(items, table, "annotations")
    if annotations._label_column is not None:
        labels = table.iloc[:, annotations._label_column].tolist()
    if labels is not None and is_blank(labels):
        raise ValueError("All the annotations' labels are blank. Fill them in, or leave out labels=.")
    classes = _listed(items.labels) if labels is None and items.labels else labels and [labels[i] for i in rows]
    columns, concepts = dict[str, Any](), dict[str, tuple[int, int]]()
    for position, (label, column) in enumerate(table.items()):
        name = " ".join(str(label).split())
        if position in (key, annotations._label_column) or _is_row_number(name, column):
            continue
        if not name:
            raise ValueError(f"Column {position + 1} of the annotations has no name. Name it, or remove it.")
        codes, levels = read_column(name, column, row)
        if twice := [other for other in levels if other in concepts] or [name] * (name in columns):
            raise ValueError(f"The annotations name {twice[0]!r} twice. Rename or remove one of the two columns.")
        concepts |= {concept: (len(columns), level) for concept, level in levels.items()}
        columns[name] = codes[rows]
    if not columns:
        raise ValueError("The annotations have no column besides file names and labels. Add one for each concept.")
    stacked = np.column_stack(list(columns.values()))
    attributes = Attributes(list(columns), stacked, read_classes(classes) if classes else None)
    return {name: Attribute(attributes, *place) for name, place in concepts.items()}


def _paths(given: Any, items: Source) -> list[Path] | None:
    """The items' files. A data set in the manner of torchvision's `ImageFolder` lists them as `samples`."""
    samples = getattr(given, "samples", None)
    if isinstance(samples, list) and len(samples) == len(items) and isinstance(samples[0], tuple):
        files = [Path(path) if isinstance(path, str | os.PathLike) else None for path, *_ in samples]
    else:
        files = [items.file(index) for index in range(len(items))] if items.file(0) else [None]
    return None if None in files else [file for file in files if file]


def _is_row_number(name: str, column: pd.Series) -> bool:
    """Whether this is the index that pandas writes as a column with no name."""
    return bool(re.fullmatch(r"(Unnamed: \d+)?", name)) and column.is_unique and all(str(v).isdigit() for v in column)
