"""What the axes of a model-ready input mean. A new layout is a file in this folder and an entry in this list."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import torch

from icswidget.data.layouts.base import Layout
from icswidget.data.layouts.pictures import Picture
from icswidget.data.layouts.rows import Fixed, Row, Tokens
from icswidget.data.layouts.signals import SHORTEST, Signal
from icswidget.data.layouts.volumes import Video, Volume
from icswidget.data.preprocessor import Preprocessor, is_tokenizer
from icswidget.data.samples import Sample, is_length, main_key
from icswidget.support.checks import choice

# An input has the first layout that suits it, unless `modality=` names one.
LAYOUTS: list[type[Layout]] = [Signal, Video, Volume, Picture, Row, Fixed]
TOKEN_COMPANIONS = ("attention_mask", "token_type_ids", "position_ids")
_MASK = re.compile(r"(^|_)masks?$|^(token_type|position|segment)_ids$|^offset_mapping$")


def check_modality(given: Any) -> None:
    names = [*(layout.name for layout in LAYOUTS), "audio", "scan"]
    for value in given.values() if isinstance(given, Mapping) else () if given is None else [given]:
        choice("modality", value, names)


def layouts_of(sample: Sample, preprocessor: Preprocessor) -> dict[str, Layout]:
    main = main_key(sample)
    found = {key: _layout(key, x, preprocessor, key == main) for key, x in sample.items()}
    held = [one.values for one in found.values() if isinstance(one, Fixed)]
    return {key: one.described_by(held) if isinstance(one, Signal) else one for key, one in found.items()}


def _layout(key: str, x: torch.Tensor, preprocessor: Preprocessor, main: bool) -> Layout:
    use, said = preprocessor.use_of(key), preprocessor.said_of(key, main)
    for kind in LAYOUTS:
        if kind.name == ("signal" if said == "audio" else said):
            if (found := kind.of(x, use)) is None:
                raise ValueError(
                    f"modality={said!r} does not fit {preprocessor.name_of(key)}, of shape {tuple(x.shape)} for one item. "
                    "Check that the batch comes first, or leave out modality=."
                )
            return found
    whole = not x.is_floating_point()
    if not main and (_MASK.search(key) or is_length(key, x) or (use and use.step == "lengths")):
        return Fixed(x)
    if whole and x.ndim == 1 and is_tokenizer(preprocessor.preprocess) and (key == "input_ids" or main):
        return Tokens(x, preprocessor.tokenizer)
    if use and use.step == "lookup":
        return Row.of(x, use)
    suited = next((kind for kind in LAYOUTS if kind.suits(x, use)), Picture)
    return suited.of(x, use) or Row.of(x, use)


def input_under(
    layouts: Mapping[str, Layout], fed: Collection[str], preprocessor: Preprocessor
) -> tuple[str, Layout] | None:
    """The one input that a layer's positions lie on. `fed` names the arguments that the layer depends on."""
    fed = frozenset(key or preprocessor.arguments.first for key in fed)
    found = [
        (key, one)
        for key, one in layouts.items()
        if not isinstance(one, Fixed) and (len(layouts) == 1 or not fed or (key or preprocessor.arguments.first) in fed)
    ]
    found = [(key, one) for key, one in found if not isinstance(one, Row) or key == "input_ids"] or found
    return found[0] if len(found) == 1 else None


def doubt(key: str, layout: Layout, preprocessor: Preprocessor, main: bool) -> str | None:
    """What the user must be told if neither they nor the model said what an input is."""
    x, use = layout.values, preprocessor.use_of(key)
    if isinstance(layout, Signal) and not use and sum(side >= SHORTEST for side in x.shape) > 1:
        return (
            f"The model does not show which axis of {preprocessor.name_of(key)}, of shape {tuple(x.shape)}, is time, so the "
            f"one of {layout.sides[0]} points is taken for it. If it is not, edit it with a function of your own."
        )
    if type(layout) is not Picture or Picture.suits(x, use) or preprocessor.said_of(key, main):
        return None
    other = "signal" if x.ndim == 2 else "volume"
    return (
        f"The model does not show what {preprocessor.name_of(key)}, of shape {tuple(x.shape)}, is, so it is drawn and split "
        f'as a picture. Say what it is with modality="{other}", "table" or "picture".'
    )
