"""Telling a picture's subject from its surroundings, with the model's own layer and no labels.

The subject is found in a middle layer of the model, whose cells are about 16 pixels wide. A cell starts as subject if
nothing along its picture's edge is like it. A linear probe over 120 pictures cleans those rough labels, and each
outline is then moved to where the colours change. A picture is emptied of its own subject with shifted copies of the
rest.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from icswidget.cues.album import Album
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.cues.survey import Survey
from icswidget.data.dataset import Dataset
from icswidget.discovery.dictionary import unit_length
from icswidget.discovery.fitting import stream_units
from icswidget.discovery.layer_choice import NoLayerError, SegmentedLayer, choose_layer
from icswidget.discovery.segmenters.grids import GridSegmenter
from icswidget.models.model import Model
from icswidget.models.torch_model import TorchModel
from icswidget.support.statistics import Array

_CELL = 16  # pixels; a layer with smaller cells shows textures, and not things
_FEWEST_CELLS = 4  # along a side
_MOST_CELLS = 16  # likewise; neighbours are averaged beyond that
_SIDE = 96  # pixels of the square in which a mask is drawn
_CORE = 0.9  # the quantile of a picture's scores above which a cell is surely the subject
_REST = 0.4  # and below which it is surely not
_LEAST_LIKENESS = 0.05  # a cosine that can be divided by
_DEVIATION = 0.6  # its weight in the rough labels, against the likeness to the edge
# These two are shares of the way from Otsu's threshold to the peak.
_LABELLED = 0.4  # where a cell starts to teach the probe what a subject is
_SURE = 0.3  # where a colour that tells nothing starts to count as subject
_COLOUR_LEVELS = 8


def subject_layer(model: TorchModel, examples: Dataset) -> SegmentedLayer | None:
    try:
        return choose_layer(model, examples, _CELL)
    except NoLayerError:
        return None


class Subject(NamedTuple):
    """Where one picture's subject is."""

    outline: Array  # it follows the subject's colours
    reach: Array  # it also takes in all that may belong to the subject
    likeness: float  # of the subject to its picture's edge, as a share of the likeness of the rest to that edge
    edge: Array  # what the layer sees along that edge

    @property
    def nbytes(self) -> int:
        return self.outline.nbytes + self.reach.nbytes + self.edge.nbytes


def _rim(grid: tuple[int, ...]) -> Array:
    rim = np.ones(grid, bool)
    rim[1:-1, 1:-1] = False
    return rim


def _largest_part(scores: Array) -> Array:
    """Of the connected parts whose scores are above 0, keep that with the largest sum, and fill its holes."""
    parts, count = ndimage.label(scores > 0)
    if not count:
        return parts > 0
    return ndimage.binary_fill_holes(parts == 1 + np.argmax(ndimage.sum_labels(scores, parts, range(1, count + 1))))


def _standing_out(scores: Array) -> Array:
    """Scale the scores so that Otsu's threshold is at 0, and the peak at 1."""
    from skimage.filters import threshold_otsu

    threshold = threshold_otsu(scores)
    return (scores - threshold) / (scores.max() - threshold + 1e-9)


def ridge(rows: Array, targets: Array) -> Array:
    gram = (rows.T @ rows).astype(float)
    damped = gram + (np.trace(gram) / len(gram) + 1e-9) * np.eye(len(gram))
    return np.linalg.solve(damped, rows.T @ (targets - targets.mean()).astype(rows.dtype)).astype(rows.dtype)


def _probe(activations: Array, deviation_weight: float) -> Array:
    """Learn the direction of "subject" from (pictures, down, across, channels).

    A cell starts as subject if nothing along its own picture's edge is like it, and if it is unusual for its place. A
    probe over all the pictures cleans those rough labels. It first learns from inner cells alone, or it would learn
    only what padding looks like.
    """
    rim = _rim(activations.shape[1:3])
    directions = unit_length(activations)
    cells = unit_length(directions - directions.mean((0, 1, 2)))
    inner = cells[:, ~rim]
    likeness = np.sort(inner @ cells[:, rim].swapaxes(1, 2), 2)[..., -2:].mean(2)
    deviation = np.linalg.norm(activations - activations.mean(0), axis=3)[:, ~rim]
    rough = deviation_weight * deviation / (deviation.mean() + 1e-9) - likeness
    weights = ridge(inner.reshape(-1, inner.shape[2]), (rough - rough.mean(1, keepdims=True)).ravel())
    for _ in range(3):
        labels = np.array([_largest_part(_standing_out(scores) - _LABELLED) & ~rim for scores in cells @ weights])
        weights = ridge(cells.reshape(-1, cells.shape[3]), labels.ravel().astype(float))
    return weights


