"""A concept result in the shapes that the front end draws. It computes no statistic and writes no sentence."""

import uuid
from collections.abc import Container, Mapping, Sequence
from typing import cast

import numpy as np
import pandas as pd

from icswidget.api.discover import Discovery
from icswidget.cav.caveats import ALIKE
from icswidget.data.display import Preview
from icswidget.discovery.regions import ConceptRegions
from icswidget.effects.effect import SIGNIFICANT, Effect
from icswidget.explaining.record import ConceptRecord, corrected_over_layers
from icswidget.report.caveats import CONCEPT_CAVEATS
from icswidget.report.concepts import (
    ScoreWords,
    coverage_sentence,
    effect_details,
    effect_words,
    encoded_words,
    found_wording,
    guide,
    ics_words,
    map_caveat,
    no_ics_sentence,
    stability_sentence,
    tcav_caveat,
    tcav_words,
)
from icswidget.report.found import FoundWording
from icswidget.report.notes import note_sentences
from icswidget.support.statistics import Array
from icswidget.widgets import how_to_read
from icswidget.widgets.concepts.protocol import (
    Choices,
    ConceptDetail,
    ConceptItem,
    ConceptState,
    Found,
    GridColumn,
    Guide,
    Region,
    Score,
    Scored,
)
from icswidget.widgets.protocol import Item
from icswidget.widgets.wire import PAGE, packed, plain

_DOTS = 60
_ORDER_BYTES = 300_000  # sort orders past this are fetched when chosen
_EXTREMES = 4
_BEST = {"cell": 5, "word": 3, "column": 3}  # examples in a discovered concept's row


def _score(reading: ScoreWords) -> Score:
    value, interval, chance, verdict, words, sentence = reading
    return {
        "value": value,
        "range": interval if interval and np.isfinite(interval).all() else None,
        "chance": chance if chance and np.isfinite(chance).all() else None,
        "verdict": verdict,
        "words": words,
        "sentence": sentence,
    }


def effect_scores(result: ConceptRecord, example: int | None) -> list[Score]:
    scores: list[Score] = []
    for reading, effect, found in zip(effect_words(result, example), result.effects, result.regions, strict=True):
        scores.append({**_score(reading), "rough": effect.evidence == "unadjusted"})
        if found:
            scores[-1]["control"] = _control(effect, example)
    return scores


def _control(effect: Effect, example: int | None) -> float:
    return effect.mean_control if example is None or effect.control is None else effect.control[example]


def _found(wording: FoundWording | None) -> Found | None:
    if wording is None:
        return None
    finding = wording.regions
    concept = finding.concept
    return {
        "best": finding.best(_BEST[finding.unit]),
        "facts": wording.facts(),
        "unstable": wording.is_unstable,
        "kept": concept.kept,
        "suggestion": concept.suggestion,
        "columns": finding.columns,
    }


def region_of(finding: ConceptRegions, index: int) -> Region:
    units = finding.units(index)
    return {"input": finding.input, "shape": list(units.shape), "inside": "".join(map(str, units.ravel().astype(int)))}


def _over_null(reading: ScoreWords, null: Array, bounds: tuple[float, float] | None = None) -> Score:
    if np.isnan(null).any():
        return _score(reading)
    low, high = bounds or np.percentile(null, [0.5, 99.5])
    counts = np.histogram(null, 20, (low, high))[0] if high - low > 1e-12 else np.ones(1)
    return {
        **_score(reading),
        "shape": {"range": (low, high), "heights": (counts / max(1, counts.max())).round(2).tolist()},
    }


def ics_scores(result: ConceptRecord, example: int | None) -> list[Score]:
    """Those of the class come with the shape of their null."""
    found = ics_words(result, example)
    if example is None:
        return [_over_null(one, null) for one, null in zip(found, result.scores.null_ics, strict=True)]
    return [_score(one) for one in found]


