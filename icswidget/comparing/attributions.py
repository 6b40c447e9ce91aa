"""One method's weights for one class, by the names of the features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icswidget.comparing.details import RevelDetails
from icswidget.comparing.importing import import_shap
from icswidget.comparing.naming import Feature
from icswidget.data.masking import drawings_of
from icswidget.support.limits import require_memory
from icswidget.support.statistics import Array

if TYPE_CHECKING:
    import shap
    from matplotlib.figure import Figure

NOT_ALIGNED = (
    "Superpixels lie in different places in each picture, so they have no importance over all examples. "
    "Use features=revel.Grid(n)."
)


def units_of(class_names: Sequence[str], target: int) -> str:
    return f"{'log-odds' if len(class_names) == 2 else 'centred logit'} of {class_names[target]}"


def _in_units(logits: Array, target: int) -> Array:
    centred = logits[..., target] - logits.mean(-1)
    return 2 * centred if logits.shape[-1] == 2 else centred


@dataclass(frozen=True)
class Attributions:
    """Each list has an entry for each example. Values are means over the repeats."""

    method: str
    units: str
    examples: list[int]
    features: list[list[Feature]]
    values: list[Array]
    bases: list[float]  # what the explanation gives with every feature removed
    words: list[list[str]]  # empty unless every input is a text
    is_aligned: bool  # whether a name means the same in every example
    withheld: dict[tuple[int, str], Any] = field(default_factory=dict)  # by example and name: values never to show

    @classmethod
    def by_method(cls, details: RevelDetails, target: int) -> dict[str, "Attributions"]:
        found: dict[str, Attributions] = {}
        for example, detail in details.items():
            features, inputs = detail.features, drawings_of(detail.drawing)
            words = [word for one in inputs for word in one.get("words", ())]
            for run in detail.runs:
                if run.method not in found:
                    aligned = len(details) == 1 or not run.features.startswith("Superpixels")
                    found[run.method] = cls(
                        run.method, units_of(details.class_names, target), [], [], [], [], [], aligned
                    )
                own = found[run.method]
                own.examples.append(example)
                own.features.append(features)
                own.withheld.update({(example, features[at].name): value for at, value in detail.withheld.items()})
                own.words.extend([words] if len(words) == len(features) else [])
                own.values.append(_in_units(run.weights.mean(0), target))
                own.bases.append(float(_in_units(run.intercepts.mean(0), target)))
        return found

    @cached_property
    def long(self) -> pd.DataFrame:
        """A row for each example and name. A word that occurs twice in a text gets the sum of its two values."""
        cells: dict[tuple[int, str], list[Any]] = {}
        for example, features, values in zip(self.examples, self.features, self.values, strict=True):
            for feature, value in zip(features, values.tolist(), strict=True):
                cells.setdefault((example, feature.name), [example, *feature, 0.0])[-1] += value
        return pd.DataFrame(cells.values(), columns=["example", *Feature._fields, "value"])

    def table(self) -> pd.DataFrame:
        names = self.long["name"].unique()
        what = f"A table of {len(self.examples):,} examples by {len(names):,} features"
        require_memory(24 * len(self.examples) * len(names), what, "Use importance() or to_shap().")
        wide = self.long.pivot(index="example", columns="name", values="value")
        return wide[names].rename_axis(columns=self.units)

    def importance(self) -> "Importance":
        if not self.is_aligned:
            raise ValueError(NOT_ALIGNED)
        sizes = self.long["value"].abs().groupby(self.long["name"], sort=False).mean().rename_axis("feature")
        name = f"{self.method}: mean size, in {self.units}"
        found = Importance(sizes.sort_values(ascending=False, kind="stable"), name=name)
        found._attributions = self
        return found

    def to_shap(self) -> "shap.Explanation":
        shap = import_shap()

        shared = {"base_values": np.array(self.bases), "output_names": self.units}
        if self.words:  # shap's plots of text take each word in its place, with the space after it
            spaced = tuple(np.array([f"{word} " for word in text], dtype=object) for text in self.words)
            values = np.empty(len(spaced), dtype=object)
            values[:] = self.values
            return shap.Explanation(values, data=spaced, feature_names=self.words, **shared)
        table, cells = self.table(), self.long
        given = [
            self.withheld.get((example, feature[0]), Feature(*feature).value)
            for example, *feature in cells[["example", *Feature._fields]].to_numpy()
        ]
        data = cells.assign(value=[np.nan if value is pd.NA else value for value in given])
        data = data.pivot(index="example", columns="name", values="value")[table.columns]
        known = cells["text"].any()
        return shap.Explanation(
            table.fillna(0).to_numpy(), data=data.to_numpy() if known else None, feature_names=list(table), **shared
        )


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
        from icswidget.report.plots.importance import importance_figure

        if args or options:
            return super().__call__(*args, **options)
        attributions = self._parent._attributions
        return importance_figure(self._parent, attributions.long, attributions.units)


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

    _metadata = [*pd.Series._metadata, "_attributions"]  # noqa: RUF012
    plot = property(_Plots)
