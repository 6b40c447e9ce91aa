"""The migration from format 1 to the layout of format 9."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

Content = dict[str, Any]

_QUANTITIES = {"raw": "raw output", "multilabel": "sigmoid probability"}


def _settings_from_1(old: Content) -> Content:
    """Format 1 recorded how the output was read, but not in a sentence, and did not record what ran the model."""
    return {
        **old,
        "output_note": f"The model's output was read as {old['output']}.",
        "runtime": "unknown",
        "runtime_note": "What ran the model was not recorded.",
    }


def _concept_result_from_1(old: Content) -> Content:
    """Format 1 had no effects and no found concepts, and always set the target against all other classes.

    It kept the view's arrays under "backing", and the null probes' AUC after that of the real ones.
    """
    backing = old["backing"]
    real_draws = old["settings"]["bootstraps"]
    # The arrays are in the order of `local`, even if the user had sorted the summary in place.
    summary = old["summary"].loc[old["local"].index.unique("concept")]
    concepts = len(summary)
    settings = _settings_from_1(old["settings"])
    settings["quantity"] = _QUANTITIES.get(settings["output"], "softmax probability")
    return {
        **old,
        **backing,
        "settings": {**settings, "versus": None, "versus_name": None},
        # The sentences are written on opening.
        "summary": summary.assign(effect=np.nan, effect_low=np.nan, effect_high=np.nan, evidence="none", reading=""),
        "local": old["local"].assign(effect=np.nan),
        "auc": backing["auc"][:, :real_draws],
        "null_auc": backing["auc"][:, real_draws:],
        "linear_head": backing["linear"],
        "effects": [_missing_effect(len(old["examples"]))] * concepts,
        "no_ics": [None] * concepts,
        "distinctions": [None] * concepts,
        "findings": [None] * concepts,
        "dictionaries": [],
        "regions": [],
    }


def _missing_effect(examples: int) -> Content:
    return {
        **dict.fromkeys(("low", "high", "p", "log_odds", "changed"), np.nan),
        "evidence": "none",
        "local": np.full(examples, np.nan),
        "has": np.full(examples, np.nan),
        "action": None,
        "columns": [],
        "previews": [],
        "remark": "this result was saved with no effects. Explain the examples again to get them.",
    }


def _revel_result_from_1(old: Content) -> Content:
    """Format 1 listed details as pairs of position and detail, and did not count the background."""
    by_position = dict(old["details"])
    details = [by_position.pop(position) for position in old["examples"].index]
    for detail in details:
        detail["runs"] = [_run_from_1(run) for run in detail["runs"]]
        detail["drawings"] = {split: _drawing_from_1(drawing) for split, drawing in detail["drawings"].items()}
    return {**old, "details": details, "settings": {"background": None, **_settings_from_1(old["settings"])}}


def _run_from_1(old: Content) -> Content:
    """Format 1 put the reason for having no prescription in the place of one."""
    if isinstance(old["prescription"], str):
        return {**old, "prescription": None, "no_prescription": old["prescription"]}
    return {**old, "no_prescription": None}


def _drawing_from_1(old: Content) -> Content:
    """Format 1 kept a column's value only as it was shown, to five digits."""
    if "columns" not in old:
        return old
    shown = pd.Series([value for _, value, _ in old["columns"]], dtype=object)
    return {**old, "numbers": pd.to_numeric(shown, errors="coerce").to_numpy(float)}


def _explainer_from_1(old: Content) -> Content:
    """Format 1 kept a "library" in which every concept had probes. It had no edits, annotations or found concepts."""
    library = old["library"]
    columns = old["feeder"]["columns"]
    return {
        **old,
        "fitting": library["fitting"],
        "spaces": library["spaces"],
        "negatives": _negatives_from_1(library) if library["pool"] else None,
        "concepts": {name: _concept_from_1(concept, library) for name, concept in library["concepts"].items()},
        "witness": old.get("witness"),
        "grey": old["feeder"]["grey"],
        "columns": None if columns is None else [_column_label_from_1(label) for label in columns],
        "modality": None,
        "annotations": [],
        "dictionaries": [],
    }


def _negatives_from_1(library: Content) -> Content:
    """Format 1 knew only exact copies, so each item is a family of its own."""
    return {
        **library,
        **library["pool"],
        "baseline_identities": library["aside"]["identities"],
        "families": library["pool"]["identities"],
        "mean_output": None,
    }


def _concept_from_1(old: Content, library: Content) -> Content:
    items = old["items"]
    negatives = old["negatives"] or library["pool"]
    is_pooled = {space["layer"]: space["pooled"] for space in library["spaces"]}
    directions = {}
    for layer, cavs in old["cavs"].items():
        features = items["features"][layer]
        shape = list(features.shape[1:]) if is_pooled[layer] else items["shapes"][layer]
        directions[layer] = _directions_from_1(cavs, shape, features.dtype.name)
    return {
        **items,
        "negative_previews": negatives["previews"],
        "notes": old["notes"],
        "directions": directions,
        "untested": {},
        "edit": None,
        "attribute": None,
        "found": None,
        "distinctions": None,
    }


def _directions_from_1(cavs: Content, shape: list[int], precision: str) -> Content:
    """In format 1 the null CAVs followed the real ones in each array, and there were no shifts."""
    real = slice(cavs["real"])
    null = slice(cavs["real"], None)
    probes = {
        "real_offsets": cavs["offsets"][real],
        "null_offsets": cavs["offsets"][null],
        "real_auc": cavs["auc"][real],
        "null_auc": cavs["auc"][null],
        "empty": cavs["empty"],
        "calibration": (0.0, 0.0),
        "fewest": 2,
    }
    return {
        "real": cavs["weights"][real],
        "null": cavs["weights"][null],
        "basis": cavs["basis"],
        "shifts": None,
        "shape": shape,
        "precision": precision,
        "probes": probes,
    }


def _column_label_from_1(label: Any) -> Any:
    """Format 1 wrote a tuple as a bare list."""
    if isinstance(label, list):
        return ["tuple", *map(_column_label_from_1, label)]
    return label


STEPS: dict[str, Callable[[Content], Content]] = {
    "concept result": _concept_result_from_1,
    "revel result": _revel_result_from_1,
    "explainer": _explainer_from_1,
}
