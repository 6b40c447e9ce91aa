"""From the arguments of a comparison to the study that they describe."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from icswidget.comparing.budgets import default_features, rows_to_average
from icswidget.comparing.floors import floor_of
from icswidget.comparing.methods import Method
from icswidget.comparing.metrics import LEAF_METRICS, METRICS
from icswidget.comparing.result import ComparisonCaveat
from icswidget.comparing.study import Study
from icswidget.comparing.versus import read_versus
from icswidget.data.dataset import Dataset
from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.modalities.tables import TABLES, as_table, column_like
from icswidget.data.modalities.text import Text
from icswidget.data.preprocessor import Preprocessor, is_tokenizer, transformer_of
from icswidget.data.samples import Inputs
from icswidget.effects.result import Note
from icswidget.interventions import splitting
from icswidget.interventions.features import FeatureScheme
from icswidget.interventions.fill import Fill, own_copy
from icswidget.models.classes import find_class
from icswidget.models.labels import are_multi_hot
from icswidget.models.model import Model
from icswidget.models.module_copy import plain_torch
from icswidget.models.reading import as_dataset
from icswidget.models.setup import open_model, set_up
from icswidget.models.torch_model import ModelSetup
from icswidget.models.unread import find_unread_columns
from icswidget.support.checks import integer
from icswidget.support.progress import noted, noting

_MOST_REPEATS = 1000  # all of an example's explanations are held at once
_EXAMPLES_FOR_LABEL = 32  # so many are looked at to choose a multi-label model's label
_TRIED_VALUES = 20  # of a column, to see whether the model minds their type
_SAMPLE_STREAM = 4  # keeps the draw of a background's rows apart from the other draws from the same seed


class StudyOptions(TypedDict, total=False):
    """The keyword arguments of `evaluate` that a sweep does not vary."""

    fill: Any
    background: Any
    repeats: int
    norm: float | str
    center: bool
    leaf_k: int | None
    preprocess: Any
    class_names: Any
    output: str
    target: int | str | None
    versus: Any
    modality: Any
    seed: int
    batch_size: int | None
    precision: str
    executor: Any
    progress: bool


class EvaluateOptions(StudyOptions, total=False):
    features: FeatureScheme | None
    evaluations: int | None


@noting()
def prepare(
    model: Any,
    examples: Any,
    methods: dict[str, Method],
    features: Sequence[FeatureScheme | None],
    evaluations: Sequence[int | None],
    options: Mapping[str, Any],
) -> tuple[Study, Dataset]:
    """Check the arguments, open the model and read the examples. `options` holds the other arguments of `evaluate`."""
    norm = options["norm"]
    if norm not in (1, 2, np.inf, "inf"):
        raise ValueError(f'norm={norm!r} is not known. Use 1, 2 or "inf".')
    budgets = [None if budget is None else integer("evaluations", budget, 0) for budget in evaluations]
    repeats = integer("repeats", options["repeats"], 1, _MOST_REPEATS)
    seed = integer("seed", options["seed"], 0, 2**32 - 1)
    leaf_k = None if options["leaf_k"] is None else integer("leaf_k", options["leaf_k"], 1)

    setup = setup_of(model, options)
    preprocessor = setup.preprocessor
    dataset = as_dataset(with_types_of(examples, options["background"]), "examples", preprocessor)
    dataset.require_no_repeats()
    setup = replace(setup, multi_hot=are_multi_hot(None, dataset))
    background = None
    if options["background"] is not None:
        background = as_dataset(options["background"], "background", preprocessor)
    read_fill = partial(as_dataset, preprocessor=_preprocessor_of_fills(preprocessor), made_by_hand=True)

    with plain_torch():
        model = open_model(setup, dataset)
        find_unread_columns(model, dataset)
        notes = _notes_on_inputs(dataset, background, preprocessor)
        _require_classes(model)
        versus = None
        if options["versus"] is None:
            notes += _choose_classes(model, dataset, options["target"])
        else:
            versus = read_versus(options["versus"], options["target"], dataset, model)
        fill = Fill(own_copy(options["fill"]), background, preprocessor, model.home, model.coded, read_fill)
        default = default_features(dataset, model, fill)
        splits = [default if split is None else split for split in features]
        fill = _settled(fill, dataset, model, splits, seed)

    study = Study(
        model=model,
        fill=fill,
        floor=floor_of(model),
        methods=methods,
        features=splits,
        evaluations=budgets,
        repeats=repeats,
        norm=float(norm),
        center=bool(options["center"]),
        leaf_k=leaf_k,
        seed=seed,
        metrics=[*METRICS, *LEAF_METRICS] if leaf_k else [*METRICS],
        count=len(dataset),
        notes=[*notes, *noted()],
        versus=versus,
    )
    return study, dataset


def setup_of(model: Any, options: Mapping[str, Any]) -> ModelSetup:
    names = ("preprocess", "class_names", "output", "batch_size", "modality", "precision")
    return set_up(model, *(options[name] for name in names))


def with_types_of(examples: Any, background: Any) -> Any:
    """Give a row that came as a Series the types of the background's columns, since in it 3 has become 3.0."""
    if not (isinstance(examples, pd.Series) and isinstance(background, pd.DataFrame) and len(background)):
        return examples
    if background.columns.has_duplicates or set(examples.index) != set(background.columns):
        return examples
    template = background.iloc[:1].set_axis([examples.name or 0])
    return pd.DataFrame({name: column_like([value], template[name]) for name, value in examples.items()})


