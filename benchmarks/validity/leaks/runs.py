"""One model's training, its true reliance on a cue, and its audit."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import icswidget as ics
from benchmarks.validity.leaks import table_models


class Case(NamedTuple):
    data: object  # a function that reads it
    trainer: object
    cue: object = None
    title: str = ""  # of the model, if a table shows it


def reliance(labels, target, given, swapped):
    """The share of right answers that go wrong with the cue swapped, with equal weight on its class and the rest."""
    groups = labels == target, labels != target
    return float(np.mean([np.mean((swapped != labels)[group & (given == labels)]) for group in groups]))


def prepared(case, data):
    """Give the trained model, its examples and their labels, its accuracy, and its reliance on the cue."""
    versions = case.cue.versions(data) if case.cue else [data.items]
    if case.trainer in table_models.BARE:
        versions = [table_models.with_categories(rows) for rows in versions]
    trained = case.trainer(versions[0][: data.trained], data.labels[: data.trained])
    answers, labels = [trained.predict(items[data.trained :]) for items in versions], data.labels[data.trained :]
    by_hand = reliance(labels, case.cue.target, *answers) if case.cue else np.nan
    return trained, versions[0][data.trained :], labels, float(np.mean(answers[0] == labels)), by_hand


def audit(trained, examples, labels, names):
    examples = examples if isinstance(examples, pd.DataFrame) else ics.Texts(list(examples))
    options = {"class_names": names, "preprocess": trained.preprocess, "progress": False}
    return ics.audit(trained.model, examples, labels=labels, **options).result.findings


def shown(flag, is_right, cue):
    """The flag's name, unless that would quote the data."""
    length = len(flag.concept.split())
    if flag.kind in ("format", "column", "edit") or length == 1:
        return flag.concept
    return getattr(cue, "title", flag.concept) if is_right else f"({length} words of the data)"


def summary(findings, cue, data):
    columns = findings[findings.kind == "column"].drop_duplicates("concept")[:3]
    found = {"columns": [(row.concept, row.flipped, row.shortcut) for row in columns.itertuples()]}
    flags = findings[findings.shortcut]
    if flags.empty:
        return found | {"flagged": False, "flag": "none", "flag_kind": "none", "flipped": np.nan, "is_right": False}
    first = flags.iloc[0]
    is_right = bool(cue and cue.is_named(first, data))
    flag = {"flag": shown(first, is_right, cue), "flag_kind": first.kind, "flipped": first.flipped}
    return found | flag | {"flagged": True, "is_right": is_right}


def outcome(name, case, audited=True):
    data = case.data()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        trained, examples, labels, accuracy, by_hand = prepared(case, data)
        found = summary(audit(trained, examples, labels, data.names), case.cue, data) if audited else {}
    return {"name": name, "data": data.title, "accuracy": accuracy, "by_hand": by_hand} | found


def number(value):
    return "-" if pd.isna(value) else f"{value:.2f}"


def line(row):
    start = f"{row['name']:<14} accuracy {row['accuracy']:.2f}  by hand {number(row['by_hand']):<4}"
    if "flag" not in row:
        return start
    verdict = "" if pd.isna(row["by_hand"]) else ", the cue" if row["is_right"] else ", NOT the cue"
    flag = f"{row['flag']!r} ({row['flag_kind']}{verdict})  flipped {number(row['flipped'])}"
    return f"{start}  first flag {flag if row['flagged'] else 'none'}"
