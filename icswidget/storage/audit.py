"""The schema of a saved audit."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from icswidget.storage.concept_result import CONCEPT_RESULT, SavedConceptResult
from icswidget.storage.files import FileKind
from icswidget.storage.parts import FLOAT, INTEGER, TEXT, require, require_array, require_table
from icswidget.support.records import Count, Index


class SavedAuditSettings(TypedDict):
    models: dict[str, str]  # the type of each, by its name
    n: Count | None
    alpha: float
    correction: str
    seed: Index
    quantity: str
    complete: bool
    runtime: str
    runtime_note: str
    versions: dict[str, str]


class SavedTrial(TypedDict):
    column: str
    p: float
    full: bool
    has: np.ndarray
    right_without: np.ndarray
    turned: float
    pasted: Index
    shortcut: bool
    word: str | None
    absence: tuple[float, float]


class SavedClassAudit(TypedDict):
    model: str
    positions: np.ndarray
    result: SavedConceptResult
    trials: Sequence[SavedTrial]  # one for each concept


class SavedAudit(TypedDict):
    classes: Sequence[SavedClassAudit]  # those of one model, and then those of the other
    crossings: Sequence[tuple[str, Index, Index, str, np.ndarray]]  # model, class, the concept's class and name, has
    examples: pd.DataFrame
    class_names: Sequence[str]
    limits: Sequence[str]
    notes: Sequence[str]
    settings: SavedAuditSettings


def _check(saved: SavedAudit) -> None:
    examples, names, models = saved["examples"], saved["class_names"], list(saved["settings"]["models"])
    columns = {"model": TEXT, "name": TEXT, "probability": FLOAT} | dict.fromkeys(
        ("example", "label", "predicted"), INTEGER
    )
    require_table(examples, "examples", ["model", "example"], columns)
    require(list(examples.index.unique("model")) == models and len(models) in (1, 2), "the list of models")
    require(examples[["label", "predicted"]].isin(range(len(names))).all(axis=None), "a class")
    require(examples.loc[models[0]]["label"].equals(examples.loc[models[-1]]["label"]), "the labels")
    sizes = {}
    for one in saved["classes"]:
        CONCEPT_RESULT.check(result := one["result"])
        n, target = len(result["examples"]), result["settings"]["target"]
        require_array(one["positions"], "a class's examples", n, kinds=INTEGER)
        rows = examples.loc[one["model"]].loc[one["positions"]]
        require((rows["label"] == target).all() and list(result["class_names"]) == list(names), "a class's examples")
        require(rows["predicted"].tolist() == result["examples"]["predicted"].tolist(), "a class's predictions")
        require(len(one["trials"]) == len(result["summary"]), "the number of a class's concepts")
        for trial in one["trials"]:
            require_array(trial["has"], "a concept's presence", n)
            require_array(trial["right_without"], "a concept's answers", n)
        sizes[one["model"], target] = n
    targets = list(dict.fromkeys(target for _, target in sizes))
    wanted = [(model, target) for model in models for target in targets]
    require(wanted and list(sizes) == wanted and len(wanted) == len(saved["classes"]), "the list of classes")
    for model, target, found_in, _, has in saved["crossings"]:
        require((model, target) in sizes and (model, found_in) in sizes, "a concept of another class")
        require_array(has, "a concept of another class", sizes[model, target])


AUDIT = FileKind("audit", SavedAudit, _check)
