"""Raw pictures, which need `preprocess`."""

import numbers
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import nn

from icswidget.data import pictures
from icswidget.data.colours import GREY, find_normalisation
from icswidget.data.dataset import Dataset
from icswidget.data.depth import RangeError
from icswidget.data.fill import Fill, Level
from icswidget.data.identity import digest
from icswidget.data.layouts import layouts_of
from icswidget.data.layouts.base import Layout, Split
from icswidget.data.layouts.pictures import Picture, pixel_box
from icswidget.data.masking import Features, Masked
from icswidget.data.modalities.arrays import Arrays, is_bytes
from icswidget.data.modalities.seen import Seen
from icswidget.data.preprocessor import Preprocessor, blaming_preprocess, is_albumentation
from icswidget.data.previews import Preview, as_preview, encode_picture
from icswidget.data.samples import Sample, as_planes, as_tensors, main_input, main_key, signature
from icswidget.support import limits
from icswidget.support.checks import integer


def is_processor(preprocess: object) -> bool:
    """Whether it is one of Hugging Face's."""
    return hasattr(preprocess, "image_processor") or hasattr(preprocess, "model_input_names")


def preprocessed(preprocessor: Preprocessor, values: np.ndarray, batched_ndim: int = 4) -> Sample:
    """An array through a `preprocess` that is no processor, in the form that it has been found to take."""
    if is_albumentation(preprocessor.preprocess):
        sample = {"": as_tensors(preprocessor.preprocess(image=values)["image"])}
    elif preprocessor.form == "tensor":
        tensor = torch.from_numpy(np.atleast_3d(values))
        sample = preprocessor.call(tensor.permute(2, 0, 1) if tensor.ndim == 3 else tensor, batched_ndim)
    else:
        sample = preprocessor.call(Image.fromarray(values) if preprocessor.form == "pillow" else values, batched_ndim)
    if preprocessor.form == "planes":
        return {key: torch.atleast_3d(value).movedim(-1, 0) for key, value in sample.items()}
    return sample


def forms_for(dataset: Dataset, preprocessor: Preprocessor) -> list[str]:
    """The forms in which `preprocess` may want a picture, the likeliest first."""
    if is_albumentation(preprocessor.preprocess):
        return ["array", "planes"]
    return ["pillow", *(["array", "tensor"] if dataset.holds_numpy else ["tensor", "array"])]


