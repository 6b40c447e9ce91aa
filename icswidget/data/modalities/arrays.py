"""Model-ready arrays and tensors, alone or in a dict: rows, pictures, signals, volumes, or a tokenizer's output."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from icswidget.data.layouts import doubts
from icswidget.data.layouts.pictures import PictureLayout, pixel_box
from icswidget.data.layouts.rows import TokenLayout
from icswidget.data.modality import Modality, takes_grey
from icswidget.data.preprocessor import Preprocessor, Readable
from icswidget.data.samples import Sample, as_sample, as_tensors, main_input, main_key


def is_bytes(item: Any) -> bool:
    """Whether this is an array of `uint8`, which is how raw pictures are kept."""
    return isinstance(item, torch.Tensor | np.ndarray) and str(item.dtype).endswith("uint8")


class Arrays(Modality):
    """A loaded item is a tensor, or a dict of tensors by the model's argument names."""

    name = "tensor"
    model_ready = True

    def holds(self, item: Any, as_text: bool) -> bool:
        if isinstance(item, torch.Tensor | np.ndarray):
            return not (is_bytes(item) and item.ndim >= 2)
        return isinstance(item, Mapping | list | tuple)

    def load(self, item: Any, name: str) -> Any:
        try:
            return as_tensors(item)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"There is something other than numbers in {name} ({error}). Remove or convert it."
            ) from error

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        if isinstance(example, Mapping) and like and main_key(like) in example:
            key = main_key(like)
            return [example] if getattr(example[key], "ndim", None) == like[key].ndim else example
        if not isinstance(example, torch.Tensor | np.ndarray) or is_bytes(example):
            return example
        is_lone = example.ndim <= main_input(like).ndim if like else len(example) != 1
        return example[None] if is_lone else example

    def ways_to_feed(
        self, dataset: Readable, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        grey = takes_grey(modules)  # for raw pictures that may come later
        return [(grey, "pillow"), (grey, "float")]

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        return as_sample(item.double() if preprocessor.form == "float" and not isinstance(item, dict) else item)

    def another(self, sample: Sample) -> Sample:
        return super().another(sample) if main_input(sample).ndim > 1 else sample  # columns cannot be swapped

    def to_witness(self, item: Any, preprocessor: Preprocessor) -> Any:
        return {
            key: (x.float() if x.dtype == torch.bfloat16 else x).cpu().numpy() for key, x in as_sample(item).items()
        }

    def notes(self, dataset: Readable, preprocessor: Preprocessor) -> list[str]:
        sample = as_sample(dataset.load(0))
        return doubts(sample, self.layouts(sample, preprocessor), preprocessor)

    def words(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> list[tuple[str, list[int]]] | None:
        sample = preprocessor.sample(dataset, index)
        tokens = self.layouts(sample, preprocessor)[main_key(sample)]
        return [(token, [i]) for i, token in enumerate(tokens.words)] if isinstance(tokens, TokenLayout) else None

    def crop(self, dataset: Readable, index: int, preprocessor: Preprocessor, edges: Sequence[float]) -> Any:
        item = dataset.load(index)
        key = main_key(as_sample(item))
        picture = self.parts(item, preprocessor)[key]
        if not isinstance(picture, PictureLayout):
            return super().crop(dataset, index, preprocessor, edges)
        left, top, right, bottom = pixel_box(edges, *picture.sides[::-1])
        part = picture.arranged(picture.values)[None, :, top:bottom, left:right].float()
        enlarged = torch.nn.functional.interpolate(part, size=picture.sides, mode="bilinear")[0]
        return self.with_parts(item, {key: picture.restored(enlarged).to(picture.values.dtype)})

    def parts(self, item: Any, preprocessor: Preprocessor) -> dict[Any, Any]:
        return self.layouts(as_sample(item), preprocessor)

    def with_parts(self, item: Any, edited: Mapping[Any, Any]) -> Any:
        return {**item, **edited} if isinstance(item, dict) else edited[""]


ARRAYS = Arrays()
