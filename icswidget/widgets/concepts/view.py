"""A concept result in the shapes that the front end draws. It computes no statistic and writes no sentence."""

import uuid
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from icswidget.cav.baselines import BASELINES
from icswidget.cav.caveats import ALIKE
from icswidget.data.display import Preview
from icswidget.data.previews import whole_text
from icswidget.discovery.regions import ConceptRegions
from icswidget.effects.effect import SIGNIFICANT, Effect, Evidence
from icswidget.explaining.record import ConceptRecord, corrected_over_layers
from icswidget.explaining.untested import is_measurable
from icswidget.report import concepts as wording
from icswidget.report.captions import edited_caption, how_to_read_concepts
from icswidget.report.caveats import CONCEPT_CAVEATS
from icswidget.report.concepts import ScoreWords
from icswidget.report.notes import note_sentences
from icswidget.report.rankings import ScoreName, ranking, unranked
from icswidget.report.titles import title_of
from icswidget.support.statistics import Array
from icswidget.widgets.concepts import protocol
from icswidget.widgets.concepts.orders import best_examples, by_example, order, orders
from icswidget.widgets.concepts.protocol import Choices, ConceptState, Score
from icswidget.widgets.differences import text_pieces
from icswidget.widgets.protocol import Item, ReadRequest
from icswidget.widgets.wire import MOST_FETCHED, PAGE, packed, plain

_MOST_DOTS = 60  # under a bar; past this, they are quantiles
_EXTREMES = 4  # examples with the most of a concept, and with the least
_PICTURES = 3  # in a row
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


def _dots(values: Array) -> list[float]:
    values = values[np.isfinite(values)]
    if len(values) > _MOST_DOTS:
        values = np.quantile(values, np.linspace(0, 1, _MOST_DOTS))
    return values.tolist()


def _found_facts(record: ConceptRecord, concept: int) -> protocol.FoundFacts | None:
    described = wording.found_wording(record, concept)
    if described is None:
        return None
    regions = described.regions
    return {
        "facts": described.facts(),
        "unstable": described.is_unstable,
        "kept": regions.concept.kept,
        "suggestion": regions.concept.suggestion,
    }


def _own_pictures(record: ConceptRecord, concept: int) -> list[Preview]:
    """A row has no room for a text or for cells."""
    previews = first_previews(record.scores.previews[concept], _PICTURES)
    return [preview for preview in previews if "image" in preview or "trace" in preview]


def rankings(
    record: ConceptRecord, partial: bool = False, cues: Container[str] = (), flags: Container[str] = ()
) -> protocol.Rankings:
    axes = wording.guide(record)

    def by(score: ScoreName) -> protocol.Ranking:
        answer, sections = unranked(record) if partial else ranking(record, score, cues, flags)
        listed: list[protocol.Section] = [
            {"heading": heading, "rows": rows, "minor": minor} for heading, rows, minor in sections
        ]
        return {"answer": answer, "axis": axes[score], "sections": listed}

    return {"effect": by("effect"), "ics": by("ics"), "tcav": by("tcav")}


def _rows(record: ConceptRecord) -> list[protocol.ConceptRow]:
    effects = effect_scores(record, None)
    ics = ics_scores(record, None)
    tcav = wording.tcav_words(record)
    local_ics = by_example(record, "ics")
    return [
        {
            "name": row.name,
            "title": title_of(row.name, regions),
            "found": _found_facts(record, concept),
            "best": best_examples(record, concept, _PICTURES, edited=True),
            "pictures": _own_pictures(record, concept),
            "columns": regions.columns if regions else list(row.columns),
            "measurable": is_measurable(row),
            "reading": record.summary["reading"].iat[concept],
            "effect": effects[concept],
            "ics": ics[concept],
            "tcav": _over_null(tcav[concept], record.scores.null_tcav[concept], (0, 1)),
            "effectSpread": _dots(row.effect.local),
            "spread": _dots(local_ics[:, concept]),
            "edit": edited_caption(row) if row.effect.is_measured else None,
            "mapNote": wording.map_caveat(record, concept),
        }
        for concept, (row, regions) in enumerate(zip(record.rows, record.regions, strict=True))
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
    """It carries the examples that are first on show, as far as they have previews."""
    settings = record.settings
    rows = _rows(record)
    ranked = rankings(record, partial)
    sortings = orders(record)
    carried = {index for row in rows if row["found"] for index in row["best"]}
    if not partial:
        key = f"{record.leading_score}/{ranked[record.leading_score]['sections'][0]['rows'][0]}"
        first_page = order(record, key)[:PAGE] if key in sortings else range(PAGE)
        carried |= {*first_page, *(index for row in rows for index in row["best"][:1]), example or 0}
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
        "subject": wording.wording_of(record).subject,
        "layer": settings["layer"],
        "baseline": settings["baseline"],
        "foundIn": list(dict.fromkeys(regions.concept.dictionary.layer for regions in record.regions if regions)),
        "quantity": settings["quantity"],
        "classifies": not record.rules.raw,
        "classes": list(record.class_names),
        "likely": list(likely),
        "leading": record.leading_score,
        "rankings": ranked,
        "howToRead": how_to_read_concepts(record),
        "removed": None,
        "rows": rows,
        "coverage": wording.coverage_sentence(record, None),
        "notes": list(note_sentences(record.notes, CONCEPT_CAVEATS)),
        "tcavNote": wording.tcav_caveat(record),
        "orders": sortings,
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
    return state(record, previews, fixed_choices(record), live=False, example=None, partial=partial)


def read(record: ConceptRecord, previews: Sequence[Preview], request: ReadRequest[Any]) -> Any:
    """Answer a request that needs no model. An audit answers these for each of its classes."""
    match request:
        case protocol.ConceptPage(of):
            return [item(record, index, previews) for index in of[:MOST_FETCHED]]
        case protocol.Order(of):
            return packed(order(record, of))
        case protocol.Detail(of):
            return detail(record, of, previews)
        case protocol.After((example, concept)):
            return changed(previews, record.rows[concept].previews, example)


def changed(previews: Sequence[Preview], edited: Sequence[Preview], example: int) -> protocol.Changed | None:
    """Show an example as an edit leaves it. A saved result can do so for its first few only."""
    if example >= len(edited):
        return None
    before, after = whole_text(previews, example), whole_text(edited, example)
    pieces = None if before is None or after is None or before == after else text_pieces(before, after)
    return {"preview": edited[example], "pieces": pieces}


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
