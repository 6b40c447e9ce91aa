"""For a table: whether a model reads the column that defines some groups, and which others stand in for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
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

_MOST_ROWS = 1000  # that are changed in one test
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

    def _after(self, column: Any, examples: Array, donors: Array) -> Prediction:
        """Run these rows with one column's values from those of `donors`."""
        rows = self.plan.survey.rows
        values = rows.values(column, np.resize(donors, len(examples)).tolist()).tolist()
        changed = rows.with_values(examples.tolist(), {column: values}).dataset
        return joined_predictions(Runner(self.audited.swapped_in, self.plan.options.executor).predictions(changed))

    def use(self) -> GroupUse:
        by_name = {column_name(column): column for column in self.plan.survey.rows.table}
        own = by_name.get(self.grouping.column)
        failures: dict[str, Caveat] = {}
        direct = None
        if own is not None:
            try:
                direct = self._direct_use(own)
            except ValueError as error:
                failures[self.grouping.column] = obstacle_from(error)
        use = GroupUse(self.audited.name, self.grouping.column, direct, failures)
        widest = self._widest_gap()
        if widest is None:
            return use
        code, target, gap = widest
        proxies = self._proxies(code, target, gap, [column for column in by_name.values() if column != own], failures)
        return use.replace(value=self.grouping.values[code], target=target, gap=gap, proxies=proxies)

    def _direct_use(self, column: Any) -> DirectUse:
        """Give each row the value of a row from another group, and leave all else as it is."""
        codes = self.grouping.codes
        examples = self._order[:_MOST_ROWS]
        donors = examples.copy()
        for code in np.unique(codes[examples]):
            if len(others := self._order[codes[self._order] != code]):
                donors[codes[examples] == code] = np.resize(others, (codes[examples] == code).sum())
        after = self._after(column, examples, donors)
        first, second = self._values(self._before.logits[examples]), self._values(after.logits)
        flips = self._before.classes[examples] != after.classes
        if self.plan.truth.is_multilabel:
            flips = ((first > 0.5) != (second > 0.5)).any(1)
        moves = np.abs(second - first).max(1)
        return DirectUse(len(examples), int(flips.sum()), float(np.mean(moves * (moves > _ROUNDING))))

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
        """Give the group the other rows' values, in one column at a time. The control gives it its own, shuffled."""
        rules = self.plan.rules
        if abs(gap) < rules.least_group_gap:
            return []
        is_member = self.grouping.codes[self._order] == code
        members, others = self._order[is_member], self._order[~is_member]
        examples = members[:_MOST_ROWS]
        tests = {}
        for column in self._most_unlike(columns, members, others):
            try:
                swapped, control = (self._after(column, examples, donors) for donors in (others, np.roll(members, 1)))
            except ValueError as error:
                failures[column_name(column)] = obstacle_from(error)
                continue
            effects = (self._values(control.logits) - self._values(swapped.logits))[:, target]
            tests[column_name(column)] = float(effects.mean()), *paired_test(effects, self.plan.seed, 1.0)
        adjusted = adjust(np.array([p for *_, p in tests.values()]), self.plan.options.correction)
        proxies = [
            Proxy(name, effect, low, high)
            for (name, (effect, low, high, _)), p in zip(tests.items(), adjusted, strict=True)
            if p <= self.plan.options.alpha and effect / gap >= rules.least_carried
        ]
        return sorted(proxies, key=lambda proxy: -abs(proxy.effect))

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
