"""The schema of a saved explainer."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, field

from icswidget.cav.directions import Space, Untested
from icswidget.cav.item_effects.profile import Profile
from icswidget.cav.options import FittingSettings
from icswidget.cav.record import Distinction
from icswidget.data.display import Preview
from icswidget.discovery.dictionary import Dictionary
from icswidget.storage.checks import INTEGER, require, require_array
from icswidget.storage.files import FileKind
from icswidget.storage.profiles import require_profile
from icswidget.storage.regions import SavedFound, require_dictionary
from icswidget.support.records import Count, Index, Record

OutputName = Literal["auto", "logits", "probabilities", "multilabel", "raw"]


class SavedProbes(Record, frozen=True):
    real_offsets: np.ndarray
    null_offsets: np.ndarray
    real_auc: np.ndarray
    null_auc: np.ndarray
    empty: Index
    calibration: tuple[float, float]
    fewest: Annotated[int, Meta(ge=2, lt=2**32)]


class SavedDirections(Record, frozen=True):
    real: np.ndarray  # (draws, values), or with a basis, (draws, rows of the basis)
    null: np.ndarray  # any further nulls follow the usual ones
    shifts: np.ndarray | None  # as `real`, with one more row first
    basis: np.ndarray | None
    shape: Sequence[Count]  # of one direction, as `cav` returns it
    precision: Literal["float32", "float64"]
    probes: SavedProbes | None


class SavedAnnotations(Record, frozen=True):
    columns: Sequence[str]
    codes: np.ndarray  # (items, columns)
    labels: np.ndarray | None
    logits: np.ndarray  # (items, classes)
    identities: Sequence[str]
    families: Sequence[str]


class SavedConcept(Record, frozen=True):
    previews: Sequence[Preview]
    negative_previews: Sequence[Preview]
    distinctions: list[Distinction] | None
    identities: Sequence[str]
    notes: Sequence[str]
    directions: dict[str, SavedDirections]  # by layer
    untested: dict[str, Untested]  # for the layers at which it has no directions
    edit: str | None  # JSON: the name of a ready-made edit, and its arguments
    attribute: tuple[Index, Index, Index] | None  # its table among the annotations, its column and its level
    found: SavedFound | None
    profiles: dict[str, Profile] = field(default_factory=dict)  # by layer, for a concept that has only items


class SavedNegatives(Record, frozen=True):
    previews: Sequence[Preview]
    identities: Sequence[str]
    families: Sequence[str]
    mean_output: np.ndarray | None  # for each class
    features: dict[str, np.ndarray]  # by layer, (items, values); none where those are the inputs themselves
    baseline_identities: Sequence[str]
    averages: dict[str, np.ndarray]  # by layer
    typical: dict[str, dict[str, np.ndarray]]  # the "mean" and the "median" input, by the model's argument
    logits: np.ndarray | None = None  # (items, classes)


class SavedCanary(Record, frozen=True):
    kind: str  # the modality, which alone knows the form of `item`
    item: Any
    input: Sequence[float]
    logits: Sequence[float]


class SavedExplainer(Record, frozen=True):
    fitting: FittingSettings
    layers: Sequence[str]
    spaces: Sequence[Space]  # those of `layers`, and of the layers that maps are drawn from
    negatives: SavedNegatives | None
    concepts: dict[str, SavedConcept]
    annotations: Sequence[SavedAnnotations]
    dictionaries: Sequence[Dictionary]
    weights: str
    canary: SavedCanary | None
    class_names: Sequence[str]
    output: OutputName
    modality: str | dict[str, str] | None
    grey: bool
    columns: Sequence[Any] | None  # see labels.py
    versions: dict[str, str]


def _check(saved: SavedExplainer) -> None:
    layers = set(saved.layers)
    require(layers and layers <= {space.layer for space in saved.spaces}, "the list of layers")
    require(saved.concepts and saved.class_names, "an empty list of concepts or classes")
    for dictionary in saved.dictionaries:
        require_dictionary(dictionary)
    for annotations in saved.annotations:
        _require_annotations(annotations, len(saved.class_names))
    widths: dict[str, int] = {}
    for concept in saved.concepts.values():
        require(layers <= {*concept.directions, *concept.untested}, "a concept's list of layers")
        if concept.attribute:
            table, column, level = concept.attribute
            codes = saved.annotations[table].codes[:, column]
            require((codes == level).any() and ((codes >= 0) & (codes != level)).any(), "an annotated concept")
        for layer, directions in concept.directions.items():
            width = math.prod(directions.shape)
            require(widths.setdefault(layer, width) == width, "the shape of a direction")
            _require_directions(directions, saved.fitting)
        for layer, profile in concept.profiles.items():
            require(layer in concept.directions and concept.directions[layer].probes, "a concept's list of layers")
            require_profile(profile, len(saved.class_names))
    if saved.negatives:
        require(layers <= saved.negatives.averages.keys(), "the negatives' layers")
        _require_negatives(saved.negatives, widths, len(saved.class_names))


def _require_annotations(annotations: SavedAnnotations, classes: int) -> None:
    items = len(annotations.identities)
    require(len(annotations.families) == items, "the annotated items")
    require_array(annotations.codes, "the annotations", items, len(annotations.columns), kinds=INTEGER)
    require_array(annotations.logits, "the annotated items' logits", items, classes)
    require(np.isfinite(annotations.logits).all(), "the annotated items' logits")
    if annotations.labels is not None:
        require_array(annotations.labels, "the annotations' labels", items, kinds=INTEGER)


def _require_directions(directions: SavedDirections, fitting: FittingSettings) -> None:
    width = math.prod(directions.shape)
    if directions.basis is not None:
        require_array(directions.basis, "a basis", None, width)
        width = len(directions.basis)
    real = fitting["bootstraps"]
    usual = real * fitting["permutations"]
    null = len(directions.null)
    probes = directions.probes
    require(null == usual or (null > usual and probes), "the number of nulls")
    require(directions.shifts is None or probes, "a shift with no probes")
    for array, count in ((directions.real, real), (directions.null, null), (directions.shifts, 1 + real)):
        if array is not None:
            require_array(array, "an array of directions", count, width)
            require(array.dtype == np.float64 and np.isfinite(array).all(), "an array of directions")
    if probes:
        require(np.isfinite(probes.calibration).all(), "the probes' calibration")
        require_array(probes.real_offsets, "the probes' offsets", real)
        require_array(probes.null_offsets, "the probes' offsets", null)
        require_array(probes.real_auc, "the probes' AUC", real)
        require_array(probes.null_auc, "the probes' AUC", null)


def _require_negatives(negatives: SavedNegatives, widths: Mapping[str, int], classes: int) -> None:
    require(len(negatives.families) == len(negatives.identities), "the negatives' families")
    if negatives.mean_output is not None:
        require_array(negatives.mean_output, "the negatives' mean output", classes)
    if negatives.logits is not None:
        require_array(negatives.logits, "the negatives' logits", None, classes)
    for layer, features in negatives.features.items():
        require_array(features, "the negatives' features", len(negatives.identities), widths.get(layer))
    for average in negatives.averages.values():
        require_array(average, "an average activation", *[None] * average.ndim)
    require(all(negatives.typical.values()), "an input with no arguments")


EXPLAINER = FileKind("explainer", SavedExplainer, _check)
