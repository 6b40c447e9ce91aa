"""The kinds of cue. A new one is a file in this folder, with its cue and its finder, and an entry in each list here."""

from collections.abc import Callable, Iterable, Sequence

from icswidget.cues.cue import Kind
from icswidget.cues.marks import MarkCue, find_marks
from icswidget.cues.style import StyleCue, find_styles
from icswidget.cues.surroundings import SurroundingsCue, find_surroundings
from icswidget.cues.survey import Contrast, Survey
from icswidget.models.model import Model

AnyCue = StyleCue | MarkCue | SurroundingsCue  # as a file may hold them

# Each gives the cues that go with one class. It raises `UntestableError` if it cannot look.
CUE_FINDERS: dict[Kind, Callable[[Survey, Contrast, Sequence[Model]], Iterable[AnyCue]]] = {
    Kind.SURROUNDINGS: find_surroundings,
    Kind.MARK: find_marks,
    Kind.STYLE: find_styles,
}
