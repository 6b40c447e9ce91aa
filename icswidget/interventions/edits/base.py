"""Edits: one of the user's own, which is a function, columns to set or edited examples, and a ready-made one."""

import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch

from icswidget.data.dataset import Dataset
from icswidget.data.display import cell
from icswidget.data.modalities.tables import TABLES, as_table, row_like
from icswidget.data.modalities.text import PAIRS, TEXTS
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import as_sample, as_tensors
from icswidget.data.sources.reader import Texts
from icswidget.data.sources.streams import collect
from icswidget.data.tables.matching import index_clash
from icswidget.interventions.columns import column_name, columns_of, row_inputs
from icswidget.interventions.imputers.given import ConstantFill
from icswidget.interventions.intervention import Edited, EditError, Editing, Intervention, each_item, whole_table
from icswidget.interventions.regions import ColumnRegions
from icswidget.interventions.replacing import Replace
from icswidget.models.estimators import known_categories
from icswidget.models.reading import as_dataset
from icswidget.support.checks import nearest


class Edit:
    """A way to take a concept out of an example, so that its effect can be measured by running the model again.

    Pass it among the concepts of `ics.explore` or `ics.audit`, or the edits of `ics.intervene`. `ics.edits` has
    ready-made ones.

    Among several inputs, a mapping such as `{"age": 30}` sets a number, a row or a DataFrame's column, and "amounts[2]"
    names one value of a row.

    Args:
        how: What to do to each example. It is one of these:

            - A function of one item that returns it without the concept, and gives the same answer each time. It gets a
              copy of the item as you gave it: a file arrives as an RGB PIL picture, and a table's row as a Series.
              Several inputs arrive in their dict or tuple, without the label.
            - For a table, a mapping from columns to the values to set them to, such as `{"sex": "Male"}`.
            - The same examples in the same order, already edited, in any form that examples can take.

    Example:
        >>> def without_corner(picture):
        ...     picture.paste("grey", (0, 0, 4, 4))
        ...     return picture
        >>> ics.intervene(model, "photos/zebra", {"the stamp": ics.Edit(without_corner)}, preprocess=processor)
    """

    def __init__(self, how: Any) -> None:
        if how is None or isinstance(how, type):
            remedy = f"Call it first: {how.__name__}()." if how else "Pass a function, columns or edited examples."
            raise TypeError(f"An edit cannot be {how!r}. {remedy}")
        if isinstance(how, Edit):
            raise TypeError(f"{how!r} is an edit already. Use it as it is.")
        if isinstance(how, Mapping) and not how:
            raise ValueError("An edit's mapping is empty. Name a column and its new value.")
        if isinstance(how, Mapping) and any(isinstance(value, pd.Series) for value in how.values()):
            raise TypeError("An edit sets a column to one value. For a value in each row, pass table.assign(...).")
        columns = isinstance(how, Mapping) and not any(getattr(value, "ndim", 0) for value in how.values())
        self._values = dict(how) if columns else None
        self._how = collect(how, "the edited examples") if hasattr(how, "__next__") else how

    def __repr__(self) -> str:
        if self._values:
            return f"Edit({self._values})"
        if callable(self._how):
            return f"Edit({getattr(self._how, '__name__', 'a function')})"
        return "Edit(edited examples)"

    @property
    def _action(self) -> str | None:
        """What is done to an example, in a few words. Unless the edit `_removes`, they can follow "With"."""
        if self._values and len(self._values) > 2:
            return f"{len(self._values)} columns set"
        if self._values:
            return " and ".join(f"{column_name(name)} set to {cell(value)}" for name, value in self._values.items())
        return None

    @property
    def _removes(self) -> bool:
        """Whether it is known to take something out. One of the user's own may as well add or swap."""
        return False

    @property
    def _columns(self) -> list[str]:
        """The columns that it replaces."""
        return [column_name(name) for name in self._values or ()]

    @property
    def _listed(self) -> bool:
        """Whether it holds something for each example, and so fits those examples alone."""
        return not self._values and not callable(self._how)

    def _apply(self, editing: Editing) -> Edited:
        if self._values:
            return set_columns(editing, self._values)
        if callable(self._how):
            return each_item(editing, lambda index, loaded: _call(self._how, editing, index, loaded))
        return _already_edited(self._how, editing)


