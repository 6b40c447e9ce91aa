"""The effects of edits, and the work of `intervene`."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.data.previews import Previews
from icswidget.effects.effect import (
    Effect,
    EffectRow,
    EffectRules,
    Evidence,
    MissingReason,
    Outputs,
    by_example,
    effect_columns,
)
from icswidget.effects.experiment import Experiment, outputs_before
from icswidget.effects.measure import measure
from icswidget.effects.rechecking import rechecked
from icswidget.effects.result import Result
from icswidget.effects.runner import Runner
from icswidget.effects.swaps import measure_swap
from icswidget.interventions.edits.base import Edit, EditIntervention
from icswidget.interventions.intervention import Edited
from icswidget.models.classes import find_class
from icswidget.models.labels import read_labels
from icswidget.models.module_copy import plain_torch
from icswidget.models.outputs import quantity_name
from icswidget.models.setup import open_model
from icswidget.models.torch_model import ModelSetup
from icswidget.support.progress import noted, track, warn
from icswidget.support.records import Index
from icswidget.support.statistics import Array
from icswidget.support.versions import versions, with_precision


class InterventionSettings(TypedDict):
    target: Index
    target_name: str
    quantity: str
    edits: dict[str, str]
    alpha: float
    correction: str
    output: str
    output_note: str
    model: str
    seed: Index
    runtime: str
    runtime_note: str
    precision: NotRequired[str]  # files before format 10 do not say
    versions: dict[str, str]


class InterventionRecord(Result, frozen=True):
    settings: InterventionSettings
    rules: EffectRules
    rows: Sequence[EffectRow]
    summary: pd.DataFrame
    local: pd.DataFrame
    examples: pd.DataFrame
    class_names: Sequence[str] | None = None  # files before format 10 do not have them


def measure_edit(
    experiment: Experiment, name: str, edit: Edit, edited: Edited, positions: Sequence[int] | None = None
) -> EffectRow:
    """Measure an edit on the examples at `positions`, or on all. `edited` holds every example after it."""
    tried = edited if positions is None else edited.part(positions)
    among = range(len(experiment.examples)) if positions is None else positions
    if tried.versions:
        effect = measure_swap(experiment, tried, among)
    else:
        effect = rechecked(experiment, measure(experiment, tried, positions), tried, among)
    row = EffectRow(name, effect, edit._action, edit._columns, removes=edit._removes)
    if np.nansum(effect.has):
        return row.replace(previews=Previews(edited.dataset, experiment.model.preprocessor))
    gap = MissingReason.NOTHING_CHANGED.of(sample=positions is not None)
    untested = Effect.missing(Evidence.MEASURED, len(effect.has), gap)
    return row.replace(effect=untested.replace(has=effect.has, after=effect.after))


def measure_edits(
    setup: ModelSetup,
    examples: Dataset,
    edits: Mapping[str, Edit],
    *,
    target: int | str | None,
    labels: Any,
    alpha: float,
    correction: str,
    seed: int,
    executor: Any,
    progress: bool,
) -> InterventionRecord:
    passes = len(examples) * (1 + len(edits))
    with plain_torch(), examples.decoding_once(), track("Running the model", passes, progress) as advance:
        model = open_model(setup, examples)
        index = None if target is None else find_class(target, model.class_names)
        # A dataset that names its classes is meant to give an accuracy. Subfolders need be no classes at all.
        lists_classes = any(entry.listing.classes for entry in examples.entries or ())
        truth = read_labels(labels, examples, model.class_names, needed=lists_classes and model.adapter.exclusive)
        estimator = getattr(setup.module, "__self__", setup.module)
        edited = {
            name: EditIntervention(name, edit, estimator).apply(examples, model.preprocessor)
            for name, edit in edits.items()
        }

        model.expect(len(examples) + model.choose_precision(passes - len(examples), executor))
        runner = Runner(model, executor, advance)
        index, before = outputs_before(model, runner.predictions(examples), index)
        about_labels = truth.checked(before.predicted, model.class_names) if truth and model.adapter.exclusive else []
        rules = EffectRules(alpha, correction, raw=model.adapter.kind == "raw")
        experiment = Experiment(runner, examples, index, before, rules, seed, tests=len(edits))
        rows = [measure_edit(experiment, name, edit, edited[name]) for name, edit in edits.items()]

    effects = rules.judge([row.effect for row in rows])
    rows = [row.replace(effect=effect, previews=()) for row, effect in zip(rows, effects, strict=True)]
    notes = [*examples.notes, *examples.modality.notes(examples, model.preprocessor), *about_labels]
    notes += model.adapter.notes
    if not model.deterministic:
        notes.append(warn("The model is not deterministic in eval mode, so every effect includes its own noise."))
    summary, local, table = _tables(experiment, rows)
    if truth:
        table["label"] = truth.array
        if model.adapter.exclusive and (truth.array >= 0).any():
            summary["accuracy"] = _accuracy(before, truth.array)
            summary["accuracy_edited"] = [_accuracy(_after(effect), truth.array) for effect in effects]
        else:
            notes.append(warn("There is no accuracy, which needs labels and classes that exclude one another."))
    settings: InterventionSettings = {
        "target": index,
        "target_name": model.class_names[index],
        "quantity": quantity_name(model.adapter.kind),
        "edits": {name: repr(edit) for name, edit in edits.items()},
        "alpha": alpha,
        "correction": correction,
        "output": model.adapter.kind,
        "output_note": model.adapter.statement,
        "model": type(setup.module).__name__,
        "seed": seed,
        **with_precision(model.runtime, (effect.precision for effect in effects)),
        "versions": versions(),
    }
    names = list(model.class_names)
    return InterventionRecord(settings, [*notes, *noted()], rules, rows, summary, local, table, names)


def _after(effect: Effect) -> Outputs:
    assert effect.after is not None
    return effect.after


def _accuracy(outputs: Outputs, labels: Array) -> float:
    return float(np.mean((outputs.predicted == labels)[labels >= 0]))


def _tables(experiment: Experiment, rows: Sequence[EffectRow]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Make the tables by concept, by example and concept, and by example."""
    effects = [row.effect for row in rows]
    summary = pd.DataFrame(effect_columns(effects), index=pd.Index([row.name for row in rows], name="concept"))
    summary["p_adjusted"] = [effect.p_adjusted for effect in effects]
    summary["changed"] = [effect.flip_rate for effect in effects]
    examples = examples_table(experiment)
    local = pd.DataFrame(
        {
            "effect": by_example(effect.local for effect in effects),
            "probability_edited": by_example(_after(effect).value for effect in effects),
            "predicted_edited": by_example(_after(effect).predicted for effect in effects),
        },
        index=pd.MultiIndex.from_product([examples.index, summary.index]),
    )
    return summary, local, examples


def examples_table(experiment: Experiment) -> pd.DataFrame:
    before = experiment.before
    columns = {"name": list(experiment.examples.names), "predicted": before.predicted, "probability": before.value}
    return pd.DataFrame(columns).rename_axis("example")
