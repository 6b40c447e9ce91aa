"""The record of a scored quiz, and the statistics of the ICS paper's user study (its section 3.3)."""

from enum import StrEnum, auto
from functools import cached_property
from itertools import combinations
from typing import Annotated, Any, TypedDict

import numpy as np
import pandas as pd
from msgspec import Meta

from icswidget.effects.result import Caveat, CaveatKind, Result
from icswidget.quizzing.answers import AnswerLine, read_answers
from icswidget.quizzing.questions import CONDITIONS
from icswidget.support.progress import noting
from icswidget.support.records import Count, Record
from icswidget.support.statistics import Array, adjust, t_test
from icswidget.support.versions import versions

KINDS = ("correct", "difficult", "wrong")
_WHO = ["condition", "participant"]
_SHARE_ROUNDING = 1e-9  # so that four votes in five reach a majority of 0.8
_LEAST_VARIANCE = 1e-20  # a smaller one comes from rounding equal accuracies


class QuizCaveat(CaveatKind):
    UNFINISHED = auto()
    REPEATED_NAMES = auto()
    FEW_VOTERS = auto()
    UNLABELLED = auto()
    NO_INTERVAL = auto()
    NO_KAPPA = auto()


class QuizVerdict(StrEnum):
    """What can be said of the difference in accuracy between two conditions."""

    BEYOND_CHANCE = auto()
    WITHIN_CHANCE = auto()
    NOT_TESTED = auto()


class QuizRules(Record, frozen=True):
    """A result keeps the rules that it was made with."""

    # The level of the corrected tests between conditions.
    level: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    # With fewer participants, the usual majority needs every one of them.
    fewest_voters: Count = 5


class QuizSettings(TypedDict):
    quiz: str
    target_name: str
    questions: Count
    majority: Annotated[float, Meta(gt=0.5, le=1)]
    versions: dict[str, str]


