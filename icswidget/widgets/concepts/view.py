"""A concept result in the shapes that the front end draws. It computes no statistic and writes no sentence."""

import uuid
from collections.abc import Container, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from icswidget.api.discover import Discovery
from icswidget.cav.baselines import BASELINES
from icswidget.cav.caveats import ALIKE
from icswidget.data.display import Preview
from icswidget.discovery.regions import ConceptRegions
from icswidget.effects.effect import SIGNIFICANT, Effect, Evidence
from icswidget.explaining.record import ConceptRecord, corrected_over_layers
from icswidget.report import concepts as wording
from icswidget.report.captions import edited_caption, how_to_read_concepts
from icswidget.report.caveats import CONCEPT_CAVEATS
from icswidget.report.concepts import ScoreWords
from icswidget.report.notes import note_sentences
from icswidget.support.statistics import Array
from icswidget.widgets.concepts import protocol
from icswidget.widgets.concepts.protocol import Choices, ConceptState, Score
from icswidget.widgets.protocol import Item, ReadRequest
from icswidget.widgets.wire import MOST_FETCHED, PAGE, packed, plain

_MOST_DOTS = 60  # under a bar; past this, they are quantiles
_ORDER_BYTES = 300_000  # sort orders past this are fetched when chosen
_BYTES_PER_POSITION = 6  # four, in base64
_COMMON_ORDERS = 2  # those that come before the concepts' own
_EXTREMES = 4  # examples with the most of a concept, and with the least
_BEST = {"cell": 5, "word": 3, "column": 3}  # examples in a discovered concept's row
_LIKELY_CLASSES = 8
_NULL_BINS = 20
_FLAT = 1e-12  # a null that is no wider than this has no shape


def _score(reading: ScoreWords) -> Score:
    return {
        "value": reading.value,
        "range": _if_finite(reading.interval),
        "chance": _if_finite(reading.chance),
        "verdict": reading.verdict,
        "words": reading.words,
        "sentence": reading.sentence,
    }


def _if_finite(interval: tuple[float, float] | None) -> tuple[float, float] | None:
    return interval if interval and np.isfinite(interval).all() else None


def _over_null(reading: ScoreWords, null: Array, bounds: tuple[float, float] | None = None) -> Score:
    score = _score(reading)
    if not np.isnan(null).any():
        low, high = bounds or np.percentile(null, [0.5, 99.5])
        counts = np.histogram(null, _NULL_BINS, (low, high))[0] if high - low > _FLAT else np.ones(1)
        score["shape"] = {"range": (low, high), "heights": (counts / max(1, counts.max())).round(2).tolist()}
    return score


def effect_scores(record: ConceptRecord, example: int | None) -> list[Score]:
    scores = []
    readings = wording.effect_words(record, example)
    for reading, effect, regions in zip(readings, record.effects, record.regions, strict=True):
        score = _score(reading)
        score["rough"] = effect.evidence is Evidence.UNADJUSTED
        if regions:
            score["control"] = _control(effect, example)
        scores.append(score)
    return scores


def _control(effect: Effect, example: int | None) -> float:
    return effect.mean_control if example is None or effect.control is None else effect.control[example]


def ics_scores(record: ConceptRecord, example: int | None) -> list[Score]:
    """Those of the class come with the shape of their null."""
    readings = wording.ics_words(record, example)
    if example is None:
        return [_over_null(reading, null) for reading, null in zip(readings, record.scores.null_ics, strict=True)]
    return [_score(reading) for reading in readings]


def region_of(regions: ConceptRegions, index: int) -> protocol.Region:
    units = regions.units(index)
    return {"input": regions.input, "shape": list(units.shape), "inside": "".join(map(str, units.ravel().astype(int)))}


def _by_example(record: ConceptRecord, score: str) -> Array:
    return record.local[score].to_numpy().reshape(len(record.examples), -1)


def _dots(values: Array) -> list[float]:
    values = values[np.isfinite(values)]
    if len(values) > _MOST_DOTS:
        values = np.quantile(values, np.linspace(0, 1, _MOST_DOTS))
    return values.tolist()


def _order(record: ConceptRecord, which: int) -> str:
    """Sort the examples from the highest: 0 by probability, 1 by distance from the usual scores, then by concept."""
    scores = np.nan_to_num(_by_example(record, record.leading_score))
    if which == 0:
        values = record.examples["probability"].to_numpy()
    elif which == 1:
        values = np.linalg.norm(scores - np.median(scores, 0), axis=1)
    else:
        values = scores[:, which - _COMMON_ORDERS]
    return packed(np.argsort(-values, kind="stable"))


