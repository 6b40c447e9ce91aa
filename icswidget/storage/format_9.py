"""The migration from format 9 to the present one."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from scipy.special import softmax

from icswidget.auditing.findings import conclude
from icswidget.auditing.records import AuditCaveat, AuditRecord
from icswidget.cues.finders import PICTURE_KINDS
from icswidget.cues.obstacles import Obstacle
from icswidget.effects.effect import Effect, EffectRules
from icswidget.storage.regions import unpack

Content = dict[str, Any]

# Format 9 saved no thresholds. These are the ones that its release had, and they must never change.
_EFFECT_RULES = {
    "negligible": 0.005,
    "notable": 0.05,
    "least_covered": 0.02,
    "widest_region": 0.8,
    "least_stability": 0.6,
}
_AUDIT_RULES = {
    "small": 0.25,
    "fewest_pasted": 6,
    "turned_if_constant": 0.6,
    "turned_otherwise": 0.85,
    "turned_by_estimate": 0.6,
    "commoner": 12,
    "overlap": 0.7,
    "common": 0.55,
    "nearly_all": 0.95,
    "intact": 0.7,
    "large": 0.15,
    "shrunk": 4,
    "trial": 5,
    "cheap": 2e11,
    "least_interest": 0.01,
    "promising": 0.4,
}
_COMPARISON_RULES = {
    "voters": ("local_fidelity", "robustness"),
    "least_lead": 0.01,
    "vote_level": 0.02,
    "level": 0.05,
    "warned_share": 0.5,
    "shuffle_errors": 2.0,
    "stray_gap": 0.3,
    "alike": 0.5,
    "least_robustness": 0.8,
    "wanted_robustness": 0.9,
    "most_growth": 16,
    "most_to_settle": 1000,
    "spare_errors": 0.84,
    "jackknife_groups": 20,
    "faintest": 0.1,
}
_QUIZ_RULES = {"level": 0.05, "fewest_voters": 5}


def _rules(settings: Content) -> EffectRules:
    given = {"alpha": settings["alpha"], "correction": settings["correction"], "raw": settings["output"] == "raw"}
    return msgspec.convert({**given, **_EFFECT_RULES}, EffectRules)


def _rows(old: Content, rules: EffectRules, extras: Sequence[Content]) -> list[Content]:
    """Format 9 kept an effect with its edit, only its corrected p-value, and no verdict."""
    rows = []
    for name, saved, extra in zip(old["summary"].index, old["effects"], extras, strict=True):
        fields = {**saved, "p": np.nan, "missing_reason": saved["remark"], "flip_rate": saved["changed"], **extra}
        effect = rules.judge_at(msgspec.convert(fields, Effect), saved["p"])
        rows.append({**saved, "name": name, "effect": effect})
    return rows


def _intervention(old: Content) -> Content:
    rules = _rules(old["settings"])
    return {**old, "rules": rules, "rows": _rows(old, rules, [{}] * len(old["effects"]))}


def _dictionaries(old: Content) -> list[Content]:
    """Format 9 covered every region with the mean, and its concepts go on giving the numbers that they gave."""
    return [{**dictionary, "factors": dictionary, "fill": "mean"} for dictionary in old["dictionaries"]]


def _concepts(old: Content, raw_p: Sequence[float] | None = None) -> Content:
    """Format 9 had scores for every concept, and kept a found concept's control apart from its effect."""
    rules = _rules(old["settings"])
    summary = old["summary"]
    if not summary["reading"].any():  # the file is of format 1, which had no sentences
        summary = summary.drop(columns="reading")
    extras: list[Content] = [{"control": found["control"]} if found else {} for found in old["findings"]]
    for extra, p in zip(extras, raw_p or (), strict=False):
        extra["p"] = p
    scores = {
        **old,
        "names": list(summary.index),
        "ics": old["draws"],
        "null_ics": old["null_draws"],
        "tcav": old["tcav_draws"],
        "strength": old["strength"].T,
        "previews": old["concept_previews"],
    }
    concepts = [{**found["concept"], "pasting": found["pasting"]} if found else None for found in old["findings"]]
    regions = {"dictionaries": _dictionaries(old), "maps": old["regions"], "concepts": concepts}
    rows = _rows(old, rules, extras)
    return {**old, "summary": summary, "rules": rules, "rows": rows, "cav_scores": scores, "regions": regions}


