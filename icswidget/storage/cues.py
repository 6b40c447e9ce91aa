"""The check of a cue that a file holds."""

from icswidget.cues.columns import ColumnCue, MissingCue
from icswidget.cues.finders import AnyCue
from icswidget.cues.formats import FormatCue
from icswidget.cues.style import StyleCue
from icswidget.cues.styles import STYLES
from icswidget.cues.surroundings import SurroundingsCue, opened_backdrop
from icswidget.cues.typography import FORMATS
from icswidget.storage.checks import require
from icswidget.support.limits import PIXELS


def require_cue(cue: AnyCue) -> None:
    if isinstance(cue, FormatCue):
        require(isinstance(cue.format, tuple) or cue.format in FORMATS, "a cue's format")
    require(not isinstance(cue, StyleCue) or cue.style in STYLES, "a cue's style")
    if isinstance(cue, ColumnCue | MissingCue):
        for rows in cue.samples or ():
            require(rows and all(len(row) == len(cue.columns) for row in rows), "a cue's values")
    if isinstance(cue, SurroundingsCue):
        require(bool(cue.own) == bool(cue.others), "a cue's backdrops")
        for backdrop in map(opened_backdrop, [*cue.own, *cue.others]):
            require(backdrop.mode == "RGB" and backdrop.width * backdrop.height <= PIXELS, "a cue's backdrop")
