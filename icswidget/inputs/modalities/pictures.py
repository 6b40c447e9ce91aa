"""Pictures: raw ones, which need `preprocess`, and model-ready ones."""

import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import nn

from icswidget.inputs import pictures
from icswidget.inputs.colours import Normalisation, as_picture, find_normalisation
from icswidget.inputs.feeder import Feeder, blaming_preprocess
from icswidget.inputs.identity import digest
from icswidget.inputs.modalities.arrays import Arrays, is_bytes
from icswidget.inputs.modalities.base import Drawing, Features, Masked, Modality
from icswidget.inputs.modalities.fill import Fill, fitted
from icswidget.inputs.previews import Preview, encode_picture
from icswidget.inputs.samples import Sample, as_planes, as_sample, as_tensors, main_input, signature, with_main_input
from icswidget.inputs.sources import Source
from icswidget.support import limits
from icswidget.support.checks import integer
from icswidget.support.statistics import Array


@dataclass(frozen=True, repr=False)
class Grid(Features):
    """n x n rectangles of the picture as the model sees it, numbered row by row."""

    n: int

    def __post_init__(self) -> None:
        integer("Grid's n", self.n, 1)
        if self.n**2 > limits.FEATURES:
            raise ValueError(
                f"{self} has {self.n**2:,} features, over the limit of {limits.FEATURES:,}. Use Grid(64) or less."
            )

    def __repr__(self) -> str:
        return f"Grid({self.n})"


@dataclass(frozen=True, repr=False)
class Superpixels(Features):
    """About n regions of like colour, found by SLIC."""

    n: int = 25

    def __post_init__(self) -> None:
        integer("Superpixels' n", self.n, 1, limits.FEATURES)

    def __repr__(self) -> str:
        return f"Superpixels({self.n})"


class _Seen(Modality):
    """What both kinds share, since a picture is shown and split as the model sees it."""

    splitting_advice = "revel.Grid(n) or revel.Superpixels()"
    feature_choices: ClassVar = [*map(Grid, (2, 3, 4, 5, 6, 8, 10, 12, 16)), *map(Superpixels, (12, 25, 50, 100))]

    def normalisation(self, feeder: Feeder, planes: torch.Tensor) -> Normalisation | None:
        return None

    def fill_values(self, example: Source, x: torch.Tensor, fill: Fill) -> torch.Tensor:
        return fill.as_values(x)

    def picture(self, source: Source, index: int, feeder: Feeder) -> Image.Image:
        """The item after its resize and crop, with any normalisation undone."""
        planes = as_planes(main_input(feeder.sample(source, index)))
        return source.load(index) if planes is None else as_picture(planes, self.normalisation(feeder, planes))

    def preview(self, source: Source, index: int, feeder: Feeder) -> Preview:
        return encode_picture(self.picture(source, index, feeder))

    def default_features(self, source: Source, feeder: Feeder, divisions: int) -> Features:
        planes = as_planes(main_input(feeder.sample(source, 0)))
        return Grid(1 if planes is None else min(divisions, *planes.shape[1:]))

    def mask(self, example: Source, features: Features, fill: Fill) -> Masked | None:
        if not isinstance(features, Grid | Superpixels):
            return super().mask(example, features, fill)
        sample = fill.feeder.sample(example, 0)
        x = main_input(sample)
        values = torch.empty_like(x)
        if (planes := as_planes(x)) is None or (filling := as_planes(values)) is None:
            raise ValueError(
                f"preprocess turns {example.describe(0)} into shape {tuple(x.shape)}, which is no picture. "
                "Flatten inside the model instead."
            )
        if fill.is_named("mean") and fill.background is None:
            filling.copy_(planes.double().mean((1, 2), keepdim=True))
        elif fill.is_named("blur"):
            from scipy.ndimage import gaussian_filter

            radius = max(planes.shape[1:]) / 12
            filling.copy_(torch.tensor(gaussian_filter(planes.cpu().double().numpy(), (0, radius, radius))))
        else:
            values.copy_(self.fill_values(example, x, fill))
        undo = self.normalisation(fill.feeder, planes)
        picture = as_picture(planes, undo)
        segments, shown = _segments(picture, features), encode_picture(picture)
        index = torch.tensor(segments)
        index = index if x.ndim == 2 else index[None] if planes.shape == x.shape else index[..., None]
        small = Image.fromarray(segments.astype(np.int32)).resize(
            (shown["width"], shown["height"]), Image.Resampling.NEAREST
        )
        cover = encode_picture(as_picture(filling, undo, like=planes))
        drawing: Drawing = {"picture": shown, "fill": cover, "segments": np.asarray(small).astype(np.uint16)}
        return Masked("picture", int(segments.max()) + 1, fill.renderer(sample, values, index), drawing)


