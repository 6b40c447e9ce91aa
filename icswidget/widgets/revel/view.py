"""A comparison in the shapes that the front end draws. It computes no statistic and writes no sentence."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import softmax

from icswidget.comparing import readings
from icswidget.comparing.agreement import Maps, pair_in_words, relative
from icswidget.comparing.details import Answer
from icswidget.comparing.result import RevelResult, advice_for, is_sweep, radar_of, revel_details_of, rows_of
from icswidget.data.masking import Drawing, InputDrawing, drawings_of
from icswidget.data.previews import CELLS, Preview, Shown, as_preview, together
from icswidget.support.statistics import Array
from icswidget.widgets.revel.protocol import (
    ClassMaps,
    Explained,
    Guess,
    MethodScores,
    RadarScene,
    Region,
    ShownFeatures,
)

_LIKELY = 5
_SHOWN_DIGITS = 0.001  # the last digit of a probability in What if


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


def _methods(result: RevelResult, example: int | None, preferred: Sequence[str], finished: bool) -> list[MethodScores]:
    cost = rows_of(result.cost, example).groupby("method")[["masks", "seconds", "warned"]].mean()
    best = preferred if len(cost) > 1 else ()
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
            "standing": ("loses" if line.label not in best else "tied" if best[1:] else "preferred") if best else None,
        }
        for line in radar_of(result, example, intervals=finished)
    ]


def scene(result: RevelResult, example: int | None, finished: bool = True) -> RadarScene:
    """The radar for one example or for all; for one, also what its heat maps and prescriptions need.

    A run that is not `finished` gets no advice and no intervals, which read every explanation.
    """
    preferred, (verdict, *reasons) = advice_for(result, example) if finished else ((), [""])
    return {
        "methods": _methods(result, example, preferred, finished),
        "verdict": verdict,
        "reasons": " ".join(reasons),
        "differences": readings.differences(result) if example is None else [],
        "example": None if example is None else _explained(result, example),
    }


def _inputs(drawing: Drawing, count: int) -> list[ShownFeatures]:
    found, first = [], 0
    for one in drawings_of(drawing):
        shown = {"name": None, "count": count, **one, "first": first}
        shown = {key: part for key, part in shown.items() if key not in ("numbers", "at_fill")}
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
        "names": [feature.name for feature in detail.features],
        "atFill": detail.drawing.get("at_fill", []),
        "likely": likely,
        "prediction": readings.prediction(detail.probabilities, names),
        **heats(result, example, likely[:1])[0],
        "prescriptions": [
            {
                "removed": [] if isinstance(run.prescription, str) else np.flatnonzero(~run.prescription.mask).tolist(),
                "sentence": readings.prescription_in_words(run, names),
            }
            for run in detail.runs
        ],
    }


def heats(result: RevelResult, example: int, targets: Sequence[int]) -> list[ClassMaps]:
    detail = revel_details_of(result)[example]
    maps, names = Maps(detail), [feature.name for feature in detail.features]
    importance = np.array([run.mean_importance for run in detail.runs])
    return [
        {
            "heat": relative(maps.effects[..., target]).round(5).tolist(),
            "scales": np.abs(maps.effects[..., target]).max(1).tolist(),
            "importance": relative(importance[..., target]).round(3).tolist(),
            "agreement": [
                {
                    "methods": (pair.a, pair.b),
                    "opposed": pair.opposed.tolist(),
                    "sentence": pair_in_words(pair, names, result.settings["methods"]),
                }
                for pair in maps.pairs(target)
            ],
        }
        for target in targets
    ]


def what_if(result: RevelResult, example: int, answer: Answer, target: int) -> list[Guess]:
    """The model's probabilities beside each method's (the mean explanation of its repeats), for a few classes."""
    detail, mask, p = revel_details_of(result)[example], answer.mask, answer.probabilities
    fitted = softmax(answer.logits)
    differs = np.abs(fitted - p).max() >= _SHOWN_DIGITS
    guesses, whole = (
        [softmax(kept @ run.weights.mean(0) + run.intercepts.mean(0)) for run in detail.runs]
        for kept in (mask, np.ones(len(mask)))
    )
    classes = list(dict.fromkeys([target, *np.argsort(-p, kind="stable")[:3].tolist()]))[:3]
    return [
        {
            "target": index,
            "model": p[index],
            "fitted": fitted[index] if differs else None,
            "methods": [guess[index] for guess in guesses],
            "before": [one[index] for one in (detail.probabilities, *whole)],
        }
        for index in classes
    ]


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
    rows = rows.join(result.examples["name"], on="example")
    if not is_sweep(result):
        used = result.cost.set_index(["example", "method"])[["features", "evaluations"]]
        rows = rows.join(used, on=["example", "method"])
    return rows.assign(**{name: result.settings[name] for name in ("fill", "norm", "center", "seed")})
