"""The checks of a saved comparison of methods."""

from itertools import product

import msgspec
import pandas as pd

from icswidget.comparing.explanations import ExampleDetail, LazyDetails, MethodRun, spooled
from icswidget.comparing.result import MethodComparison
from icswidget.data.display import Shown
from icswidget.interventions.features import Drawing, InputDrawing, drawings_of
from icswidget.storage.checks import FLAG, FLOAT, INTEGER, TEXT, require, require_array, require_table
from icswidget.storage.files import FileKind
from icswidget.support.records import Index
from icswidget.support.spool import Spool

_METRICS = ["local_concordance", "local_fidelity", "prescriptivity", "conciseness", "robustness"]
_OPTIONAL = ["sigma", "leaf_concordance", "leaf_fidelity", "leaf_prescriptivity", "leaf_reiteration"]
_RUN_COLUMNS = {"example": INTEGER, "method": TEXT}
_SETTING_COLUMNS = {"features": TEXT, "evaluations": INTEGER}
_COST_COLUMNS = {"masks": FLOAT, "seconds": FLOAT, "warned": FLAG}
_EXAMPLE_COLUMNS = {"example": INTEGER, "name": TEXT, "predicted": INTEGER, "probability": FLOAT}


def opened_comparison(comparison: MethodComparison) -> MethodComparison:
    """Make a comparison that was read from a file ready for use, with its details in a spool."""
    spool = Spool()
    readers = {}
    for example, detail in comparison.details.items():
        for drawing in detail.drawings.values():
            _check_for_pages(drawing)
        readers[example] = spooled(detail, spool)
    # A column with no rows comes back without its type.
    text_columns = [name for name in ("method", "features", "metric", "reason") if name in comparison.missing]
    missing = comparison.missing.astype(dict.fromkeys(text_columns, str))
    return comparison.replace(missing=missing, details=LazyDetails(readers))


def _check_for_pages(drawing: Drawing) -> None:
    """Hold a drawing to stricter types than its own, so that a page gets pictures and never an address."""
    for part in drawings_of(drawing):
        msgspec.convert([part.get(key, {}) for key in ("picture", "signal", "fill")], list[Shown])
        msgspec.convert([*part.get("layers", ()), *part.get("windows", ())], list[Index])


def _check(comparison: MethodComparison) -> None:
    require(comparison.is_sweep == isinstance(comparison.settings["evaluations"], list), "a sweep's settings")
    _check_tables(comparison)
    planned = list(product(comparison.splits, comparison.budgets, comparison.methods))
    runs = []
    for position, detail in comparison.details.items():
        _check_example(detail, comparison.settings["repeats"], len(comparison.class_names))
        _check_classes(comparison, position, detail)
        require(set(detail.drawings) == set(comparison.splits), "a list of settings")
        require(len(detail.runs) == len(planned), "a list of settings")
        for run, (split, budget, method) in zip(detail.runs, planned, strict=True):
            require(run.features == split and run.method == method, "a list of methods")
            require(budget in (None, run.evaluations), "a budget")
            runs.append((position, method, split, run.evaluations))
    all_columns = [*_RUN_COLUMNS, *_SETTING_COLUMNS]
    score_columns = all_columns if comparison.is_sweep else list(_RUN_COLUMNS)
    _check_rows(comparison.scores, score_columns, runs)
    _check_rows(comparison.null_scores, score_columns, runs)
    _check_rows(comparison.cost, all_columns, runs)
    _check_findings(comparison)


def _check_tables(comparison: MethodComparison) -> None:
    keys = _RUN_COLUMNS | {"repeat": INTEGER}
    if comparison.is_sweep:
        keys |= _SETTING_COLUMNS
    optional = [name for name in _OPTIONAL if name in comparison.scores]
    for table in (comparison.scores, comparison.null_scores):
        require_table(table, "the scores", [], keys | dict.fromkeys([*_METRICS, *optional], FLOAT))
    require_table(comparison.missing, "missing", [], keys | {"metric": TEXT, "reason": TEXT})
    require_table(comparison.cost, "cost", [], _RUN_COLUMNS | _SETTING_COLUMNS | _COST_COLUMNS)
    examples = comparison.examples
    require_table(examples, "examples", ["example"], _EXAMPLE_COLUMNS)
    require(len(examples) and set(examples.index) == set(comparison.details), "the number of examples")
    require(examples["predicted"].between(0, len(comparison.class_names) - 1).all(), "a predicted class")
    if comparison.has_versus:
        require_table(examples, "examples", ["example"], {"target": INTEGER, "versus": INTEGER})
        require(examples[["target", "versus"]].isin(range(len(comparison.class_names))).all(axis=None), "a versus")