def _explainer(old: Content) -> Content:
    concepts = {name: {**concept, "edit": _edit(concept["edit"])} for name, concept in old["concepts"].items()}
    return {**old, "concepts": concepts, "dictionaries": _dictionaries(old), "canary": old["witness"]}


def _edit(text: str | None) -> str | None:
    """In format 9, an edit that named no fill covered with the mean."""
    match json.loads(text or "null"):
        case ["Border" | "CoverDrawn" as kind, where] | ["Cover" as kind, where, None]:
            return json.dumps([kind, where, "mean"])
    return text


def _audited_class(old: Content) -> Content:
    concepts = _concepts(old["result"], [trial["p"] for trial in old["trials"]])
    concepts["summary"] = concepts["summary"].drop(columns="reading")
    tests = [{**trial, "flip_rate": trial["turned"], "is_typical": trial["shortcut"]} for trial in old["trials"]]
    obstacles = dict.fromkeys(PICTURE_KINDS, Obstacle.NOT_IN_FILE.of())
    return {**old, "concepts": concepts, "tests": tests, "obstacles": obstacles}


def _audit(old: Content) -> AuditRecord:
    """Format 9 kept no findings, so they are concluded from its tests, by its own rules.

    It also took a probe's word for which examples have a concept that is not measured.
    """
    effects = (effect for of_class in old["classes"] for effect in of_class["result"]["effects"])
    notes = []
    if any(effect["evidence"] in ("adjusted", "unadjusted") for effect in effects):
        notes.append(AuditCaveat.GUESSED_BY_PROBE.of())
    fields = ("model", "target", "found_in", "concept", "has")
    content = {
        **old,
        "notes": notes,
        "rules": _AUDIT_RULES,
        "classes": [_audited_class(of_class) for of_class in old["classes"]],
        "presences": [dict(zip(fields, crossing, strict=True)) for crossing in old["crossings"]],
        "not_tested": old["limits"],
        "kinds": PICTURE_KINDS if "image" in old["classes"][0]["result"]["previews"][0] else (),
        "defaults": {},
        "default_obstacle": Obstacle.NOT_IN_FILE.of(),
    }
    return conclude(msgspec.convert(content, AuditRecord, dec_hook=unpack))


def _comparison(old: Content) -> Content:
    """Format 9 listed the details in the order of the table of examples."""
    pairs = zip(old["examples"].index, old["details"], strict=True)
    details = {int(position): _example(example) for position, example in pairs}
    return {**old, "details": details, "rules": _COMPARISON_RULES}


def _example(old: Content) -> Content:
    """Format 9 could leave out the probabilities, which were then the softmax of the logits."""
    runs = [{**run, "prescription": _prescription(run)} for run in old["runs"]]
    return {"probabilities": softmax(old["logits"]), **old, "runs": runs, "withheld": {}}


def _prescription(run: Content) -> Content | str:
    """Format 9 spread a prescription over four fields of its run."""
    if run["no_prescription"] is not None:
        return run["no_prescription"]
    logits = run["prescribed_logits"]
    probabilities = run.get("prescribed_probabilities", softmax(logits))
    return {"mask": run["prescription"], "logits": logits, "probabilities": probabilities}


def _quiz(old: Content) -> Content:
    """Format 9 could leave out the notes."""
    return {"notes": [], **old, "rules": _QUIZ_RULES}


STEPS: dict[str, Callable[[Content], Any]] = {
    "intervention result": _intervention,
    "concept result": _concepts,
    "discovery": _concepts,
    "explainer": _explainer,
    "audit": _audit,
    "revel result": _comparison,
    "quiz result": _quiz,
}
