"""The result of comparing explanation methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import pandas as pd
from scipy.special import softmax

from icswidget.inputs.sources import Lazy
from icswidget.plots.tables import as_html, as_text
from icswidget.revel import comparison
from icswidget.revel.details import RevelDetails, dump_detail, restore_detail
from icswidget.revel.explanation import Explanation
from icswidget.revel.methods import label_of
from icswidget.revel.metrics import LEAF_METRICS, METRICS, on_radar
from icswidget.storage.files import PathLike
from icswidget.storage.revel_result import REVEL_RESULT, SavedRevelResult, SavedRevelSettings
from icswidget.support.checks import integer, nearest
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETTINGS = ("features", "evaluations", "sigma")


@dataclass(frozen=True, eq=False, repr=False)
class RevelResult:
    """Scores by example, method and repeat; after a sweep, by setting too. docs/api.md describes each table."""

    scores: pd.DataFrame
    null_scores: pd.DataFrame
    missing: pd.DataFrame
    cost: pd.DataFrame
    examples: pd.DataFrame
    settings: Mapping[str, Any]
    notes: Sequence[str]
    _details: RevelDetails

    @property
    def _metrics(self) -> list[str]:
        return [metric.key for metric in (*METRICS, *LEAF_METRICS) if metric.key in self.scores]

    @property
    def _swept(self) -> list[str]:
        return list(_SETTINGS[:2]) if isinstance(self.settings["features"], list) else []

    @cached_property
    def summary(self) -> pd.DataFrame:
        """By method: each metric's mean, its standard deviation (`_std`), and how many values are `_missing`."""
        return comparison.summarise(self.scores, [*self._swept, "method"], self._metrics)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Whether two methods differ on a metric: Wilcoxon's test over the examples, with Holm's correction."""
        return comparison.paired_tests(self.scores, self._swept, self._metrics)

    @cached_property
    def advice(self) -> str:
        """Which explanation to believe, and why."""
        return advice_for(self, None)

    def explanation(
        self, example: int, method: Any, repeat: int = 0, *, features: Any = None, evaluations: int | None = None
    ) -> Explanation:
        """`method` is a label or a method. After a sweep, `features` and `evaluations` choose the setting."""
        if example not in self._details:
            raise ValueError(
                f"There is no example {example!r}. Use a position from {min(self._details)} to {max(self._details)}."
            )
        runs, label = self._details[example].runs, method if isinstance(method, str) else label_of(method)
        named = [run for run in runs if run.method == label] or [r for r in runs if r.method.lower() == label.lower()]
        if not named:
            raise ValueError(f"There is no method {label!r}. {nearest(label, (run.method for run in runs))}")
        found = [
            run
            for run in named
            if (features is None or run.features == str(features)) and evaluations in (None, run.evaluations)
        ]
        if len(found) != 1:
            settings = [(run.features, run.evaluations) for run in named]
            raise ValueError(f"Choose one setting with features= and evaluations=, from: {settings}.")
        return found[0].explanations[integer("repeat", repeat, 0, len(found[0].seeds) - 1)]

    def plot(self, example: int | None = None) -> "Figure":
        """The radar, with the heat maps where there is one example. For a sweep, violins over what was varied."""
        from icswidget.plots.revel import radar_figure, violins_figure

        metrics, details = [metric.key for metric in on_radar(self.scores)], self._details
        if self._swept:
            varied = [name for name in _SETTINGS if name in self.scores and self.scores[name].nunique() > 1]
            return violins_figure(rows_of(self.scores, example), metrics, varied or ["features"])
        example = next(iter(details)) if example is None and len(details) == 1 else example
        if example is None:
            return radar_figure(metrics, radar_of(self, None), f"{len(details)} examples", None, {})
        self.explanation(example, self.scores["method"].iat[0])
        detail = details[example]
        top = int(detail.logits.argmax())
        heat = {run.method: run.mean_importance[:, top] for run in detail.runs}
        title = f"{self.examples.at[example, 'name']}: {details.class_names[top]} ({softmax(detail.logits)[top]:.2f})"
        return radar_figure(metrics, radar_of(self, example), title, detail.drawing, heat)

    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds a small copy of each example."""
        positions = self.examples.index.tolist()
        content: SavedRevelResult = {
            "scores": self.scores,
            "null_scores": self.null_scores,
            "missing": self.missing,
            "cost": self.cost,
            "examples": self.examples,
            "settings": cast(SavedRevelSettings, self.settings),
            "notes": self.notes,
            "class_names": self._details.class_names,
            "details": Lazy(len(positions), lambda i: dump_detail(self._details[positions[i]])),
        }
        REVEL_RESULT.save(path, content)

    def _printed(self) -> tuple[str, pd.DataFrame, list[str]]:
        n, gaps = len(self.examples), self.missing.groupby(["method", "metric", "reason"], sort=False).size()
        remarks = [
            f"{count} of {method}'s {metric} values {'is' if count == 1 else 'are'} missing: {why}."
            for (method, metric, why), count in gaps.items()
        ]
        title = f"{n} example{'s' * (n > 1)}, {self.settings['repeats']} repeats. {self.advice}"
        reading = [] if self.settings["output_note"] in " ".join(self.notes) else [self.settings["output_note"]]
        return title, self.summary[self._metrics], [*self.notes, *remarks, *reading]

    def __repr__(self) -> str:
        return as_text(*self._printed())

    def _repr_html_(self) -> str:
        return as_html(*self._printed())


# The rest is for the package. As functions, these are no part of the public interface.


class RadarLine(NamedTuple):
    """One method: for each metric its mean, its 10th and 90th percentiles, and its null's mean."""

    label: str
    mean: Array
    low: Array
    high: Array
    chance: Array


def rows_of(table: pd.DataFrame, example: int | None) -> pd.DataFrame:
    return table if example is None else table[table["example"] == example]


def revel_details_of(result: RevelResult) -> RevelDetails:
    return result._details


def is_sweep(result: RevelResult) -> bool:
    return bool(result._swept)


def advice_for(result: RevelResult, example: int | None) -> str:
    if is_sweep(result):
        return "This is a sweep: compare the methods at each setting, with .summary, .tests or .plot()."
    scores, nulls, cost = (rows_of(table, example) for table in (result.scores, result.null_scores, result.cost))
    warned = cost.groupby("method")["warned"].mean()
    return comparison.advice(scores, nulls, set(warned.index[warned >= 0.5]))


def radar_of(result: RevelResult, example: int | None) -> list[RadarLine]:
    scores, nulls, metrics = (
        rows_of(result.scores, example),
        rows_of(result.null_scores, example),
        on_radar(result.scores),
    )
    keys = [metric.key for metric in metrics]
    chance = nulls.groupby("method")[[metric.key for metric in metrics if metric.has_null]].mean().reindex(columns=keys)
    return [
        RadarLine(
            label, *(row.to_numpy() for row in (rows.mean(), rows.quantile(0.1), rows.quantile(0.9), chance.loc[label]))
        )
        for label, rows in scores.groupby("method", sort=False)[keys]
    ]


def restore_revel_result(saved: SavedRevelResult) -> RevelResult:
    spool, missing = Spool(), saved["missing"]
    places = {
        int(position): (spool, spool.write(restore_detail(example)))
        for position, example in zip(saved["examples"].index, saved["details"], strict=True)
    }
    missing = missing.astype({name: str for name in ("method", "features", "metric", "reason") if name in missing})
    tables = saved["scores"], saved["null_scores"], missing, saved["cost"], saved["examples"]
    return RevelResult(*tables, saved["settings"], tuple(saved["notes"]), RevelDetails(saved["class_names"], places))
