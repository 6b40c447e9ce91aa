"""`intervene`: edit the examples, run the model again, and report what changed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.api.intervention_result import InterventionResult
from icswidget.data.dataset import Dataset
from icswidget.data.reading import as_dataset
from icswidget.effects.effect import by_example, corrected_together, effect_columns
from icswidget.effects.measuring import Measurer, Outputs, Passes
from icswidget.effects.sentences import Telling
from icswidget.interventions.edited import Editing
from icswidget.interventions.edits.base import Edit, as_edit
from icswidget.models.boxes import open_model
from icswidget.models.classes import find_class
from icswidget.models.estimators import known_categories
from icswidget.models.labels import are_multi_hot, read_labels
from icswidget.models.outputs import quantity_name
from icswidget.models.private import plain_torch
from icswidget.models.setup import set_up
from icswidget.storage.effects import SavedInterventionSettings
from icswidget.support.checks import between, check_name, integer
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.progress import noted, noting, track, warn
from icswidget.support.spool import Spool
from icswidget.support.statistics import check_correction
from icswidget.support.versions import Runtime, versions
from icswidget.support.workers import check_executor


@noting()
@with_shared_docs
def intervene(
    model: Any,
    examples: Any,
    edits: Mapping[str, Any],
    target: int | str | None = None,
    labels: Any = None,
    *,
    preprocess: Any = None,
    class_names: Any = None,
    output: str = "auto",
    modality: Any = None,
    alpha: float = 0.05,
    correction: str | None = "holm",
    seed: int = 0,
    batch_size: int | None = None,
    executor: Any = None,
    progress: bool = True,
) -> InterventionResult:
    """Measure how much each concept matters, by editing it out of the examples and running the model again.

    This needs no layers and no gradients, so it works on any classifier.

    Args:
        {model.any, examples}
        edits: A mapping from each concept's name to an edit that takes it out: an `ics.Edit`, or one of `ics.edits`.
        {target}
        labels: The examples' true classes, which add the accuracy before and after each edit to the result. Give an
            index or a name for each, one for all, or for a folder a mapping from the subfolders' names to classes. By
            default they are a dataset's own labels, or come from subfolders that are named for classes.
        {model_options, alpha, correction, run_options}

    Returns:
        An `InterventionResult`. Its `summary` has each concept's effect, which is the mean fall in the target's
        probability after the edit.

    Example:
        >>> edits = {"colour": ics.edits.Greyscale(), "fine texture": ics.edits.Blur()}
        >>> result = ics.intervene(model, "photos/zebra", edits, target="zebra", preprocess=processor)
        >>> result.summary["reading"]
    """
    named = _read_edits(edits)
    alpha, correction = between("alpha", alpha, 0, 1), check_correction(correction)
    seed = integer("seed", seed, 0, 2**32 - 1)
    check_executor(executor)
    setup = set_up(model, preprocess, class_names, output, batch_size, modality)
    dataset = as_dataset(examples, "examples", setup.preprocessor)
    dataset.require_no_repeats()
    setup = replace(setup, multi_hot=are_multi_hot(labels, dataset))
    given = model
    with plain_torch(), track("Running the model", len(dataset) * (1 + len(named)), progress) as advance:
        model = open_model(setup, dataset)
        owner = getattr(given, "__self__", setup.module)
        index = None if target is None else find_class(target, model.class_names)
        # A dataset that names its classes is meant to give an accuracy. Subfolders need be no classes at all.
        lists_classes = any(entry.listing.classes for entry in dataset.entries or ())
        truth = read_labels(labels, dataset, model.class_names, needed=lists_classes and model.adapter.exclusive)
        categories = known_categories(model.preprocessor.preprocess or owner)
        versions_of = {
            name: edit._apply(Editing(name, dataset, model.preprocessor, categories)) for name, edit in named.items()
        }
        model.expect(len(dataset) * (1 + len(named)))
        passes = Passes(model.logits_of, model.predictions_of)
        measurer = Measurer(
            passes, model.adapter, model.preprocessor, model.batch_size(dataset), executor, seed, advance
        )
        index, before = _as_they_are(measurer, dataset, index)
        about_labels = truth.checked(before.predicted, model.class_names) if truth and model.adapter.exclusive else []
        found = [measurer.measure(edit, versions_of[name], before, index) for name, edit in named.items()]
    notes = [*dataset.notes, *dataset.modality.notes(dataset, model.preprocessor), *about_labels, *model.adapter.notes]
    if not model.deterministic:
        notes.append(warn("The model is not deterministic in eval mode, so every effect includes its own noise."))
    runtime: Runtime = model.runtime
    settings: SavedInterventionSettings = {
        "target": index,
        "target_name": model.class_names[index],
        "quantity": quantity_name(model.adapter.kind),
        "edits": {name: repr(edit) for name, edit in named.items()},
        "alpha": alpha,
        "correction": correction,
        "output": model.adapter.kind,
        "output_note": model.adapter.statement,
        "model": type(given).__name__,
        "seed": seed,
        **runtime,
        "versions": versions(),
    }
    effects, telling = corrected_together([effect for effect, _ in found], correction), Telling.of(settings)
    columns: dict[str, Any] = {
        **effect_columns(effects),
        "p_adjusted": [effect.p for effect in effects],
        "changed": [effect.changed for effect in effects],
        "reading": [telling.overall(name, effect) for name, effect in zip(named, effects, strict=True)],
    }
    table = pd.DataFrame({"name": list(dataset.names), "predicted": before.predicted, "probability": before.value})
    if truth:
        table["label"] = right = truth.array
        if model.adapter.exclusive and (known := right >= 0).any():
            columns["accuracy"] = np.mean((before.predicted == right)[known])
            columns["accuracy_edited"] = [np.mean((after.predicted == right)[known]) for _, after in found]
        else:
            notes.append(warn("There is no accuracy, which needs labels and classes that exclude one another."))
    summary = pd.DataFrame(columns, index=pd.Index(list(named), name="concept"))
    local = pd.DataFrame(
        {
            "effect": by_example(effects),
            "probability_edited": np.column_stack([after.value for _, after in found]).ravel(),
            "predicted_edited": np.column_stack([after.predicted for _, after in found]).ravel(),
        },
        index=pd.MultiIndex.from_product([table.index, summary.index], names=["example", "concept"]),
    )
    return InterventionResult(
        summary, local, table.rename_axis("example"), settings, tuple(dict.fromkeys([*notes, *noted()])), effects
    )


def _read_edits(edits: Any) -> dict[str, Edit]:
    if not isinstance(edits, Mapping):
        raise TypeError('edits must map a name to each edit, as in {"colour": ics.edits.Greyscale()}.')
    if not edits:
        raise ValueError("edits is empty. Give at least one, as {name: edit}.")
    return {check_name(name): as_edit(getattr(edit, "edit", None) or edit) for name, edit in edits.items()}


def _as_they_are(measurer: Measurer, dataset: Dataset, target: int | None) -> tuple[int, Outputs]:
    """The class to report on, and the outputs for it. The logits wait in a spool until that class is known."""
    spool, places, predicted = Spool(), [], []
    for _, (logits, classes) in measurer.answers(dataset):
        places.append(spool.write(logits.numpy()))
        predicted += classes.tolist()
    index = int(np.bincount(predicted).argmax()) if target is None else target
    parts = [Outputs.of(torch.from_numpy(spool.read(place)), measurer.adapter, index) for place in places]
    return index, Outputs(*map(np.concatenate, zip(*parts, strict=True)))._replace(predicted=np.array(predicted))
