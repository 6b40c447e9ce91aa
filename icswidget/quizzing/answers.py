"""Reading the files that participants save."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from icswidget.inputs.spreadsheets import read_csv
from icswidget.quizzing.keys import unseal
from icswidget.quizzing.paper import CONDITIONS
from icswidget.support.wording import listed

COLUMNS = ("quiz", "class", "condition", "participant", "question", "key", "own_answer", "model_answer")
_ANSWERS = {"yes": 1.0, "no": 0.0, "": float("nan")}


class Line(NamedTuple):
    where: str  # the file and the line, for messages
    quiz: str
    target: str
    questions: int
    condition: str
    participant: str
    question: int
    example: int
    predicted: bool
    own_answer: float  # 1 for yes, 0 for no, and missing if it was left open
    model_answer: float


def read_answers(answers: Any) -> list[Line]:
    """All the lines of these files, folders or tables. They belong to one quiz, and none is there twice."""
    lines = [_line(where, cells) for title, table in _tables(answers) for where, cells in _rows(title, table)]
    if not lines:
        raise ValueError("There are no answers to score. Pass the CSV files that the participants saved.")
    seen: dict[tuple[str, str, int], Line] = {}
    for line in lines:
        if line.quiz != lines[0].quiz:
            raise ValueError(
                f"{lines[0].where} and {line.where} come from quizzes with other examples, predictions or order. "
                "Score each quiz on its own. To compare conditions, make them from one result with the same n and seed."
            )
        if (first := seen.setdefault((line.condition, line.participant, line.question), line)) is not line:
            raise ValueError(
                f"The participant {line.participant!r} answers question {line.question} twice: in {first.where} and in "
                f"{line.where}. If one person saved twice, keep the later file. If they are two people, rename one in "
                "the column 'participant'."
            )
    return lines


def _tables(answers: Any) -> Iterator[tuple[str, pd.DataFrame]]:
    several = isinstance(answers, Iterable) and not isinstance(answers, str | pd.DataFrame)
    for number, one in enumerate(answers if several else [answers], 1):
        if isinstance(one, pd.DataFrame):
            yield f"table {number}", one
        elif not isinstance(one, str | os.PathLike):
            raise TypeError(
                f"score_quiz takes CSV files, a folder of them, or DataFrames such as widget.answers, and not a "
                f"{type(one).__name__}."
            )
        elif (folder := Path(one).expanduser()).is_dir():
            files = sorted(file for file in folder.iterdir() if file.suffix.lower() == ".csv" and file.name[0] != ".")
            if not files:
                raise ValueError(f"The folder {folder} holds no CSV file. Put the participants' files there.")
            yield from ((str(file), read_csv(file)) for file in files)
        else:
            yield str(one), read_csv(one)


def _rows(title: str, table: pd.DataFrame) -> Iterator[tuple[str, dict[str, str]]]:
    if wrong := [name for name in COLUMNS if list(table.columns).count(name) != 1]:
        raise ValueError(
            f"{title} is not a file of answers, which has exactly one column named {wrong[0]!r}. "
            "Pass the files that the quiz's Save button wrote."
        )
    for place, *values in table[list(COLUMNS)].itertuples():
        cells = ["" if pd.isna(value) else str(value).strip() for value in values]
        if any(cells) and tuple(cells) != COLUMNS:  # files that were joined repeat their heading
            yield f"line {place} of {title}", dict(zip(COLUMNS, cells, strict=True))


def _line(where: str, cells: dict[str, str]) -> Line:
    question = int(cells["question"]) if cells["question"].isdecimal() else 0
    if not (key := unseal(cells["key"], cells["quiz"], question)):
        raise ValueError(
            f"In {where}, the columns 'quiz', 'question' and 'key' do not fit one another, so the model's prediction "
            "is not known. Use the file as it was saved."
        )
    if not cells["participant"]:
        raise ValueError(f"In {where}, the participant has no name. Fill in the column 'participant'.")
    for column, allowed in (("condition", CONDITIONS), ("own_answer", _ANSWERS), ("model_answer", _ANSWERS)):
        if cells[column].lower() not in allowed:
            words = listed([word or "nothing" for word in allowed], "or")
            raise ValueError(f"In {where}, {column} is {cells[column]!r}. Write {words}.")
    # A name that a spreadsheet would run as a formula was saved behind an apostrophe.
    target, participant = (cells[name].removeprefix("'") for name in ("class", "participant"))
    who = cells["condition"].lower(), participant
    given = _ANSWERS[cells["own_answer"].lower()], _ANSWERS[cells["model_answer"].lower()]
    return Line(where, cells["quiz"], target, key.questions, *who, question, key.example, key.predicted, *given)
