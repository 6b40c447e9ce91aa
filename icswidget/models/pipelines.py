"""Hugging Face's pipelines, taken apart into a model and its `preprocess`."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from icswidget.data.preprocessor import descends_from
from icswidget.models.classes import declared_names

# By the pipeline's class, the attributes that may hold its `preprocess`.
_PARTS = {
    "TextClassificationPipeline": ("tokenizer",),
    "ImageClassificationPipeline": ("image_processor", "feature_extractor"),
    "AudioClassificationPipeline": ("feature_extractor",),
    "VideoClassificationPipeline": ("image_processor", "video_processor"),
    "ZeroShotImageClassificationPipeline": ("image_processor",),
    "ZeroShotClassificationPipeline": ("tokenizer",),
}
_OUTPUTS = {"sigmoid": "multilabel", "softmax": "logits"}


def unpack_pipeline(model: Any, preprocess: Any, class_names: Any, output: str) -> tuple[Any, Any, str]:
    """The model, `preprocess` and `output`. For any other model than a pipeline, they are returned as they are."""
    if not descends_from(model, "Pipeline") or not hasattr(model, "_postprocess_params"):
        return model, preprocess, output
    kind = next((name for name in _PARTS if descends_from(model, name)), None)
    if kind is None:
        raise TypeError(
            f"A {type(model).__name__} does not give one score for each class. Pass a pipeline that classifies text, "
            "pictures, sound or video."
        )
    if preprocess is None:
        preprocess = next(part for name in _PARTS[kind] if (part := getattr(model, name, None)) is not None)
    settings = {**model._preprocess_params, **model._postprocess_params}
    if settings.get("max_length") and settings.get("truncation"):
        preprocess = copy.copy(preprocess)
        preprocess.model_max_length = settings["max_length"]
    if not kind.startswith("ZeroShot"):
        asked = settings.get("function_to_apply")
        asked = _OUTPUTS.get(str(getattr(asked, "value", asked)).lower(), "auto")
        lone_sigmoid = asked == "multilabel" and model.model.config.num_labels == 1
        return model.model, preprocess, output if output != "auto" else "logits" if lone_sigmoid else asked
    labels = declared_names(None, settings.get("candidate_labels") if class_names is None else class_names)
    if not labels:
        raise ValueError("A zero-shot pipeline has no classes of its own. Pass its candidate labels as class_names=.")
    if kind == "ZeroShotClassificationPipeline":
        independent = output == "multilabel" or bool(settings.get("multi_label")) or len(labels) == 1
        return _Entailment(model, labels, settings, independent), preprocess, "multilabel" if independent else output
    independent = "siglip" in model.model.config.model_type and output == "auto"
    return _Matching(model, labels, settings), preprocess, "multilabel" if independent else output


class _Matching(nn.Module):
    """How well a picture matches a sentence about each label."""

    def __init__(self, pipeline: Any, labels: list[str], settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.model, self.classes_ = pipeline.model, labels
        sentences = [settings.get("hypothesis_template", "This is a photo of {}.").format(label) for label in labels]
        fixed = {"padding": "max_length", "max_length": 64, "truncation": True}
        options = fixed if "siglip" in self.model.config.model_type else {"padding": True}
        self.prompts = dict(pipeline.tokenizer(sentences, return_tensors="pt", **options).to(self.model.device))

    def forward(self, pixel_values: torch.Tensor, **others: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values=pixel_values, **others, **self.prompts).logits_per_image


class _Entailment(nn.Module):
    """How far a text implies a sentence about each label. The model runs once for each label."""

    def __init__(self, pipeline: Any, labels: list[str], settings: Mapping[str, Any], independent: bool) -> None:
        super().__init__()
        self.model, self.classes_, self.independent = pipeline.model, labels, independent
        self.entailment, tokenizer = pipeline.entailment_id, pipeline.tokenizer
        template, alone = settings.get("hypothesis_template", "This example is {}."), tokenizer("a")["input_ids"]
        pairs = [tokenizer("a", template.format(label)) for label in labels]
        if any(pair["input_ids"][: len(alone)] != alone for pair in pairs):
            raise TypeError(
                "This zero-shot pipeline's tokenizer does not write a pair as one text after the other. Pass a "
                "function that calls the pipeline, and returns the scores in the order of class_names."
            )
        self.endings = [
            {key: torch.tensor([ids[len(alone) :]], device="cpu") for key, ids in pair.items()} for pair in pairs
        ]
        self.reserved_tokens = max(ending["input_ids"].shape[1] for ending in self.endings)

    def forward(self, input_ids: torch.Tensor, **others: torch.Tensor) -> torch.Tensor:
        given, scores = {"input_ids": input_ids, **others}, []
        for ending in self.endings:
            pair = {key: torch.cat([x, ending[key].to(x).expand(len(x), -1)], 1) for key, x in given.items()}
            logits = self.model(**pair).logits
            against = logits[:, -1 if self.entailment == 0 else 0] if self.independent else 0
            scores.append(logits[:, self.entailment] - against)
        return torch.stack(scores, 1)
