"""What the explanations say of each feature: attributions by name, and where two methods' heat maps agree."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from icswidget.comparing.common_grid import Regridding
from icswidget.comparing.explanations import ClassPair, Details, ExampleDetail, Feature, MethodRun, removal_effects
from icswidget.comparing.methods import import_shap
from icswidget.comparing.rules import ComparisonRules
from icswidget.interventions.features import Drawing, InputDrawing, drawings_of
from icswidget.support.limits import require_memory
from icswidget.support.statistics import Array, t_reach

if TYPE_CHECKING:
    import shap

_PART_OF_A_WORD = "#@%"  # these count as punctuation, but "C#" is not "C"
_MOST_DRIVERS = 3
_DRIVER_SHARE = 0.4  # of the largest value; a sentence names no fainter feature
_PIVOT_BYTES = 24  # for each cell, since pandas makes three copies of a table in pivoting it


@dataclass(frozen=True)
class Attributions:
    """One method's values for one class, as means over the repeats. Each list has an entry for each example."""

    method: str
    examples: list[int] = field(default_factory=list)
    features: list[list[Feature]] = field(default_factory=list)
    values: list[Array] = field(default_factory=list)
    bases: list[float] = field(default_factory=list)  # what the explanation gives with every feature removed
    words: list[list[str]] = field(default_factory=list)  # empty unless every input is a text
    withheld: dict[tuple[int, str], Any] = field(default_factory=dict)  # by example and name: values never to show

    @cached_property
    def long(self) -> pd.DataFrame:
        """A row for each example and name. A word that occurs twice in a text gets the sum of its two values."""
        rows: dict[tuple[int, str], list[Any]] = {}
        for example, features, values in zip(self.examples, self.features, self.values, strict=True):
            for feature, value in zip(features, values.tolist(), strict=True):
                row = rows.setdefault((example, feature.name), [example, *feature, 0.0])
                row[-1] += value
        return pd.DataFrame(rows.values(), columns=["example", *Feature._fields, "value"])

    def table(self) -> pd.DataFrame:
        """Make a table with a row for each example and a column for each name."""
        names = self.long["name"].unique()
        what = f"A table of {len(self.examples):,} examples by {len(names):,} features"
        require_memory(_PIVOT_BYTES * len(self.examples) * len(names), what, "Use importance() or to_shap().")
        return self.long.pivot(index="example", columns="name", values="value")[names]

    def mean_sizes(self) -> pd.Series:
        """Average the size of each feature's values over the examples that have it, and put the largest first."""
        sizes = self.long["value"].abs().groupby(self.long["name"], sort=False).mean()
        return sizes.rename_axis("feature").sort_values(ascending=False, kind="stable")

    def to_shap(self, units: str) -> "shap.Explanation":
        shap = import_shap()
        shared = {"base_values": np.array(self.bases), "output_names": units}
        if self.words:  # shap's plots of text take each word in its place, with the space after it
            spaced = tuple(np.array([f"{word} " for word in text], dtype=object) for text in self.words)
            values = np.empty(len(spaced), dtype=object)
            values[:] = self.values
            return shap.Explanation(values, data=spaced, feature_names=self.words, **shared)
        table = self.table()
        data = self._input_values()[table.columns].to_numpy() if self.long["text"].any() else None
        return shap.Explanation(table.fillna(0).to_numpy(), data=data, feature_names=list(table), **shared)

    def _input_values(self) -> pd.DataFrame:
        """Make a table of the examples' own values, those that the model never read included."""
        values = []
        for example, *fields in self.long[["example", *Feature._fields]].to_numpy():
            feature = Feature(*fields)
            value = self.withheld.get((example, feature.name), feature.value)
            values.append(np.nan if value is pd.NA else value)
        return self.long.assign(value=values).pivot(index="example", columns="name", values="value")


def attributions_by_method(details: Details, target: int | None, aligned: bool) -> dict[str, Attributions]:
    """Gather each method's weights for one class: in log-odds with two classes, and in centred logits with more.

    An example with a versus has log-odds against that class. With no `target`, each example has its explained class.
    If they are to be `aligned`, the superpixels of several pictures give way to the cells of one grid.
    """
    by_method: dict[str, Attributions] = {}
    for example, detail in details.items():
        own = detail.explained_class if target is None else target
        features = detail.features
        regridding = Regridding.of(detail, aligned and len(details) > 1)
        named = regridding.features(detail.drawing)
        words = [word for part in drawings_of(detail.drawing) for word in part.get("words", ())]
        withheld = {(example, features[place].name): value for place, value in detail.withheld.items()}
        for run in detail.runs:
            attributions = by_method.setdefault(run.method, Attributions(run.method))
            mean = run.mean_explanation
            attributions.examples.append(example)
            attributions.features.append(named)
            attributions.values.append(regridding.values(_score_of_class(mean.weights, own, detail.pair_of(own))))
            attributions.bases.append(float(_score_of_class(mean.intercept, own, detail.pair_of(own))))
            attributions.withheld.update(withheld)
            if len(words) == len(features):
                attributions.words.append(words)
    return by_method


def _score_of_class(logits: Array, target: int, pair: ClassPair | None) -> Array:
    if pair:
        return logits[..., target] - logits[..., pair[1]]
    centred = logits[..., target] - logits.mean(-1)
    return 2 * centred if logits.shape[-1] == 2 else centred


