"""Scans and recordings: raw arrays and files whose values reach `preprocess` just as they are stored.

An item that is a list of three or more pictures of one size is a video. With a Hugging Face feature extractor as
`preprocess`, an array of shape (T,) or (1, T) is raw sound, which must already be at the model's sampling rate. If the
item states its rate, as in `{"array": sound, "sampling_rate": 16000}`, a wrong one is refused. `modality="audio"` sends
arrays through any other `preprocess`.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from icswidget.data import pictures
from icswidget.data.layouts.base import GridLayout
from icswidget.data.layouts.signals import Signal
from icswidget.data.modalities.arrays import is_bytes
from icswidget.data.modalities.pictures import forms_for, is_processor, preprocessed
from icswidget.data.modality import Modality
from icswidget.data.pictures import is_deep_grey
from icswidget.data.preprocessor import Preprocessor, Readable, blaming_preprocess, is_tokenizer
from icswidget.data.samples import Sample, main_input, main_key
from icswidget.support.randomness import borrowed_generators

_LARGEST = 20  # normalised values stay below this, and stored ones that were taken for bytes do not
_ALIKE = 0.05  # two results of `preprocess` that are this near differ only by rounding to 8 bits
_LEAST_CONTRAST = 0.9  # between black and white, after any usual transform of 8-bit pictures


class _Stored(Modality):
    """A loaded item is a NumPy array."""

    def holds(self, item: Any, as_text: bool) -> bool:
        return isinstance(item, torch.Tensor | np.ndarray)

    def load(self, item: Any, name: str) -> Any:
        return item.detach().cpu().numpy() if isinstance(item, torch.Tensor) else item

    def from_witness(self, saved: Any, preprocessor: Preprocessor) -> Any:
        return np.array(saved)

    def with_parts(self, item: Any, edited: Mapping[Any, Any]) -> Any:
        values = edited[""].numpy()
        if item.dtype.kind in "iu":
            values = values.round().clip(np.iinfo(item.dtype).min, np.iinfo(item.dtype).max)
        return values.astype(item.dtype)


class Scans(_Stored):
    """Pictures, volumes and videos that an 8-bit RGB picture cannot hold."""

    name = "scan"
    preprocess_advice = "preprocess=, which gets the stored values"
    slow_to_decode = True

    def holds(self, item: Any, as_text: bool) -> bool:
        path = isinstance(item, os.PathLike) or (isinstance(item, str) and not as_text)
        return path or isinstance(item, Image.Image) or super().holds(item, as_text)

    def claims(self, first: Any, as_text: bool, preprocessor: Preprocessor) -> bool:
        if not self.holds(first, as_text):
            return False
        if preprocessor.said_of("") == "scan" or (is_bytes(first) and preprocessor.said_of("") in ("volume", "video")):
            return True
        if not super().holds(first, as_text):  # a file or a PIL picture
            mode = _mode(first)
            if is_deep_grey(mode):
                return preprocessor.said_of("") is None and _takes_deep_values(preprocessor, first, mode)
            return preprocessor.arguments.channels == 4 and mode in ("RGBA", "RGBX", "CMYK")
        if not is_bytes(first):
            deep = str(first.dtype).endswith("int16") and first.ndim > 1
            return deep and callable(preprocessor.preprocess) and not is_tokenizer(preprocessor.preprocess)
        shape = tuple(first.shape)
        channels = 1
        if len(shape) == 3:
            channels = shape[0] if pictures.channels_first(shape) else shape[-1]
        return len(shape) > 3 or channels > 4 or (channels in (2, 4) and channels == preprocessor.arguments.channels)

    def load(self, item: Any, name: str) -> Any:
        if isinstance(item, pictures.PictureBytes | Image.Image):
            return pictures.read_stored(item, name)
        return super().load(item, name)

    def ways_to_feed(
        self, dataset: Readable, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        """The form that the user gave comes first."""
        forms = forms_for(dataset, preprocessor)
        if "pillow" in forms:
            if issubclass(dataset.type_given(0), np.ndarray):
                forms.insert(0, "array")
            elif issubclass(dataset.type_given(0), torch.Tensor):
                forms.insert(0, "stored")
        return [(False, form) for form in dict.fromkeys(forms)]

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        with blaming_preprocess(name):
            if is_processor(preprocessor.preprocess):
                frames = list(item) if item.ndim == 4 else np.atleast_3d(item)
                return preprocessor.first_of(preprocessor.preprocess(frames, return_tensors="pt"))
            batched_ndim = 4 if item.ndim == 2 or (item.ndim == 3 and min(item.shape) <= 4) else 5
            if preprocessor.form == "stored":
                return preprocessor.call(torch.tensor(item, device="cpu"), batched_ndim)
            return preprocessed(preprocessor, item.copy(), batched_ndim)

    def parts(self, item: Any, preprocessor: Preprocessor) -> dict[Any, Any]:
        """The stored values, taken to be the kind of thing that the model gets."""
        sample = preprocessor.prepare(self, item, "a scan")
        values = torch.from_numpy(item.astype(np.float64))
        layout = self.layouts(sample, preprocessor)[main_key(sample)]
        return {"": type(layout).of(values, None) if isinstance(layout, GridLayout) else None}


def _mode(picture: Any) -> str:
    """The mode of a file or a PIL picture. A bad file is refused later, together with any others."""
    if isinstance(picture, Image.Image):
        return picture.mode
    with suppress(ValueError), pictures.opened(Path(picture).expanduser()) as opened:
        return opened.mode
    return ""


def _takes_deep_values(preprocessor: Preprocessor, first: Any, mode: str) -> bool:
    """Whether `preprocess` is written for a scan's stored values, judging by what it makes of black beside white."""
    if not callable(preprocessor.preprocess) or is_processor(preprocessor.preprocess):
        return False
    white = np.zeros((64, 64), bool)
    white[:, 32:] = True
    of_bytes = _output_for(preprocessor, white * np.uint8(255))
    of_stored = _output_for(preprocessor, white * (np.float32(1) if mode == "F" else np.uint16(2**16 - 1)))
    if of_bytes is not None and of_bytes.max() - of_bytes.min() < _LEAST_CONTRAST:
        return True
    if of_stored is None:
        return False
    if of_bytes is None or not _is_usual(of_bytes):
        return _is_usual(of_stored)
    alike = of_stored.shape != of_bytes.shape or torch.allclose(of_stored.float(), of_bytes.float(), atol=_ALIKE)
    if not alike and (_is_usual(of_stored) or (mode != "F" and _has_more_than_bytes(first))):
        raise ValueError(
            "These pictures have more than 8 bits, and whether preprocess wants their stored values or 0 to 255 "
            'cannot be told. Pass modality="scan" for the former, or modality="picture" for the latter.'
        )
    return False


