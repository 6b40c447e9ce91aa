"""Raw pictures, which need `preprocess`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import nn

from icswidget.data import pictures
from icswidget.data.display import Normalisation, Preview, as_preview, encode_picture, find_normalisation
from icswidget.data.identity import digest
from icswidget.data.layouts import layouts_of
from icswidget.data.layouts.base import Layout
from icswidget.data.layouts.pictures import PictureLayout, pixel_box
from icswidget.data.modalities.arrays import Arrays, is_bytes
from icswidget.data.modality import Modality, takes_grey
from icswidget.data.pictures import RangeError
from icswidget.data.preprocessor import Preprocessor, Readable, blaming_preprocess, is_albumentation
from icswidget.data.samples import Sample, as_planes, as_tensors, main_input, main_key, signature
from icswidget.support import limits
from icswidget.support.checks import integer

_ENHANCEMENT = 0.25  # the share by which `augment=` moves contrast, brightness and saturation, at most
_HUE_TURN = 12  # of 256 steps, at most, so that red stays red


def is_processor(preprocess: object) -> bool:
    """Whether it is one of Hugging Face's."""
    return hasattr(preprocess, "image_processor") or hasattr(preprocess, "model_input_names")


def preprocessed(preprocessor: Preprocessor, values: np.ndarray, batched_ndim: int = 4) -> Sample:
    """Put an array through a `preprocess` that is no processor, in the form that it has been found to take."""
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


def forms_for(dataset: Readable, preprocessor: Preprocessor) -> list[str]:
    """The forms in which `preprocess` may want a picture, the likeliest first."""
    if is_albumentation(preprocessor.preprocess):
        return ["array", "planes"]
    return ["pillow", "array", "tensor"] if dataset.holds_numpy else ["pillow", "tensor", "array"]


class Pictures(Modality):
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
        self, dataset: Readable, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        grey = takes_grey(modules)
        return [(colour, form) for form in forms_for(dataset, preprocessor) for colour in (grey, not grey)]

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        with blaming_preprocess(name):
            item = item.convert("L") if preprocessor.grey else item
            if is_processor(preprocessor.preprocess):
                images = np.asarray(item)[..., None] if preprocessor.grey else item
                return preprocessor.first_of(preprocessor.preprocess(images=images, return_tensors="pt"))
            if preprocessor.form == "pillow" and not is_albumentation(preprocessor.preprocess):
                return preprocessor.call(item, batched_ndim=4)
            return preprocessed(preprocessor, np.array(item))

    def layouts(self, sample: Sample, preprocessor: Preprocessor) -> dict[str, Layout]:
        """The main input is a picture whatever the model does to it, and is shown with its normalisation undone."""
        layouts = layouts_of(sample, preprocessor)
        key = main_key(sample)
        picture = PictureLayout.of(sample[key], preprocessor.use_of(key))
        if picture and preprocessor.said_of(key) in (None, "picture"):
            layouts[key] = replace(picture, undo=self._normalisation(preprocessor, picture.sides))
        return layouts

    def _normalisation(self, preprocessor: Preprocessor, sides: tuple[int, ...]) -> Normalisation | None:
        if sides not in preprocessor.normalisations:
            undo = find_normalisation(lambda plain: preprocessor.prepare(self, plain, "a plain picture"), *sides)
            preprocessor.normalisations = {sides: undo}
        return preprocessor.normalisations.get(sides)

    def blank(self, dataset: Readable, preprocessor: Preprocessor, like: Sample, colour: str, seed: int) -> Sample:
        def prepared(width: int, height: int) -> Sample:
            if colour == "noise":
                rng = np.random.default_rng([seed, 2])
                picture = Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8))
            else:
                picture = Image.new("RGB", (width, height), colour)
            return preprocessor.prepare(self, picture, f"the {colour} baseline")

        # At the model's own size where that works, since shrinking would smooth the noise.
        planes = as_planes(main_input(like))
        if planes is not None:
            sample = prepared(planes.shape[2], planes.shape[1])
            if signature(sample) == signature(like):
                return sample
        return prepared(*dataset.load(0).size)

    def altered(self, dataset: Readable, index: int, seed: Sequence[int]) -> Image.Image:
        """Flips, contrast, brightness, saturation and hue, seeded by content: the same wherever the picture stands."""
        picture = dataset.load(index)
        content = digest(str(picture.size).encode() + picture.tobytes())
        rng = np.random.default_rng([*seed, int.from_bytes(content[:4])])
        if rng.random() < 0.5:
            picture = ImageOps.mirror(picture)
        for enhancer in (ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Color):
            picture = enhancer(picture).enhance(rng.uniform(1 - _ENHANCEMENT, 1 + _ENHANCEMENT))
        hue, saturation, value = picture.convert("HSV").split()
        turn = int(rng.integers(-_HUE_TURN, _HUE_TURN + 1))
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

    def _as_seen(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> Image.Image:
        """The item after its resize and crop, or as it is if `preprocess` makes no picture of it."""
        sample = preprocessor.sample(dataset, index)
        layout = self.layouts(sample, preprocessor)[main_key(sample)]
        return layout.picture if isinstance(layout, PictureLayout) else dataset.load(index)

    def preview(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> Preview:
        return as_preview(encode_picture(self._as_seen(dataset, index, preprocessor)))

    def crop(self, dataset: Readable, index: int, preprocessor: Preprocessor, edges: Sequence[float]) -> Image.Image:
        picture = self._as_seen(dataset, index, preprocessor)
        return picture.crop(pixel_box(edges, *picture.size)).resize(picture.size, Image.Resampling.BICUBIC)


class PreprocessedPictures(Arrays):
    """Raw pictures that have been through `preprocess`, and that are shown with its normalisation undone."""

    def layouts(self, sample: Sample, preprocessor: Preprocessor) -> dict[str, Layout]:
        return PICTURES.layouts(sample, preprocessor)


PICTURES = Pictures()
PREPROCESSED_PICTURES = PreprocessedPictures()
