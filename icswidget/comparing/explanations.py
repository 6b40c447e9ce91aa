"""Linear explanations, and what a comparison keeps of each example: its features, its drawing and its explanations."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from icswidget.interventions.features import Drawing, InputDrawing, drawings_of
from icswidget.support.records import Count, Index, Record
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array

ClassPair = tuple[int, int]  # a class, and the one that it is set against


@dataclass(frozen=True, eq=False)
class Explanation:
    """A linear model of how all the classes' logits depend on which features of one example are kept.

    `RevelResult.explanation` returns one. Call it on masks, in which 1 keeps a feature and 0 removes it, to get the
    logits that it predicts: `masks @ weights + intercept`.

    Args:
        weights: An array (features, classes) of what each feature adds to each class's logit.
        intercept: An array (classes,) of the logits with every feature removed.
        seed: The seed that its method was given.
        warning: A sentence on why not to trust it, or None if there is no such reason.

    Attributes:
        importance: An array (features, classes) that joins each weight with its effect on the class's probability.
        relative_importance: The importance, scaled so that its largest entry has size 1.
        absolute_importance: The size of the relative importance, from 0 to 1.

    Example:
        >>> explanation = ics.revel.evaluate(table_model, rows[:1], background=rows).explanation(0, "SHAP")
        >>> explanation.weights.shape  # three columns and two classes
        (3, 2)
        >>> explanation([[0, 1, 1]])  # the logits without the first column
    """

    weights: Array  # (F, C)
    intercept: Array  # (C,)
    seed: int = 0  # what its method was given
    warning: str | None = None

    def __call__(self, masks: Array) -> Array:
        return masks @ self.weights + self.intercept

    @cached_property
    def importance(self) -> Array:
        """An array (features, classes) of the importance on which the REVEL metrics are computed.

        Each entry is the geometric mean of a weight and of its effect on the class's probability, with the weight's
        sign.
        """
        weights = self.weights
        probabilities = softmax(weights.sum(0) + self.intercept)
        # Measured from the likeliest class, so that nothing cancels when that class has nearly all the probability.
        shifted = weights - weights[:, [probabilities.argmax()]]
        effect = probabilities * (shifted - (shifted @ probabilities)[:, None])
        return np.sign(weights) * np.sqrt(np.abs(weights) * np.abs(effect))

    @property
    def relative_importance(self) -> Array:
        """The `importance`, scaled so that its largest entry has size 1."""
        return self.importance / (np.abs(self.importance).max() or 1)

    @property
    def absolute_importance(self) -> Array:
        """The size of each entry of `relative_importance`, from 0 to 1."""
        return np.abs(self.relative_importance)


def between(logits: Array, pair: ClassPair | None) -> Array:
    """Keep two classes' logits, or weights, and centre them, so that only their difference is left."""
    if pair is None:
        return logits
    both = logits[..., list(pair)]
    return both - both.mean(-1, keepdims=True)


def narrowed(explanation: Explanation, pair: ClassPair | None) -> Explanation:
    """Make an explanation of two classes alone. With no pair it stays as it is."""
    if pair is None:
        return explanation
    return replace(
        explanation, weights=between(explanation.weights, pair), intercept=between(explanation.intercept, pair)
    )


def removal_effects(weights: Array, intercept: Array, versus: int | None = None) -> Array:
    """Compute by how much each class's log-odds falls, by the explanation, when one feature alone is removed.

    The result is (features, classes). With several classes a weight can have the other sign, since a feature may add
    to a class and more to its rival. With `versus`, every other class's odds are against that class alone.
    """
    whole = weights.sum(0) + intercept
    against_all = _log_odds(whole[None]) - _log_odds(whole - weights)
    if versus is None:
        return against_all
    effects = weights - weights[:, [versus]]
    effects[:, versus] = against_all[:, versus]
    return effects


