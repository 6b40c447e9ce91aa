"""What a comparison keeps of each example: how it is drawn, and its explanations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from icswidget.comparing.explanation import Explanation, removal_effects
from icswidget.comparing.naming import Feature, features_of
from icswidget.data.masking import Drawing
from icswidget.storage.revel_result import SavedExample
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array


class Answer(NamedTuple):
    """What the model really says at a mask, such as that at which an explanation says that the class changes."""

    mask: Array
    logits: Array
    probabilities: Array


@dataclass(frozen=True)
class MethodRun:
    """The repeats of one method, at one setting, on one example."""

    method: str
    features: str
    evaluations: int
    weights: Array  # (repeats, features, classes)
    intercepts: Array
    seeds: Sequence[int]
    warnings: Sequence[str | None]
    prescription: Answer | str  # the first repeat's, or the reason that it has none

    @property
    def explanations(self) -> list[Explanation]:
        return [
            Explanation(*parts) for parts in zip(self.weights, self.intercepts, self.seeds, self.warnings, strict=True)
        ]

    @property
    def mean_importance(self) -> Array:
        return np.mean([explanation.importance for explanation in self.explanations], axis=0)

    @property
    def effects(self) -> Array:
        """The `removal_effects` of the mean explanation, which is the one that What if uses."""
        return removal_effects(self.weights.mean(0), self.intercepts.mean(0))


@dataclass(frozen=True)
class ExampleDetail:
    logits: Array
    probabilities: Array  # the model's own, in which a 0 is not raised to the floor
    drawings: Mapping[str, Drawing]  # by the name of the features; only a sweep has several
    runs: Sequence[MethodRun]
    withheld: Mapping[int, Any] = field(default_factory=dict)  # the values of unread columns, for `to_shap` alone

    @property
    def drawing(self) -> Drawing:
        return next(iter(self.drawings.values()))

    @property
    def features(self) -> list[Feature]:
        return features_of(self.drawing, self.runs[0].weights.shape[1], self.runs[0].features)


@dataclass(frozen=True)
class RevelDetails(Mapping[int, ExampleDetail]):
    """By the example's position. They are kept in spools, so that memory stays flat."""

    class_names: Sequence[str]
    places: Mapping[int, tuple[Spool, int]]
    runs: slice | None = None  # those of one setting of a sweep

    def __getitem__(self, example: int) -> ExampleDetail:
        spool, place = self.places[example]
        detail = spool.read(place)
        if self.runs is None:
            return detail
        runs = detail.runs[self.runs]
        return replace(detail, drawings={runs[0].features: detail.drawings[runs[0].features]}, runs=runs)

    def __contains__(self, example: object) -> bool:
        return example in self.places

    def __iter__(self) -> Iterator[int]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


def dump_detail(detail: ExampleDetail) -> SavedExample:
    return {
        "logits": detail.logits,
        "probabilities": detail.probabilities,
        "drawings": dict(detail.drawings),
        "runs": [
            {
                "method": run.method,
                "features": run.features,
                "evaluations": run.evaluations,
                "weights": run.weights,
                "intercepts": run.intercepts,
                "seeds": run.seeds,
                "warnings": run.warnings,
                "prescription": None if isinstance(run.prescription, str) else run.prescription.mask,
                "prescribed_logits": None if isinstance(run.prescription, str) else run.prescription.logits,
                "prescribed_probabilities": (
                    None if isinstance(run.prescription, str) else run.prescription.probabilities
                ),
                "no_prescription": run.prescription if isinstance(run.prescription, str) else None,
            }
            for run in detail.runs
        ],
    }


def restore_detail(saved: SavedExample) -> ExampleDetail:
    runs = []
    for run in saved["runs"]:
        mask, logits, reason = run["prescription"], run["prescribed_logits"], run["no_prescription"]
        prescription: Answer | str = str(reason)
        if reason is None and mask is not None and logits is not None:
            probabilities = run.get("prescribed_probabilities")
            prescription = Answer(mask, logits, softmax(logits) if probabilities is None else probabilities)
        setting = run["method"], run["features"], run["evaluations"]
        runs.append(MethodRun(*setting, run["weights"], run["intercepts"], run["seeds"], run["warnings"], prescription))
    probabilities = saved.get("probabilities", softmax(saved["logits"]))
    return ExampleDetail(saved["logits"], probabilities, saved["drawings"], runs)
