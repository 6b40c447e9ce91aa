"""The schemas of an effect, and of a saved result of `intervene`."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

import numpy as np
import pandas as pd

from icswidget.storage.files import FileKind
from icswidget.storage.parts import FLOAT, INTEGER, TEXT, SavedPreview, require, require_array, require_table
from icswidget.support.records import Index

Evidence = Literal["measured", "adjusted", "unadjusted", "none"]
EFFECT_COLUMNS = {"effect": FLOAT, "effect_low": FLOAT, "effect_high": FLOAT, "reading": TEXT}


class SavedEffect(TypedDict):
    evidence: Evidence
    local: np.ndarray
    has: np.ndarray
    low: float
    high: float
    p: float
    log_odds: float
    remark: str | None
    changed: float
    action: str | None
    columns: Sequence[str]
    previews: Sequence[SavedPreview]  # of the first examples, edited
    annotated: NotRequired[np.ndarray | None]


class SavedInterventionSettings(TypedDict):
    target: Index
    target_name: str
    quantity: str
    edits: dict[str, str]
    alpha: float
    correction: str
    output: str
    output_note: str
    model: str
    seed: Index
    runtime: str
    runtime_note: str
    versions: dict[str, str]


class SavedIntervention(TypedDict):
    summary: pd.DataFrame
    local: pd.DataFrame
    examples: pd.DataFrame
    settings: SavedInterventionSettings
    notes: Sequence[str]
    effects: Sequence[SavedEffect]


def require_effects(effects: Sequence[SavedEffect], concepts: int, examples: int) -> None:
    require(len(effects) == concepts > 0, "the number of effects")
    for effect in effects:
        require_array(effect["local"], "an effect", examples)
        require_array(effect["has"], "an effect", examples)
        if (annotated := effect.get("annotated")) is not None:
            require_array(annotated, "an effect", examples)


def _check(saved: SavedIntervention) -> None:
    summary, local, examples = saved["summary"], saved["local"], saved["examples"]
    columns = {"concept": TEXT, "p_adjusted": FLOAT, "changed": FLOAT, **EFFECT_COLUMNS}
    require_table(summary, "summary", ["concept"], columns)
    require_table(local, "local", ["example", "concept"], {"effect": FLOAT})
    columns = {"example": INTEGER, "name": TEXT, "predicted": INTEGER, "probability": FLOAT}
    require_table(examples, "examples", ["example"], columns)
    require(len(examples) and examples.index.equals(pd.RangeIndex(len(examples))), "the number of examples")
    require(len(local) == len(examples) * len(summary), "the length of local")
    require(list(saved["settings"]["edits"]) == list(summary.index), "the list of edits")
    require_effects(saved["effects"], len(summary), len(examples))


INTERVENTION = FileKind("intervention result", SavedIntervention, _check)
