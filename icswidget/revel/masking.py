"""An example whose features can be switched off."""

import bisect
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from icswidget.inputs.feeder import Sample, main_input, with_main_input
from icswidget.inputs.previews import Previews, as_planes, cell, encode_picture
from icswidget.inputs.sources import Source, as_source, is_tokenizer
from icswidget.models.blackbox import BlackBox, Inputs
from icswidget.revel.features import Columns, Features, Grid, Superpixels, Words
from icswidget.support.statistics import Array


@dataclass(frozen=True)
class Masked:
    kind: str  # picture, text or table
    count: int
    render: Callable[[Array], Inputs]  # masks (m, count), true where a feature stays
    drawing: dict[str, Any]  # what a figure needs
    note: str | None = None


def kind_of(source: Source, box: BlackBox) -> str:
    if source.kind != "tensor":
        return source.kind
    return "table" if as_planes(main_input(box.feeder.sample(source, 0))) is None else "picture"


class Masker:
    """Splits examples into features, and knows what takes the place of those removed."""

    def __init__(self, box: BlackBox, fill: Any, background: Any) -> None:
        self.box, self.fill = box, fill
        self._typical: dict[Any, Any] | None = None
        self.background = None if background is None else as_source(background, "background", box.feeder.preprocess)
        self.fill_name = (
            fill if isinstance(fill, str) else float(fill) if isinstance(fill, numbers.Real) else "an input"
        )

    def __call__(self, source: Source, features: Features) -> Masked:
        """`source` holds the one example."""
        kind = kind_of(source, self.box)
        if isinstance(features, Words) and kind == "text":
            return self._text(source, features)
        if isinstance(features, Columns) and source.kind == "table":
            return self._table(source)
        if isinstance(features, Columns) and source.kind == "tensor":
            return self._values(source)
        if isinstance(features, Grid | Superpixels) and kind == "picture":
            return self._picture(source, features)
        fitting = {
            "picture": "revel.Grid(n) or revel.Superpixels()",
            "text": "revel.Words()",
            "table": "revel.Columns()",
        }
        raise (ValueError if isinstance(features, Features) else TypeError)(
            f"features={features!r} cannot split {source.describe(0)}, which is read as a {kind}. Use {fitting[kind]}."
        )

    def _is(self, name: str) -> bool:
        return isinstance(self.fill, str) and self.fill == name

    @cached_property
    def _background_mean(self) -> torch.Tensor:
        source = self.background
        if source is None:
            raise ValueError(
                'fill="mean" needs background=: rows whose means replace the removed columns, such as the training '
                "data. Or pass a number or a row as fill=."
            )
        rows = (main_input(self.box.feeder.sample(source, i)).double() for i in range(len(source)))
        return sum(rows, torch.zeros(())) / len(source)

    def _given(self, source: Source, x: torch.Tensor) -> torch.Tensor:
        """A fill that is a number, an input, or the background's mean."""
        fill, feeder = self.fill, self.box.feeder
        if isinstance(fill, numbers.Real):
            if source.kind != "picture":
                return _like(torch.full(x.shape, float(fill), dtype=torch.float64), x)
            fill = _colour([fill] * 3)
        elif isinstance(fill, list | tuple | pd.Series) and all(isinstance(value, numbers.Real) for value in fill):
            if isinstance(fill, pd.Series) and feeder.columns and not isinstance(fill.index, pd.RangeIndex):
                fill = feeder.align(fill.to_frame().T, "the fill").iloc[0]
            fill = _colour(list(fill)) if source.kind == "picture" else np.array(fill, dtype=float)
        if self._is("mean"):
            value = self._background_mean
        elif isinstance(fill, str) and "." not in fill:
            raise ValueError(
                f'fill={fill!r} is not known here. Use "mean", "blur" (for pictures), a number or an input.'
            )
        else:
            lone = isinstance(fill, torch.Tensor | np.ndarray) and fill.ndim <= x.ndim
            item = _one(as_source(fill[None] if lone else fill, "fill"))
            if isinstance(item, Image.Image) and source.kind == "picture":
                item = item.resize(source.load(0).size)
            value = main_input(feeder.prepare(item, "the fill"))
        if value.shape != x.shape:
            raise ValueError(
                f"The fill has shape {tuple(value.shape)} and the example {tuple(x.shape)}. Make them equal."
            )
        return _like(value, x)

    def _renderer(self, sample: Sample, fill: torch.Tensor, segments: torch.Tensor) -> Callable[[Array], Inputs]:
        """`segments` broadcasts against the input, and holds the feature of each of its values."""
        device = self.box.device
        sample, fill, segments = {k: v.to(device) for k, v in sample.items()}, fill.to(device), segments.to(device)

        def render(masks: Array) -> Sample:
            kept = torch.tensor(masks, device=device)[:, segments]
            batch = {key: value.expand(len(masks), *value.shape) for key, value in sample.items()}
            return with_main_input(batch, torch.where(kept, main_input(sample), fill).contiguous())

        return render

    def _picture(self, source: Source, features: Grid | Superpixels) -> Masked:
        sample = self.box.feeder.sample(source, 0)
        x = main_input(sample)
        planes, previews = as_planes(x), Previews(source, self.box.feeder)
        if planes is None:
            raise ValueError(
                f"preprocess turns {source.describe(0)} into shape {tuple(x.shape)}, which is no picture. "
                "Flatten inside the model instead."
            )
        fill = torch.empty_like(x)
        filling = as_planes(fill)
        assert filling is not None
        if self._is("mean") and self.background is None:
            filling.copy_(planes.double().mean((1, 2), keepdim=True))
        elif self._is("blur"):
            from scipy.ndimage import gaussian_filter

            radius = max(planes.shape[1:]) / 12
            filling.copy_(torch.tensor(gaussian_filter(planes.cpu().double().numpy(), (0, radius, radius))))
        else:
            fill.copy_(self._given(source, x))
        picture, cover = previews.as_picture(planes), previews.as_picture(filling, like=planes)
        segments = features._segments(picture)
        index = torch.tensor(segments)
        index = index if x.ndim == 2 else index[None] if planes.shape == x.shape else index[..., None]
        shown = encode_picture(picture)
        small = Image.fromarray(segments.astype(np.int32)).resize(
            (shown["width"], shown["height"]), Image.Resampling.NEAREST
        )
        drawing = {"picture": shown, "fill": encode_picture(cover), "segments": np.asarray(small).astype(np.uint16)}
        return Masked("picture", int(segments.max()) + 1, self._renderer(sample, fill, index), drawing)

    def _values(self, source: Source) -> Masked:
        sample = self.box.feeder.sample(source, 0)
        x = main_input(sample)
        fill = self._given(source, x)
        names = self.box.feeder.columns or range(x.numel())
        drawing = _columns_drawing(names, x.flatten().tolist(), fill.flatten().tolist())
        return Masked(
            "table", x.numel(), self._renderer(sample, fill, torch.arange(x.numel()).reshape(x.shape)), drawing
        )

    def _background_row(self, example: pd.DataFrame) -> dict[Any, Any]:
        """Each column's mean, or its commonest value where it holds categories."""
        if self.background is None or self.background.table is None:
            return dict(zip(self.box.feeder.columns or (), self._background_mean.tolist(), strict=True))
        if self._typical is None:
            table = self.box.feeder.align(self.background.table, "background")
            if empty := table.columns[table.isna().all()].tolist():
                raise ValueError(f"The column {empty[0]!r} of background has no values. Use rows that have some.")
            self._typical = {
                name: column.mode().iat[0] if self._is_coded(column, example[name]) else column.mean()
                for name, column in table.items()
            }
        return self._typical

    def _is_coded(self, column: pd.Series, own: pd.Series) -> bool:
        if column.dtype.kind not in "iuf" or isinstance(own.dtype, pd.CategoricalDtype):
            return True
        encoded = column.name in self.box.coded or self.box.feeder.form == "codes"
        return encoded and bool((column.dropna() % 1 == 0).all())

    def _table(self, source: Source) -> Masked:
        feeder, fill = self.box.feeder, self.fill
        row = feeder.align(source.load(0), source.describe(0))
        if self._is("mean"):
            values = self._background_row(row)
        elif isinstance(fill, numbers.Real) and all(dtype.kind in "biuf" for dtype in row.dtypes):
            values = dict.fromkeys(row.columns, fill)
        elif isinstance(fill, list | tuple | np.ndarray) and np.shape(fill) == row.shape[1:]:
            values = dict(zip(row.columns, fill, strict=True))
        elif isinstance(fill, pd.DataFrame | pd.Series | Mapping):
            table = _one(as_source(fill, "fill")) if isinstance(fill, pd.DataFrame) else pd.DataFrame([dict(fill)])
            values = {name: column.iat[0] for name, column in feeder.align(table, "the fill").items()}
        else:
            raise ValueError(f'fill={fill!r} cannot replace these columns. Use "mean" with background=, or a row.')
        pairs = {name: _pair(values[name], column) for name, column in row.items()}

        def render(masks: Array) -> pd.DataFrame:
            return pd.DataFrame(
                {name: pair.take(masks[:, j].astype(int)) for j, (name, pair) in enumerate(pairs.items())}
            )

        drawing = _columns_drawing(pairs, [pair[1] for pair in pairs.values()], [pair[0] for pair in pairs.values()])
        return Masked("table", len(pairs), render, drawing)

    def _text(self, source: Source, features: Words) -> Masked:
        text, feeder, note = source.load(0), self.box.feeder, None
        if not isinstance(self.fill, str) or self._is("blur"):
            raise ValueError(f'fill={self.fill!r} cannot replace a word. Give a word, or "" to drop removed words.')
        blank = (getattr(feeder.preprocess, "mask_token", None) or "") if self._is("mean") else self.fill
        spans = features._spans(text)
        if is_tokenizer(feeder.preprocess):
            # Words past the limit would otherwise slide into view as earlier ones are removed.
            def tokens(span: tuple[int, int]) -> int:
                return len(feeder.preprocess(text[: span[1]], verbose=False)["input_ids"])

            if (read := bisect.bisect_right(spans, feeder.token_limit, key=tokens)) < len(spans):
                note = f"The model reads only the first {read} of its {len(spans)} words, and only those are explained."
                spans = spans[:read]
        if not spans:
            raise ValueError(f"There are no words in {source.describe(0)}. Remove it.")
        words = [text[start:end] for start, end in spans]
        gaps = [text[before:start] for before, (start, _) in zip([0, *(end for _, end in spans)], spans, strict=False)]
        tail = "" if note else text[spans[-1][1] :]

        def render(masks: Array) -> list[str]:
            lines = [
                "".join(
                    gap + (word if kept else blank)
                    for gap, word, kept in zip(gaps, words, mask, strict=True)
                    if kept or blank
                )
                for mask in masks
            ]
            return [
                (line if mask[0] or blank else line.lstrip()) + tail for line, mask in zip(lines, masks, strict=True)
            ]

        return Masked("text", len(words), render, {"words": words}, note)


