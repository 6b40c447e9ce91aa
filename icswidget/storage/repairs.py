"""The files of some shortcuts, of a repair's result and of a check's."""

from icswidget.cues.obstacles import Obstacle
from icswidget.repairing.checking import CheckRecord
from icswidget.repairing.outcome import RepairRecord
from icswidget.repairing.shortcuts import Shortcut
from icswidget.storage.checks import FLOAT, require
from icswidget.storage.cues import require_cue
from icswidget.storage.files import FileKind


def _check_shortcuts(shortcuts: dict[str, Shortcut]) -> None:
    for shortcut in shortcuts.values():
        require(shortcut.cue.target < shortcut.classes, "a cue's class")
        require_cue(shortcut.cue)


def _check_repair(repair: RepairRecord) -> None:
    require(repair.weights and all(entry.dtype.kind == FLOAT for entry in repair.weights.values()), "a layer's weights")
    require(all(isinstance(note, str) for note in repair.notes), "a note")


def _check_check(check: CheckRecord) -> None:
    require(check.shortcuts, "the list of shortcuts")
    for one in check.shortcuts:
        require(one.swapped.flips <= one.swapped.right and one.control.flips <= one.control.right, "a count of answers")
        require(one.obstacle.kind in list(Obstacle) if one.obstacle else one.swapped.right, "an untested cue")
    require(all(isinstance(note, str) for note in check.notes), "a note")


SHORTCUTS = FileKind("set of shortcuts", dict[str, Shortcut], _check_shortcuts)
REPAIR = FileKind("repair", RepairRecord, _check_repair)
CHECK = FileKind("check", CheckRecord, _check_check)
