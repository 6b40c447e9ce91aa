"""Scoring a quiz, and the result of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from icswidget.quizzing import scoring
from icswidget.quizzing.answers import Line, read_answers
from icswidget.report.printing import Printed, Printout
from icswidget.storage.files import PathLike
from icswidget.storage.quiz import QUIZ, SavedQuiz, SavedQuizSettings
from icswidget.support.checks import between
from icswidget.support.progress import noting
from icswidget.support.versions import versions
from icswidget.support.wording import class_words, first_few, fixed, p_value, plural, signed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = {"none": "no explanation", "global": "the global explanation", "local": "global and local explanations"}
_FEW_VOTES = 5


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

    answers: pd.DataFrame
    settings: Mapping[str, Any]
    _about_files: Sequence[str] = ()

    @cached_property
    def examples(self) -> pd.DataFrame:
        """Each example's prediction, the participants' votes on its label, and its kind."""
        return scoring.examples_table(self.answers, self.settings["majority"])

    @cached_property
    def participants(self) -> pd.DataFrame:
        """Each participant's accuracy, on all examples and on each kind."""
        return scoring.participants_table(self.answers, self.examples)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """Cohen's kappa between pairs of participants, by condition and answer."""
        return scoring.agreement_table(self.answers)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Accuracy and agreement under each condition."""
        return scoring.summary_table(self.participants, self.agreement, scoring.conditions_in(self.answers))

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The difference in accuracy between each two conditions, with its test."""
        return scoring.tests_table(self.participants, scoring.conditions_in(self.answers))

    @cached_property
    def notes(self) -> Sequence[str]:
        """Sentences on anything that limits these numbers."""
        answers, questions, notes = self.answers, self.settings["questions"], list(self._about_files)
        filled = answers.dropna().groupby(["condition", "participant"]).size()
        filled = filled.reindex(self.participants.index, fill_value=0)
        if short := [f"{name} ({count} of {questions})" for (_, name), count in filled.items() if count < questions]:
            notes.append(f"Not everyone finished: {first_few(short)}. Each is scored on the answers that they gave.")
        names = self.participants.index.get_level_values("participant")
        if repeated := list(names[names.duplicated()].unique()):
            notes.append(
                f"These names appear under several conditions: {first_few(repeated)}. They are counted as different "
                "people. Someone who has seen the examples before brings that to the next condition."
            )
        if len(names) < _FEW_VOTES:
            notes.append(f"The kinds of example rest on the votes of only {plural(len(names), 'participant')}.")
        if unlabelled := int((self.examples["kind"] == "unlabelled").sum()):
            notes.append(f"No one labelled {plural(unlabelled, 'example')}. Those count towards the accuracy alone.")
        if self.summary["accuracy_low"].isna().any():
            notes.append("An interval needs two or more participants whose accuracies differ, so some are missing.")
        if self.agreement["undefined"].any():
            notes.append(
                "Kappa is undefined for two people who gave one and the same answer throughout, or have no question in "
                "common. Such pairs are left out of its mean."
            )
        return tuple(notes)

    def plot(self) -> "Figure":
        """Draw the accuracy under each condition, on all examples and on each kind, with a dot for each participant.

        Returns:
            A matplotlib figure.
        """
        from icswidget.report.plots.quiz import quiz_figure

        counts = self.examples["kind"].value_counts()
        titles = {kind: f"{kind} ({counts.get(kind, 0)})" for kind in scoring.KINDS}
        titles = {"accuracy": f"all examples ({len(self.examples)})", **titles}
        return quiz_figure(self.participants, scoring.conditions_in(self.answers), titles, self._title())

    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds every answer and the participants' names.

        Args:
            path: The file to write. One that is already there is replaced.
        """
        settings = cast(SavedQuizSettings, self.settings)
        QUIZ.save(path, {"answers": self.answers, "settings": settings, "notes": self._about_files})

    def _title(self) -> str:
        return f"Guessing whether the model predicts {class_words(self.settings['target_name'])}"

    def _readings(self) -> list[str]:
        counts, share = self.examples["kind"].value_counts(), self.examples["predicted"].mean()
        kinds = ", ".join(f"{counts.get(kind, 0)} {kind}" for kind in scoring.KINDS)
        readings = [
            f"By the participants' own labels, the model's predictions are: {kinds}. "
            f"Always giving its commoner answer would score {fixed(max(share, 1 - share))}."
        ]
        for (more, fewer), row in self.tests.dropna(subset="difference").iterrows():
            p = row["p_adjusted"]
            verdict = "more than chance gives" if p <= 0.05 else "within chance"
            told = "cannot be tested" if pd.isna(p) else f"is {verdict} ({p_value(p)})"
            readings.append(
                f"With {_SHOWN[more]}, accuracy differs by {signed(row['difference'], 2)} from that with "
                f"{_SHOWN[fewer]}. This {told}."
            )
        return readings

    def _printed(self) -> Printout:
        return self._title(), self.summary, self.notes, self._readings()


def restore_quiz(saved: SavedQuiz) -> QuizResult:
    return QuizResult(saved["answers"], saved["settings"], saved.get("notes", ()))


def score_quiz(answers: Any, *, majority: float = 0.8) -> QuizResult:
    """Score the answers to `ics.quiz`, to see how well people predicted the model under each condition.

    Neither the model nor the result is needed, since each file carries the predictions in a coded column.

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
    with noting() as about_files:
        lines = read_answers(answers)
    settings: SavedQuizSettings = {
        "quiz": lines[0].quiz,
        "target_name": lines[0].target,
        "questions": lines[0].questions,
        "majority": majority,
        "versions": versions(),
    }
    table = pd.DataFrame(lines, columns=Line._fields).drop(columns=["where", "quiz", "target", "questions"])
    return QuizResult(table, settings, list(about_files))
