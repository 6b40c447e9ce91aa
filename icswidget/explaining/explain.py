"""One call of `explain`: from checked options to a result."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.cav import notes
from icswidget.cav.agreement import with_effects
from icswidget.cav.baselines import named_baseline
from icswidget.cav.baselines.base import Baseline
from icswidget.cav.directions import Draws, Untested, each
from icswidget.cav.distinctions import Distinctions
from icswidget.cav.engine import Engine
from icswidget.cav.result import ConceptDetails, ConceptResult
from icswidget.cav.saving import dump_fitting
from icswidget.cav.scores import PER_EXAMPLE, ScoreAccumulator, encoded_p, local_table, summary_table
from icswidget.cav.scoring import Scorer
from icswidget.data.dataset import ChangedError, Dataset
from icswidget.data.modalities.text import Text
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.previews import Previews
from icswidget.data.samples import chunks
from icswidget.discovery.checking import ConceptMasks
from icswidget.discovery.finding import none_needed
from icswidget.discovery.saving import dictionaries_of
from icswidget.effects.effect import by_example, corrected_together
from icswidget.effects.sentences import Telling
from icswidget.explaining.estimator import Estimator, Measured, edited_examples
from icswidget.models.classes import find_class
from icswidget.models.labels import read_labels
from icswidget.models.labels.values import Labels
from icswidget.models.outputs import Versus, quantity_name
from icswidget.storage.concept_result import SavedConceptSettings
from icswidget.support import limits
from icswidget.support.checks import between, choice, integer
from icswidget.support.progress import noted, noting, track, warn
from icswidget.support.statistics import Array, adjust, check_correction
from icswidget.support.versions import versions
from icswidget.support.workers import check_executor, spread

Show = Callable[[Callable[[], ConceptResult]], None]  # is offered the result so far, which it may pass over


@dataclass
class Options:
    """The options of `explain` that say how to score, checked without the model."""

    steps: Any
    labels: Any
    alpha: float
    correction: Any
    executor: Any
    versus: Any = None
    together: int = 1  # how many results will be corrected together, such as those of several layers
    paste_onto: Dataset | bool = False  # for discovered concepts; True for the examples that are of other classes
    remembered: dict[Any, Any] | None = None  # a place for effects, if the same examples will be explained again
    ranked: bool = False  # the discovered concepts are sorted by their checks
    show: Show | None = None
    measured: Mapping[str, Measured] = field(default_factory=dict)  # the concepts that the caller has tested itself
    corrected: bool = True  # otherwise the caller corrects the effects' p-values

    def __post_init__(self) -> None:
        steps = self.steps
        self.steps = (
            choice("steps", steps, ["auto"]) if isinstance(steps, str) else integer("steps", steps, 2, limits.STEPS)
        )
        self.alpha = between("alpha", self.alpha, 0, 1)
        self.correction = check_correction(self.correction)
        check_executor(self.executor)

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> "Options":
        """From all the arguments of `explain`. The baseline is checked too."""
        named_baseline(given["baseline"])
        return cls(
            given["steps"], given["labels"], given["alpha"], given["correction"], given["executor"], given["versus"]
        )


def likeliest_class(engine: Engine, dataset: Dataset, layer: str, most: int) -> int:
    """The class predicted most often for the first examples: as many as the cache keeps for the scoring."""
    activations, predicted = engine.model.activations, []
    size = max(
        record.size for _, found in activations.stream(dataset.take([0]), [layer]) for record in found[0].values()
    )
    n = min(len(dataset), most, max(1, int(0.8 * activations.caches[layer].capacity) // size))
    with track("Reading examples", n, engine.progress) as advance:
        for part, records in activations.stream(dataset.take(range(n)), [layer]):
            predicted += [int(record[layer].logits.argmax()) for record in records]
            advance(len(part))
    return int(np.bincount(predicted).argmax())


def against(engine: Engine, target: int, versus: Any) -> int:
    """The target, set against the class `versus` alone if that is given."""
    if versus is None:
        return target
    names = engine.model.class_names
    if not engine.model.network.adapter.exclusive:
        raise ValueError("versus needs classes that exclude one another, and this model's do not. Leave it out.")
    if (other := find_class(versus, names, "versus")) == target:
        raise ValueError(f"The target and versus are both {names[other]!r}. Name two different classes.")
    return Versus.of(target, other)


def _tally(scorer: Scorer, dataset: Dataset, executor: Any, progress: bool) -> ScoreAccumulator:
    with track("Explaining", len(dataset) * scorer.work_per_example, progress) as advance:
        if executor is None:
            return ScoreAccumulator.join(scorer.stream(dataset, advance))
        scorer.activations.prepare()
        network = scorer.activations.network
        size = max(1, min(4 * network.rows(network.probes[0]), len(dataset) // 16))
        tasks = (dataset.take(part).portable() for part in chunks(len(dataset), size))

        def arriving() -> Iterator[ScoreAccumulator]:
            with closing(spread(scorer, tasks, executor)) as answers:
                for tallies in answers:
                    yield from tallies
                    advance(sum(len(tally.examples) for tally in tallies) * scorer.work_per_example)

        return ScoreAccumulator.join(arriving())


@noting()
def explain(
    engine: Engine, dataset: Dataset, layer: str, target: int | None, baseline: Baseline, options: Options
) -> ConceptResult:
    """`layer` is one of the engine's."""
    activations, names = engine.model.activations, engine.model.class_names
    index = target
    labels = read_labels(options.labels, dataset, names)
    engine.setup.preprocessor.require_preprocess(dataset.modality, dataset.title)
    engine.setup.preprocessor.require_order_of(dataset)
    edited, bank, fitting = edited_examples(engine, dataset, options.measured), engine.bank, engine.bank.fitting
    scored = len(bank.scored(layer, engine.progress))
    # An integral is some 50 steps through the head, forwards and backwards.
    gradients = 100 * activations.heads[layer].share * bool(scored) * len(dataset)
    # Discovered concepts are shown first, so whatever follows them is prepared for later.
    later = 0 if bank.found else len(edited) * len(dataset)
    activations.expect(max(0, len(dataset) - len(activations.caches[layer])) + later, gradients)
    surveys = {
        dictionary: ConceptMasks.of(engine.model, dictionary, dataset, fitting.seed, engine.progress)
        for dictionary in dictionaries_of(one for name, one in bank.found.items() if name not in options.measured)
        if dictionary.weights == engine.model.weights
    }
    starts = baseline.resolve(engine, layer, dataset) if scored else None
    if index is None:
        index = likeliest_class(engine, dataset, layer, 32 if options.executor else len(dataset))
    index = against(engine, index, options.versus)
    nulls = fitting.nulls_for(scored * options.together, options.alpha, options.correction)
    directions = bank.tested(layer, nulls, engine.progress)
    encoded = np.array([encoded_p(one, fitting.nulls) for one in directions])
    covering = np.flatnonzero(~(adjust(encoded, options.correction) > options.alpha)).tolist()
    shifting = [
        position
        for position, (name, one) in enumerate(zip(bank.concepts, directions, strict=True))
        if one and one.shifts is not None and name not in (*edited, *options.measured)
    ]
    cavs = Draws(fitting.bootstraps, fitting.nulls)
    scorer = Scorer(activations, bank.spaces[layer], directions, starts, index, options.steps, cavs, covering, shifting)
    tally = _tally(scorer, dataset, options.executor, engine.progress)
    commonest = int(np.bincount(tally.per_example("predicted").astype(int)).argmax())
    if target is None and commonest != index:  # the first examples were not typical
        scorer = replace(scorer, target=against(engine, commonest, options.versus))
        tally = _tally(scorer, dataset, options.executor, engine.progress)
    if labels and engine.model.network.adapter.exclusive:
        labels = Labels(labels.classes, notes=tuple(labels.checked(tally.per_example("predicted"), names)))
    remembered = {} if options.remembered is None else options.remembered
    estimator = Estimator(
        engine, dataset, scorer, tally, edited, surveys, options.executor, options.paste_onto, remembered
    )

    def so_far() -> ConceptResult:
        return _assemble(estimator, encoded, dataset, labels, baseline, options)

    estimator.adopt(options.measured)
    estimator.run(lambda: options.show(so_far) if options.show else None)
    if options.ranked:
        estimator.rank(_telling(engine, scorer.target, options.alpha), options.correction)
    result = so_far()
    for concept in bank.concepts.values():
        concept.definition.note_use(dataset)
    return result