def _check_classes(comparison: MethodComparison, position: int, detail: ExampleDetail) -> None:
    listed = comparison.examples.loc[position, ["target", "versus"]].tolist() if comparison.has_versus else [None, None]
    require([detail.target, detail.versus] == listed, "a versus")


def _check_rows(table: pd.DataFrame, columns: list[str], runs: list[tuple[int, str, str, int]]) -> None:
    rows = set(table[columns].itertuples(index=False, name=None))
    require(rows == {run[: len(columns)] for run in runs}, "a table's examples and methods")


def _check_findings(comparison: MethodComparison) -> None:
    findings = comparison.saved_findings
    if findings is None:
        return
    require(len(findings.decisions) == len(comparison.splits) * len(comparison.budgets), "the number of decisions")
    for decision in findings.decisions:
        require(sorted([*decision.preferred, *decision.losses]) == sorted(comparison.methods), "a decision")
    if comparison.is_sweep:
        require(set(findings.budgets) == set(comparison.splits), "the advice on budgets")


def _check_example(detail: ExampleDetail, repeats: int, classes: int) -> None:
    require_array(detail.logits, "the logits", classes)
    require_array(detail.probabilities, "the probabilities", classes)
    require(detail.runs, "an example with no explanation")
    require(not detail.withheld, "a value that the model never read")
    counts: dict[str, int] = {}
    for run in detail.runs:
        require_array(run.weights, "the weights", repeats, counts.get(run.features), classes)
        counts[run.features] = run.feature_count
        _check_run(run, repeats, classes)
    for split, count in counts.items():
        _check_drawing(detail.drawings[split], count)


def _check_run(run: MethodRun, repeats: int, classes: int) -> None:
    require_array(run.intercepts, "the intercepts", repeats, classes)
    require(len(run.seeds) == len(run.warnings) == repeats, "the number of repeats")
    if not isinstance(run.prescription, str):
        require_array(run.prescription.mask, "a prescription", run.feature_count, kinds=FLAG)
        require_array(run.prescription.logits, "a prescription", classes)
        require_array(run.prescription.probabilities, "a prescription", classes)


def _check_drawing(drawing: Drawing, count: int) -> None:
    require(all(0 <= feature < count for feature in drawing.get("at_fill", ())), "the features that equal their fill")
    if "inputs" not in drawing:
        require("name" not in drawing and "count" not in drawing, "an input's name")
        _check_input(drawing, count)
        return
    inputs = drawing["inputs"]
    require(all("name" in part and part.get("count", 0) > 0 for part in inputs), "an input's name")
    require(drawing.keys() <= {"inputs", "at_fill"}, "a list of inputs")
    require(sum(part["count"] for part in inputs) == count, "a list of inputs")
    for part in inputs:
        _check_input(part, part["count"])


def _check_input(drawing: InputDrawing, count: int) -> None:
    keys = drawing.keys() - {"name", "count", "at_fill"}
    if keys - {"layers"} == {"picture", "fill", "segments"}:
        _check_picture(drawing, count)
    elif keys == {"signal", "fill", "windows"}:
        require("trace" in drawing["signal"] and "trace" in drawing["fill"], "a signal")
        require(len(drawing["windows"]) == count + 1, "a signal's windows")
    elif keys == {"columns", "numbers"}:
        require(0 < len(drawing["columns"]) <= count, "a drawing")
        require_array(drawing["numbers"], "the columns' values", len(drawing["columns"]))
    else:
        require(keys == {"words"} and 0 < len(drawing["words"]) <= count, "a drawing")


def _check_picture(drawing: InputDrawing, count: int) -> None:
    picture = drawing["picture"]
    segments = drawing["segments"]
    layers = drawing.get("layers", [0])
    require_array(segments, "the segments", picture["height"], picture["width"], kinds="u")
    require((max(layers) + 1) * (int(segments.max()) + 1) <= count, "a picture")
    for shown in (picture, drawing["fill"]):
        require("image" in shown, "a picture")
        if "layers" in drawing:
            require(len(layers) == len(shown["slices"]["images"]) == len(shown["slices"]["at"]), "a volume's slices")


REVEL_RESULT = FileKind("revel result", MethodComparison, _check)
