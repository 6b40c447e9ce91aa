"""Scoring a bank's concepts on some examples: their ICS against its null, and their estimated effects."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.cav.bank import ConceptBank
from icswidget.cav.baselines.base import Baseline
from icswidget.cav.caveats import about_baseline, about_concepts, about_run, about_similarity, warn_of_few_permutations
from icswidget.cav.directions import Draws, Untested
from icswidget.cav.distinctions import Distinctions
from icswidget.cav.engine import Engine
from icswidget.cav.estimates import LayerEstimator
from icswidget.cav.items import identities_of
from icswidget.cav.options import ScoreOptions
from icswidget.cav.output_estimates import OutputEstimator
from icswidget.cav.record import CavScores
from icswidget.cav.score_tables import (
    BASELINE_COLUMNS,
    PER_EXAMPLE,
    ScoreAccumulator,
    Support,
    encoded_p,
    local_table,
    summary_table,
    untested_tables,
)
from icswidget.cav.scorer import Scorer
from icswidget.data.dataset import Dataset
from icswidget.data.samples import chunks
from icswidget.effects.effect import Effect, Outputs
from icswidget.effects.experiment import outputs_before, target_versus
from icswidget.effects.result import Caveat, Note
from icswidget.effects.runner import layer_predictions
from icswidget.models.layers import NO_LAYER, NO_LAYER_CAUSE
from icswidget.support.progress import track
from icswidget.support.statistics import Array, adjust
from icswidget.support.workers import spread

_LOOKED_AT_FOR_WORKERS = 32  # examples that are run here to choose the class, when workers will run them all
_STEP_PASSES = 100  # an integral is some 50 steps through the head, forwards and backwards


@dataclass(frozen=True, eq=False)
class IcsRun:
    """The scores of the concepts that have items or annotations."""

    target: int
    before: Outputs
    summary: pd.DataFrame  # by concept
    local: pd.DataFrame  # by example and concept
    baseline_columns: pd.DataFrame  # by example
    scores: CavScores
    estimates: Mapping[str, Effect]  # of the annotated concepts
    no_ics: Mapping[str, str]  # the cause, for each concept whose directions could not be found
    warnings: Sequence[str]
    notes: Sequence[Note]
    alike: Sequence[Caveat]  # about concepts that are nearly the same
    totals: ScoreAccumulator | None = None  # a model with no layers has neither this nor `support`
    support: Support | None = None


def gradient_passes(engine: Engine, layer: str, examples: int) -> float:
    """Estimate how many passes' worth of gradients the scores will take."""
    if not engine.bank.scored(layer, engine.progress):
        return 0
    return _STEP_PASSES * engine.torch_model.head(layer).share * examples


def score_concepts(
    engine: Engine,
    examples: Dataset,
    layer: str,
    target: int | None,
    baseline: Baseline,
    options: ScoreOptions,
    together: int,
) -> IcsRun:
    """`layer` is one of the engine's. `together` is how many such results will be corrected together."""
    if layer == NO_LAYER:
        return _estimates_only(engine, examples, target, options)
    bank = engine.bank.with_cavs_only()
    fitting = bank.fitting
    scored = len(bank.scored(layer, engine.progress))
    starts = baseline.resolve(engine, layer, examples) if scored else None
    index = target
    if index is None:
        index = likeliest_class(engine, examples, layer, _LOOKED_AT_FOR_WORKERS if options.executor else len(examples))
    index = target_versus(engine.model, index, options.versus)

    nulls = fitting.nulls_for(scored * together, options.alpha, options.correction)
    directions = bank.directions_with_nulls(layer, nulls, engine.progress)
    encoded = np.array([encoded_p(concept, fitting.nulls) for concept in directions])
    covering = np.flatnonzero(~(adjust(encoded, options.correction) > options.alpha)).tolist()
    cavs = Draws(fitting.bootstraps, fitting.nulls)
    space = bank.spaces[layer]
    scorer = Scorer(engine.torch_model.activations, space, directions, starts, index, options.steps, cavs, covering)

    totals = _accumulate(scorer, examples, options.executor, engine.progress)
    commonest = int(np.bincount(totals.outputs.predicted).argmax())
    if target is None and commonest != index:  # the first examples were not typical
        scorer = replace(scorer, target=target_versus(engine.model, commonest, options.versus))
        totals = _accumulate(scorer, examples, options.executor, engine.progress)

    names = list(bank.concepts)
    auc = _stacked_auc(scorer)
    summary = summary_table(totals, names, auc.real.mean(1), encoded, fitting.nulls, options.alpha, options.correction)
    scores = _cav_scores(bank, scorer, totals, auc, adjust(summary["tcav_p"].to_numpy(), options.correction))
    estimator = LayerEstimator.of(bank, examples, scorer, totals)
    estimates = estimator.effects(engine.progress)
    baseline_columns = pd.DataFrame(totals.examples, columns=PER_EXAMPLE)[BASELINE_COLUMNS]
    return IcsRun(
        target=scorer.target,
        before=totals.outputs,
        summary=summary,
        local=local_table(totals, summary, options.alpha, options.correction),
        baseline_columns=baseline_columns,
        scores=scores,
        estimates=estimates,
        no_ics={name: own.reason for name, own in zip(names, directions, strict=True) if isinstance(own, Untested)},
        warnings=warn_of_few_permutations(fitting, scorer, together, options),
        notes=[
            *estimator.caveats(estimates),
            *about_run(scorer, totals),
            *about_baseline(bank, scorer, totals, baseline),
            *about_concepts(bank, scorer, totals),
        ],
        alike=list(about_similarity(bank, scores.similarity)),
        totals=totals,
        support=Support.of(totals, directions, options.alpha),
    )