def _preprocessor_of_fills(preprocessor: Preprocessor) -> Preprocessor:
    """In a fill, a string is a path and an array is model-ready, whatever `preprocess` would make of them."""
    preprocess = preprocessor.preprocess
    if is_tokenizer(preprocess) or transformer_of(preprocess):
        preprocess = None
    return replace(preprocessor, preprocess=preprocess)


def _notes_on_inputs(dataset: Dataset, background: Dataset | None, preprocessor: Preprocessor) -> list[Note]:
    on_texts = dataset.modality.notes(dataset, preprocessor) if isinstance(dataset.modality, Text) else []
    on_background = background.notes if background else ()
    return [*dataset.notes, *on_texts, *on_background]


def _require_classes(model: Model) -> None:
    adapter = model.adapter
    if adapter.kind == "raw":
        raise ValueError(
            f"{adapter.statement} The REVEL metrics compare probabilities of classes, so a regression is for "
            "concepts only: use ics.explore or ics.intervene."
        )


def _choose_classes(model: Model, dataset: Dataset, target: Any) -> list[Note]:
    """Set one label of a multi-label model against its absence, since the metrics need exclusive classes."""
    adapter = model.adapter
    if adapter.exclusive:
        if target is not None:
            raise ValueError(
                "target= chooses one label of a multi-label model, or the class to set against versus=. "
                "Leave it out: every class is explained."
            )
        return []
    if target is None:
        indices = range(min(len(dataset), _EXAMPLES_FOR_LABEL))
        highest = [model.logits_of(dataset.take([index])).argmax() for index in indices]
        model.keep_label(int(np.bincount(highest).argmax()))
        kind = ComparisonCaveat.COMMONEST_LABEL
    else:
        model.keep_label(find_class(target, model.class_names))
        kind = ComparisonCaveat.CHOSEN_LABEL
    return [kind.of(output_note=adapter.statement, label=model.class_names[1])]


def _settled(fill: Fill, dataset: Dataset, model: Model, splits: Sequence[FeatureScheme], seed: int) -> Fill:
    """Choose the fill's default, which integers are codes, and how much of the background is averaged."""
    settled = replace(fill, value=splitting.settled_fill(dataset, splits[0], fill))
    if fill.background is None:
        return settled
    if settled.is_named("mean"):
        return replace(settled, coded={*fill.coded, *_integer_codes(dataset, fill.background, model)})
    if not settled.averages_any or _asks_to_average(fill.value):
        return settled
    count = rows_to_average(replace(settled, sample=[0]), dataset, model, splits)
    if count >= len(fill.background):
        return settled
    chosen = np.random.default_rng([seed, _SAMPLE_STREAM]).choice(len(fill.background), count, replace=False)
    return replace(settled, sample=sorted(chosen.tolist()))


def _asks_to_average(value: Any) -> bool:
    """Read the user's own value. `Fill.averages_any` does not look into a dict until the fill is settled."""
    parts = value.values() if isinstance(value, Mapping) else [value]
    return any(isinstance(part, str) and part == "background" for part in parts)


def _integer_codes(dataset: Dataset, background: Dataset, model: Model) -> set[int]:
    """Find the positions of the integer columns in which the model tells 3 from 3.0, so that a mean is no input."""
    if dataset.modality is TABLES and background.modality is TABLES:
        return _codes_of_table(dataset, background, model)
    if dataset.modality is ARRAYS:
        return _codes_of_array(dataset, background, model)
    return set()


def _codes_of_table(dataset: Dataset, background: Dataset, model: Model) -> set[int]:
    row = model.preprocessor.align(dataset.load(0), dataset.describe(0))
    table = model.preprocessor.align(as_table(background), "background")
    codes = set()
    for place, (name, column) in enumerate(row.items()):
        if column.dtype.kind not in "iu":
            continue
        values = table[name].value_counts().index[:_TRIED_VALUES].tolist()
        integers = row.iloc[[0] * len(values)].reset_index(drop=True)
        integers[name] = column_like(values, integers[name])
        if integers[name].dtype.kind in "iu" and _minds_type(model, integers, integers.astype({name: float})):
            codes.add(place)
    return codes


def _codes_of_array(dataset: Dataset, background: Dataset, model: Model) -> set[int]:
    row = model.preprocessor.sample(dataset, 0).get("")
    if row is None or row.ndim != 1 or row.is_floating_point():
        return set()
    rows = [row]
    for index in range(min(len(background), _TRIED_VALUES)):
        other = model.preprocessor.sample(background, index).get("")
        if other is not None and other.shape == row.shape:
            rows.append(other.to(row))
    integers = torch.stack(rows)
    if _minds_type(model, {"": integers}, {"": integers.double()}):
        return set(range(len(row)))
    return set()


def _minds_type(model: Model, integers: Inputs, floats: Inputs) -> bool:
    try:
        expected = softmax(model.logits(integers), axis=1)
    except ValueError:
        return False
    try:
        actual = softmax(model.logits(floats), axis=1)
    except ValueError:
        return True
    return model.deterministic and not np.allclose(actual, expected, rtol=1e-3, atol=1e-9, equal_nan=True)
