"""The layer to find concepts in, and the input that its positions lie on."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from icswidget.data.dataset import Dataset
from icswidget.data.layouts import input_under
from icswidget.data.layouts.base import Field
from icswidget.discovery.alignment import centres_of
from icswidget.discovery.segmenters import segmenter_for, table_of
from icswidget.discovery.segmenters.base import Segmenter
from icswidget.discovery.segmenters.fields import GridSegmenter, grid_on
from icswidget.models.layers import Site, landmarks, site_of
from icswidget.models.torch_model import TorchModel

# By the input's number of axes: the cells along each side that show parts, and not specks or the whole.
_CELLS = {1: 32, 2: 14, 3: 7}
_SMALLEST_CELL = 3  # pixels
# In a transformer every block has the same positions. Late ones each describe the whole input.
_DEPTH = {"cell": 0.6, "word": 0.5, "column": 0.5}


class NoPlaceError(ValueError):
    """No layer of a model suits discovery."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} You can still measure edits: pass them as concepts to ics.explore.")
        self.cause = cause


class Place(NamedTuple):
    site: Site
    segmenter: Segmenter
    channel: int | None  # the axis of one example's activation


class _Candidate(NamedTuple):
    place: Place
    positions: tuple[int, ...]
    depth: float  # the share of the model's arithmetic that comes before it


def _candidates(model: TorchModel, dataset: Dataset, sites: list[Site]) -> Iterator[_Candidate]:
    """The sites whose positions lie on the input. A layer's shape is known for the item that the model was bound by."""
    preprocessor, trace, first = model.setup.preprocessor, model.network.trace, model.first_item
    layouts = first.modality.layouts(preprocessor.sample(first, 0), preprocessor)
    own = dataset.modality.layouts(preprocessor.sample(dataset, 0), preprocessor)
    for site in sites:
        call = site.call
        shape, axis = (call.input_shape, call.input_axis) if site.before else (call.shape, call.channel_axis)
        batch = next((i for i, size in enumerate(shape or ()) if size == trace.rows and i != axis), None)
        if shape is None or axis is None or batch is None:
            continue
        positions = tuple(size for i, size in enumerate(shape) if i not in (axis, batch))
        under = input_under(layouts, call.inputs, preprocessor)
        if under and (segmenter := segmenter_for(dataset, preprocessor, under, positions)):
            segmenter.key = (input_under(own, call.inputs, preprocessor) or ("",))[0]
            if (
                isinstance(segmenter, GridSegmenter)
                and isinstance(under[1], Field)
                and len(positions) == len(under[1].sides)
            ):
                segmenter.centres = centres_of(model.network, site, under[1].sides, positions)
            yield _Candidate(Place(site, segmenter, axis - (axis > batch)), positions, _depth(model, site))


def _depth(model: TorchModel, site: Site) -> float:
    """Where no arithmetic is known before the classifier, as in GPT-2, the calls are counted."""
    trace = model.network.trace
    known = any(call.multiply_adds for call in trace.calls.values() if call is not trace.classifier)
    work = [(call.end, call.multiply_adds if known else 1) for call in trace.calls.values()]
    return sum(amount for end, amount in work if end <= site.time) / sum(amount for _, amount in work)


def place_at(model: TorchModel, dataset: Dataset, layer: Any, grouped: bool | None = None) -> Place:
    """`grouped` says whether the concepts are groups of rows, if that is known."""
    site = model.site(layer)
    if not grouped and (found := next(_candidates(model, dataset, [site]), None)):
        return found.place
    if grouped is not False and (table := table_of(dataset, model.setup.preprocessor)):
        return Place(site, table, None)
    raise ValueError(
        f"The layer {site.name!r} has no positions that lie on the input, so a concept would have no region to show or "
        "to cover. Leave out layer=, or name one from before the model pools; ics.list_layers shows their shapes."
    )


def choose_place(model: TorchModel, dataset: Dataset) -> Place:
    preprocessor, trace = model.setup.preprocessor, model.network.trace
    sites = landmarks(trace, 64)
    # With several inputs, each one's layers are bypassed by the others, and so are no landmarks.
    every = [site_of(trace, call) for call in trace.calls.values() if call.has_gradient]
    if not (found := list(_candidates(model, dataset, sites)) or list(_candidates(model, dataset, every))):
        if not (table := table_of(dataset, preprocessor)):
            raise NoPlaceError(
                f"No layer of this model has positions that lie on {dataset.describe(0)}, so a concept would have no "
                "region to show or to cover."
            )
        sites = sites[::-1] or [model.site(None)]
        return Place(min(sites, key=lambda site: abs(_depth(model, site) - _DEPTH[table.unit])), table, None)
    segmenter = max((one.place.segmenter for one in found), key=lambda segmenter: isinstance(segmenter, GridSegmenter))
    found = [one for one in found if one.place.segmenter.key == segmenter.key]
    if isinstance(segmenter, GridSegmenter):
        layout = dataset.modality.layouts(preprocessor.sample(dataset, 0), preprocessor)[segmenter.key]
        assert isinstance(layout, Field)
        wanted = math.prod(min(_CELLS[len(layout.sides)], max(2, side / _SMALLEST_CELL)) for side in layout.sides)
        cells = [math.prod(grid_on(layout, one.positions) or one.positions) for one in found]
        nearest = min(cells[::-1], key=lambda count: abs(math.log(count / wanted)))
        found = [one for one, count in zip(found, cells, strict=True) if count == nearest]
        best = found[-1]
        if len(best.positions) == len(layout.sides) or best.depth - found[0].depth < 0.8:
            return best.place
    return min(found[::-1], key=lambda one: abs(one.depth - _DEPTH[segmenter.unit])).place
