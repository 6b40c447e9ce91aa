"""The kinds of input that a region can lie on."""

from collections.abc import Sequence

from icswidget.concepts.discovery.surfaces.base import Surface
from icswidget.concepts.discovery.surfaces.columns import Columns
from icswidget.concepts.discovery.surfaces.fields import Fields, grid_on
from icswidget.concepts.discovery.surfaces.words import TokenIds, Words
from icswidget.edits.columns import has_columns
from icswidget.edits.edited import Editing
from icswidget.inputs.feeder import Feeder
from icswidget.inputs.layouts.base import Field, Layout
from icswidget.inputs.layouts.rows import Tokens
from icswidget.inputs.modalities.text import Text
from icswidget.inputs.sources import Source


def surface_for(source: Source, feeder: Feeder, under: tuple[str, Layout], positions: Sequence[int]) -> Surface | None:
    """`under` is the input of the first example that a layer's `positions` come from. None if they do not lie on it."""
    key, layout = under
    if isinstance(layout, Field):
        return Fields(source, feeder, key) if grid_on(layout, positions) else None
    if tuple(positions) != layout.values.shape or layout.values.is_floating_point():
        return None
    if isinstance(source.modality, Text):
        return Words(source, feeder)
    return TokenIds(source, feeder, key) if isinstance(layout, Tokens) else None


def table_of(source: Source, feeder: Feeder) -> Surface | None:
    return Columns(source, feeder) if has_columns(Editing("", source, feeder)) else None