def layers_in_order(engine: Engine) -> list[str]:
    return sorted(engine.layers, key=lambda layer: engine.model.activations.heads[layer].site.time)


def _telling(engine: Engine, target: int, alpha: float) -> Telling:
    names, output = engine.model.class_names, engine.model.network.adapter.kind
    other = names[target.other] if isinstance(target, Versus) else None
    return Telling.of({"target_name": names[target], "versus_name": other, "output": output, "alpha": alpha})


def _assemble(
    estimator: Estimator,
    encoded: Array,
    dataset: Dataset,
    labels: Labels | None,
    baseline: Baseline,
    options: Options,
) -> ConceptResult:
    engine, scorer, tally = estimator.engine, estimator.scorer, estimator.tally
    bank, network, alpha, correction = engine.bank, engine.model.network, options.alpha, options.correction
    first, no_auc = bank.fitting.nulls, each(lambda count: np.full(count, np.nan), scorer.cavs)
    aucs = [Draws(one.auc.real, one.auc.null[:first]) if one else no_auc for one in scorer.directions]
    auc = each(lambda *concepts: np.stack(concepts), *aucs)
    summary = summary_table(tally, list(bank.concepts), auc.real.mean(1), encoded, first, alpha, correction)
    effects = corrected_together(estimator.effects, correction if options.corrected else "none")
    findings, telling = [estimator.findings.get(name) for name in bank.concepts], _telling(engine, scorer.target, alpha)
    # A shift that no probe can find is noise, whatever its interval.
    effects = [
        replace(effect, p=max(effect.p, p)) if effect.evidence == "unadjusted" else effect
        for effect, p in zip(effects, summary["encoded_p_adjusted"], strict=True)
    ]
    examples = pd.DataFrame(tally.examples, columns=PER_EXAMPLE).drop(columns=["log_odds", "unevenness"])
    examples = examples.astype({"predicted": int})
    examples.insert(0, "name", list(dataset.names))
    if labels:
        examples["label"] = labels.array
    ics, _, tcav = (Draws(part.real, part.null[:, :first]) for part in tally.class_scores())
    similarity = pd.DataFrame(_cosines(scorer), index=summary.index, columns=summary.index)
    checked = [(one, effect) for one, effect in zip(findings, effects, strict=True) if one]
    remarks = [
        *dataset.notes,
        *dataset.modality.notes(dataset, network.preprocessor),
        *(labels.notes if labels else ()),
        *(note for data in bank.data for note in (*data.notes, *_about_cut_texts(data, network.preprocessor))),
        *network.adapter.notes,
        *notes.about_tests(summary, alpha),
        *estimator.notes(effects),
        *none_needed(checked if estimator.surveys else [], telling),
        *notes.about_run(scorer, tally),
        *notes.about_baseline(bank, scorer, tally, baseline),
        *notes.about_concepts(bank, scorer, tally, similarity),
    ]
    if few := notes.too_few_permutations(bank.fitting, scorer, options.together, alpha, correction):
        remarks.insert(0, warn(few))
    most = max((len(survey.held_out) for survey in estimator.surveys.values()), default=None)
    if most is not None and (few := notes.too_few_held_out(most, len(effects), alpha, correction)):
        remarks.insert(0, warn(few))
    other = scorer.target.other if isinstance(scorer.target, Versus) else None
    settings: SavedConceptSettings = {
        "target": int(scorer.target),
        "target_name": engine.model.class_names[scorer.target],
        "versus": other,
        "versus_name": None if other is None else engine.model.class_names[other],
        "quantity": quantity_name(network.adapter.kind) if other is None else "two-class probability",
        "layer": scorer.space.layer,
        "baseline": baseline.name,
        "steps": options.steps,
        "alpha": alpha,
        "correction": correction,
        "output": network.adapter.kind,
        "output_note": network.adapter.statement,
        "model": type(network.module).__name__,
        **dump_fitting(bank.fitting),
        **scorer.activations.accelerator.runtime,
        "versions": versions("captum"),
    }
    details = ConceptDetails(
        class_names=list(engine.model.class_names),
        previews=Previews(dataset, network.preprocessor),
        concept_previews=[concept.items.previews for concept in bank.concepts.values()],
        negative_previews=[bank.negative_previews(name) for name in bank.concepts],
        distinctions=Distinctions(bank, network.preprocessor),
        strength=np.column_stack(
            [found.strength if found else own for found, own in zip(findings, tally.column("strength").T, strict=True)]
        ),
        auc=auc,
        null_tcav=tcav.null,
        tcav_p_adjusted=adjust(summary["tcav_p"].to_numpy(), correction),
        stability=np.array([one.stability if one else np.nan for one in scorer.directions]),
        linear_head=scorer.head.affine,
        effects=effects,
        no_ics=[one.reason if isinstance(one, Untested) else None for one in scorer.directions],
        findings=findings,
    )
    draws, null_draws, tcav_draws = (pd.DataFrame(values, index=summary.index) for values in (*ics, tcav.real))
    local = local_table(tally, summary, alpha, correction).assign(effect=by_example(effects))
    summary, examples = with_effects(summary, effects, settings, findings), examples.rename_axis("example")
    return ConceptResult(
        summary,
        local,
        examples,
        draws,
        null_draws,
        tcav_draws,
        similarity,
        settings,
        tuple(dict.fromkeys([*remarks, *noted()])),
        details,
    )


def _about_cut_texts(items: Dataset, preprocessor: Preprocessor) -> list[str]:
    """A concept's items may have changed since they were fitted, which is no fault of this result."""
    with suppress(ChangedError):
        return items.modality.notes(items, preprocessor) if isinstance(items.modality, Text) else []
    return []


def _cosines(scorer: Scorer) -> Array:
    scored = np.array([bool(directions) for directions in scorer.directions])
    cosines = np.full((len(scored), len(scored)), np.nan)
    if scored.any():
        means = torch.nn.functional.normalize(torch.stack([directions.mean for directions in scorer.scored]))
        cosines[np.ix_(scored, scored)] = (means @ means.T).cpu().numpy()
    return cosines