def _log_odds(logits: Array) -> Array:
    """Set each class against all others, with no loss of digits where one has nearly all the probability."""
    is_top = np.arange(logits.shape[1]) == logits.argmax(1)[:, None]
    top = logits.max(1, keepdims=True)
    rest = np.where(is_top, -np.inf, logits)
    shares = np.exp(rest - top)
    others = top + np.log1p((shares.sum(1, keepdims=True) - shares).clip(0))
    return logits - np.where(is_top, logsumexp(rest, axis=1, keepdims=True), others)


class Feature(NamedTuple):
    name: str  # only a word that occurs twice shares its name with another feature of its example
    text: str = ""  # a column's value, as it is shown
    number: float = np.nan  # that value, if it is a number

    @property
    def value(self) -> Any:
        is_text = np.isnan(self.number) and self.text not in ("nan", "<NA>")
        return self.text if is_text else self.number


def features_of(drawing: Drawing, count: int, split: str) -> list[Feature]:
    """Name an example's features. `split` is the name of the way in which it was split, such as "Grid(3)"."""
    inputs = drawings_of(drawing)
    column_counts = Counter(column[0] for part in inputs for column in part.get("columns", ()))
    features = []
    for part in inputs:
        size = part.get("count", count)
        named = _features_of_input(part, size, split)
        numbered = [Feature(str(place)) for place in range(len(named), size)]
        for feature in named + numbered:
            is_unique_column = "columns" in part and column_counts[feature.name] <= 1
            if "name" in part and not is_unique_column:
                feature = feature._replace(name=f"{part['name']}: {feature.name}")
            features.append(feature)
    return features


def _features_of_input(drawing: InputDrawing, count: int, split: str) -> list[Feature]:
    if "columns" in drawing:
        return _columns_of(drawing)
    if "words" in drawing:
        return [Feature(word) for word in drawing["words"]]
    if "windows" in drawing:
        edges = drawing["windows"]
        return [Feature(f"time {edges[place]} to {edges[place + 1]}") for place in range(count)]
    if "layers" in drawing:
        return _cells_of_grid(("layer", "row", "column"), count)
    if split.startswith("Superpixels"):
        return [Feature(f"superpixel {place + 1}") for place in range(count)]
    return _cells_of_grid(("row", "column"), count)


def _columns_of(drawing: InputDrawing) -> list[Feature]:
    features = []
    occurrences = Counter[str]()
    for (label, text, _), number in zip(drawing["columns"], drawing["numbers"], strict=True):
        name = label or "value"
        occurrences[name] += 1
        if occurrences[name] > 1:  # labels that differ can print alike, as 5 and "5" do
            name = f"{name} ({occurrences[name]})"
        features.append(Feature(name, text, float(number)))
    return features


def _cells_of_grid(axes: Sequence[str], count: int) -> list[Feature]:
    side = round(count ** (1 / len(axes)))
    features = []
    for cell in np.ndindex(*[side] * len(axes)):
        places = [f"{axis} {place + 1}" for axis, place in zip(axes, cell, strict=True)]
        features.append(Feature(", ".join(places)))
    return features[:count]


class ModelAnswer(Record, frozen=True):
    """What the model really says at a mask, such as that at which an explanation says that the class changes."""

    mask: np.ndarray
    logits: np.ndarray
    probabilities: np.ndarray


class MethodRun(Record, frozen=True):
    """The repeats of one method, at one setting, on one example."""

    method: str
    features: str
    evaluations: Count
    weights: np.ndarray  # (repeats, features, classes)
    intercepts: np.ndarray  # (repeats, classes)
    seeds: Sequence[Index]
    warnings: Sequence[str | None]
    prescription: ModelAnswer | str  # the first repeat's, or the `MissingReason` that it has none

    @property
    def feature_count(self) -> int:
        return self.weights.shape[1]

    @property
    def explanations(self) -> list[Explanation]:
        repeats = zip(self.weights, self.intercepts, self.seeds, self.warnings, strict=True)
        return [Explanation(*repeat) for repeat in repeats]

    @property
    def mean_explanation(self) -> Explanation:
        """The mean of the repeats, which the heat maps and What if show."""
        return Explanation(self.weights.mean(0), self.intercepts.mean(0))


