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

from icswidget.inputs import pictures
from icswidget.inputs.colours import GREY, find_normalisation
from icswidget.inputs.depth import RangeError
from icswidget.inputs.feeder import Feeder, blaming_preprocess, is_albumentation
from icswidget.inputs.fill import Fill, Level
from icswidget.inputs.identity import digest
from icswidget.inputs.layouts import layouts_of
from icswidget.inputs.layouts.base import Layout, Split
from icswidget.inputs.layouts.pictures import Picture, pixel_box
from icswidget.inputs.masking import Features, Masked
from icswidget.inputs.modalities.arrays import Arrays, is_bytes
from icswidget.inputs.modalities.seen import Seen
from icswidget.inputs.previews import Preview, as_preview, encode_picture
from icswidget.inputs.samples import Sample, as_planes, as_tensors, main_input, main_key, signature
from icswidget.inputs.sources import Source
from icswidget.support import limits
from icswidget.support.checks import integer


def is_processor(preprocess: object) -> bool:
    """Whether it is one of Hugging Face's."""
    return hasattr(preprocess, "image_processor") or hasattr(preprocess, "model_input_names")


def preprocessed(feeder: Feeder, values: np.ndarray, batched_ndim: int = 4) -> Sample:
    """An array through a `preprocess` that is no processor, in the form that it has been found to take."""
    if is_albumentation(feeder.preprocess):
        sample = {"": as_tensors(feeder.preprocess(image=values)["image"])}
    elif feeder.form == "tensor":
        tensor = torch.from_numpy(np.atleast_3d(values))
        sample = feeder.call(tensor.permute(2, 0, 1) if tensor.ndim == 3 else tensor, batched_ndim)
    else:
        sample = feeder.call(Image.fromarray(values) if feeder.form == "pillow" else values, batched_ndim)
    if feeder.form == "planes":
        return {key: torch.atleast_3d(value).movedim(-1, 0) for key, value in sample.items()}
    return sample


