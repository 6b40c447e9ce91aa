"""The answer to "Why this mistake?": LIME and SHAP for one example, and the concepts and cues that it has."""

from collections.abc import Sequence
from typing import Any

from icswidget.api.evaluate import evaluate
from icswidget.data.dataset import Dataset
from icswidget.explaining.record import ConceptRecord
from icswidget.interventions.columns import has_columns
from icswidget.interventions.intervention import Editing
from icswidget.models.classes import numbered_classes
from icswidget.models.model import Model
from icswidget.models.torch_model import ModelSetup
from icswidget.report.traits import NO_TRAITS, Trait
from icswidget.widgets.concepts.protocol import Reasons
from icswidget.widgets.revel.protocol import Explained
from icswidget.widgets.revel.view import explained

REASONS_KEPT = 24  # examples, which an exported page then holds too


def true_class(record: ConceptRecord, example: int) -> int:
    """An example with no label is taken to be of the class on show."""
    label = int(record.examples["label"].iat[example]) if "label" in record.examples else -1
    return record.settings["target"] if label < 0 else label


def compared(
    setup: ModelSetup, model: Model, example: Dataset, truth: int, others: Dataset, seed: int, first: bool
) -> Explained:
    """Do what `compare` does at its defaults. A row's removed columns are filled from the `others`.

    For a multi-label model, `truth` is the label to explain.
    """
    names = list(model.class_names)
    options: dict[str, Any] = {"output": setup.output, "versus": names[truth] if numbered_classes(names) else truth}
    if not model.adapter.exclusive:
        options = {"output": "multilabel", "target": options["versus"]}
    if has_columns(Editing("", example, model.preprocessor)):
        options["background"] = others
    if first:
        options["repeats"] = 1
    result = evaluate(
        setup.module,
        example,
        preprocess=setup.preprocessor.preprocess,
        modality=setup.preprocessor.modality,
        class_names=setup.class_names,
        batch_size=setup.batch_size,
        precision=setup.precision,
        seed=seed,
        progress=False,
        **options,
    )
    return explained(result, 0)


def reasons(maps: Explained, traits: Sequence[Trait]) -> Reasons:
    return {
        "explained": maps,
        "traits": [
            {"title": trait.title, "words": trait.words, "flagged": trait.flagged, "concept": trait.concept}
            for trait in traits
        ],
        "noTraits": NO_TRAITS,
    }
