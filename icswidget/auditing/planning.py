"""From the arguments of `audit` to its plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.grouping import read_groups
from icswidget.auditing.plan import Plan
from icswidget.auditing.truth import Truth
from icswidget.cav.baselines import named_baseline
from icswidget.cav.baselines.inputs import OWN_BASELINE
from icswidget.cav.options import Fitting, ScoreOptions
from icswidget.cav.probes import check_probe
from icswidget.cues.cue import Kind
from icswidget.cues.finders import kinds_in
from icswidget.cues.survey import FOR_PICTURES, FOR_ROWS, FOR_TEXTS, Survey
from icswidget.data.dataset import Dataset
from icswidget.data.decoded import Decoded
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.modalities.tables import TABLES
from icswidget.data.small_copies import SmallCopies
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.fitting import shuffled
from icswidget.discovery.masks import DEFAULT_COUNT, check_count
from icswidget.explaining.arguments import model_setup
from icswidget.interventions.columns import columns_of, read_columns_of
from icswidget.interventions.edits.offered import ready_made_edits
from icswidget.interventions.intervention import Editing
from icswidget.models.classes import are_nameless, declared_names
from icswidget.models.labels import are_multi_hot
from icswidget.models.layers import has_layers
from icswidget.models.module_copy import plain_torch
from icswidget.models.reading import read_examples
from icswidget.models.unread import find_unread_columns, showable_columns
from icswidget.support.wording import first_few

ONE_MODEL = "model"
PER_MODEL = ("preprocess", "class_names", "output", "modality", "batch_size", "precision", "layer")
_COLUMNS_BESIDE_CONCEPTS = 8  # that are tested in full, if the user gave concepts


def plan_of(given: Any, examples: Any, concepts: Any, labels: Any, arguments: Mapping[str, Any]) -> Plan:
    """What can be checked without running a model is checked first."""
    modules = _named_models(given)
    options = ScoreOptions.among(arguments)
    baseline = named_baseline(arguments["baseline"])
    if concepts is not None and arguments["n"] is not None:
        raise TypeError("n is the number of concepts to find. Leave out either n or the concepts.")
    count = check_count(DEFAULT_COUNT if arguments["n"] is None else arguments["n"])
    check_probe(arguments["probe"])
    fitting = Fitting.among(arguments)
    by_model = {name: _options_of(name, modules, arguments) for name in modules}
    setups = {name: model_setup(module, by_model[name]) for name, module in modules.items()}

    dataset = read_examples(examples, next(iter(setups.values())).preprocessor)
    require_labelled(dataset, labels)
    groupings = read_groups(arguments["groups"], dataset)
    multi_hot = are_multi_hot(labels, dataset)
    declared = {name: declared_names(setup.module, setup.class_names) for name, setup in setups.items()}
    if known := {name: names for name, names in declared.items() if names}:
        names = _shared_classes(known)
        will_fit = concepts is not None and all(has_layers(setup.module) for setup in setups.values())
        if will_fit and not multi_hot and arguments["output"] == "auto":  # so a bad label is met before the long work
            Truth.of(labels, dataset, names, exclusive=True)
    found, others = _split(concepts)

    decoded = Decoded()
    with plain_torch(), dataset.decoding_once(decoded):
        models = [
            AuditedModel.of(name, replace(setup, multi_hot=multi_hot), dataset, others, by_model[name])
            for name, setup in setups.items()
        ]
        models = [audited.reading_for(found.values(), dataset) for audited in models]
    class_names = _shared_classes({audited.name: audited.model.class_names for audited in models})
    truth = Truth.of(labels, dataset, class_names, _are_exclusive(models, multi_hot))
    with plain_torch(), dataset.decoding_once(decoded):
        models = [audited.with_truth(dataset, truth) for audited in models]
        survey, kinds = _survey(models, dataset, truth, fitting.seed, has_concepts=concepts is not None)
        edits = ready_made_edits(dataset, survey.preprocessor) if concepts is None else {}
    plan = Plan(
        models=models,
        examples=dataset,
        decoded=decoded,
        truth=truth,
        groupings=groupings,
        survey=survey,
        kinds=kinds,
        count=count if concepts is None else None,
        found=found,
        edits=edits,
        fitting=fitting,
        options=options,
        baseline=arguments["baseline"],
        baseline_name=baseline.name if baseline else OWN_BASELINE,
        thorough=bool(arguments["thorough"]),
        progress=arguments["progress"],
        given_options=_given_options(labels, arguments),
    )
    plan.require_work()
    return plan


def _given_options(labels: Any, arguments: Mapping[str, Any]) -> list[str]:
    given = {"labels": labels} | {name: arguments[name] for name in ("preprocess", "class_names", "modality")}
    return [name for name, value in given.items() if value is not None] + ["output"] * (arguments["output"] != "auto")


def _split(concepts: Any) -> tuple[dict[str, FoundConcept], Any]:
    """Set apart the concepts from `discover`, which belong to one model."""
    if not isinstance(concepts, Mapping):
        return {}, concepts
    if not concepts:
        raise ValueError("concepts is empty. Give at least one, or leave it out to have them found.")
    found = {name: concept for name, concept in concepts.items() if isinstance(concept, FoundConcept)}
    return found, {name: concept for name, concept in concepts.items() if name not in found}


def _survey(
    models: Sequence[AuditedModel], examples: Dataset, truth: Truth, seed: int, has_concepts: bool
) -> tuple[Survey, list[Kind]]:
    """Give the survey, with the kinds of cue that its examples can have."""
    preprocessor = models[0].model.preprocessor
    survey = Survey(examples, preprocessor, truth.classes(0), example_order(examples, seed), truth.class_names, seed)
    # Columns of numbers take many calls to try, so they wait until a slow model's estimate has been given.
    survey.hidden.update(unread_by_all(models, examples, with_numbers=False))
    kinds = kinds_in(survey)
    sizes = FOR_ROWS
    if Kind.STYLE in kinds:
        sizes = FOR_PICTURES
    elif Kind.PHRASE in kinds:
        sizes = FOR_TEXTS
    if has_concepts:
        sizes = sizes._replace(columns=_COLUMNS_BESIDE_CONCEPTS)
    preprocessors = [audited.model.preprocessor for audited in models]
    copies = SmallCopies(examples, preprocessors) if examples.modality is PICTURES else None
    return replace(survey, sizes=sizes, copies=copies), kinds


def unread_by_all(models: Sequence[AuditedModel], examples: Dataset, with_numbers: bool = True) -> set[Any]:
    editing = Editing("", examples, models[0].model.preprocessor)
    if not editing.has_input(pd.DataFrame):
        return set()
    if examples.table is None:
        return {*columns_of(editing, most=1)} - {*read_columns_of(editing)}
    columns = showable_columns(examples, with_numbers)
    return set.intersection(*(set(find_unread_columns(audited.model, examples, columns)) for audited in models))


def example_order(examples: Dataset, seed: int) -> list[int]:
    """Shuffle the examples by their content. Copies are left out, but equal rows are each a case of its own."""
    if examples.table is None or not examples.places[0][0].private:
        is_row = examples.modality.model_ready and not examples.holds_pictures
        return shuffled(examples, seed, with_repeats=is_row or examples.modality is TABLES)
    hashes = pd.util.hash_pandas_object(examples.table, index=False).reset_index(drop=True)
    keys = pd.DataFrame({"row": hashes, "copy": hashes.groupby(hashes.to_numpy()).cumcount(), "seed": seed})
    return np.argsort(pd.util.hash_array(pd.util.hash_pandas_object(keys, index=False).to_numpy())).tolist()


def _are_exclusive(models: Sequence[AuditedModel], multi_hot: bool) -> bool:
    kinds = {audited.model.adapter.exclusive for audited in models}
    if len(kinds) > 1:
        raise ValueError("One of the models is multi-label and the other is not. Audit each alone.")
    if multi_hot and True in kinds:
        raise ValueError(
            "Some example has several labels, and the model's classes exclude one another. Give each example one "
            'class, or pass output="multilabel".'
        )
    return kinds.pop()


def _named_models(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) or isinstance(given, nn.Module):
        if isinstance(given, list | tuple):
            raise TypeError('To compare two models, name them: ics.audit({"old": a, "new": b}, examples).')
        return {ONE_MODEL: given}
    if not 1 <= len(given) <= 2 or not all(isinstance(name, str) and name.strip() for name in given):
        raise ValueError(
            f'An audit takes one model, or two by name, as in {{"old": a, "new": b}}, and this dict has the keys '
            f"[{first_few([*map(repr, given)])}]. For more, audit them in pairs."
        )
    return dict(given)


def _options_of(name: str, models: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Some options may be a dict by the models' names."""
    own = dict(options)
    for key in PER_MODEL:
        if isinstance(value := options[key], Mapping) and any(model in value for model in models):
            if odd := [other for other in value if other not in models]:
                raise ValueError(f"{key} is given by model, and {odd[0]!r} is none of {list(models)}. Correct it.")
            own[key] = value.get(name, "auto" if key in ("output", "precision") else None)
    return own


def _shared_classes(names: Mapping[str, Sequence[str]]) -> list[str]:
    """A model whose classes have no names takes those of the other."""
    models = list(names.items())
    first, ours = models[0]
    second, theirs = models[-1]
    remedy = "Two models are compared class by class, so they need the same classes in the same order."
    if len(ours) != len(theirs):
        raise ValueError(
            f"The model {first!r} has {len(ours):,} classes and {second!r} has {len(theirs):,}. {remedy} Audit each "
            "alone, or wrap one so that it returns the other's classes."
        )
    named = [list(own) for own in (ours, theirs) if not are_nameless(own)]
    if named and named[0] != named[-1]:
        at = next(index for index, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b)
        raise ValueError(
            f"Class {at} is {ours[at]!r} in the model {first!r} and {theirs[at]!r} in {second!r}. {remedy} If only "
            "the names differ, pass one list as class_names=. Otherwise wrap one model to reorder its outputs."
        )
    return named[0] if named else list(ours)


def require_labelled(examples: Dataset, labels: Any) -> None:
    if labels is None and not examples.labels and not examples.folders:
        raise ValueError(
            "Each example's true class is needed. Pass labels=, or a folder with a subfolder for each class. "
            "To look at examples with no labels, call ics.explore."
        )
