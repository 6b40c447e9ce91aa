"""A comparison as the front end draws it. js/src/revel/types.ts has the shapes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from icswidget.revel.metrics import METRICS
from icswidget.revel.result import RevelResult, explanations_of, mean_importance
from icswidget.support.statistics import Array
from icswidget.widgets.wire import Wire

_LIKELY = 5


def _regions(segments: Array, count: int) -> list[Wire]:
    """Each feature's outline as an SVG path, and a point inside it, in the picture's pixels."""
    from scipy.ndimage import distance_transform_edt, find_objects
    from skimage.measure import approximate_polygon, find_contours

    zoom, regions = max(1, 224 // max(segments.shape)), []
    for feature, box in enumerate(find_objects(segments.astype(int) + 1, count)):
        if box is None:  # too small to show at this size
            regions.append({"path": "", "centre": [0, 0]})
            continue
        inside, (top, left) = segments[box] == feature, (box[0].start, box[1].start)
        height, width = inside.shape
        if inside.all():
            regions.append(
                {"path": f"M{left} {top}h{width}v{height}h-{width}z", "centre": [left + width / 2, top + height / 2]}
            )
            continue
        padded = np.pad(np.kron(inside, np.ones((zoom, zoom))), 1)
        outlines = [(approximate_polygon(line, 0.4) - 0.5) / zoom + (top, left) for line in find_contours(padded, 0.5)]
        path = "".join("M" + "L".join(f"{x:.1f} {y:.1f}" for y, x in line) + "z" for line in outlines)
        y, x = np.unravel_index(distance_transform_edt(padded).argmax(), padded.shape)
        regions.append({"path": path, "centre": [left + x / zoom, top + y / zoom]})
    return regions


def _top(logits: Array) -> Wire:
    return {"class": logits.argmax(), "p": softmax(logits).max()}


def _methods(result: RevelResult, example: int | None) -> list[Wire]:
    missing, cost = (t if example is None else t[t["example"] == example] for t in (result.missing, result.cost))
    methods = result._radar(example)
    for method in methods:
        gaps, paid = (table[table["method"] == method["label"]] for table in (missing, cost))
        reasons = [gaps.loc[gaps["metric"] == metric, "reason"] for metric in METRICS]
        method["missing"] = [f"{len(why)} missing: {why.mode().iat[0]}" if len(why) else None for why in reasons]
        method |= {"masks": paid["masks"].mean(), "seconds": paid["seconds"].mean(), "warned": paid["warned"].any()}
    return methods


def scene(result: RevelResult, example: int | None) -> Wire:
    """The radar for one example or for all; for one, also what its heat maps and prescriptions need."""
    shown: Wire = {
        "methods": _methods(result, example),
        "advice": result._advice(example),
        "differences": [],
        "example": None,
    }
    if example is None:
        clear = result.tests[result.tests["metric"].isin(METRICS) & (result.tests["p_adjusted"] <= 0.05)]
        shown["differences"] = clear[["metric", "method_a", "method_b", "difference", "p_adjusted"]].to_dict("records")
        return shown
    detail = result._details[example]
    runs, logits, drawing = detail["runs"], detail["logits"], dict(next(iter(detail["drawings"].values())))
    count, likely = runs[0]["weights"].shape[1], np.argsort(-logits, kind="stable")[:_LIKELY]
    if "segments" in drawing:
        drawing["regions"] = _regions(drawing.pop("segments"), count)
    prescriptions: list[Wire] = []
    for run in runs:
        mask = run["prescription"]
        if isinstance(mask, str):
            prescriptions.append({"reason": mask})
        else:
            real = run["prescribed_logits"]
            prescriptions.append(
                {"removed": np.flatnonzero(~mask), "promised": _top(explanations_of(run)[0](mask)), "real": _top(real)}
            )
    shown["example"] = {
        "index": example,
        "name": result.examples.at[example, "name"],
        "drawing": drawing,
        "likely": [{"class": index, "p": softmax(logits)[index]} for index in likely],
        "heat": heat(result, example, int(likely[0])),
        "prescriptions": prescriptions,
    }
    return shown


def heats(result: RevelResult, example: int) -> list[Array]:
    """For each method, (F, C): the mean importance over the repeats, scaled so that each class's largest has size 1."""
    means = [mean_importance(run) for run in result._details[example]["runs"]]
    return [(mean / np.abs(mean).max(0).clip(1e-300)).round(3) for mean in means]


def heat(result: RevelResult, example: int, target: int) -> list[Array]:
    return [values[:, target] for values in heats(result, example)]


def what_if(result: RevelResult, example: int, mask: Array, logits: Array, target: int) -> list[Wire]:
    """The model's probabilities beside each method's (the mean explanation of its repeats), for a few classes."""
    detail, p = result._details[example], softmax(logits)
    guesses = [softmax(mask @ run["weights"].mean(0) + run["intercepts"].mean(0)) for run in detail["runs"]]
    classes = list(dict.fromkeys([target, *np.argsort(-p, kind="stable")[:3].tolist()]))[:3]
    return [{"class": index, "model": p[index], "methods": [guess[index] for guess in guesses]} for index in classes]


def preview(result: RevelResult, example: int) -> Wire:
    drawing = next(iter(result._details[example]["drawings"].values()))
    if "columns" in drawing:
        return {"row": [column[:2] for column in drawing["columns"][:60]]}
    return drawing.get("picture") or {"text": " ".join(drawing["words"])}


def table(result: RevelResult) -> pd.DataFrame:
    parts: Sequence[pd.DataFrame] = [result.scores.assign(shuffled=False), result.null_scores.assign(shuffled=True)]
    return pd.concat(parts, ignore_index=True).join(result.examples["name"], on="example")
