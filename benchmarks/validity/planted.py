"""Planted attributes in small CNNs. The truth is the model's own output on the same picture without the attribute.

In each CNN's data, four attributes are commoner or rarer on squares, and two have nothing to do with the class. The 300
annotated items are drawn as the training data was.
"""

import numpy as np
import pandas as pd
import torch

import icswidget as ics
from benchmarks.report import publish, table
from icswidget import datasets

TIES = [[0.95, 0.8, 0.6, 0.3, 0, 0], [0.9, 0.7, 0.5, -0.6, 0, 0]]
MATTERS, IDLE = 0.05, 0.02
ESTIMATES = ["adjusted", "ICS", "TCAV score", "zero"]


@torch.no_grad()
def square(model, data):
    return model(torch.from_numpy(data.images).permute(0, 3, 1, 2) / 255).softmax(1)[:, 0].numpy()


def trained(seed):
    """A model, and how strongly each attribute went with the squares in its data."""
    names = list(datasets.planted(1).attributes)
    tied = dict(zip(names, np.random.default_rng(seed).permutation(TIES[seed % 2]), strict=True))
    data = datasets.planted(3000, seed=seed, tied=tied)
    return datasets.planted_model(data, epochs=4 + 2 * (seed % 4), seed=seed), tied


def one_model(seed, items=300, examples=400, **options):
    """A row for each attribute and each choice of examples, which are never among the annotated items."""
    model, tied = trained(seed)
    known, test = (datasets.planted(n, seed=seed + k, tied=tied) for n, k in ((items, 1000), (examples, 2000)))
    options = {"preprocess": datasets.to_tensor, "permutations": 1, "progress": False, **options}
    annotations = ics.Annotations(known.images, known.attributes, labels=known.labels)
    explainer = ics.ConceptExplainer(model, annotations, **options)
    rows = []
    of_squares = explainer.explain(test.images[test.labels == 0], target=0).summary
    for name in tied:
        truth = square(model, test) - square(
            model, datasets.planted(examples, seed=seed + 2000, tied=tied, without=name)
        )
        having = test.attributes[name].to_numpy(bool)
        of_having = explainer.explain(test.images[having], target=0).summary
        for kind, chosen, summary in (("having", having, of_having), ("squares", test.labels == 0, of_squares)):
            row = summary.loc[name]
            mean = truth[chosen].mean()
            estimates = [row.effect, row.ics, 2 * row.tcav - 1, 0.0]
            rows.append(
                {"examples": kind, "truth": mean, **dict(zip(ESTIMATES, estimates, strict=True))}
                | {"adjusted holds": row.effect_low <= mean <= row.effect_high}
                | {"adjusted width": row.effect_high - row.effect_low}
            )
    return pd.DataFrame(rows)


def figures(rows, estimate):
    """The mean error where a concept matters, the largest estimate for an idle one, and how often intervals hold."""
    matters, idle = rows[rows.truth.abs() >= MATTERS], rows[rows.truth.abs() < IDLE]
    holds = rows[f"{estimate} holds"].mean() if f"{estimate} holds" in rows else np.nan
    return (matters[estimate] - matters.truth).abs().mean(), idle[estimate].abs().max(), holds


def main():
    found = pd.concat([one_model(seed) for seed in range(12)])
    for kind, rows in found.groupby("examples"):
        lines = []
        for estimate in ESTIMATES:
            error, idle, holds = figures(rows, estimate)
            lines.append(
                {
                    "estimate": estimate,
                    f"mean error, {(rows.truth.abs() >= MATTERS).sum()} that matter": f"{error:.3f}",
                    f"largest of {(rows.truth.abs() < IDLE).sum()} idle": f"{idle:.3f}",
                    f"intervals that hold the truth, of {len(rows)}": "" if np.isnan(holds) else f"{holds:.0%}",
                    "their mean width": "" if np.isnan(holds) else f"{rows[f'{estimate} width'].mean():.2f}",
                }
            )
        publish("validity.md", f"planted-{kind}", table(lines))
