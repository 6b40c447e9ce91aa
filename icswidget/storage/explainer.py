"""The schema of a saved explainer."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypedDict

import numpy as np
from msgspec import Meta

from icswidget.storage.discovery import SavedDictionary, SavedFound, require_found
from icswidget.storage.files import FileKind
from icswidget.storage.parts import INTEGER, Distinction, SavedPreview, require, require_array
from icswidget.support.records import Count, Index


class SavedFitting(TypedDict):
    pool: Literal["mean", "none"]
    channel_axis: int | None
    probe: str | None  # the description of a probe of the user's own
    augment: Annotated[int, Meta(ge=0, le=100)]
    bootstraps: Count
    permutations: Count
    seed: Index


class SavedSpace(TypedDict):
    layer: str
    channel: Index | None
    pooled: bool


class SavedProbes(TypedDict):
    real_offsets: np.ndarray
    null_offsets: np.ndarray
    real_auc: np.ndarray
    null_auc: np.ndarray
    empty: Index
    calibration: tuple[float, float]
    fewest: Annotated[int, Meta(ge=2, lt=2**32)]


class SavedDirections(TypedDict):
    real: np.ndarray  # (draws, values), or with a basis, (draws, rows of the basis)
    null: np.ndarray  # any further nulls follow the usual ones
    shifts: np.ndarray | None  # as `real`, with one more row first
    basis: np.ndarray | None
    shape: Sequence[Count]  # of one direction, as `cav` returns it
    precision: Literal["float32", "float64"]
    probes: SavedProbes | None


class SavedUntested(TypedDict):
    reason: str
    unseen: bool


class SavedAnnotations(TypedDict):
    columns: Sequence[str]
    codes: np.ndarray  # (items, columns)
    labels: np.ndarray | None
    logits: np.ndarray  # (items, classes)
    identities: Sequence[str]
    families: Sequence[str]


class SavedConcept(TypedDict):
    previews: Sequence[SavedPreview]
    negative_previews: Sequence[SavedPreview]
    distinctions: list[Distinction] | None
    identities: Sequence[str]
    notes: Sequence[str]
    directions: dict[str, SavedDirections]  # by layer
    untested: dict[str, SavedUntested]  # for the layers at which it has no directions
    edit: str | None  # JSON: the name of a ready-made edit, and its arguments
    attribute: tuple[Index, Index, Index] | None  # its table among the annotations, its column and its level
    found: SavedFound | None


class SavedNegatives(TypedDict):
    previews: Sequence[SavedPreview]
    identities: Sequence[str]
    families: Sequence[str]
    mean_output: np.ndarray | None  # for each class
    features: dict[str, np.ndarray]  # by layer, (items, values); none where those are the inputs themselves
    baseline_identities: Sequence[str]
    averages: dict[str, np.ndarray]  # by layer
    typical: dict[str, dict[str, np.ndarray]]  # the "mean" and the "median" input, by the model's argument


class SavedWitness(TypedDict):
    kind: str  # the modality, which alone knows the form of `item`
    item: Any
    input: Sequence[float]
    logits: Sequence[float]


class SavedExplainer(TypedDict):
    fitting: SavedFitting
    layers: Sequence[str]
    spaces: Sequence[SavedSpace]  # those of `layers`, and of the layers that maps are drawn from
    negatives: SavedNegatives | None
    concepts: dict[str, SavedConcept]
    annotations: Sequence[SavedAnnotations]
    dictionaries: Sequence[SavedDictionary]
    weights: str
    witness: SavedWitness | None
    class_names: Sequence[str]
    output: Literal["auto", "logits", "probabilities", "multilabel", "raw"]
    modality: str | dict[str, str] | None
    grey: bool
    columns: Sequence[Any] | None  # see labels.py
    versions: dict[str, str]


def _check(saved: SavedExplainer) -> None:
    layers, fitting, negatives = saved["layers"], saved["fitting"], saved["negatives"]
    require(layers and set(layers) <= {space["layer"] for space in saved["spaces"]}, "the list of layers")
    require(saved["concepts"] and saved["class_names"], "an empty list of concepts or classes")
    real, usual = fitting["bootstraps"], fitting["bootstraps"] * fitting["permutations"]
    widths: dict[str, int] = {}
    classes = len(saved["class_names"])
    require_found(saved["dictionaries"], [one["found"] for one in saved["concepts"].values() if one["found"]])
    for annotations in saved["annotations"]:
        items = len(annotations["identities"])
        require(len(annotations["families"]) == items, "the annotated items")
        require_array(annotations["codes"], "the annotations", items, len(annotations["columns"]), kinds=INTEGER)
        require_array(annotations["logits"], "the annotated items' logits", items, classes)
        require(np.isfinite(annotations["logits"]).all(), "the annotated items' logits")
        if annotations["labels"] is not None:
            require_array(annotations["labels"], "the annotations' labels", items, kinds=INTEGER)
    for concept in saved["concepts"].values():
        require(set(layers) <= {*concept["directions"], *concept["untested"]}, "a concept's list of layers")
        if concept["attribute"]:
            table, column, level = concept["attribute"]
            codes = saved["annotations"][table]["codes"][:, column]
            require((codes == level).any() and ((codes >= 0) & (codes != level)).any(), "an annotated concept")
        for layer, directions in concept["directions"].items():
            width, basis, probes = math.prod(directions["shape"]), directions["basis"], directions["probes"]
            require(widths.setdefault(layer, width) == width, "the shape of a direction")
            if basis is not None:
                require_array(basis, "a basis", None, width)
            null, shifts = len(directions["null"]), directions["shifts"]
            require(null == usual or (null > usual and probes), "the number of nulls")
            require(shifts is None or probes, "a shift with no probes")
            arrays = [(directions["real"], real), (directions["null"], null)]
            for array, count in arrays if shifts is None else [*arrays, (shifts, 1 + real)]:
                require_array(array, "an array of directions", count, width if basis is None else len(basis))
                require(array.dtype == np.float64 and np.isfinite(array).all(), "an array of directions")
            if probes:
                require(np.isfinite(probes["calibration"]).all(), "the probes' calibration")
                for offsets, auc, count in (
                    (probes["real_offsets"], probes["real_auc"], real),
                    (probes["null_offsets"], probes["null_auc"], null),
                ):
                    require_array(offsets, "the probes' offsets", count)
                    require_array(auc, "the probes' AUC", count)
    if negatives:
        require(set(layers) <= negatives["averages"].keys(), "the negatives' layers")
        require(len(negatives["families"]) == len(negatives["identities"]), "the negatives' families")
        if negatives["mean_output"] is not None:
            require_array(negatives["mean_output"], "the negatives' mean output", classes)
        for layer, features in negatives["features"].items():
            require_array(features, "the negatives' features", len(negatives["identities"]), widths.get(layer))
        for average in negatives["averages"].values():
            require_array(average, "an average activation", *[None] * average.ndim)
        require(all(negatives["typical"].values()), "an input with no arguments")


EXPLAINER = FileKind("explainer", SavedExplainer, _check)
