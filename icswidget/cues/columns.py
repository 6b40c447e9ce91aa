"""Cues of tables: a column's values, and whether it has any.

A column of free text, arrays or files is the subject, and is never flagged. Flags, codes and gaps that each give a
class away are also swapped together, since a model can do without any one copy of a leak.

Gaps are a cue of their own, named like "missing values in income", where their shares differ by 20 points. Each row
then gets only its donor's gap, or its lack of one.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from icswidget.cues.column_screening import columns_to_test
from icswidget.cues.cue import Change, Changes, Cue, Exchange, Kind
from icswidget.cues.markers import Marker, Relation, Shares, find_marker
from icswidget.cues.rows import PlainRow, Rows
from icswidget.cues.survey import Contrast, Sides, Survey, dealt, paired
from icswidget.interventions.columns import column_name
from icswidget.models.model import Model
from icswidget.support.records import Index
from icswidget.support.statistics import Array
from icswidget.support.wording import first_few, listed

_LEAST_GAP = 0.15  # between the shares of a class and of the others that have some values, for those to be named
_LEAST_MISSING_GAP = 0.2
_EXCLUSIVE_IF_MEASURED = 0.45  # the far end of an honest measurement can hold much of one class, and little else
_MANY_EXCLUSIVE = 3  # columns. Where as many measurements each give a class away, the classes simply lie far apart
_FEW_CLASSES = 3  # among more, some class lies at the far end of any measurement
_NAMED = 3  # of the columns that are swapped together
_SAMPLES = 16  # values that are kept of each side
_EMPTY = {"", "0", "0.0", "-1", "-", "?", "false", "n", "n/a", "na", "no", "none", "null", "other", "unknown"}


class _OfColumn(Cue, frozen=True, kw_only=True):
    """With no samples of its own, it borrows the values of the examples that it is swapped between."""

    column: str
    samples: tuple[list[PlainRow], list[PlainRow]] | None = None  # values of its class's rows, and of the others'

    kind = Kind.COLUMN

    def sides(self, survey: Survey, contrast: Contrast) -> Sides:
        """The swap learns nothing from the fitted examples, so they fill up a small class."""
        own = contrast.all.own[: survey.sizes.swapped]
        return Sides(own, contrast.all.others[: max(len(own), len(contrast.held_out.others))])

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def _lenders(self, survey: Survey, donors: dict[int, int]) -> dict[int, int]:
        """Say whose value each row gets, if it is to be like its donor."""
        return donors

    def _borrowing(self, survey: Survey, donors: dict[int, int]) -> Change:
        rows = survey.rows
        lenders = self._lenders(survey, donors)
        places = {index: place for place, index in enumerate(lenders)}
        columns = map(rows.column, self.columns)
        values = {column: rows.values(column, list(lenders.values())).tolist() for column in columns}
        return lambda index: {column: drawn[places[index]] for column, drawn in values.items()}

    def _setting(self, rows: Rows, examples: list[int], samples: Sequence[PlainRow]) -> Change:
        return paired(examples, [rows.cells(self.columns, sample) for sample in samples]).__getitem__

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """The control's values are other ones of the row's own class."""
        rows = survey.rows
        own, others = sides
        control = self._borrowing(survey, _classmates(survey, [*own, *others]))
        if self.samples:
            inside, outside = self.samples
            control = self._setting(rows, others, outside) if len(survey.classes) == 2 else control
            taken = Changes(own, self._setting(rows, own, outside), self._setting(rows, own, inside))
            return Exchange(rows, taken, Changes(others, self._setting(rows, others, inside), control))
        taken = Changes(own, self._borrowing(survey, paired(own, others)), control)
        return Exchange(rows, taken, Changes(others, self._borrowing(survey, paired(others, own)), control))

    def without_samples(self) -> Self:
        return self.replace(samples=None)


class ColumnCue(_OfColumn, frozen=True, tag="column"):
    marker: Marker | None  # the values that go with a class, if any do
    marked: Index  # that class. Of two, it may be the other one
    gives_away: bool  # few examples of other classes have those values
    is_content: bool  # a cell is a whole text, array or file, and so is the subject
    others: Sequence[str] = ()  # further columns that are swapped with it, since each could stand in for the rest

    @property
    def columns(self) -> list[str]:
        return [self.column, *self.others]

    @property
    def is_subject(self) -> bool:
        return self.is_content

    @property
    def is_plain_column(self) -> bool:
        return not self.gives_away

    def may_be_natural(self, surroundings_differ: bool) -> bool:
        return self.is_plain_column

    def with_samples(self, survey: Survey, model: Model, sides: Sides) -> Self:
        if self.is_content:
            return self
        own, others = (survey.rows.plain(self.columns, side[:_SAMPLES]) for side in sides)
        return self.replace(samples=(own, others))

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        if self.marker is None:
            return np.full(len(examples), np.nan)
        return self.marker.holds(survey.rows.values(survey.rows.column(self.column), examples)).astype(float)


class MissingCue(_OfColumn, frozen=True, tag="missing"):
    shares: Shares

    @property
    def specificity(self) -> float:
        """The swap of the whole column takes in this one, and its finding names the gaps too."""
        return 0.75

    def _lenders(self, survey: Survey, donors: dict[int, int]) -> dict[int, int]:
        """A row gets only its donor's gap, or lack of one. A gap is filled from its own class, if that has values."""
        is_missing = survey.rows.table[survey.rows.column(self.column)].isna().to_numpy()
        lenders = {index: donor if is_missing[donor] != is_missing[index] else index for index, donor in donors.items()}
        for _, members in pd.Series(list(donors)).groupby(survey.labels[list(donors)]):
            known = [index for index in members if not is_missing[index]]
            to_fill = [index for index in members if is_missing[index] and not is_missing[donors[index]]]
            lenders |= paired(to_fill, known)
        return lenders

    def with_samples(self, survey: Survey, model: Model, sides: Sides) -> Self:
        """Its class has the gap. What fills one comes from both sides, so that the value itself speaks for neither."""
        rows = survey.rows
        column = rows.column(self.column)
        known = [np.compress(rows.values(column, side).notna(), side).tolist() for side in sides]
        gaps = [index for index in sides.own if index not in known[0]]
        if rows.holds_content(column) or not gaps or not any(known):
            return self
        return self.replace(
            samples=(rows.plain(self.columns, gaps[:1]), rows.plain(self.columns, dealt(known, _SAMPLES)))
        )

    def _setting(self, rows: Rows, examples: list[int], samples: Sequence[PlainRow]) -> Change:
        """A row changes only if it gains a gap or loses one."""
        column = rows.column(self.column)
        values = rows.table[column]
        setting = super()._setting(rows, examples, samples)
        is_gap = pd.isna(samples[0][0])
        return lambda index: {column: values.iat[index]} if pd.isna(values.iat[index]) == is_gap else setting(index)

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        return survey.rows.values(survey.rows.column(self.column), examples).isna().to_numpy(float)


