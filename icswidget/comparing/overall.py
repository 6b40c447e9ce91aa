"""The numbers of the heat maps, gathered over all examples for the widget's global view."""

import unicodedata
from dataclasses import replace
from typing import cast

from icswidget.comparing.attributions import Attributions
from icswidget.comparing.details import ExampleDetail, RevelDetails
from icswidget.comparing.naming import Feature, features_of
from icswidget.data.masking import Drawing, InputDrawing
from icswidget.support.statistics import Array

_PART_OF_A_WORD = "#@%"  # these count as punctuation, but "C#" is not "C"


def removal_effects_of(details: RevelDetails, target: int) -> list[Attributions]:
    """For each method, changes in the class's log-odds, whatever the number of classes. A word's forms share a name."""
    methods = Attributions.by_method(details, target)
    features: list[list[Feature]] = []
    effects: dict[str, list[Array]] = {label: [] for label in methods}
    for detail in details.values():
        features.append(_merged_features(detail))
        for run in detail.runs:
            effects[run.method].append(run.effects[:, target])
    units = f"log-odds of {details.class_names[target]}"
    return [replace(own, units=units, features=features, values=effects[label]) for label, own in methods.items()]


def _merged_features(detail: ExampleDetail) -> list[Feature]:
    drawing = cast(Drawing, _with_plain_words(detail.drawing))
    if "inputs" in drawing:
        drawing["inputs"] = [_with_plain_words(part) for part in drawing["inputs"]]
    run = detail.runs[0]
    return features_of(drawing, run.weights.shape[1], run.features)


def _with_plain_words(drawing: InputDrawing) -> InputDrawing:
    copy = drawing.copy()
    if "words" in copy:
        copy["words"] = [_plain(word) for word in copy["words"]]
    return copy


def _plain(word: str) -> str:
    """In lower case, without the punctuation around it. Punctuation that stands alone stays as it is."""
    marks = [sign for sign in word if unicodedata.category(sign).startswith("P") and sign not in _PART_OF_A_WORD]
    return word.strip("".join(marks)).lower() or word
