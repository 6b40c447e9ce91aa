"""The scores of a quiz in words."""

from icswidget.quizzing.scoring import KINDS, QuizCaveat, QuizVerdict, ScoredQuiz
from icswidget.report.notes import Wordings, note_sentences
from icswidget.report.printing import Printout
from icswidget.support.wording import class_words, first_few, fixed, p_value, plural, signed

_SHOWN = {"none": "no explanation", "global": "the global explanation", "local": "global and local explanations"}
_VERDICTS = {
    QuizVerdict.BEYOND_CHANCE: "This is more than chance gives ({p}).",
    QuizVerdict.WITHIN_CHANCE: "This is within chance ({p}).",
    QuizVerdict.NOT_TESTED: "This cannot be tested.",
}


def _unfinished(answered: list[tuple[str, int]], questions: int) -> str:
    people = [f"{name} ({count} of {questions})" for name, count in answered]
    return f"Not everyone finished: {first_few(people)}. Each is scored on the answers that they gave."


def _repeated_names(names: list[str]) -> str:
    return (
        f"These names appear under several conditions: {first_few(names)}. They are counted as different "
        "people. Someone who has seen the examples before brings that to the next condition."
    )


def _few_voters(participants: int) -> str:
    return f"The kinds of example rest on the votes of only {plural(participants, 'participant')}."


def _unlabelled(examples: int) -> str:
    return f"No one labelled {plural(examples, 'example')}. Those count towards the accuracy alone."


_CAVEATS: Wordings = {
    QuizCaveat.UNFINISHED: _unfinished,
    QuizCaveat.REPEATED_NAMES: _repeated_names,
    QuizCaveat.FEW_VOTERS: _few_voters,
    QuizCaveat.UNLABELLED: _unlabelled,
    QuizCaveat.NO_INTERVAL: "An interval needs two or more participants whose accuracies differ, so some are missing.",
    QuizCaveat.NO_KAPPA: (
        "Kappa is undefined for two people who gave one and the same answer throughout, or have no question in "
        "common. Such pairs are left out of its mean."
    ),
}


def quiz_notes(quiz: ScoredQuiz) -> tuple[str, ...]:
    return note_sentences([*quiz.notes, *quiz.caveats()], _CAVEATS)


def quiz_title(quiz: ScoredQuiz) -> str:
    return f"Guessing whether the model predicts {class_words(quiz.settings['target_name'])}"


def quiz_printout(quiz: ScoredQuiz) -> Printout:
    counts = quiz.examples["kind"].value_counts()
    kinds = ", ".join(f"{counts.get(kind, 0)} {kind}" for kind in KINDS)
    share = quiz.examples["predicted"].mean()
    sentences = [
        f"By the participants' own labels, the model's predictions are: {kinds}. "
        f"Always giving its commoner answer would score {fixed(max(share, 1 - share))}."
    ]
    for (more, fewer), test in quiz.tests.dropna(subset="difference").iterrows():
        verdict = _VERDICTS[quiz.verdict(more, fewer)].format(p=p_value(test["p_adjusted"]))
        sentences.append(
            f"With {_SHOWN[more]}, accuracy differs by {signed(test['difference'], 2)} from that with "
            f"{_SHOWN[fewer]}. {verdict}"
        )
    return quiz_title(quiz), quiz.summary, quiz_notes(quiz), sentences
