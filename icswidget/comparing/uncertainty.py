"""How far a metric's mean, or the gap between two methods, could move in another run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from icswidget.comparing.explanations import Details, ExampleDetail, MethodRun, between, narrowed
from icswidget.comparing.maps import similarities
from icswidget.comparing.metrics import measured_in
from icswidget.comparing.metrics.base import Metric, MetricInput, as_number
from icswidget.comparing.rules import ComparisonRules
from icswidget.support.statistics import Array, adjust, t_reach

_FEWEST_GROUPS = 3  # with one of them left out, two must remain to be compared
_MOST_ENUMERATED = 13  # examples, whose 8,192 patterns of signs are all tried
_TEST_DIGITS = 12  # gaps that differ further down differ by rounding, and are ties


class MeanEstimate(NamedTuple):
    """A mean over examples. Its `error` is NaN where there is nothing to work it out from."""

    value: float
    error: float
    freedom: float
    examples: int
    by_examples: bool  # whether the error comes from differences between the examples, and not from the repeats

    def margin(self, level: float = 0.05) -> float:
        """Compute half the width of the interval that misses the truth this often."""
        return self.error * t_reach(self.freedom, level)


@dataclass(frozen=True)
class Measurements:
    """The means of the repeats, and their noise. The arrays are by method and example, and then by metric."""

    rules: ComparisonRules
    methods: list[str]
    examples: list[int]
    metrics: list[Metric]
    means: Array
    null_means: Array
    variances: Array  # of the means, as the repeats show them
    freedom: Array
    warned: Array  # by repeat in place of metric: whether it carries a warning
    similarity: Array  # by another method in place of metric: that of their maps

    @property
    def repeats(self) -> int:
        return self.warned.shape[2]

    def of_example(self, example: int) -> "Measurements":
        column = [self.examples.index(example)]
        return replace(
            self,
            examples=[example],
            means=self.means[:, column],
            null_means=self.null_means[:, column],
            variances=self.variances[:, column],
            freedom=self.freedom[:, column],
            warned=self.warned[:, column],
            similarity=self.similarity[:, column],
        )

    def mean_similarity(self, method: str, rival: str) -> float:
        """Average the similarity of two methods' maps over the examples. An empty map is like no other."""
        by_example = self.similarity[self.methods.index(method), :, self.methods.index(rival)]
        return float(np.nan_to_num(by_example).mean())

    def over_shuffle(self, metric: Metric, method: str) -> tuple[float, float]:
        """Compute the mean lead of a method over its own weights shuffled, and its error, or 0 if that is not known."""
        place = np.s_[self.methods.index(method), :, self.metrics.index(metric)]
        leads = pd.Series(self.means[place] - self.null_means[place])
        # If a method is no better than its shuffle, the repeats of the two vary alike.
        within = np.sqrt(2 * np.nansum(self.variances[place])) / max(1, leads.count())
        return float(leads.mean()), float(np.fmax(within, leads.sem()))

    def error_avoided(self, metrics: Sequence[Metric], method: str) -> float:
        """Compute the share of its shuffle's shortfall on these metrics that a method does not have."""
        row = self.methods.index(method)
        columns = [self.metrics.index(metric) for metric in metrics]
        shortfalls = 1 - self.means[row][:, columns]
        null_shortfalls = 1 - self.null_means[row][:, columns]
        has_both = ~np.isnan(shortfalls + null_shortfalls)
        total = null_shortfalls[has_both].sum()
        return float(1 - shortfalls[has_both].sum() / total) if total else 0.0

    def intervals(self, method: str, metrics: Sequence[Metric]) -> tuple[Array, Array]:
        """Compute the ends of each metric's 95% interval, within the values that the metric can take."""
        estimates = [self.estimate(metric, method) for metric in metrics]
        means = np.array([estimate.value for estimate in estimates])
        margins = np.array([estimate.margin() for estimate in estimates])
        return np.maximum(means - margins, [metric.least for metric in metrics]), np.minimum(means + margins, 1)

    def estimate(self, metric: Metric, method: str, minus: str | None = None) -> MeanEstimate:
        """Estimate a method's mean, or its lead over another on the examples where both have the metric.

        The error is that of the repeats, or that of the spread between the examples if that is larger.
        """
        rows = [self.methods.index(label) for label in (method, minus) if label is not None]
        column = self.metrics.index(metric)
        means = self.means[rows, :, column]
        values = means[0] - means[1:].sum(0)
        present = ~np.isnan(values)
        count = int(present.sum())
        if not count:
            return MeanEstimate(np.nan, np.nan, np.nan, 0, False)

        mean = float(values[present].mean())
        across = values[present].var(ddof=1) / count if count > 1 else np.nan
        variances = self.variances[rows, :, column][:, present]
        if np.isnan(variances).any():
            return MeanEstimate(mean, float(across**0.5), count - 1 or np.nan, count, count > 1)

        if metric.across_repeats and minus is not None:
            factors = _ratio_factors(means[:, present].mean(1), self.rules.least_lead)
            variances = variances * factors[:, None] ** 2
        freedom = self.freedom[rows, :, column][:, present]
        total = variances.sum()
        welch_freedom = 1 / ((variances / total) ** 2 / freedom).sum() if total else freedom.sum()
        within = total / count**2
        error = float(np.fmax(within, across) ** 0.5)
        return MeanEstimate(mean, error, max(count - 1, welch_freedom), count, bool(across > 2 * within))