def removal_effects_by_method(details: Details, target: int | None) -> list[Attributions]:
    """Gather the heat maps' numbers, which are log-odds whatever the number of classes. A word's forms share a name."""
    by_method = attributions_by_method(details, target, aligned=True)
    features: list[list[Feature]] = []
    effects: dict[str, list[Array]] = {label: [] for label in by_method}
    for detail in details.values():
        regridding = Regridding.of(detail, len(details) > 1)
        features.append(regridding.features(_drawing_with_plain_words(detail)))
        own = detail.explained_class if target is None else target
        for run, values in zip(detail.runs, detail.effects[..., own], strict=True):
            effects[run.method].append(regridding.values(values))
    return [replace(by_method[label], features=features, values=effects[label]) for label in by_method]


def _drawing_with_plain_words(detail: ExampleDetail) -> Drawing:
    drawing = cast(Drawing, _with_plain_words(detail.drawing))
    if "inputs" in drawing:
        drawing["inputs"] = [_with_plain_words(part) for part in drawing["inputs"]]
    return drawing


def _with_plain_words(drawing: InputDrawing) -> InputDrawing:
    copy = drawing.copy()
    if "words" in copy:
        copy["words"] = [_plain_word(word) for word in copy["words"]]
    return copy


def _plain_word(word: str) -> str:
    """Put a word in lower case, without the punctuation around it. Punctuation that stands alone stays as it is."""
    marks = [sign for sign in word if unicodedata.category(sign).startswith("P") and sign not in _PART_OF_A_WORD]
    return word.strip("".join(marks)).lower() or word


@dataclass(frozen=True)
class MapPair:
    """Two methods' maps of one example, for one class."""

    method_a: str
    method_b: str
    similarity: float  # the cosine of the two
    opposed: Array  # the features with opposite signs, largest first
    beyond_noise: Array  # for each of those, whether both signs are beyond the noise of the repeats
    has_repeats: bool  # to tell that by


class HeatMaps:
    """For each method, (features, classes): by how much removing one feature lowers each class's log-odds."""

    def __init__(self, detail: ExampleDetail, rules: ComparisonRules) -> None:
        self.labels = [run.method for run in detail.runs]
        self.effects = detail.effects
        self._faintest = rules.faintest
        self._has_repeats = len(detail.runs[0].weights) > 1
        if self._has_repeats:
            of_repeats = np.array([_margins_of_effects(run, detail.versus, rules.level) for run in detail.runs])
            self._margins = of_repeats + 2 * detail.rounding
        else:
            self._margins = np.full(self.effects.shape, np.inf)

    def pairs(self, target: int) -> Iterator[MapPair]:
        values = self.effects[..., target]
        scaled = relative(values)
        is_clear = np.abs(values) > self._margins[..., target]
        cosines = similarities(values)
        for a, b in combinations(range(len(values)), 2):
            fainter = np.minimum(np.abs(scaled[a]), np.abs(scaled[b]))
            is_opposed = (scaled[a] * scaled[b] < 0) & (fainter >= self._faintest)
            order = np.argsort(-fainter, kind="stable")
            opposed = order[is_opposed[order]]
            beyond_noise = (is_clear[a] & is_clear[b])[opposed]
            similarity = float(cosines[a, b])
            yield MapPair(self.labels[a], self.labels[b], similarity, opposed, beyond_noise, self._has_repeats)


class Drivers(NamedTuple):
    """The features that matter most in a map, largest first."""

    raising: list[int]
    lowering: list[int]
    is_diffuse: bool = False  # none that raises is large, but together they count


def drivers_of(maps: Array) -> Drivers:
    """Find the largest features on whose sign these maps (methods, features) agree, and one on the weaker side."""
    agreed = (np.sign(maps) == np.sign(maps[0])).all(0)
    values = np.where(agreed, maps.mean(0), 0)
    sizes = np.abs(values)
    order = np.argsort(-sizes, kind="stable")
    large = order[sizes[order] > _DRIVER_SHARE * sizes.max()]
    raising = large[values[large] > 0][:_MOST_DRIVERS].tolist()
    lowering = large[values[large] < 0][: 1 if raising else _MOST_DRIVERS].tolist()
    is_diffuse = not raising and values[values > 0].sum() >= -values[lowering].sum() / 2 > 0
    return Drivers(raising, lowering, bool(is_diffuse))


def _margins_of_effects(run: MethodRun, versus: int | None, level: float) -> Array:
    """Compute half the width of each effect's interval, from the spread of the repeats."""
    effects = [removal_effects(repeat.weights, repeat.intercept, versus) for repeat in run.explanations]
    return t_reach(len(effects) - 1, level) * np.std(effects, axis=0, ddof=1) / len(effects) ** 0.5


def relative(values: Array) -> Array:
    """Scale each row so that its largest entry has size 1."""
    return values / np.abs(values).max(-1, keepdims=True).clip(1e-300)


def similarities(maps: Array) -> Array:
    """Compute the cosine of each row with each. It is NaN for a row of zeros."""
    scaled = relative(maps)
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    units = scaled / np.where(lengths > 0, lengths, np.nan)
    return (units @ units.T).clip(-1, 1)


def agreement_table(details: Details, rules: ComparisonRules) -> pd.DataFrame:
    rows = []
    for example, detail in details.items():
        features = detail.features
        for pair in HeatMaps(detail, rules).pairs(detail.explained_class):
            names = tuple(features[place].name for place in pair.opposed)
            beyond_noise = int(pair.beyond_noise.sum())
            rows.append((pair.method_a, pair.method_b, example, pair.similarity, len(names), beyond_noise, names))
    columns = ["method_a", "method_b", "example", "similarity", "opposed", "beyond_noise", "opposed_features"]
    return pd.DataFrame(rows, columns=columns)
