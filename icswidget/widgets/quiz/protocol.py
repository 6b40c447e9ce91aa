"""What a quiz's view is sent. Nothing in it may tell a question's prediction, other than the explanation itself."""

from typing import Literal, TypedDict

from icswidget.data.display import Preview
from icswidget.widgets.concepts.protocol import Region, Score
from icswidget.widgets.protocol import State


class Case(TypedDict):
    """An example. Under the local condition, it has a score and perhaps a region for each concept."""

    preview: Preview
    scores: list[Score]
    regions: list[Region | None]
    words: list[str] | None  # that regions lie on


class QuizQuestion(Case):
    key: str


class Worked(Case):
    """An example that is not asked about, and so can be shown with its prediction."""

    prediction: str


class Specimen(TypedDict):
    preview: Preview
    region: Region | None
    words: list[str] | None


class Described(TypedDict):
    name: str
    meaning: str
    score: Score  # for the class
    marked: list[str]  # the columns or the words that set it apart
    items: list[Specimen]
    negatives: list[Preview]


class QuizState(State):
    kind: Literal["quiz"]
    condition: Literal["none", "global", "local"]
    target: str  # as it stands in a sentence
    columns: list[str]  # of the file of answers
    lead: list[str]  # the cells that start each of its lines
    about: list[str]  # paragraphs on the model
    guide: list[str]  # sentences on the explanations
    score: str  # its name
    concepts: list[Described]
    worked: list[Worked]
    questions: list[QuizQuestion]


class Answers(TypedDict):
    """What the view keeps in the widget's memory, under "answers"."""

    participant: str
    own: list[bool | None]
    model: list[bool | None]
