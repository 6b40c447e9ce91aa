"""Outputs that name their classes: `{class: score}` rows, lists of `{"label", "score"}`, and DataFrames."""

import numbers
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from icswidget.support.wording import first_few


class NamedScores:
    """Turns such outputs into arrays whose columns are always in one order.

    That is the order of the user's `class_names`, or else the model's own. Where the model has none, as when each row
    is sorted by its scores, the classes are sorted by name.
    """

    def __init__(self, class_names: Collection[str]) -> None:
        self.classes: list[Any] | None = None  # None for a model whose outputs name no classes
        self.has_open_order = False  # the order is that of the first row, which other rows may not share
        self._class_names = list(class_names)
        self._order_varied = False

    def table(self, output: Any) -> Any:
        """Any other output is returned as it is."""
        if isinstance(output, pd.DataFrame) and output.columns.is_unique:
            return self._from_frame(output)
        if not isinstance(output, list | tuple) or not output:
            return output
        if all(map(_is_labelled_score, output)):
            raise ValueError(
                "The model returns one label and its score for each input, and the score of every class is needed. "
                "Call the pipeline with top_k=None, or pass the pipeline itself."
            )
        if all(isinstance(row, list) and row and all(map(_is_labelled_score, row)) for row in output):
            return self._from_rows([{entry["label"]: entry["score"] for entry in row} for row in output], ranked=True)
        if all(isinstance(row, Mapping) for row in output):
            return self._from_rows(output, ranked=False)
        return output

    def names(self, count: int) -> list[Any] | None:
        """For `count` classes. A lone score is that of a binary model's second class."""
        if self.classes is None or len(self.classes) == count:
            return self.classes
        (name,) = self.classes
        return [f"not {name}", name] if isinstance(name, str) else None

    def settle_order(self) -> bool:
        """After rows from all over the examples have been seen. Says whether the order has changed."""
        self.has_open_order = False
        if self._order_varied:
            self.classes = _sorted(self.classes or [])
        return self._order_varied

    def _from_frame(self, frame: pd.DataFrame) -> Any:
        columns = frame.columns.tolist()
        if self.classes is None:
            self.classes = self._in_given_order(columns) or columns
        self._require_classes(columns)
        return frame[self.classes].to_numpy()

    def _from_rows(self, rows: Collection[Mapping[Any, Any]], ranked: bool) -> Any:
        if self.classes is None:
            self.classes = self._first_order(list(next(iter(rows))), ranked)
        for row in rows:
            if (keys := list(row)) != self.classes:
                self._require_classes(keys)
                self._order_varied = True
        try:
            return np.array([[float(row[key]) for key in self.classes] for row in rows])
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The model returns rows with the keys {first_few(list(map(repr, self.classes)))}, and not all their "
                "values are numbers. Wrap it to return {class: probability} for each input."
            ) from error

    def _first_order(self, keys: list[Any], ranked: bool) -> list[Any]:
        if given := self._in_given_order(keys):
            return given
        if all(isinstance(key, numbers.Integral) for key in keys):
            return sorted(keys)
        if ranked and all(re.fullmatch(r"LABEL_\d+", str(key)) for key in keys):  # Hugging Face's names for indices
            return _sorted(keys)
        if self._class_names:
            raise ValueError(
                f"The model names its classes {first_few(list(map(repr, keys)))}, and class_names has "
                f"{first_few(list(map(repr, self._class_names)))}. Give the model's own names, or leave it out."
            )
        self.has_open_order = not ranked
        return _sorted(keys) if ranked else keys

    def _in_given_order(self, keys: list[Any]) -> list[Any] | None:
        """None unless `class_names` has just these classes."""
        for spelling in (str, lambda key: str(key).casefold()):
            by_name = {spelling(key): key for key in keys}
            names = list(map(spelling, self._class_names))
            if len(by_name) == len(keys) and sorted(by_name) == sorted(names):
                return [by_name[name] for name in names]
        return None

    def _require_classes(self, keys: list[Any]) -> None:
        if odd := set(keys) ^ set(self.classes or ()):
            raise ValueError(
                f"The model gives a score for {first_few(list(map(repr, _sorted(odd))))} for some inputs and not for "
                "others. Make it give one for every class, as a Hugging Face pipeline does with top_k=None."
            )


def _is_labelled_score(entry: Any) -> bool:
    return isinstance(entry, Mapping) and "label" in entry and "score" in entry


def _sorted(keys: Collection[Any]) -> list[Any]:
    """By name, with the numbers in a name read as numbers."""
    return sorted(keys, key=lambda key: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(key)))
