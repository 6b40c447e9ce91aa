"""Model-ready arrays and tensors, alone or in a dict, such as rows of numbers or a tokenizer's output."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from icswidget.inputs.feeder import Feeder, is_tokenizer
from icswidget.inputs.modalities.base import Features, Masked, Modality
from icswidget.inputs.modalities.fill import Fill
from icswidget.inputs.modalities.tables import Columns, draw_columns
from icswidget.inputs.previews import CELLS, LETTERS, Preview, cell
from icswidget.inputs.samples import Sample, as_sample, as_tensors, main_input
from icswidget.inputs.sources import Source


def is_bytes(item: Any) -> bool:
    """Whether this is an array of `uint8`, which is how raw pictures are kept."""
    return isinstance(item, torch.Tensor | np.ndarray) and str(item.dtype).endswith("uint8")


class Arrays(Modality):
    """A loaded item is a tensor, or a dict of tensors by the model's argument names."""

    name = "tensor"
    model_ready = True
    splitting_advice = "revel.Columns()"

    def holds(self, item: Any, as_text: bool) -> bool:
        array = isinstance(item, torch.Tensor | np.ndarray)
        return not (is_bytes(item) and item.ndim >= 2) if array else isinstance(item, Mapping | list | tuple)

    def load(self, item: Any, name: str) -> Any:
        return as_tensors(item)

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        if not isinstance(example, torch.Tensor | np.ndarray) or is_bytes(example):
            return example
        ndim = main_input(like).ndim if like else example.ndim - (len(example) == 1)
        return example[None] if example.ndim <= ndim else example

    def ways_to_feed(self, source: Source, modules: Sequence[nn.Module]) -> list[tuple[bool, str]]:
        grey = super().ways_to_feed(source, modules)[0][0]  # for raw pictures that may come later
        return [(grey, "pillow"), (grey, "float")]

    def prepare(self, feeder: Feeder, item: Any, name: str) -> Sample:
        return as_sample(item.double() if feeder.form == "float" and not isinstance(item, dict) else item)

    def another(self, sample: Sample) -> Sample:
        return super().another(sample) if main_input(sample).ndim > 1 else sample  # columns cannot be swapped

    def to_witness(self, item: Any, feeder: Feeder) -> Any:
        return {k: (v.float() if v.dtype == torch.bfloat16 else v).cpu().numpy() for k, v in as_sample(item).items()}

    def preview(self, source: Source, index: int, feeder: Feeder) -> Preview:
        values = main_input(feeder.sample(source, index))
        if is_tokenizer(feeder.preprocess) and not values.is_floating_point():
            return {"text": feeder.preprocess.decode(values, skip_special_tokens=True)[:LETTERS]}
        return {"row": [(str(i), cell(value)) for i, value in enumerate(values.flatten()[:CELLS].tolist())]}

    def words(self, source: Source, index: int, feeder: Feeder) -> list[tuple[str, list[int]]] | None:
        if not is_tokenizer(feeder.preprocess):
            return None
        tokens = feeder.preprocess.convert_ids_to_tokens(main_input(feeder.sample(source, index)).tolist())
        return [(token, [i]) for i, token in enumerate(tokens)]

    def default_features(self, source: Source, feeder: Feeder, divisions: int) -> Features:
        return Columns()

    def mask(self, example: Source, features: Features, fill: Fill) -> Masked | None:
        if not isinstance(features, Columns):
            return None
        sample = fill.feeder.sample(example, 0)
        x = main_input(sample)
        values = fill.as_values(x)
        drawing = draw_columns(fill.feeder.columns or range(x.numel()), x.flatten().tolist(), values.flatten().tolist())
        return Masked(
            "table", x.numel(), fill.renderer(sample, values, torch.arange(x.numel()).reshape(x.shape)), drawing
        )


ARRAYS = Arrays()
