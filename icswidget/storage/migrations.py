"""Bringing the content of an earlier format up to the present one, a version at a time.

To change what is saved, raise `FORMAT`, change the schema, and add a step here for each kind that it affects.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from icswidget.storage import format_9

FORMAT = 10
Content = dict[str, Any]


def migrate(version: int, kind: str, content: Content) -> Content:
    for step in range(version, FORMAT):
        if (step, kind) in _STEPS:
            content = _STEPS[step, kind](content)
    return content


def _concept_result_from_1(old: Content) -> Content:
    """Format 1 kept the view's arrays under "backing", and the null probes' AUC after that of the real ones."""
    backing, real = old["backing"], old["settings"]["bootstraps"]
    auc = backing["auc"]
    # The arrays are in the order of `local`, even if the user had sorted the summary in place.
    summary = old["summary"].loc[old["local"].index.unique("concept")]
    return {
        **old,
        **backing,
        "summary": summary,
        "auc": auc[:, :real],
        "null_auc": auc[:, real:],
        "linear_head": backing["linear"],
    }


def _revel_result_from_1(old: Content) -> Content:
    """Format 1 listed details as pairs of position and detail, and put a reason in the place of a prescription."""
    details = dict(old["details"])
    for run in (run for detail in details.values() for run in detail["runs"]):
        reason = run["prescription"] if isinstance(run["prescription"], str) else None
        run.update(no_prescription=reason, prescription=None if reason else run["prescription"])
    return {**old, "details": [details.pop(position) for position in old["examples"].index]}


def _explainer_from_1(old: Content) -> Content:
    """Format 1 kept a "library" in which every concept had probes, and the null CAVs followed the real ones."""
    library, columns = old["library"], old["feeder"]["columns"]
    pooled, common = {space["layer"]: space["pooled"] for space in library["spaces"]}, library["pool"]

    def directions(cavs: Content, items: Content, layer: str) -> Content:
        real, features = cavs["real"], items["features"][layer]
        sides = {"real": slice(real), "null": slice(real, None)}
        probes = {f"{side}_{name}": cavs[name][rows] for side, rows in sides.items() for name in ("offsets", "auc")}
        return {
            **{side: cavs["weights"][rows] for side, rows in sides.items()},
            "basis": cavs["basis"],
            "shape": list(features.shape[1:]) if pooled[layer] else items["shapes"][layer],
            "precision": features.dtype.name,
            "probes": {**probes, "empty": cavs["empty"]},
        }

    def concept(entry: Content) -> Content:
        items = entry["items"]
        return {
            **items,
            "negative_previews": (entry["negatives"] or common)["previews"],
            "notes": entry["notes"],
            "directions": {layer: directions(cavs, items, layer) for layer, cavs in entry["cavs"].items()},
        }

    def label(saved: Any) -> Any:
        return ["tuple", *map(label, saved)] if isinstance(saved, list) else saved

    return {
        **old,
        "fitting": library["fitting"],
        "spaces": library["spaces"],
        "negatives": common and {**library, **common, "baseline_identities": library["aside"]["identities"]},
        "concepts": {name: concept(entry) for name, entry in library["concepts"].items()},
        "witness": old.get("witness"),
        "grey": old["feeder"]["grey"],
        "columns": columns and [label(name) for name in columns],
    }


def _concept_result_from_2(old: Content) -> Content:
    """Format 2 had no effects. Their columns are added as missing, and the sentences are written on opening."""
    summary, settings, missing = old["summary"], old["settings"], np.full(len(old["examples"]), np.nan)
    effect: Content = {
        **dict.fromkeys(("low", "high", "p", "log_odds", "changed"), np.nan),
        "evidence": "none",
        "local": missing,
        "has": missing,
        "action": None,
        "columns": [],
        "previews": [],
        "remark": "this result was saved with no effects. Explain the examples again to get them.",
    }
    added = {**dict.fromkeys(("effect", "effect_low", "effect_high"), np.nan), "evidence": "none", "reading": ""}
    quantities = {"raw": "raw output", "multilabel": "sigmoid probability"}
    return {
        **old,
        "summary": summary.assign(**added),
        "local": old["local"].assign(effect=np.nan),
        "settings": {**settings, "quantity": quantities.get(settings["output"], "softmax probability")},
        "effects": [effect] * len(summary),
        "no_ics": [None] * len(summary),
    }


def _explainer_from_2(old: Content) -> Content:
    """Format 2 had no edits, annotations or shifts, and knew only exact copies."""
    for concept in old["concepts"].values():
        concept.update(untested={}, edit=None, attribute=None)
        for directions in concept["directions"].values():
            directions["shifts"] = None
            if directions["probes"]:
                directions["probes"].update(calibration=(0.0, 0.0), fewest=2)
    if negatives := old["negatives"]:
        negatives.update(families=negatives["identities"], mean_output=None)
    return {**old, "annotations": []}


def _result_from_3(old: Content) -> Content:
    """Format 3 recorded how the output was read, but not in a sentence."""
    note = f"The model's output was read as {old['settings']['output']}."
    return {**old, "settings": {**old["settings"], "output_note": note}}


def _explainer_from_3(old: Content) -> Content:
    return {**old, "modality": None}


def _result_from_4(old: Content) -> Content:
    """Format 4 did not record what ran the model."""
    runtime = {"runtime": "unknown", "runtime_note": "What ran the model was not recorded."}
    return {**old, "settings": {**old["settings"], **runtime}}


def _concept_result_from_5(old: Content) -> Content:
    """Format 5 had no discovered concepts."""
    return {**old, "dictionaries": [], "regions": [], "findings": [None] * len(old["summary"])}


def _explainer_from_5(old: Content) -> Content:
    concepts = {name: {**concept, "found": None} for name, concept in old["concepts"].items()}
    return {**old, "concepts": concepts, "dictionaries": []}


def _revel_result_from_6(old: Content) -> Content:
    """Format 6 kept a column's value only as it was shown, to five digits, and did not count the background."""
    for drawing in (drawing for detail in old["details"] for drawing in detail["drawings"].values()):
        for one in drawing.get("inputs", [drawing]):
            if "columns" in one:
                shown = pd.Series([value for _, value, _ in one["columns"]], dtype=object)
                one["numbers"] = pd.to_numeric(shown, errors="coerce").to_numpy(float)
    return {**old, "settings": {"background": None, **old["settings"]}}


