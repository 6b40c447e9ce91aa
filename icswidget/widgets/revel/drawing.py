"""An example and its features, in the shapes that the front end draws."""

from typing import Any, cast

import numpy as np

from icswidget.comparing.result import MethodComparison
from icswidget.data.display import CELLS, SIDE, Preview, Shown, as_preview, together
from icswidget.interventions.features import Drawing, InputDrawing, drawings_of
from icswidget.support.statistics import Array
from icswidget.widgets.revel.protocol import FeatureOutline, ShownFeatures


def shown_inputs(drawing: Drawing, count: int) -> list[ShownFeatures]:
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
    from skimage.measure import find_contours

    height, width = inside.shape
    if inside.all():
        return {"path": f"M{left} {top}h{width}v{height}h-{width}z", "centre": (left + width / 2, top + height / 2)}
    padded = np.pad(np.kron(inside, np.ones((zoom, zoom))), 1)
    path = ""
    for contour in find_contours(padded, 0.5):
        corners = (_corners(contour[:-1]) - 0.5) / zoom + (top, left)
        path += "M" + "L".join(f"{x:.1f} {y:.1f}" for y, x in corners.tolist()) + "z"
    y, x = np.unravel_index(distance_transform_edt(padded).argmax(), padded.shape)
    return {"path": path, "centre": (left + x / zoom, top + y / zoom)}


def _corners(ring: Array) -> Array:
    """Keep the points at which a closed line turns."""
    before = np.sign(ring - np.roll(ring, 1, axis=0))
    return ring[(before != np.roll(before, -1, axis=0)).any(1)]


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
