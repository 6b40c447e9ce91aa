"""What a report says of the model and the data that were audited. No whole path is kept, since a report travels."""

import os
from contextlib import suppress
from pathlib import Path

from icswidget.data.dataset import Dataset
from icswidget.models.model import Model
from icswidget.models.torch_model import TorchModel

_HASH_DIGITS = 8


def identity_of(model: Model) -> str:
    """Give a model's type, and for a torch module, any checkpoint that it was loaded from and a hash of its weights."""
    if not isinstance(model, TorchModel):
        return model.kind
    checkpoint = str(getattr(model.setup.module, "name_or_path", "") or "")
    origin = f" from {Path(checkpoint).name}" if checkpoint else ""
    return f"{model.kind}{origin}, weights {model.weights[:_HASH_DIGITS]}"


def folder_of(examples: Dataset) -> str | None:
    """Name the innermost folder that holds all the examples, if they are files."""
    with suppress(ValueError):  # they may be on several drives
        if files := examples.files():
            return Path(os.path.commonpath([file.absolute().parent for file in files])).name or None
    return None
