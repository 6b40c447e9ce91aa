"""The kinds of cue. A new one is a file in this folder, with its cue and its finder, and an entry in each list here."""

from collections.abc import Callable, Iterable, Sequence

from icswidget.cues.cue import Kind
from icswidget.cues.marks import MarkCue, find_marks
from icswidget.cues.overlays import OverlayCue, find_overlays
from icswidget.cues.style import StyleCue, find_styles
from icswidget.cues.surroundings import SurroundingsCue, find_surroundings
from icswidget.cues.survey import Contrast, Survey
from icswidget.models.model import Model

AnyCue = StyleCue | MarkCue | OverlayCue | SurroundingsCue  # as a file may hold them

# It gives the cues that go with one class, and raises `UntestableError` if it cannot look.
Finder = Callable[[Survey, Contrast, Sequence[Model]], Iterable[AnyCue]]

CUE_FINDERS: dict[Kind, list[Finder]] = {
    Kind.SURROUNDINGS: [find_surroundings],
    Kind.MARK: [find_marks, find_overlays],
    Kind.STYLE: [find_styles],
}
