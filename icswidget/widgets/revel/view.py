"""A comparison in the shapes that the front end draws. It computes no statistic and writes no sentence."""

from typing import cast

import numpy as np
import pandas as pd
from scipy.special import softmax

from icswidget.inputs.masking import Drawing, InputDrawing, drawings_of
from icswidget.inputs.previews import CELLS, Preview, Shown, as_preview, together
from icswidget.revel import readings
from icswidget.revel.result import RevelResult, advice_for, radar_of, revel_details_of, rows_of
from icswidget.support.statistics import Array
from icswidget.widgets.revel.protocol import Explained, Guess, MethodScores, RadarScene, Region, ShownFeatures

_LIKELY = 5


def _regions(segments: Array, count: int) -> list[Region]:
    """Each feature's outline as an SVG path, and a point inside it, in the picture's pixels."""
    from scipy.ndimage import distance_transform_edt, find_objects
    from skimage.measure import approximate_polygon, find_contours

    zoom, regions = max(1, 224 // max(segments.shape)), list[Region]()
    for feature, box in enumerate(find_objects(segments.astype(int) + 1, count)):
        if box is None:  # too small to show at this size
            regions.append({"path": "", "centre": (0, 0)})
            continue
        inside, (top, left) = segments[box] == feature, (box[0].start, box[1].start)
        height, width = inside.shape
        if inside.all():
            regions.append(
                {"path": f"M{left} {top}h{width}v{height}h-{width}z", "centre": (left + width / 2, top + height / 2)}
            )
            continue
        padded = np.pad(np.kron(inside, np.ones((zoom, zoom))), 1)
        outlines = [(approximate_polygon(line, 0.4) - 0.5) / zoom + (top, left) for line in find_contours(padded, 0.5)]
        path = "".join("M" + "L".join(f"{x:.1f} {y:.1f}" for y, x in line) + "z" for line in outlines)
        y, x = np.unravel_index(distance_transform_edt(padded).argmax(), padded.shape)
        regions.append({"path": path, "centre": (left + x / zoom, top + y / zoom)})
    return regions


def _methods(result: RevelResult, example: int | None) -> list[MethodScores]:
    cost = rows_of(result.cost, example).groupby("method")[["masks", "seconds", "warned"]].mean()
    return [
        {
            "label": line.label,
            "mean": line.mean.tolist(),
            "low": line.low.tolist(),
            "high": line.high.tolist(),
            "chance": line.chance.tolist(),
            "missing": readings.missing_reasons(result, example, line.label),
            "masks": cost.at[line.label, "masks"],
            "seconds": cost.at[line.label, "seconds"],
            "warned": cost.at[line.label, "warned"] > 0,
        }
        for line in radar_of(result, example)
    ]


def scene(result: RevelResult, example: int | None) -> RadarScene:
    """The radar for one example or for all; for one, also what its heat maps and prescriptions need."""
    return {
        "methods": _methods(result, example),
        "advice": advice_for(result, example),
        "differences": readings.differences(result) if example is None else [],
        "example": None if example is None else _explained(result, example),
    }


def _inputs(drawing: Drawing, count: int) -> list[ShownFeatures]:
    found, first = [], 0
    for one in drawings_of(drawing):
        shown = {"name": None, "count": count, **one, "first": first}
        if "segments" in one:
            in_layer = one.get("count", count) // (1 + max(one.get("layers", [0])))
            shown["regions"] = _regions(cast(Array, shown.pop("segments")), in_layer)
        found.append(cast(ShownFeatures, shown))
        first += found[-1]["count"]
    return found


def _explained(result: RevelResult, example: int) -> Explained:
    details = revel_details_of(result)
    detail, names = details[example], details.class_names
    likely = np.argsort(-detail.logits, kind="stable")[:_LIKELY].tolist()
    return {
        "index": example,
        "name": result.examples.at[example, "name"],
        "inputs": _inputs(detail.drawing, detail.runs[0].weights.shape[1]),
        "likely": likely,
        "prediction": readings.prediction(detail.logits, names),
        "heat": heat(result, example, likely[0]),
        "prescriptions": [
            {
                "removed": [] if isinstance(run.prescription, str) else np.flatnonzero(~run.prescription.mask).tolist(),
                "sentence": readings.prescription_in_words(run, names),
            }
            for run in detail.runs
        ],
    }


def heats(result: RevelResult, example: int) -> list[Array]:
    """For each method, (F, C): the mean importance over the repeats, scaled so that each class's largest has size 1."""
    means = [run.mean_importance for run in revel_details_of(result)[example].runs]
    return [(mean / np.abs(mean).max(0).clip(1e-300)).round(3) for mean in means]


def heat(result: RevelResult, example: int, target: int) -> list[list[float]]:
    return [values[:, target].tolist() for values in heats(result, example)]


def what_if(result: RevelResult, example: int, mask: Array, logits: Array, target: int) -> list[Guess]:
    """The model's probabilities beside each method's (the mean explanation of its repeats), for a few classes."""
    runs, p = revel_details_of(result)[example].runs, softmax(logits)
    guesses = [softmax(mask @ run.weights.mean(0) + run.intercepts.mean(0)) for run in runs]
    classes = list(dict.fromkeys([target, *np.argsort(-p, kind="stable")[:3].tolist()]))[:3]
    return [{"target": index, "model": p[index], "methods": [guess[index] for guess in guesses]} for index in classes]


def preview(result: RevelResult, example: int) -> Preview:
    def shown(drawing: InputDrawing) -> Shown:
        if "columns" in drawing:
            return {"row": [column[:2] for column in drawing["columns"][:CELLS]]}
        return drawing.get("picture") or drawing.get("signal") or {"text": " ".join(drawing["words"])}

    first, *others = drawings_of(revel_details_of(result)[example].drawing)
    return together({one["name"]: shown(one) for one in (first, *others)}) if others else as_preview(shown(first))


def table(result: RevelResult) -> pd.DataFrame:
    """Every row names the settings that it was computed with."""
    rows = pd.concat(
        [result.scores.assign(shuffled=False), result.null_scores.assign(shuffled=True)], ignore_index=True
    )
    used = result.cost.set_index(["example", "method"])[["features", "evaluations"]]
    others = {name: result.settings[name] for name in ("fill", "norm", "center", "seed")}
    return rows.join(result.examples["name"], on="example").join(used, on=["example", "method"]).assign(**others)
