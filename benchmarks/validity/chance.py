"""False alarms: concepts that are made up, and edits that do nothing or only add noise.

Each trial has new items, 40 new examples and its own seed, on the classifier of one of the planted CNNs. The last edit
replaces each example's noise by another draw, which is as likely to raise the class as to lower it.
"""

from collections import Counter

import numpy as np
import pandas as pd
import torch
from torch import nn

import icswidget as ics
from benchmarks.report import publish, table
from icswidget import datasets

TIED = {"stamp": 0.8, "tint": 0.5}


def activations(n=1500):
    """A trained CNN's classifier as a model, and its inputs for some pictures, so that a trial needs no convolution."""
    net = datasets.planted_model(datasets.planted(3000, tied=TIED))
    data = datasets.planted(n, seed=1, tied=TIED)
    with torch.no_grad():
        pooled = net[:-1](torch.from_numpy(data.images).permute(0, 3, 1, 2) / 255)
    return nn.Sequential(nn.Identity(), net[-1]), pooled, data


def alarms(trials, **options):
    """By kind, how often the sentence claims a change, and how often the interval leaves out 0."""
    model, pooled, data = activations()
    rng, counts = np.random.default_rng(0), Counter()
    for trial in range(trials):
        order = rng.permutation(len(pooled))
        items, examples = order[:200], pooled[order[200:240]]
        shared = {"layers": "0", "seed": trial, "progress": False, **options}
        columns = data.attributes.iloc[items, :2].assign(made_up=rng.integers(0, 2, len(items)))
        annotated = {"made_up": ics.Annotations(pooled[items], columns, data.labels[items])["made_up"]}
        concepts = {
            "a column of coin tosses": annotated,
            "items drawn from the negatives' pool": {"c": pooled[items[:50]]},
        }
        rows = {
            kind: ics.ConceptExplainer(model, given, negatives=pooled[order[300:400]], **shared)
            .explain(examples, target=0)
            .summary.iloc[0]
            for kind, given in concepts.items()
        }
        # The model is as likely to rise as to fall between two noisy copies of an example.
        noisy, other = (examples + torch.tensor(rng.normal(0, 0.1, examples.shape)).float() for _ in range(2))
        for kind, edit in (("an edit that returns its item", torch.clone), ("an edit that draws new noise", other)):
            rows[kind] = ics.intervene(model, noisy, {"c": edit}, target=0, seed=trial, progress=False).summary.iloc[0]
        for kind, row in rows.items():
            claimed = any(f" {way} by" in row.reading for way in ("falls", "rises", "fall", "rise"))
            counts[kind, "called significant"] += claimed and "chance." not in row.reading
            counts[kind, "interval leaves out 0"] += bool(row.effect_low * row.effect_high > 0)
    return pd.Series(counts).unstack().loc[list(rows)]


def main():
    counts = alarms(400, bootstraps=100, permutations=2)
    lines = [
        {"of 400": kind, **{name: f"{n} ({n / 400:.1%})" for name, n in row.items()}} for kind, row in counts.iterrows()
    ]
    publish("validity.md", "chance", table(lines))
