"""The audits of texts and tables that leak their labels, as the tables of docs/validity.md."""

import pandas as pd
from joblib import Parallel, delayed

from benchmarks.report import publish, table
from benchmarks.validity.leaks import data, runs, suite

RELIES, CLOSE = 0.2, 0.15  # a share of right answers that flip, and an error in it
PLANTED = {"signature": "signatures", "format": "formats", "column": "leaking columns"}


def measured(name):
    return runs.outcome(name, suite.CASES[name])


def of_group(group):
    """Run its cases, and print a line for each."""
    rows, names = [], [name for name in suite.CASES if name.startswith(group)]
    for row in Parallel(2, return_as="generator")(delayed(measured)(name) for name in names):
        print(runs.line(row), flush=True)
        rows.append(row)
    return pd.DataFrame(rows)


def out_of(marks):
    return f"{marks.sum()} of {len(marks)}"


def news_row(row):
    case = suite.CASES[row.name]
    return {
        "model": case.title,
        "accuracy": f"{row.accuracy:.1%}",
        "cue": case.cue.title,
        "right answers that flip, by hand": runs.number(row.by_hand),
        "first flag": row.flag_kind,
        "it is that cue": ("yes" if row.is_right else "no") if row.flagged else "-",
        "its `flipped`": runs.number(row.flipped),
    }


def planted_row(title, rows):
    relying = rows[rows.by_hand >= RELIES]
    is_close = relying.is_right & ((relying.flipped - relying.by_hand).abs() <= CLOSE)
    return {
        "flaws": title,
        "models": len(rows),
        f"rely on it: {RELIES} or more flip": len(relying),
        "it is the first flag": out_of(relying.is_right),
        f"and its `flipped` is within {CLOSE}": out_of(is_close),
    }


def clean_row(title, rows):
    return {"data": title, "models with any flag": out_of(rows.flagged)}


def bank_row(row):
    words = [f"{name}: {runs.number(flipped)}{', flagged' * bool(flagged)}" for name, flipped, flagged in row.columns]
    places = zip(("first column, and its `flipped`", "second", "third"), [*words, "-", "-", "-"], strict=False)
    return {"model": suite.CASES[row.name].title, "accuracy": f"{row.accuracy:.1%}", **dict(places)}


def main():
    if not data.is_there():
        return
    publish("validity.md", "news", table([news_row(row) for row in of_group("news").itertuples()]))

    planted = {title: of_group(group) for group, title in PLANTED.items()}
    parts = [*planted.items(), ("**all**", pd.concat(planted.values(), ignore_index=True))]
    publish("validity.md", "planted-leaks", table([planted_row(*part) for part in parts]))

    clean = of_group("clean")
    parts = [*clean.groupby("data", sort=False), ("**all**", clean)]
    publish("validity.md", "clean-leaks", table([clean_row(*part) for part in parts]))

    publish("validity.md", "bank", table([bank_row(row) for row in of_group("bank").itertuples()]))