def _orders(record: ConceptRecord) -> list[str | None]:
    room = _ORDER_BYTES // (_BYTES_PER_POSITION * len(record.examples))
    return [_order(record, which) if which < room else None for which in range(_COMMON_ORDERS + len(record.rows))]


def missing_orders(record: ConceptRecord, state: ConceptState) -> dict[str, str]:
    """Answer the requests for the orders that a state had no room for."""
    return {f"order/{which}": _order(record, which) for which, order in enumerate(state["orders"]) if order is None}


def _found_facts(record: ConceptRecord, concept: int) -> protocol.FoundFacts | None:
    described = wording.found_wording(record, concept)
    if described is None:
        return None
    regions = described.regions
    return {
        "best": regions.best(_BEST[regions.unit]),
        "facts": described.facts(),
        "unstable": described.is_unstable,
        "kept": regions.concept.kept,
        "suggestion": regions.concept.suggestion,
        "columns": regions.columns,
    }


def _rows(record: ConceptRecord) -> list[protocol.ConceptRow]:
    effects = effect_scores(record, None)
    ics = ics_scores(record, None)
    tcav = wording.tcav_words(record)
    local_ics = _by_example(record, "ics")
    return [
        {
            "name": row.name,
            "found": _found_facts(record, concept),
            "reading": record.summary["reading"].iat[concept],
            "effect": effects[concept],
            "ics": ics[concept],
            "tcav": _over_null(tcav[concept], record.scores.null_tcav[concept], (0, 1)),
            "effectSpread": _dots(row.effect.local),
            "spread": _dots(local_ics[:, concept]),
            "edit": edited_caption(row) if row.effect.is_measured else None,
            "mapNote": wording.map_caveat(record, concept),
        }
        for concept, row in enumerate(record.rows)
    ]


def _mistakes(examples: pd.DataFrame) -> str | None:
    if "label" not in examples:
        return None
    labels = examples["label"]
    return packed(examples.index[(labels >= 0) & (labels != examples["predicted"])])


def state(
    record: ConceptRecord,
    previews: Sequence[Preview],
    choices: Choices,
    *,
    live: bool,
    example: int | None,
    partial: bool = False,
) -> ConceptState:
    """It carries the first page of the examples that have previews, the one selected, and concepts' best."""
    settings = record.settings
    rows = _rows(record)
    carried = {index for row in rows if row["found"] for index in row["found"]["best"]}
    if not partial:
        carried |= {*range(PAGE), example or 0}
    # These are the same for every target, or the list would jump.
    likely = record.examples["predicted"].value_counts().index[:_LIKELY_CLASSES]
    shown: ConceptState = {
        **choices,
        "kind": "concepts",
        "partial": partial,
        "held": None,
        "key": uuid.uuid4().hex,
        "live": live,
        "count": len(record.examples),
        "target": settings["target"],
        "layer": settings["layer"],
        "baseline": settings["baseline"],
        "quantity": settings["quantity"],
        "classes": list(record.class_names),
        "likely": list(likely),
        "leading": record.leading_score,
        "guide": cast(protocol.Guide, wording.guide(record)),
        "howToRead": how_to_read_concepts(record),
        "removed": None,
        "rows": rows,
        "coverage": wording.coverage_sentence(record, None),
        "notes": list(note_sentences(record.notes, CONCEPT_CAVEATS)),
        "tcavNote": wording.tcav_caveat(record),
        "orders": _orders(record),
        "mistakes": _mistakes(record.examples),
        "items": [item(record, index, previews, bare=partial) for index in sorted(carried) if index < len(previews)],
    }
    return plain(shown)


def fixed_choices(record: ConceptRecord) -> Choices:
    """Offer nothing but the result's own settings."""
    baseline = record.settings["baseline"]
    label = next((known.label for known in BASELINES if known.name == baseline), baseline)
    return {
        "layers": [{"name": record.settings["layer"], "cost": None}],
        "baselines": [{"value": baseline, "label": label}],
        "mapLayer": None,
        "noMap": None,
        "accepts": None,
        "edits": None,
        "finding": None,
        "phrases": None,
    }


def stored_state(record: ConceptRecord, previews: Sequence[Preview], partial: bool = False) -> ConceptState:
    """Describe a result that has no model behind it, and so offers no other settings."""
    return state(record, previews, fixed_choices(record), live=False, example=0, partial=partial)


def read(record: ConceptRecord, previews: Sequence[Preview], request: ReadRequest[Any]) -> Any:
    """Answer a request that needs no model. An audit answers these for each of its classes."""
    match request:
        case protocol.ConceptPage(of):
            return [item(record, index, previews) for index in of[:MOST_FETCHED]]
        case protocol.Order(of):
            return _order(record, of)
        case protocol.Detail(of):
            return detail(record, of, previews)
        case protocol.After((example, concept)):
            edited = record.rows[concept].previews
            if example >= len(edited):
                raise ValueError(f"A saved result shows its edits for the first {len(edited)} examples only.")
            return edited[example]


