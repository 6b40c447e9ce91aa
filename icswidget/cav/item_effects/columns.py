"""Taking a concept out of a table's rows: the columns that set its items apart get the negatives' values.

Each column gets the threshold or the set of categories with the widest gap between the shares of items and of negatives
that it holds for, and counts if chance seldom gives any column such a gap. The widest *defines* the concept if 95% of
the items have its values. Further conditions are then sought among the negatives that meet it, as for an age from 30 to
40. A column with nearly as wide a gap is changed too, unless the first has one single value among the items, and the
interval takes in each other choice. A one-hot column is changed together with the others of its category. The new
values are those of 16 negatives that lack the concept, from the lowest to the highest. They are dealt out to the rows,
and with under 200 rows each gets several. No probe is needed, since the values are the concept.

If no column defines the concept, the columns that differ are changed together, provided that there are at most four.
The interval then takes in the bounds too.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from icswidget.cues.markers import Marker, Relation, widest_marker
from icswidget.cues.rows import Rows
from icswidget.cues.survey import Sides
from icswidget.effects.effect import Effect, Outputs
from icswidget.effects.experiment import Experiment, outputs_after
from icswidget.effects.measure import effect_of_outputs, falls_between
from icswidget.interventions.columns import column_name
from icswidget.interventions.intervention import Edited
from icswidget.support.progress import checkpoint
from icswidget.support.records import Count, Record
from icswidget.support.statistics import Array

_ALPHA = 0.02  # that any column differs so by chance; a set of categories finds more in noise than a threshold does
_NEARLY_ALL = 0.95  # of the items have the values that define a concept
_AS_WIDE = 0.02  # a gap this near the widest is as good,
_NEARLY_AS_WIDE = 0.06  # and one this near may be of a twin column, whose rare categories were missed
_MOST_COLUMNS = 4  # that a concept can be said to lie in
_LISTED = 3  # further columns that differ
DONORS = 16
_STRIDE = 7  # it has no factor in common with that
_WORTH = 48  # negatives that were drawn at random, for donors at even steps


class Donors(Record, frozen=True):
    """Values that negatives have in some columns, at even steps from the lowest to the highest."""

    columns: Sequence[str]
    values: Sequence[Sequence[Any]]  # a row for each donor; none if the model reads none of the columns
    drawn_from: Count  # negatives

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[Any], negatives: Sequence[int]) -> "Donors":
        read = [column for column in columns if column not in rows.hidden]
        if not read:
            return cls([column_name(column) for column in columns], [], len(negatives))
        table = rows.table.iloc[list(negatives)][read]
        keys = [
            table[column].rank() if table[column].dtype.kind in "iufmM" else table[column].map(str) for column in read
        ]
        order = np.lexsort([key.to_numpy() for key in reversed(keys)])
        chosen = order[((np.arange(DONORS) + 0.5) * len(order) / DONORS).astype(int)]
        values = zip(*(table[column].iloc[chosen].tolist() for column in read), strict=True)
        return cls([column_name(column) for column in read], list(values), len(negatives))

    def given_to(self, rows: Rows, has: Array, turn: int) -> Edited:
        """Give one donor's values to each row that has the concept."""
        everyone = range(len(has))
        cells = {}
        for place, name in enumerate(self.columns if self.values else ()):
            column = rows.column(name)
            values = rows.table[column].tolist()
            for row, donor in zip(np.flatnonzero(has), _in_turn(has, turn), strict=True):
                values[row] = self.values[donor][place]
            cells[column] = values
        return rows.with_values(everyone, cells)


def _in_turn(has: Array, turn: int) -> Array:
    """Deal the donors out to the rows that have the concept, so that any few rows get low values and high ones."""
    return (turn + _STRIDE * np.arange(has.sum())) % DONORS


class ColumnRemoval(Record, frozen=True, tag="columns"):
    markers: Sequence[tuple[str, Marker]]  # a row has the concept if all of them hold
    is_defining: bool  # nearly all the items have those values, so that the concept is no more than they are
    donors: Donors
    alternatives: Sequence[Donors]  # other choices among columns that set the items apart equally well
    apart: Sequence[Donors]  # columns that differ too, and are left as they are

    def has(self, rows: Rows) -> Array:
        held = [marker.holds(rows.table[rows.column(name)]) for name, marker in self.markers]
        return np.all([np.ones(len(rows.table), bool), *held], axis=0)


class _Difference(NamedTuple):
    column: Any
    marker: Marker

    @property
    def is_defining(self) -> bool:
        return self.marker.shares.inside >= _NEARLY_ALL

    @property
    def is_one_value(self) -> bool:
        return self.marker.relation is Relation.AMONG and len(self.marker.values) == 1


def _differences(rows: Rows, columns: Sequence[Any], sides: Sides) -> list[_Difference]:
    """List the columns that differ by more than chance (Dvoretzky, Kiefer, Wolfowitz), with the widest gap first."""
    if not columns or not sides.others:
        return []
    chance = math.sqrt(math.log(2 * len(columns) / _ALPHA) / 2 * (1 / len(sides.own) + 1 / len(sides.others)))
    differences = []
    for column in columns:
        checkpoint()
        marker = widest_marker(rows.values(column, sides.own), rows.values(column, sides.others), chance)
        if marker:
            differences.append(_Difference(column, marker))
    return sorted(differences, key=lambda difference: -difference.marker.shares.gap)


