"""The quiz."""

from typing import Any

import pandas as pd

from icswidget.api.audit_result import AuditResult
from icswidget.api.concept_result import ConceptResult, record_of
from icswidget.api.discover import Discovery, discovery_record
from icswidget.discovery.masks import MOST_CHECKED
from icswidget.explaining.record import ConceptRecord
from icswidget.quizzing.answers import COLUMNS
from icswidget.quizzing.questions import CONDITIONS, brief, choose_questions
from icswidget.storage.concepts import aligned
from icswidget.storage.files import PathLike
from icswidget.support.checks import choice
from icswidget.support.wording import plural
from icswidget.widgets.base import DrawnWidget
from icswidget.widgets.export import write_page
from icswidget.widgets.protocol import PageData
from icswidget.widgets.quiz import view
from icswidget.widgets.quiz.protocol import Answers, QuizState

_TITLE = "Can you predict the model?"


class QuizWidget(DrawnWidget):
    """A quiz to take in the notebook, or to hand out as a page. `ics.quiz` returns it.

    Attributes:
        answers: What has been answered in the notebook so far, as a table that `ics.score_quiz` takes. Each row has
            the `quiz`'s code, its `class` and `condition`, the `participant`, the `question`'s number and coded `key`,
            and "yes" or "no" under `own_answer` and `model_answer`.

    Example:
        >>> explained = ics.explore(model, "val/", {"colour": ics.edits.Greyscale()}, preprocess=processor)
        >>> widget = ics.quiz(explained.result, condition="global")
        >>> widget.save_html("quiz.html")
        >>> so_far = widget.answers
    """

    def __init__(self, _state: QuizState) -> None:
        self._draw(_state)

    @property
    def answers(self) -> pd.DataFrame:
        """A row for each question, as in the CSV file that the Save button writes. It is empty until someone starts."""
        given: Answers | None = self._memory.get("answers")
        if not given:
            return pd.DataFrame(columns=COLUMNS)
        words = {True: "yes", False: "no", None: None}
        answered = zip(self._state["questions"], given["own"], given["model"], strict=True)
        rows = [
            (*self._state["lead"], given["participant"], number, question["key"], words[own], words[model])
            for number, (question, own, model) in enumerate(answered, 1)
        ]
        return pd.DataFrame(rows, columns=COLUMNS)

    def save_html(self, path: PathLike) -> None:
        """Write the quiz as one page that needs no kernel and no network. It saves its answers as a CSV file.

        Args:
            path: The file to write. It holds a small copy of each example, and none of the answers given so far.
        """
        write_page(path, _TITLE, PageData(example=None, outdated=None, states=[self._state], answers={}, previews=[]))

    def __repr__(self) -> str:
        return (
            f"A quiz of {plural(self._state['count'], 'question')}, under the condition {self._state['condition']!r}."
        )

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = self._view(**kwargs)
        return {**data, "text/plain": repr(self)}, metadata


def _concept_record(given: Any, name: str) -> ConceptRecord:
    given = getattr(given, "result", given)
    if isinstance(given, ConceptResult | Discovery):
        return aligned(discovery_record(given) if isinstance(given, Discovery) else record_of(given))
    remedy = (
        "Choose one of its classes with result.of_class(target)."
        if isinstance(given, AuditResult)
        else "Pass what ics.explore returns, or its .result. Open a saved one with ics.load first."
    )
    raise TypeError(f"{name} must be the result of explaining with concepts, not a {type(given).__name__}. {remedy}")


def quiz(
    result: Any,
    condition: str = "local",
    *,
    reference: Any = None,
    about: str | None = None,
    score: str | None = None,
    n: int | None = None,
    seed: int = 0,
) -> QuizWidget:
    """Test whether the explanations help people to predict the model.

    This is the user study of the paper on Integrated Conceptual Sensitivity (ICS). For each example it asks two
    questions: would you call this the class, and will the model? It shows no prediction, probability, label or file
    name, and it shuffles the examples. Give each participant one condition, and pass the files that they save to
    `ics.score_quiz`.

    Args:
        result: The concepts' scores for the examples to ask about: what `ics.explore` returns, or its `result`. Explain
            a mix of examples, some that the model puts in the class and some that it does not.
        condition: What participants are shown. "none" is the example alone. "global" adds how much the class rests on
            each concept. "local" adds each concept's score for the example itself too.
        reference: A result for other examples of the class, with the same concepts and settings. It gives the global
            explanation, and under every condition, three examples with their predictions to learn from. By default the
            global explanation is that of `result`, and no prediction is shown at all.
        about: Your own text on the model, such as what it was trained on. It is shown before the first question.
        score: The score that explains: "effect", or "ics" as in the paper. By default it is the effect if any is
            measured or adjusted, and otherwise the ICS.
        n: How many of the examples to ask about, drawn at random. By default it is all those that every concept
            was tested in, up to a limit of 500.
        seed: The seed of the examples' order. Use the same `n` and `seed` for all conditions.

    Returns:
        A `QuizWidget`. Show it in a cell, or write it as an offline page with `save_html`.

    Example:
        >>> concepts = {"stripes": "concepts/striped", "dots": "concepts/dotted"}
        >>> result = ics.explore(model, "val/", concepts, negatives="random/", preprocess=processor).result
        >>> for condition in ("none", "global", "local"):
        ...     ics.quiz(result, condition).save_html(f"quiz-{condition}.html")
    """
    record = _concept_record(result, "result")
    condition = choice("condition", condition, CONDITIONS)
    overall = record if reference is None else _concept_record(reference, "reference")
    score = record.leading_score if score is None else choice("score", score, ("effect", "ics"))
    if not isinstance(about, str | None):
        raise TypeError(f"about must be some text, not {about!r}.")
    if condition != "none" and overall.summary[score].isna().all():
        raise ValueError(f"No concept of this result has a number for score={score!r}. Choose the other score.")
    question_set = choose_questions(record, n, seed)
    briefing = None if reference is None else brief(overall, record, question_set)
    if condition == "local":
        _require_numbers(record, score, question_set.examples)
    return QuizWidget(view.state(question_set, record, condition, score, overall, briefing, about))


def _require_numbers(record: ConceptRecord, score: str, asked: list[int]) -> None:
    missing = record.local[score].unstack()
    missing = missing.isna().loc[asked, missing.notna().any()]
    if gaps := int(missing.any(axis=1).sum()):
        raise ValueError(
            f"In {gaps:,} of the {len(asked):,} questions, some concepts would have no number. A found concept is "
            f"tested in at most {MOST_CHECKED} examples, and in none that it was found in; an audit tests a sample. "
            "Lower n or leave it out, or explain other examples: ics.explore(model, others, widget.found, target=...)."
        )
