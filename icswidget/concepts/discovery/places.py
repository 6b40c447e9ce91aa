"""The layer to find concepts in, and the input that its positions lie on."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from icswidget.concepts.discovery.alignment import centres_of
from icswidget.concepts.discovery.surfaces import surface_for, table_of
from icswidget.concepts.discovery.surfaces.base import Surface
from icswidget.concepts.discovery.surfaces.fields import Fields, grid_on
from icswidget.inputs.layouts import input_under
from icswidget.inputs.layouts.base import Field
from icswidget.inputs.sources import Source
from icswidget.models.bound import BoundModel
from icswidget.models.layers import Site, landmarks, site_of

# By the input's number of axes: the cells along each side that show parts, and not specks or the whole.
_CELLS = {1: 32, 2: 14, 3: 7}
_SMALLEST_CELL = 3  # pixels
# In a transformer every block has the same positions. Late ones each describe the whole input.
_DEPTH = {"cell": 0.6, "word": 0.5, "column": 0.5}
_INSTEAD = "You can still measure edits: pass them as concepts to ics.explore."


class Place(NamedTuple):
    site: Site
    surface: Surface
    channel: int | None  # the axis of one example's activation


class _Candidate(NamedTuple):
    place: Place
    positions: tuple[int, ...]
    depth: float  # the share of the model's arithmetic that comes before it


def _candidates(model: BoundModel, source: Source, sites: list[Site]) -> Iterator[_Candidate]:
    """The sites whose positions lie on the input. A layer's shape is known for the item that the model was bound by."""
    feeder, trace, first = model.setup.feeder, model.network.trace, model.first_item
    layouts = first.modality.layouts(feeder.sample(first, 0), feeder)
    own = source.modality.layouts(feeder.sample(source, 0), feeder)
    for site in sites:
        call = site.call
        shape, axis = (call.input_shape, call.input_axis) if site.before else (call.shape, call.channel_axis)
        batch = next((i for i, size in enumerate(shape or ()) if size == trace.rows and i != axis), None)
        if shape is None or axis is None or batch is None:
            continue
        positions = tuple(size for i, size in enumerate(shape) if i not in (axis, batch))
        under = input_under(layouts, call.inputs, feeder)
        if under and (surface := surface_for(source, feeder, under, positions)):
            surface.key = (input_under(own, call.inputs, feeder) or ("",))[0]
            if isinstance(surface, Fields) and isinstance(under[1], Field) and len(positions) == len(under[1].sides):
                surface.centres = centres_of(model.network, site, under[1].sides, positions)
            yield _Candidate(Place(site, surface, axis - (axis > batch)), positions, _depth(model, site))


def _depth(model: BoundModel, site: Site) -> float:
    """Where no arithmetic is known before the classifier, as in GPT-2, the calls are counted."""
    trace = model.network.trace
    known = any(call.multiply_adds for call in trace.calls.values() if call is not trace.classifier)
    work = [(call.end, call.multiply_adds if known else 1) for call in trace.calls.values()]
    return sum(amount for end, amount in work if end <= site.time) / sum(amount for _, amount in work)


def place_at(model: BoundModel, source: Source, layer: Any, grouped: bool | None = None) -> Place:
    """`grouped` says whether the concepts are groups of rows, if that is known."""
    site = model.site(layer)
    if not grouped and (found := next(_candidates(model, source, [site]), None)):
        return found.place
    if grouped is not False and (table := table_of(source, model.setup.feeder)):
        return Place(site, table, None)
    raise ValueError(
        f"The layer {site.name!r} has no positions that lie on the input, so a concept would have no region to show or "
        "to cover. Leave out layer=, or name one from before the model pools; ics.list_layers shows their shapes."
    )


def choose_place(model: BoundModel, source: Source) -> Place:
    feeder, trace = model.setup.feeder, model.network.trace
    sites = landmarks(trace, 64)
    # With several inputs, each one's layers are bypassed by the others, and so are no landmarks.
    every = [site_of(trace, call) for call in trace.calls.values() if call.has_gradient]
    if not (found := list(_candidates(model, source, sites)) or list(_candidates(model, source, every))):
        if not (table := table_of(source, feeder)):
            raise ValueError(
                f"No layer of this model has positions that lie on {source.describe(0)}, so a concept would have no "
                f"region to show or to cover. {_INSTEAD}"
            )
        sites = sites[::-1] or [model.site(None)]
        return Place(min(sites, key=lambda site: abs(_depth(model, site) - _DEPTH[table.unit])), table, None)
    surface = max((one.place.surface for one in found), key=lambda surface: isinstance(surface, Fields))
    found = [one for one in found if one.place.surface.key == surface.key]
    if isinstance(surface, Fields):
        layout = source.modality.layouts(feeder.sample(source, 0), feeder)[surface.key]
        assert isinstance(layout, Field)
        wanted = math.prod(min(_CELLS[len(layout.sides)], max(2, side / _SMALLEST_CELL)) for side in layout.sides)
        cells = [math.prod(grid_on(layout, one.positions) or one.positions) for one in found]
        nearest = min(cells[::-1], key=lambda count: abs(math.log(count / wanted)))
        found = [one for one, count in zip(found, cells, strict=True) if count == nearest]
        best = found[-1]
        if len(best.positions) == len(layout.sides) or best.depth - found[0].depth < 0.8:
            return best.place
    return min(found[::-1], key=lambda one: abs(one.depth - _DEPTH[surface.unit])).place
