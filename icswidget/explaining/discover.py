"""One call of `discover`, which needs no CAV, and finding concepts beside those that an explainer has."""

from dataclasses import replace
from typing import Any

from icswidget.cav.bank import BankedConcept, ConceptBank
from icswidget.cav.engine import Engine
from icswidget.cav.options import Fitting, ScoreOptions
from icswidget.data.dataset import Dataset
from icswidget.discovery.checking import check_all
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.layer_choice import SegmentedLayer, choose_layer, segmented_layer
from icswidget.discovery.masks import MOST_CHECKED, find_concepts, numbered
from icswidget.effects.concept import ConceptDefinition
from icswidget.effects.experiment import Experiment, outputs_before
from icswidget.effects.runner import Runner, layer_predictions
from icswidget.explaining.arguments import found_among
from icswidget.explaining.assembly import ClassResults, ranked
from icswidget.explaining.record import ConceptRecord
from icswidget.models.classes import find_class
from icswidget.models.module_copy import plain_torch
from icswidget.models.torch_model import ModelSetup, TorchModel


def _discovery_layer(model: TorchModel, examples: Dataset, layer: Any) -> SegmentedLayer:
    return choose_layer(model, examples) if layer is None else segmented_layer(model, examples, layer)


def _unread(model: TorchModel, examples: Dataset, layer: str) -> int:
    return len(examples) - len(model.activations.caches[layer])


def discover_concepts(
    setup: ModelSetup,
    examples: Dataset,
    *,
    n: int,
    layer: Any,
    target: int | str | None,
    paste_onto: Dataset | bool,
    options: ScoreOptions,
    seed: int,
    progress: bool,
) -> ConceptRecord:
    with plain_torch(), examples.decoding_once():
        model = setup.bind(examples)
        index = None if target is None else find_class(target, model.class_names)
        segmented = _discovery_layer(model, examples, layer)
        name = segmented.site.name
        model = model.with_heads([segmented.site], [])
        with model.working():
            model.preprocessor.require_order_of(examples)
            checks = model.choose_precision(n * min(len(examples), 2 * MOST_CHECKED), options.executor)
            model.expect(_unread(model, examples, name) + checks)
            concepts, masks = find_concepts(model, segmented, n, seed, progress)
            found = numbered(concepts)

            index, before = outputs_before(model, layer_predictions(model, examples, name, progress), index)
            runner = Runner(model, options.executor, cache=model.cache)
            experiment = Experiment(runner, examples, index, before, options.rules(model), seed, tests=len(found))
            checked = list(check_all(experiment, found, {masks.dictionary: masks}, paste_onto, progress))

            results = ClassResults(experiment, name, Fitting(seed=seed), options)
            definitions = {name: ConceptDefinition(found=concept) for name, concept in found.items()}
            return results.record(definitions, ranked(results, checked), [masks], bool(paste_onto))


def with_found(engine: Engine, examples: Dataset, n: int, layer: Any) -> Engine:
    """Put new concepts at the head of an engine's bank. They replace the found ones that were not kept.

    A widget shows them at once, so they do not wait for the set-up that only their checks repay.
    """
    segmented = _discovery_layer(engine.torch_model, examples, layer)
    engine = engine.reading_at([segmented.site.name])
    bank = engine.bank
    engine.model.expect(_unread(engine.torch_model, examples, segmented.site.name))
    concepts, _ = find_concepts(engine.torch_model, segmented, n, bank.fitting.seed, engine.progress)
    found = found_in(bank)
    staying = {name: concept for name, concept in bank.concepts.items() if name not in found or found[name].kept}
    new = {
        name: BankedConcept(ConceptDefinition(found=concept)) for name, concept in numbered(concepts, staying).items()
    }
    return replace(engine, bank=replace(bank, concepts={**new, **staying}))


def found_in(bank: ConceptBank) -> dict[str, FoundConcept]:
    return found_among(dict(bank.definitions))


def with_found_changed(bank: ConceptBank, name: str, **changes: Any) -> ConceptBank:
    """Change some fields of one found concept, such as whether it is kept."""
    concept = bank.concepts[bank.known(name)]
    found = concept.definition.found
    if not isinstance(found, FoundConcept):
        raise ValueError(f"The concept {name!r} was given, and not found. Choose one that has a region.")
    definition = replace(concept.definition, found=replace(found, **changes))
    return replace(bank, concepts={**bank.concepts, name: replace(concept, definition=definition)})
