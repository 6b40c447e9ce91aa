"""One example of a comparison in words: the model's answer, what drove it, and what would change it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from icswidget.comparing.explanations import ExampleDetail, MethodRun, between
from icswidget.comparing.maps import Drivers
from icswidget.comparing.result import MethodComparison
from icswidget.interventions.features import InputDrawing, drawings_of
from icswidget.report.comparison import reason_words
from icswidget.support.statistics import Array
from icswidget.support.wording import class_words, fixed, listed, plural

_MOST_NAMED = 6  # of the features that a prescription removes
_MOST_LETTERS = 40  # of a feature's name in a sentence
_PLACES = [
    ["top left", "top", "top right"],
    ["left", "centre", "right"],
    ["bottom left", "bottom", "bottom right"],
]


@dataclass(frozen=True)
class ExampleWords:
    comparison: MethodComparison
    detail: ExampleDetail

    def _class(self, index: int) -> str:
        return class_words(self.comparison.class_names[index], self.comparison.class_names)

    def _rated(self, index: int) -> str:
        return f"{self._class(index)} ({_probability_words(self.detail.probabilities[index])})"

    def prediction(self, predicted: int) -> str:
        """Give the model's answer, and the classes that it was asked to be set against."""
        others = [self._rated(index) for index in self.detail.pair or () if index != predicted]
        answer = f"The model says {self._rated(predicted)}"
        return f"{answer}, not {listed(others, 'or')}" if others else answer

    def sides(self, target: int) -> tuple[str, str]:
        """Say what a positive and a negative value speak for."""
        pair = self.detail.pair_of(target)
        name = self._class(target)
        return f"for {name}", f"for {self._class(pair[1])}" if pair else f"against {name}"

    def drivers(self, drivers: Drivers, target: int, methods: Sequence[str], trusted: bool) -> str:
        """Say what drove the answer, according to these methods."""
        source = listed(methods) if len(methods) <= 2 else f"{len(methods)} methods"
        opening = f"According to {source}" if trusted else f"According to {source}, for what that is worth"
        if not drivers.raising and not drivers.lowering:
            return f"{opening}, no feature stands out."
        pair = self.detail.pair_of(target)
        name = self._class(target)
        other_side = f"for {self._class(pair[1])}" if pair else "against it"
        if not drivers.raising:
            weak = "many parts each speak a little" if drivers.is_diffuse else "little speaks"
            return f"{opening}, {weak} for {name}, and {self._speak(drivers.lowering)} {other_side}."
        rival = f" against {self._class(pair[1])}" if pair else ""
        sentence = f"{opening}, {self._speak(drivers.raising)} most for {name}{rival}"
        if drivers.lowering:
            return f"{sentence}, while {self._speak(drivers.lowering)} {other_side}."
        return f"{sentence}."

    def _speak(self, features: Sequence[int]) -> str:
        is_several = len(features) > 1 and (self._places[features[0]] or len({self._names[at] for at in features}) > 1)
        return f"{self._named(features)} {'speak' if is_several else 'speaks'}"

    def _named(self, features: Sequence[int]) -> str:
        """Name words, columns and windows one by one, and a picture's regions by their places."""
        names = list(dict.fromkeys(self._names[feature] for feature in features if not self._places[feature]))
        if len(names) > _MOST_NAMED:
            names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} more"]
        places = [self._places[feature] for feature in features if self._places[feature]]
        distinct = list(dict.fromkeys(places))
        if len(distinct) > len(_PLACES):
            names.append(plural(len(places), "region"))
        elif places:
            names.append(f"the {'regions' if len(places) > 1 else 'region'} at the {listed(distinct)}")
        return listed(names)

    @cached_property
    def _names(self) -> list[str]:
        names = []
        for feature in self.detail.features:
            name = f"{feature.name.strip()} = {feature.text.strip()}" if feature.text else feature.name
            names.append(f"“{name if len(name) <= _MOST_LETTERS else name[: _MOST_LETTERS - 1] + '…'}”")
        return names

    @cached_property
    def _places(self) -> list[str]:
        """For each feature, where it lies in its picture. It is empty for a feature of anything else."""
        places = []
        for part in drawings_of(self.detail.drawing):
            count = part.get("count", self.detail.runs[0].feature_count)
            places += _places_in(part, count)
        return places

    def prescription(self, run: MethodRun) -> str:
        answer = run.prescription
        if isinstance(answer, str):
            return f"No prescription: {reason_words(self.comparison).get(answer, answer)}."
        removed = self._named(np.flatnonzero(~answer.mask).tolist())
        promised = self._likeliest(softmax(between(run.explanations[0](answer.mask), self.detail.pair)))
        sentence = (
            f"Without {removed} it promises {promised}. The model says {self._likeliest(self.detail.judged(answer))}"
        )
        return f"{sentence}, between the two classes." if self.detail.pair else f"{sentence}."

    def remedy(self, best: MethodRun | None) -> str:
        """Give the one prescription to follow, which the model has borne out."""
        if best is None or isinstance(best.prescription, str):
            return "The model keeps its class whichever method's prescription is followed."
        removed = self._named(np.flatnonzero(~best.prescription.mask).tolist())
        said = self._likeliest(self.detail.judged(best.prescription))
        outcome = (
            f"Of the two classes, the model then prefers {said}" if self.detail.pair else f"The model then says {said}"
        )
        return f"Remove {removed}, as {best.method} does. {outcome}."

    def _likeliest(self, probabilities: Array) -> str:
        """Name the likeliest of all classes, or of the example's pair."""
        top = int(probabilities.argmax())
        pair = self.detail.pair
        return f"{self._class(pair[top] if pair else top)} ({fixed(probabilities[top])})"


def _probability_words(probability: float) -> str:
    """A probability that would round to 0 or to 1 is not said to be that."""
    if 0 < probability < 0.005:
        return "under 0.01"
    return "over 0.99" if 0.995 < probability < 1 else fixed(probability)


def _places_in(drawing: InputDrawing, count: int) -> list[str]:
    if "segments" not in drawing or "layers" in drawing:
        return [""] * count
    segments = drawing["segments"]
    areas = np.bincount(segments.ravel(), minlength=count).clip(1)
    thirds = []
    for positions, size in zip(np.indices(segments.shape), segments.shape, strict=True):
        centres = np.bincount(segments.ravel(), positions.ravel() + 0.5, minlength=count) / areas
        thirds.append((len(_PLACES) * centres / size).astype(int))
    return [_PLACES[row][column] for row, column in zip(*thirds, strict=True)]
