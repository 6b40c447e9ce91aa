"""Reading the files that participants save."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from icswidget.data.frames import as_pandas
from icswidget.data.pictures import is_clutter
from icswidget.data.spreadsheets import read_csv
from icswidget.quizzing.keys import unseal
from icswidget.quizzing.paper import CONDITIONS
from icswidget.support.progress import warn
from icswidget.support.wording import first_few, listed

COLUMNS = ("quiz", "class", "condition", "participant", "question", "key", "own_answer", "model_answer")
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "1"), 1.0),
    **dict.fromkeys(("no", "n", "false", "0"), 0.0),
    **dict.fromkeys(("", "na", "n/a", "nan"), float("nan")),
}
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers", ".zip")
_LARGEST = 2**20  # bytes, of a file that is looked into although it is not named as a CSV file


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
    lines, errors = list[Line](), list[Exception]()
    for title, given in _sources(answers):
        try:
            table = given if isinstance(given, pd.DataFrame) else read_csv(given)
            found = [_line(where, cells) for where, cells in _rows(title, table)]
            # Such a file may be a copy of the CSV files, joined or converted.
            may_repeat = isinstance(given, Path) and given.suffix.lower() != ".csv"
            known = {_content(line) for line in lines} if may_repeat else set()
            lines += [line for line in found if _content(line) not in known]
        except (ValueError, FileNotFoundError) as error:
            errors.append(error)
    if errors:
        raise errors[0] if len(errors) == 1 else ValueError("\n".join(map(str, errors)))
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


def _content(line: Line) -> str:
    return repr(line._replace(where=""))


def _sources(answers: Any) -> Iterator[tuple[str, pd.DataFrame | Path]]:
    answers = as_pandas(answers)
    several = isinstance(answers, Iterable) and not isinstance(answers, str | pd.DataFrame)
    for number, given in enumerate(map(as_pandas, answers if several else [answers]), 1):
        if isinstance(given, pd.DataFrame):
            yield f"table {number}", given
        elif not isinstance(given, str | os.PathLike):
            raise TypeError(
                f"score_quiz takes CSV files, a folder of them, or DataFrames such as widget.answers, and not a "
                f"{type(given).__name__}."
            )
        elif (folder := Path(given).expanduser()).is_dir():
            yield from ((str(file), file) for file in _files_in(folder))
        else:
            yield str(given), Path(given)


def _files_in(folder: Path) -> list[Path]:
    """In it and below it. Browsers and mail programs rename files, so one with another suffix is looked into."""
    inside = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    names = [name for name in inside if not any(is_clutter(Path(part)) for part in name.parts)]
    if sheets := [repr(name.as_posix()) for name in names if name.suffix.lower() in _WORKBOOKS]:
        raise ValueError(
            f"The folder {folder} holds {first_few(sheets)}, which may be answers and cannot be read. Save each as "
            "CSV, or move it out of the folder."
        )
    files = [name for name in names if name.suffix.lower() == ".csv"]
    files += [name for name in names if name.suffix.lower() != ".csv" and _holds_answers(folder / name)]
    if not files:
        raise ValueError(f"The folder {folder} holds no CSV file. Put the participants' files there.")
    if others := [repr(name.as_posix()) for name in names if name not in files]:
        warn(f"These files hold no answers, and are passed over: {first_few(others)}.")
    return [folder / name for name in files]


def _holds_answers(file: Path) -> bool:
    with suppress(ValueError):
        return file.stat().st_size < _LARGEST and "own_answer" in map(_heading, read_csv(file).columns)
    return False


def _heading(name: Any) -> str:
    return "_".join(str(name).casefold().split())


def _cell(column: str, value: Any) -> str:
    """A spreadsheet or pandas may turn the number 1 into 1.0 or 1.00E+00."""
    text = "" if pd.isna(value) else str(value).strip()
    if column in ("question", "own_answer", "model_answer") and re.fullmatch(r"\d+([.,]\d+)?([eE][+-]?0?\d)?", text):
        return f"{float(text.replace(',', '.')):g}"
    return text


def _rows(title: str, table: pd.DataFrame) -> Iterator[tuple[str, dict[str, str]]]:
    table = table.rename(columns=_heading)
    if wrong := [name for name in COLUMNS if list(table.columns).count(name) != 1]:
        raise ValueError(
            f"{title} is not a file of answers, which has exactly one column named {wrong[0]!r}. "
            "Pass the files that the quiz's Save button wrote."
        )
    for place, *values in table[list(COLUMNS)].itertuples():
        cells = {column: _cell(column, value) for column, value in zip(COLUMNS, values, strict=True)}
        is_heading = all(_heading(cells[column]) == column for column in COLUMNS[1:])  # joined files repeat it
        if any(cells.values()) and not is_heading:
            yield f"line {place} of {title}", cells


def _line(where: str, cells: dict[str, str]) -> Line:
    question = int(cells["question"]) if cells["question"].isdecimal() else 0
    if not (key := unseal(cells["key"], cells["quiz"], question)):
        raise ValueError(
            f"In {where}, the columns 'quiz', 'question' and 'key' do not fit one another, so the model's prediction "
            "is not known. Use the file as it was saved."
        )
    if not cells["participant"]:
        raise ValueError(f"In {where}, the participant has no name. Fill in the column 'participant'.")
    if cells["condition"].lower() not in CONDITIONS:
        raise ValueError(f"In {where}, condition is {cells['condition']!r}. Write {listed(list(CONDITIONS), 'or')}.")
    for column in ("own_answer", "model_answer"):
        if cells[column].lower() not in _ANSWERS:
            raise ValueError(f"In {where}, {column} is {cells[column]!r}. Write yes, no or nothing.")
    # A name that a spreadsheet would run as a formula was saved behind an apostrophe.
    target, participant = (cells[name].removeprefix("'") for name in ("class", "participant"))
    who = cells["condition"].lower(), participant
    given = _ANSWERS[cells["own_answer"].lower()], _ANSWERS[cells["model_answer"].lower()]
    return Line(where, cells["quiz"], target, key.questions, *who, question, key.example, key.predicted, *given)
