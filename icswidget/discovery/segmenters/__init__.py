"""The kinds of input that a region can lie on."""

from collections.abc import Sequence

from icswidget.data.dataset import Dataset
from icswidget.data.layouts.base import GridLayout, Layout
from icswidget.data.layouts.rows import TokenLayout
from icswidget.data.modalities.text import Text
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.segmenters.base import Segmenter
from icswidget.discovery.segmenters.columns import ColumnSegmenter
from icswidget.discovery.segmenters.grids import GridSegmenter, grid_on
from icswidget.discovery.segmenters.words import TokenSegmenter, WordSegmenter
from icswidget.interventions.columns import has_columns
from icswidget.interventions.intervention import Editing


def segmenter_for(
    dataset: Dataset, preprocessor: Preprocessor, under: tuple[str, Layout], positions: Sequence[int]
) -> Segmenter | None:
    """The segmenter for a layer's `positions`, which come from the input `under`. None if they do not lie on it."""
    key, layout = under
    if isinstance(layout, GridLayout):
        return GridSegmenter(dataset, preprocessor, key) if grid_on(layout, positions) else None
    if tuple(positions) != layout.values.shape or layout.values.is_floating_point():
        return None
    if isinstance(dataset.modality, Text):
        return WordSegmenter(dataset, preprocessor)
    return TokenSegmenter(dataset, preprocessor, key) if isinstance(layout, TokenLayout) else None


def column_segmenter_for(dataset: Dataset, preprocessor: Preprocessor) -> Segmenter | None:
    return ColumnSegmenter(dataset, preprocessor) if has_columns(Editing("", dataset, preprocessor)) else None
