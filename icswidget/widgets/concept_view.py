"""A concept result as the front end draws it. js/src/concepts/types.ts has the shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from icswidget.concepts.notes import ALIKE
from icswidget.concepts.result import ConceptResult, summarise_layers
from icswidget.inputs.previews import Preview
from icswidget.plots.wording import verdict_words
from icswidget.support.statistics import Array
from icswidget.widgets.wire import Wire, packed

_DOTS = 60
_ORDER_BYTES = 300_000  # sort orders past this are fetched when chosen
_EXTREMES = 4


def _score(row: Any) -> Wire:
    return {
        "value": row.ics,
        "range": [row.ics_low, row.ics_high],
        "chance": [row.null_low, row.null_high],
        "p": row.p_adjusted,
        "presence": row.presence,
        "verdict": row.verdict,
        "words": verdict_words(row.verdict, row.presence),
    }


def _histogram(values: Array, bounds: tuple[float, float] | None = None) -> Wire:
    low, high = bounds or np.percentile(values, [0.5, 99.5])
    counts = np.histogram(values, 20, (low, high))[0] if high - low > 1e-12 else np.ones(1)
    return {"range": [low, high], "heights": (counts / max(1, counts.max())).round(2)}


def _tcav(result: ConceptResult, index: int, row: Any) -> Wire:
    draws, null = result.tcav_draws.iloc[index].to_numpy(), result._backing.null_tcav[index]
    p = result._backing.tcav_p_adjusted[index]
    verdict = "raises" if row.tcav > 0.5 else "lowers"
    verdict = (
        "not_encoded" if row.verdict == "not_encoded" else verdict if p <= result.settings["alpha"] else "within_null"
    )
    words = {"raises": "more of it would raise", "lowers": "more of it would lower"}.get(verdict) or verdict_words(
        verdict, 0
    )
    return {
        **_score(row),
        "value": row.tcav,
        "range": np.percentile(draws, [2.5, 97.5]),
        "chance": np.percentile(null, [2.5, 97.5]),
        "p": p,
        "verdict": verdict,
        "words": words,
        "shape": _histogram(null, (0, 1)),
    }


def _by_example(result: ConceptResult) -> Array:
    return result.local["ics"].to_numpy().reshape(len(result.examples), -1)


def order(result: ConceptResult, which: int) -> str:
    """Examples from highest to lowest: 0 by probability, 1 by distance from the usual scores, then by each concept."""
    scores = _by_example(result)
    if which == 0:
        values = result.examples["probability"].to_numpy()
    else:
        values = np.linalg.norm(scores - np.median(scores, 0), axis=1) if which == 1 else scores[:, which - 2]
    return packed(np.argsort(-values, kind="stable"))


def overview(result: ConceptResult) -> Wire:
    examples, settings, backing = result.examples, result.settings, result._backing
    n, scores = len(examples), _by_example(result)
    rows = [
        {
            "name": row.Index,
            "auc": row.auc,
            "ics": {**_score(row), "shape": _histogram(result.null_draws.iloc[index].to_numpy())},
            "tcav": _tcav(result, index, row),
            "spread": scores[:, index] if n <= _DOTS else np.quantile(scores[:, index], np.linspace(0, 1, _DOTS)),
        }
        for index, row in enumerate(result.summary.itertuples())
    ]
    wrong = (
        examples.index[(examples["label"] >= 0) & (examples["label"] != examples["predicted"])]
        if "label" in examples
        else None
    )
    linear = "must be 0 or 1" if len(backing.class_names) <= 2 else "is nearly always 0 or 1"
    return {
        "kind": "concepts",
        "count": n,
        "target": settings["target"],
        "layer": settings["layer"],
        "baseline": settings["baseline"],
        "quantity": "output" if settings["output"] == "raw" else "probability",
        "classes": list(backing.class_names),
        "likely": list(dict.fromkeys([settings["target"], *examples["predicted"].value_counts().index[:8]])),
        "rows": rows,
        "change": _change(examples[["probability", "baseline_probability", "coverage"]].mean()),
        "notes": list(result.notes),
        "tcavNote": f"The head is linear, so each CAV's TCAV score {linear}, however little the concept matters."
        if backing.linear
        else None,
        "orders": [order(result, i) if 6 * n * (i + 1) <= _ORDER_BYTES else None for i in range(2 + len(rows))],
        "mistakes": None if wrong is None else packed(wrong),
    }


def _change(row: pd.Series) -> Wire:
    start, end = row["baseline_probability"], row["probability"]
    return {"start": start, "end": end, "size": end - start, "explained": row["coverage"]}


def item(result: ConceptResult, index: int) -> Wire:
    """One example, without its preview."""
    row, width = result.examples.iloc[index], len(result.summary)
    label = int(row.get("label", -1))
    return {
        "index": index,
        "name": row["name"],
        "predicted": row["predicted"],
        "label": None if label < 0 else label,
        "change": _change(row),
        "scores": [_score(score) for score in result.local.iloc[index * width : (index + 1) * width].itertuples()],
    }


def detail(result: ConceptResult, index: int, previews: Sequence[Preview]) -> Wire:
    backing, row, real = result._backing, result.summary.iloc[index], result.draws.shape[1]
    ranked = np.argsort(-backing.strength[:, index], kind="stable").tolist()
    shown = max(1, min(_EXTREMES, len(ranked) // 2))
    cosines = result.similarity.iloc[index].drop(result.summary.index[index])
    auc, null = backing.auc[index, :real], backing.auc[index, real:]

    def examples(positions: list[int]) -> list[Wire]:
        return [{"index": i, "name": result.examples["name"].iat[i], "preview": previews[i]} for i in positions]

    return {
        "items": list(backing.concept_previews[index]),
        "negatives": list(backing.negative_previews[index]),
        "auc": {
            "value": row["auc"],
            "range": np.percentile(auc, [2.5, 97.5]),
            "chance": np.percentile(null, [2.5, 97.5]),
            "p": row["encoded_p_adjusted"],
            "verdict": "not_encoded" if row["verdict"] == "not_encoded" else "raises",
            "shape": _histogram(null),
        },
        "stability": backing.stability[index],
        "most": examples(ranked[:shown]),
        "least": examples(ranked[::-1][:shown]),
        "cosines": [
            {"name": name, "value": value, "alike": bool(abs(value) > ALIKE)}
            for name, value in cosines.sort_values(key=np.abs, ascending=False).items()
        ],
    }


def grid(results: Mapping[str, ConceptResult]) -> list[Wire]:
    """A column for each layer: its own scores and verdicts, and which survive correction over the whole grid."""
    survives = summarise_layers(results)["verdict"].isin(["raises", "lowers"])
    return [
        {
            "layer": layer,
            "cells": [{**_score(row), "survives": survives[layer, row.Index]} for row in result.summary.itertuples()],
        }
        for layer, result in results.items()
    ]


def table(result: ConceptResult) -> pd.DataFrame:
    """The class's rows, then each example's."""
    local = result.local.reset_index().join(result.examples["name"], on="example").astype({"example": object})
    whole = result.summary.reset_index().assign(example="all", name="")
    rows = pd.concat([whole, local], ignore_index=True)
    settings = {"class": result.settings["target_name"], **{key: result.settings[key] for key in ("layer", "baseline")}}
    first = ["example", "name", "concept"]
    return rows[[*first, *rows.columns.drop(first)]].assign(**settings)
