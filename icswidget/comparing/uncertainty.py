"""How far a metric's mean, or the gap between two methods, could move in another run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from icswidget.comparing.agreement import similarities
from icswidget.comparing.details import MethodRun, RevelDetails
from icswidget.comparing.metrics import measured_in
from icswidget.comparing.metrics.base import Evidence, Metric
from icswidget.support.statistics import Array, t_reach

LEAST_LEAD = 0.01  # a smaller gap between two scores counts for nothing
_GROUPS = 20  # with more repeats than this, the jackknife leaves out several at a time


class Estimate(NamedTuple):
    """A mean over examples. Its `error` is NaN where there is nothing to work it out from."""

    value: float
    error: float
    freedom: float
    examples: int
    by_examples: bool  # whether the error comes from differences between the examples, and not from the repeats

    def margin(self, level: float = 0.05) -> float:
        """Half the width of the interval that misses the truth this often."""
        return self.error * t_reach(self.freedom, level)


@dataclass(frozen=True)
class Measurements:
    """The arrays are by method and example, and then by metric."""

    methods: list[str]
    examples: list[int]
    metrics: list[Metric]
    means: Array
    null_means: Array
    variances: Array  # of the means, as the repeats show them
    freedom: Array
    warned: Array  # by repeat in place of metric: whether it carries a warning
    similarity: Array  # by another method in place of metric: that of their maps

    @classmethod
    def of(
        cls, scores: pd.DataFrame, nulls: pd.DataFrame, details: RevelDetails, settings: Mapping[str, Any]
    ) -> "Measurements":
        methods, examples, metrics = list(settings["methods"]), list(details), measured_in(scores)
        keys, index = [metric.key for metric in metrics], pd.MultiIndex.from_product([methods, examples])
        groups, shuffled = (table.groupby(["method", "example"])[keys] for table in (scores, nulls))
        means, null_means, variances, freedom = (
            table.reindex(index).to_numpy(float, copy=True).reshape(len(methods), len(examples), -1)
            for table in (groups.mean(), shuffled.mean(), groups.var() / groups.count(), groups.count() - 1)
        )
        across = [place for place, metric in enumerate(metrics) if metric.across_repeats]
        norm, leaf_k = float(settings["norm"]), settings["leaf_k"] or 0
        warned = np.zeros((len(methods), len(examples), settings["repeats"]), dtype=bool)
        alike = np.zeros((len(methods), len(examples), len(methods)))
        for column, detail in enumerate(details.values()):
            alike[:, column] = similarities(np.array([run.effects[:, detail.logits.argmax()] for run in detail.runs]))
            for row, run in enumerate(detail.runs):
                found = _jackknife([metrics[place] for place in across], run, detail.logits, norm, leaf_k)
                variances[row, column, across], warned[row, column] = found, list(map(bool, run.warnings))
        freedom[..., across] = freedom[..., across].clip(max=_GROUPS - 1)
        return cls(methods, examples, metrics, means, null_means, variances, freedom, warned, alike)

    def of_example(self, example: int) -> "Measurements":
        arrays = self.means, self.null_means, self.variances, self.freedom, self.warned, self.similarity
        column = self.examples.index(example)
        return Measurements(self.methods, [example], self.metrics, *(array[:, [column]] for array in arrays))

    def over_shuffle(self, metric: Metric, method: str) -> tuple[float, float]:
        """The mean lead of a method over its own weights shuffled, and its error, or 0 if that is not known."""
        place = self.methods.index(method), slice(None), self.metrics.index(metric)
        leads = pd.Series(self.means[place] - self.null_means[place])
        # If a method is no better than its shuffle, the repeats of the two vary alike.
        within = np.sqrt(2 * np.nansum(self.variances[place])) / max(1, leads.count())
        return float(leads.mean()), float(np.fmax(within, leads.sem()))

    def error_removed(self, metrics: Sequence[Metric], method: str) -> float:
        """The share of its shuffle's shortfall on these metrics that a method does not have."""
        row, columns = self.methods.index(method), [self.metrics.index(metric) for metric in metrics]
        own, shuffled = (1 - array[row][:, columns] for array in (self.means, self.null_means))
        both = ~np.isnan(own + shuffled)
        return float(1 - own[both].sum() / total) if (total := shuffled[both].sum()) else 0.0

    def intervals(self, method: str, metrics: Sequence[Metric]) -> tuple[Array, Array]:
        """The ends of each metric's 95% interval, within the values that the metric can take."""
        estimates = [self.estimate(metric, method) for metric in metrics]
        means, margins = np.array([(one.value, one.margin()) for one in estimates]).T
        return np.maximum(means - margins, [metric.least for metric in metrics]), np.minimum(means + margins, 1)

    def estimate(self, metric: Metric, method: str, minus: str | None = None) -> Estimate:
        """A method's mean, or its lead over another on the examples where both have the metric.

        The error is that of the repeats, or that of the spread between the examples if that is larger.
        """
        rows = [self.methods.index(label) for label in (method, minus) if label is not None]
        means, variances, freedom = (
            array[rows, :, self.metrics.index(metric)] for array in (self.means, self.variances, self.freedom)
        )
        values = means[0] - means[1:].sum(0)
        if not (n := int((present := ~np.isnan(values)).sum())):
            return Estimate(np.nan, np.nan, np.nan, 0, False)
        values, variances, freedom = values[present], variances[:, present], freedom[:, present]
        between = values.var(ddof=1) / n if n > 1 else np.nan
        if np.isnan(variances).any():
            return Estimate(float(values.mean()), float(between**0.5), n - 1 or np.nan, n, n > 1)
        if metric.across_repeats and minus is not None:
            variances = variances * _to_ratio(means[:, present].mean(1))[:, None] ** 2
        total = variances.sum()
        welch = 1 / ((variances / total) ** 2 / freedom).sum() if total else freedom.sum()
        error = np.fmax(total / n**2, between) ** 0.5
        return Estimate(float(values.mean()), float(error), max(n - 1, welch), n, bool(between > 2 * total / n**2))


def _to_ratio(means: Array) -> Array:
    """Factors for two methods' errors that turn the test of their difference into one of the ratio of their shortfalls.

    The further repeats are from agreeing, the more their agreement varies. On a log scale both methods vary alike, so
    the noisier one cannot hide behind its own noise.
    """
    a, b = shortfalls = (1 - means).clip(0) + LEAST_LEAD
    return (a if np.isclose(a, b) else (a - b) / np.log(a / b)) / shortfalls


def _jackknife(metrics: Sequence[Metric], run: MethodRun, logits: Array, norm: float, leaf_k: int) -> Array:
    """The variances of metrics that are measured across the repeats, from their values with each repeat left out."""

    def model(masks: Array) -> Array:
        if not masks.all():
            raise ValueError("A metric that is measured across the repeats cannot run masks of its own.")
        return np.tile(logits, (len(masks), 1))

    repeats, none = run.explanations, np.zeros((0, run.weights.shape[1]), dtype=bool)
    if (groups := min(len(repeats), _GROUPS)) < 3:
        return np.full(len(metrics), np.nan)
    rests = [[one for place, one in enumerate(repeats) if place % groups != group] for group in range(groups)]
    values = [[metric.function(Evidence(model, rest, none, norm, leaf_k)) for metric in metrics] for rest in rests]
    return (groups - 1) * np.var([[np.nan if isinstance(v, str) else v for v in row] for row in values], axis=0)
