"""One call of `explain`. It scores the concepts that have CAVs, checks the found ones, and measures the edits."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from icswidget.cav.baselines.base import Baseline
from icswidget.cav.engine import Engine, require_readable
from icswidget.cav.ics import gradient_passes, score_concepts
from icswidget.cav.item_effects.effects import item_effects
from icswidget.cav.options import ScoreOptions
from icswidget.data.dataset import ChangedError, Dataset
from icswidget.discovery.checking import Checked, check_all, unchecked
from icswidget.discovery.dictionary import Dictionary, FoundConcept
from icswidget.discovery.masks import MOST_CHECKED, ConceptMasks
from icswidget.effects.concept import ConceptDefinition, apply_edits
from icswidget.effects.edits import measure_edit
from icswidget.effects.effect import Effect, EffectRow, Evidence, MissingReason, Outputs
from icswidget.effects.experiment import Experiment, outputs_before
from icswidget.effects.runner import Runner, layer_predictions
from icswidget.explaining.arguments import found_among
from icswidget.explaining.assembly import ClassResults, ranked
from icswidget.explaining.ready_made import about_ready_made
from icswidget.explaining.record import ConceptRecord
from icswidget.interventions.edits.base import Edit, ReadyMade
from icswidget.interventions.intervention import Edited
from icswidget.models.labels import read_labels
from icswidget.models.labels.values import Labels
from icswidget.models.unread import find_unread_columns, showable_columns
from icswidget.support.progress import noting, track, warn

Show = Callable[[Callable[[], ConceptRecord]], None]  # is offered the result so far, which it may pass over
KnownEdits = dict[tuple[Edit, int], EffectRow]  # of ready-made edits, by class, for one model and one set of examples


@noting()
def explain(
    engine: Engine,
    examples: Dataset,
    layer: str,
    target: int | None,
    baseline: Baseline,
    options: ScoreOptions,
    *,
    together: int = 1,
    paste_onto: Dataset | bool = False,
    known_edits: KnownEdits | None = None,
    show: Show | None = None,
) -> ConceptRecord:
    """Explain one class at one of the engine's layers.

    Args:
        together: How many results will be corrected together, such as those of several layers.
        paste_onto: Examples to paste the found concepts onto, or True for those that are of other classes.
        known_edits: A place for the edits' effects, if the same examples will be explained again.
        show: Gets the result as it fills in. It is for newly found concepts, which are then sorted by their checks.
    """
    model = engine.model
    concepts = dict(engine.bank.definitions)
    labels = read_labels(options.labels, examples, model.class_names)
    require_readable(model, examples)
    model.preprocessor.require_order_of(examples)
    edited = apply_edits(concepts, examples, model.preprocessor, engine.estimator)
    found = found_among(concepts)
    if examples.table is not None:
        find_unread_columns(model, examples, showable_columns(examples))

    # Found concepts are shown first, so the edits that follow them are prepared for later.
    edit_passes = len(edited) * len(examples)
    changed = edit_passes + len(found) * min(len(examples), 2 * MOST_CHECKED)
    in_float32 = model.choose_precision(changed, options.executor)
    _expect(engine, examples, layer, 0 if found else in_float32)
    if not engine.has_layers and not model.deterministic:
        warn("The model is not deterministic in eval mode, so every effect includes its own noise.")
    masks = _masks_of(engine, found, examples)
    results = _class_results(engine, examples, layer, target, baseline, options, together)
    _require_either_class(results.experiment.before, examples)
    if labels and model.adapter.exclusive:
        doubts = labels.checked(results.experiment.before.predicted, model.class_names)
        labels = Labels(labels.classes, notes=tuple(doubts))
    results = replace(results, labels=labels)

    checked = {name: _unfinished(name, concept, results, masks) for name, concept in concepts.items()}

    def record(rows: Iterable[Checked]) -> ConceptRecord:
        return results.record(concepts, list(rows), masks.values(), bool(paste_onto), engine.bank.data)

    def offer() -> None:
        if show:
            show(lambda: record(checked.values()))

    if masks:
        offer()
        current = {name: concept for name, concept in found.items() if concept.dictionary in masks}
        for concept in check_all(results.experiment, current, masks, paste_onto, engine.progress, edit_passes):
            checked[concept.row.name] = concept
            offer()
    if results.ics:
        for row in item_effects(engine, layer, results.experiment, results.ics):
            checked[row.name] = Checked(row, None)
            offer()
    known_edits = {} if known_edits is None else known_edits
    experiment = results.experiment.running(layer=layer if engine.setup.folder else None)
    for row in _measure_edits(experiment, concepts, edited, known_edits, engine.progress):
        checked[row.name] = Checked(row, None)
        offer()

    result = record(ranked(results, list(checked.values())) if show else checked.values())
    for definition in concepts.values():
        definition.note_use(examples)
    return result if engine.has_layers else result.replace(notes=[*about_ready_made(concepts), *result.notes])


def _expect(engine: Engine, examples: Dataset, layer: str, further_passes: int) -> None:
    if not engine.has_layers:
        engine.model.expect(len(examples) + further_passes)
        return
    model = engine.torch_model
    unread = max(0, len(examples) - len(model.activations.caches[layer]))
    model.expect(unread + further_passes, gradient_passes(engine, layer, len(examples)))


def _require_either_class(outputs: Outputs | None, examples: Dataset) -> None:
    """A tree can give both the target and the class that it is set against a probability of exactly 0."""
    if outputs is not None and (undefined := np.isnan(outputs.value)).any():
        item = examples.describe(int(undefined.argmax()))
        raise ValueError(f"The model gives both the target and versus a probability of 0 for {item}. Leave out versus.")


def _masks_of(engine: Engine, found: Mapping[str, FoundConcept], examples: Dataset) -> dict[Dictionary, ConceptMasks]:
    """A dictionary that was fitted to other weights gets none."""
    dictionaries = dict.fromkeys(concept.dictionary for concept in found.values())
    return {
        dictionary: ConceptMasks.of(engine.torch_model, dictionary, examples, engine.bank.fitting.seed, engine.progress)
        for dictionary in dictionaries
        if dictionary.weights == engine.torch_model.weights
    }


def _class_results(
    engine: Engine,
    examples: Dataset,
    layer: str,
    target: int | None,
    baseline: Baseline,
    options: ScoreOptions,
    together: int,
) -> ClassResults:
    """Run the examples as they are. That is part of scoring the ICS, if any concept has CAVs."""
    model = engine.model
    # With no layer the examples are run afresh, and an edit's older outputs must not be set against those.
    runner = Runner(model, options.executor, cache=model.cache if engine.has_layers else None)
    ics = None
    if engine.bank.with_cavs_only().concepts:
        ics = score_concepts(engine, examples, layer, target, baseline, options, together)
        target, before = ics.target, ics.before
    else:
        predictions = layer_predictions(model, examples, layer, engine.progress, options.executor)
        if options.executor is not None and engine.has_layers and not engine.torch_model.activations.caches[layer]:
            engine.torch_model.prepare()
            predictions = runner.predictions(examples)
        target, before = outputs_before(model, predictions, target, options.versus)
    fitting = engine.bank.fitting
    tests = together * len(engine.bank.concepts)
    experiment = Experiment(runner, examples, target, before, options.rules(model), fitting.seed, tests=tests)
    return ClassResults(experiment, layer, fitting, options, baseline.name, ics=ics)


def _unfinished(
    name: str, concept: ConceptDefinition, results: ClassResults, masks: Mapping[Dictionary, ConceptMasks]
) -> Checked:
    """Give what is known of a concept before any example is changed."""
    n = len(results.experiment.examples)
    if isinstance(concept.found, FoundConcept):
        if concept.found.dictionary in masks:
            return unchecked(name, masks[concept.found.dictionary], concept.found, MissingReason.BEING_CHECKED)
        effect = Effect.missing(Evidence.NONE, n, MissingReason.STALE.of())
    elif not concept.attribute:
        effect = Effect.pending(n, MissingReason.BEING_MEASURED.of())
    else:
        assert results.ics is not None
        effect = results.ics.estimates[name]
    return Checked(EffectRow(name, effect), None)


def _measure_edits(
    experiment: Experiment,
    concepts: Mapping[str, ConceptDefinition],
    edited: Mapping[str, Edited],
    known: KnownEdits,
    progress: bool,
) -> Iterator[EffectRow]:
    n = len(experiment.examples)
    with track("Running the edits", n * len(edited), progress and bool(edited)) as advance:
        experiment = experiment.running(advance=advance)
        for name, after in edited.items():
            concept = concepts[name]
            assert concept.edit is not None
            key = concept.edit, experiment.target
            try:
                row = (
                    known[key].replace(name=name)
                    if key in known
                    else measure_edit(experiment, name, concept.edit, after)
                )
                _require_either_class(row.effect.after, after.dataset)
            except ValueError as error:
                if not concept.unasked or isinstance(error, ChangedError):
                    raise
                row = EffectRow(name, Effect.missing(Evidence.NONE, n, MissingReason.FAILED.of(error=str(error))))
            if isinstance(concept.edit, ReadyMade):  # a function of the user's may change unseen
                known[key] = row
            yield row.replace(removes=True) if concept.is_taken_out else row


def layers_in_order(engine: Engine) -> list[str]:
    return sorted(engine.layers, key=lambda layer: engine.torch_model.head(layer).site.time)
