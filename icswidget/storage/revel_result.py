"""The schema of a saved comparison of methods."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from icswidget.storage.files import FileKind
from icswidget.storage.parts import (
    FLAG,
    FLOAT,
    INTEGER,
    TEXT,
    Count,
    Index,
    SavedShown,
    require,
    require_array,
    require_table,
)

_METRICS = ["local_concordance", "local_fidelity", "prescriptivity", "conciseness", "robustness"]
_OPTIONAL = ["sigma", "leaf_concordance", "leaf_fidelity", "leaf_prescriptivity", "leaf_reiteration"]
_KEYS = {"example": INTEGER, "method": TEXT, "repeat": INTEGER, "features": TEXT, "evaluations": INTEGER}


class SavedRevelSettings(TypedDict):
    methods: dict[str, str]
    features: str | list[str]  # lists after a sweep
    evaluations: int | list[int | None] | None
    fill: str | float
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


class SavedDrawing(SavedInputDrawing):
    inputs: NotRequired[list[SavedInputDrawing]]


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
    no_prescription: str | None  # the reason, where there is none


class SavedExample(TypedDict):
    logits: np.ndarray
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
    runs = set()
    for position, example in zip(examples.index, saved["details"], strict=True):
        _check_example(example, settings["repeats"], len(saved["class_names"]))
        require(swept or [run["method"] for run in example["runs"]] == list(settings["methods"]), "a list of methods")
        require(swept or list(example["drawings"]) == [settings["features"]], "a list of drawings")
        runs |= {(position, run["method"]) for run in example["runs"]}
    for table in (scores, saved["null_scores"], cost):
        require(set(zip(table["example"], table["method"], strict=True)) == runs, "a table's examples and methods")


def _check_example(example: SavedExample, repeats: int, classes: int) -> None:
    require_array(example["logits"], "the logits", classes)
    require(example["runs"], "an example with no explanation")
    for run in example["runs"]:
        require_array(run["weights"], "the weights", repeats, None, classes)
        require_array(run["intercepts"], "the intercepts", repeats, classes)
        require(len(run["seeds"]) == len(run["warnings"]) == repeats, "the number of repeats")
        count, drawing = run["weights"].shape[1], example["drawings"][run["features"]]
        if run["no_prescription"] is None:
            require_array(run["prescription"], "a prescription", count, kinds=FLAG)
            require_array(run["prescribed_logits"], "a prescription", classes)
        if "inputs" in drawing:
            require(len(drawing) == 1 and sum(one["count"] for one in drawing["inputs"]) == count, "a list of inputs")
        for one in drawing.get("inputs", [drawing]):
            _check_drawing(one, one["count"] if "inputs" in drawing else count)


def _check_drawing(drawing: SavedInputDrawing, count: int) -> None:
    keys = drawing.keys() - {"name", "count"}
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
    else:
        require(len(keys) == 1 and 0 < len(drawing.get("words") or drawing["columns"]) <= count, "a drawing")


REVEL_RESULT = FileKind("revel result", SavedRevelResult, _check)