def _estimates_only(engine: Engine, examples: Dataset, target: int | None, options: ScoreOptions) -> IcsRun:
    """For a model with no layers. It has no ICS, but annotations still give adjusted effects."""
    model = engine.model
    bank = engine.bank.with_cavs_only()
    names = list(bank.concepts)
    predictions = layer_predictions(model, examples, NO_LAYER, engine.progress, options.executor)
    target, before = outputs_before(model, predictions, target, options.versus)
    identities = identities_of(examples) if bank.annotation_tables else []
    estimator = OutputEstimator(bank, examples, identities, model.adapter, target, before, model.preprocessor)
    estimates = estimator.effects(engine.progress)
    summary, local = untested_tables(names, len(examples))
    scores = CavScores.of_none(len(examples), bank.fitting.bootstraps, bank.fitting.nulls).spread_over(names)
    return IcsRun(
        target=target,
        before=before,
        summary=summary,
        local=local,
        baseline_columns=pd.DataFrame(np.nan, range(len(examples)), BASELINE_COLUMNS),
        scores=scores.replace(
            previews=[concept.items.previews for concept in bank.concepts.values()],
            negative_previews=[bank.negative_previews(name) for name in names],
            distinctions=Distinctions(bank, model.preprocessor),
        ),
        estimates=estimates,
        no_ics=dict.fromkeys(names, NO_LAYER_CAUSE),
        warnings=(),
        notes=list(estimator.caveats(estimates)),
        alike=(),
    )


def likeliest_class(engine: Engine, examples: Dataset, layer: str, most: int) -> int:
    """Find the class predicted most often for the first examples: as many as the cache keeps for the scoring."""
    activations = engine.torch_model.activations
    _, records = next(activations.stream(examples.take([0]), [layer]))
    size = max(record.size for record in records[0].values())
    n = min(len(examples), most, max(1, int(0.8 * activations.caches[layer].capacity) // size))
    predictions = layer_predictions(engine.model, examples.take(range(n)), layer, engine.progress)
    return int(np.bincount(np.concatenate([prediction.classes for prediction in predictions])).argmax())


def _accumulate(scorer: Scorer, examples: Dataset, executor: Any, progress: bool) -> ScoreAccumulator:
    with track("Explaining", len(examples) * scorer.work_per_example, progress) as advance:
        if executor is None:
            return ScoreAccumulator.join(scorer.stream(examples, advance))
        scorer.activations.prepare()
        network = scorer.activations.network
        size = max(1, min(4 * network.rows(network.probes[0]), len(examples) // 16))
        tasks = (examples.take(part).portable() for part in chunks(len(examples), size))

        def arriving() -> Iterator[ScoreAccumulator]:
            with closing(spread(scorer, tasks, executor)) as answers:
                for parts in answers:
                    yield from parts
                    advance(sum(len(part.examples) for part in parts) * scorer.work_per_example)

        return ScoreAccumulator.join(arriving())


def _stacked_auc(scorer: Scorer) -> Draws[Array]:
    """Give (concepts, CAVs), with as many nulls as every concept has."""
    real = np.full((len(scorer.directions), scorer.cavs.real), np.nan)
    null = np.full((len(scorer.directions), scorer.cavs.null), np.nan)
    for row, directions in enumerate(scorer.directions):
        if directions:
            real[row] = directions.auc.real
            null[row] = directions.auc.null[: scorer.cavs.null]
    return Draws(real, null)


def _cav_scores(
    bank: ConceptBank, scorer: Scorer, totals: ScoreAccumulator, auc: Draws[Array], tcav_p_adjusted: Array
) -> CavScores:
    ics, _, tcav = totals.class_scores()
    nulls = scorer.cavs.null
    return CavScores(
        names=list(bank.concepts),
        linear_head=scorer.head.affine,
        ics=ics.real,
        null_ics=ics.null[:, :nulls],
        tcav=tcav.real,
        null_tcav=tcav.null[:, :nulls],
        auc=auc.real,
        null_auc=auc.null,
        tcav_p_adjusted=tcav_p_adjusted,
        stability=np.array([directions.stability if directions else np.nan for directions in scorer.directions]),
        strength=totals.column("strength").T.copy(),
        similarity=_cosines(scorer),
        previews=[concept.items.previews for concept in bank.concepts.values()],
        negative_previews=[bank.negative_previews(name) for name in bank.concepts],
        distinctions=Distinctions(bank, scorer.activations.network.preprocessor),
    )


def _cosines(scorer: Scorer) -> Array:
    scored = np.array([bool(directions) for directions in scorer.directions])
    cosines = np.full((len(scored), len(scored)), np.nan)
    if scored.any():
        means = torch.nn.functional.normalize(torch.stack([directions.mean for directions in scorer.scored]))
        cosines[np.ix_(scored, scored)] = (means @ means.T).cpu().numpy()
    return cosines