def _further_conditions(rows: Rows, columns: Sequence[Any], first: _Difference, sides: Sides) -> Iterator[_Difference]:
    """Find what else the items all have, against the negatives that are like them so far, as in "aged 30 to 40"."""
    last = first
    for _ in range(_MOST_COLUMNS - 1):
        alike = last.marker.holds(rows.values(last.column, sides.others))
        sides = Sides(sides.own, np.array(sides.others, int)[alike].tolist())
        found = [difference for difference in _differences(rows, columns, sides) if difference.is_defining]
        if not found:
            return
        last = found[0]
        yield last


def _one_hot_group(table: pd.DataFrame, column: Any) -> list[Any]:
    """Give the run of columns around this one, of which no row has two switched on. Together they are one category."""

    def switched_on(place: int) -> Array | None:
        values = table.iloc[:, place]
        if values.dtype.kind not in "biuf" or values.hasnans or values.nunique() > 2:
            return None
        return (values > values.min()).to_numpy(bool)

    def runs(places: range, taken: Array) -> Iterator[tuple[int, Array]]:
        """Yield each place that the run can reach, with the rows that then have a column on."""
        for place in places:
            on = switched_on(place)
            if taken.all() or on is None or (on & taken).any():
                return
            taken = taken | on
            yield place, taken

    at = list(table.columns).index(column)
    own = switched_on(at)
    if own is None:
        return [column]
    windows = [
        (int(rows.sum()), first - last, first, last)
        for first, taken in [(at, own), *runs(range(at - 1, -1, -1), own)]
        for last, rows in [(at, taken), *runs(range(at + 1, table.shape[1]), taken)]
    ]
    *_, first, last = max(windows)
    return [column, *(other for other in table.columns[first : last + 1] if other != column)]


def find_column_removal(rows: Rows, sides: Sides, holds_more: bool) -> ColumnRemoval | None:
    """With `holds_more`, an item is more than its row, and only columns that define the concept stand for it."""
    columns = [column for column in rows.table if not rows.holds_content(column)]
    differences = _differences(rows, columns, sides)
    if not differences:
        return None
    first = differences[0]
    widest = first.marker.shares.gap
    defining = [each for each in differences if each.is_defining and each.marker.shares.gap >= widest - _NEARLY_AS_WIDE]
    if not defining and (holds_more or len(columns) < rows.table.shape[1]):
        return None
    tied = defining or [each for each in differences if each.column not in rows.hidden]
    if not 0 < len(tied) <= _MOST_COLUMNS:
        return None

    plainest = [each for each in defining if each.is_one_value and each.marker.shares.gap >= widest - _AS_WIDE]
    chosen = plainest or tied
    leader = next((each for each in chosen if each.column not in rows.hidden), chosen[0])
    conditions = [leader]
    lacking = sides.others
    if defining:
        conditions += _further_conditions(rows, columns, leader, sides)
        have_it = np.all([each.marker.holds(rows.values(each.column, lacking)) for each in conditions], axis=0)
        lacking = np.array(lacking)[~have_it].tolist()

    def changed(some: Sequence[_Difference]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(column for each in some for column in _one_hot_group(rows.table, each.column)))

    used = changed([*chosen, *conditions])
    choices = {
        frozenset(choice): choice for choice in (changed([*some, *conditions[1:]]) for some in (tied, *zip(tied)))
    }
    others = (changed([each]) for each in differences if each.column not in (*used, *rows.hidden))
    apart = list({frozenset(group): group for group in islice(others, _LISTED)}.values())
    return ColumnRemoval(
        markers=[(column_name(each.column), each.marker) for each in conditions if each.column not in rows.hidden],
        is_defining=bool(defining),
        donors=Donors.of(rows, used, lacking),
        alternatives=[Donors.of(rows, choice, lacking) for key, choice in choices.items() if key != set(used)],
        apart=[Donors.of(rows, group, lacking) for group in apart],
    )


class Swapped(NamedTuple):
    effect: Effect
    shown: Edited  # with one of the donors
    error: float  # of the mean, since other negatives would give other values


def measure_donors(experiment: Experiment, rows: Rows, has: Array, donors: Donors, passes: int) -> Swapped:
    """An example's output without the concept is its mean over as many of the donors as `passes` allow, or one."""
    positions = list(range(len(has)))
    is_one_value = len({repr(values) for values in donors.values}) <= 1
    count = 1 if is_one_value else int(np.clip(passes // max(1, has.sum()), 1, DONORS))
    turns = [step * DONORS // count for step in range(count)]
    versions = [donors.given_to(rows, has, turn) for turn in turns]
    runs = [outputs_after(experiment, version, positions) for version in versions]

    before = experiment.before
    falls, log_odds_falls = np.array([falls_between(before, run) for run in runs]).swapaxes(0, 1)
    fall = falls.mean(0)
    typical = np.abs(falls - fall).argmin(0)  # the answer is that with the donor whose fall is nearest to the mean
    predicted = np.array([run.predicted for run in runs])[typical, positions]
    after = Outputs(before.value - fall, before.log_odds - log_odds_falls.mean(0), predicted)
    effect = effect_of_outputs(experiment, after, has.astype(float))
    if is_one_value or not has.any():
        return Swapped(effect, versions[0], 0.0)
    dealt = np.concatenate([_in_turn(has, turn) for turn in turns])
    by_donor = pd.Series(falls[:, has].ravel()).groupby(dealt).mean()
    return Swapped(
        effect, versions[0], float(has.mean() * by_donor.std(ddof=0) / min(_WORTH, donors.drawn_from) ** 0.5)
    )