def _dictionaries_from_7(old: Content) -> Content:
    """Format 7 never narrowed or widened a region."""
    return {**old, "dictionaries": [{**dictionary, "floors": None, "halos": []} for dictionary in old["dictionaries"]]}


def _concept_result_from_7(old: Content) -> Content:
    """Format 7 always set the target against all other classes."""
    return {**_dictionaries_from_7(old), "settings": {**old["settings"], "versus": None, "versus_name": None}}


def _concept_result_from_8(old: Content) -> Content:
    """Format 8 did not say what sets a concept's items apart."""
    return {**old, "distinctions": [None] * len(old["summary"])}


def _explainer_from_8(old: Content) -> Content:
    return {**old, "concepts": {name: {**one, "distinctions": None} for name, one in old["concepts"].items()}}


def _audit_from_8(old: Content) -> Content:
    return {**old, "classes": [{**one, "result": _concept_result_from_8(one["result"])} for one in old["classes"]]}


# By the version that a step starts from, and the kind of file.
_STEPS: dict[tuple[int, str], Callable[[Content], Content]] = {
    (1, "concept result"): _concept_result_from_1,
    (1, "revel result"): _revel_result_from_1,
    (1, "explainer"): _explainer_from_1,
    (2, "concept result"): _concept_result_from_2,
    (2, "explainer"): _explainer_from_2,
    **{(3, f"{kind} result"): _result_from_3 for kind in ("concept", "revel", "intervention")},
    (3, "explainer"): _explainer_from_3,
    **{(4, f"{kind} result"): _result_from_4 for kind in ("concept", "revel", "intervention")},
    (5, "concept result"): _concept_result_from_5,
    (5, "explainer"): _explainer_from_5,
    (6, "revel result"): _revel_result_from_6,
    **{(7, kind): _concept_result_from_7 for kind in ("concept result", "discovery")},
    (7, "explainer"): _dictionaries_from_7,
    **{(8, kind): _concept_result_from_8 for kind in ("concept result", "discovery")},
    (8, "explainer"): _explainer_from_8,
    (8, "audit"): _audit_from_8,
    **{(9, kind): step for kind, step in format_9.STEPS.items()},
}
