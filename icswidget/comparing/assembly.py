"""From the outcomes of single examples to the record of a comparison."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from icswidget.comparing.explanations import DetailReader, ExampleDetail, LazyDetails, features_of, spooled
from icswidget.comparing.floors import Floor
from icswidget.comparing.methods import RevelLime
from icswidget.comparing.metrics.base import as_number
from icswidget.comparing.result import ComparisonCaveat, ComparisonSettings, MethodComparison
from icswidget.comparing.rules import ComparisonRules
from icswidget.comparing.run_warnings import with_examples
from icswidget.comparing.study import Outcome, Study
from icswidget.comparing.trial import Scores
from icswidget.effects.result import Caveat, Note
from icswidget.interventions.fill import name_of
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array
from icswidget.support.versions import versions, with_precision

_RUN_COLUMNS = ["example", "method", "features", "evaluations"]
_UNDERFLOW = (
    "The model gives probabilities of exactly 0 beside others below 1e-6, so 0 is read as half the "
    "smallest of those. For exact weights, make it return logits or log-probabilities."
)


@dataclass(frozen=True)
class FinishedExample:
    """One example's outcome, packed small. As one value, an interrupt leaves it in whole or not at all."""

    example: int
    row: tuple[str, int, float]  # of the table of examples
    classes: tuple[int | None, int | None]  # its target and its versus
    costs: list[tuple[Any, ...]]  # a row for each run
    mask_seconds: float  # the model's time for one mask
    draw_seconds: float  # the methods' own time, for each mask that they may ask for
    scores: Array  # a row for each run and repeat
    null_scores: Array
    missing: list[tuple[Any, ...]]
    warnings: tuple[str, ...]
    at_fill: tuple[str, ...]  # the names of the features that equal their fill
    floor: Floor | None  # if the model gave a probability of 0
    precision: str | None
    read_detail: DetailReader


def finish(outcome: Outcome, name: str, spool: Spool) -> FinishedExample:
    detail = outcome.detail
    predicted = int(detail.probabilities.argmax()) if outcome.predicted is None else outcome.predicted
    warnings = list(outcome.warnings)
    if outcome.floor and outcome.floor.is_underflow:
        warnings.append(_UNDERFLOW)
    costs = []
    scores: list[Scores] = []
    null_scores: list[Scores] = []
    missing: list[tuple[Any, ...]] = []
    for run, scored in zip(detail.runs, outcome.scored, strict=True):
        key = (outcome.example, run.method, run.features, run.evaluations)
        seconds = scored.own_seconds + scored.masks * scored.mask_seconds
        costs.append((*key, scored.masks, seconds, any(run.warnings)))
        scores += scored.scores
        null_scores += scored.null_scores
        missing += [(*key, *gap) for gap in _missing_in(scored.scores)]
    return FinishedExample(
        example=outcome.example,
        row=(name, predicted, float(detail.probabilities[predicted])),
        classes=(detail.target, detail.versus),
        costs=costs,
        mask_seconds=outcome.scored[0].mask_seconds,
        draw_seconds=sum(run.own_seconds for run in outcome.scored) / sum(run.evaluations for run in detail.runs),
        scores=_as_array(scores),
        null_scores=_as_array(null_scores),
        missing=missing,
        warnings=tuple(dict.fromkeys(warnings)),
        at_fill=_features_at_fill(detail),
        floor=outcome.floor,
        precision=detail.precision,
        read_detail=spooled(detail, spool),
    )


def _as_array(rows: Sequence[Scores]) -> Array:
    return np.array([[as_number(score) for score in row.values()] for row in rows])


def _missing_in(repeats: Sequence[Scores]) -> Iterator[tuple[int, str, str]]:
    """Yield the repeat, the metric and the reason of each score that is undefined."""
    for repeat, scores in enumerate(repeats):
        for metric, score in scores.items():
            if isinstance(score, str):
                yield repeat, metric, str(score)


def _features_at_fill(detail: ExampleDetail) -> tuple[str, ...]:
    counts = {run.features: run.feature_count for run in detail.runs}
    names = []
    for split, drawing in detail.drawings.items():
        features = features_of(drawing, counts[split], split)
        names += [features[place].name for place in drawing.get("at_fill", ())]
    return tuple(dict.fromkeys(names))