def _by_example(result: ConceptRecord, score: str) -> Array:
    return result.local[score].to_numpy().reshape(len(result.examples), -1)


def _dots(values: Array) -> list[float]:
    values = values[np.isfinite(values)]
    return (values if len(values) <= _DOTS else np.quantile(values, np.linspace(0, 1, _DOTS))).tolist()


def order(result: ConceptRecord, which: int) -> str:
    """Examples from highest to lowest: 0 by probability, 1 by distance from the usual scores, then by each concept."""
    scores = np.nan_to_num(_by_example(result, result.leading_score))
    if which == 0:
        values = result.examples["probability"].to_numpy()
    else:
        values = np.linalg.norm(scores - np.median(scores, 0), axis=1) if which == 1 else scores[:, which - 2]
    return packed(np.argsort(-values, kind="stable"))


def state(
    result: ConceptRecord,
    previews: Sequence[Preview],
    choices: Choices,
    *,
    live: bool,
    example: int | None,
    partial: bool = False,
) -> ConceptState:
    """It carries the first page of the examples that have previews, the one selected, and concepts' best."""
    examples, settings = result.examples, result.settings
    n, scores, labels = len(examples), _by_example(result, "ics"), examples.get("label")
    effects, found = effect_scores(result, None), [_found(found_wording(result, i)) for i in range(len(result.rows))]
    carried = {index for one in found if one for index in one["best"]} | (
        set() if partial else {*range(PAGE), example or 0}
    )
    rows = zip(result.summary.index, ics_scores(result, None), tcav_words(result), strict=True)
    shown: ConceptState = {
        **choices,
        "kind": "concepts",
        "partial": partial,
        "held": None,
        "key": uuid.uuid4().hex,
        "live": live,
        "count": n,
        "target": settings["target"],
        "layer": settings["layer"],
        "baseline": settings["baseline"],
        "quantity": settings["quantity"],
        "classes": list(result.class_names),
        "likely": list(
            examples["predicted"].value_counts().index[:8]
        ),  # the same for every target, or the list would jump
        "leading": result.leading_score,
        "guide": cast(Guide, guide(result)),
        "howToRead": how_to_read.concepts(
            settings["quantity"].split()[-1], found=any(found), ics=not np.isnan(scores).all()
        ),
        "removed": None,
        "rows": [
            {
                "name": name,
                "found": found[i],
                "reading": result.summary["reading"].iat[i],
                "effect": effects[i],
                "ics": ics,
                "tcav": _over_null(tcav, result.scores.null_tcav[i], (0, 1)),
                "effectSpread": _dots(result.rows[i].effect.local),
                "spread": _dots(scores[:, i]),
                "edit": result.rows[i].effect.evidence == "measured",
                "mapNote": map_caveat(result, i),
            }
            for i, (name, ics, tcav) in enumerate(rows)
        ],
        "coverage": coverage_sentence(result, None),
        "notes": list(note_sentences(result.notes, CONCEPT_CAVEATS)),
        "tcavNote": tcav_caveat(result),
        "orders": [order(result, i) if 6 * n * (i + 1) <= _ORDER_BYTES else None for i in range(2 + scores.shape[1])],
        "mistakes": None
        if labels is None
        else packed(examples.index[(labels >= 0) & (labels != examples["predicted"])]),
        "items": [item(result, i, previews, bare=partial) for i in sorted(carried) if i < len(previews)],
    }
    return plain(shown)


def scored(result: ConceptRecord, index: int, bare: bool = False) -> Scored:
    """A `bare` one is only for its regions, and has no scores."""
    row = result.examples.iloc[index]
    label, findings = int(row.get("label", -1)), result.regions
    return {
        "index": index,
        "name": row["name"],
        "predicted": row["predicted"],
        "label": None if label < 0 else label,
        "value": row["probability"],
        "coverage": "" if bare else coverage_sentence(result, index),
        "scores": [] if bare else ics_scores(result, index),
        "effects": [] if bare else effect_scores(result, index),
        "regions": [region_of(finding, index) if finding else None for finding in findings],
        "words": next((list(one.maps[index].words) for one in findings if one and one.unit == "word"), None),
    }


