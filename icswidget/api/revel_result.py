"""The public result of comparing explanation methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from icswidget.comparing.explanations import Details, Explanation
from icswidget.comparing.maps import Attributions, attributions_by_method
from icswidget.comparing.methods import label_of
from icswidget.comparing.result import MethodComparison
from icswidget.models.classes import find_class
from icswidget.report.comparison import (
    attribution_units,
    comparison_advice,
    comparison_notes,
    comparison_printout,
    importance_title,
    missing_table,
    reason_words,
)
from icswidget.report.printing import Printed, Printout
from icswidget.storage.comparison import REVEL_RESULT, opened_comparison
from icswidget.storage.files import PathLike
from icswidget.support.checks import integer, nearest
from icswidget.support.docstrings import with_shared_docs

if TYPE_CHECKING:
    import shap
    from matplotlib.figure import Figure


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
            explained class. `similarity` is their cosine. `opposed` counts the features on which they have opposite
            signs, `opposed_features` names them, and `beyond_noise` counts those that the spread of the repeats does
            not account for.
        cost: A DataFrame with a row for each `example` and `method`, with the `features` and the budget of
            `evaluations` that were used. `masks` and `seconds` are the distinct masks and the time that one repeat
            would take alone. `warned` says whether any repeat carries a warning.
        examples: A DataFrame by each example's position, with its `name`, the index of its `predicted` class, and that
            class's `probability`. If versus was given, two more columns have the indices of the classes that are set
            against each other, under the names "target" and "versus".
        settings: A mapping of what the result was computed with, such as "methods", "features" and "fill".
            "output_note" says how the model's output was read.
        notes: Sentences on anything to keep in mind when reading the numbers, such as which examples are missing.

    Example:
        >>> result = ics.revel.evaluate(table_model, rows[:3], background=rows)
        >>> result.advice
        >>> result.summary[["local_fidelity", "robustness"]]
    """

    _comparison: MethodComparison

    @property
    def scores(self) -> pd.DataFrame:
        """A DataFrame with a row for each example, method and repeat, and a column for each metric."""
        return self._comparison.scores

    @property
    def null_scores(self) -> pd.DataFrame:
        """The same as `scores`, with each explanation's weights shuffled among the features."""
        return self._comparison.null_scores

    @cached_property
    def missing(self) -> pd.DataFrame:
        """A DataFrame with a row for each score that is undefined, and the reason."""
        return missing_table(self._comparison)

    @property
    def cost(self) -> pd.DataFrame:
        """A DataFrame of the masks and the time that each method needs for each example."""
        return self._comparison.cost

    @property
    def examples(self) -> pd.DataFrame:
        """A DataFrame of each example's name, predicted class and probability."""
        return self._comparison.examples

    @property
    def settings(self) -> Mapping[str, Any]:
        """A mapping of what the result was computed with."""
        return self._comparison.settings

    @property
    def notes(self) -> Sequence[str]:
        """Sentences on anything to keep in mind when reading the numbers."""
        return comparison_notes(self._comparison)

    @property
    def summary(self) -> pd.DataFrame:
        """A DataFrame by method of each metric's mean, `_std`, number `_missing` and interval (`_low`, `_high`)."""
        return self._comparison.summary

    @property
    def tests(self) -> pd.DataFrame:
        """A DataFrame of whether two methods differ on a metric, by Wilcoxon's test with Holm's correction.

        The test is over the examples, so it needs several.
        """
        return self._comparison.tests

    @property
    def preferred(self) -> tuple[str, ...]:
        """The labels of the methods that no other clearly beats: several in a tie, and none if no method is sound.

        For a sweep, they are those that are preferred at one setting or more.
        """
        return self._comparison.preferred

    @property
    def advice(self) -> str:
        """Sentences on which explanation to believe, and why. For a sweep, they give the budget that each one needs."""
        return comparison_advice(self._comparison)

    @property
    def agreement(self) -> pd.DataFrame:
        """A DataFrame of how alike each two methods' maps of an example are, and of where their signs are opposed."""
        return self._comparison.agreement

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
            After `versus=`, they are the log-odds against that class, which is the difference of the two logits.
            `columns.name` states the units and the class.

        Example:
            >>> result.attributions("SHAP").columns.tolist()
            ['age', 'income', 'debt']
        """
        attributions, units = self._attributions(method, target, features, evaluations, aligned=False)
        return attributions.table().rename_axis(columns=units)

    @with_shared_docs
    def importance(
        self, method: Any, target: int | str | None = None, *, features: Any = None, evaluations: int | None = None
    ) -> pd.Series:
        """Rank the features by the mean size of their `attributions`, over the examples that have them.

        Superpixels lie elsewhere in each picture. With several pictures, each superpixel's value is therefore shared
        among the cells of a common grid, by its area in each.

        Args:
            {method, target.attributed, sweep_setting}

        Returns:
            A Series by feature, with the largest first. Its `plot()` draws bars, and for a table also a dot for each
            example.

        Example:
            >>> result.importance("SHAP").head(2)
        """
        attributions, units = self._attributions(method, target, features, evaluations, aligned=True)
        importance = Importance(attributions.mean_sizes(), name=importance_title(attributions.method, units))
        importance._cells = attributions.long
        importance._units = units
        return importance

    @with_shared_docs
    def to_shap(
        self, method: Any, target: int | str | None = None, *, features: Any = None, evaluations: int | None = None
    ) -> "shap.Explanation":
        """Convert one method's `attributions` for the functions in `shap.plots`.

        The superpixels of several pictures are put on a common grid, as for `importance`.

        Args:
            {method, target.attributed, sweep_setting}

        Returns:
            A `shap.Explanation` with the attributions, the base values, the features' names and the examples' own
            values.

        Example:
            >>> import shap
            >>> shap.plots.waterfall(result.to_shap("SHAP")[0], show=False)
        """
        attributions, units = self._attributions(method, target, features, evaluations, aligned=True)
        return attributions.to_shap(units)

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
        self._require_example(example)
        label = self._label(method)
        runs = [run for run in self._details[example].runs if run.method == label]
        chosen = [run for run in runs if _is_chosen(run.features, run.evaluations, features, evaluations)]
        if len({(run.features, run.evaluations) for run in chosen}) != 1:
            raise _no_single_setting([(run.features, run.evaluations) for run in runs])
        repeats = chosen[0].explanations
        return repeats[integer("repeat", repeat, 0, len(repeats) - 1)]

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

        if self._comparison.is_sweep:
            return violins_figure(self._comparison, example)
        if example is not None:
            self._require_example(example)
        elif len(self._details) == 1:
            (example,) = self._details
        return radar_figure(self._comparison, example)

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds a small copy of each example.

        Args:
            {path}

        Example:
            >>> result.save("methods.ics")
        """
        # The user may have sorted `missing` or added to it, so the file gets that table, with its reasons as codes.
        codes = {words: reason for reason, words in reason_words(self._comparison).items()}
        missing = self.missing.replace({"reason": codes})
        REVEL_RESULT.save(path, self._comparison.for_saving().replace(missing=missing))

    def _printed(self) -> Printout:
        return comparison_printout(self._comparison, self.missing)

    @property
    def _details(self) -> Details:
        return self._comparison.details

    def _require_example(self, example: int) -> None:
        if example not in self._details:
            raise ValueError(
                f"There is no example {example!r}. Use a position from {min(self._details)} to {max(self._details)}."
            )

    def _label(self, method: Any) -> str:
        if isinstance(method, tuple | list):
            raise TypeError(f"Give one method, such as result.preferred[0], and not {method!r}.")
        label = method if isinstance(method, str) else label_of(method)
        labels = self._comparison.methods
        if label in labels:
            return label
        for known in labels:
            if known.lower() == label.lower():
                return known
        raise ValueError(f"There is no method {label!r}. {nearest(label, labels)}")

    def _at_setting(self, features: Any, evaluations: int | None) -> MethodComparison:
        """Find the one setting that these arguments leave."""
        if not self._comparison.is_sweep:
            if features is not None or evaluations is not None:
                raise ValueError("features= and evaluations= choose a setting of a sweep. Leave them out here.")
            return self._comparison
        parts = self._comparison.parts
        chosen = [setting for setting in parts if _is_chosen(setting.features, setting.label, features, evaluations)]
        if len(chosen) != 1:
            raise _no_single_setting([(setting.features, setting.label) for setting in parts])
        return parts[chosen[0]]

    def _attributions(
        self, method: Any, target: Any, features: Any, evaluations: int | None, aligned: bool
    ) -> tuple[Attributions, str]:
        """Get one method's attributions for one class, and their units."""
        label = self._label(method)
        comparison = self._at_setting(features, evaluations)
        class_names = comparison.class_names
        if self.settings["output"] == "multilabel" and not isinstance(target, str | None):
            raise ValueError(
                f"This result explains one label of a multi-label model, “{class_names[1]}”, so leave "
                "target= out. For another label, give its target= to evaluate."
            )
        index = comparison.default_target if target is None else find_class(target, class_names)
        by_method = attributions_by_method(comparison.details, index, aligned)
        return by_method[label], attribution_units(comparison, index)