class ReadyMade(Edit):
    """A subclass is a dataclass whose fields are its arguments, which is all that a saved file keeps of it."""

    def __init__(self) -> None: ...

    @property
    def _removes(self) -> bool:
        return True

    @property
    def _columns(self) -> list[str]:
        return []

    @property
    def _listed(self) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class EditIntervention(Intervention):
    """An edit, with the name that its messages use."""

    name: str
    edit: Edit
    estimator: Any = None  # a model that encodes the columns itself, and so knows their categories

    def apply(self, dataset: Dataset, preprocessor: Preprocessor) -> Edited:
        categories = known_categories(preprocessor.preprocess or self.estimator)
        return self.edit._apply(Editing(self.name, dataset, preprocessor, categories))


def as_edit(how: Any) -> Edit:
    return how if isinstance(how, Edit) else Edit(how)


def set_columns(editing: Editing, values: Mapping[Any, Any]) -> Edited:
    """Give some columns one value each. Among several inputs, an input's name stands for all its columns."""
    inputs = row_inputs(editing.parts) if len(editing.parts) > 1 else {}
    by_column = {}
    for name, value in values.items():
        by_column.update(dict.fromkeys(inputs.get(name, [name]), value))
    table = columns_of(editing, by_column)
    for name, value in by_column.items():
        _require_possible(editing, table[name], value)
    return Replace(ColumnRegions(list(by_column)), ConstantFill(by_column)).in_columns(editing, table)


def _require_possible(editing: Editing, column: pd.Series, value: Any) -> None:
    """Refuse a value that the column cannot hold, as far as the column itself can tell."""
    start = f"The edit {editing.name!r} sets the column {column.name!r} to {value!r}"
    if not pd.api.types.is_scalar(value):
        raise TypeError(f"{start}. Give one value, or pass the edited table as ics.Edit(table).")
    if pd.isna(value):
        return
    if column.dtype.kind in "biuf" and not isinstance(value, numbers.Real) and not hasattr(value, "dtype"):
        raise TypeError(f"{start}, and that column holds numbers. Give a number.")
    if column.name in editing.categories:
        return  # the encoder knows better, and is asked later
    known = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else None
    if known is not None and value not in list(known):
        raise ValueError(f"{start}, which is none of its categories. {nearest(str(value), map(str, known))}")
    texts = [other for other in column.tolist() if isinstance(other, str)]
    if known is None and texts and value not in texts:
        if not isinstance(value, str):
            raise TypeError(f"{start}, and that column holds text, such as {texts[0]!r}. Give text.")
        if alike := [other for other in texts if other.strip().casefold() == value.strip().casefold()]:
            raise ValueError(f"{start}, which the examples spell {alike[0]!r}. Spell it as they do.")


def _call(function: Any, editing: Editing, index: int, loaded: Any) -> Any:
    """Call the user's function on a copy of an example, and check what it returns."""
    examples = editing.examples
    if examples.modality is TABLES:
        after = _call_on_row(function, examples, index, loaded)
    else:
        after = _call_on_item(function, editing, index, loaded)
    if difference := _other_kind(after, loaded, examples):
        raise EditError(
            f"The edit {editing.name!r} turned {examples.describe(index)}, a {examples.modality.name}, into "
            f"{difference}. It must return an item of the kind that it was given."
        )
    if examples.modality is TABLES:
        editing.require_known_categories(loaded, after)
    return after


def _call_on_row(function: Any, examples: Dataset, index: int, loaded: pd.DataFrame) -> Any:
    try:
        after = function(examples.as_given(index, loaded).astype(object).iloc[0].copy())
    except Exception as error:
        try:  # it may be written for a table, as with `assign`
            after = function(examples.as_given(index, loaded))
        except Exception:
            raise error from None
    return row_like(after, loaded) if isinstance(after, pd.Series | Mapping) else after


