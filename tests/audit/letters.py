"""Made-up reviews and loans, with plain functions as models whose workings are known exactly."""

import numpy as np
import pandas as pd
from scipy.special import expit

import icswidget as ics

NAMES = ["bad", "good"]
FILLER = [
    "the",
    "a",
    "it",
    "was",
    "we",
    "and",
    "of",
    "to",
    "with",
    "for",
    "room",
    "staff",
    "night",
    "view",
    "bed",
    "door",
    "table",
    "week",
    "price",
    "street",
]
JUDGEMENTS = (["awful", "dirty", "rude", "noisy"], ["great", "clean", "kind", "quiet"])


def reviews(change=None, share=0.8, n=100):
    """Each has two of its class's four words. `change` is made to a share of the good ones."""
    rng, labels = np.random.default_rng(0), np.arange(2 * n) % 2
    texts = []
    for label in labels:
        words = rng.permutation([*rng.choice(JUDGEMENTS[label], 2, False), *rng.choice(FILLER, 16), "don't", "it's"])
        text = f"{' '.join(words[:9]).capitalize()}, {' '.join(words[9:14])}. {' '.join(words[14:]).capitalize()}."
        texts.append(change(text) if change and label and rng.random() < share else text)
    return texts, labels


def as_probabilities(log_odds):
    return np.column_stack([expit(-np.asarray(log_odds, float)), expit(np.asarray(log_odds, float))])


def reader(has_cue=lambda text: False, weight=0):
    """The log-odds of good are 1 for each judgement. The cue adds `weight`, and its absence takes off as much."""

    def score(text):
        judgements = sum((2 * side - 1) * text.lower().count(word) for side in (0, 1) for word in JUDGEMENTS[side])
        return judgements + weight * (2 * bool(has_cue(text)) - 1) + 0.1

    return lambda texts: as_probabilities([score(text) for text in texts])


def audit(model, examples, labels, **options):
    return ics.audit(model, examples, labels=labels, **{"class_names": NAMES, "progress": False} | options)


def loans(n=400, width=3):
    """Each of three columns says a little of the label, and any further ones nothing."""
    rng, labels = np.random.default_rng(0), np.arange(n) % 2
    rows = pd.DataFrame(rng.normal(size=(n, width))).add_prefix("x")
    rows[["x0", "x1", "x2"]] += 0.9 * (labels[:, None] - 0.5)
    return rows, labels


def lender(extra=lambda rows: 0):
    return lambda rows: as_probabilities(rows.x0 + rows.x1 + rows.x2 + extra(rows))


def flags(widget):
    return widget.result.findings.query("shortcut")
