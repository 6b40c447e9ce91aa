"""The ready-made edits that are offered, or run unasked, for each kind of input."""

from collections.abc import Mapping
from typing import Any

from PIL import Image

from icswidget import edits
from icswidget.data.dataset import Dataset
from icswidget.data.layouts.pictures import Picture
from icswidget.data.layouts.signals import Signal
from icswidget.data.layouts.volumes import Volume
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.edited import Editing
from icswidget.interventions.edits.base import Edit

PICTURED = Image.Image | Picture | Volume
# By the name that the concept gets: what is done, and the edit.
_FOR_PICTURES = {
    "colour": ("turn grey", edits.Greyscale()),
    "fine texture": ("blur", edits.Blur()),
    "overall shape": ("shuffle tiles", edits.ShuffleTiles()),
    "the border": ("cover", edits.Border()),
}
_FOR_TEXT = {
    "negation": ("drop not, no and never", edits.DropWords(["not", "no", "never"])),
    "numbers": ("drop", edits.Regex(r" ?\d+(?:[.,]\d+)*")),
    "punctuation": ("drop", edits.Regex(r"[.,;:!?…]+(?!\w)")),
}
_FOR_SIGNALS = {
    "fast changes": ("drop periods under 8 points", edits.DropBand(1 / 8, 0.5)),
    "the mean level": ("subtract", edits.DropBand(0, 0)),
}
_READY_MADE: list[tuple[Any, Mapping[str, tuple[str, Edit]]]] = [
    (PICTURED, _FOR_PICTURES),
    (str, _FOR_TEXT),
    (Signal, _FOR_SIGNALS),
]


def has_input(editing: Editing, kinds: Any) -> bool:
    return any(isinstance(part, kinds) for part in editing.parts.values())


def offered_edits(editing: Editing) -> Mapping[str, tuple[str, Edit]]:
    return {name: edit for kinds, offered in _READY_MADE if has_input(editing, kinds) for name, edit in offered.items()}


def ready_made_edits(examples: Dataset, preprocessor: Preprocessor) -> dict[str, Edit]:
    return {name: edit for name, (_, edit) in offered_edits(Editing("", examples, preprocessor)).items()}