def scored(record: ConceptRecord, index: int, bare: bool = False) -> protocol.Scored:
    """Describe an example. A `bare` one is only for its regions, and has no scores."""
    row = record.examples.iloc[index]
    label = int(row.get("label", -1))
    on_words = next((regions for regions in record.regions if regions and regions.unit == "word"), None)
    return {
        "index": index,
        "name": row["name"],
        "predicted": row["predicted"],
        "label": None if label < 0 else label,
        "value": row["probability"],
        "coverage": "" if bare else wording.coverage_sentence(record, index),
        "scores": [] if bare else ics_scores(record, index),
        "effects": [] if bare else effect_scores(record, index),
        "regions": [region_of(regions, index) if regions else None for regions in record.regions],
        "words": list(on_words.maps[index].words) if on_words else None,
    }


def item(record: ConceptRecord, index: int, previews: Sequence[Preview], bare: bool = False) -> protocol.ConceptItem:
    return {**scored(record, index, bare), "preview": previews[index]}


def first_previews(previews: Sequence[Preview], most: int | None = None) -> list[Preview]:
    """They are read by position, since iterating over lazy previews caches none and warns of lost items."""
    return [previews[index] for index in range(len(previews))[:most]]


def detail(
    record: ConceptRecord, concept: int, previews: Sequence[Preview], among: Container[int] | None = None
) -> protocol.ConceptDetail:
    """Describe one concept. `among` holds the examples that it may show, if not all."""
    scores = record.scores
    encoded = wording.encoded_words(record, concept)
    strength = record.strength(concept)
    ranked = [] if np.isnan(strength).any() else np.argsort(-strength, kind="stable").tolist()
    ranked = [example for example in ranked if among is None or example in among]
    count = max(1, min(_EXTREMES, len(ranked) // 2))
    cosines = pd.Series(scores.similarity[concept], record.names).drop(record.names[concept]).dropna()

    def examples(positions: list[int]) -> list[Item]:
        return [{"index": i, "name": record.examples["name"].iat[i], "preview": previews[i]} for i in positions]

    return {
        "items": first_previews(scores.previews[concept]),
        "negatives": first_previews(scores.negative_previews[concept]),
        "distinctions": scores.distinctions[concept],
        "effect": wording.effect_details(record, concept),
        "noIcs": wording.no_ics_sentence(record, concept),
        "encoded": _over_null(encoded, scores.null_auc[concept]) if encoded else None,
        "stability": wording.stability_sentence(record, concept),
        "most": examples(ranked[:count]),
        "least": examples(ranked[::-1][:count]),
        "cosines": [
            {"name": name, "value": value, "alike": bool(abs(value) > ALIKE)}
            for name, value in cosines.sort_values(key=np.abs, ascending=False).items()
        ],
    }


def grid(records: Mapping[str, ConceptRecord]) -> list[protocol.GridColumn]:
    """Give each layer's own scores and verdicts, and which of them survive correction over the whole grid."""
    corrected = corrected_over_layers(records)
    columns: list[protocol.GridColumn] = []
    for layer, record in records.items():
        survives = corrected[layer].summary["verdict"].isin(SIGNIFICANT)
        readings = zip(record.summary.index, wording.ics_words(record, None), strict=True)
        cells: list[protocol.GridCell] = [{**_score(reading), "survives": survives[name]} for name, reading in readings]
        columns.append({"layer": layer, "cells": cells})
    return columns


def table(record: ConceptRecord) -> pd.DataFrame:
    """Make the table to export: the class's rows, then each example's."""
    local = record.local.reset_index().join(record.examples["name"], on="example").astype({"example": object})
    local["evidence"] = record.summary["evidence"].loc[local["concept"]].to_numpy()
    overall = record.summary.reset_index().assign(example="all", name="")
    if any(record.regions):
        renamed = {"p_adjusted": "effect_p_adjusted", "verdict": "effect_verdict"}
        checks = Discovery(record).summary.rename(columns=renamed)
        overall = overall.join(checks.drop(columns=overall.columns, errors="ignore"), on="concept")
        missing = np.full(len(record.examples), np.nan)
        controls = [missing if effect.control is None else effect.control for effect in record.effects]
        local["control"] = np.column_stack(controls).ravel()
    rows = pd.concat([overall, local], ignore_index=True)
    settings = {key: record.settings[key] for key in ("layer", "baseline", "quantity")}
    first = ["example", "name", "concept"]
    return rows[[*first, *rows.columns.drop(first)]].assign(**{"class": record.settings["target_name"]}, **settings)
