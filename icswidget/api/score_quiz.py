"""The public function that scores a quiz, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from icswidget.quizzing.scoring import ScoredQuiz, score_answers
from icswidget.report.printing import Printed, Printout
from icswidget.report.quiz import quiz_notes, quiz_printout
from icswidget.storage.files import PathLike
from icswidget.storage.quiz import QUIZ
from icswidget.support.checks import between

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class QuizResult(Printed):
    """How well people predicted the model in a quiz, and how far they agreed. `ics.score_quiz` returns it.

    A participant's accuracy is the share of the examples for which they guessed what the model would predict. The
    examples are of three kinds, by the participants' own labels. A prediction is "correct" if most of them agree with
    it, "wrong" if most of them disagree, and "difficult" if they are divided.

    Attributes:
        summary: A row for each condition. `accuracy` is the mean over its `participants`, with the 95% interval from
            `accuracy_low` to `accuracy_high`. `correct`, `difficult` and `wrong` are the accuracy on each kind of
            example. `kappa_own` and `kappa_model` are the mean of Cohen's kappa over pairs of participants, for their
            own labels and for their guesses at the model. Kappa is 1 for full agreement and 0 for that of chance.
        tests: A row for each pair of conditions, with the `difference` in accuracy, its interval from
            `difference_low` to `difference_high`, the `p_value` of Welch's t-test, and `p_adjusted` by
            Bonferroni's correction.
        participants: A row for each condition and participant: how many questions they `answered`, their `accuracy`,
            and that on the `correct`, `difficult` and `wrong` examples.
        examples: A row for each example, by its position in the result that the quiz was made from. It has the
            `question`'s number, whether the model `predicted` the class, the number of `votes` on its label, the
            `share_yes` among those, and its `kind`.
        agreement: Cohen's kappa for each condition and for "all", and for each of the two answers. It has the mean
            `kappa`, its standard deviation `kappa_sd`, the number of `pairs`, and of pairs for which it is `undefined`.
        answers: A row for each `condition`, `participant` and `question`, with its `example` and what the model
            `predicted`. `own_answer` and `model_answer` are 1 for yes and 0 for no, or missing if left open.
        settings: The quiz's code, its class and its number of questions, `majority`, and the packages' versions.
        notes: Sentences on anything that limits these numbers.

    Example:
        >>> scores = ics.score_quiz("answers/")
        >>> accuracy = scores.summary["accuracy"]
        >>> hardest = scores.examples.query("kind == 'difficult'")
    """

    _quiz: ScoredQuiz

    @property
    def answers(self) -> pd.DataFrame:
        """Each participant's answers to each question."""
        return self._quiz.answers

    @property
    def settings(self) -> Mapping[str, Any]:
        """What the quiz was, and how it was scored."""
        return self._quiz.settings

    @property
    def examples(self) -> pd.DataFrame:
        """Each example's prediction, the participants' votes on its label, and its kind."""
        return self._quiz.examples

    @property
    def participants(self) -> pd.DataFrame:
        """Each participant's accuracy, on all examples and on each kind."""
        return self._quiz.participants

    @property
    def agreement(self) -> pd.DataFrame:
        """Cohen's kappa between pairs of participants, by condition and answer."""
        return self._quiz.agreement

    @property
    def summary(self) -> pd.DataFrame:
        """Accuracy and agreement under each condition."""
        return self._quiz.summary

    @property
    def tests(self) -> pd.DataFrame:
        """The difference in accuracy between each two conditions, with its test."""
        return self._quiz.tests

    @property
    def notes(self) -> Sequence[str]:
        """Sentences on anything that limits these numbers."""
        return quiz_notes(self._quiz)

    def plot(self) -> "Figure":
        """Draw the accuracy under each condition, on all examples and on each kind, with a dot for each participant.

        Returns:
            A matplotlib figure.
        """
        from icswidget.report.plots.quiz import quiz_figure

        return quiz_figure(self._quiz)

    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds every answer and the participants' names.

        Args:
            path: The file to write. One that is already there is replaced.
        """
        QUIZ.save(path, self._quiz)

    def _printed(self) -> Printout:
        return quiz_printout(self._quiz)


def score_quiz(answers: Any, *, majority: float = 0.8) -> QuizResult:
    """Score the answers to `ics.quiz`, to see how well people predicted the model under each condition.

    Neither the model nor the result is needed, since each file carries the predictions in a coded column.

    A folder is read with its subfolders, and a file may have been saved again by a spreadsheet. Files that hold no
    answers are named in a note, and a workbook is refused. Someone who stops early is scored on the answers that they
    gave. A participant who appears twice under one condition is an error. Intervals are Student's, over participants,
    and the tests assume that each person took one condition.

    Args:
        answers: The CSV files that the participants saved, as a list, or the folder that holds them. A table such as
            `widget.answers` can stand for a file. All must come from the same quiz, under any of its conditions.
        majority: The share of all participants who must agree on an example's label. With less agreement, the example
            counts as difficult.

    Returns:
        A `QuizResult`. Its `summary` has the accuracy under each condition, on all examples and on those for which the
        prediction is correct, difficult or wrong. It also has Cohen's kappa, which measures how far people agree.

    Example:
        >>> scores = ics.score_quiz(["answers/answers-1.csv", "answers/answers-2.csv"])
        >>> figure = scores.plot()
    """
    majority = 1.0 if majority == 1 else between("majority", majority, 0.5, 1)
    return QuizResult(score_answers(answers, majority))