def _is_chosen(split: str, budget: int | str, features: Any, evaluations: int | None) -> bool:
    """Tell whether a setting fits the user's `features` and `evaluations`, of which None fits any."""
    return (features is None or str(features) == split) and evaluations in (None, budget)


def _no_single_setting(settings: Sequence[tuple[str, int | str]]) -> ValueError:
    return ValueError(f"Choose one setting with features= and evaluations=, from: {settings}.")


def comparison_of(result: RevelResult) -> MethodComparison:
    """Get the record behind a result. As a function, this is no part of the public interface."""
    return result._comparison


def open_revel_result(saved: MethodComparison) -> RevelResult:
    comparison_notes(saved)  # a damaged note must be refused on opening, and not on printing
    return RevelResult(opened_comparison(saved))


class _Plots(pd.plotting.PlotAccessor):  # type: ignore[misc]
    """Call it to draw the importance of the largest features. It also has pandas's own plots, such as `plot.barh()`."""

    def __call__(self, *args: Any, **options: Any) -> "Figure":
        """Draw bars of the largest features, and for a table also a dot for each example.

        Args:
            *args: With any argument, this is pandas's own `Series.plot`, and the arguments are passed on to it.
            **options: These are passed on in the same way.

        Returns:
            The matplotlib figure, or with arguments whatever pandas returns.
        """
        from icswidget.report.plots.revel import importance_figure

        if args or options:
            return super().__call__(*args, **options)
        return importance_figure(self._parent, self._parent._cells, self._parent._units)


class Importance(pd.Series):  # type: ignore[misc]
    """What `RevelResult.importance` returns: a Series of each feature's mean absolute attribution, largest first.

    Its `name` states the method and the units. Whatever is computed from it is a plain Series.

    Attributes:
        plot: Call `plot()` to get a matplotlib figure with bars of the largest features, and for a table also a dot for
            each example. With any argument, it is pandas's own `plot`.

    Example:
        >>> importance = ics.revel.evaluate(table_model, rows[:3], background=rows).importance("SHAP")
        >>> figure = importance.plot()
    """

    _metadata = [*pd.Series._metadata, "_cells", "_units"]  # noqa: RUF012
    plot = property(_Plots)
