"""The files of `intervene`, `explain` and `discover`: what is kept of a record, and how its parts must fit."""

from collections.abc import Sequence

import pandas as pd

from icswidget.cav.item_effects.question import Basis
from icswidget.cav.record import CavScores
from icswidget.cav.score_tables import BASELINE_COLUMNS
from icswidget.effects.edits import InterventionRecord
from icswidget.effects.effect import PREVIEWS_KEPT, EffectRow, MissingReason, Verdict
from icswidget.explaining.record import ConceptRecord
from icswidget.storage.checks import FLOAT, INTEGER, TEXT, require, require_array, require_table
from icswidget.storage.files import FileKind
from icswidget.support import limits

_SCORES = ["ics", "ics_low", "ics_high", "null_low", "null_high", "p_value", "p_adjusted", "presence", "sensitivity"]
_EFFECT = {"concept": TEXT, "effect": FLOAT, "effect_low": FLOAT, "effect_high": FLOAT}
_EXAMPLE = {"example": INTEGER, "name": TEXT, "predicted": INTEGER, "probability": FLOAT}


def in_saved_order(
    names: Sequence[str], summary: pd.DataFrame, local: pd.DataFrame, examples: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Put the tables in the order of the record's arrays, even if the user has sorted them in place."""
    concepts = pd.Index(names, name="concept")
    examples = examples.sort_index()
    return summary.loc[concepts], local.reindex(pd.MultiIndex.from_product([examples.index, concepts])), examples


def saved_rows(rows: Sequence[EffectRow], previews: int) -> list[EffectRow]:
    """Keep a few of each row's changed examples, and of its outputs only the falls."""
    return [row.with_previews(previews).replace(effect=row.effect.replace(after=None)) for row in rows]


def aligned(record: ConceptRecord) -> ConceptRecord:
    summary, local, examples = in_saved_order(record.names, record.summary, record.local, record.examples)
    return record.replace(summary=summary, local=local, examples=examples)


def for_saving(record: ConceptRecord, previews: int = PREVIEWS_KEPT) -> ConceptRecord:
    return aligned(record).replace(rows=saved_rows(record.rows, previews))


def _require_rows(rows: Sequence[EffectRow], summary: pd.DataFrame, examples: pd.DataFrame) -> None:
    n = len(examples)
    require(n and examples.index.equals(pd.RangeIndex(n)), "the number of examples")
    require(rows and [row.name for row in rows] == list(summary.index), "the list of concepts")
    if "reading" in summary:
        require_table(summary, "summary", ["concept"], {"reading": TEXT})
    for row in rows:
        effect = row.effect
        require(effect.after is None, "an effect")
        for array in (effect.local, effect.has, effect.control, effect.annotated):
            if array is not None:
                require_array(array, "an effect", n)
        require(row.basis is None or row.basis.kind in list(Basis), "an effect")
        if effect.missing_reason:
            require(
                isinstance(effect.missing_reason, str) or effect.missing_reason.kind in list(MissingReason), "an effect"
            )


def _check_intervention(record: InterventionRecord) -> None:
    require_table(record.summary, "summary", ["concept"], {**_EFFECT, "p_adjusted": FLOAT, "changed": FLOAT})
    require_table(record.local, "local", ["example", "concept"], {"effect": FLOAT})
    require_table(record.examples, "examples", ["example"], _EXAMPLE)
    require(len(record.local) == len(record.examples) * len(record.summary), "the length of local")
    _require_rows(record.rows, record.summary, record.examples)


def _require_tables(record: ConceptRecord) -> None:
    summary, local, examples = record.summary, record.local, record.examples
    of_class = dict.fromkeys([*_SCORES, "tcav", "tcav_p", "auc", "encoded_p", "encoded_p_adjusted"], FLOAT)
    require_table(summary, "summary", ["concept"], {**_EFFECT, **of_class, "verdict": TEXT, "evidence": TEXT})
    of_example = dict.fromkeys([*_SCORES, "cs", "effect"], FLOAT)
    require_table(local, "local", ["example", "concept"], {**of_example, "concept": TEXT, "verdict": TEXT})
    classes = ["predicted", "label"] if "label" in examples else ["predicted"]
    columns = {**_EXAMPLE, **dict.fromkeys(classes, INTEGER), **dict.fromkeys(BASELINE_COLUMNS, FLOAT)}
    require_table(examples, "examples", ["example"], columns)
    _require_rows(record.rows, summary, examples)
    require(len(local) == len(examples) * len(summary), "the length of local")
    require(local.index.equals(pd.MultiIndex.from_product([examples.index, summary.index])), "the index of local")
    require(all(table["verdict"].isin(list(Verdict)).all() for table in (summary, local)), "a verdict")
    require(max(record.settings["target"], examples[classes].max(axis=None)) < len(record.class_names), "a class")
    require(examples["predicted"].min() >= 0, "a class")
    destinations = filter(None, (row.effect.destination for row in record.rows))
    require(all(destination.target < len(record.class_names) for destination in destinations), "a class")


def _require_scores(scores: CavScores, record: ConceptRecord) -> None:
    concepts = len(scores.names)
    require(set(scores.names) <= set(record.names), "the list of scored concepts")
    for entries in (scores.previews, scores.negative_previews, scores.distinctions):
        require(len(entries) == concepts, "the number of previews")
    cavs = record.settings["bootstraps"]
    for array in (scores.ics, scores.tcav, scores.auc):
        require_array(array, "an array of draws", concepts, cavs)
    for array in (scores.null_ics, scores.null_tcav, scores.null_auc):
        require_array(array, "an array of null draws", concepts, cavs * record.settings["permutations"])
    require_array(scores.similarity, "similarity", concepts, concepts)
    require_array(scores.strength, "strength", concepts, len(record.examples))
    require_array(scores.tcav_p_adjusted, "tcav_p_adjusted", concepts)
    require_array(scores.stability, "stability", concepts)


def check_concepts(record: ConceptRecord) -> None:
    _require_tables(record)
    n = len(record.examples)
    require(len(record.previews) == n, "the number of examples")
    require(len(record.no_ics) == len(record.regions) == len(record.rows), "the number of concepts")
    require(all(len(regions.maps) == n for regions in record.regions if regions), "the number of regions")
    require(record.settings["bootstraps"] * (1 + record.settings["permutations"]) <= limits.CAVS, "the number of CAVs")
    if record.cav_scores:
        _require_scores(record.cav_scores, record)


INTERVENTION = FileKind("intervention result", InterventionRecord, _check_intervention)
CONCEPT_RESULT = FileKind("concept result", ConceptRecord, check_concepts)
DISCOVERY = FileKind("discovery", ConceptRecord, check_concepts)