def _classmates(survey: Survey, examples: list[int]) -> dict[int, int]:
    """Pair each with the next of these examples that is of its class."""
    pairs: dict[int, int] = {}
    for _, members in pd.Series(examples).groupby(survey.labels[examples]):
        pairs |= paired(members.tolist(), np.roll(members, 1).tolist())
    return pairs


def _marker(rows: Rows, column: Any, contrast: Contrast) -> Marker | None:
    """It must hold on the held-out rows too, and is then counted on all."""
    marker = find_marker(*(rows.values(column, side) for side in contrast.fitted))
    held_out = marker.counted(*(rows.values(column, side) for side in contrast.held_out))
    if held_out.shares.gap < max(_LEAST_GAP, marker.shares.gap / 2):
        return None
    return marker.counted(*(rows.values(column, side) for side in contrast.all))


def _is_something(marker: Marker) -> bool:
    """Say whether it reads as having something, and not as lacking it."""
    if marker.relation is Relation.AMONG:
        return not {value.strip().lower() for value in marker.values} <= _EMPTY
    return marker.relation not in (Relation.MISSING, Relation.AT_MOST)


def _telling_marker(survey: Survey, column: Any, contrast: Contrast) -> tuple[Marker | None, int]:
    """Give a column's marker, with the class that it marks. Two classes share the more telling of theirs."""
    targets = survey.classes if len(survey.classes) == 2 else [contrast.target]
    markers = {
        target: survey.learned((Marker, column, target), partial(_marker, survey.rows, column, survey.contrast(target)))
        for target in targets
    }

    def rank(target: int) -> tuple[bool, bool, bool, float]:
        marker = markers[target]
        if marker is None:
            return False, False, False, 0.0
        shares = marker.shares
        return shares.is_exclusive, shares.outside * shares.others < 1, _is_something(marker), shares.exclusivity

    marked = max(targets, key=rank)
    return markers[marked], marked


def find_columns(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> Iterator[ColumnCue]:
    rows = survey.rows
    columns = columns_to_test(survey, models)
    contents = {column for column in columns if rows.holds_content(column)}
    described = [column for column in columns if column not in contents and column not in rows.hidden]
    markers = {column: _telling_marker(survey, column, contrast) for column in described}
    shares = {column: marker.shares for column, (marker, _) in markers.items() if marker and marker.shares.is_exclusive}
    measured = {column for column in shares if _is_measurement(rows.values(column, contrast.all.others))}
    copies = [column for column in shares if column not in measured]
    telltales = set(copies)
    if len(measured) < _MANY_EXCLUSIVE and len(survey.classes) <= _FEW_CLASSES:
        telltales |= {column for column in measured if shares[column].exclusivity >= _EXCLUSIVE_IF_MEASURED}
    for column in columns:
        marker, marked = markers.get(column, (None, contrast.target))
        name = column_name(column)
        yield ColumnCue(name, contrast.target, marker, marked, column in telltales, column in contents, column=name)
    if len(copies) > 1:
        first, *others = map(column_name, copies)
        name = listed([first, *others]) if len(others) < _NAMED else first_few([first, *others])
        yield ColumnCue(name, contrast.target, None, markers[copies[0]][1], True, False, others, column=first)


def _is_measurement(values: pd.Series) -> bool:
    """A flag, a code or a gap has one value that many rows share."""
    return bool(values.dtype.kind in "iuf" and values.value_counts(dropna=False, normalize=True).max() < 0.3)


def find_missing(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> Iterator[MissingCue]:
    for column in columns_to_test(survey, models):
        shares = Shares.of(*(survey.rows.values(column, side).isna().to_numpy() for side in contrast.all))
        if shares.gap >= _LEAST_MISSING_GAP and column not in survey.rows.hidden:
            name = column_name(column)
            yield MissingCue(f"missing values in {name}", contrast.target, shares, column=name)
