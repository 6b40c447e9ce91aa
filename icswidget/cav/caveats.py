"""What a reader should know before trusting an ICS or an estimated effect."""

import math
from collections.abc import Iterator
from enum import auto

import numpy as np
import pandas as pd

from icswidget.cav.bank import ConceptBank
from icswidget.cav.baselines.base import Baseline, ConceptRemoval
from icswidget.cav.baselines.inputs import AVERAGE_ACTIVATION, MEAN, MEDIAN
from icswidget.cav.integration import TOLERANCE
from icswidget.cav.options import Fitting, ScoreOptions
from icswidget.cav.score_tables import ScoreAccumulator
from icswidget.cav.scorer import Scorer
from icswidget.effects.effect import Verdict
from icswidget.effects.paired import nulls_needed
from icswidget.effects.result import Caveat, CaveatKind, Note
from icswidget.models.outputs import Versus
from icswidget.support.progress import warn
from icswidget.support.statistics import Array

ALIKE = 0.9  # the cosine above which two concepts are nearly the same
_NAMED_PAIRS = 3  # of such concepts
_ATYPICAL = 0.2  # between the probability at a baseline and that of the negatives that it stands for
_UNIFORM = 1e-4  # how far from uniform the max_entropy baseline's probabilities may be
_SATURATED = 0.49  # the distance of a probability from a half
_LEAST_CHANGE = 0.01  # in the probability, from the baseline to the examples


class CavCaveat(CaveatKind):
    LOST_TO_CORRECTION = auto()
    NO_LABELS = auto()
    HIDDEN_BY_LABEL = auto()
    OUTSIDE_ANNOTATED = auto()
    WHOLE_MODEL = auto()
    BYPASSED = auto()
    ROUGH_INTEGRAL = auto()
    APPROXIMATE_ENTROPY = auto()
    BASELINE_ADDS = auto()
    SATURATED = auto()
    LITTLE_TO_EXPLAIN = auto()
    ATYPICAL_BASELINE = auto()
    HOLDS_EXAMPLES = auto()
    EMPTY_PROBES = auto()
    NO_ICS = auto()
    ALIKE = auto()
    MORE_ALIKE = auto()
    NEEDS_LAYER = auto()
    PRESENCE_GUESSED = auto()
    ONE_SHIFT = auto()
    NONE_FOUND = auto()
    COLUMNS_SCREENED = auto()
    SHUFFLED_WITHIN = auto()


def warn_of_few_permutations(fitting: Fitting, scorer: Scorer, together: int, options: ScoreOptions) -> list[str]:
    tests = together * len(scorer.scored)
    nulls = fitting.nulls
    needed = nulls_needed(tests, options.alpha, options.correction)
    # A concept from a file gets no further nulls, as its items are gone.
    cut_short = any(len(own.weights.null) < needed and own.beats_first_nulls(nulls) for own in scorer.scored)
    if needed <= nulls or (needed <= fitting.nulls_for(tests, options.alpha, options.correction) and not cut_short):
        return []
    alone = " on its own" if options.correction == "bh" else ""
    message = (
        f"Too few permutations: with {nulls} null CAVs and {tests} tests, none can be significant{alone} at "
        f"{options.alpha:g}. Use permutations={math.ceil(needed / fitting.bootstraps)} or more."
    )
    return [warn(message)]


def about_correction(summary: pd.DataFrame, alpha: float) -> Iterator[Caveat]:
    is_lost = (summary["encoded_p"] <= alpha) & (summary["verdict"] == Verdict.NOT_ENCODED)
    if is_lost.any():
        yield CavCaveat.LOST_TO_CORRECTION.of(concepts=list(summary.index[is_lost]), among=len(summary))


def about_run(scorer: Scorer, totals: ScoreAccumulator) -> Iterator[Caveat]:
    if not scorer.scored:
        return
    raw = scorer.adapter.kind == "raw"
    if totals.whole_model:
        yield CavCaveat.WHOLE_MODEL.of()
    elif scorer.head.plan.kept and scorer.head.site.call.bypassed:
        yield CavCaveat.BYPASSED.of()

    probability = totals.per_example("probability")
    change = np.abs(probability - totals.per_example("baseline_probability"))
    error = totals.per_example("integration_error")
    allowed = TOLERANCE * change if raw else TOLERANCE
    if rough := int((error > allowed + 1e-9).sum()):
        yield CavCaveat.ROUGH_INTEGRAL.of(error=float(error.max()), rough=rough, examples=len(error))

    unevenness = float(totals.per_example("unevenness").max())
    if totals.searched or unevenness > _UNIFORM:
        yield CavCaveat.APPROXIMATE_ENTROPY.of(unevenness=unevenness)
    if isinstance(scorer.baseline, ConceptRemoval):
        if (totals.column("presence") < 0).any():
            yield CavCaveat.BASELINE_ADDS.of()
        if not raw and np.median(np.abs(probability - 0.5)) > _SATURATED:
            yield CavCaveat.SATURATED.of()
    elif not raw and change.mean() < _LEAST_CHANGE:
        yield CavCaveat.LITTLE_TO_EXPLAIN.of()


def about_baseline(bank: ConceptBank, scorer: Scorer, totals: ScoreAccumulator, baseline: Baseline) -> Iterator[Caveat]:
    outputs = bank.negatives.mean_output if bank.negatives else None
    if outputs is None or baseline not in (AVERAGE_ACTIVATION, MEAN, MEDIAN):
        return
    if scorer.adapter.kind == "raw" or isinstance(scorer.target, Versus):
        return
    start = float(totals.per_example("baseline_probability").mean())
    usual = float(outputs[scorer.target])
    if abs(start - usual) > _ATYPICAL:
        yield CavCaveat.ATYPICAL_BASELINE.of(start=start, usual=usual)


def about_concepts(bank: ConceptBank, scorer: Scorer, totals: ScoreAccumulator) -> Iterator[Note]:
    explained = set(totals.hex_identities)
    for (name, concept), directions in zip(bank.concepts.items(), scorer.directions, strict=True):
        warnings = directions.notes if directions else ()
        for warning in (*warnings, *concept.definition.notes):
            yield f"The concept {name!r} {warning}"
        if not directions:
            continue
        shared = len(explained.intersection(concept.items.identities))
        if shared and not concept.definition.attribute:
            yield CavCaveat.HOLDS_EXAMPLES.of(concept=name, shared=shared)
        if directions.probes and directions.probes.empty:
            yield CavCaveat.EMPTY_PROBES.of(concept=name, empty=directions.probes.empty)


def about_similarity(bank: ConceptBank, cosines: Array) -> Iterator[Caveat]:
    names = list(bank.concepts)
    # The two categories of one column are opposite by definition.
    attributes = [concept.definition.attribute for concept in bank.concepts.values()]
    columns = [(attribute.table, attribute.column) if attribute else object() for attribute in attributes]
    pairs = [(i, j) for i, j in np.argwhere(np.triu(np.abs(cosines) > ALIKE, 1)) if columns[i] != columns[j]]
    for i, j in pairs[:_NAMED_PAIRS]:
        yield CavCaveat.ALIKE.of(first=names[i], second=names[j], cosine=float(cosines[i, j]))
    if len(pairs) > _NAMED_PAIRS:
        yield CavCaveat.MORE_ALIKE.of(pairs=len(pairs) - _NAMED_PAIRS)