def _by_colour(picture: Image.Image, scores: Array) -> Array:
    """Move a rough outline to where the colours change from those inside it to those outside."""
    levels = np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX)) // (256 // _COLOUR_LEVELS)
    colours = np.ravel_multi_index(tuple(np.moveaxis(levels, 2, 0)), (_COLOUR_LEVELS,) * 3)

    def shares(weights: Array) -> Array:
        counts = np.bincount(colours.ravel(), weights.ravel(), _COLOUR_LEVELS**3).reshape((_COLOUR_LEVELS,) * 3)
        return ndimage.gaussian_filter(counts, 0.5).ravel() / (weights.sum() + 1e-9)

    inside, outside = scores.clip(0, 1), scores < 0
    for _ in range(2):
        subject, rest = shares(inside), shares(outside)
        lean = ndimage.gaussian_filter(((subject - rest) / (subject + rest + 1e-9))[colours], _SIDE / 50)
        inside = _largest_part(scores + lean - _SURE)
        outside = ~inside
    return inside


@dataclass(frozen=True, eq=False)
class Subjects:
    """Finds the subjects of a survey's pictures, as one model sees them."""

    survey: Survey
    model: TorchModel
    layer: SegmentedLayer
    album: Album
    by_place: Array  # the mean direction of each cell over the pictures
    weights: Array
    size: tuple[int, int]  # of every picture

    @classmethod
    def of(cls, survey: Survey, model: Model) -> "Subjects":
        """The surveys of a multi-label model's labels share what was learned."""
        return replace(survey.learned(("subjects", id(model)), lambda: cls._fit(survey, model)), survey=survey)

    @classmethod
    def _fit(cls, survey: Survey, model: Model) -> "Subjects":
        if not isinstance(model, TorchModel) or not model.activations.heads:
            raise UntestableError(Obstacle.NO_LAYER)
        album = Album(survey.examples, model.preprocessor, survey.order, as_seen=True)
        sizes = {album.picture(index).size for index in survey.pool}
        if len(sizes) > 1:
            raise UntestableError(Obstacle.MIXED_SIZES)
        layer = subject_layer(model, survey.examples)
        if layer is None or layer.site.name not in model.activations.heads:
            raise UntestableError(Obstacle.NO_LAYER)
        cells = np.stack([cells for _, cells in _cells(model, layer, survey.pool)])
        has_lengths = isinstance(layer.segmenter, GridSegmenter) and layer.segmenter.centres  # tokens are evened out
        weights = _probe(cells, _DEVIATION if has_lengths else 0)
        return cls(survey, model, layer, album, unit_length(cells).mean(0), weights, sizes.pop())

    def _subject(self, index: int, activations: Array) -> Subject:
        if self.album.picture(index).size != self.size:
            raise UntestableError(Obstacle.MIXED_SIZES)
        cells = unit_length(activations)
        rim = _rim(cells.shape[:2])
        scores = unit_length(cells - self.by_place.mean((0, 1))) @ self.weights
        unusual = unit_length(cells - self.by_place)
        core = ~rim & (scores >= np.quantile(scores[~rim], _CORE))
        rest = ~rim & (scores <= np.quantile(scores[~rim], _REST))
        centre, around, edge = (unit_length(unusual[part].mean(0)) for part in (core, rest, rim))
        likeness = float(centre @ edge / max(around @ edge, _LEAST_LIKENESS))
        smooth = _standing_out(np.asarray(Image.fromarray(scores).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)))
        outline = _by_colour(self.album.picture(index), smooth)
        reach = (smooth > 0) | ndimage.binary_dilation(outline, iterations=_SIDE // 20)
        return Subject(outline, reach, likeness, edge)

    def at(self, examples: Sequence[int]) -> list[Subject]:
        known = {index: self.survey.recalled((Subject, self.album, index)) for index in examples}
        for index, cells in _cells(self.model, self.layer, [index for index in known if known[index] is None]):
            known[index] = self.survey.keep((Subject, self.album, index), self._subject(index, cells))
        return [known[index] for index in examples]


def _cells(model: TorchModel, layer: SegmentedLayer, examples: Sequence[int]) -> Iterator[tuple[int, Array]]:
    """Yield each picture's activations at the layer, as (down, across, channels)."""
    if not examples:
        return
    with closing(stream_units(model, layer, examples)) as stream:
        for index, _, units in stream:
            cells = units.values
            if cells.ndim != 3 or min(cells.shape[:2]) < _FEWEST_CELLS:
                raise UntestableError(Obstacle.NO_LAYER)
            step = -(-max(cells.shape[:2]) // _MOST_CELLS)
            if step > 1:
                cells = ndimage.uniform_filter(cells, (step, step, 1))[step // 2 :: step, step // 2 :: step]
            yield index, cells.astype(np.float32)
