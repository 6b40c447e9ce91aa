"""The layer to find concepts in, and the input that its positions lie on.

In a convolutional network, it is the last layer whose grid is nearest to 14 x 14, with cells of at least 3 pixels. For
signals the grid is nearest to 32 cells, and for volumes to 7 a side. Later layers give blobs that all look alike. A
vision transformer is read after 60% of its arithmetic, and a model of text or tables after half.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from icswidget.data.dataset import Dataset
from icswidget.data.layouts import input_under
from icswidget.data.layouts.base import GridLayout, Layout
from icswidget.discovery.alignment import centres_of
from icswidget.discovery.segmenters import column_segmenter_for, segmenter_for
from icswidget.discovery.segmenters.base import Segmenter
from icswidget.discovery.segmenters.grids import GridSegmenter, grid_on
from icswidget.models.layers import Site, landmarks, site_of
from icswidget.models.torch_model import TorchModel

# By the input's number of axes: the cells along each side that show parts, and not specks or the whole.
_CELLS = {1: 32, 2: 14, 3: 7}
_SMALLEST_CELL = 3  # pixels
_FEW_CELLS = 7  # along a side
_MOST_LANDMARKS = 64
_WHOLE_DEPTH = 0.8  # layers with one set of positions that span this much of a model are a transformer's blocks
# In a transformer every block has the same positions. Late ones each describe the whole input.
_DEPTH = {"cell": 0.6, "word": 0.5, "column": 0.5}


class NoLayerError(ValueError):
    """No layer of a model suits discovery."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} You can still measure edits: pass them as concepts to ics.explore.")
        self.cause = cause


class SegmentedLayer(NamedTuple):
    """A layer, with the segmenter that lays its positions on the input."""

    site: Site
    segmenter: Segmenter
    channel: int | None  # the axis of one example's activation


class _Candidate(NamedTuple):
    layer: SegmentedLayer
    positions: tuple[int, ...]
    depth: float  # the share of the model's arithmetic that comes before it


def _candidates(model: TorchModel, dataset: Dataset, sites: list[Site]) -> Iterator[_Candidate]:
    """Yield the sites whose positions lie on the input. Shapes are known for the item that the model was bound by."""
    preprocessor = model.setup.preprocessor
    rows = model.network.trace.rows
    traced_layouts = model.cache.get_or_make(_layouts, lambda: _layouts(model, model.first_item))
    own_layouts = _layouts(model, dataset)
    for site in sites:
        call = site.call
        shape, axis = (call.input_shape, call.input_axis) if site.before else (call.shape, call.channel_axis)
        batch = next((i for i, size in enumerate(shape or ()) if size == rows and i != axis), None)
        if shape is None or axis is None or batch is None:
            continue
        positions = tuple(size for i, size in enumerate(shape) if i not in (axis, batch))
        under = input_under(traced_layouts, call.inputs, preprocessor)
        if not under:
            continue
        segmenter = segmenter_for(dataset, preprocessor, under, positions)
        if not segmenter:
            continue
        own = input_under(own_layouts, call.inputs, preprocessor)
        segmenter.key = own[0] if own else ""
        _, layout = under
        if (
            isinstance(segmenter, GridSegmenter)
            and isinstance(layout, GridLayout)
            and len(positions) == len(layout.sides)
        ):
            segmenter.centres = centres_of(model.network, site, layout.sides, positions)
        channel = axis - 1 if axis > batch else axis
        yield _Candidate(SegmentedLayer(site, segmenter, channel), positions, _depth(model, site))


def _layouts(model: TorchModel, dataset: Dataset) -> Mapping[str, Layout]:
    preprocessor = model.preprocessor
    return dataset.modality.layouts(preprocessor.sample(dataset, 0), preprocessor)


