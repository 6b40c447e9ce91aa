"""The kinds of cue. A new one is a file in this folder, with its cue and its finder, and an entry in each list here."""

from collections.abc import Callable, Iterable, Sequence

from icswidget.cues.album import shows_pictures
from icswidget.cues.columns import ColumnCue, MissingCue, find_columns, find_missing
from icswidget.cues.cue import Kind
from icswidget.cues.formats import FormatCue, find_formats, find_phrases
from icswidget.cues.marks import MarkCue, find_marks
from icswidget.cues.overlays import OverlayCue, find_overlays
from icswidget.cues.phrases import PhraseCue
from icswidget.cues.style import StyleCue, find_styles
from icswidget.cues.surroundings import SurroundingsCue, find_surroundings
from icswidget.cues.survey import Contrast, Survey
from icswidget.interventions.columns import has_columns
from icswidget.interventions.intervention import Editing
from icswidget.models.model import Model

# As a file may hold them.
AnyCue = StyleCue | MarkCue | OverlayCue | SurroundingsCue | PhraseCue | FormatCue | ColumnCue | MissingCue

# It gives the cues that go with one class, and raises `UntestableError` if it cannot look.
Finder = Callable[[Survey, Contrast, Sequence[Model]], Iterable[AnyCue]]

CUE_FINDERS: dict[Kind, list[Finder]] = {
    Kind.SURROUNDINGS: [find_surroundings],
    Kind.MARK: [find_marks, find_overlays],
    Kind.STYLE: [find_styles],
    Kind.PHRASE: [find_phrases],
    Kind.FORMAT: [find_formats],
    Kind.COLUMN: [find_columns, find_missing],
}
PICTURE_KINDS = (Kind.SURROUNDINGS, Kind.MARK, Kind.STYLE)
TEXT_KINDS = (Kind.PHRASE, Kind.FORMAT)


def kinds_in(survey: Survey) -> list[Kind]:
    """List the kinds of cue that these examples can have."""
    kinds: list[Kind] = []
    if shows_pictures(survey.examples, survey.preprocessor):
        kinds += PICTURE_KINDS
    if survey.corpora:
        kinds += TEXT_KINDS
    if has_columns(Editing("", survey.examples, survey.preprocessor)):
        kinds.append(Kind.COLUMN)
    return kinds
