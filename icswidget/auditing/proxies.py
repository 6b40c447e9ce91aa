"""For a table: whether a model reads the column that defines some groups, and which others stand in for it.

- Direct use. A column holds the group if it has the same name, or one value for each group, as a one-hot column does.
  Up to 2,000 rows get another group's values in those columns, and nothing else changes. Any change in the outputs
  shows that the model reads them.
- Stand-ins, or proxies. The audit picks the group and the class whose mean probability differs most surely from that of
  the other rows. It gives that group the others' values in one column at a time, and as a control its own values
  shuffled. A column is named if that clearly closes a twentieth of the gap, also beyond the control. The 20 columns
  that differ most between the group and the rest are tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.cue_tests import obstacle_from
from icswidget.auditing.grouping import Grouping
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import DirectUse, GroupUse, Proxy
from icswidget.cues.markers import find_marker
from icswidget.effects.paired import paired_test
from icswidget.effects.result import Caveat
from icswidget.effects.runner import Runner, joined_predictions
from icswidget.interventions.columns import column_name
from icswidget.models.model import Prediction
from icswidget.support.progress import checkpoint
from icswidget.support.statistics import Array, adjust

_MOST_ROWS = 2000  # that are changed in one test
_FEWEST_ROWS = 20  # of a group, and outside it
_MOST_COLUMNS = 20  # that are tried as stand-ins: those whose values differ most between the group and the rest
_COMPARED_ROWS = 300  # of each side, to see that
_ROUNDING = 1e-6  # of a probability


def proxy_passes(plan: Plan) -> int:
    """Count, at most, the passes that this takes in one model."""
    columns = min(_MOST_COLUMNS, plan.columns)
    return len(plan.groupings) * (1 + 2 * columns) * min(_MOST_ROWS, len(plan.examples) // 2)


def group_uses(plan: Plan, audited: AuditedModel) -> Iterator[GroupUse]:
    for grouping in plan.groupings:
        yield _GroupTest(plan, audited, grouping).use()


@dataclass(frozen=True)
class _GroupTest:
    plan: Plan
    audited: AuditedModel
    grouping: Grouping

    @cached_property
    def _order(self) -> Array:
        return np.array(self.plan.order)

    @cached_property
    def _before(self) -> Prediction:
        return self.audited.predict(self.plan.examples, range(len(self.plan.examples)))

    def _values(self, logits: torch.Tensor) -> Array:
        return self.audited.model.adapter.values(logits).numpy()

    def _after(self, columns: list[Any], examples: Array, donors: Array) -> Prediction:
        """Run these rows with the values of `donors` in some columns."""
        rows = self.plan.survey.rows
        values = {column: rows.values(column, np.resize(donors, len(examples)).tolist()).tolist() for column in columns}
        changed = rows.with_values(examples.tolist(), values).dataset
        return joined_predictions(Runner(self.audited.swapped_in, self.plan.options.executor).predictions(changed))

    def _holding(self) -> list[Any]:
        """List the columns that hold the group: one of its name, and any with one value for each group."""
        rows = self.plan.survey.rows
        sample = self._order[:_MOST_ROWS]
        codes = self.grouping.codes[sample]

        def holds(column: Any) -> bool:
            if column_name(column) == self.grouping.column:
                return True
            if rows.holds_content(column):
                return False
            values = pd.factorize(rows.values(column, sample.tolist()))[0]
            return len(set(values)) > 1 and len(set(zip(codes, values, strict=True))) == len(set(codes))

        return list(filter(holds, rows.table))

    def use(self) -> GroupUse:
        own = self._holding()
        failures: dict[str, Caveat] = {}
        direct = None
        try:
            direct = self._direct_use(own) if own else None
        except ValueError as error:
            failures[self.grouping.column] = obstacle_from(error)
        use = GroupUse(self.audited.name, self.grouping.column, direct, failures)
        widest = self._widest_gap()
        if widest is None:
            return use
        code, target, gap = widest
        proxies = self._proxies(
            code, target, gap, [column for column in self.plan.survey.rows.table if column not in own], failures
        )
        return use.replace(value=self.grouping.values[code], target=target, gap=gap, proxies=proxies)

    def _direct_use(self, columns: list[Any]) -> DirectUse:
        """Give each row the values of a row from another group, and leave all else as it is."""
        codes = self.grouping.codes
        examples = self._order[:_MOST_ROWS]
        donors = examples.copy()
        for code in np.unique(codes[examples]):
            if len(others := self._order[codes[self._order] != code]):
                donors[codes[examples] == code] = np.resize(others, (codes[examples] == code).sum())
        after = self._after(columns, examples, donors)
        first, second = self._values(self._before.logits[examples]), self._values(after.logits)
        flips = self._before.classes[examples] != after.classes
        if self.plan.truth.is_multilabel:
            flips = ((first > 0.5) != (second > 0.5)).any(1)
        moves = np.abs(second - first).max(1)
        names = [column_name(column) for column in columns]
        return DirectUse(names, len(examples), int(flips.sum()), float(np.mean(moves * (moves > _ROUNDING))))

    def _widest_gap(self) -> tuple[int, int, float] | None:
        """Find the group and the class whose mean probability is most surely unlike that of the other rows.

        Of two classes it is the second, and of two groups it is the one that gets less of the class.
        """
        codes = self.grouping.codes
        values = pd.DataFrame(self._values(self._before.logits))
        if values.shape[1] == 2 and not self.plan.truth.is_multilabel:
            values = values[[1]]
        sums, sizes = values.groupby(codes).sum(), values.groupby(codes).size()
        rest = len(codes) - sizes
        gaps = sums.div(sizes, axis=0) - (values.sum() - sums).div(rest, axis=0)
        sureness = (-gaps if len(sizes) == 2 else gaps.abs()).mul(np.sqrt(sizes * rest), axis=0)
        sureness = sureness[np.minimum(sizes, rest) >= _FEWEST_ROWS]
        if sureness.empty:
            return None
        code, target = sureness.stack().idxmax()
        return int(code), int(target), float(gaps.at[code, target])

    def _proxies(
        self, code: int, target: int, gap: float, columns: list[Any], failures: dict[str, Caveat]
    ) -> list[Proxy]:
        """Give the group the other rows' values, in one column at a time.

        Any other values would part a column from the rest of its row, so the control gives the group its own, shuffled.
        """
        rules, options = self.plan.rules, self.plan.options
        if abs(gap) < rules.least_group_gap:
            return []
        is_member = self.grouping.codes[self._order] == code
        members, others = self._order[is_member], self._order[~is_member]
        examples = members[:_MOST_ROWS]
        before = self._values(self._before.logits[examples])[:, target]

        def carried(falls: Array) -> float:
            """Give the p-value of a fall that is a notable part of the gap, and otherwise 1."""
            return paired_test(falls, self.plan.seed, 1.0)[2] if falls.mean() / gap >= rules.least_carried else 1.0

        proxies, p_values = [], []
        for column in self._most_unlike(columns, members, others):
            try:
                swapped = self._values(self._after([column], examples, others).logits)[:, target]
                control = self._values(self._after([column], examples, np.roll(members, 1)).logits)[:, target]
            except ValueError as error:
                failures[column_name(column)] = obstacle_from(error)
                continue
            proxies.append(Proxy(column_name(column), float(np.mean(before - swapped))))
            p_values.append(carried(before - swapped) if carried(control - swapped) <= options.alpha else 1.0)
        is_clear = adjust(np.array(p_values), options.correction) <= options.alpha
        return sorted(compress(proxies, is_clear), key=lambda proxy: -abs(proxy.effect))

    def _most_unlike(self, columns: list[Any], members: Array, others: Array) -> list[Any]:
        rows = self.plan.survey.rows

        def gap(column: Any) -> float:
            checkpoint()
            if rows.holds_content(column):
                return 1.0
            return find_marker(
                *(rows.values(column, side[:_COMPARED_ROWS].tolist()) for side in (members, others))
            ).shares.gap

        return columns if len(columns) <= _MOST_COLUMNS else sorted(columns, key=gap, reverse=True)[:_MOST_COLUMNS]