def item(result: ConceptRecord, index: int, previews: Sequence[Preview], bare: bool = False) -> ConceptItem:
    return {**scored(result, index, bare), "preview": previews[index]}


def after(result: ConceptRecord, example: int, concept: int) -> Preview:
    previews = result.rows[concept].previews
    if example >= len(previews):
        raise ValueError(f"A saved result shows its edits for the first {len(previews)} examples only.")
    return previews[example]


def detail(
    result: ConceptRecord, index: int, previews: Sequence[Preview], among: Container[int] | None = None
) -> ConceptDetail:
    """`among` holds the examples that it may show, if not all."""
    encoded = encoded_words(result, index)
    strength = result.strength(index)
    ranked = [] if np.isnan(strength).any() else np.argsort(-strength, kind="stable").tolist()
    ranked = [example for example in ranked if among is None or example in among]
    shown = max(1, min(_EXTREMES, len(ranked) // 2))
    cosines = pd.Series(result.scores.similarity[index], result.names).drop(result.summary.index[index]).dropna()

    def examples(positions: list[int]) -> list[Item]:
        return [{"index": i, "name": result.examples["name"].iat[i], "preview": previews[i]} for i in positions]

    return {
        "items": [result.scores.previews[index][i] for i in range(len(result.scores.previews[index]))],
        "negatives": [
            result.scores.negative_previews[index][i] for i in range(len(result.scores.negative_previews[index]))
        ],
        "distinctions": result.scores.distinctions[index],
        "effect": effect_details(result, index),
        "noIcs": no_ics_sentence(result, index),
        "encoded": encoded and _over_null(encoded, result.scores.null_auc[index]),
        "stability": stability_sentence(result, index),
        "most": examples(ranked[:shown]),
        "least": examples(ranked[::-1][:shown]),
        "cosines": [
            {"name": name, "value": value, "alike": bool(abs(value) > ALIKE)}
            for name, value in cosines.sort_values(key=np.abs, ascending=False).items()
        ],
    }


def grid(results: Mapping[str, ConceptRecord]) -> list[GridColumn]:
    """A column for each layer: its own scores and verdicts, and which survive correction over the whole grid."""
    survives = pd.concat(
        {layer: record.summary["verdict"] for layer, record in corrected_over_layers(results).items()}
    ).isin(SIGNIFICANT)
    return [
        {
            "layer": layer,
            "cells": [
                {**_score(reading), "survives": survives[layer, name]}
                for name, reading in zip(result.summary.index, ics_words(result, None), strict=True)
            ],
        }
        for layer, result in results.items()
    ]


def table(result: ConceptRecord) -> pd.DataFrame:
    """The class's rows, then each example's."""
    local = result.local.reset_index().join(result.examples["name"], on="example").astype({"example": object})
    local["evidence"] = result.summary["evidence"].loc[local["concept"]].to_numpy()
    overall = result.summary.reset_index().assign(example="all", name="")
    if any(result.regions):
        own = Discovery(result).summary.rename(columns={"p_adjusted": "effect_p_adjusted", "verdict": "effect_verdict"})
        overall = overall.join(own.drop(columns=overall.columns, errors="ignore"), on="concept")
        missing = np.full(len(result.examples), np.nan)
        local["control"] = np.column_stack(
            [missing if effect.control is None else effect.control for effect in result.effects]
        ).ravel()
    rows = pd.concat([overall, local], ignore_index=True)
    settings = {
        "class": result.settings["target_name"],
        **{key: result.settings[key] for key in ("layer", "baseline", "quantity")},
    }
    first = ["example", "name", "concept"]
    return rows[[*first, *rows.columns.drop(first)]].assign(**settings)
