"""From the arguments of `ConceptExplainer` to its concepts, and its first state."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from icswidget.cav.definitions import DEFINITIONS
from icswidget.cav.definitions.annotated import AnnotatedConcept, read_together
from icswidget.cav.definitions.base import ConceptWithoutLayer
from icswidget.cav.definitions.phrased import Phrase
from icswidget.cav.definitions.probed import read_items
from icswidget.cav.engine import EditsOnlyState, Engine, StateHolder
from icswidget.cav.options import Fitting
from icswidget.cav.probes import check_probe
from icswidget.data import pictures
from icswidget.data.dataset import Allowance, Dataset
from icswidget.data.picture_checks import BadFiles
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.dictionary import FoundConcept
from icswidget.effects.concept import Concept, ConceptDefinition, read_edit
from icswidget.interventions.edits.base import Edit
from icswidget.models.fingerprint import saved_hash
from icswidget.models.layers import has_layers, require_module, require_no_layer_named
from icswidget.models.module_copy import plain_torch
from icswidget.models.setup import set_up
from icswidget.models.torch_model import ModelSetup
from icswidget.support.cache import DiskCache
from icswidget.support.checks import check_name


def new_state(model: Any, concepts: Any, arguments: Mapping[str, Any]) -> StateHolder:
    """Read the concepts and fit those that have items. With `concepts` of None, there are none yet."""
    check_probe(arguments["probe"])
    fitting = Fitting.among(arguments)
    setup = model_setup(model, arguments)
    layers = arguments["layers"]
    is_several = isinstance(layers, Iterable) and not isinstance(layers, str | nn.Module)
    wanted = list(layers) if is_several else [layers]
    if not wanted:
        raise ValueError("layers is empty. Name one, or leave it out for the layer that enters the classifier.")
    require_no_layer_named(setup.module, wanted)

    progress = arguments["progress"]
    layered = has_layers(setup.module)
    definitions, negatives = read_concepts(concepts, arguments["negatives"], setup.preprocessor, progress, layered)
    require_found_in(setup, definitions)
    if not negatives and not any(definition.data for definition in definitions.values()):
        return StateHolder(EditsOnlyState.of(setup, definitions, fitting, wanted, progress))
    with plain_torch():
        return StateHolder(Engine.fit(setup, definitions, negatives, fitting, wanted, progress, Allowance()))


def model_setup(model: Any, arguments: Mapping[str, Any]) -> ModelSetup:
    """Check the arguments that say what the model is, how it is fed, and where any activations are kept."""
    names = ("preprocess", "class_names", "output", "batch_size", "modality", "precision")
    setup = set_up(model, *(arguments[name] for name in names))
    if arguments["cache_dir"] is None:
        return setup
    require_module(setup.module, "cache_dir keeps activations, so it", "Leave it out.")
    return replace(setup, folder=DiskCache(arguments["cache_dir"], arguments["cache_gb"]))


def torch_setup(model: Any, arguments: Mapping[str, Any]) -> ModelSetup:
    """As `model_setup`, for finding concepts, which a model with no layers is refused for."""
    setup = model_setup(model, arguments)
    require_module(setup.module, "Finding concepts")
    return setup


def _is_phrase(given: Any) -> bool:
    return isinstance(given.examples if isinstance(given, Concept) else given, Phrase)


def read_concept(
    name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool, progress: bool = True, layered: bool = True
) -> ConceptDefinition:
    """`layered` says whether the model has layers that can be read."""
    name = check_name(name)
    if not layered:
        return _read_without_layer(name, given, preprocessor)
    if isinstance(given, FoundConcept):
        return ConceptDefinition(found=replace(given, kept=True))
    is_function = callable(given) and not hasattr(given, "__len__")
    if isinstance(given, Edit) or is_function:
        return ConceptDefinition(edit=read_edit(name, given, preprocessor))
    if _is_phrase(given):
        concept = given if isinstance(given, Concept) else Concept(given)
        given = replace(concept, examples=replace(concept.examples, _progress=progress))
    parsed = (kind.parse(name, given, preprocessor, has_negatives) for kind in DEFINITIONS)
    return next(definition for definition in parsed if definition is not None)


def _read_without_layer(name: str, given: Any, preprocessor: Preprocessor) -> ConceptDefinition:
    """Keep what needs no layer, which is an edit or annotations. No encoder is loaded for a phrase."""
    if isinstance(given, FoundConcept) or _is_phrase(given):
        edit = given.edit if isinstance(given, Concept) else None
        return ConceptWithoutLayer(edit=None if edit is None else read_edit(name, edit, preprocessor))
    definition = read_concept(name, given, preprocessor, has_negatives=True)
    if definition.items and not definition.attribute:
        return ConceptWithoutLayer(edit=definition.edit)
    return definition


def read_concepts(
    concepts: Any, negatives: Any, preprocessor: Preprocessor, progress: bool, layered: bool = True
) -> tuple[dict[str, ConceptDefinition], Dataset | None]:
    """Read the concepts, which may be None for none yet, and the negatives that they share.

    Bad files among any of them are named all at once.
    """
    common = None
    definitions: dict[str, ConceptDefinition] = {}
    with BadFiles() as bad_files:
        with bad_files.put_off():
            common = read_negatives(negatives, preprocessor)
        with bad_files.put_off():
            if concepts is not None:
                by_name = _as_mapping(concepts, negatives)
                definitions = _read_all(by_name, negatives is not None, preprocessor, progress, layered)
    if not layered:  # only directions need negatives
        return definitions, None
    stand_ins = (definition.stand_in_negatives for definition in definitions.values())
    return definitions, common or next(filter(None, stand_ins), None)


def read_negatives(negatives: Any, preprocessor: Preprocessor) -> Dataset | None:
    return None if negatives is None else read_items(negatives, "negatives", preprocessor, 3)


def require_concepts(concepts: Any) -> None:
    if not isinstance(concepts, Mapping | str | os.PathLike):
        raise TypeError(
            "concepts must map each name to its examples or to an edit, or be an ics.Annotations, "
            "or a folder with a subfolder for each concept."
        )


def _as_mapping(concepts: Any, negatives: Any) -> Mapping[str, Any]:
    require_concepts(concepts)
    if not isinstance(concepts, Mapping):
        return _subfolders(concepts, negatives)
    if not concepts:
        raise ValueError("concepts is empty. Give at least one, as {name: examples}.")
    return concepts


def _subfolders(concepts: str | os.PathLike[str], negatives: Any) -> dict[str, Path]:
    """Each subfolder is a concept, unless it holds the negatives."""
    folder = Path(concepts).expanduser()
    if not folder.is_dir():
        raise FileNotFoundError(
            f"concepts: there is no folder {str(concepts)!r} (looking from {Path.cwd()}). Check the path."
        )
    common = Path(negatives).expanduser().resolve() if isinstance(negatives, str | os.PathLike) else None
    inside = [path for path in folder.iterdir() if path.is_dir() and not pictures.is_clutter(path)]
    subfolders = {path.name: path for path in pictures.in_order(inside) if path.resolve() != common}
    if not subfolders:
        raise ValueError(f"concepts: {folder} has no subfolders. Put each concept's pictures in a folder named for it.")
    return subfolders


def _read_all(
    concepts: Mapping[str, Any], has_negatives: bool, preprocessor: Preprocessor, progress: bool, layered: bool
) -> dict[str, ConceptDefinition]:
    concepts = read_together(concepts, preprocessor)
    has_negatives = has_negatives or any(isinstance(given, AnnotatedConcept) for given in concepts.values())
    read: dict[str, ConceptDefinition] = {}
    # Phrases come first, since the pictures that lack one can be the others' negatives.
    with BadFiles() as bad_files:
        for name in sorted(concepts, key=lambda name: not _is_phrase(concepts[name])):
            with bad_files.put_off():
                read[name] = read_concept(name, concepts[name], preprocessor, has_negatives, progress, layered)
                has_negatives = has_negatives or read[name].stand_in_negatives is not None
    return {name: read[name] for name in concepts}


def found_among(concepts: Mapping[str, ConceptDefinition]) -> dict[str, FoundConcept]:
    return {name: concept.found for name, concept in concepts.items() if isinstance(concept.found, FoundConcept)}


def require_found_in(setup: ModelSetup, concepts: Mapping[str, ConceptDefinition]) -> None:
    found = found_among(concepts)
    weights = saved_hash(setup.module) if found else None
    for name, concept in found.items():
        if concept.dictionary.weights != weights:
            raise ValueError(
                f"The concept {name!r} was found in another model, or with other weights, and has no meaning in this "
                "one. Call ics.discover on this model."
            )