def _colour(levels: list[Any]) -> Image.Image:
    shares = max(levels, default=0) <= 1 and not all(isinstance(level, numbers.Integral) for level in levels)
    if len(levels) != 3 or not all(0 <= level <= 255 for level in levels):
        raise ValueError("fill is not a grey level or an RGB triple. Use 0 to 255, or 0.0 to 1.0.")
    return Image.new("RGB", (1, 1), tuple(round(float(level) * (255 if shares else 1)) for level in levels))


def _one(fill: Source) -> Any:
    if len(fill) > 1:
        raise ValueError(f"fill holds {len(fill)} items. Give one, or pass them as background= to use their mean.")
    return fill.load(0)


def _like(fill: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """In the example's type, unless that would round the mean of whole numbers."""
    return (
        fill.to(x)
        if x.is_floating_point() or bool((fill.double() % 1 == 0).all())
        else fill.to(x.device, torch.float64)
    )


def _pair(fill: Any, column: pd.Series) -> Any:
    """The fill and the example's value, in the column's own type where that holds both."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype if fill in dtype.categories else pd.CategoricalDtype([*dtype.categories, fill])
    elif dtype.kind in "iu" or (dtype.kind == "b" and not isinstance(fill, bool | np.bool_)):
        return np.array([fill, column.to_numpy(float, na_value=np.nan)[0]], dtype=float)
    return pd.Series([fill, column.iat[0]], dtype=dtype).array


def _columns_drawing(names: Any, values: list[Any], fills: list[Any]) -> dict[str, Any]:
    return {"columns": [[str(n), cell(v), cell(f)] for n, v, f in zip(names, values, fills, strict=False)]}
