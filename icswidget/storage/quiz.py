"""The schema of a saved quiz result. It holds the answers, from which every other table follows."""

from collections.abc import Sequence
from typing import Annotated, NotRequired, TypedDict

import pandas as pd
from msgspec import Meta

from icswidget.storage.files import FileKind
from icswidget.storage.parts import FLAG, FLOAT, INTEGER, TEXT, require, require_table
from icswidget.support.records import Count


class SavedQuizSettings(TypedDict):
    quiz: str
    target_name: str
    questions: Count
    majority: Annotated[float, Meta(gt=0.5, le=1)]
    versions: dict[str, str]


class SavedQuiz(TypedDict):
    answers: pd.DataFrame
    settings: SavedQuizSettings
    notes: NotRequired[Sequence[str]]  # on the files that were read


def _check(saved: SavedQuiz) -> None:
    answers, given = saved["answers"], ["own_answer", "model_answer"]
    columns = {"condition": TEXT, "participant": TEXT, "question": INTEGER, "example": INTEGER, "predicted": FLAG}
    require_table(answers, "answers", [], columns | dict.fromkeys(given, FLOAT))
    require(len(answers) and answers["condition"].isin(["none", "global", "local"]).all(), "a condition")
    require(answers[given].fillna(0).isin([0, 1]).all(axis=None), "an answer")
    require(not answers.duplicated(["condition", "participant", "example"]).any(), "a repeated answer")
    require((answers.groupby("example")["predicted"].nunique() == 1).all(), "a prediction")


QUIZ = FileKind("quiz result", SavedQuiz, _check)
