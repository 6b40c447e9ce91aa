"""Items as a person should see them: pictures as the model saw them, text, and rows."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from icswidget.inputs.feeder import Feeder, main_input
from icswidget.inputs.pictures import channels_first
from icswidget.inputs.sources import Source, is_tokenizer
from icswidget.support.cache import Cache

# One of {"image": data URL, "width", "height"}, {"text": ...} or {"row": [[column, value], ...]}.
Preview = dict[str, Any]
SIDE = 224


def as_planes(x: torch.Tensor) -> torch.Tensor | None:
    """A view of one model-ready picture as (C, H, W), or None for anything else."""
    if x.ndim not in (2, 3):
        return None
    return x[None] if x.ndim == 2 else x if channels_first(tuple(x.shape)) else x.permute(2, 0, 1)


def encode_picture(picture: Image.Image, side: int = SIDE) -> Preview:
    picture = picture.copy()
    picture.thumbnail((side, side))
    stream, kind = io.BytesIO(), "png" if max(picture.size) <= 64 else "jpeg"
    picture.save(stream, kind, quality=82)
    url = f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
    return {"image": url, "width": picture.width, "height": picture.height}


def decode_picture(preview: Preview) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(preview["image"].partition(",")[2]))).convert("RGB")


def cell(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float | np.floating) else str(value)


class Previews(Sequence[Preview]):
    """Previews of a source, made on demand."""

    def __init__(self, source: Source, feeder: Feeder, remember: bool = False) -> None:
        self.source, self.feeder = source, feeder
        self._made: Cache[Preview] = Cache(32 * 2**20 if remember else 0)
        self._colours: tuple[torch.Tensor, torch.Tensor, bool] | None = None

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(index)
        try:
            preview = self._made.get(index) or self._preview(index)
            self._made.put(index, preview, len(str(preview)))
            return preview
        except (OSError, ValueError):
            return {"text": f"{self.source.names[index]} can no longer be read"}

    def _preview(self, index: int) -> Preview:
        if picture := self.picture(index):
            return encode_picture(picture)
        item = self.source.load(index)
        if isinstance(item, str):
            return {"text": item[:2000]}
        if isinstance(item, pd.DataFrame):
            return {"row": [[str(name), cell(value)] for name, value in list(item.iloc[0].items())[:60]]}
        values = main_input(self.feeder.sample(self.source, index))
        if is_tokenizer(self.feeder.preprocess) and not values.is_floating_point():
            return {"text": self.feeder.preprocess.decode(values, skip_special_tokens=True)[:2000]}
        return {"row": [[str(i), cell(value)] for i, value in enumerate(values.flatten()[:60].tolist())]}

    def picture(self, index: int) -> Image.Image | None:
        """The item after its resize and crop, with any normalisation undone."""
        if self.source.kind not in ("picture", "tensor"):
            return None
        planes = as_planes(main_input(self.feeder.sample(self.source, index)))
        if planes is None:
            return self.source.load(index) if self.source.kind == "picture" else None
        return self.as_picture(planes)

    def as_picture(self, planes: torch.Tensor, like: torch.Tensor | None = None) -> Image.Image:
        """Model-ready (C, H, W) in visible colours. Values in no known range are stretched, by the range of `like`."""
        planes = self._denormalised(planes)
        low, high = (planes if like is None else self._denormalised(like)).aminmax()
        if low < 0 or high > 1:
            planes = (planes - low) / (high - low).clamp(min=1e-12)
        return Image.fromarray((planes.clamp(0, 1).expand(3, -1, -1).permute(1, 2, 0) * 255).round().byte().numpy())

    def _denormalised(self, planes: torch.Tensor) -> torch.Tensor:
        planes = planes.detach().cpu().float()
        planes = planes if len(planes) == 3 else planes.mean(0, keepdim=True)
        if self.source.kind == "picture":
            black, white, blue_first = self._normalisation(planes.shape[1:])
            if (white - black).abs().min() > 1e-6:
                planes = ((planes - black) / (white - black)).clamp(0, 1)
                return planes.flip(0) if blue_first else planes
        return planes

    def _normalisation(self, size: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor, bool]:
        """What preprocess makes of black and of white, and whether it puts blue first."""
        if self._colours is None:
            found = []
            try:
                for colour in ("black", "white", "red"):
                    sample = self.feeder.prepare(Image.new("RGB", (size[1], size[0]), colour), "a plain picture")
                    planes = as_planes(main_input(sample))
                    assert planes is not None
                    centre = planes[:, planes.shape[1] // 2, planes.shape[2] // 2].cpu().float()
                    found.append((centre if len(centre) == 3 else centre.mean(0, keepdim=True))[:, None, None])
            except ValueError:  # standardising each picture by its own spread divides by zero here
                found = [torch.zeros(1, 1, 1)] * 3
            black, white, red = found
            self._colours = black, white, len(red) == 3 and int((red - black).abs().argmax()) == 2
        return self._colours

    def crop(self, index: int, box: Sequence[float]) -> Any:
        """A part of the picture (left, top, right, bottom, from 0 to 1), enlarged, as an item like the source's own."""
        item = self.source.load(index)
        picture = self.picture(index)
        if picture is None or isinstance(item, dict):
            raise ValueError(f"Boxes can be drawn on pictures only, and {self.source.describe(index)} is not one.")
        width, height = picture.size
        left, top, right, bottom = (
            round(min(1.0, max(0.0, edge)) * side) for edge, side in zip(box, picture.size * 2, strict=True)
        )
        if right - left < 2 or bottom - top < 2:
            raise ValueError("A box is under 2 pixels wide or high. Draw a larger one.")
        if self.source.kind == "picture":
            return picture.crop((left, top, right, bottom)).resize((width, height), Image.Resampling.BICUBIC)
        result = item.clone()
        planes = as_planes(result)
        assert planes is not None
        part = planes[None, :, top:bottom, left:right].float()
        planes.copy_(torch.nn.functional.interpolate(part, size=(height, width), mode="bilinear")[0])
        return result

    def words(self, index: int) -> list[tuple[str, list[int]]] | None:
        """For text: each word, or special token, and the positions of its tokens."""
        if self.source.kind != "text" and not is_tokenizer(self.feeder.preprocess):
            return None
        ids = main_input(self.feeder.sample(self.source, index)).tolist()
        tokenizer, text = self.feeder.preprocess, self.source.load(index)
        if not is_tokenizer(tokenizer):
            split = text.split()
            return [(split[i] if len(split) == len(ids) else f"token {i}", [i]) for i in range(len(ids))]
        tokens = tokenizer.convert_ids_to_tokens(ids)
        if not (isinstance(text, str) and tokenizer.is_fast):
            return [(token, [i]) for i, token in enumerate(tokens)]
        encoding = self.feeder.tokenize(text)
        words: list[tuple[str, list[int]]] = []
        owners = encoding.word_ids()
        for position, owner in enumerate(owners):
            if owner is not None and position and owners[position - 1] == owner:
                words[-1][1].append(position)
            else:
                label = tokens[position] if owner is None else text[slice(*encoding.word_to_chars(owner))].strip()
                words.append((label, [position]))
        return words