def forms_for(source: Source, feeder: Feeder) -> list[str]:
    """The forms in which `preprocess` may want a picture, the likeliest first."""
    if is_albumentation(feeder.preprocess):
        return ["array", "planes"]
    return ["pillow", *(["array", "tensor"] if source.holds_numpy else ["tensor", "array"])]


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

    def ways_to_feed(self, source: Source, feeder: Feeder, modules: Sequence[nn.Module]) -> list[tuple[bool, str]]:
        grey = super().ways_to_feed(source, feeder, modules)[0][0]
        return [(colour, form) for form in forms_for(source, feeder) for colour in (grey, not grey)]

    def prepare(self, feeder: Feeder, item: Any, name: str) -> Sample:
        with blaming_preprocess(name):
            item = item.convert("L") if feeder.grey else item
            if is_processor(feeder.preprocess):
                processed = feeder.preprocess(
                    images=np.asarray(item)[..., None] if feeder.grey else item, return_tensors="pt"
                )
                return feeder.first_of(processed)
            if feeder.form == "pillow" and not is_albumentation(feeder.preprocess):
                return feeder.call(item, batched_ndim=4)
            return preprocessed(feeder, np.array(item))

    def layouts(self, sample: Sample, feeder: Feeder) -> dict[str, Layout]:
        """The main input is a picture whatever the model does to it, and is shown with its normalisation undone."""
        found, key = layouts_of(sample, feeder), main_key(sample)
        if feeder.said_of(key) in (None, "picture") and (picture := Picture.of(sample[key], feeder.use_of(key))):
            if picture.sides not in feeder.normalisations:
                undo = find_normalisation(lambda plain: feeder.prepare(self, plain, "a plain picture"), *picture.sides)
                feeder.normalisations = {picture.sides: undo}
            found[key] = replace(picture, undo=feeder.normalisations.get(picture.sides))
        return found

    def for_watching(self, item: Any) -> Any:
        return ImageOps.contain(item, (640, 640)) if max(item.size) > 640 else item

    def blank(self, source: Source, feeder: Feeder, like: Sample, colour: str, seed: int) -> Sample:
        # At the model's own size where that works, since shrinking would smooth the noise.
        planes = as_planes(main_input(like))
        for own_size in (False,) if planes is None else (True, False):
            width, height = planes.shape[:0:-1] if planes is not None and own_size else source.load(0).size
            if colour == "noise":
                picture = Image.fromarray(
                    np.random.default_rng([seed, 2]).integers(0, 256, (height, width, 3), np.uint8)
                )
            else:
                picture = Image.new("RGB", (width, height), colour)
            sample = feeder.prepare(self, picture, f"the {colour} baseline")
            if signature(sample) == signature(like):
                break
        return sample

    def altered(self, source: Source, index: int, seed: Sequence[int]) -> Image.Image:
        """Flips, contrast, brightness, saturation and hue, seeded by content: the same wherever the picture stands."""
        picture = source.load(index)
        rng = np.random.default_rng([*seed, int.from_bytes(digest(str(picture.size).encode() + picture.tobytes())[:4])])
        if rng.random() < 0.5:
            picture = ImageOps.mirror(picture)
        for enhancer in (ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Color):
            picture = enhancer(picture).enhance(rng.uniform(0.75, 1.25))
        hue, saturation, value = picture.convert("HSV").split()
        turn = int(rng.integers(-12, 13))
        return Image.merge("HSV", (hue.point(lambda h: (h + turn) % 256), saturation, value)).convert("RGB")

    def to_witness(self, item: Any, feeder: Feeder) -> Any:
        return list(item.size)

    def from_witness(self, saved: Any, feeder: Feeder) -> Image.Image:
        """A smooth picture of the saved size, which differs by channel and by place."""
        width, height = saved
        integer("The test picture's number of pixels", width * height, 1, limits.PIXELS)
        limits.require_memory(16 * width * height, "The saved test picture", "Free some memory.")
        x, y = np.meshgrid(np.linspace(0, 1, 64), np.linspace(0, 1, 64))
        planes = [np.sin(5 * x + 2 * y), np.cos(7 * y), 2 * x * y - 1]
        return Image.fromarray((127 + 120 * np.dstack(planes)).astype(np.uint8)).resize((width, height))

    def _picture(self, source: Source, index: int, feeder: Feeder) -> Picture | None:
        """The item after its resize and crop. None if `preprocess` makes something else of it."""
        sample = feeder.sample(source, index)
        return found if isinstance(found := self.layouts(sample, feeder)[main_key(sample)], Picture) else None

    def preview(self, source: Source, index: int, feeder: Feeder) -> Preview:
        seen = self._picture(source, index, feeder)
        return as_preview(encode_picture(seen.picture if seen else source.load(index)))

    def crop(self, source: Source, index: int, feeder: Feeder, edges: Sequence[float]) -> Image.Image:
        seen = self._picture(source, index, feeder)
        picture = seen.picture if seen else source.load(index)
        return picture.crop(pixel_box(edges, *picture.size)).resize(picture.size, Image.Resampling.BICUBIC)

    def _doubts(self, sample: Sample, layouts: Any, feeder: Feeder) -> list[str]:
        return []

    def default_fill(self, source: Source, key: str, layout: Layout, fill: Fill) -> str | float:
        """Grey goes through `preprocess`, unless that makes nothing of a plain picture, as when it standardises it."""
        if fill.background is None and isinstance(layout, Picture) and layout.undo is not None:
            return GREY
        default = super().default_fill(source, key, layout, fill)
        return default if isinstance(default, str) else Level(default)

    def mask(self, example: Source, features: Features, fill: Fill) -> Masked | None:
        x = main_input(fill.feeder.sample(example, 0))
        if x.ndim not in (2, 3) and fill.feeder.modality is None:
            raise ValueError(
                f"preprocess turns {example.describe(0)} into shape {tuple(x.shape)}, which is no picture. "
                "Flatten inside the model instead."
            )
        return super().mask(example, features, fill)

    def split(self, example: Source, layout: Layout, features: Features, fill: Fill) -> Split | None:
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
        values = fill.own_part(fill.feeder.prepare(self, picture.resize(example.load(0).size), "the fill"))
        return layout.split(features, replace(fill, value=values, key=fill.key or ""))


class PreprocessedPictures(Arrays):
    """Raw pictures that have been through `preprocess`, and that are shown with its normalisation undone."""

    def layouts(self, sample: Sample, feeder: Feeder) -> dict[str, Layout]:
        return PICTURES.layouts(sample, feeder)


def _colour(levels: list[Any]) -> Image.Image:
    shares = max(levels, default=0) <= 1 and not all(isinstance(level, numbers.Integral) for level in levels)
    if len(levels) != 3 or not all(0 <= level <= 255 for level in levels):
        raise ValueError("fill is not a grey level or an RGB triple. Use 0 to 255, or 0.0 to 1.0.")
    return Image.new("RGB", (1, 1), tuple(round(float(level) * (255 if shares else 1)) for level in levels))


PICTURES, PREPROCESSED_PICTURES = Pictures(), PreprocessedPictures()
