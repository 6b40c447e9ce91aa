"""The result of comparing explanation methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from icswidget.comparing import comparison, sweeps
from icswidget.comparing.advice import advise
from icswidget.comparing.agreement import agreement_table
from icswidget.comparing.attributions import Attributions
from icswidget.comparing.decision import decide
from icswidget.comparing.details import RevelDetails, dump_detail, restore_detail
from icswidget.comparing.explanation import Explanation
from icswidget.comparing.methods import label_of
from icswidget.comparing.metrics import measured_in, on_radar
from icswidget.comparing.uncertainty import Measurements
from icswidget.data.dataset import Lazy
from icswidget.models.classes import find_class
from icswidget.report.printing import Printed, Printout
from icswidget.storage.files import PathLike
from icswidget.storage.revel_result import REVEL_RESULT, SavedRevelResult, SavedRevelSettings
from icswidget.support.checks import integer, nearest
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array

if TYPE_CHECKING:
    import shap
    from matplotlib.figure import Figure

_SETTINGS = ("features", "evaluations", "sigma")


@dataclass(frozen=True, eq=False, repr=False)
class RevelResult(Printed):
    """The explanations of some examples, and how each method scores. `revel.evaluate` and `revel.sweep` return it.

    The scores are the five metrics of the REVEL framework, and higher is better for all of them:

    - `local_concordance` asks whether the explanation gives the model's probabilities for the untouched example.
    - `local_fidelity` asks whether it still does with any one feature removed.
    - `prescriptivity` removes what the explanation says would change the class, and asks whether the model then does as
      predicted.
    - `conciseness` asks whether the importance is gathered in a few features.
    - `robustness` asks whether the repeats agree.

    With `leaf_k`, the four metrics of LEAF are there too, with names that start with `leaf_`. After a sweep, the tables
    also name each row's `features` and `evaluations`, and the scores give the `sigma` of any `RevelLime`.

    Attributes:
        advice: Sentences on which explanation to believe, and why. For a sweep, they give the budget that each method
            needs.
        preferred: A tuple of the labels of the methods that no other clearly beats. It has several in a tie, and none
            if no method is sound.
        summary: A DataFrame by method, with each metric's mean under the metric's name. The columns that end in `_std`,
            `_missing`, `_low` and `_high` have its standard deviation, its number of missing values, and the mean's 95%
            interval.
        scores: A DataFrame with a row for each `example`, `method` and `repeat`, and a column for each metric.
        null_scores: The same for each `example`, `method` and `repeat`, with the explanation's weights shuffled among
            the features. Trust a score only as far as it beats this null.
        missing: A DataFrame with a row for each score that is undefined: its `example`, `method`, `repeat` and
            `metric`, and the `reason`.
        tests: A DataFrame of whether `method_a` and `method_b` differ on a `metric`. `difference` is the first's score
            less the second's, as a mean over that many `examples`. `p_value` is from Wilcoxon's test, and `p_adjusted`
            has Holm's correction.
        agreement: A DataFrame of how alike the heat maps of `method_a` and `method_b` are for an `example`, in its
            predicted class. `similarity` is their cosine. `opposed` counts the features on which they have opposite
            signs, `opposed_features` names them, and `beyond_noise` counts those that the spread of the repeats does
            not account for.
        cost: A DataFrame with a row for each `example` and `method`, with the `features` and the budget of
            `evaluations` that were used. `masks` and `seconds` are the distinct masks and the time that one repeat
            would take alone. `warned` says whether any repeat carries a warning.
        examples: A DataFrame by each example's position, with its `name`, the index of its `predicted` class, and that
            class's `probability`.
        settings: A mapping of what the result was computed with, such as "methods", "features" and "fill".
            "output_note" says how the model's output was read.
        notes: Sentences on anything to keep in mind when reading the numbers, such as which examples are missing.

    Example:
        >>> result = ics.revel.evaluate(table_model, rows[:3], background=rows)
        >>> result.advice
        >>> result.summary[["local_fidelity", "robustness"]]
    """

    scores: pd.DataFrame
    null_scores: pd.DataFrame
    missing: pd.DataFrame
    cost: pd.DataFrame
    examples: pd.DataFrame
    settings: Mapping[str, Any]
    notes: Sequence[str]
    _details: RevelDetails

    def __getstate__(self) -> dict[str, Any]:
        """What has been worked out holds the metrics' functions, which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_measured"}

    @property
    def _keys(self) -> list[str]:
        return [metric.key for metric in measured_in(self.scores)]

    @property
    def _swept(self) -> list[str]:
        return list(_SETTINGS[:2]) if isinstance(self.settings["features"], list) else []

    @cached_property
    def _parts(self) -> dict[sweeps.Setting, "RevelResult"]:
        """Of a sweep, the result that each setting would have given alone."""
        found, count = {}, len(self.settings["methods"])
        for place, setting in enumerate(sweeps.settings_of(self.settings, self.cost)):
            scores, nulls, missing, cost = (
                sweeps.rows_at(table, setting.features, setting.evaluations, self.settings["evaluations"])
                for table in (self.scores, self.null_scores, self.missing, self.cost)
            )
            own = {**self.settings, "features": setting.features, "evaluations": setting.evaluations}
            details = replace(self._details, runs=slice(place * count, (place + 1) * count))
            scores, nulls, missing = (table.drop(columns=self._swept) for table in (scores, nulls, missing))
            found[setting] = RevelResult(scores, nulls, missing, cost, self.examples, own, self.notes, details)
        return found

    def _by_setting(self, table: str) -> pd.DataFrame:
        """A table, which after a sweep names the setting of each row."""
        if not self._swept:
            return getattr(self, table)
        parts = [
            getattr(part, table).assign(features=s.features, evaluations=s.label) for s, part in self._parts.items()
        ]
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def _measured(self) -> Measurements:
        return Measurements.of(self.scores, self.null_scores, self._details, self.settings)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A DataFrame by method of each metric's mean, `_std`, number `_missing` and interval (`_low`, `_high`)."""
        if self._swept:
            parts = {(setting.features, setting.label): part.summary for setting, part in self._parts.items()}
            rows = pd.concat(parts.values())
            keys = [(*key, method) for key, part in parts.items() for method in part.index]
            return rows.set_axis(pd.MultiIndex.from_tuples(keys, names=[*self._swept, "method"]))
        means = comparison.summarise(self.scores, self._keys)
        ends = {method: self._measured.intervals(method, self._measured.metrics) for method in means.index}
        for side, suffix in enumerate(("_low", "_high")):
            means[[key + suffix for key in self._keys]] = [pair[side] for pair in ends.values()]
        return means

    @cached_property
    def tests(self) -> pd.DataFrame:
        """A DataFrame of whether two methods differ on a metric, by Wilcoxon's test with Holm's correction.

        The test is over the examples, so it needs several.
        """
        return comparison.paired_tests(self._by_setting("scores"), self._swept, self._keys)

    @cached_property
    def preferred(self) -> tuple[str, ...]:
        """The labels of the methods that no other clearly beats: several in a tie, and none if no method is sound.

        For a sweep, they are those that are preferred at one setting or more.
        """
        if not self._swept:
            return decide(self._measured).preferred
        return tuple(m for m in self.settings["methods"] if any(m in part.preferred for part in self._parts.values()))

    @cached_property
    def advice(self) -> str:
        """Sentences on which explanation to believe, and why. For a sweep, they give the budget that each one needs."""
        if not self._swept:
            return " ".join(advice_for(self, None)[1])
        splits = self.settings["features"]
        return " ".join(f"With {split}: " * (len(splits) > 1) + budgets_for(self, split) for split in splits)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """A DataFrame of how alike each two methods' maps of an example are, and of where their signs are opposed."""
        return self._by_setting("agreement") if self._swept else agreement_table(self._details)

    def _at(self, features: Any, evaluations: int | None) -> "RevelResult":
        """The one setting that these arguments leave."""
        if not self._swept:
            if features is not None or evaluations is not None:
                raise ValueError("features= and evaluations= choose a setting of a sweep. Leave them out here.")
            return self
        parts = self._parts
        found = [
            part
            for setting, part in parts.items()
            if (features is None or str(features) == setting.features) and evaluations in (None, setting.label)
        ]
        if len(found) != 1:
            settings = [(setting.features, setting.label) for setting in parts]
            raise ValueError(f"Choose one setting with features= and evaluations=, from: {settings}.")
        return found[0]

    def _label(self, method: Any) -> str:
        if isinstance(method, tuple | list):
            raise TypeError(f"Give one method, such as result.preferred[0], and not {method!r}.")
        label, known = method if isinstance(method, str) else label_of(method), list(self.settings["methods"])
        if not (named := [m for m in known if m == label] or [m for m in known if m.lower() == label.lower()]):
            raise ValueError(f"There is no method {label!r}. {nearest(label, known)}")
        return named[0]

    def _attributions(self, method: Any, target: Any, features: Any, evaluations: int | None) -> Attributions:
        label, result = self._label(method), self._at(features, evaluations)
        if self.settings["output"] == "multilabel" and not isinstance(target, str | None):
            raise ValueError(
                f"This result explains one label of a multi-label model, “{self._details.class_names[1]}”, so leave "
                "target= out. For another label, give its target= to evaluate."
            )
        index = default_target(self) if target is None else find_class(target, self._details.class_names)
        return Attributions.by_method(result._details, index)[label]

    @with_shared_docs
    def attributions(
        self, method: Any, target: int | str | None = None, *, features: Any = None, evaluations: int | None = None
    ) -> pd.DataFrame:
        """Get what each feature adds to one class's score in each example, according to one method.

        Args:
            {method, target.attributed, sweep_setting}

        Returns:
            A DataFrame with a row for each example and a column for each feature, of means over the repeats. With two
            classes they are log-odds. With more they are centred logits: the class's logit less the mean of all logits.
            `columns.name` states the units and the class.

        Example:
            >>> result.attributions("SHAP").columns.tolist()
            ['age', 'income', 'debt']
        """
        return self._attributions(method, target, features, evaluations).table()

    @with_shared_docs
    def importance(
        self, method: Any, target: int | str | None = None, *, features: Any = None, evaluations: int | None = None
    ) -> pd.Series:
        """Rank the features by the mean size of their `attributions`, over the examples that have them.

        Args:
            {method, target.attributed, sweep_setting}

        Returns:
            A Series by feature, with the largest first. Its `plot()` draws bars, and for a table also a dot for each
            example.

        Example:
            >>> result.importance("SHAP").head(2)
        """
        return self._attributions(method, target, features, evaluations).importance()

    @with_shared_docs
    def to_shap(
        self, method: Any, target: int | str | None = None, *, features: Any = None, evaluations: int | None = None
    ) -> "shap.Explanation":
        """Convert one method's `attributions` for the functions in `shap.plots`.

        Args:
            {method, target.attributed, sweep_setting}

        Returns:
            A `shap.Explanation` with the attributions, the base values, the features' names and the examples' own
            values.

        Example:
            >>> import shap
            >>> shap.plots.waterfall(result.to_shap("SHAP")[0], show=False)
        """
        return self._attributions(method, target, features, evaluations).to_shap()

    @with_shared_docs
    def explanation(
        self, example: int, method: Any, repeat: int = 0, *, features: Any = None, evaluations: int | None = None
    ) -> Explanation:
        """Get the linear model that one method fitted to one example, in one repeat.

        Args:
            example: The example's position.
            {method}
            repeat: Which of the repeats to take, counting from 0.
            {sweep_setting}

        Returns:
            A `revel.Explanation`, with a weight for each feature and class.

        Example:
            >>> result.explanation(0, "LIME").weights
        """
        if example not in self._details:
            raise ValueError(
                f"There is no example {example!r}. Use a position from {min(self._details)} to {max(self._details)}."
            )
        label = self._label(method)
        named = [run for run in self._details[example].runs if run.method == label]
        found = [
            run
            for run in named
            if (features is None or run.features == str(features)) and evaluations in (None, run.evaluations)
        ]
        if len({(run.features, run.evaluations) for run in found}) != 1:
            settings = [(run.features, run.evaluations) for run in named]
            raise ValueError(f"Choose one setting with features= and evaluations=, from: {settings}.")
        return found[0].explanations[integer("repeat", repeat, 0, len(found[0].seeds) - 1)]

    def plot(self, example: int | None = None) -> "Figure":
        """Draw the metrics on a radar, with each method's heat map if there is one example.

        A sweep is drawn as violins of each metric over the settings that were varied.

        Args:
            example: The position of one example to draw. By default all the examples are taken together.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = result.plot(0)
        """
        from icswidget.report.plots.revel import radar_figure, violins_figure

        metrics, details = [metric.key for metric in on_radar(self.scores)], self._details
        if self._swept:
            scores = self._by_setting("scores")
            varied = [name for name in _SETTINGS if name in scores and scores[name].nunique() > 1]
            return violins_figure(rows_of(scores, example), metrics, varied or ["features"])
        example = next(iter(details)) if example is None and len(details) == 1 else example
        if example is None:
            return radar_figure(metrics, radar_of(self, None), f"{len(details)} examples", None, {})
        self.explanation(example, self.scores["method"].iat[0])
        detail = details[example]
        top = int(detail.logits.argmax())
        heat = {run.method: run.effects[:, top] for run in detail.runs}
        title = f"{self.examples.at[example, 'name']}: {details.class_names[top]} ({detail.probabilities[top]:.2f})"
        return radar_figure(metrics, radar_of(self, example), title, detail.drawing, heat)

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds a small copy of each example.

        Args:
            {path}

        Example:
            >>> result.save("methods.ics")
        """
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

    def _printed(self) -> Printout:
        n, gaps = len(self.examples), self.missing.groupby(["method", "metric", "reason"], sort=False).size()
        remarks = [
            f"{count} of {method}'s {metric} values {'is' if count == 1 else 'are'} missing: {why}."
            for (method, metric, why), count in gaps.items()
        ]
        title = f"{n} example{'s' * (n > 1)}, {self.settings['repeats']} repeats. {self.advice}"
        reading = [] if self.settings["output_note"] in " ".join(self.notes) else [self.settings["output_note"]]
        return title, self.summary[self._keys], [*self.notes, *remarks, *reading], ()


# The rest is for the package. As functions, these are no part of the public interface.


class RadarLine(NamedTuple):
    """One method: for each metric its mean, the ends of that mean's 95% interval, and its null's mean."""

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


def parts_of(result: RevelResult) -> Mapping[sweeps.Setting, RevelResult]:
    return result._parts


def default_target(result: RevelResult) -> int:
    return 1 if len(result._details.class_names) == 2 else int(result.examples["predicted"].mode().iat[0])


def _measurements(result: RevelResult, example: int | None) -> Measurements:
    return result._measured if example is None else result._measured.of_example(example)


def advice_for(result: RevelResult, example: int | None) -> tuple[tuple[str, ...], list[str]]:
    """The preferred methods, and the sentences that say why, with the verdict first."""
    decision = decide(_measurements(result, example))
    robustness = rows_of(result.scores, example).groupby("method")["robustness"].mean().max()
    evaluations = int(rows_of(result.cost, example)["evaluations"].max())
    return decision.preferred, advise(decision, result.settings["repeats"], evaluations, robustness)


def budgets_for(result: RevelResult, features: str) -> str:
    """Of a sweep, how many evaluations each method needs with these features."""
    parts = [part for setting, part in result._parts.items() if setting.features == features]
    curves = {
        method: {round(part.cost["evaluations"].mean()): part.summary.at[method, "robustness"] for part in parts}
        for method in result.settings["methods"]
    }
    return sweeps.budgets_in_words(curves)


def radar_of(result: RevelResult, example: int | None, intervals: bool = True) -> list[RadarLine]:
    metrics = on_radar(result.scores)
    keys = [metric.key for metric in metrics]
    means = rows_of(result.scores, example).groupby("method")[keys].mean()
    nulls = rows_of(result.null_scores, example).groupby("method")
    chance = nulls[[metric.key for metric in metrics if metric.has_null]].mean().reindex(columns=keys)
    measured, unknown = _measurements(result, example) if intervals else None, np.full(len(keys), np.nan)
    return [
        RadarLine(
            label,
            means.loc[label].to_numpy(),
            *(measured.intervals(label, metrics) if measured else (unknown, unknown)),
            chance.loc[label].to_numpy(),
        )
        for label in result.settings["methods"]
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