def measurements_of(
    scores: pd.DataFrame, nulls: pd.DataFrame, details: Details, settings: Mapping[str, Any], rules: ComparisonRules
) -> Measurements:
    methods = list(settings["methods"])
    examples = list(details)
    metrics = measured_in(scores)
    keys = [metric.key for metric in metrics]
    index = pd.MultiIndex.from_product([methods, examples])

    def as_array(table: pd.DataFrame) -> Array:
        return table.reindex(index).to_numpy(float, copy=True).reshape(len(methods), len(examples), -1)

    groups = scores.groupby(["method", "example"])[keys]
    means = as_array(groups.mean())
    null_means = as_array(nulls.groupby(["method", "example"])[keys].mean())
    variances = as_array(groups.var() / groups.count())
    freedom = as_array(groups.count() - 1)

    across = [metric for metric in metrics if metric.across_repeats]
    places = [metrics.index(metric) for metric in across]
    freedom[..., places] = freedom[..., places].clip(max=rules.jackknife_groups - 1)
    warned = np.zeros((len(methods), len(examples), settings["repeats"]), dtype=bool)
    similarity = np.zeros((len(methods), len(examples), len(methods)))
    for column, detail in enumerate(details.values()):
        similarity[:, column] = similarities(detail.effects[..., detail.explained_class])
        for row, run in enumerate(detail.runs):
            variances[row, column, places] = _jackknife(across, run, detail, settings, rules.jackknife_groups)
            warned[row, column] = [bool(warning) for warning in run.warnings]
    return Measurements(rules, methods, examples, metrics, means, null_means, variances, freedom, warned, similarity)


def _ratio_factors(means: Array, least_shortfall: float) -> Array:
    """Find factors for two methods' errors that turn the test of their difference into one of their shortfalls' ratio.

    The further repeats are from agreeing, the more their agreement varies. On a log scale both methods vary alike, so
    the noisier one cannot hide behind its own noise.
    """
    shortfalls = (1 - means).clip(0) + least_shortfall
    a, b = shortfalls
    logarithmic_mean = a if np.isclose(a, b) else (a - b) / np.log(a / b)
    return logarithmic_mean / shortfalls


def _jackknife(
    metrics: Sequence[Metric], run: MethodRun, detail: ExampleDetail, settings: Mapping[str, Any], most_groups: int
) -> Array:
    """Estimate the variances of metrics that are measured across the repeats, by leaving out each repeat in turn."""

    def model(masks: Array) -> Array:
        if not masks.all():
            raise ValueError("A metric that is measured across the repeats cannot run masks of its own.")
        return np.tile(between(detail.logits, detail.pair), (len(masks), 1))

    repeats = [narrowed(repeat, detail.pair) for repeat in run.explanations]
    groups = min(len(repeats), most_groups)
    if groups < _FEWEST_GROUPS:
        return np.full(len(metrics), np.nan)
    no_masks = np.zeros((0, run.feature_count), dtype=bool)
    values = []
    for group in range(groups):
        rest = [repeat for place, repeat in enumerate(repeats) if place % groups != group]
        judged = MetricInput(model, rest, no_masks, float(settings["norm"]), settings["leaf_k"] or 0)
        values.append([as_number(metric.function(judged)) for metric in metrics])
    return (groups - 1) * np.var(values, axis=0)


def summary_table(scores: pd.DataFrame, measurements: Measurements) -> pd.DataFrame:
    """Give, by method, each metric's mean, standard deviation, number of missing values and interval."""
    keys = [metric.key for metric in measurements.metrics]
    groups = scores.groupby("method", sort=False)[keys]
    missing = groups.count().rsub(groups.size(), axis=0)
    table = pd.concat([groups.mean(), groups.std().add_suffix("_std"), missing.add_suffix("_missing")], axis=1)
    intervals = [measurements.intervals(method, measurements.metrics) for method in table.index]
    table[[f"{key}_low" for key in keys]] = [low for low, _ in intervals]
    table[[f"{key}_high" for key in keys]] = [high for _, high in intervals]
    return table


def paired_tests(scores: pd.DataFrame, setting_columns: Sequence[str]) -> pd.DataFrame:
    """Run Wilcoxon's signed-rank test on each example's mean over its repeats, with Holm's correction over all rows."""
    keys = [metric.key for metric in measured_in(scores)]
    parts = scores.groupby(list(setting_columns), sort=False) if setting_columns else [((), scores)]
    rows = []
    for setting, part in parts:
        means = part.groupby(["method", "example"])[keys].mean()
        for a, b in combinations(part["method"].unique(), 2):
            for key in keys:
                gaps = (means.loc[a, key] - means.loc[b, key]).dropna().round(_TEST_DIGITS)
                rows.append([*setting, key, a, b, len(gaps), gaps.mean(), _signed_rank_p(gaps)])
    columns = [*setting_columns, "metric", "method_a", "method_b", "examples", "difference", "p_value"]
    tests = pd.DataFrame(rows, columns=columns).assign(p_adjusted=np.nan)
    tested = tests["p_value"].notna()
    tests.loc[tested, "p_adjusted"] = adjust(tests.loc[tested, "p_value"].to_numpy(), "holm")
    return tests


def _signed_rank_p(gaps: pd.Series) -> float:
    from scipy.stats import PermutationMethod, wilcoxon

    if len(gaps) < 2:
        return np.nan
    if not gaps.any():
        return 1.0
    has_ties = not gaps.all() or gaps.abs().duplicated().any()
    is_enumerated = has_ties and len(gaps) <= _MOST_ENUMERATED  # which SciPy does by itself only from 1.15 on
    return wilcoxon(gaps, method=PermutationMethod() if is_enumerated else "auto").pvalue
