"""The schema of a saved concept result, which a saved discovery has too."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from icswidget.storage.discovery import SavedDictionary, SavedFinding, SavedRegions, require_found, require_regions
from icswidget.storage.effects import EFFECT_COLUMNS, SavedEffect, require_effects
from icswidget.storage.explainer import SavedFitting
from icswidget.storage.files import FileKind
from icswidget.storage.parts import (
    FLOAT,
    INTEGER,
    TEXT,
    Distinction,
    SavedPreview,
    require,
    require_array,
    require_table,
)
from icswidget.support.records import Index

_SCORES = ["ics", "ics_low", "ics_high", "null_low", "null_high", "p_value", "p_adjusted", "presence", "sensitivity"]
_SUMMARY = [*_SCORES, "tcav", "tcav_p", "auc", "encoded_p", "encoded_p_adjusted"]
_EXAMPLES = ["probability", "baseline_probability", "integration_error", "coverage"]
_VERDICTS = ["raises", "lowers", "within_null", "not_encoded", "not_tested"]


class SavedConceptSettings(SavedFitting):
    target: Index
    target_name: str
    versus: Index | None
    versus_name: str | None
    quantity: str
    layer: str
    baseline: str
    steps: int | str
    alpha: float
    correction: str
    output: str
    output_note: str
    model: str
    runtime: str
    runtime_note: str
    versions: dict[str, str]


class SavedConceptResult(TypedDict):
    summary: pd.DataFrame
    local: pd.DataFrame
    examples: pd.DataFrame
    settings: SavedConceptSettings
    notes: Sequence[str]
    class_names: Sequence[str]
    previews: Sequence[SavedPreview]  # one for each example
    linear_head: bool
    strength: np.ndarray  # (examples, concepts)
    dictionaries: Sequence[SavedDictionary]
    regions: Sequence[SavedRegions]  # one for each dictionary
    # Each of the rest has an entry for each concept.
    concept_previews: Sequence[Sequence[SavedPreview]]
    negative_previews: Sequence[Sequence[SavedPreview]]
    distinctions: Sequence[list[Distinction] | None]
    draws: np.ndarray
    null_draws: np.ndarray
    tcav_draws: np.ndarray
    null_tcav: np.ndarray
    auc: np.ndarray
    null_auc: np.ndarray
    similarity: np.ndarray
    tcav_p_adjusted: np.ndarray
    stability: np.ndarray
    effects: Sequence[SavedEffect]
    no_ics: Sequence[str | None]
    findings: Sequence[SavedFinding | None]


def _check(saved: SavedConceptResult) -> None:
    summary, local, examples, settings = saved["summary"], saved["local"], saved["examples"], saved["settings"]
    row = {"concept": TEXT, "verdict": TEXT}
    require_table(
        summary, "summary", ["concept"], row | dict.fromkeys(_SUMMARY, FLOAT) | EFFECT_COLUMNS | {"evidence": TEXT}
    )
    require_table(local, "local", ["example", "concept"], row | dict.fromkeys([*_SCORES, "cs", "effect"], FLOAT))
    classes = ["predicted", *(["label"] if "label" in examples else [])]
    columns = {"name": TEXT, **dict.fromkeys(["example", *classes], INTEGER), **dict.fromkeys(_EXAMPLES, FLOAT)}
    require_table(examples, "examples", ["example"], columns)
    n, concepts, names = len(examples), len(summary), saved["class_names"]
    require(n and examples.index.equals(pd.RangeIndex(n)) and len(saved["previews"]) == n, "the number of examples")
    require(concepts and len(local) == n * concepts, "the length of local")
    require(local.index.equals(pd.MultiIndex.from_product([examples.index, summary.index])), "the index of local")
    require(summary["verdict"].isin(_VERDICTS).all() and local["verdict"].isin(_VERDICTS).all(), "a verdict")
    require(max(settings["target"], examples[classes].max(axis=None)) < len(names), "a class")
    require(examples["predicted"].min() >= 0, "a class")
    require(len(saved["concept_previews"]) == len(saved["negative_previews"]) == concepts, "the number of previews")
    require(len(saved["distinctions"]) == concepts, "what sets the concepts apart")
    require_effects(saved["effects"], concepts, n)
    require(len(saved["no_ics"]) == concepts, "the reasons for a missing ICS")
    real, null = settings["bootstraps"], settings["bootstraps"] * settings["permutations"]
    for array in (saved["draws"], saved["tcav_draws"], saved["auc"]):
        require_array(array, "an array of draws", concepts, real)
    for array in (saved["null_draws"], saved["null_tcav"], saved["null_auc"]):
        require_array(array, "an array of null draws", concepts, null)
    require_array(saved["similarity"], "similarity", concepts, concepts)
    require_array(saved["strength"], "strength", n, concepts)
    require_array(saved["tcav_p_adjusted"], "tcav_p_adjusted", concepts)
    require_array(saved["stability"], "stability", concepts)
    findings = [finding for finding in saved["findings"] if finding]
    require(len(saved["findings"]) == concepts, "the number of findings")
    require_found(saved["dictionaries"], [finding["concept"] for finding in findings])
    for regions, dictionary in zip(saved["regions"], saved["dictionaries"], strict=True):
        require_regions(regions, dictionary, n)
    for finding in findings:
        require_array(finding["control"], "a control", n)


CONCEPT_RESULT = FileKind("concept result", SavedConceptResult, _check)
DISCOVERY = FileKind("discovery", SavedConceptResult, _check)
