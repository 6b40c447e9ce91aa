"""The result of comparing explanation methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from icswidget.inputs.previews import decode_picture
from icswidget.plots.tables import as_html, as_text
from icswidget.revel import comparison
from icswidget.revel.details import Details
from icswidget.revel.explanation import Explanation
from icswidget.revel.methods import label_of
from icswidget.revel.metrics import LEAF, METRICS, WITH_NULL
from icswidget.support import archive
from icswidget.support.checks import integer, nearest
from icswidget.support.statistics import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETTINGS = ("features", "evaluations", "sigma")
_SAVED = ("scores", "null_scores", "missing", "cost", "examples", "settings", "notes", "_class_names")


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
    _class_names: Sequence[str]
    _details: Details

    @property
    def _metrics(self) -> list[str]:
        return [name for name in (*METRICS, *LEAF) if name in self.scores]

    @property
    def _swept(self) -> list[str]:
        return [name for name in _SETTINGS[:2] if name in self.scores]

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
        return self._advice(None)

    def _advice(self, example: int | None) -> str:
        if self._swept:
            return "This is a sweep: compare the methods at each setting, with .summary, .tests or .plot()."
        scores, nulls, cost = (_only(table, example) for table in (self.scores, self.null_scores, self.cost))
        warned = cost.groupby("method")["warned"].mean()
        return comparison.advice(scores, nulls, set(warned.index[warned >= 0.5]))

    def explanation(
        self, example: int, method: Any, repeat: int = 0, *, features: Any = None, evaluations: int | None = None
    ) -> Explanation:
        """`method` is a label or a method. After a sweep, `features` and `evaluations` choose the setting."""
        if example not in self._details:
            raise ValueError(
                f"There is no example {example!r}. Use a position from {min(self._details)} to {max(self._details)}."
            )
        runs, label = self._details[example]["runs"], method if isinstance(method, str) else label_of(method)
        named = [run for run in runs if run["method"] == label] or [
            r for r in runs if r["method"].lower() == label.lower()
        ]
        if not named:
            raise ValueError(f"There is no method {label!r}. {nearest(label, (run['method'] for run in runs))}")
        found = [
            run
            for run in named
            if (features is None or run["features"] == str(features)) and evaluations in (None, run["evaluations"])
        ]
        if len(found) != 1:
            settings = [(run["features"], run["evaluations"]) for run in named]
            raise ValueError(f"Choose one setting with features= and evaluations=, from: {settings}.")
        return explanations_of(found[0])[integer("repeat", repeat, 0, len(found[0]["seeds"]) - 1)]

    def _radar(self, example: int | None) -> list[dict[str, Any]]:
        """For each method and metric: the mean, the 10th and 90th percentiles, and the null's mean."""
        scores, nulls = _only(self.scores, example), _only(self.null_scores, example)
        null_means = nulls.groupby("method")[WITH_NULL].mean().reindex(columns=METRICS)
        return [
            {
                "label": label,
                "mean": rows[METRICS].mean().to_numpy(),
                "low": rows[METRICS].quantile(0.1).to_numpy(),
                "high": rows[METRICS].quantile(0.9).to_numpy(),
                "chance": null_means.loc[label].to_numpy(),
            }
            for label, rows in scores.groupby("method", sort=False)
        ]

    def plot(self, example: int | None = None) -> "Figure":
        """The radar, with the heat maps where there is one example. For a sweep, violins over what was varied."""
        from icswidget.plots.revel import radar_figure, violins_figure

        if self._swept:
            varied = [name for name in _SETTINGS if name in self.scores and self.scores[name].nunique() > 1]
            return violins_figure(_only(self.scores, example), METRICS, varied or ["features"])
        example = next(iter(self._details)) if example is None and len(self._details) == 1 else example
        if example is None:
            return radar_figure(METRICS, self._radar(None), f"{len(self._details)} examples", None, {})
        self.explanation(example, self.scores["method"].iat[0])
        detail = self._details[example]
        top = int(detail["logits"].argmax())
        drawing = dict(next(iter(detail["drawings"].values())))
        if "picture" in drawing:
            drawing["picture"] = np.asarray(decode_picture(drawing["picture"]))
        heat = {run["method"]: mean_importance(run)[:, top] for run in detail["runs"]}
        title = f"{self.examples.at[example, 'name']}: {self._class_names[top]} ({softmax(detail['logits'])[top]:.2f})"
        return radar_figure(METRICS, self._radar(example), title, drawing, heat)

    def save(self, path: archive.PathLike) -> None:
        """Write one file that `ics.load` opens. It holds a small copy of each example."""
        content = {name.lstrip("_"): getattr(self, name) for name in _SAVED}
        archive.save(path, "revel result", {**content, "details": iter(self._details.items())})

    def _printed(self) -> tuple[str, pd.DataFrame, list[str]]:
        n, gaps = len(self.examples), self.missing.groupby(["method", "metric", "reason"], sort=False).size()
        remarks = [
            f"{count} of {method}'s {metric} values {'is' if count == 1 else 'are'} missing: {why}."
            for (method, metric, why), count in gaps.items()
        ]
        title = f"{n} example{'s' * (n > 1)}, {self.settings['repeats']} repeats. {self.advice}"
        return title, self.summary[self._metrics], [*self.notes, *remarks]

    def __repr__(self) -> str:
        return as_text(*self._printed())

    def _repr_html_(self) -> str:
        return as_html(*self._printed())


def _only(table: pd.DataFrame, example: int | None) -> pd.DataFrame:
    return table if example is None else table[table["example"] == example]


def explanations_of(run: Mapping[str, Any]) -> list[Explanation]:
    return [
        Explanation(*parts)
        for parts in zip(run["weights"], run["intercepts"], run["seeds"], run["warnings"], strict=True)
    ]


def mean_importance(run: Mapping[str, Any]) -> Array:
    return np.mean([g.importance for g in explanations_of(run)], axis=0)


def merged(one: RevelResult, other: RevelResult) -> RevelResult:
    """Two results with the same settings and different examples, as one."""
    tables = {
        name: pd.concat([getattr(one, name), getattr(other, name)]).sort_values(
            "example", kind="stable", ignore_index=name != "examples"
        )
        for name in _SAVED[:5]
    }
    details = Details(pair for result in (one, other) for pair in result._details.items())
    return replace(one, **tables, notes=tuple(dict.fromkeys([*one.notes, *other.notes])), _details=details)


def restore_result(content: dict[str, Any]) -> RevelResult:
    content["notes"] = tuple(content["notes"])
    content["missing"] = content["missing"].astype(dict.fromkeys(["method", "metric", "reason"], str))
    return RevelResult(**{name: content[name.lstrip("_")] for name in _SAVED}, _details=Details(content["details"]))