def _has_more_than_bytes(picture: Any) -> bool:
    """An 8-bit picture that was saved with 16 bits holds only multiples of 257."""
    if isinstance(picture, Image.Image):
        return bool((np.asarray(picture) % 257).any())
    with suppress(ValueError), pictures.opened(Path(picture).expanduser()) as opened:
        return _has_more_than_bytes(opened)
    return False


def _output_for(preprocessor: Preprocessor, values: np.ndarray) -> torch.Tensor | None:
    for form in ("pillow", "array", "tensor"):
        with suppress(Exception), borrowed_generators(0):
            output = main_input(preprocessed(replace(preprocessor, form=form), values.copy()))
            return output if output.is_floating_point() else None
    return None


def _is_usual(output: torch.Tensor) -> bool:
    return bool(output.max() - output.min() >= _LEAST_CONTRAST and output.abs().max() < _LARGEST)


class Recordings(_Stored):
    """Sound, at the rate that the model was trained on."""

    name = "recording"
    preprocess_advice = "preprocess=AutoFeatureExtractor.from_pretrained(name)"

    def claims(self, first: Any, as_text: bool, preprocessor: Preprocessor) -> bool:
        if not self.holds(first, as_text) or preprocessor.preprocess is None:
            return False
        mono = first.ndim == 1 or (first.ndim == 2 and len(first) == 1)
        return preprocessor.said_of("") == "audio" or (mono and preprocessor.extractor is not None)

    def ways_to_feed(
        self, dataset: Readable, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        return [(False, form) for form in (("array", "stored") if dataset.holds_numpy else ("stored", "array"))]

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        with blaming_preprocess(name):
            if extractor := preprocessor.extractor:
                mono = item[0] if item.ndim == 2 and len(item) == 1 else item
                output = extractor(mono, sampling_rate=extractor.sampling_rate, return_tensors="pt")
                return preprocessor.first_of(output)
            sound = item.copy() if preprocessor.form == "array" else torch.tensor(item, device="cpu")
            return preprocessor.call(sound, batched_ndim=4)

    def parts(self, item: Any, preprocessor: Preprocessor) -> dict[Any, Any]:
        return {"": Signal.of(torch.from_numpy(item.astype(np.float64)), None)}


SCANS = Scans()
RECORDINGS = Recordings()
