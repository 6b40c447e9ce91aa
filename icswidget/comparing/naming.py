"""What an example's features are called, and what values they have."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from icswidget.data.masking import Drawing, InputDrawing, drawings_of


class Feature(NamedTuple):
    name: str  # only a word that occurs twice shares its name with another feature of its example
    text: str = ""  # a column's value, as it is shown
    number: float = np.nan  # that value, if it is a number

    @property
    def value(self) -> Any:
        return self.text if np.isnan(self.number) and self.text not in ("nan", "<NA>") else self.number


def features_of(drawing: Drawing, count: int, split: str) -> list[Feature]:
    """`split` is the name of the way in which the example was split, such as "Grid(3)"."""
    inputs = drawings_of(drawing)
    columns = Counter(column[0] for one in inputs for column in one.get("columns", ()))
    found = []
    for one in inputs:
        own = _of_input(one, size := one.get("count", count), split)
        own += [Feature(str(place)) for place in range(len(own), size)]
        found += [
            feature._replace(name=f"{one['name']}: {feature.name}")
            if "name" in one and ("columns" not in one or columns[feature.name] > 1)
            else feature
            for feature in own
        ]
    return found


def _of_input(drawing: InputDrawing, count: int, split: str) -> list[Feature]:
    if "columns" in drawing:
        found, seen = [], Counter[str]()
        for (name, text, _), number in zip(drawing["columns"], drawing["numbers"], strict=True):
            seen[name := name or "value"] += 1  # labels that differ can print alike, as 5 and "5" do
            found.append(Feature(name if seen[name] == 1 else f"{name} ({seen[name]})", text, float(number)))
        return found
    if "words" in drawing:
        return list(map(Feature, drawing["words"]))
    if "windows" in drawing:
        edges = drawing["windows"]
        return [Feature(f"time {edges[place]} to {edges[place + 1]}") for place in range(count)]
    if split.startswith("Superpixels") and "layers" not in drawing:
        return [Feature(f"superpixel {place + 1}") for place in range(count)]
    axes = ("layer", "row", "column")[0 if "layers" in drawing else 1 :]
    cells = np.ndindex(*[round(count ** (1 / len(axes)))] * len(axes))
    names = (", ".join(f"{axis} {at + 1}" for axis, at in zip(axes, cell, strict=True)) for cell in cells)
    return list(map(Feature, names))[:count]
