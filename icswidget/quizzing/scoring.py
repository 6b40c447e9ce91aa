"""The statistics of the ICS paper's user study (its section 3.3)."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from icswidget.quizzing.paper import CONDITIONS
from icswidget.support.statistics import Array, adjust, t_test

KINDS = ("correct", "difficult", "wrong")
_WHO = ["condition", "participant"]


def examples_table(answers: pd.DataFrame, majority: float) -> pd.DataFrame:
    """A prediction is correct or wrong if that large a share of all participants agree on the example's label."""
    examples = answers.groupby("example").agg(
        question=("question", "first"),
        predicted=("predicted", "first"),
        votes=("own_answer", "count"),
        share_yes=("own_answer", "mean"),
    )
    share = examples["share_yes"]
    agreed = np.maximum(share, 1 - share) >= majority - 1e-9
    kind = np.where(agreed, np.where((share > 0.5) == examples["predicted"], "correct", "wrong"), "difficult")
    return examples.assign(kind=np.where(share.isna(), "unlabelled", kind))


def participants_table(answers: pd.DataFrame, examples: pd.DataFrame) -> pd.DataFrame:
    right = (answers["model_answer"] == answers["predicted"].astype(float)).astype(float)
    right, kind = right.where(answers["model_answer"].notna()), answers["example"].map(examples["kind"])
    shares = answers[_WHO].assign(accuracy=right, **{name: right.where(kind == name) for name in KINDS})
    groups = shares.groupby(_WHO, sort=False)
    table = groups.mean()
    table.insert(0, "answered", groups["accuracy"].count())
    return table


def conditions_in(answers: pd.DataFrame) -> list[str]:
    return [condition for condition in CONDITIONS if (answers["condition"] == condition).any()]


def pairwise_kappas(given: Array) -> Array:
    """Cohen's kappa for each pair of rows, on the columns that both have filled in with 0 or 1.

    It is missing for two who gave one and the same answer throughout, since chance then agrees as fully as they do.
    """
    yes, no = (given == 1).astype(float), (given == 0).astype(float)
    both, only_first, neither = yes @ yes.T, yes @ no.T, no @ no.T
    only_second = only_first.T
    room = (both + only_first) * (only_first + neither) + (both + only_second) * (only_second + neither)
    kappas = 2 * (both * neither - only_first * only_second) / np.where(room > 0, room, np.nan)
    return kappas[np.triu_indices(len(given), 1)]


def agreement_table(answers: pd.DataFrame) -> pd.DataFrame:
    groups = {condition: answers[answers["condition"] == condition] for condition in conditions_in(answers)}
    rows = {}
    for condition, group in {**groups, "all": answers}.items():
        for question in ("own", "model"):
            given = group.pivot(index=_WHO, columns="example", values=f"{question}_answer").to_numpy()
            kappas = pd.Series(pairwise_kappas(given), dtype=float)
            rows[condition, question] = (kappas.mean(), kappas.std(), kappas.count(), kappas.isna().sum())
    index = pd.MultiIndex.from_tuples(rows, names=["condition", "answer"])
    return pd.DataFrame(list(rows.values()), index, ["kappa", "kappa_sd", "pairs", "undefined"])


def summary_table(participants: pd.DataFrame, agreement: pd.DataFrame, conditions: Sequence[str]) -> pd.DataFrame:
    rows = []
    for condition in conditions:
        group = participants[participants.index.get_level_values("condition") == condition]
        accuracy = group["accuracy"].dropna()
        low, high, _ = _tested(accuracy.mean(), accuracy)
        rows.append(
            {
                "participants": len(accuracy),
                "accuracy": accuracy.mean(),
                "accuracy_low": np.clip(low, 0, 1),
                "accuracy_high": np.clip(high, 0, 1),
                **group[list(KINDS)].mean(),
                **{f"kappa_{answer}": agreement.at[(condition, answer), "kappa"] for answer in ("own", "model")},
            }
        )
    return pd.DataFrame(rows, pd.Index(conditions, name="condition"))


def tests_table(participants: pd.DataFrame, conditions: Sequence[str]) -> pd.DataFrame:
    """Each condition's accuracy, less that of each condition with fewer explanations."""
    accuracy = {name: group.dropna() for name, group in participants["accuracy"].groupby("condition")}
    rows = []
    for fewer, more in combinations(conditions, 2):
        difference = accuracy[more].mean() - accuracy[fewer].mean()
        rows.append((more, fewer, difference, *_tested(difference, accuracy[more], accuracy[fewer])))
    numbers = ["difference", "difference_low", "difference_high", "p_value"]
    table = pd.DataFrame(rows, columns=["condition", "against", *numbers]).set_index(["condition", "against"])
    table = table.astype(float)
    return table.assign(p_adjusted=adjust(table["p_value"].to_numpy(), "bonferroni"))


def _tested(value: float, *groups: pd.Series) -> tuple[float, float, float]:
    """Student's interval and p-value for one group's mean, and Welch's for the difference between two.

    They are missing if a group has one person, or if no one's accuracy differs: nothing is then known of the spread.
    """
    variances, sizes = np.array([(group.var(), len(group)) for group in groups], dtype=float).T
    if (sizes < 2).any() or (parts := variances / sizes).sum() < 1e-20:
        return np.nan, np.nan, np.nan
    return t_test(value, float(np.sqrt(parts.sum())), float(parts.sum() ** 2 / (parts**2 / (sizes - 1)).sum()))