class ScoredQuiz(Result, frozen=True, dict=True):
    """The answers to a quiz and its rules, from which all else follows. `QuizResult` describes the tables."""

    settings: QuizSettings
    answers: pd.DataFrame
    rules: QuizRules

    @property
    def conditions(self) -> list[str]:
        return [condition for condition in CONDITIONS if (self.answers["condition"] == condition).any()]

    @cached_property
    def examples(self) -> pd.DataFrame:
        """A prediction is correct or wrong if a majority of all participants agree on the example's label."""
        examples = self.answers.groupby("example").agg(
            question=("question", "first"),
            predicted=("predicted", "first"),
            votes=("own_answer", "count"),
            share_yes=("own_answer", "mean"),
        )
        share = examples["share_yes"]
        is_divided = np.maximum(share, 1 - share) < self.settings["majority"] - _SHARE_ROUNDING
        is_correct = (share > 0.5) == examples["predicted"]
        kinds = np.select([share.isna(), is_divided, is_correct], ["unlabelled", "difficult", "correct"], "wrong")
        return examples.assign(kind=kinds)

    @cached_property
    def participants(self) -> pd.DataFrame:
        answers = self.answers
        is_right = answers["model_answer"] == answers["predicted"].astype(float)
        right = is_right.astype(float).where(answers["model_answer"].notna())
        kinds = answers["example"].map(self.examples["kind"])
        by_kind = {kind: right.where(kinds == kind) for kind in KINDS}
        groups = answers[_WHO].assign(accuracy=right, **by_kind).groupby(_WHO, sort=False)
        table = groups.mean()
        table.insert(0, "answered", groups["accuracy"].count())
        return table

    @cached_property
    def agreement(self) -> pd.DataFrame:
        groups = {condition: self.answers[self.answers["condition"] == condition] for condition in self.conditions}
        groups["all"] = self.answers
        rows = {}
        for condition, group in groups.items():
            for question in ("own", "model"):
                answers = group.pivot(index=_WHO, columns="example", values=f"{question}_answer").to_numpy()
                kappas = pd.Series(_pairwise_kappas(answers), dtype=float)
                rows[condition, question] = (kappas.mean(), kappas.std(), kappas.count(), kappas.isna().sum())
        index = pd.MultiIndex.from_tuples(rows, names=["condition", "answer"])
        return pd.DataFrame(list(rows.values()), index, ["kappa", "kappa_sd", "pairs", "undefined"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        rows = [self._summary_row(condition) for condition in self.conditions]
        return pd.DataFrame(rows, pd.Index(self.conditions, name="condition"))

    def _summary_row(self, condition: str) -> dict[str, float]:
        group = self.participants[self.participants.index.get_level_values("condition") == condition]
        accuracy = group["accuracy"].dropna()
        low, high, _ = _interval_and_p(accuracy.mean(), accuracy)
        return {
            "participants": len(accuracy),
            "accuracy": accuracy.mean(),
            "accuracy_low": np.clip(low, 0, 1),
            "accuracy_high": np.clip(high, 0, 1),
            **group[list(KINDS)].mean(),
            "kappa_own": self.agreement.at[(condition, "own"), "kappa"],
            "kappa_model": self.agreement.at[(condition, "model"), "kappa"],
        }

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Each condition's accuracy, less that of each condition with fewer explanations."""
        accuracy = {name: group.dropna() for name, group in self.participants["accuracy"].groupby("condition")}
        rows = []
        for fewer, more in combinations(self.conditions, 2):
            difference = accuracy[more].mean() - accuracy[fewer].mean()
            rows.append((more, fewer, difference, *_interval_and_p(difference, accuracy[more], accuracy[fewer])))
        columns = ["condition", "against", "difference", "difference_low", "difference_high", "p_value"]
        table = pd.DataFrame(rows, columns=columns).set_index(["condition", "against"]).astype(float)
        return table.assign(p_adjusted=adjust(table["p_value"].to_numpy(), "bonferroni"))

    def verdict(self, condition: str, against: str) -> QuizVerdict:
        p = self.tests.at[(condition, against), "p_adjusted"]
        if pd.isna(p):
            return QuizVerdict.NOT_TESTED
        return QuizVerdict.BEYOND_CHANCE if p <= self.rules.level else QuizVerdict.WITHIN_CHANCE

    def caveats(self) -> list[Caveat]:
        """List what limits the numbers."""
        caveats = []
        questions = self.settings["questions"]
        filled = self.answers.dropna().groupby(_WHO).size().reindex(self.participants.index, fill_value=0)
        unfinished = [(name, count) for (_, name), count in filled.items() if count < questions]
        if unfinished:
            caveats.append(QuizCaveat.UNFINISHED.of(answered=unfinished, questions=questions))
        names = self.participants.index.get_level_values("participant")
        if names.has_duplicates:
            caveats.append(QuizCaveat.REPEATED_NAMES.of(names=list(names[names.duplicated()].unique())))
        if len(names) < self.rules.fewest_voters:
            caveats.append(QuizCaveat.FEW_VOTERS.of(participants=len(names)))
        unlabelled = int((self.examples["kind"] == "unlabelled").sum())
        if unlabelled:
            caveats.append(QuizCaveat.UNLABELLED.of(examples=unlabelled))
        if self.summary["accuracy_low"].isna().any():
            caveats.append(QuizCaveat.NO_INTERVAL.of())
        if self.agreement["undefined"].any():
            caveats.append(QuizCaveat.NO_KAPPA.of())
        return caveats


def score_answers(answers: Any, majority: float) -> ScoredQuiz:
    """Read the participants' files, folders or tables into a record."""
    with noting() as warnings:
        lines = read_answers(answers)
    settings: QuizSettings = {
        "quiz": lines[0].quiz,
        "target_name": lines[0].target,
        "questions": lines[0].questions,
        "majority": majority,
        "versions": versions(),
    }
    table = pd.DataFrame(lines, columns=AnswerLine._fields).drop(columns=["where", "quiz", "target", "questions"])
    return ScoredQuiz(settings=settings, notes=list(warnings), answers=table, rules=QuizRules())


def _pairwise_kappas(answers: Array) -> Array:
    """Compute Cohen's kappa for each pair of rows, on the columns that both have filled in with 0 or 1.

    It is missing for two who gave one and the same answer throughout, since chance then agrees as fully as they do.
    """
    yes = (answers == 1).astype(float)
    no = (answers == 0).astype(float)
    both = yes @ yes.T
    neither = no @ no.T
    only_first = yes @ no.T
    only_second = only_first.T
    room = (both + only_first) * (only_first + neither) + (both + only_second) * (only_second + neither)
    kappas = 2 * (both * neither - only_first * only_second) / np.where(room > 0, room, np.nan)
    return kappas[np.triu_indices(len(answers), 1)]


def _interval_and_p(value: float, *groups: pd.Series) -> tuple[float, float, float]:
    """Compute Student's interval and p-value for one group's mean, or Welch's for the difference between two.

    They are missing if a group has one person, or if no one's accuracy differs: nothing is then known of the spread.
    """
    sizes = np.array([len(group) for group in groups], dtype=float)
    if (sizes < 2).any():
        return np.nan, np.nan, np.nan
    variances = np.array([group.var() for group in groups]) / sizes
    if variances.sum() < _LEAST_VARIANCE:
        return np.nan, np.nan, np.nan
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return t_test(value, float(np.sqrt(variances.sum())), float(freedom))
