"""The checks of a saved quiz result. It holds the answers, from which every other table follows."""

from icswidget.quizzing.questions import CONDITIONS
from icswidget.quizzing.scoring import ScoredQuiz
from icswidget.storage.checks import FLAG, FLOAT, INTEGER, TEXT, require, require_table
from icswidget.storage.files import FileKind

_COLUMNS = {
    "condition": TEXT,
    "participant": TEXT,
    "question": INTEGER,
    "example": INTEGER,
    "predicted": FLAG,
    "own_answer": FLOAT,
    "model_answer": FLOAT,
}


def _check(quiz: ScoredQuiz) -> None:
    answers = quiz.answers
    require_table(answers, "answers", [], _COLUMNS)
    require(len(answers) and answers["condition"].isin(CONDITIONS).all(), "a condition")
    require(answers[["own_answer", "model_answer"]].fillna(0).isin([0, 1]).all(axis=None), "an answer")
    require(not answers.duplicated(["condition", "participant", "example"]).any(), "a repeated answer")
    require((answers.groupby("example")["predicted"].nunique() == 1).all(), "a prediction")
    require(all(isinstance(note, str) for note in quiz.notes), "a note")


QUIZ = FileKind("quiz result", ScoredQuiz, _check)
