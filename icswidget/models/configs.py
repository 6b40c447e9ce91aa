"""What a Hugging Face model says of itself, even from inside a wrapper."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import nn

_PROBLEMS = {"multi_label_classification": "multilabel", "regression": "raw"}


class Declared(NamedTuple):
    """How a model says that its outputs are to be read."""

    kind: str
    width: int | None  # it holds only for outputs this wide, as a wrapper may return something else
    reason: str


def declared_output(models: Iterable[Any]) -> Declared | None:
    for model in models:
        for module in model.modules() if isinstance(model, nn.Module) else ():
            problem = getattr(config := getattr(module, "config", None), "problem_type", None)
            if problem in _PROBLEMS and (module is model or "Classification" in type(module).__name__):
                width = getattr(config, "num_labels", None)
                return Declared(_PROBLEMS[problem], width, f"the model's config has problem_type={problem!r}")
    return None


def token_limit(model: nn.Module) -> int | None:
    """The most tokens that the model has positions for."""
    for module in model.modules():
        most = getattr(getattr(module, "config", None), "max_position_embeddings", None)
        if isinstance(most, int) and most > 0:  # XLNet has no limit, and says -1
            # RoBERTa and its kin count positions from after the padding's id.
            tables = (getattr(inner, "position_embeddings", None) for inner in module.modules())
            padding = getattr(
                next(filter(None, (isinstance(t, nn.Embedding) and t for t in tables)), None), "padding_idx", None
            )
            return most - (0 if padding is None else padding + 1) - getattr(model, "reserved_tokens", 0)
    return None


def allow_batches(module: nn.Module) -> None:
    """For a private copy. GPT-2 and Llama refuse a batch if they have no pad token, though ours hold no padding."""
    config = vars(module).get("config")
    if "ForSequenceClassification" in type(module).__name__ and getattr(config, "pad_token_id", 0) is None:
        vars(module)["config"] = copy.copy(config)
        vars(vars(module)["config"])["pad_token_id"] = -1  # which no token has
