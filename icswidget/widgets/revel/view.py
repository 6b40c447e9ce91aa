"""A comparison in the shapes that the front end draws. It computes no statistic and writes no sentence."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from scipy.special import softmax

from icswidget.comparing.explanations import MethodRun, ModelAnswer
from icswidget.comparing.maps import Attributions, HeatMaps, MapPair, relative, removal_effects_by_method
from icswidget.comparing.result import MethodComparison, rows_of
from icswidget.data.display import CELLS, SIDE, Preview, Shown, as_preview, together
from icswidget.interventions.features import Drawing, InputDrawing, drawings_of
from icswidget.report import comparison_captions as captions
from icswidget.report.comparison import ON_COMMON_GRID, budget_advice, decision_sentences
from icswidget.report.plots.layout import offsets, shades
from icswidget.support.statistics import Array
from icswidget.widgets.revel.protocol import (
    Agreement,
    ClassMaps,
    Explained,
    FeatureOutline,
    FeatureRow,
    Guess,
    MethodScores,
    Overview,
    Prescribed,
    RadarScene,
    ShownFeatures,
    Sweep,
    SweepPoint,
)

_EXAMPLE_CLASSES = 5  # the likeliest, which are offered for one example
_OVERVIEW_CLASSES = 10  # the most often predicted, which are offered over all examples
_WHAT_IF_CLASSES = 3
_SHOWN_DIGITS = 0.001  # the last digit of a probability in What if
_OVERVIEW_ROWS = 12
_MOST_DOTS = 300  # in a row of the beeswarm; more would hide one another


def scene(comparison: MethodComparison, example: int | None, finished: bool = True) -> RadarScene:
    """Describe the radar for one example or for all; for one, also its heat maps and prescriptions.

    A run that is not `finished` gets no advice and no intervals, which read every explanation.
    """
    preferred: tuple[str, ...] = ()
    sentences = [""]
    if finished:
        decision = comparison.decision(example)
        preferred = decision.preferred
        sentences = decision_sentences(decision, comparison.rules)
    return {
        "methods": _method_scores(comparison, example, preferred, finished),
        "verdict": sentences[0],
        "reasons": " ".join(sentences[1:]),
        "differences": captions.difference_sentences(comparison) if example is None else [],
        "example": None if example is None else _explained(comparison, example),
    }


def _method_scores(
    comparison: MethodComparison, example: int | None, preferred: Sequence[str], finished: bool
) -> list[MethodScores]:
    cost = rows_of(comparison.cost, example).groupby("method")[["masks", "seconds", "warned"]].mean()
    return [
        {
            "label": line.label,
            "mean": line.mean.tolist(),
            "low": line.low.tolist(),
            "high": line.high.tolist(),
            "chance": line.chance.tolist(),
            "missing": captions.missing_captions(comparison, example, line.label),
            "masks": cost.at[line.label, "masks"],
            "seconds": cost.at[line.label, "seconds"],
            "warned": cost.at[line.label, "warned"] > 0,
            "standing": _standing(line.label, preferred, len(cost)),
        }
        for line in comparison.radar(example, intervals=finished)
    ]


def _standing(method: str, preferred: Sequence[str], methods: int) -> Literal["preferred", "tied", "loses"] | None:
    if methods == 1 or not preferred:
        return None
    if method not in preferred:
        return "loses"
    return "tied" if len(preferred) > 1 else "preferred"


def _explained(comparison: MethodComparison, example: int) -> Explained:
    detail = comparison.details[example]
    likely = np.argsort(-detail.logits, kind="stable")[:_EXAMPLE_CLASSES].tolist()
    return {
        "index": example,
        "name": comparison.examples.at[example, "name"],
        "inputs": _inputs(detail.drawing, detail.runs[0].feature_count),
        "names": [feature.name for feature in detail.features],
        "atFill": detail.drawing.get("at_fill", []),
        "likely": likely,
        "prediction": captions.prediction_label(detail.probabilities, comparison.class_names),
        **heats(comparison, example, likely[:1])[0],
        "prescriptions": [_prescribed(run, comparison) for run in detail.runs],
    }


def _prescribed(run: MethodRun, comparison: MethodComparison) -> Prescribed:
    removed = [] if isinstance(run.prescription, str) else np.flatnonzero(~run.prescription.mask).tolist()
    return {"removed": removed, "sentence": captions.prescription_sentence(run, comparison)}


def _inputs(drawing: Drawing, count: int) -> list[ShownFeatures]:
    inputs = []
    first = 0
    for part in drawings_of(drawing):
        shown: dict[str, Any] = {"name": None, "count": count, **part, "first": first}
        shown = {key: value for key, value in shown.items() if key not in ("numbers", "at_fill", "segments")}
        if "segments" in part:
            layers = 1 + max(part.get("layers", [0]))
            shown["regions"] = _outlines(part["segments"], shown["count"] // layers)
        inputs.append(cast(ShownFeatures, shown))
        first += shown["count"]
    return inputs


def _outlines(segments: Array, count: int) -> list[FeatureOutline]:
    """Trace each feature's outline as an SVG path, and find a point inside it, in the picture's pixels."""
    from scipy.ndimage import find_objects

    zoom = max(1, SIDE // max(segments.shape))
    regions: list[FeatureOutline] = []
    for feature, bounds in enumerate(find_objects(segments.astype(int) + 1, count)):
        if bounds is None:  # too small to show at this size
            regions.append({"path": "", "centre": (0, 0)})
        else:
            rows, columns = bounds
            regions.append(_outline(segments[bounds] == feature, rows.start, columns.start, zoom))
    return regions


def _outline(inside: Array, top: int, left: int, zoom: int) -> FeatureOutline:
    from scipy.ndimage import distance_transform_edt
    from skimage.measure import approximate_polygon, find_contours

    height, width = inside.shape
    if inside.all():
        return {"path": f"M{left} {top}h{width}v{height}h-{width}z", "centre": (left + width / 2, top + height / 2)}
    padded = np.pad(np.kron(inside, np.ones((zoom, zoom))), 1)
    path = ""
    for contour in find_contours(padded, 0.5):
        corners = (approximate_polygon(contour, 0.4) - 0.5) / zoom + (top, left)
        path += "M" + "L".join(f"{x:.1f} {y:.1f}" for y, x in corners) + "z"
    y, x = np.unravel_index(distance_transform_edt(padded).argmax(), padded.shape)
    return {"path": path, "centre": (left + x / zoom, top + y / zoom)}


def heats(comparison: MethodComparison, example: int, targets: Sequence[int]) -> list[ClassMaps]:
    detail = comparison.details[example]
    maps = HeatMaps(detail, comparison.rules)
    names = [feature.name for feature in detail.features]
    importance = np.array([run.mean_importance for run in detail.runs])
    return [
        {
            "heat": relative(maps.effects[..., target]).round(5).tolist(),
            "scales": np.abs(maps.effects[..., target]).max(1).tolist(),
            "importance": relative(importance[..., target]).round(3).tolist(),
            "agreement": [_agreement(pair, names, comparison) for pair in maps.pairs(target)],
        }
        for target in targets
    ]


def _agreement(pair: MapPair, names: Sequence[str], comparison: MethodComparison) -> Agreement:
    return {
        "methods": (pair.method_a, pair.method_b),
        "opposed": pair.opposed.tolist(),
        "sentence": captions.pair_sentence(pair, names, comparison),
    }


def what_if(comparison: MethodComparison, example: int, answer: ModelAnswer, target: int) -> list[Guess]:
    """Set the model's probabilities beside those of each method's mean explanation, for a few classes."""
    detail = comparison.details[example]
    fitted = softmax(answer.logits)
    differs = np.abs(fitted - answer.probabilities).max() >= _SHOWN_DIGITS
    explanations = [run.mean_explanation for run in detail.runs]
    guesses = [softmax(explanation(answer.mask)) for explanation in explanations]
    whole = np.ones(len(answer.mask))
    before = [detail.probabilities, *(softmax(explanation(whole)) for explanation in explanations)]
    likeliest = np.argsort(-answer.probabilities, kind="stable")[:_WHAT_IF_CLASSES].tolist()
    classes = list(dict.fromkeys([target, *likeliest]))[:_WHAT_IF_CLASSES]
    return [
        {
            "target": index,
            "model": answer.probabilities[index],
            "fitted": fitted[index] if differs else None,
            "methods": [probabilities[index] for probabilities in guesses],
            "before": [probabilities[index] for probabilities in before],
        }
        for index in classes
    ]


def preview(comparison: MethodComparison, example: int) -> Preview:
    inputs = drawings_of(comparison.details[example].drawing)
    if len(inputs) == 1:
        return as_preview(_shown(inputs[0]))
    return together({part["name"]: _shown(part) for part in inputs})


def _shown(drawing: InputDrawing) -> Shown:
    if "columns" in drawing:
        return {"row": [column[:2] for column in drawing["columns"][:CELLS]]}
    if "words" in drawing:
        return {"text": " ".join(drawing["words"])}
    return drawing["picture"] if "picture" in drawing else drawing["signal"]


def table(comparison: MethodComparison) -> pd.DataFrame:
    """Make the table to export, in which every row names the settings that it was computed with."""
    scores = [comparison.scores.assign(shuffled=False), comparison.null_scores.assign(shuffled=True)]
    rows = pd.concat(scores, ignore_index=True).join(comparison.examples["name"], on="example")
    if not comparison.is_sweep:
        used = comparison.cost.set_index(["example", "method"])[["features", "evaluations"]]
        rows = rows.join(used, on=["example", "method"])
    settings: Mapping[str, Any] = comparison.settings
    return rows.assign(**{name: settings[name] for name in ("fill", "norm", "center", "seed")})


def likely_classes(comparison: MethodComparison) -> list[int]:
    predicted = comparison.examples["predicted"].value_counts().index.tolist()
    return list(dict.fromkeys([comparison.default_target, *predicted]))[:_OVERVIEW_CLASSES]


def overview(comparison: MethodComparison, target: int) -> Overview:
    """Describe the largest features over all examples, for one class."""
    by_method = removal_effects_by_method(comparison.details, target)
    first = by_method[0]
    agreement = captions.agreement_captions(comparison)
    dotted = first.examples[:: math.ceil(len(first.examples) / _MOST_DOTS)]
    width = float(np.ptp(np.concatenate([attributions.long["value"] for attributions in by_method])))
    rows = [list(_feature_rows(attributions, dotted, width)) for attributions in by_method]
    has_dots = any(row["dots"] for rows_of_method in rows for row in rows_of_method)
    dots = len(dotted) if has_dots else 0
    sentences = captions.overview_captions(first, comparison.class_names[target], len(rows[0]), dots)
    if len(first.examples) > 1 and comparison.splits[0].startswith("Superpixels"):
        sentences = [*sentences, ON_COMMON_GRID]
    return {"rows": rows, "captions": sentences, "agreement": agreement}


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


def sweep_curve(sweep: MethodComparison, shown: int) -> Sweep:
    """Describe the curve over the budgets at the features on show, or if there is one budget, over the features."""
    parts = list(sweep.parts.values())
    split = parts[shown].splits[0]
    by_budget = len(sweep.budgets) > 1
    points = []
    for place, part in enumerate(parts):
        if not by_budget:
            points.append(_sweep_point(place, part, captions.features_label(part.splits[0], part)))
        elif part.splits[0] == split:
            points.append(_sweep_point(place, part, captions.budget_label(part)))
    if by_budget:
        points.sort(key=lambda point: point["evaluations"])
    return {
        "shown": str(shown),
        "settings": [{"value": str(place), "label": captions.setting_label(part)} for place, part in enumerate(parts)],
        "advice": budget_advice(sweep.budget_needs(split), sweep.rules),
        "byBudget": by_budget,
        "points": points,
    }


def _sweep_point(place: int, part: MethodComparison, label: str) -> SweepPoint:
    summary = part.summary.loc[part.methods]
    return {
        "name": str(place),
        "label": label,
        "evaluations": part.cost["evaluations"].mean(),
        "robustness": summary["robustness"].tolist(),
        "low": summary["robustness_low"].tolist(),
        "high": summary["robustness_high"].tolist(),
        "seconds": part.cost.groupby("method")["seconds"].mean()[part.methods].tolist(),
    }
