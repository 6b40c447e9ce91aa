"""Telling an item's input from its label, as datasets and loaders pack them."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from PIL import Image

_LABEL_KEYS = ("label", "labels", "target", "y")


def split_label(item: Any, batch: bool = False) -> tuple[Any, Any]:
    """(input, label) from an input, an (input, label) pair, or a dict with a label among its entries."""
    if isinstance(item, Mapping):
        data = {key: value for key, value in item.items() if key not in _LABEL_KEYS}
        # Beside an array or a picture, a path is no input; and beside a text or a path, an index is none.
        data = (
            {key: value for key, value in data.items() if _is_array(value, batch)}
            or {key: value for key, value in data.items() if _is_string(value)}
            or data
        )
        if len(data) > 1 and any(map(_is_string, data.values())):
            raise TypeError(
                f"An item holds the strings {list(data)}, and which is the input cannot be told. "
                "Pass one of them as a list, or for pairs of sentences, the tokenizer's output."
            )
        label = next((item[key] for key in _LABEL_KEYS if key in item), None)
        return next(iter(data.values())) if len(data) == 1 else data, label
    plain = (int, float, str, Image.Image) if batch else (int, float)
    if not isinstance(item, tuple | list) or not item or isinstance(item[0], plain):
        return item, None
    first, *rest = item
    if isinstance(first, Mapping):
        first = split_label(first)[0]
    elif getattr(first, "ndim", 0) == 1 + batch and (alike := [part for part in rest if _are_tokens(first, part)]):
        first, rest = _masked_tokens(first, alike), [part for part in rest if not _are_tokens(first, part)]
    return first, rest[0] if rest else None


def _is_string(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list | tuple) and any(isinstance(part, str) for part in value))


def _is_array(value: Any, batch: bool) -> bool:
    if isinstance(value, list | tuple):
        return not _is_string(value)
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) > batch


def _are_tokens(ids: Any, other: Any) -> bool:
    """Whether these are whole numbers, and something more for each of them."""
    return "int" in str(ids.dtype) and ids.shape[-1] > 1 and getattr(other, "shape", None) == ids.shape


def _masked_tokens(ids: Any, others: Sequence[Any]) -> dict[str, Any]:
    """The usual (ids, mask, label) of a text dataset, whose mask must not pass for a label."""
    mask = torch.as_tensor(others[0])
    if len(others) > 1 or not (mask[..., 0] == 1).all() or not ((mask == 0) | (mask == 1)).all():
        raise TypeError(
            f"An item holds {1 + len(others)} tensors with a value for each token, and which is which cannot be told. "
            "Make each item a dict with the model's argument names, or pass the tokenizer's output."
        )
    return {"input_ids": ids, "attention_mask": others[0]}