class Pictures(_Seen):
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
        except (OSError, ValueError) as error:
            raise ValueError(f"Cannot read {name} ({error}). Remove or replace it.") from error

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        return example[None] if is_bytes(example) and example.ndim <= 3 else example

    def ways_to_feed(self, source: Source, modules: Sequence[nn.Module]) -> list[tuple[bool, str]]:
        grey = super().ways_to_feed(source, modules)[0][0]
        forms = ["array", "tensor"] if source.holds_numpy else ["tensor", "array"]
        return [(colour, form) for form in ("pillow", *forms) for colour in (grey, not grey)]

    def prepare(self, feeder: Feeder, item: Any, name: str) -> Sample:
        with blaming_preprocess(name):
            item = item.convert("L") if feeder.grey else item
            if hasattr(feeder.preprocess, "image_processor") or hasattr(feeder.preprocess, "model_input_names"):
                processed = feeder.preprocess(
                    images=np.asarray(item)[..., None] if feeder.grey else item, return_tensors="pt"
                )
                return {key: value[0] for key, value in processed.items()}
            if feeder.form != "pillow":
                array = np.array(item)
                item = array if feeder.form == "array" else torch.from_numpy(np.atleast_3d(array)).permute(2, 0, 1)
            return feeder.call(item, batched_ndim=4)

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

    def normalisation(self, feeder: Feeder, planes: torch.Tensor) -> Normalisation | None:
        if (size := planes.shape[1:]) not in feeder.normalisations:
            feeder.normalisations = {
                size: find_normalisation(lambda p: feeder.prepare(self, p, "a plain picture"), *size)
            }
        return feeder.normalisations.get(size)

    def crop(self, source: Source, index: int, feeder: Feeder, edges: Sequence[float]) -> Image.Image:
        picture = self.picture(source, index, feeder)
        return picture.crop(pixel_box(edges, *picture.size)).resize(picture.size, Image.Resampling.BICUBIC)

    def fill_values(self, example: Source, x: torch.Tensor, fill: Fill) -> torch.Tensor:
        if isinstance(fill.value, numbers.Real) or fill.is_numbers:
            picture = _colour(list(fill.value) if fill.is_numbers else [fill.value] * 3)
        elif fill.is_named("mean") or not isinstance(fill.as_input(x.ndim).modality, Pictures):
            return fill.as_values(x)
        else:
            picture = fill.as_input(x.ndim).load(0)
        return fitted(main_input(fill.feeder.prepare(self, picture.resize(example.load(0).size), "the fill")), x)


class PictureArrays(_Seen, Arrays):
    """Model-ready tensors with two or three axes."""

    def claims(self, first: Any, as_text: bool) -> bool:
        return self.holds(first, as_text) and as_planes(main_input(as_sample(as_tensors(first)))) is not None

    def smaller(self, item: Any) -> list[Any]:
        x = main_input(as_sample(item))
        planes = as_planes(x)
        if planes is None or x.ndim == 2 or min(planes.shape[1:]) <= 64:
            return []
        small = [planes[:, :: planes.shape[1] // n, :: planes.shape[2] // n][:, :n, :n] for n in (16, 32, 64)]
        return [with_main_input(as_sample(item), y if planes.shape == x.shape else y.permute(1, 2, 0)) for y in small]

    def crop(self, source: Source, index: int, feeder: Feeder, edges: Sequence[float]) -> Any:
        item = source.load(index)
        if isinstance(item, dict) or (planes := as_planes(item := item.clone())) is None:
            return super().crop(source, index, feeder, edges)
        left, top, right, bottom = pixel_box(edges, planes.shape[2], planes.shape[1])
        part = planes[None, :, top:bottom, left:right].float()
        planes.copy_(torch.nn.functional.interpolate(part, size=planes.shape[1:], mode="bilinear")[0])
        return item


class PreprocessedPictures(PictureArrays):
    """Raw pictures that have been through `preprocess`, and that are shown with its normalisation undone."""

    def normalisation(self, feeder: Feeder, planes: torch.Tensor) -> Normalisation | None:
        return PICTURES.normalisation(feeder, planes)


def pixel_box(edges: Sequence[float], width: int, height: int) -> tuple[int, int, int, int]:
    sides = (width, height) * 2
    left, top, right, bottom = (round(min(1.0, max(0.0, edge)) * side) for edge, side in zip(edges, sides, strict=True))
    if right - left < 2 or bottom - top < 2:
        raise ValueError("A box is under 2 pixels wide or high. Draw a larger one.")
    return left, top, right, bottom


def _segments(picture: Image.Image, features: Grid | Superpixels) -> Array:
    """The feature of each pixel."""
    (width, height), n = picture.size, features.n
    if isinstance(features, Superpixels):
        from skimage.segmentation import slic

        labels = slic(np.asarray(picture), n_segments=n, compactness=20, sigma=1, start_label=0)
        return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    if n > min(width, height):
        raise ValueError(
            f"{features} is finer than the {width} x {height} picture. Use Grid({min(width, height)}) or less."
        )
    return (np.arange(height) * n // height)[:, None] * n + np.arange(width) * n // width


def _colour(levels: list[Any]) -> Image.Image:
    shares = max(levels, default=0) <= 1 and not all(isinstance(level, numbers.Integral) for level in levels)
    if len(levels) != 3 or not all(0 <= level <= 255 for level in levels):
        raise ValueError("fill is not a grey level or an RGB triple. Use 0 to 255, or 0.0 to 1.0.")
    return Image.new("RGB", (1, 1), tuple(round(float(level) * (255 if shares else 1)) for level in levels))


PICTURES, PICTURE_ARRAYS, PREPROCESSED_PICTURES = Pictures(), PictureArrays(), PreprocessedPictures()
