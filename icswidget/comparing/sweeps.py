"""The settings of a sweep, and the rows of its tables that belong to each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from icswidget.support.wording import fixed, listed

_STEADY = 0.9


@dataclass(frozen=True)
class Setting:
    features: str
    evaluations: int | None  # as it was asked for
    label: int | str  # the budget, or "auto" where the automatic one differs between examples or repeats another


def settings_of(settings: Mapping[str, Any], cost: pd.DataFrame) -> list[Setting]:
    """In the order of each example's runs."""
    found, asked = [], settings["evaluations"]
    for features in settings["features"]:
        for evaluations in asked:
            budgets = rows_at(cost, features, evaluations, asked)["evaluations"].unique().tolist()
            named = evaluations is not None or (len(budgets) == 1 and budgets[0] not in asked)
            found.append(Setting(features, evaluations, budgets[0] if named else "auto"))
    return found


def rows_at(table: pd.DataFrame, features: str, evaluations: int | None, asked: Sequence[int | None]) -> pd.DataFrame:
    """The tables hold the budgets that were used. An automatic one that equals another makes its rows come twice."""
    rows = table[table["features"] == features]
    keys = [name for name in ("example", "method", "evaluations", "repeat", "metric") if name in rows]
    automatic = ~rows["evaluations"].isin([budget for budget in asked if budget is not None]) | rows.duplicated(keys)
    return rows[automatic if evaluations is None else ~automatic & (rows["evaluations"] == evaluations)]


def budgets_in_words(robustness: Mapping[str, Mapping[int, float]]) -> str:
    """How many evaluations each method needs. `robustness` is by method and budget."""
    if all(pd.isna(value) for curve in robustness.values() for value in curve.values()):
        return "Robustness needs two repeats or more, and weights that are not all zero."
    enough, short = [], []
    for method, curve in robustness.items():
        budgets = sorted(curve)
        steady = [budget for budget in budgets if all(curve[more] >= _STEADY for more in budgets if more >= budget)]
        if steady:
            enough.append(f"{steady[0]:,}{' or fewer' * (steady[0] == budgets[0])} for {method}")
        else:
            short.append(f"{method} has only {fixed(curve[budgets[-1]], 3)}")
    sentences = [f"The evaluations that give a robustness of {_STEADY} are {listed(enough)}."] if enough else []
    start = "At" if enough else f"No method reaches a robustness of {_STEADY}. At"
    return " ".join([*sentences, *([f"{start} {budgets[-1]:,} evaluations, {listed(short)}."] if short else [])])
