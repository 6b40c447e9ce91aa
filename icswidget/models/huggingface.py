"""What a Hugging Face model says of itself, and a pipeline taken apart into a model and its `preprocess`."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

from icswidget.data.preprocessor import descends_from
from icswidget.models.classes import declared_names

_PROBLEMS = {"multi_label_classification": "multilabel", "regression": "raw"}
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
_SIGLIP_TOKENS = 64  # it was trained on texts that were padded to this length


class DeclaredOutput(NamedTuple):
    """How a model says that its outputs are to be read."""

    kind: str
    width: int | None  # it holds only for outputs this wide, as a wrapper may return something else
    reason: str


def declared_output(models: Iterable[Any]) -> DeclaredOutput | None:
    """Read the `problem_type` of the first model that has one, even from inside a wrapper."""
    for model in models:
        if not isinstance(model, nn.Module):
            continue
        for module in model.modules():
            config = getattr(module, "config", None)
            problem = getattr(config, "problem_type", None)
            if problem in _PROBLEMS and (module is model or "Classification" in type(module).__name__):
                width = getattr(config, "num_labels", None)
                return DeclaredOutput(_PROBLEMS[problem], width, f"the model's config has problem_type={problem!r}")
    return None


def token_limit(model: nn.Module) -> int | None:
    """The most tokens that the model has positions for."""
    for module in model.modules():
        most = getattr(getattr(module, "config", None), "max_position_embeddings", None)
        if isinstance(most, int) and most > 0:  # XLNet has no limit, and says -1
            return most - _first_position(module) - getattr(model, "reserved_tokens", 0)
    return None


def _first_position(model: nn.Module) -> int:
    """RoBERTa and its kin count positions from after the padding's id."""
    for module in model.modules():
        table = getattr(module, "position_embeddings", None)
        if isinstance(table, nn.Embedding):
            return 0 if table.padding_idx is None else table.padding_idx + 1
    return 0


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
        return model.model, preprocess, _asked_output(model, settings) if output == "auto" else output
    labels = declared_names(None, settings.get("candidate_labels") if class_names is None else class_names)
    if not labels:
        raise ValueError("A zero-shot pipeline has no classes of its own. Pass its candidate labels as class_names=.")
    if kind == "ZeroShotClassificationPipeline":
        independent = output == "multilabel" or bool(settings.get("multi_label")) or len(labels) == 1
        return _Entailment(model, labels, settings, independent), preprocess, "multilabel" if independent else output
    independent = "siglip" in model.model.config.model_type and output == "auto"
    return _Matching(model, labels, settings), preprocess, "multilabel" if independent else output


def _asked_output(pipeline: Any, settings: Mapping[str, Any]) -> str:
    """The kind of output that the pipeline's `function_to_apply` stands for."""
    function = settings.get("function_to_apply")
    kind = _OUTPUTS.get(str(getattr(function, "value", function)).lower(), "auto")
    is_binary = kind == "multilabel" and pipeline.model.config.num_labels == 1
    return "logits" if is_binary else kind


class _Matching(nn.Module):
    """How well a picture matches a sentence about each label."""

    def __init__(self, pipeline: Any, labels: list[str], settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.model = pipeline.model
        self.classes_ = labels
        sentences = [settings.get("hypothesis_template", "This is a photo of {}.").format(label) for label in labels]
        fixed = {"padding": "max_length", "max_length": _SIGLIP_TOKENS, "truncation": True}
        options = fixed if "siglip" in self.model.config.model_type else {"padding": True}
        self.prompts = dict(pipeline.tokenizer(sentences, return_tensors="pt", **options).to(self.model.device))

    def forward(self, pixel_values: torch.Tensor, **others: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values=pixel_values, **others, **self.prompts).logits_per_image


class _Entailment(nn.Module):
    """How far a text implies a sentence about each label. The model runs once for each label."""

    def __init__(self, pipeline: Any, labels: list[str], settings: Mapping[str, Any], independent: bool) -> None:
        super().__init__()
        self.model = pipeline.model
        self.classes_ = labels
        self.independent = independent
        self.entailment = pipeline.entailment_id
        tokenizer = pipeline.tokenizer
        template = settings.get("hypothesis_template", "This example is {}.")
        alone = tokenizer("a")["input_ids"]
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
        text = {"input_ids": input_ids, **others}
        contradiction = -1 if self.entailment == 0 else 0
        scores = []
        for ending in self.endings:
            pair = {key: torch.cat([x, ending[key].to(x).expand(len(x), -1)], 1) for key, x in text.items()}
            logits = self.model(**pair).logits
            against = logits[:, contradiction] if self.independent else 0
            scores.append(logits[:, self.entailment] - against)
        return torch.stack(scores, 1)
