"""From the outcomes of single examples to a result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from icswidget.comparing.details import ExampleDetail, RevelDetails
from icswidget.comparing.floors import Floor
from icswidget.comparing.methods import RevelLime
from icswidget.comparing.naming import features_of
from icswidget.comparing.result import RevelResult
from icswidget.comparing.study import Outcome, Study
from icswidget.data.fill import name_of
from icswidget.storage.revel_result import SavedRevelSettings
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array
from icswidget.support.versions import versions
from icswidget.support.wording import first_few, plural

_KEYS = ["example", "method", "features", "evaluations"]


@dataclass(frozen=True)
class Finished:
    """One example's outcome, packed small. As one value, an interrupt leaves it in whole or not at all."""

    example: int
    row: tuple[str, int, float]  # of the table of examples
    costs: list[tuple[Any, ...]]
    scores: Array
    null_scores: Array
    missing: list[tuple[Any, ...]]
    warnings: tuple[str, ...]
    at_fill: tuple[str, ...]  # the names of the features that equal their fill
    floor: Floor | None  # if the model gave a probability of 0
    place: tuple[Spool, int]


def finish(outcome: Outcome, name: str, spool: Spool) -> Finished:
    p, runs = outcome.detail.probabilities, outcome.detail.runs
    predicted = int(p.argmax()) if outcome.predicted is None else outcome.predicted
    warnings = list(outcome.warnings)
    if outcome.floor and outcome.floor.is_underflow:
        warnings.append(outcome.floor.statement)
    keys = [(outcome.example, run.method, run.features, run.evaluations) for run in runs]

    def values(by_run: Sequence[Sequence[dict[str, Any]]]) -> Array:
        rows = (row.values() for repeats in by_run for row in repeats)
        return np.array([[np.nan if isinstance(value, str) else value for value in row] for row in rows])

    return Finished(
        outcome.example,
        (name, predicted, float(p[predicted])),
        [(*key, *cost, any(run.warnings)) for key, cost, run in zip(keys, outcome.costs, runs, strict=True)],
        values(outcome.scores),
        values(outcome.null_scores),
        [
            (*key, repeat, metric, value)
            for key, repeats in zip(keys, outcome.scores, strict=True)
            for repeat, row in enumerate(repeats)
            for metric, value in row.items()
            if isinstance(value, str)
        ],
        tuple(dict.fromkeys(warnings)),
        _at_fill(outcome.detail),
        outcome.floor,
        (spool, spool.write(outcome.detail)),
    )


def _at_fill(detail: ExampleDetail) -> tuple[str, ...]:
    counts = {run.features: run.weights.shape[1] for run in detail.runs}
    names = []
    for split, drawing in detail.drawings.items():
        features = features_of(drawing, counts[split], split)
        names += [features[place].name for place in drawing.get("at_fill", ())]
    return tuple(dict.fromkeys(names))


def _note_on_fill(study: Study, finished: Sequence[Finished]) -> list[str]:
    counts = Counter(name for one in finished for name in one.at_fill)
    if not counts:
        return []
    names = [f"“{name}”" + f" in {plural(n, 'example')}" * (len(finished) > 1) for name, n in counts.most_common()]
    remedy = (
        "Use a background in which it varies."
        if study.fill.averages_any
        else 'To see what it adds, average over other values with fill="background" and background=.'
    )
    if study.fill.sample is not None:
        remedy = 'The background was sampled. To average over all of it, pass fill="background".'
    return [
        "A feature that equals its fill must score 0, apart from noise, however much the model relies on it. "
        f"That holds for {first_few(names)}. {remedy}"
    ]


def _notes_on_zeros(finished: Sequence[Finished]) -> list[str]:
    floors = [example.floor for example in finished if example.floor and not example.floor.is_underflow]
    return list(dict.fromkeys(floor.statement for floor in floors))


def assemble(study: Study, finished: Sequence[Finished], notes: Sequence[str]) -> RevelResult:
    done = sorted(finished, key=lambda one: one.example)
    cost = pd.DataFrame([row for one in done for row in one.costs], columns=[*_KEYS, "masks", "seconds", "warned"])
    repeats = [len(one.scores) // len(one.costs) for one in done for _ in one.costs]
    keys = cost.loc[cost.index.repeat(repeats), _KEYS]
    keys = keys.assign(repeat=keys.groupby(level=0).cumcount()).reset_index(drop=True)
    columns = ["example", "method", "repeat", *(_KEYS[2:] if study.swept else [])]
    sigmas = {label: float(m.sigma) for label, m in study.methods.items() if isinstance(m, RevelLime)}
    keys = keys[columns].assign(**({"sigma": keys["method"].map(sigmas)} if study.swept and sigmas else {}))
    scores, nulls = (
        keys.join(pd.DataFrame(np.concatenate(parts), columns=[metric.key for metric in study.metrics]))
        for parts in ([one.scores for one in done], [one.null_scores for one in done])
    )
    missing = pd.DataFrame([row for one in done for row in one.missing], columns=[*_KEYS, "repeat", "metric", "reason"])
    missing = missing.astype({key: int if key in ("example", "evaluations", "repeat") else str for key in missing})
    examples = pd.DataFrame(
        [(one.example, *one.row) for one in done], columns=["example", "name", "predicted", "probability"]
    )
    return RevelResult(
        scores,
        nulls,
        missing[[*columns, "metric", "reason"]],
        cost,
        examples.set_index("example"),
        _settings(study),
        (*notes, *warnings_of(study, done), *_notes_on_zeros(done), *_note_on_fill(study, done)),
        RevelDetails(study.model.class_names, {one.example: one.place for one in done}),
    )


def warnings_of(study: Study, finished: Sequence[Finished]) -> list[str]:
    where: dict[str, list[int]] = {}
    for one in finished:
        for warning in one.warnings:
            where.setdefault(warning, []).append(one.example)
    if study.count == 1:
        return list(where)
    return [
        f"Example {examples[0]}{f' and {len(examples) - 1} more' if examples[1:] else ''}: {warning}"
        for warning, examples in where.items()
    ]


def _settings(study: Study) -> SavedRevelSettings:
    features, evaluations = [repr(features) for features in study.features], list(study.evaluations)
    settings: SavedRevelSettings = {
        "methods": {label: type(method).__name__ for label, method in study.methods.items()},
        "features": features if study.swept else features[0],
        "evaluations": evaluations if study.swept else evaluations[0],
        "fill": name_of(study.fill.value),
        "background": len(study.fill.background) if study.fill.background else None,
        "repeats": study.repeats,
        "norm": "inf" if study.norm == np.inf else study.norm,
        "center": study.center,
        "leaf_k": study.leaf_k,
        "seed": study.seed,
        "output": study.model.adapter.kind,
        "output_note": study.model.adapter.statement,
        "runtime": study.model.runtime["runtime"],
        "runtime_note": study.model.runtime["runtime_note"],
        "versions": versions("lime", "shap", "scikit-learn"),
    }
    if study.fill.sample is not None:
        settings["sampled"] = len(study.fill.sample)
    return settings
