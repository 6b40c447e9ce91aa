"""Reading the files that participants save."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from icswidget.data.pictures import is_clutter
from icswidget.data.tables.spreadsheets import as_pandas, read_csv
from icswidget.quizzing.questions import CONDITIONS, unseal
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


class AnswerLine(NamedTuple):
    """One participant's answers to one question."""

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


def read_answers(answers: Any) -> list[AnswerLine]:
    """Read all the lines of these files, folders or tables. They must belong to one quiz, with none there twice."""
    lines: list[AnswerLine] = []
    errors: list[Exception] = []
    for title, source in _sources(answers):
        try:
            lines += _new_lines(title, source, lines)
        except (ValueError, FileNotFoundError) as error:
            errors.append(error)
    if len(errors) == 1:
        raise errors[0]
    if errors:
        raise ValueError("\n".join(map(str, errors)))
    if not lines:
        raise ValueError("There are no answers to score. Pass the CSV files that the participants saved.")
    _require_one_quiz_and_no_repeats(lines)
    return lines


def _new_lines(title: str, source: pd.DataFrame | Path, earlier: list[AnswerLine]) -> list[AnswerLine]:
    table = source if isinstance(source, pd.DataFrame) else read_csv(source)
    lines = [_line(where, cells) for where, cells in _rows(title, table)]
    if isinstance(source, pd.DataFrame) or _is_named_csv(source):
        return lines
    # Any other file may be a copy of the CSV files, joined or converted.
    known = {_content(line) for line in earlier}
    return [line for line in lines if _content(line) not in known]


def _content(line: AnswerLine) -> str:
    return repr(line._replace(where=""))


def _require_one_quiz_and_no_repeats(lines: list[AnswerLine]) -> None:
    first_lines: dict[tuple[str, str, int], AnswerLine] = {}
    for line in lines:
        if line.quiz != lines[0].quiz:
            raise ValueError(
                f"{lines[0].where} and {line.where} come from quizzes with other examples, predictions or order. "
                "Score each quiz on its own. To compare conditions, make them from one result with the same n and seed."
            )
        first = first_lines.setdefault((line.condition, line.participant, line.question), line)
        if first is not line:
            raise ValueError(
                f"The participant {line.participant!r} answers question {line.question} twice: in {first.where} and in "
                f"{line.where}. If one person saved twice, keep the later file. If they are two people, rename one in "
                "the column 'participant'."
            )


def _sources(answers: Any) -> Iterator[tuple[str, pd.DataFrame | Path]]:
    """Yield each table or file, with the title by which messages name it."""
    answers = as_pandas(answers)
    if not isinstance(answers, Iterable) or isinstance(answers, str | pd.DataFrame):
        answers = [answers]
    for number, source in enumerate(map(as_pandas, answers), 1):
        if isinstance(source, pd.DataFrame):
            yield f"table {number}", source
            continue
        if not isinstance(source, str | os.PathLike):
            raise TypeError(
                f"score_quiz takes CSV files, a folder of them, or DataFrames such as widget.answers, and not a "
                f"{type(source).__name__}."
            )
        folder = Path(source).expanduser()
        if folder.is_dir():
            yield from ((str(file), file) for file in _files_in(folder))
        else:
            yield str(source), Path(source)


def _files_in(folder: Path) -> list[Path]:
    """Find the answers in a folder and below it. Browsers and mail programs rename files, so all are looked into."""
    inside = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    names = [name for name in inside if not any(is_clutter(Path(part)) for part in name.parts)]
    workbooks = [repr(name.as_posix()) for name in names if name.suffix.lower() in _WORKBOOKS]
    if workbooks:
        raise ValueError(
            f"The folder {folder} holds {first_few(workbooks)}, which may be answers and cannot be read. Save each as "
            "CSV, or move it out of the folder."
        )
    files = [name for name in names if _is_named_csv(name)]
    files += [name for name in names if not _is_named_csv(name) and _holds_answers(folder / name)]
    if not files:
        raise ValueError(f"The folder {folder} holds no CSV file. Put the participants' files there.")
    chosen = set(files)
    if passed_over := [repr(name.as_posix()) for name in names if name not in chosen]:
        warn(f"These files hold no answers, and are passed over: {first_few(passed_over)}.")
    return [folder / name for name in files]


def _is_named_csv(file: Path) -> bool:
    return file.suffix.lower() == ".csv"


def _holds_answers(file: Path) -> bool:
    with suppress(ValueError):
        return file.stat().st_size < _LARGEST and "own_answer" in map(_heading, read_csv(file).columns)
    return False


def _heading(name: Any) -> str:
    return "_".join(str(name).casefold().split())


def _cell(column: str, value: Any) -> str:
    """Read a cell as text. A spreadsheet or pandas may have turned the number 1 into 1.0 or 1.00E+00."""
    text = "" if pd.isna(value) else str(value).strip()
    if column in ("question", "own_answer", "model_answer") and re.fullmatch(r"\d+([.,]\d+)?([eE][+-]?0?\d)?", text):
        return f"{float(text.replace(',', '.')):g}"
    return text


def _rows(title: str, table: pd.DataFrame) -> Iterator[tuple[str, dict[str, str]]]:
    table = table.rename(columns=_heading)
    wrong = [name for name in COLUMNS if list(table.columns).count(name) != 1]
    if wrong:
        raise ValueError(
            f"{title} is not a file of answers, which has exactly one column named {wrong[0]!r}. "
            "Pass the files that the quiz's Save button wrote."
        )
    for place, *values in table[list(COLUMNS)].itertuples():
        cells = {column: _cell(column, value) for column, value in zip(COLUMNS, values, strict=True)}
        is_heading = all(_heading(cells[column]) == column for column in COLUMNS[1:])  # joined files repeat it
        if any(cells.values()) and not is_heading:
            yield f"line {place} of {title}", cells


def _line(where: str, cells: dict[str, str]) -> AnswerLine:
    question = int(cells["question"]) if cells["question"].isdecimal() else 0
    key = unseal(cells["key"], cells["quiz"], question)
    if key is None:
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
    return AnswerLine(
        where=where,
        quiz=cells["quiz"],
        target=cells["class"].removeprefix("'"),
        questions=key.questions,
        condition=cells["condition"].lower(),
        participant=cells["participant"].removeprefix("'"),
        question=question,
        example=key.example,
        predicted=key.predicted,
        own_answer=_ANSWERS[cells["own_answer"].lower()],
        model_answer=_ANSWERS[cells["model_answer"].lower()],
    )
