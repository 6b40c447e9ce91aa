"""The check of a cue that a file holds."""

from icswidget.cues.finders import AnyCue
from icswidget.cues.formats import FormatCue
from icswidget.cues.style import StyleCue
from icswidget.cues.styles import STYLES
from icswidget.cues.typography import FORMATS
from icswidget.storage.checks import require


def require_cue(cue: AnyCue) -> None:
    if isinstance(cue, FormatCue):
        require(isinstance(cue.format, tuple) or cue.format in FORMATS, "a cue's format")
    require(not isinstance(cue, StyleCue) or cue.style in STYLES, "a cue's style")
