"""An audit's cost on texts and tables, at two sizes each, in a process of its own."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import icswidget as ics
from benchmarks.report import data_folder, hardware, publish, table
from benchmarks.speed.timing import alone, timed


def articles(count):
    news = pd.read_csv(data_folder("isot_news") / "news.csv").sample(frac=1, random_state=0)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(news.text, news.label)
    return model, news.text[:count].tolist(), news.label[:count].tolist()


def array(count):
    """Ten of the columns say a little of the label, and one leaks it."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(count, 100))
    labels = (rows[:, :10].sum(1) + rng.normal(size=count) > 0).astype(int)
    rows[:, 97] = labels * (rng.random(count) < 0.7)
    return lightgbm.LGBMClassifier(verbose=-1).fit(rows[:5000], labels[:5000]), rows, labels


def frame(count):
    model, rows, labels = array(count)
    return model, pd.DataFrame(rows), labels


CASES = {
    "news articles, TF-IDF and logistic regression": (articles, 2_000),
    "rows of 100 columns in a DataFrame, LightGBM": (frame, 50_000),
    "the same rows in a NumPy array": (array, 50_000),
}


def job(name, count):
    model, examples, labels = CASES[name][0](count)
    plain = timed(lambda: model.predict_proba(examples))[0]
    return plain, timed(lambda: ics.audit(model, examples, labels=labels, progress=False))[0]


def main():
    rows = []
    for name, (make, most) in CASES.items():
        if make is articles and not data_folder("isot_news"):
            print("The articles are skipped: ICSWIDGET_DATA does not hold the isot_news folder.")
            continue
        for count in (most // 2, most):
            (plain, seconds), peak = alone(__name__, name, count)
            times = {"plain passes": f"{plain:.2f} s", "audit": f"**{seconds:.0f} s**", "peak GB": f"{peak:.2f}"}
            rows.append({"examples and model": name, "how many": f"{count:,}", **times})
    publish("performance.md", "audit-leaks", f"{table(rows)}\n\nMeasured on {hardware()}.")
