"""The schema of a saved comparison of methods."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from icswidget.storage.files import FileKind
from icswidget.storage.parts import FLAG, FLOAT, INTEGER, TEXT, SavedShown, require, require_array, require_table
from icswidget.support.records import Count, Index

_METRICS = ["local_concordance", "local_fidelity", "prescriptivity", "conciseness", "robustness"]
_OPTIONAL = ["sigma", "leaf_concordance", "leaf_fidelity", "leaf_prescriptivity", "leaf_reiteration"]
_KEYS = {"example": INTEGER, "method": TEXT, "repeat": INTEGER, "features": TEXT, "evaluations": INTEGER}


class SavedRevelSettings(TypedDict):
    methods: dict[str, str]
    features: str | list[str]  # lists after a sweep
    evaluations: int | list[int | None] | None
    fill: str | float
    background: Count | None  # the number of its items
    sampled: NotRequired[Count]  # how many of those were averaged, if not all
    repeats: Count
    norm: str | float
    center: bool
    leaf_k: Count | None
    seed: Index
    output: str
    output_note: str
    runtime: str
    runtime_note: str
    versions: dict[str, str]


class SavedInputDrawing(TypedDict):
    """Regions of a picture or a volume, windows of a signal, words, or columns as name, value and fill."""

    name: NotRequired[str]
    count: NotRequired[Count]
    picture: NotRequired[SavedShown]
    signal: NotRequired[SavedShown]
    fill: NotRequired[SavedShown]
    segments: NotRequired[np.ndarray]
    layers: NotRequired[list[Index]]
    windows: NotRequired[list[Index]]
    words: NotRequired[list[str]]
    columns: NotRequired[list[tuple[str, str, str]]]
    numbers: NotRequired[np.ndarray]  # the columns' exact values, with NaN for one that is no number


class SavedDrawing(SavedInputDrawing):
    inputs: NotRequired[list[SavedInputDrawing]]
    at_fill: NotRequired[list[Index]]  # the features that equal their fill


class SavedRun(TypedDict):
    method: str
    features: str
    evaluations: Count
    weights: np.ndarray  # (repeats, features, classes)
    intercepts: np.ndarray
    seeds: Sequence[Index]
    warnings: Sequence[str | None]
    prescription: np.ndarray | None
    prescribed_logits: np.ndarray | None
    prescribed_probabilities: NotRequired[np.ndarray | None]
    no_prescription: str | None  # the reason, where there is none


class SavedExample(TypedDict):
    logits: np.ndarray
    probabilities: NotRequired[np.ndarray]  # by default, the softmax of the logits
    drawings: dict[str, SavedDrawing]  # by the name of the features
    runs: Sequence[SavedRun]


class SavedRevelResult(TypedDict):
    scores: pd.DataFrame
    null_scores: pd.DataFrame
    missing: pd.DataFrame
    cost: pd.DataFrame
    examples: pd.DataFrame
    settings: SavedRevelSettings
    notes: Sequence[str]
    class_names: Sequence[str]
    details: Sequence[SavedExample]  # one for each row of `examples`


def _check(saved: SavedRevelResult) -> None:
    scores, cost, examples, settings = saved["scores"], saved["cost"], saved["examples"], saved["settings"]
    swept = isinstance(settings["features"], list)
    keys = dict(list(_KEYS.items())[: 5 if swept else 3])
    values = dict.fromkeys([*_METRICS, *(name for name in scores if name in _OPTIONAL)], FLOAT)
    for table in (scores, saved["null_scores"]):
        require_table(table, "the scores", [], keys | values)
    require_table(saved["missing"], "missing", [], keys | {"metric": TEXT, "reason": TEXT})
    run_keys = {name: kind for name, kind in _KEYS.items() if name != "repeat"}
    require_table(cost, "cost", [], run_keys | {"masks": FLOAT, "seconds": FLOAT, "warned": FLAG})
    columns = {"example": INTEGER, "name": TEXT, "predicted": INTEGER, "probability": FLOAT}
    require_table(examples, "examples", ["example"], columns)
    require(0 < len(examples) == len(saved["details"]), "the number of examples")
    require(examples.index.min() >= 0 and examples.index.max() < 2**32, "an example's position")
    require(swept == isinstance(settings["evaluations"], list), "a sweep's settings")
    require(examples["predicted"].between(0, len(saved["class_names"]) - 1).all(), "a predicted class")
    splits, budgets = _listed(settings["features"]), _listed(settings["evaluations"])
    planned, runs = list(product(splits, budgets, settings["methods"])), []
    for position, example in zip(examples.index, saved["details"], strict=True):
        _check_example(example, settings["repeats"], len(saved["class_names"]))
        require(set(example["drawings"]) == set(splits) and len(example["runs"]) == len(planned), "a list of settings")
        for run, (split, budget, method) in zip(example["runs"], planned, strict=True):
            require((run["features"], run["method"]) == (split, method), "a list of methods")
            require(budget in (None, run["evaluations"]), "a budget")
            runs.append((position, method, split, run["evaluations"]))
    for table in (scores, saved["null_scores"], cost):
        columns_of_runs = [name for name in run_keys if name in keys or table is cost]
        found = set(table[columns_of_runs].itertuples(index=False, name=None))
        require(found == {run[: len(columns_of_runs)] for run in runs}, "a table's examples and methods")


def _listed(setting: Any) -> list[Any]:
    return setting if isinstance(setting, list) else [setting]


def _check_example(example: SavedExample, repeats: int, classes: int) -> None:
    require_array(example["logits"], "the logits", classes)
    require_array(example.get("probabilities", example["logits"]), "the probabilities", classes)
    require(example["runs"], "an example with no explanation")
    counts: dict[str, int] = {}
    for run in example["runs"]:
        require_array(run["weights"], "the weights", repeats, counts.get(run["features"]), classes)
        require_array(run["intercepts"], "the intercepts", repeats, classes)
        require(len(run["seeds"]) == len(run["warnings"]) == repeats, "the number of repeats")
        count, drawing = run["weights"].shape[1], example["drawings"][run["features"]]
        counts[run["features"]] = count
        require(all(feature < count for feature in drawing.get("at_fill", ())), "the features that equal their fill")
        if run["no_prescription"] is None:
            require_array(run["prescription"], "a prescription", count, kinds=FLAG)
            require_array(run["prescribed_logits"], "a prescription", classes)
            require_array(run.get("prescribed_probabilities", run["prescribed_logits"]), "a prescription", classes)
        if "inputs" in drawing:
            inputs, alone = drawing["inputs"], drawing.keys() <= {"inputs", "at_fill"}
            require(alone and sum(one["count"] for one in inputs) == count, "a list of inputs")
        for one in drawing.get("inputs", [drawing]):
            require(("name" in one) == ("count" in one) == ("inputs" in drawing), "an input's name")
            _check_drawing(one, one["count"] if "inputs" in drawing else count)


def _check_drawing(drawing: SavedInputDrawing, count: int) -> None:
    keys = drawing.keys() - {"name", "count", "at_fill"}
    if keys - {"layers"} == {"picture", "fill", "segments"}:
        picture, fill, segments = drawing["picture"], drawing["fill"], drawing["segments"]
        require_array(segments, "the segments", picture["height"], picture["width"], kinds="u")
        layers = drawing.get("layers", [0])
        require(
            "image" in picture and "image" in fill and (max(layers) + 1) * (int(segments.max()) + 1) <= count,
            "a picture",
        )
        for one in (picture, fill) if "layers" in drawing else ():
            require(len(layers) == len(one["slices"]["images"]) == len(one["slices"]["at"]), "a volume's slices")
    elif keys == {"signal", "fill", "windows"}:
        require("trace" in drawing["signal"] and "trace" in drawing["fill"], "a signal")
        require(len(drawing["windows"]) == count + 1, "a signal's windows")
    elif keys == {"columns", "numbers"}:
        require(0 < len(drawing["columns"]) <= count, "a drawing")
        require_array(drawing["numbers"], "the columns' values", len(drawing["columns"]))
    else:
        require(keys == {"words"} and 0 < len(drawing["words"]) <= count, "a drawing")


REVEL_RESULT = FileKind("revel result", SavedRevelResult, _check)
