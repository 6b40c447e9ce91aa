"""The features over all examples, in the shapes that the front end draws."""

import math
from collections.abc import Iterator

import numpy as np

from icswidget.comparing.maps import Attributions, removal_effects_by_method
from icswidget.comparing.places import mean_places
from icswidget.comparing.result import MethodComparison
from icswidget.report import comparison_captions as captions
from icswidget.report.comparison import ON_COMMON_GRID, log_odds_units
from icswidget.report.comparison_agreement import agreement_captions
from icswidget.report.plots.layout import offsets, shades
from icswidget.support.statistics import Array
from icswidget.widgets.revel.protocol import FeatureRow, Overview, PlaceMap

_OVERVIEW_CLASSES = 10  # the most often predicted, which are offered over all examples
_OVERVIEW_ROWS = 12
_MOST_DOTS = 300  # in a row of the beeswarm; more would hide one another


def likely_classes(comparison: MethodComparison) -> list[int]:
    """List the classes to offer first. With `versus` there are none, since each example has its own."""
    if comparison.default_target is None:
        return []
    predicted = comparison.examples["predicted"].value_counts().index.tolist()
    return list(dict.fromkeys([comparison.default_target, *predicted]))[:_OVERVIEW_CLASSES]


def overview(comparison: MethodComparison, target: int | None) -> Overview:
    """Describe the largest features over all examples, for one class or for each example's own."""
    by_method = removal_effects_by_method(comparison.details, target)
    first = by_method[0]
    agreement = agreement_captions(comparison)
    dotted = first.examples[:: math.ceil(len(first.examples) / _MOST_DOTS)]
    width = float(np.ptp(np.concatenate([attributions.long["value"] for attributions in by_method])))
    rows = [list(_feature_rows(attributions, dotted, width)) for attributions in by_method]
    has_dots = any(row["dots"] for rows_of_method in rows for row in rows_of_method)
    dots = len(dotted) if has_dots else 0
    sentences = captions.overview_captions(first, log_odds_units(comparison, target), len(rows[0]), dots)
    if len(first.examples) > 1 and comparison.splits[0].startswith("Superpixels"):
        sentences = [*sentences, ON_COMMON_GRID]
    return {"rows": rows, "places": _place_maps(comparison, by_method), "captions": sentences, "agreement": agreement}


def _place_maps(comparison: MethodComparison, by_method: list[Attributions]) -> list[PlaceMap]:
    return [
        {
            "name": places.input,
            "shape": list(places.shape),
            "names": places.names,
            "sizes": places.sizes.tolist(),
            "means": places.means.tolist(),
        }
        for places in mean_places(comparison.details, by_method)
    ]


def _feature_rows(attributions: Attributions, dotted: list[int], width: float) -> Iterator[FeatureRow]:
    """Yield the largest features, with dots for the `dotted` examples on an axis of this `width`."""
    names = attributions.long["name"].to_numpy()
    columns = [attributions.long[key].to_numpy() for key in ("example", "value", "number", "text")]
    for name, size in attributions.mean_sizes().iloc[:_OVERVIEW_ROWS].items():
        is_feature = names == name
        examples, values, numbers, texts = (column[is_feature] for column in columns)
        if not any(texts):
            yield {"name": name, "size": size, "mean": values.mean(), "dots": [], "ends": None}
            continue
        drawn = np.isin(examples, dotted)
        heights = offsets(values[drawn], width).round(2)
        colours = shades(numbers[drawn]).round(2)
        dots = list(zip(examples[drawn], values[drawn], heights, colours, texts[drawn], strict=True))
        ends = _extreme_categories(texts, values) if np.isnan(numbers).all() else None
        yield {"name": name, "size": size, "mean": None, "dots": dots, "ends": ends}


def _extreme_categories(texts: Array, values: Array) -> tuple[str, str] | None:
    categories, codes = np.unique(texts, return_inverse=True)
    means = np.bincount(codes, values) / np.bincount(codes)
    return (categories[means.argmin()], categories[means.argmax()]) if np.ptp(means) else None
