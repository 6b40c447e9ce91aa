"""The record of a comparison of explanation methods, and the tables and findings that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from enum import auto
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import pandas as pd

from icswidget.comparing.decision import BudgetNeeds, Decision, budget_needs, decide
from icswidget.comparing.explanations import ExampleDetail, changed_details
from icswidget.comparing.maps import agreement_table
from icswidget.comparing.metrics import on_radar
from icswidget.comparing.rules import ComparisonRules
from icswidget.comparing.run_warnings import warnings_of_runs, with_examples
from icswidget.comparing.uncertainty import Measurements, measurements_of, paired_tests, summary_table
from icswidget.effects.result import CaveatKind, Note, Result
from icswidget.support.records import Count, Index, Record
from icswidget.support.statistics import Array

_SETTING_COLUMNS = ["features", "evaluations"]


class ComparisonCaveat(CaveatKind):
    CHOSEN_LABEL = auto()  # one label of a multi-label model is explained, which the user chose
    COMMONEST_LABEL = auto()  # the same, where the user chose none
    ZERO_AS_HALF_A_VOTE = auto()
    ZERO_AS_A_MILLIONTH = auto()
    ZERO_AS_HALF_THE_SMALLEST = auto()
    EQUALS_FILL = auto()


class ComparisonSettings(TypedDict):
    methods: dict[str, str]  # the class of each, by its label
    features: str | list[str]  # lists after a sweep
    evaluations: int | list[int | None] | None
    fill: str | float
    background: Count | None  # the number of its items
    sampled: NotRequired[Count]  # how many of those were averaged, if not all
    repeats: Count
    norm: str | float
    center: bool
    leaf_k: Count | None
    seed: Index
    output: str
    output_note: str
    runtime: str
    runtime_note: str
    precision: NotRequired[str]  # files before format 10 do not say
    versions: dict[str, str]


class ComparisonFindings(Record, frozen=True):
    decisions: Sequence[Decision]  # one for each setting, in the order of each example's runs
    budgets: Mapping[str, BudgetNeeds]  # of a sweep, by the name of the features


class SweepSetting(NamedTuple):
    features: str
    evaluations: int | None  # as it was asked for
    label: int | str  # the budget, or "auto" where the automatic one differs between examples or repeats another


class RadarLine(NamedTuple):
    """One method: for each metric its mean, the ends of that mean's 95% interval, and its null's mean."""

    label: str
    mean: Array
    low: Array
    high: Array
    chance: Array


class MethodComparison(Result, frozen=True, dict=True):
    """The explanations of some examples, and their scores. `RevelResult` describes the tables."""

    settings: ComparisonSettings
    scores: pd.DataFrame
    null_scores: pd.DataFrame
    missing: pd.DataFrame  # each `reason` is a `MissingReason`, or words from a new metric or an older file
    cost: pd.DataFrame
    examples: pd.DataFrame
    class_names: Sequence[str]
    details: Mapping[Index, ExampleDetail]  # by the example's position
    rules: ComparisonRules
    saved_findings: ComparisonFindings | None = None  # they read every explanation, so they wait until they are needed

    @property
    def methods(self) -> list[str]:
        return list(self.settings["methods"])

    @property
    def is_sweep(self) -> bool:
        return isinstance(self.settings["features"], list)

    @property
    def splits(self) -> list[str]:
        """The names of the ways in which the examples were split into features."""
        features = self.settings["features"]
        return features if isinstance(features, list) else [features]

    @property
    def budgets(self) -> list[int | None]:
        """The budgets that were asked for. None stands for the automatic one."""
        evaluations = self.settings["evaluations"]
        return evaluations if isinstance(evaluations, list) else [evaluations]

    @property
    def has_versus(self) -> bool:
        return "versus" in self.examples

    @property
    def default_target(self) -> int | None:
        """The class of the attributions. With `versus` it is None, since each example has its own."""
        if self.has_versus:
            return None
        if len(self.class_names) == 2:
            return 1
        return int(self.examples["predicted"].mode().iat[0])

    def for_saving(self) -> "MethodComparison":
        """Add the findings, and take out the values that the model never read."""
        details = changed_details(self.details, lambda detail: detail.replace(withheld={}))
        return self.replace(details=details, saved_findings=self.findings)

    @cached_property
    def parts(self) -> dict[SweepSetting, "MethodComparison"]:
        """Of a sweep, the comparison that each setting would have given alone."""
        parts = {}
        for place, (features, evaluations) in enumerate(product(self.splits, self.budgets)):
            part = self._part(place, features, evaluations)
            used = part.cost["evaluations"].unique().tolist()
            has_own_budget = evaluations is not None or (len(used) == 1 and used[0] not in self.budgets)
            parts[SweepSetting(features, evaluations, used[0] if has_own_budget else "auto")] = part
        return parts

    def _part(self, place: int, features: str, evaluations: int | None) -> "MethodComparison":
        rows_at = partial(_rows_at_setting, features=features, evaluations=evaluations, budgets=self.budgets)
        settings = self.settings.copy()
        settings["features"] = features
        settings["evaluations"] = evaluations
        runs = slice(place * len(self.methods), (place + 1) * len(self.methods))

        def narrowed(detail: ExampleDetail) -> ExampleDetail:
            return detail.replace(drawings={features: detail.drawings[features]}, runs=detail.runs[runs])

        findings = None
        if self.saved_findings:
            findings = ComparisonFindings([self.saved_findings.decisions[place]], {})
        return self.replace(
            settings=settings,
            scores=rows_at(self.scores).drop(columns=_SETTING_COLUMNS),
            null_scores=rows_at(self.null_scores).drop(columns=_SETTING_COLUMNS),
            missing=rows_at(self.missing).drop(columns=_SETTING_COLUMNS),
            cost=rows_at(self.cost),
            details=changed_details(self.details, narrowed),
            saved_findings=findings,
        )

    def notes_at(self, part: "MethodComparison") -> list[Note]:
        """Of a sweep, get the notes that hold for one of its parts."""
        of_any = tuple({warning for detail in self.details.values() for warning in warnings_of_runs(detail.runs)})
        shared = [note for note in self.notes if not (isinstance(note, str) and note.endswith(of_any))]
        own = {example: warnings_of_runs(detail.runs) for example, detail in part.details.items()}
        return [*shared, *with_examples(own, len(own) > 1)]

    def by_setting(self, table_of: Callable[["MethodComparison"], pd.DataFrame]) -> pd.DataFrame:
        """Join a table of each of a sweep's parts, with columns that name the setting of each row."""
        tables = []
        for setting, part in self.parts.items():
            tables.append(table_of(part).assign(features=setting.features, evaluations=setting.label))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def measurements(self) -> Measurements:
        return measurements_of(self.scores, self.null_scores, self.details, self.settings, self.rules)

    @cached_property
    def summary(self) -> pd.DataFrame:
        if not self.is_sweep:
            return summary_table(self.scores, self.measurements)
        keys = []
        for setting, part in self.parts.items():
            keys += [(setting.features, setting.label, method) for method in part.summary.index]
        rows = pd.concat([part.summary for part in self.parts.values()])
        return rows.set_axis(pd.MultiIndex.from_tuples(keys, names=[*_SETTING_COLUMNS, "method"]))

    @cached_property
    def tests(self) -> pd.DataFrame:
        if self.is_sweep:
            return paired_tests(self.by_setting(lambda part: part.scores), _SETTING_COLUMNS)
        return paired_tests(self.scores, [])

    @property
    def significant_tests(self) -> pd.DataFrame:
        return self.tests[self.tests["p_adjusted"] <= self.rules.level]

    @cached_property
    def agreement(self) -> pd.DataFrame:
        if self.is_sweep:
            return self.by_setting(lambda part: part.agreement)
        return agreement_table(self.details, self.rules)

    @cached_property
    def findings(self) -> ComparisonFindings:
        """The findings of a saved comparison, or else those that its rules give."""
        if self.saved_findings:
            return self.saved_findings
        if not self.is_sweep:
            return ComparisonFindings([self._decide(None)], {})
        decisions = [part.decision() for part in self.parts.values()]
        return ComparisonFindings(decisions, {split: self.budget_needs(split) for split in self.splits})

    @property
    def preferred(self) -> tuple[str, ...]:
        """The methods that are preferred at one setting or more."""
        preferred = {method for decision in self.findings.decisions for method in decision.preferred}
        return tuple(method for method in self.methods if method in preferred)

    def decision(self, example: int | None = None) -> Decision:
        """Get the decision at this comparison's one setting, for all examples or for one."""
        return self.findings.decisions[0] if example is None else self._decide(example)

    def _decide(self, example: int | None) -> Decision:
        evaluations = int(rows_of(self.cost, example)["evaluations"].max())
        robustness = rows_of(self.scores, example).groupby("method")["robustness"].mean().max()
        return decide(self._measurements_of(example), evaluations, float(robustness))

    def _measurements_of(self, example: int | None) -> Measurements:
        return self.measurements if example is None else self.measurements.of_example(example)

    def budget_needs(self, split: str) -> BudgetNeeds:
        """Get, of a sweep, how many evaluations each method needs with these features."""
        if self.saved_findings:
            return self.saved_findings.budgets[split]
        robustness = {}
        for setting, part in self.parts.items():
            if setting.features == split:
                robustness[round(part.cost["evaluations"].mean())] = part.summary["robustness"]
        return budget_needs(robustness, self.methods, self.rules)

    def radar(self, example: int | None, intervals: bool = True) -> list[RadarLine]:
        """Compute each method's line on the radar, for all examples or for one."""
        metrics = on_radar(self.scores)
        keys = [metric.key for metric in metrics]
        with_null = [metric.key for metric in metrics if metric.has_null]
        means = rows_of(self.scores, example).groupby("method")[keys].mean()
        chance = rows_of(self.null_scores, example).groupby("method")[with_null].mean().reindex(columns=keys)
        lines = []
        for method in self.methods:
            if intervals:
                low, high = self._measurements_of(example).intervals(method, metrics)
            else:
                low = high = np.full(len(keys), np.nan)
            lines.append(RadarLine(method, means.loc[method].to_numpy(), low, high, chance.loc[method].to_numpy()))
        return lines


def rows_of(table: pd.DataFrame, example: int | None) -> pd.DataFrame:
    return table if example is None else table[table["example"] == example]


def _rows_at_setting(
    table: pd.DataFrame, features: str, evaluations: int | None, budgets: Sequence[int | None]
) -> pd.DataFrame:
    """The tables hold the budgets that were used. An automatic one that equals another makes its rows come twice."""
    rows = table[table["features"] == features]
    keys = [name for name in ("example", "method", "evaluations", "repeat", "metric") if name in rows]
    chosen_budgets = [budget for budget in budgets if budget is not None]
    is_automatic = ~rows["evaluations"].isin(chosen_budgets) | rows.duplicated(keys)
    if evaluations is None:
        return rows[is_automatic]
    return rows[~is_automatic & (rows["evaluations"] == evaluations)]