class Pictures(Seen):
    """Files, PIL pictures and `uint8` arrays. A loaded item is an upright RGB picture."""

    name = "picture"
    preprocess_advice = "preprocess=AutoImageProcessor.from_pretrained(name), or preprocess=weights.transforms()"
    slow_to_decode = True
    upload = "pictures"

    def holds(self, item: Any, as_text: bool) -> bool:
        path = isinstance(item, os.PathLike) or (isinstance(item, str) and not as_text)
        return path or isinstance(item, Image.Image) or (is_bytes(item) and item.ndim >= 2)

    def load(self, item: Any, name: str) -> Image.Image:
        if isinstance(item, pictures.PictureBytes):
            return pictures.read_picture(item)
        if not isinstance(item, Image.Image):
            return pictures.from_array(item, name)
        try:
            return pictures.to_rgb(item)
        except RangeError as error:
            raise ValueError(f"Cannot read {name}: {error}") from error
        except (OSError, ValueError) as error:
            raise ValueError(f"Cannot read {name} ({error}). Remove or replace it.") from error

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        return example[None] if is_bytes(example) and example.ndim <= 3 else example

    def ways_to_feed(
        self, dataset: Dataset, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        grey = super().ways_to_feed(dataset, preprocessor, modules)[0][0]
        return [(colour, form) for form in forms_for(dataset, preprocessor) for colour in (grey, not grey)]

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        with blaming_preprocess(name):
            item = item.convert("L") if preprocessor.grey else item
            if is_processor(preprocessor.preprocess):
                processed = preprocessor.preprocess(
                    images=np.asarray(item)[..., None] if preprocessor.grey else item, return_tensors="pt"
                )
                return preprocessor.first_of(processed)
            if preprocessor.form == "pillow" and not is_albumentation(preprocessor.preprocess):
                return preprocessor.call(item, batched_ndim=4)
            return preprocessed(preprocessor, np.array(item))

    def layouts(self, sample: Sample, preprocessor: Preprocessor) -> dict[str, Layout]:
        """The main input is a picture whatever the model does to it, and is shown with its normalisation undone."""
        found, key = layouts_of(sample, preprocessor), main_key(sample)
        if preprocessor.said_of(key) in (None, "picture") and (
            picture := Picture.of(sample[key], preprocessor.use_of(key))
        ):
            if picture.sides not in preprocessor.normalisations:
                undo = find_normalisation(
                    lambda plain: preprocessor.prepare(self, plain, "a plain picture"), *picture.sides
                )
                preprocessor.normalisations = {picture.sides: undo}
            found[key] = replace(picture, undo=preprocessor.normalisations.get(picture.sides))
        return found

    def for_watching(self, item: Any) -> Any:
        return ImageOps.contain(item, (640, 640)) if max(item.size) > 640 else item

    def blank(self, dataset: Dataset, preprocessor: Preprocessor, like: Sample, colour: str, seed: int) -> Sample:
        # At the model's own size where that works, since shrinking would smooth the noise.
        planes = as_planes(main_input(like))
        for own_size in (False,) if planes is None else (True, False):
            width, height = planes.shape[:0:-1] if planes is not None and own_size else dataset.load(0).size
            if colour == "noise":
                picture = Image.fromarray(
                    np.random.default_rng([seed, 2]).integers(0, 256, (height, width, 3), np.uint8)
                )
            else:
                picture = Image.new("RGB", (width, height), colour)
            sample = preprocessor.prepare(self, picture, f"the {colour} baseline")
            if signature(sample) == signature(like):
                break
        return sample

    def altered(self, dataset: Dataset, index: int, seed: Sequence[int]) -> Image.Image:
        """Flips, contrast, brightness, saturation and hue, seeded by content: the same wherever the picture stands."""
        picture = dataset.load(index)
        rng = np.random.default_rng([*seed, int.from_bytes(digest(str(picture.size).encode() + picture.tobytes())[:4])])
        if rng.random() < 0.5:
            picture = ImageOps.mirror(picture)
        for enhancer in (ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Color):
            picture = enhancer(picture).enhance(rng.uniform(0.75, 1.25))
        hue, saturation, value = picture.convert("HSV").split()
        turn = int(rng.integers(-12, 13))
        return Image.merge("HSV", (hue.point(lambda h: (h + turn) % 256), saturation, value)).convert("RGB")

    def to_witness(self, item: Any, preprocessor: Preprocessor) -> Any:
        return list(item.size)

    def from_witness(self, saved: Any, preprocessor: Preprocessor) -> Image.Image:
        """A smooth picture of the saved size, which differs by channel and by place."""
        width, height = saved
        integer("The test picture's number of pixels", width * height, 1, limits.PIXELS)
        limits.require_memory(16 * width * height, "The saved test picture", "Free some memory.")
        x, y = np.meshgrid(np.linspace(0, 1, 64), np.linspace(0, 1, 64))
        planes = [np.sin(5 * x + 2 * y), np.cos(7 * y), 2 * x * y - 1]
        return Image.fromarray((127 + 120 * np.dstack(planes)).astype(np.uint8)).resize((width, height))

    def _picture(self, dataset: Dataset, index: int, preprocessor: Preprocessor) -> Picture | None:
        """The item after its resize and crop. None if `preprocess` makes something else of it."""
        sample = preprocessor.sample(dataset, index)
        return found if isinstance(found := self.layouts(sample, preprocessor)[main_key(sample)], Picture) else None

    def preview(self, dataset: Dataset, index: int, preprocessor: Preprocessor) -> Preview:
        seen = self._picture(dataset, index, preprocessor)
        return as_preview(encode_picture(seen.picture if seen else dataset.load(index)))

    def crop(self, dataset: Dataset, index: int, preprocessor: Preprocessor, edges: Sequence[float]) -> Image.Image:
        seen = self._picture(dataset, index, preprocessor)
        picture = seen.picture if seen else dataset.load(index)
        return picture.crop(pixel_box(edges, *picture.size)).resize(picture.size, Image.Resampling.BICUBIC)

    def _doubts(self, sample: Sample, layouts: Any, preprocessor: Preprocessor) -> list[str]:
        return []

    def default_fill(self, dataset: Dataset, key: str, layout: Layout, fill: Fill) -> str | float:
        """Grey goes through `preprocess`, unless that makes nothing of a plain picture, as when it standardises it."""
        if fill.background is None and isinstance(layout, Picture) and layout.undo is not None:
            return GREY
        default = super().default_fill(dataset, key, layout, fill)
        return default if isinstance(default, str) else Level(default)

    def mask(self, example: Dataset, features: Features, fill: Fill) -> Masked | None:
        x = main_input(fill.preprocessor.sample(example, 0))
        if x.ndim not in (2, 3) and fill.preprocessor.modality is None:
            raise ValueError(
                f"preprocess turns {example.describe(0)} into shape {tuple(x.shape)}, which is no picture. "
                "Flatten inside the model instead."
            )
        return super().mask(example, features, fill)

    def split(self, example: Dataset, layout: Layout, features: Features, fill: Fill) -> Split | None:
        """A number is a grey level here, and a raw picture is resized to the example, before `preprocess`."""
        named = fill.is_named("mean") or fill.is_named("blur") or fill.averages
        if named or isinstance(fill.value, Level) or not isinstance(layout, Picture):
            return layout.split(features, fill)
        if isinstance(fill.value, numbers.Real) or fill.is_numbers:
            picture = _colour(list(fill.value) if fill.is_numbers else [fill.value] * 3)
        elif isinstance((given := fill.as_input(layout.values.ndim)).modality, Pictures):
            picture = given.load(0)
        else:
            return layout.split(features, fill)
        values = fill.own_part(fill.preprocessor.prepare(self, picture.resize(example.load(0).size), "the fill"))
        return layout.split(features, replace(fill, value=values, key=fill.key or ""))


class PreprocessedPictures(Arrays):
    """Raw pictures that have been through `preprocess`, and that are shown with its normalisation undone."""

    def layouts(self, sample: Sample, preprocessor: Preprocessor) -> dict[str, Layout]:
        return PICTURES.layouts(sample, preprocessor)


def _colour(levels: list[Any]) -> Image.Image:
    shares = max(levels, default=0) <= 1 and not all(isinstance(level, numbers.Integral) for level in levels)
    if len(levels) != 3 or not all(0 <= level <= 255 for level in levels):
        raise ValueError("fill is not a grey level or an RGB triple. Use 0 to 255, or 0.0 to 1.0.")
    return Image.new("RGB", (1, 1), tuple(round(float(level) * (255 if shares else 1)) for level in levels))


PICTURES, PREPROCESSED_PICTURES = Pictures(), PreprocessedPictures()
