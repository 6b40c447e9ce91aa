"""What the axes of a model-ready input mean. A new layout is a file in this folder and an entry in this list.

A layout is learned from what the model first does with an input. If that shows nothing, as with an MLP that flattens
its input or with TorchScript, the shape decides. One axis is a table's row, (1, T) is a signal, two or three axes are a
picture, and four are a volume. An input with one axis and under 64 values is always a row.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

import torch

from icswidget.data.layouts.base import Layout
from icswidget.data.layouts.pictures import PictureLayout, VideoLayout, VolumeLayout
from icswidget.data.layouts.rows import FixedLayout, RowLayout, TokenLayout
from icswidget.data.layouts.signals import SHORTEST, Signal
from icswidget.data.preprocessor import Preprocessor, is_tokenizer
from icswidget.data.samples import Sample, is_length, main_key
from icswidget.support.checks import choice

# An input has the first layout that suits it, unless `modality=` names one.
LAYOUTS: list[type[Layout]] = [Signal, VideoLayout, VolumeLayout, PictureLayout, RowLayout, FixedLayout]
TOKEN_COMPANIONS = ("attention_mask", "token_type_ids", "position_ids")
_MASK = re.compile(r"(^|_)masks?$|^(token_type|position|segment)_ids$|^offset_mapping$")


def check_modality(modality: Any) -> None:
    if modality is None:
        return
    names = [*(layout.name for layout in LAYOUTS), "audio", "scan"]
    for name in modality.values() if isinstance(modality, Mapping) else [modality]:
        choice("modality", name, names)


def layouts_of(sample: Sample, preprocessor: Preprocessor) -> dict[str, Layout]:
    main = main_key(sample)
    layouts = {key: _layout(key, x, preprocessor, key == main) for key, x in sample.items()}
    companions = [layout.values for layout in layouts.values() if isinstance(layout, FixedLayout)]
    for key, layout in layouts.items():
        if isinstance(layout, Signal):
            layouts[key] = layout.described_by(companions)
    return layouts


def _layout(key: str, x: torch.Tensor, preprocessor: Preprocessor, main: bool) -> Layout:
    use = preprocessor.use_of(key)
    said = preprocessor.said_of(key, main)
    for kind in LAYOUTS:
        if kind.name == ("signal" if said == "audio" else said):
            layout = kind.of(x, use)
            if layout is None:
                raise ValueError(
                    f"modality={said!r} does not fit {preprocessor.name_of(key)}, of shape {tuple(x.shape)} for one "
                    "item. Check that the batch comes first, or leave out modality=."
                )
            return layout
    if not main and (_MASK.search(key) or is_length(key, x) or (use and use.step == "lengths")):
        return FixedLayout(x)
    may_be_ids = not x.is_floating_point() and x.ndim == 1 and (key == "input_ids" or main)
    if may_be_ids and is_tokenizer(preprocessor.preprocess):
        return TokenLayout(x, preprocessor.tokenizer)
    if use and use.step == "lookup":
        return RowLayout.of(x, use)
    suited = next((kind for kind in LAYOUTS if kind.suits(x, use)), PictureLayout)
    return suited.of(x, use) or RowLayout.of(x, use)


def input_under(
    layouts: Mapping[str, Layout], fed: Collection[str], preprocessor: Preprocessor
) -> tuple[str, Layout] | None:
    """The one input that a layer's positions lie on. `fed` names the arguments that the layer depends on."""
    first = preprocessor.arguments.first
    arguments = {key or first for key in fed}
    keys = [key for key, layout in layouts.items() if not isinstance(layout, FixedLayout)]
    if len(layouts) > 1 and arguments:
        keys = [key for key in keys if (key or first) in arguments]
    with_positions = [key for key in keys if not isinstance(layouts[key], RowLayout) or key == "input_ids"]
    keys = with_positions or keys
    return (keys[0], layouts[keys[0]]) if len(keys) == 1 else None


def doubts(sample: Sample, layouts: Mapping[str, Layout], preprocessor: Preprocessor) -> list[str]:
    """What the user must be told where neither they nor the model said what an input is."""
    notes = [_doubt(key, layout, preprocessor, key == main_key(sample)) for key, layout in layouts.items()]
    return [note for note in notes if note]


def _doubt(key: str, layout: Layout, preprocessor: Preprocessor, main: bool) -> str | None:
    x = layout.values
    use = preprocessor.use_of(key)
    name = f"{preprocessor.name_of(key)}, of shape {tuple(x.shape)},"
    if isinstance(layout, Signal) and not use and sum(side >= SHORTEST for side in x.shape) > 1:
        return (
            f"The model does not show which axis of {name} is time, so the one of {layout.sides[0]} points is taken "
            "for it. If it is not, edit it with a function of your own."
        )
    if type(layout) is not PictureLayout or PictureLayout.suits(x, use) or preprocessor.said_of(key, main):
        return None
    other = "signal" if x.ndim == 2 else "volume"
    return (
        f"The model does not show what {name} is, so it is drawn and split as a picture. Say what it is with "
        f'modality="{other}", "table" or "picture".'
    )
