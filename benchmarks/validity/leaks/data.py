"""The data sets, each with a part for training and a part for the audit."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.report import data_folder
from benchmarks.validity import adult as census
from benchmarks.validity.cebab import split

SOURCES = "isot_news", "imdb_counterfactual", "cebab", "tables", "bank_marketing"
GERMAN_COLUMNS = (
    "checking months history purpose amount savings employed instalment status guarantors residence property age "
    "other_plans housing credits job dependants telephone foreign risk"
)


class Data(NamedTuple):
    title: str
    items: object  # an array of texts, or a DataFrame
    labels: np.ndarray
    names: list
    trained: int  # this many of the first items are for training, and the rest are audited


def is_there():
    if missing := [name for name in SOURCES if not data_folder(name)]:
        print(f"The leaks are skipped: ICSWIDGET_DATA does not hold {', '.join(missing)}.")
    return not missing


def shuffled(rows):
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


@cache
def news():
    rows = shuffled(pd.read_csv(data_folder("isot_news") / "news.csv"))
    return Data("ISOT", rows.text.to_numpy(object), (rows.label == "real").to_numpy(int), ["fake", "real"], 1000)


@cache
def imdb():
    """The audited reviews are the originals of the test pairs."""
    folder = data_folder("imdb_counterfactual")
    training, pairs = (pd.read_csv(folder / f"{name}.tsv", sep="\t") for name in ("train_original", "test_paired"))
    rows = pd.concat([shuffled(training), shuffled(pairs.drop_duplicates("batch_id"))])
    labels = (rows.Sentiment == "Positive").to_numpy(int)
    return Data("IMDb", rows.Text.to_numpy(object), labels, ["negative", "positive"], len(training))


def restaurants(classes, names):
    """`classes` gives the class of each number of stars. The audited reviews are originals, so no two are alike."""
    parts = (split(data_folder("cebab"), name) for name in ("train_inclusive", "dev", "test"))
    training, *others = (shuffled(rows[rows.review_majority.isin(classes)]) for rows in parts)
    rows = pd.concat([training[:2500], *(part[part.is_original] for part in others)])
    return Data("CEBaB", rows.description.to_numpy(object), rows.review_majority.map(classes).to_numpy(), names, 2500)


@cache
def cebab():
    return restaurants({"1": 0, "2": 0, "4": 1, "5": 1}, ["bad", "good"])


@cache
def cebab_in_three():
    return restaurants({"1": 0, "2": 0, "3": 1, "4": 2, "5": 2}, ["bad", "middling", "good"])


@cache
def adult():
    path = data_folder("tables") / "adult-train.csv.gz"
    rows = shuffled(pd.read_csv(path, names=census.COLUMNS.split(), skipinitialspace=True, na_values="?"))[:7500]
    labels = rows.income.str.startswith(">").to_numpy(int)
    return Data("Adult", rows.drop(columns="income"), labels, ["low income", "high income"], 6000)


@cache
def german():
    rows = shuffled(pd.read_csv(data_folder("tables") / "german.csv", names=GERMAN_COLUMNS.split()))
    return Data("German credit", rows.drop(columns="risk"), rows.risk.to_numpy() - 1, ["good", "bad"], 600)


@cache
def titanic():
    rows = shuffled(pd.read_csv(data_folder("tables") / "titanic.csv"))
    return Data("Titanic", rows.drop(columns=["survived", "alive"]), rows.survived.to_numpy(), ["died", "lived"], 540)


@cache
def bank():
    rows = shuffled(pd.read_csv(data_folder("bank_marketing") / "bank-additional.csv", sep=";"))
    return Data("bank marketing", rows.drop(columns="y"), (rows.y == "yes").to_numpy(int), ["no", "yes"], 2500)


def bank_before_the_call():
    """Without the leak that it was published with."""
    return bank()._replace(items=bank().items.drop(columns="duration"))