def assemble(study: Study, finished: Sequence[FinishedExample], notes: Sequence[Note]) -> MethodComparison:
    finished = sorted(finished, key=lambda done: done.example)
    key_columns = ["example", "method", "repeat"]
    if study.swept:
        key_columns += ["features", "evaluations"]
    cost_rows = [row for done in finished for row in done.costs]
    cost = pd.DataFrame(cost_rows, columns=[*_RUN_COLUMNS, "masks", "seconds", "warned"])
    keys = _keys_of_scores(study, finished, cost, key_columns)
    metrics = [metric.key for metric in study.metrics]
    scores = pd.DataFrame(np.concatenate([done.scores for done in finished]), columns=metrics)
    null_scores = pd.DataFrame(np.concatenate([done.null_scores for done in finished]), columns=metrics)
    example_rows = [(done.example, *done.row) for done in finished]
    examples = pd.DataFrame(example_rows, columns=["example", "name", "predicted", "probability"])
    if study.versus:
        examples[["target", "versus"]] = np.array([done.classes for done in finished], dtype=np.int64)
    return MethodComparison(
        settings=_settings(study, finished),
        notes=[*notes, *warnings_of(study, finished), *_caveats_on_zeros(finished), *_caveats_on_fill(study, finished)],
        scores=keys.join(scores),
        null_scores=keys.join(null_scores),
        missing=_missing_table(finished)[[*key_columns, "metric", "reason"]],
        cost=cost,
        examples=examples.set_index("example"),
        class_names=study.model.class_names,
        details=LazyDetails({done.example: done.read_detail for done in finished}),
        rules=ComparisonRules(voters=[metric.key for metric in study.metrics if metric.votes]),
    )


def _keys_of_scores(
    study: Study, finished: Sequence[FinishedExample], cost: pd.DataFrame, columns: list[str]
) -> pd.DataFrame:
    """Make a row for each repeat of each run. An example that is still being explained has fewer repeats."""
    repeats = [len(done.scores) // len(done.costs) for done in finished for _ in done.costs]
    keys = cost.loc[cost.index.repeat(repeats), _RUN_COLUMNS]
    keys = keys.assign(repeat=keys.groupby(level=0).cumcount()).reset_index(drop=True)[columns]
    sigmas = {label: float(method.sigma) for label, method in study.methods.items() if isinstance(method, RevelLime)}
    if study.swept and sigmas:
        keys = keys.assign(sigma=keys["method"].map(sigmas))
    return keys


def _missing_table(finished: Sequence[FinishedExample]) -> pd.DataFrame:
    types = {
        "example": int,
        "method": str,
        "features": str,
        "evaluations": int,
        "repeat": int,
        "metric": str,
        "reason": str,
    }
    rows = [row for done in finished for row in done.missing]
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def warnings_of(study: Study, finished: Sequence[FinishedExample]) -> list[str]:
    """Give each of the examples' warnings once, with the examples that it is about."""
    return with_examples({done.example: done.warnings for done in finished}, study.count > 1)


def _caveats_on_zeros(finished: Sequence[FinishedExample]) -> list[Caveat]:
    caveats = {}
    for done in finished:
        floor = done.floor
        if floor is None or floor.is_underflow:
            continue
        if floor.votes is not None:
            caveat = ComparisonCaveat.ZERO_AS_HALF_A_VOTE.of(votes=floor.votes)
        elif floor.is_default:
            caveat = ComparisonCaveat.ZERO_AS_A_MILLIONTH.of()
        else:
            caveat = ComparisonCaveat.ZERO_AS_HALF_THE_SMALLEST.of()
        caveats[caveat.kind, floor.votes] = caveat
    return list(caveats.values())


def _caveats_on_fill(study: Study, finished: Sequence[FinishedExample]) -> list[Caveat]:
    counts = Counter(name for done in finished for name in done.at_fill)
    if not counts:
        return []
    caveat = ComparisonCaveat.EQUALS_FILL.of(
        counts=dict(counts.most_common()),
        examples=len(finished),
        averaged=study.fill.averages_any,
        sampled=study.fill.sample is not None,
    )
    return [caveat]


def _settings(study: Study, finished: Sequence[FinishedExample]) -> ComparisonSettings:
    features = [repr(features) for features in study.features]
    evaluations = list(study.evaluations)
    runtime = with_precision(study.model.runtime, (done.precision for done in finished))
    settings: ComparisonSettings = {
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
        "runtime": runtime["runtime"],
        "runtime_note": runtime["runtime_note"],
        "precision": runtime["precision"],
        "versions": versions("lime", "shap", "scikit-learn"),
    }
    if study.fill.sample is not None:
        settings["sampled"] = len(study.fill.sample)
    return settings