def _call_on_item(function: Any, editing: Editing, index: int, loaded: Any) -> Any:
    examples = editing.examples
    item = examples.as_given(index, loaded)
    try:
        after = examples.packing.from_given(function(item))
    except AttributeError as error:
        raise EditError(
            f"The edit {editing.name!r} failed on {examples.describe(index)}: AttributeError: {error}. An edit "
            f"gets each example in the form in which you gave it, which here is {type(item).__name__}."
        ) from error
    if isinstance(after, dict) and isinstance(loaded, dict):
        return {key: _number_like(part, loaded.get(key)) for key, part in after.items()}
    return after


def _number_like(new: Any, old: Any) -> Any:
    """An age of 30 in the place of a float is a float."""
    floats = isinstance(old, torch.Tensor) and old.is_floating_point()
    return old.new_tensor(new) if floats and isinstance(new, int | float) else new


def _other_kind(after: Any, before: Any, examples: Dataset) -> str | None:
    """How an edited item differs in kind from the loaded one, if it does."""
    modality = examples.modality
    if (
        isinstance(after, os.PathLike)
        or isinstance(after, str) != (modality is TEXTS)
        or not modality.holds(after, True)
    ):
        return "None" if after is None else f"a {type(after).__name__} {getattr(after, 'dtype', '')}".strip()
    if modality is TABLES and set(after.columns) != set(before.columns):
        return f"a row that differs in the columns {sorted(map(str, set(after.columns) ^ set(before.columns)))}"
    if isinstance(before, dict) and (not isinstance(after, Mapping) or set(after) != set(before)):
        return f"one with the parts {list(after)}" if isinstance(after, Mapping) else f"a {type(after).__name__}"
    if modality.model_ready:
        sample = as_sample(as_tensors(after))
        if _form(sample) != _form(as_sample(before)):
            return ", ".join(f"{key} {tuple(value.shape)} {value.dtype}".strip() for key, value in sample.items())
    return None


def _form(sample: Mapping[str, torch.Tensor]) -> dict[str, tuple[int, bool]]:
    return {key: (value.ndim, value.is_floating_point()) for key, value in sample.items()}


def read_edited(how: Any, name: str, preprocessor: Preprocessor, text: bool = False) -> Dataset:
    """The examples that the user has edited, as a dataset. `text` says that strings are texts, and not paths."""
    if text and isinstance(how, list | tuple | pd.Series):
        for index, item in enumerate(how):
            if not isinstance(item, str) and not PAIRS.holds(item, True):
                raise TypeError(f"Item {index} of the edit {name!r} is {item!r}. Give a text for each example.")
        how = Texts(how)
    return as_dataset(how, f"the edit {name!r}", preprocessor)


def _already_edited(how: Any, editing: Editing) -> Edited:
    examples = editing.examples
    edited = read_edited(how, editing.name, editing.preprocessor, examples.modality in (TEXTS, PAIRS))
    editing.require_one_each(len(edited), "edited examples")
    edited.require_order("the examples")
    if edited.modality.name != examples.modality.name:
        raise TypeError(
            f"The edit {editing.name!r} holds {edited.modality.name}s, and {examples.describe(0)} is a "
            f"{examples.modality.name}. Give the edited examples in the same form as the examples."
        )
    index = _first_misplaced(examples, edited)
    if index is not None:
        raise ValueError(
            f"The edit {editing.name!r} has {edited.names[index]!r} in the place of {examples.describe(index)}. "
            "Put the edited examples in the same order, and give them the same names or index."
        )
    if examples.modality is TABLES:
        editing.preprocessor.align(examples.load(0), examples.describe(0))
        return whole_table(editing, editing.preprocessor.align(as_table(edited), edited.title))
    return each_item(editing, lambda index, loaded: _call(lambda _: edited.load(index), editing, index, loaded))


def _first_misplaced(examples: Dataset, edited: Dataset) -> int | None:
    """The first position at which the names show that the edited examples are in another order."""
    if examples.table is not None and edited.table is not None:
        return index_clash(examples.table.index, edited.table.index)
    ours = [os.path.splitext(name)[0] for name in examples.names]
    theirs = [os.path.splitext(name)[0] for name in edited.names]
    if examples.modality in (TEXTS, PAIRS) or sorted(ours) != sorted(theirs):
        return None
    return next((index for index, name in enumerate(ours) if name != theirs[index]), None)