class ExampleDetail(Record, frozen=True):
    logits: np.ndarray
    probabilities: np.ndarray  # the model's own, in which a 0 is not raised to the floor
    drawings: Mapping[str, Drawing]  # by the name of the features; only a sweep has several
    runs: Sequence[MethodRun]
    withheld: Mapping[int, Any]  # the values of unread columns, for `to_shap` alone. No file or page may hold them.
    precision: str | None = None  # the name of the 16-bit type that its masks ran in, if they did
    rounding: float = 0.0  # the standard error which that adds to a weight
    target: Index | None = None  # with `versus=`, the class that is explained
    versus: Index | None = None  # any other class is set against this one alone

    @property
    def drawing(self) -> Drawing:
        return next(iter(self.drawings.values()))

    @property
    def features(self) -> list[Feature]:
        run = self.runs[0]
        return features_of(self.drawing, run.feature_count, run.features)

    @property
    def explained_class(self) -> int:
        return int(self.logits.argmax()) if self.target is None else self.target

    @property
    def pair(self) -> ClassPair | None:
        """The two classes that the scores and the prescriptions are for, if they are not for all."""
        return self.pair_of(self.explained_class)

    def pair_of(self, target: int) -> ClassPair | None:
        return None if self.versus is None or self.versus == target else (target, self.versus)

    @property
    def effects(self) -> Array:
        """The `removal_effects` of each run's mean explanation, as (runs, features, classes)."""
        means = [run.mean_explanation for run in self.runs]
        return np.array([removal_effects(mean.weights, mean.intercept, self.versus) for mean in means])

    def judged(self, answer: ModelAnswer) -> Array:
        """Get the model's probabilities of all classes, or those between the two of the `pair`."""
        pair = self.pair
        if pair is None:
            return answer.probabilities
        both = answer.probabilities[list(pair)]
        return both / both.sum() if both.any() else softmax(between(answer.logits, pair))

    def best_prescription(self, preferred: Sequence[str]) -> MethodRun | None:
        """Find the run that changes the model's class with the fewest removals. Of equals, take a preferred one."""
        own = between(self.logits, self.pair).argmax()
        ranked = []
        for place, run in enumerate(self.runs):
            answer = run.prescription
            if not isinstance(answer, str) and self.judged(answer).argmax() != own:
                ranked.append(((~answer.mask).sum(), run.method not in preferred, place))
        return self.runs[min(ranked)[-1]] if ranked else None

    def importance(self, pair: ClassPair | None) -> Array:
        """Compute the mean importance of the repeats, for all classes or for two, as (runs, features, classes)."""
        return np.array([np.mean([narrowed(one, pair).importance for one in run.explanations], 0) for run in self.runs])


Details = Mapping[int, ExampleDetail]  # by the example's position
DetailReader = Callable[[], ExampleDetail]


@dataclass(frozen=True)
class LazyDetails(Details):
    """Details that are read one at a time, so that memory stays flat."""

    readers: Mapping[int, DetailReader]

    def __getitem__(self, example: int) -> ExampleDetail:
        return self.readers[example]()

    def __contains__(self, example: object) -> bool:
        return example in self.readers

    def __iter__(self) -> Iterator[int]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)


def spooled(detail: ExampleDetail, spool: Spool) -> DetailReader:
    """Write a detail to the spool, and return the function that reads it back."""
    return partial(spool.read, spool.write(detail))


def changed_details(details: Details, change: Callable[[ExampleDetail], ExampleDetail]) -> LazyDetails:
    """Make a view that applies `change` to each detail as it is read."""

    def read(example: int) -> ExampleDetail:
        return change(details[example])

    return LazyDetails({example: partial(read, example) for example in details})