def _depth(model: TorchModel, site: Site) -> float:
    """Give the share of the arithmetic before a site. Where none is known, as in GPT-2, count the calls instead."""
    trace = model.network.trace
    known = any(call.multiply_adds for call in trace.calls.values() if call is not trace.classifier)
    work = [(call.end, call.multiply_adds if known else 1) for call in trace.calls.values()]
    return sum(amount for end, amount in work if end <= site.time) / sum(amount for _, amount in work)


def segmented_layer(model: TorchModel, dataset: Dataset, layer: Any, grouped: bool | None = None) -> SegmentedLayer:
    """Lay a named layer on the input. `grouped` says whether the concepts are groups of rows, if that is known."""
    site = model.site(layer)
    if not grouped and (candidate := next(_candidates(model, dataset, [site]), None)):
        return candidate.layer
    if grouped is not False and (table := column_segmenter_for(dataset, model.setup.preprocessor)):
        return SegmentedLayer(site, table, None)
    raise ValueError(
        f"The layer {site.name!r} has no positions that lie on the input, so a concept would have no region to show or "
        "to cover. Leave out layer=, or name one from before the model pools; ics.list_layers shows their shapes."
    )


def choose_layer(model: TorchModel, dataset: Dataset, cell: int = _SMALLEST_CELL) -> SegmentedLayer:
    """Choose a layer whose positions show the parts of the input. A grid is preferred to words or columns.

    Its cells are best no smaller than `cell` pixels, unless that would leave very few.
    """
    trace = model.network.trace
    sites = landmarks(trace, _MOST_LANDMARKS)
    candidates = list(_candidates(model, dataset, sites))
    if not candidates:  # with several inputs, each one's layers are bypassed by the others, and so are no landmarks
        every_site = [site_of(trace, call) for call in trace.calls.values() if call.has_gradient]
        candidates = list(_candidates(model, dataset, every_site))
    if not candidates:
        return _table_layer(model, dataset, sites)

    segmenters = [candidate.layer.segmenter for candidate in candidates]
    segmenter = next((grid for grid in segmenters if isinstance(grid, GridSegmenter)), segmenters[0])
    candidates = [candidate for candidate in candidates if candidate.layer.segmenter.key == segmenter.key]
    if isinstance(segmenter, GridSegmenter):
        layout = _layouts(model, dataset)[segmenter.key]
        assert isinstance(layout, GridLayout)
        candidates = _with_best_grid(candidates, layout, cell)
        last = candidates[-1]
        if len(last.positions) == len(layout.sides) or last.depth - candidates[0].depth < _WHOLE_DEPTH:
            return last.layer
    return min(reversed(candidates), key=lambda candidate: abs(candidate.depth - _DEPTH[segmenter.unit])).layer


def _with_best_grid(candidates: list[_Candidate], layout: GridLayout, cell: int) -> list[_Candidate]:
    """Keep those whose number of cells is nearest to what suits the input."""
    along = [max(2, side / cell, min(_FEW_CELLS, side / _SMALLEST_CELL)) for side in layout.sides]
    wanted = math.prod(min(_CELLS[len(layout.sides)], count) for count in along)
    cells = [math.prod(grid_on(layout, candidate.positions) or candidate.positions) for candidate in candidates]
    nearest = min(reversed(cells), key=lambda count: abs(math.log(count / wanted)))
    return [candidate for candidate, count in zip(candidates, cells, strict=True) if count == nearest]


def _table_layer(model: TorchModel, dataset: Dataset, sites: list[Site]) -> SegmentedLayer:
    """Choose a layer for groups of a table's rows, which need no positions."""
    table = column_segmenter_for(dataset, model.setup.preprocessor)
    if not table:
        raise NoLayerError(
            f"No layer of this model has positions that lie on {dataset.describe(0)}, so a concept would have no "
            "region to show or to cover."
        )
    latest_first = sites[::-1] or [model.site(None)]
    site = min(latest_first, key=lambda site: abs(_depth(model, site) - _DEPTH[table.unit]))
    return SegmentedLayer(site, table, None)
