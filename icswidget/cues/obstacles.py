"""Why a kind of cue could not be tested."""

from enum import auto
from typing import Any

from icswidget.effects.result import CaveatKind


class Obstacle(CaveatKind):
    ODD_CHANNELS = auto()
    NO_OTHER_CLASS = auto()
    TOO_FEW_TO_CONTRAST = auto()
    NOT_AUDITED = auto()
    MIXED_SIZES = auto()
    NO_LAYER = auto()
    EDGES_HIDDEN = auto()
    NO_SUBJECT = auto()
    FEW_RIGHT = auto()
    FEW_CHANGED = auto()
    FEW_PAIRS = auto()
    CONTROL_FAILS = auto()
    CUE_FAILED = auto()
    MULTILABEL = auto()
    NOT_REACHED = auto()
    NOT_IN_FILE = auto()


class UntestableError(Exception):
    def __init__(self, obstacle: Obstacle, **facts: Any) -> None:
        super().__init__(obstacle.value)
        self.caveat = obstacle.of(**facts)
