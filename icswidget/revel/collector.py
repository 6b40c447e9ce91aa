"""Gathering examples' outcomes into a result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from icswidget.inputs.sources import Source
from icswidget.revel.details import Details
from icswidget.revel.methods import RevelLime
from icswidget.revel.metrics import LEAF, METRICS
from icswidget.revel.result import RevelResult
from icswidget.revel.study import Outcome, Study
from icswidget.support.archive import versions

_KEYS = ["example", "method", "features", "evaluations"]


class Collector:
    def __init__(self, study: Study, source: Source, swept: bool) -> None:
        self.study, self.source, self.swept = study, source, swept
        self.metrics = METRICS + (LEAF if study.leaf_k else [])
        self.details = Details()
        self._done: list[dict[str, Any]] = []

    def __len__(self) -> int:
        return len(self._done)

    def add(self, outcome: Outcome) -> None:
        """An interrupt leaves an example in whole or not at all."""
        self.details.add(outcome.example, outcome.detail)
        self._done.append(self._packed(outcome))

    def _packed(self, outcome: Outcome) -> dict[str, Any]:
        """As arrays: rows kept as dicts would outweigh all else over thousands of examples."""
        p = softmax(outcome.detail["logits"])

        def values(rows: list[dict[str, Any]]) -> Any:
            return np.array([[np.nan if isinstance(row[m], str) else row[m] for m in self.metrics] for row in rows])

        return {
            "example": (outcome.example, self.source.names[outcome.example], int(p.argmax()), float(p.max())),
            "runs": [
                (*(cost[key] for key in _KEYS), cost["masks"], cost["seconds"], any(run["warnings"]))
                for cost, run in zip(outcome.cost, outcome.detail["runs"], strict=True)
            ],
            "scores": values(outcome.scores),
            "null_scores": values(outcome.null_scores),
            "missing": [
                (*(row[key] for key in _KEYS), row["repeat"], metric, row[metric])
                for row in outcome.scores
                for metric in self.metrics
                if isinstance(row[metric], str)
            ],
            "warnings": tuple(dict.fromkeys(outcome.warnings)),
        }

    def result(self, notes: list[str], partial: Outcome | None = None) -> RevelResult:
        """`partial` is an example that still has repeats to run."""
        done, details = self._done, self.details
        if partial:
            done, details = [*done, self._packed(partial)], Details([(partial.example, partial.detail)])
        cost = pd.DataFrame(
            [run for one in done for run in one["runs"]], columns=[*_KEYS, "masks", "seconds", "warned"]
        )
        repeats = [len(one["scores"]) // len(one["runs"]) for one in done for _ in one["runs"]]
        keys = cost.loc[cost.index.repeat(repeats), _KEYS]
        keys = keys.assign(repeat=keys.groupby(level=0).cumcount()).reset_index(drop=True)
        columns = ["example", "method", "repeat", *(_KEYS[2:] if self.swept else [])]
        sigmas = {label: float(m.sigma) for label, m in self.study.methods.items() if isinstance(m, RevelLime)}
        keys = keys[columns].assign(**({"sigma": keys["method"].map(sigmas)} if self.swept and sigmas else {}))
        scores, nulls = (
            keys.join(pd.DataFrame(np.concatenate([one[name] for one in done]), columns=self.metrics))
            for name in ("scores", "null_scores")
        )
        missing = pd.DataFrame(
            [row for one in done for row in one["missing"]], columns=[*_KEYS, "repeat", "metric", "reason"]
        )
        missing = missing.astype({key: int if key in ("example", "evaluations", "repeat") else str for key in missing})
        examples = pd.DataFrame(
            [one["example"] for one in done], columns=["example", "name", "predicted", "probability"]
        )
        return RevelResult(
            scores,
            nulls,
            missing[[*columns, "metric", "reason"]],
            cost,
            examples.set_index("example"),
            self._settings(),
            (*notes, *self.warnings(done)),
            self.study.box.names,
            details,
        )

    def warnings(self, done: list[dict[str, Any]] | None = None) -> list[str]:
        where: dict[str, list[int]] = {}
        for one in self._done if done is None else done:
            for warning in one["warnings"]:
                where.setdefault(warning, []).append(one["example"][0])
        if len(self.source) == 1:
            return list(where)
        return [
            f"Example {examples[0]}{f' and {len(examples) - 1} more' if examples[1:] else ''}: {warning}"
            for warning, examples in where.items()
        ]

    def _settings(self) -> Mapping[str, Any]:
        study = self.study
        features, evaluations = [repr(features) for features in study.features], list(study.evaluations)
        return {
            "methods": {label: type(method).__name__ for label, method in study.methods.items()},
            "features": features if self.swept else features[0],
            "evaluations": evaluations if self.swept else evaluations[0],
            "fill": study.fill.name,
            "repeats": study.repeats,
            "norm": "inf" if study.norm == np.inf else study.norm,
            "center": study.center,
            "leaf_k": study.leaf_k,
            "seed": study.seed,
            "output": study.box.reader.kind,
            "versions": versions("lime", "shap", "scikit-learn"),
        }
